//! The hub as a whole: its repos, queue, tokens, dead letters and log.

use crate::Address;
use metacore_contracts::messages::Role;
use metacore_contracts::{CommitId, NodeId, TaskId, Timestamp};
use metacore_core::Rulebook;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DeadLetter {
    pub id: String,
    pub at: Timestamp,
    /// None when it came with no valid token.
    pub from: Option<Role>,
    pub to: Address,
    /// As it came, less secrets. Text that is no JSON stands as a string.
    pub event: Value,
    /// False when it was cut short, or its diff or prompt was redacted. It cannot be replayed then.
    pub whole: bool,
    pub errors: Vec<String>,
}

impl DeadLetter {
    /// Why it cannot be replayed, if it cannot.
    pub fn obstacle(&self) -> Option<&'static str> {
        match (self.from, self.whole) {
            (None, _) => Some("it came with no valid token"),
            (_, false) => Some("it was not kept whole, for its size or for a secret in it"),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    pub role: Role,
    /// For the role `worker`: the `external` task whose dispatch it is for.
    #[serde(default)]
    pub task: Option<TaskId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TokenView {
    pub token: String,
    pub role: Role,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Revocation {
    pub token: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct QueueSwitch {
    pub paused: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct QueueView {
    pub paused: bool,
    pub entries: Vec<QueueEntry>,
    /// What this daemon has tested lately for each target, newest first.
    #[serde(default)]
    pub batches: Vec<super::BatchView>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct QueueEntry {
    pub id: TaskId,
    pub repo: String,
    pub target: String,
    /// From 1, in its target's queue.
    pub place: usize,
    pub age_seconds: u64,
    /// What it waits for.
    pub state: String,
    pub title: String,
}

/// A repo, by name or path, and one of its branches.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RepoQuery {
    pub repo: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RepoView {
    pub name: String,
    pub target: String,
    pub tip: CommitId,
    /// The target's rules, maps and agents.
    #[schemars(with = "Value")]
    pub rulebook: Arc<Rulebook>,
    /// The configuration that `init` would write.
    pub detected: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DoctorRequest {
    pub repo: Option<RepoQuery>,
    /// The shell's toolchain variables.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Diagnosis {
    pub name: String,
    pub ok: bool,
    pub message: String,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AuditQuery {
    /// Replay the log however long it is.
    pub replay: bool,
    /// Entries that a restore is known to have lost are no problem.
    pub allow_lost: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct AuditReport {
    pub entries: u64,
    /// The newest entry's hash.
    pub head: String,
    /// How many commits on the targets name an entry of this hub.
    pub trailers: usize,
    pub checkpoints: usize,
    /// The stored state was compared with a replay.
    pub replayed: bool,
    /// What is wrong, the first bad entry first. Empty when the log verifies.
    pub problems: Vec<String>,
    /// The entries that a restore lost, where those are allowed.
    #[serde(default)]
    pub lost: Vec<String>,
    /// The targets that could not be read.
    pub unchecked: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Pruned {
    pub checkouts: usize,
    /// Ended tasks whose agents' saved conversations were removed.
    pub conversations: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    pub url: String,
    pub pid: u32,
    pub version: String,
    pub home: PathBuf,
    pub log_entries: u64,
    pub queue_paused: bool,
    pub today_cost_usd: f64,
    pub today_tokens: u64,
    /// On a shared store: this daemon, and all that hold a lease, each with its machine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<NodeId>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub nodes: BTreeMap<NodeId, String>,
}
