//! Tasks for issues on a forge.

use std::collections::BTreeMap;

use metacore_contracts::TaskId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::RepoQuery;

/// A new task whose ticket is an issue. Fields that a new task has too mean the same, and win over the text.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTicket {
    /// The URL, or `#123`.
    #[schemars(length(min = 1, max = 4096))]
    pub ticket: String,
    /// By default the registered repo that is the project, and else `checkout`.
    #[serde(default)]
    pub repo: Option<String>,
    /// An operator's: the repository in which the command was typed.
    #[serde(default)]
    pub checkout: Option<RepoQuery>,
    #[serde(default)]
    pub target: Option<String>,
    /// It is added to the text.
    #[serde(default)]
    #[schemars(length(max = 1_048_576))]
    pub prompt: String,
    #[serde(default)]
    #[schemars(length(max = 10_000), inner(length(min = 1, max = 4096)))]
    pub files: Vec<String>,
    #[serde(default)]
    #[schemars(length(max = 200))]
    pub branch: String,
    #[serde(default)]
    pub map: Option<String>,
    #[serde(default)]
    pub worker: Option<String>,
    #[serde(default)]
    pub hitl: Option<bool>,
    #[serde(default)]
    #[schemars(length(max = 1000))]
    pub after: Vec<TaskId>,
    #[serde(default)]
    #[schemars(length(max = 10_000), inner(length(min = 1, max = 4096)))]
    pub changes_tests: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
}
