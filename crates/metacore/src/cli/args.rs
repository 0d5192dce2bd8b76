//! The commands and their flags. These comments are the help, and the help is the reference.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use metacore_contracts::messages::Role;
use metacore_core::State;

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
    Show {
        /// A task's id, such as t17
        task: String,
    },
    /// Print what a task's agents said and did
    Logs {
        /// A task's id, such as t17
        task: String,
        /// Go on until the task is merged, ended or held
        #[arg(short, long)]
        follow: bool,
        /// Print the gates' output instead
        #[arg(long)]
        gates: bool,
    },
    /// Print a task's work against its base
    Diff {
        /// A task's id, such as t17
        task: String,
    },
    /// Follow tasks until each is merged, ended or held, or waits for one of them that is held
    Wait {
        /// Tasks' ids, such as t17 [default: all that are under way or held]
        task: Vec<String>,
    },
    /// Let a held task merge
    Approve {
        /// A task's id, such as t17
        task: String,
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
        /// A task's id, such as t17
        task: String,
        /// What the agent should do now
        instructions: String,
        /// A new scope, in place of the old one
        #[arg(long, value_name = "GLOB")]
        files: Vec<String>,
    },
    /// Try a held task again, with the target's rules as they are now and, in its repository, this shell's PATH
    Retry {
        /// A task's id, such as t17
        task: String,
    },
    /// Stop a task; its work is kept as a branch
    Cancel {
        /// A task's id, such as t17
        task: String,
        /// Why it is stopped
        #[arg(long)]
        reason: Option<String>,
    },
    /// Undo a merged task, through the same gates
    Revert {
        /// A task's id, such as t17
        task: String,
        /// Print the new task and return at once
        #[arg(long)]
        detach: bool,
    },
    /// Show the merge queue, or pause or resume it
    Queue { switch: Option<Switch> },

    /// Land an external task's dispatch if it has a handoff, and get the pending one
    Next {
        /// A task's id, such as t17
        task: String,
    },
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
        /// A task's id, such as t17
        task: String,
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

    /// Watch the hub take four scripted tasks, in a throwaway repository
    Demo {
        /// Then show them in the web console, until Ctrl-C
        #[arg(long)]
        open: bool,
    },
    /// Write .metacore/config.toml from what is detected, or copy a built-in for editing
    Init {
        /// Copy this built-in map to .metacore/maps/
        #[arg(long, value_name = "NAME")]
        map: Vec<String>,
        /// Copy this built-in agent to .metacore/agents/
        #[arg(long, value_name = "NAME")]
        agent: Vec<String>,
    },
    /// Check git, the sandbox, the agents and this repository's test command
    Doctor,
    /// Register and list repositories
    #[command(subcommand)]
    Repo(Repo),
    /// Create and revoke tokens
    #[command(subcommand)]
    Token(Token),
    /// Send an event, as JSON on stdin
    Event {
        /// Sending it again with the same key changes nothing
        #[arg(long, value_name = "KEY")]
        idempotency_key: Option<String>,
    },
    /// List and replay refused input
    #[command(subcommand)]
    Dlq(Dlq),
    /// Print a message's or a file's JSON Schema, or list their names
    Schema { name: Option<String> },
    /// Verify and export the hash-chained log
    #[command(subcommand)]
    Audit(Audit),
    /// Print a merged commit's signed receipt: an in-toto statement in a DSSE envelope
    #[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
    Receipt {
        /// A commit, by any name that git knows for it, or its task's id
        #[arg(required = true)]
        commit: Option<String>,
        #[command(subcommand)]
        command: Option<Receipt>,
    },
    /// Write the whole hub, with its secret and its unmerged work, to a new file; it may be running
    Backup { file: PathBuf },
    /// Make the hub what it was at a backup; it must be stopped
    Restore {
        file: PathBuf,
        /// Set aside the hub that is there now
        #[arg(long)]
        replace: bool,
    },
    /// Remove checkouts that nothing uses; unmerged work always stays
    Prune,
    /// Run the daemon in the foreground; other commands start it when they need it
    Serve {
        /// Leave the terminal, and say on stdout whether the start worked
        #[arg(long, hide = true)]
        detached: bool,
        /// How its messages are written to stderr
        #[arg(long, value_enum, default_value_t, env = "METACORE_LOG_FORMAT")]
        log_format: LogFormat,
    },
    /// Move the hub to PostgreSQL, for several machines
    #[command(subcommand)]
    Store(Store),
    /// Serve the worker's and the orchestrator's tools over MCP on stdio; the daemon serves them at /mcp
    Mcp,
    /// Look at an agent that speaks A2A; the daemon answers that protocol at /a2a
    #[command(subcommand)]
    A2a(A2a),
    /// Say whether the daemon runs, and where
    Status,
    /// Stop the daemon; running turns go on when it next starts
    Stop,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages into a folder, such as ~/.local/share/man/man1
    Man { folder: PathBuf },
}

