//! The requests and replies that interfaces share, beside the contracts' messages and the core's task view.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use metacore_contracts::evidence::GateResult;
use metacore_contracts::messages::Role;
use metacore_contracts::plan::Plan;
use metacore_contracts::{CommitId, DispatchId, TaskId, Timestamp};
use metacore_core::calibration::Report;
use metacore_core::canary::Standing;
use metacore_core::dispatch::{Ending, Letter};
use metacore_core::learning::{Judge, Record};
use metacore_core::view::HoldView;
use metacore_core::{Digest, Rulebook, State, Task};
pub use metacore_workers::{Line, LineKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Address;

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
    /// Only tasks older than this one: the first of the last page.
    pub before: Option<TaskId>,
    /// The newest tasks that match are returned, oldest first. 100 by default, 1,000 at most.
    pub limit: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct NextReply {
    pub id: TaskId,
    pub state: State,
    pub hold: Option<HoldView>,
    pub waiting: Option<String>,
    /// The landing that this call made.
    pub landing: Option<Landing>,
    /// The pending dispatch.
    pub dispatch: Option<Payload>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Landing {
    pub dispatch: DispatchId,
    /// None when a gate could not run.
    pub ending: Option<Ending>,
    pub gates: Vec<GateResult>,
    /// The REROUTE block, if it applied a reroute.
    pub reroute: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Payload {
    pub id: DispatchId,
    pub map: String,
    pub node: String,
    pub agent: String,
    pub prompt: String,
    /// The folder in which to do the turn.
    pub workspace: PathBuf,
    /// Good for this dispatch alone.
    pub token: String,
    pub decisions: Vec<String>,
    /// The handoff that briefs it.
    pub handoff: Option<Letter>,
    /// The REROUTE block, if a reroute led here.
    pub reroute: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum GateMode {
    #[default]
    All,
    /// For an agent program's stop hook, which keeps the agent working only a few times.
    Hook,
    /// The `reroute` gate alone.
    Reroute,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GateQuery {
    pub mode: GateMode,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GateReply {
    pub passed: bool,
    pub gates: Vec<GateResult>,
}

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
}

/// Whether the approval that merged a task, or would have, was right.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewLabel {
    pub good: bool,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CalibrationQuery {
    /// Certify a threshold for this error rate.
    pub max_error: Option<f64>,
}

/// All labels together, and each arbiter's in each repo. Only the groups decide merges.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CalibrationView {
    #[serde(flatten)]
    pub overall: Report,
    pub groups: Vec<CalibrationGroup>,
    /// A random sample of unattended merges, for a person to label.
    pub to_review: Vec<TaskId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CalibrationGroup {
    pub repo: String,
    #[serde(flatten)]
    pub judge: Judge,
    #[serde(flatten)]
    pub report: Report,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PromptVersion {
    pub agent: String,
    pub version: Digest,
    /// Tasks outside a canary get this one.
    pub current: bool,
    pub canary: Option<CanaryView>,
    #[serde(flatten)]
    pub record: Record,
    /// None for an arbiter's earlier prompt.
    pub text: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CanaryView {
    pub percent: u8,
    pub standing: Standing,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum PromptRequest {
    /// Send a share of tasks to the prompt in this agent file.
    Canary {
        text: String,
        #[schemars(range(min = 1, max = 99))]
        percent: u8,
    },
    Promote,
    Rollback,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PlanRequest {
    pub repo: RepoQuery,
    pub from: PlanSource,
    /// The shell's toolchain variables.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PlanSource {
    /// For the arbiter to split into tasks.
    Goal(String),
    /// Only to be checked.
    Plan(Plan),
}
