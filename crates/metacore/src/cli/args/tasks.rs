//! Submitting tasks, looking at them and moving them on.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand, ValueEnum};
use metacore_core::State;

use super::{OneTask, Place};

#[derive(Debug, Subcommand)]
pub enum Tasks {
    /// Submit a task, and follow it until it is merged, ended or held
    Run(Box<Run>),
    /// Sign in to the web console, with a link that works once
    Open {
        /// Start at this task, in place of the inbox
        task: Option<String>,
        /// Only print the link
        #[arg(long)]
        print: bool,
    },
    /// List tasks, oldest first
    List {
        /// Only tasks in this state
        #[arg(long, ignore_case = true, value_parser = states())]
        state: Option<State>,
        /// Only tasks whose request or branch has all these words; the last may be cut short
        #[arg(long, value_name = "WORDS")]
        search: Option<String>,
        /// Only tasks of the repository with this name
        #[arg(long, value_name = "NAME")]
        repo: Option<String>,
        /// Show the newest N [default: 50, or 1000 with --json]
        #[arg(long, value_name = "N", conflicts_with = "all")]
        limit: Option<usize>,
        /// Show every task
        #[arg(long)]
        all: bool,
    },
    /// Tell a task's story: what ran, what failed, and what to type next
    Show(OneTask),
    /// Print what a task's agents said and did
    Logs {
        #[command(flatten)]
        task: OneTask,
        /// Go on until the task is merged, ended or held
        #[arg(short, long)]
        follow: bool,
        /// Print the gates' output instead
        #[arg(long)]
        gates: bool,
    },
    /// Print a task's work against its base
    Diff(OneTask),
    /// Follow tasks until each is merged, ended or held, or waits for one of them that is held
    Wait {
        /// Tasks' ids, such as t17 [default: all that are under way or held]
        task: Vec<String>,
    },
    /// Let a held task merge
    Approve {
        #[command(flatten)]
        task: OneTask,
        /// The patch that you looked at; a newer one is refused [default: the current one]
        #[arg(long, value_name = "ID")]
        commit: Option<String>,
        /// A gate that failed, and may; each one must be named
        #[arg(long, value_name = "GATE")]
        waive: Vec<String>,
        /// Why the gates are waived
        #[arg(long)]
        reason: Option<String>,
    },
    /// Send a held task back to its agent
    Rework {
        #[command(flatten)]
        task: OneTask,
        /// What the agent should do now
        instructions: String,
        /// A new scope, in place of the old one
        #[arg(long, value_name = "GLOB")]
        files: Vec<String>,
    },
    /// Try a held task again, with the target's rules as they are now and, in its repository, this shell's PATH
    Retry(OneTask),
    /// Stop a task; its work is kept as a branch
    Cancel {
        #[command(flatten)]
        task: OneTask,
        /// Why it is stopped
        #[arg(long)]
        reason: Option<String>,
    },
    /// Undo a merged task, through the same gates
    Revert {
        #[command(flatten)]
        task: OneTask,
        /// Print the new task and return at once
        #[arg(long)]
        detach: bool,
    },
    /// Show the merge queue, or pause or resume it
    Queue {
        /// Switch every target's queue
        switch: Option<Switch>,
    },
}

#[derive(Debug, Args)]
pub struct Run {
    /// What to do, in quotes
    #[arg(required_unless_present = "ticket")]
    pub prompt: Option<String>,
    /// A Markdown ticket, `-` for stdin, or an issue's URL or '#NUMBER'; a PROMPT is added to it
    #[arg(long, value_name = "FILE|URL")]
    pub ticket: Option<PathBuf>,
    /// A path, directory or glob that the change may touch, once for each; without any, a person must approve
    #[arg(long, value_name = "GLOB")]
    pub files: Vec<String>,
    /// The workflow map [default: direct]
    #[arg(long, value_name = "M")]
    pub map: Option<String>,
    /// The worker [default: the only one configured, else the first agent program on PATH]
    #[arg(long, value_name = "W")]
    pub worker: Option<String>,
    /// Where the work is offered if it does not merge [default: metacore/ID-TITLE]
    #[arg(long, value_name = "B")]
    pub branch: Option<String>,
    #[command(flatten)]
    pub place: Place,
    /// Wait for a person's approval before merging
    #[arg(long)]
    pub hitl: bool,
    /// Start only once this task has merged
    #[arg(long, value_name = "TASK")]
    pub after: Vec<String>,
    /// Existing tests that the change may edit
    #[arg(long, value_name = "GLOB")]
    pub changes_tests: Vec<String>,
    /// Print the task and return at once
    #[arg(long)]
    pub detach: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Switch {
    Pause,
    Resume,
}

fn states() -> impl TypedValueParser<Value = State> {
    PossibleValuesParser::new(State::ALL.map(State::name))
        .try_map(|name| serde_json::from_value(name.to_uppercase().into()))
}
