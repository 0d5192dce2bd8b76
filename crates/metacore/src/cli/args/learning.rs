//! Plans, labels and prompts.

use std::path::PathBuf;

use clap::{Subcommand, ValueEnum};

use super::{OneTask, Place};

#[derive(Debug, Subcommand)]
pub enum Learning {
    /// Have the arbiter split a goal into tasks, and submit them once you confirm
    Plan {
        /// What to achieve
        #[arg(required_unless_present = "from")]
        goal: Option<String>,
        /// Take the plan from a file that `plan --json` wrote
        #[arg(long, value_name = "FILE", conflicts_with = "goal")]
        from: Option<PathBuf>,
        /// The worker for every task
        #[arg(long, value_name = "W")]
        worker: Option<String>,
        /// Confirm without being asked
        #[arg(long)]
        yes: bool,
        #[command(flatten)]
        place: Place,
    },
    /// Say whether a task's approval was right
    Label {
        #[command(flatten)]
        task: OneTask,
        /// Whether the change should have been approved
        #[arg(ignore_case = true)]
        label: Goodness,
    },
    /// Report how far each arbiter's confidence holds, and list merges to review
    Calibration {
        /// Report on a CSV of `confidence,correct` instead
        #[arg(long, value_name = "FILE")]
        from: Option<PathBuf>,
        /// Certify a threshold for this error rate, such as 0.05
        #[arg(long, value_name = "RATE")]
        max_error: Option<f64>,
    },
    /// Compare prompt versions, and roll a new one out
    Prompt {
        #[command(subcommand)]
        command: Prompt,
        #[command(flatten)]
        place: Place,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Goodness {
    Good,
    Bad,
}

#[derive(Debug, Subcommand)]
pub enum Prompt {
    /// List each version with its first-pass rate, reworks, holds and cost
    List,
    /// Print a version and its record
    Show {
        /// An agent's name, such as implementer
        agent: String,
        /// The start of its hash [default: the current one]
        version: Option<String>,
    },
    /// Compare two versions and their records
    Diff {
        /// An agent's name, such as implementer
        agent: String,
        /// A version [default: the current one]
        old: Option<String>,
        /// A version [default: the canary]
        new: Option<String>,
    },
    /// Send a stable share of tasks to the prompt in FILE; it is rolled back if it does worse
    Canary {
        /// An agent's name, such as implementer
        agent: String,
        /// An agent file with the candidate prompt
        file: PathBuf,
        /// The share of tasks, from 1 to 99
        #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u8).range(1..100))]
        percent: u8,
    },
    /// Give every task the canary's prompt
    Promote {
        /// An agent's name, such as implementer
        agent: String,
    },
    /// End the canary or, with none, undo the last promotion
    Rollback {
        /// An agent's name, such as implementer
        agent: String,
    },
}
