//! What the log records. Events are facts in the past tense: replaying them reruns no policy.

use std::sync::Arc;

use metacore_contracts::evidence::GateResult;
use metacore_contracts::messages::{Handoff, Role, TestClaim};
use metacore_contracts::{CommitId, DispatchId, NodeId, TaskId, Timestamp, Usage};
use serde::{Deserialize, Serialize};

use crate::dispatch::{Dispatch, Ending};
use crate::forge::ForgeEvent;
use crate::learning::{Label, PromptUse, RolloutStep};
use crate::reroute::Reroute;
use crate::task::{Intent, Judgement, Lane, Offer, Snapshot, Spec, Waiver, is_default};
use crate::{Digest, Hold, Rulebook};

/// An entry's place in the chain.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EntryRef {
    pub seq: u64,
    pub hash: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub at: Timestamp,
    /// The role whose input led to it. The hub's own findings have none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by: Option<Role>,
    #[serde(flatten)]
    pub record: Record,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Record {
    Task { task: TaskId, event: Event },
    Hub { event: HubEvent },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    Submitted {
        spec: Arc<Spec>,
        scope: Vec<String>,
        rulebook: Digest,
        base: CommitId,
        node: String,
    },
    /// Its `after` tasks have merged.
    Released {
        base: CommitId,
    },
    /// An orchestrator asked for an `external` task's first dispatch.
    Requested,
    BaseTaken {
        base: CommitId,
    },

    DispatchOpened {
        dispatch: Box<Dispatch>,
    },
    WorkspaceLent {
        prompt_version: Digest,
    },
    /// The pending dispatch is about to go to a remote worker.
    SentAway {
        prompt_version: Digest,
    },
    /// With `asks`, the remote worker waits for an answer.
    CameBack {
        asks: bool,
    },
    /// The hub has done what it can to stop a remote turn.
    Recalled,
    WorkerStarted,
    Heartbeat,
    ConversationBegan {
        seat: String,
        conversation: String,
    },
    Spent {
        dispatch: Option<DispatchId>,
        usage: Usage,
    },
    Nudged,
    RateLimited {
        until: Timestamp,
    },
    HandoffRecorded {
        handoff: Result<Handoff, String>,
    },
    /// What an outside worker said of its patch. It is recorded, and never believed.
    Claimed {
        diff_files: Vec<String>,
        tests: TestClaim,
    },
    TurnEnded,
    SnapshotTaken {
        snapshot: Snapshot,
    },
    WorkspaceReturned,
    WorkspaceStuck,
    /// This node does the task's work from here on.
    Assigned {
        node: NodeId,
    },
    /// Its workspace is on a node that has gone.
    WorkspaceLost,
    /// The turn was lost through no fault of the task's.
    VisitForgiven,
    /// The work now stands on `base`.
    Carried {
        base: CommitId,
        found: Option<Snapshot>,
        conflicts: Vec<String>,
    },
    GatesMeasured {
        commit: CommitId,
        results: Vec<GateResult>,
    },
    /// The snapshot passed `tests-fail`.
    TestsWritten,
    Landed {
        ending: Ending,
    },
    RerouteDrafted {
        reroute: Reroute,
    },
    RerouteApplied,

    PatchEntered {
        commit: CommitId,
    },
    ReviewOpened {
        changed_lines: u64,
    },
    Judged {
        commit: CommitId,
        judgement: Judgement,
    },
    ReworkCounted,
    Conflicted,
    FellBehind,
    Approved {
        commit: CommitId,
        approver: Role,
        waivers: Vec<Waiver>,
    },
    MergeStarted {
        intent: Intent,
    },
    MergeAbandoned,
    Merged {
        commit: CommitId,
    },

    Held {
        hold: Hold,
    },
    /// The rules were pinned again and the allowance granted again.
    Renewed {
        rulebook: Digest,
    },
    /// An operator's rework: the count starts again.
    Reset {
        scope: Vec<String>,
    },
    /// It was retried from a shell with other toolchain variables.
    ToolchainChanged {
        toolchain: Digest,
    },
    Retried,
    /// The user's files are no longer in the way.
    Unblocked,
    Cancelled {
        reason: String,
    },
    Failed {
        reason: String,
    },
    Offered {
        offer: Offer,
    },
    OfferWithdrawn,

    /// Something happened to its issue or its pull request.
    Forge {
        #[serde(flatten)]
        change: ForgeEvent,
    },

    Labelled {
        label: Label,
    },
    /// How the task went, for the records of the prompts that it used.
    Scored {
        uses: Vec<PromptUse>,
        first_pass: bool,
        held: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum HubEvent {
    RepoRegistered {
        name: String,
        lane: Lane,
    },
    RulebookPinned {
        rulebook: Arc<Rulebook>,
    },
    /// The log holds a digest of the token, never the token.
    TokenCreated {
        digest: Digest,
        role: Role,
    },
    TokenRevoked {
        digest: Digest,
    },
    /// A sign-in link was spent.
    SignedIn {
        link: Digest,
        expires: Timestamp,
    },
    /// Every session of the console has ended, and every link.
    SignedOut,
    QueuePaused,
    QueueResumed,
    /// The hub went back to a backup, and had gone on since that was `taken`.
    Restored {
        taken: Timestamp,
        /// The entries that commits and checkpoints name, and that this log lacks.
        lost: Vec<EntryRef>,
        /// The newest task that a target has.
        last_task: u32,
    },
    /// The evidence on which the target is about to move.
    CandidatePassed {
        lane: Lane,
        tip: CommitId,
        candidate: CommitId,
        rulebook: Digest,
        results: Vec<GateResult>,
    },
    DailyAllowanceGranted,
    /// A model was paid for work that belongs to no task, such as a plan.
    Charged {
        usage: Usage,
    },
    NodeJoined {
        node: NodeId,
        host: String,
        hub_id: String,
    },
    NodeLeft {
        node: NodeId,
    },
    PromptRecorded {
        text: Arc<str>,
    },
    PromptRolledOut {
        source: String,
        agent: String,
        step: RolloutStep,
    },
}
