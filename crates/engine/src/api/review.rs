//! What a person reviews: the inbox, a task's changes, and the queue's batches.

use std::collections::BTreeSet;

use metacore_contracts::{CommitId, TaskId, Timestamp};
use metacore_core::judge::Mark;
use metacore_core::view::TaskView;
pub use metacore_store::Row;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SignInLink {
    /// It works once.
    pub url: String,
    pub expires_in_seconds: u64,
}

/// On each shelf the task that has been there longest comes first, but for the merges, where the latest does.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Inbox {
    pub held: Shelf,
    pub dispatched: Shelf,
    pub in_progress: Shelf,
    pub in_review: Shelf,
    pub merging: Shelf,
    /// Since midnight UTC.
    pub merged_today: Shelf,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Shelf {
    pub count: u64,
    /// The first of them.
    pub tasks: Vec<TaskView>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Changes {
    /// The snapshot that they make.
    pub commit: CommitId,
    pub files: Vec<FileChange>,
    /// The diff was too large: the last file is not whole, and others may follow it.
    pub cut: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FileChange {
    pub path: String,
    pub renamed_from: Option<String>,
    pub is_new: bool,
    pub is_deleted: bool,
    pub is_binary: bool,
    /// Git's mode, where it changed or a new file is not a plain one.
    pub mode: Option<String>,
    pub marks: BTreeSet<Mark>,
    pub added: usize,
    pub removed: usize,
    /// As in a unified diff.
    pub hunks: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct BatchView {
    pub repo: String,
    pub target: String,
    pub tasks: Vec<TaskId>,
    /// What it was built on.
    pub tip: CommitId,
    /// It is part of a batch that was red.
    pub bisecting: bool,
    pub began: Timestamp,
    pub ended: Option<Timestamp>,
    pub outcome: BatchOutcome,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum BatchOutcome {
    Testing,
    Green,
    /// These gates did not pass.
    Red(Vec<String>),
    /// An entry left, or the queue was paused.
    GivenUp,
}
