//! The vocabulary of MetaCore Hub: ids, messages, configuration files and evidence.
//!
//! Each message is defined once, as a Rust type from which its JSON Schema follows. This crate
//! reads text into those types and says what is wrong with it. It decides nothing and does no I/O.

pub mod document;
mod duration;
pub mod evidence;
pub mod forge;
mod ids;
pub mod messages;
mod path;
pub mod plan;
pub mod rules;
pub mod schema;
mod scope;
pub mod settings;
pub mod text;
mod usage;

pub use duration::{Span, Timestamp};
pub use ids::{BadId, CommitId, DispatchId, NodeId, TaskId, TreeId};
pub use path::{Change, ChangeKind, EntryKind, RepoPath};
pub use scope::{BadGlob, Scope};
pub use usage::Usage;
