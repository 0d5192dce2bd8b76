//! Git for MetaCore Hub: its own copy of a repository, snapshots of work, pooled checkouts,
//! candidates, and the compare-and-swap that moves a branch.
//!
//! This crate knows nothing of tasks, gates or policy. Its calls block, but for [`Pool::lease`].
//!
//! - Refs, trees, commits and the files of a checkout are read and written in process. The `git`
//!   program does network, filters, signing, content merges, and all changes to the user's refs,
//!   index and files.
//! - Git runs with a deadline, and with no terminal, hooks, replace refs or inherited repository.
//!   It never runs in a checkout, whose files and `.git` are treated as hostile.
//! - A function that returns a [`Snapshot`] has made it durable, and the store never drops it.
//! - The process may be killed at any moment. Nothing that it leaves blocks the next one, and
//!   [`Store::settle`] tells how a move ended.

mod advance;
mod attributes;
mod candidate;
mod copy;
mod error;
mod files;
mod hazards;
mod inspect;
mod merge;
mod objects;
mod obstacles;
mod offer;
mod patch;
mod pool;
mod preflight;
mod program;
mod proposal;
mod settings;
mod share;
mod snapshot;
mod source;
mod store;
mod submodules;
mod tidy;
mod transport;
mod tree;

pub use advance::Advanced;
pub use candidate::{Pick, Placed};
pub use error::{Error, Result};
pub use hazards::Hazard;
pub use inspect::{Diff, Entry, Lines, Trailers};
pub use merge::Carried;
pub use obstacles::Obstacles;
pub use offer::Offered;
pub use pool::{Checkout, Pool};
pub use program::version;
pub use proposal::origin;
pub use snapshot::{Graft, Snapshot, Work};
pub use source::{Located, Mode, Source, check_branch_name, default_branch, locate, resolve};
pub use store::Store;
