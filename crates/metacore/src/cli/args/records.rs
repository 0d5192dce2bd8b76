//! Raw input, the log, and what the hub keeps.

use std::path::PathBuf;

use clap::Subcommand;

#[derive(Debug, Subcommand)]
pub enum Records {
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
    Schema {
        /// A schema's name, such as task or config
        name: Option<String>,
    },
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
    Backup {
        /// The file to write
        file: PathBuf,
    },
    /// Make the hub what it was at a backup; it must be stopped
    Restore {
        /// A file that `metacore backup` wrote
        file: PathBuf,
        /// Set aside the hub that is there now
        #[arg(long)]
        replace: bool,
    },
    /// Remove checkouts that nothing uses; unmerged work always stays
    Prune,
}

#[derive(Debug, Subcommand)]
pub enum Dlq {
    /// List refused input with its causes, oldest first
    List,
    /// Send a letter again, with the role that it came with
    Replay {
        /// A letter's id, such as d3
        id: String,
    },
}

#[derive(Debug, Subcommand)]
pub enum Audit {
    /// Check the chain, the checkpoints, the targets' trailers and the stored state; or the chain of an export
    Verify {
        /// A file that `metacore audit export` wrote [default: the hub's own log]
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
