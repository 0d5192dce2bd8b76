//! The daemon, its other protocols, and the program's own files.

use std::path::PathBuf;

use clap::{Subcommand, ValueEnum};

#[derive(Debug, Subcommand)]
pub enum Program {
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
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write the manual pages into a folder, such as ~/.local/share/man/man1
    Man {
        /// The folder, which is made if it is missing
        folder: PathBuf,
    },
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
pub enum A2a {
    /// Print an agent's card as JSON, in the shape of version 1.0
    Card {
        /// The agent's address, or its card's
        url: String,
    },
}
