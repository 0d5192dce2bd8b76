//! One requested change, as the log has left it.

mod away;
mod spec;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use metacore_contracts::evidence::{GateResult, Outcome};
use metacore_contracts::messages::{Role, Ruling, Verdict};
use metacore_contracts::settings::EXTERNAL;
use metacore_contracts::{CommitId, DispatchId, NodeId, TaskId, Timestamp, Usage};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::away::Away;
pub use self::spec::{Lane, OWN_BRANCHES, Reverted, Spec, default_branch, own_branch, title};
use crate::dispatch::{Dispatch, Stage, Step};
use crate::forge::OnForge;
use crate::learning::Label;
use crate::reroute::Reroute;
use crate::{Digest, EntryRef, Hold, State};

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A commit of the work, whose only parent is its base.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Snapshot {
    pub base: CommitId,
    pub commit: CommitId,
    /// Its tree is the base's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub empty: bool,
}

/// Where a task is. A hold leaves the phase as it was, so that a retry can go back to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Its `after` tasks have not all merged.
    Blocked,
    /// An `external` task that nobody has asked for yet.
    Idle,
    /// It is taking its base, and the base is being measured.
    Starting,
    Working(Box<Dispatch>),
    /// The merge gates are running on the patch.
    Measuring,
    Reviewing,
    Queued(Queued),
    Merged(CommitId),
    Failed(String),
    Cancelled(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Queued {
    /// The log entry that approved it, which also gives its place in the queue.
    pub approval: EntryRef,
    pub since: Timestamp,
    /// Set while the target is being moved.
    pub intent: Option<Intent>,
}

/// The hub is about to move the target `from` one commit `to` another, which contains this task as `commit`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Intent {
    pub from: CommitId,
    pub to: CommitId,
    pub commit: CommitId,
}

/// A workspace whose files are in no snapshot yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unsaved {
    pub dispatch: DispatchId,
    /// The worker sent its work another way, so these files are kept but are not the task's work.
    pub replaced: bool,
    /// Saving failed. The workspace stays, and a retry tries again.
    pub stuck: bool,
}

/// An operator's permission for these subjects of one gate to fail on the current patch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Waiver {
    pub gate: String,
    pub subjects: BTreeSet<String>,
    pub reason: String,
}

/// A verdict on the current patch, and who gave it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Judgement {
    #[serde(flatten)]
    pub verdict: Verdict,
    /// `rules`, `external`, or the version of the model that answered.
    pub arbiter: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub prompt_version: Option<Digest>,
    /// The confidence as this arbiter's labels scale it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub calibrated: Option<f64>,
    /// Why this verdict cannot merge unattended, whatever its confidence.
    #[serde(default, skip_serializing_if = "is_default")]
    pub doubt: Option<String>,
}

/// What a task has used of its limits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    pub dispatches: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub patches: u32,
    /// Since the operator's last rework.
    #[serde(skip_serializing_if = "is_default")]
    pub reworks: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub conflicts: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub nudges: u32,
    /// By `map/node`, since the allowance was last granted.
    #[serde(skip_serializing_if = "is_default")]
    pub visits: BTreeMap<String, u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Usage,
    /// The usage when the allowance was last granted.
    #[serde(skip_serializing_if = "is_default")]
    pub forgiven: Usage,
}

impl Counts {
    /// What counts against the task's own limits.
    pub fn charged(&self) -> Usage {
        self.usage.since(&self.forgiven)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub id: TaskId,
    pub spec: Arc<Spec>,
    pub scope: Vec<String>,
    pub rulebook: Digest,
    pub submitted: Timestamp,
    pub updated: Timestamp,
    pub phase: Phase,
    /// Grows whenever the task starts to wait for something else. A result that names an older one is dropped.
    pub attempt: u32,
    pub base: CommitId,
    /// The node that it is at, or was at last, on its current map.
    pub node: String,
    pub counts: Counts,
    #[serde(default, skip_serializing_if = "is_default")]
    pub hold: Option<Hold>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub snapshot: Option<Snapshot>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub unsaved: Option<Unsaved>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub away: Option<Away>,
    /// The work must move onto the target's tip before anything else is done with it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub behind: bool,
    /// The paths in which moving onto a tip has left conflict markers since the last patch.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conflicts: Vec<String>,
    /// The last node on this map that could write.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_writer: Option<String>,
    /// The work as it last passed `tests-fail`. Its tests bind whoever comes after.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tests_written: Option<Snapshot>,
    /// Gate results from before this time are not reused.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retried: Option<Timestamp>,
    /// The newest evidence on the current snapshot.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gates: Vec<GateResult>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub changed_lines: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub judgement: Option<Judgement>,
    /// Who approved the current patch: an operator, or an arbiter within the policy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approver: Option<Role>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub waivers: Vec<Waiver>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reroutes: Vec<Reroute>,
    /// The newest dispatches, oldest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub path: Vec<Step>,
    /// What a worker needs to resume an agent's conversation, by the dispatch's key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conversations: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub offer: Option<Offer>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub label: Option<Label>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub scored: bool,
    /// Among several nodes, the last that claimed it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub runs_on: Option<NodeId>,
    /// Its issue and its pull request.
    #[serde(default, skip_serializing_if = "is_default")]
    pub forge: Option<Box<OnForge>>,
}

/// The last attempt to offer a snapshot as a branch in the user's repo.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Offer {
    pub commit: CommitId,
    /// The branch that was written, or why none could be.
    pub branch: Result<String, String>,
}

