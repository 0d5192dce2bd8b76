//! Listing, reading and moving tasks.

use metacore_contracts::TaskId;
use metacore_core::{State, Task};
pub use metacore_workers::{Line, LineKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

/// The most tasks in one page of a list.
pub const MAX_PAGE: usize = 1000;

/// The change is durable.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Accepted {
    pub id: TaskId,
    pub state: State,
}

impl From<Arc<Task>> for Accepted {
    fn from(task: Arc<Task>) -> Self {
        Self { id: task.id, state: task.state() }
    }
}

/// Sends a held task back to its agent.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rework {
    #[schemars(length(max = 1_048_576))]
    pub instructions: String,
    /// An operator's: a new scope.
    #[serde(default)]
    #[schemars(length(max = 10_000))]
    pub files: Vec<String>,
}

/// The shell from which a task is retried. The body may be left out.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Retry {
    /// The repository that the shell is in.
    pub repo: Option<String>,
    /// Its toolchain variables. They replace the task's only if `repo` is the task's own.
    pub env: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ListQuery {
    pub state: Option<State>,
    /// A repo's name.
    pub repo: Option<String>,
    /// Words that the request or the branch must all have. The last may be the start of a longer one.
    pub search: Option<String>,
    /// Only tasks older than this one: the first of the last page.
    pub before: Option<TaskId>,
    /// The newest tasks that match are returned, oldest first. 100 by default, 1,000 at most.
    pub limit: Option<usize>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LogQuery {
    /// Where the last page ended.
    pub cursor: u64,
    /// The gates' output, in place of the agents' transcript.
    pub gates: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LogPage {
    pub lines: Vec<Line>,
    pub cursor: u64,
    /// The task is held or has ended, so no more will come.
    pub settled: bool,
}
