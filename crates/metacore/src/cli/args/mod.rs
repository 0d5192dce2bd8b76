//! The commands and their flags, a family to a file. These comments are the help, and the help is the reference.

pub mod learning;
pub mod program;
pub mod records;
pub mod setup;
pub mod tasks;
pub mod turns;

use clap::{Args, Parser, Subcommand};

const AFTER_HELP: &str = "Start with `metacore demo`, then in your own repository:
  metacore run \"Fix the retry bug\" --files src/client.py

Exit status: 0 success (merged), 1 refused or failed, 2 usage, 3 held.";

/// Runs coding agents, measures their work, and merges only what it has tested
#[derive(Debug, Parser)]
#[command(name = "metacore", version, after_help = AFTER_HELP)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print one JSON value on stdout
    #[arg(long, global = true, display_order = 100)]
    pub json: bool,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    #[command(flatten)]
    Tasks(tasks::Tasks),
    #[command(flatten)]
    Turns(turns::Turns),
    #[command(flatten)]
    Learning(learning::Learning),
    #[command(flatten)]
    Setup(setup::Setup),
    #[command(flatten)]
    Records(records::Records),
    #[command(flatten)]
    Program(program::Program),
}

#[derive(Debug, Args)]
pub struct OneTask {
    /// A task's id, such as t17
    pub task: String,
}

#[derive(Debug, Default, Args)]
pub struct Place {
    /// A registered repository [default: the one that you are in]
    #[arg(long, value_name = "NAME", global = true)]
    pub repo: Option<String>,
    /// The branch to merge into [default: the one that is checked out]
    #[arg(long, value_name = "B", global = true)]
    pub target: Option<String>,
}
