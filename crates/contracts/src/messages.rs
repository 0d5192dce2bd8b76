//! What workers, arbiters, orchestrators and operators send to the hub.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::TaskId;

/// The largest request body, and so the largest prompt or diff.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;

/// What a token may do. An operator may act in every role.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Operator,
    Orchestrator,
    Arbiter,
    Worker,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Operator => "operator",
            Self::Orchestrator => "orchestrator",
            Self::Arbiter => "arbiter",
            Self::Worker => "worker",
        })
    }
}

/// A new task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTask {
    /// A registered name, or a local path, which only an operator can register by using it.
    #[schemars(length(min = 1, max = 4096))]
    pub repo: String,
    /// Where the work is offered if it does not merge. `{id}` stands for the task's id.
    #[schemars(length(min = 1, max = 200))]
    pub branch: String,
    /// The request. List items with `check:` in it become `required-work` checks.
    #[schemars(length(min = 1, max = 4_194_304))]
    pub prompt: String,
    /// The scope: paths, directories or globs in which `*` stops at `/`.
    #[schemars(length(min = 1, max = 10_000), inner(length(min = 1, max = 4096)))]
    pub files: Vec<String>,
    /// The branch to merge into. By default, the one that the repo had when it was registered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub map: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worker: Option<String>,
    /// Ask a person before merging. `false` does not turn the repo's own `hitl` off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hitl: Option<bool>,
    /// Tasks that must merge first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub after: Vec<TaskId>,
    /// The sender's own name for a group of tasks. Over A2A it is the `contextId`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub context: Option<String>,
    /// An operator's: `false` waives `tests` and `test-integrity`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub require_tests: Option<bool>,
    /// An operator's: existing tests that the change may edit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 10_000), inner(length(min = 1, max = 4096)))]
    pub changes_tests: Vec<String>,
    /// An operator's: toolchain variables, such as `PATH`, for this task's agents and gates.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
}

impl NewTask {
    /// A task with only what every task needs.
    pub fn new(repo: &str, branch: &str, prompt: &str, files: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let files = files.into_iter().map(Into::into).collect();
        Self { repo: repo.into(), branch: branch.into(), prompt: prompt.into(), files, ..Self::default() }
    }

    /// With no `files`, lets the change touch any path and has a person approve it. Says whether it did.
    pub fn open_an_empty_scope(&mut self) -> bool {
        let is_empty = self.files.is_empty();
        if is_empty {
            (self.files, self.hitl) = (vec!["**".to_owned()], Some(true));
        }
        is_empty
    }
}

/// Something that happened to a task outside the hub.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum TaskEvent {
    WorkerStarted(Signal),
    WorkerActivity(Signal),
    WorkerFailed(Signal),
    Cancel(Signal),
    PatchReady(PatchReady),
    ArbiterVerdict(ArbiterVerdict),
    HumanDecision(HumanDecision),
}

impl TaskEvent {
    pub fn task_id(&self) -> TaskId {
        match self {
            Self::WorkerStarted(e) | Self::WorkerActivity(e) | Self::WorkerFailed(e) | Self::Cancel(e) => e.task_id,
            Self::PatchReady(e) => e.task_id,
            Self::ArbiterVerdict(e) => e.task_id,
            Self::HumanDecision(e) => e.task_id,
        }
    }
}

/// An event that carries no more than a reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Signal {
    pub task_id: TaskId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 65_536))]
    pub reason: Option<String>,
}

impl From<TaskId> for Signal {
    fn from(task_id: TaskId) -> Self {
        Self { task_id, reason: None }
    }
}

/// An external worker's finished work: `commit` or `diff`, by default the tip of the task's branch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("not" = {
    "required": ["commit", "diff"],
    "properties": {"commit": {"type": "string"}, "diff": {"type": "string"}},
}))]
pub struct PatchReady {
    pub task_id: TaskId,
    /// A claim. The hub derives the changed files itself.
    pub diff_files: Vec<String>,
    /// A claim. The hub runs the tests itself.
    pub tests: TestClaim,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^[0-9a-fA-F]{7,40}$"))]
    pub commit: Option<String>,
    /// A git diff against the task's base.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TestClaim {
    pub passed: u32,
    pub failed: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Ruling {
    Approve,
    Rework,
    EscalateHuman,
}

impl fmt::Display for Ruling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What an arbiter proposes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = require_rework_instructions)]
pub struct Verdict {
    pub verdict: Ruling,
    #[schemars(range(min = 0, max = 1))]
    pub confidence: f64,
    #[serde(default)]
    #[schemars(length(max = 100), inner(length(max = 65_536)))]
    pub reasons: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 262_144))]
    pub rework_instructions: Option<String>,
}

/// An external arbiter's verdict on a task's patch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = require_rework_instructions)]
pub struct ArbiterVerdict {
    pub task_id: TaskId,
    #[serde(flatten)]
    pub verdict: Verdict,
    /// The patch that was reviewed. It may be left out only while the task has had a single patch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
}

fn require_rework_instructions(schema: &mut schemars::Schema) {
    let when = serde_json::json!({"properties": {"verdict": {"const": "REWORK"}}, "required": ["verdict"]});
    let then = serde_json::json!({
        "required": ["rework_instructions"],
        "properties": {"rework_instructions": {"type": "string", "pattern": r"\S"}},
    });
    schema.insert("if".into(), when);
    schema.insert("then".into(), then);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Decision {
    Approve,
    Rework,
    Cancel,
}

/// An operator's decision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HumanDecision {
    pub task_id: TaskId,
    pub decision: Decision,
    /// For a rework: what the agent should do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1_048_576))]
    pub instructions: Option<String>,
    /// For an approval: each gate that failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waive: Vec<String>,
    /// Needed with `waive`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 65_536))]
    pub reason: Option<String>,
    /// The patch that was looked at. An approval may leave it out only while the task has had a single patch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
}

/// The largest handoff.
pub const MAX_HANDOFF_BYTES: usize = 256 << 10;

/// The message that ends a dispatch and briefs the next.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Handoff {
    /// One of the node's edges, `blocked` or `reroute`. A node with one edge needs none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<String>,
    /// What was done, and what the next agent needs to know.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    /// For `reroute`: where the task stands.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub situation: Option<String>,
    /// For `reroute`: why this map does not fit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub misfit: Option<String>,
}

impl Handoff {
    /// Reads YAML or JSON. Empty text is an empty handoff.
    pub fn read(text: &str) -> Result<Self, crate::document::Problem> {
        let mut document = crate::document::Document::yaml("the handoff", text, MAX_HANDOFF_BYTES)?;
        document.conform::<Self>()?;
        document.decode()
    }

    /// The decision, unless it is blank.
    pub fn decision(&self) -> Option<&str> {
        self.decision.as_deref().map(str::trim).filter(|word| !word.is_empty())
    }

    /// Whether the decision is `word`, in any letter case.
    pub fn says(&self, word: &str) -> bool {
        self.decision().is_some_and(|decision| decision.eq_ignore_ascii_case(word))
    }
}
