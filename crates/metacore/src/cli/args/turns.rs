//! Taking a turn, and the maps that turns follow.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::{OneTask, Place};

#[derive(Debug, Subcommand)]
pub enum Turns {
    /// Land an external task's dispatch if it has a handoff, and get the pending one
    Next(OneTask),
    /// Record a dispatch's handoff, as YAML or JSON on stdin
    Handoff(OwnDispatch),
    /// Run a dispatch's gates on its workspace as it is now
    Gate {
        #[command(flatten)]
        dispatch: OwnDispatch,
        /// Act as an agent program's stop hook: exit 2 while a gate is red, a few times at most
        #[arg(long)]
        hook: bool,
    },
    /// Move a task to another map
    #[command(subcommand)]
    Reroute(Reroute),
    /// List, draw and check workflow maps
    #[command(subcommand)]
    Map(Map),
}

#[derive(Debug, Args)]
pub struct OwnDispatch {
    /// A dispatch's id, such as t17.2; during a turn it is known already
    #[arg(env = "METACORE_DISPATCH", hide_env_values = true)]
    pub dispatch: String,
}

#[derive(Debug, Args)]
pub struct Why {
    /// Where the task stands
    #[arg(long, value_name = "S")]
    pub situation: Option<String>,
    /// Why its map does not fit
    #[arg(long, value_name = "M")]
    pub misfit: Option<String>,
}

#[derive(Debug, Subcommand)]
pub enum Reroute {
    /// Ask the router to move a task that is held as needs-orchestrator
    Request {
        #[command(flatten)]
        task: OneTask,
        #[command(flatten)]
        why: Why,
    },
    /// As the router: store where the task should resume
    Draft {
        #[command(flatten)]
        dispatch: OwnDispatch,
        /// The map to move to
        #[arg(long, value_name = "M")]
        map: String,
        /// One of the map's entries
        #[arg(long, value_name = "N")]
        node: String,
        #[command(flatten)]
        why: Why,
    },
    /// As the router: confirm that the dispatch has a draft
    Check(OwnDispatch),
}

#[derive(Debug, Subcommand)]
pub enum Map {
    /// List the built-in maps and the target's own
    List(Place),
    /// Draw a map
    Show {
        /// A map's name, such as tdd
        name: String,
        /// Print it as a Mermaid flowchart
        #[arg(long)]
        mermaid: bool,
        #[command(flatten)]
        place: Place,
    },
    /// Validate a map file, with the agents and gates of the working tree
    Check {
        /// A map, as YAML
        file: PathBuf,
    },
}