impl Task {
    pub fn state(&self) -> State {
        match self.phase {
            _ if self.hold.is_some() => State::HumanRequired,
            Phase::Blocked | Phase::Idle | Phase::Starting => State::Dispatched,
            Phase::Working(_) => State::InProgress,
            Phase::Measuring | Phase::Reviewing => State::ArbiterValidating,
            Phase::Queued(_) => State::Merging,
            Phase::Merged(_) => State::Merged,
            Phase::Failed(_) => State::Failed,
            Phase::Cancelled(_) => State::Cancelled,
        }
    }

    /// Something may still happen to it.
    pub fn is_live(&self) -> bool {
        !self.state().has_ended() || self.is_active()
    }

    /// The hub has work to do for it now, so a starting hub loads it.
    pub fn is_active(&self) -> bool {
        self.want().is_some() || self.queued().is_some()
    }

    pub fn is_external(&self) -> bool {
        self.spec.worker == EXTERNAL
    }

    /// The newest applied reroute's map, else the task's own.
    pub fn map(&self) -> &str {
        self.applied_reroutes().last().map_or(&self.spec.map, |reroute| &reroute.map)
    }

    pub fn applied_reroutes(&self) -> impl Iterator<Item = &Reroute> {
        self.reroutes.iter().filter(|reroute| !reroute.draft)
    }

    pub fn has_draft(&self) -> bool {
        self.reroutes.iter().any(|reroute| reroute.draft)
    }

    /// The latest dispatch, while the task walks its map.
    pub fn dispatch(&self) -> Option<&Dispatch> {
        if let Phase::Working(dispatch) = &self.phase { Some(dispatch) } else { None }
    }

    /// The dispatch whose turn it is.
    pub fn pending(&self) -> Option<&Dispatch> {
        self.dispatch().filter(|dispatch| self.hold.is_none() && dispatch.stage == Stage::Pending)
    }

    /// The dispatch that a worker's token must be for. An outside worker needs one in order to start the first.
    pub fn current_or_first_dispatch(&self) -> Option<DispatchId> {
        let first = (self.state() == State::Dispatched).then_some(DispatchId { task: self.id, number: 1 });
        self.pending().map(|pending| pending.id).or(first)
    }

    /// Whether a workspace lent to `dispatch` is, or may become, the only place that holds some of its work.
    pub fn claims_workspace(&self, dispatch: DispatchId) -> bool {
        self.unsaved.is_some_and(|unsaved| unsaved.dispatch == dispatch)
            || self.pending().is_some_and(|d| d.id == dispatch)
    }

    /// Its place in the merge queue, unless it is held.
    pub fn queued(&self) -> Option<&Queued> {
        if let (Phase::Queued(queued), None) = (&self.phase, &self.hold) { Some(queued) } else { None }
    }

    pub fn intent(&self) -> Option<Intent> {
        self.queued().and_then(|queued| queued.intent)
    }

    /// The branch on which its work was last offered.
    pub fn offered(&self) -> Option<&str> {
        self.offer.as_ref()?.branch.as_deref().ok()
    }

    pub fn has_reached_review(&self) -> bool {
        matches!(self.phase, Phase::Reviewing | Phase::Queued(_))
    }

    /// The commit that holds the work so far.
    pub fn head(&self) -> CommitId {
        self.snapshot.map_or(self.base, |snapshot| snapshot.commit)
    }

    /// Each commit that the hub made for it and still needs, after the one that it was built on.
    pub fn work(&self) -> impl Iterator<Item = (CommitId, CommitId)> + use<> {
        let snapshots = self.snapshot.into_iter().chain(self.dispatch().and_then(|dispatch| dispatch.found));
        let snapshots = snapshots.chain(self.tests_written);
        snapshots.map(|work| (work.base, work.commit)).chain(self.intent().map(|intent| (intent.from, intent.to)))
    }

    /// Whether `result` passed, or failed in no other way than a waiver covers.
    pub fn accepts(&self, result: &GateResult) -> bool {
        let waived = |subject| self.waivers.iter().any(|w| w.gate == result.name && w.subjects.contains(subject));
        match result.outcome {
            Outcome::Pass => true,
            Outcome::Fail => !result.findings.is_empty() && result.subjects().into_iter().all(waived),
            Outcome::Error => false,
        }
    }

    /// The gates that stand between the current patch and the queue.
    pub fn red_gates(&self) -> impl Iterator<Item = &GateResult> {
        self.gates.iter().filter(|result| !self.accepts(result))
    }

    /// The approval that the current patch has, if only confidence or a person stood in its way.
    pub(crate) fn green_approval(&self) -> Option<&Judgement> {
        let is_green = self.has_reached_review() || self.state().has_ended();
        let is_green = is_green && self.waivers.is_empty() && self.red_gates().next().is_none();
        self.judgement.as_ref().filter(|given| is_green && given.verdict.verdict == Ruling::Approve)
    }

    pub fn title(&self) -> String {
        title(&self.spec.prompt)
    }
}
