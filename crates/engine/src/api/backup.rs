//! What a backup and a restore did.

use std::path::PathBuf;

use metacore_contracts::{DispatchId, TaskId, Timestamp};
use metacore_core::task::Snapshot;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A workspace's files at one moment.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SavedWork {
    pub dispatch: DispatchId,
    pub snapshot: Snapshot,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct BackupReport {
    pub taken: Timestamp,
    pub bytes: u64,
    /// None for a hub on PostgreSQL, whose database is not in the backup.
    pub entries: Option<u64>,
    /// The turns whose files could not be taken. After a restore each is taken again.
    pub unsaved: Vec<DispatchId>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct RestoreReport {
    pub taken: Timestamp,
    /// None if neither the backup nor PostgreSQL has the log.
    pub entries: Option<u64>,
    /// The entries that commits and checkpoints name, and that the backup lacks.
    pub lost: Vec<String>,
    /// Tasks that are under way in the backup, and that a target has. They were cancelled.
    pub merged_since: Vec<TaskId>,
    pub queue_paused: bool,
    /// The targets that could not be read.
    pub unchecked: Vec<String>,
    /// Where the hub that was there is now.
    pub set_aside: Option<PathBuf>,
    /// Where the backup's config is, if the home has kept another.
    pub other_config: Option<PathBuf>,
}