#[derive(Debug, Args)]
pub struct Run {
    /// What to do
    #[arg(required_unless_present = "ticket")]
    pub prompt: Option<String>,
    /// A Markdown ticket, `-` for stdin, or an issue's URL or '#NUMBER'; a PROMPT is added to it
    #[arg(long, value_name = "FILE|URL")]
    pub ticket: Option<PathBuf>,
    /// A path, directory or glob that the change may touch; without any, a person must approve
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

#[derive(Debug, Args)]
pub struct OnForge {
    /// How a change reaches the target
    #[arg(long, value_name = "MODE", value_parser = ["local", "push", "pull-request"], ignore_case = true)]
    pub merge: Option<String>,
    /// The kind of its forge [default: known for github.com, gitlab.com, gitea.com and codeberg.org]
    #[arg(long, value_name = "KIND", value_parser = ["github", "gitea", "forgejo", "gitlab"], ignore_case = true)]
    pub forge: Option<String>,
    /// Take the issues that are given this label as tasks
    #[arg(long)]
    pub label: Option<String>,
    /// The variable that holds the forge's token
    #[arg(long, value_name = "NAME")]
    pub token_env: Option<String>,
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

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Switch {
    Pause,
    Resume,
}

#[derive(Debug, Subcommand)]
pub enum Reroute {
    /// Ask the router to move a task that is held as needs-orchestrator
    Request {
        /// A task's id, such as t17
        task: String,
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
        name: String,
        /// Print it as a Mermaid flowchart
        #[arg(long)]
        mermaid: bool,
        #[command(flatten)]
        place: Place,
    },
    /// Validate a map file, with the agents and gates of the working tree
    Check { file: PathBuf },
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
        agent: String,
        /// The start of its hash [default: the current one]
        version: Option<String>,
    },
    /// Compare two versions and their records
    Diff {
        agent: String,
        /// A version [default: the current one]
        old: Option<String>,
        /// A version [default: the canary]
        new: Option<String>,
    },
    /// Send a stable share of tasks to the prompt in FILE; it is rolled back if it does worse
    Canary {
        agent: String,
        /// An agent file with the candidate prompt
        file: PathBuf,
        /// The share of tasks, from 1 to 99
        #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u8).range(1..100))]
        percent: u8,
    },
    /// Give every task the canary's prompt
    Promote { agent: String },
    /// End the canary or, with none, undo the last promotion
    Rollback { agent: String },
}

#[derive(Debug, Subcommand)]
pub enum Repo {
    /// Add a repository to the operator's config
    Add {
        /// What tasks call it
        name: String,
        /// A path is merged into in place; a URL is pushed to
        #[arg(value_name = "PATH|URL")]
        source: String,
        #[command(flatten)]
        forge: OnForge,
    },
    /// List the repositories in the operator's config
    List,
}

#[derive(Debug, Subcommand)]
pub enum Token {
    /// Print a new token, once
    Create {
        #[arg(long, ignore_case = true, value_parser = roles())]
        role: Role,
        /// For a worker: the external task whose dispatch it is for
        #[arg(long)]
        task: Option<String>,
    },
    /// Revoke the token on stdin
    Revoke,
}

#[derive(Debug, Subcommand)]
pub enum A2a {
    /// Print an agent's card as JSON, in the shape of version 1.0
    Card {
        /// The agent's address, or its card's
        url: String,
    },
}

#[derive(Debug, Subcommand)]
pub enum Dlq {
    /// List refused input with its causes, oldest first
    List,
    /// Send a letter again, with the role that it came with
    Replay { id: String },
}

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    /// One object on each line, and one for each change of a task's state
    Json,
}

#[derive(Debug, Subcommand)]
pub enum Store {
    /// Copy a stopped hub's SQLite store into an empty database, and start the hub on that
    Migrate {
        /// A postgres:// URL, which becomes `store` in the operator's config; by default the one that is there
        url: Option<String>,
    },
}

#[derive(Debug, Subcommand)]
pub enum Audit {
    /// Check the chain, the checkpoints, the targets' trailers and the stored state; or the chain of an export
    Verify {
        file: Option<PathBuf>,
        /// Replay even a log of over 100,000 entries against the stored state
        #[arg(long, conflicts_with = "file")]
        replay: bool,
        /// Pass although entries are missing, if `metacore restore` recorded their loss
        #[arg(long, conflicts_with = "file")]
        allow_lost: bool,
    },
    /// Print the log as JSON Lines, or with --json as one array
    Export,
}

#[derive(Debug, Subcommand)]
pub enum Receipt {
    /// Print the hub's public key, as PEM
    Key,
    /// Check a receipt's signature and print what it says; this needs no hub
    Verify {
        /// The receipt, or `-` for stdin
        file: PathBuf,
        /// The public key that `metacore receipt key` printed
        #[arg(long, value_name = "FILE")]
        key: PathBuf,
        /// Fail unless the receipt is for this commit
        #[arg(long)]
        commit: Option<String>,
    },
}

fn states() -> impl TypedValueParser<Value = State> {
    PossibleValuesParser::new(State::ALL.map(State::name))
        .try_map(|name| serde_json::from_value(name.to_uppercase().into()))
}

fn roles() -> impl TypedValueParser<Value = Role> {
    PossibleValuesParser::new(["operator", "orchestrator", "arbiter", "worker"])
        .try_map(|name| serde_json::from_value(name.to_lowercase().into()))
}
