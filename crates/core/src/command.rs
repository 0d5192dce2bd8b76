//! What the core is asked to decide. Time and everything measured outside arrive inside commands.

use std::sync::Arc;

use metacore_contracts::evidence::GateResult;
use metacore_contracts::messages::{Handoff, NewTask, Role, TestClaim, Verdict};
use metacore_contracts::{CommitId, DispatchId, NodeId, TaskId, Timestamp, Usage};

use crate::forge::{Followed, News};
use crate::reroute::{Draft, Misfit};
use crate::task::{Judgement, Lane, Offer, Reverted, Snapshot};
use crate::{Action, Caller, Digest, Hold, Rulebook, Task};

/// The time, and the operator's settings that bear on decisions.
#[derive(Clone, Copy, Debug)]
pub struct Context {
    pub now: Timestamp,
    pub reviewer: Reviewer,
    pub daily_cost_usd: f64,
    pub daily_tokens: u64,
    /// The node that is deciding, where several may.
    pub node: Option<NodeId>,
}

impl Context {
    /// Which of the day's limits `charged` has reached, in a sentence.
    pub fn daily_limit_reached(&self, charged: Usage) -> Option<String> {
        let (cost, tokens) = (charged.cost_usd, charged.tokens());
        if cost >= self.daily_cost_usd && cost > 0.0 {
            Some(format!("Today's work has cost ${cost:.2}, and `daily_cost_usd` is {}", self.daily_cost_usd))
        } else if tokens >= self.daily_tokens && tokens > 0 {
            Some(format!("Today's work has used {tokens} tokens, and `daily_tokens` is {}", self.daily_tokens))
        } else {
            None
        }
    }
}

/// Where verdicts come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reviewer {
    Rules,
    /// A model, which is asked only when all gates passed.
    Model,
    External,
}

#[derive(Clone, Debug)]
pub enum Command {
    Submit(Caller, Box<Submission>),
    /// Input from outside the hub.
    Send(Caller, TaskId, Message),
    /// The result of the hub's own work on this attempt of a task.
    Report(Attempt, Report),
    /// Log the intent to move a target, if the candidate has earned it.
    BeginMerge(Box<Candidate>),
    /// Whether the target now contains these tasks, whose intent is logged.
    EndMerge {
        tasks: Vec<TaskId>,
        /// The candidate that the intent names.
        to: CommitId,
        moved: bool,
    },
    Operate(Caller, Operation),
    /// What the hub found or did on the task's forge.
    Forge(TaskId, Box<News>),
    /// Make a task the deciding node's.
    Claim(TaskId),
    Membership(Membership),
}

#[derive(Clone, Debug)]
pub enum Membership {
    Join {
        node: NodeId,
        host: String,
        hub_id: String,
    },
    /// It is stopping, or has fallen silent.
    Leave(NodeId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Attempt {
    pub task: TaskId,
    pub number: u32,
}

impl From<&Task> for Attempt {
    fn from(task: &Task) -> Self {
        Self { task: task.id, number: task.attempt }
    }
}

/// A new task, with what the hub found out about its repo.
#[derive(Clone, Debug)]
pub struct Submission {
    pub request: NewTask,
    /// The repo's name.
    pub repo: String,
    /// For a repo that is new to the hub: the branch that it has now.
    pub registers: Option<String>,
    pub lane: Lane,
    pub worker: String,
    pub tip: CommitId,
    pub rulebook: Arc<Rulebook>,
    pub toolchain: Option<Digest>,
    pub reverts: Option<Reverted>,
    /// The issue that is its ticket.
    pub issue: Option<Followed>,
}

#[derive(Clone, Debug)]
pub enum Message {
    WorkerStarted,
    WorkerActivity,
    WorkerFailed {
        reason: Option<String>,
    },
    Cancel {
        reason: Option<String>,
    },
    Patch {
        diff_files: Vec<String>,
        tests: TestClaim,
        snapshot: Snapshot,
    },
    Verdict {
        verdict: Verdict,
        commit: Option<String>,
    },
    Approve {
        commit: Option<String>,
        waive: Vec<String>,
        reason: Option<String>,
    },
    /// `rulebook` is the target's now.
    Rework {
        instructions: Option<String>,
        files: Vec<String>,
        commit: Option<String>,
        rulebook: Arc<Rulebook>,
    },
    /// `toolchain` is that of the operator's shell, if that is in the task's repo.
    Retry {
        rulebook: Arc<Rulebook>,
        toolchain: Option<Digest>,
    },
    RequestReroute(Misfit),
    /// Start an `external` task, or land its dispatch if that has a handoff.
    Next,
    Handoff(DispatchId, Handoff),
    Draft(DispatchId, Draft),
    Label {
        good: bool,
    },
}

impl Message {
    pub fn action(&self) -> Action {
        match self {
            Self::WorkerStarted | Self::WorkerActivity | Self::WorkerFailed { .. } | Self::Patch { .. } => Action::Work,
            Self::Cancel { .. } => Action::Cancel,
            Self::Verdict { .. } => Action::Judge,
            Self::Approve { .. } | Self::Retry { .. } | Self::Label { .. } => Action::Operate,
            Self::Rework { .. } | Self::RequestReroute(_) | Self::Next => Action::Drive,
            Self::Handoff(..) | Self::Draft(..) => Action::TakeTurn,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Report {
    /// `unmerged` are the `after` tasks that ended otherwise.
    DependenciesEnded {
        tip: CommitId,
        unmerged: Vec<TaskId>,
    },
    /// The base can be measured. A revert starts with its work done.
    Started {
        base: CommitId,
        revert: Option<Carried>,
    },
    /// A workspace is ready for the pending dispatch.
    WorkspaceLent {
        prompt_version: Digest,
    },
    /// The pending dispatch is ready for its remote worker, which takes only so many `at_once`.
    ReadyToSend {
        prompt_version: Digest,
        at_once: Option<usize>,
    },
    /// The remote worker has the turn, and this finds it again.
    Acknowledged(String),
    /// With no `work`, the work stays as it was. With `asks`, the worker waits for an answer.
    CameBack {
        work: Option<Snapshot>,
        handoff: String,
        asks: bool,
    },
    Recalled,
    Conversation(String),
    Spent {
        dispatch: Option<DispatchId>,
        usage: Usage,
    },
    Nudged,
    RateLimited {
        until: Timestamp,
    },
    /// `handoff` is as the agent wrote it.
    TurnEnded {
        handoff: String,
    },
    WorkSaved {
        dispatch: DispatchId,
        snapshot: Snapshot,
    },
    /// With `gone`, there is nothing left to try again.
    WorkNotSaved {
        dispatch: DispatchId,
        cause: String,
        gone: bool,
    },
    Carried {
        tip: CommitId,
        work: Option<Carried>,
        found: Option<Snapshot>,
    },
    LandingMeasured(Vec<GateResult>),
    PatchMeasured {
        results: Vec<GateResult>,
        changed_lines: u64,
    },
    /// A model's verdict, and whether it was shown the whole diff.
    Reviewed {
        judgement: Judgement,
        saw_all: bool,
    },
    ReviewFailed {
        cause: String,
    },
    /// It conflicts with the target, once everything ahead of it has merged.
    Conflicts,
    /// Alone on the target's tip it is red, and the target is not to blame.
    RedOnTip(Vec<GateResult>),
    CheckoutClear,
    Offered(Offer),
    Withdrawn,
    /// The work cannot go on without a person.
    Trouble(Hold),
}

/// Work that was moved onto another commit, with the paths in which that left conflict markers.
#[derive(Clone, Debug)]
pub struct Carried {
    pub snapshot: Snapshot,
    pub conflicts: Vec<String>,
}

/// A batch as it was built and tested.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub lane: Lane,
    pub tip: CommitId,
    /// Each task with its commit, in order. The last commit is the one that was tested.
    pub commits: Vec<(Attempt, CommitId)>,
    /// The tip's.
    pub rulebook: Arc<Rulebook>,
    pub results: Vec<GateResult>,
}

#[derive(Clone, Debug)]
pub enum Operation {
    PauseQueue,
    ResumeQueue,
    /// What a model was paid for work that belongs to no task.
    Charge(Usage),
    NoteRestore {
        taken: Timestamp,
        lost: Vec<crate::EntryRef>,
        last_task: u32,
    },
    CreateToken {
        digest: Digest,
        role: Role,
    },
    RevokeToken {
        digest: Digest,
    },
    /// Spend a sign-in link whose signature holds.
    SignIn {
        link: Digest,
        expires: Timestamp,
    },
    SignOut,
    /// `committed` is the agent's prompt on the repo's target.
    ChangePrompt {
        source: String,
        agent: String,
        committed: String,
        change: PromptChange,
    },
}

#[derive(Clone, Debug)]
pub enum PromptChange {
    /// Send this share of tasks to a candidate.
    Canary {
        text: String,
        percent: u8,
    },
    Promote,
    /// End the canary or, when there is none, undo the promotion.
    Rollback,
}

impl Command {
    /// The tasks that the hub must hold in order to decide it.
    pub fn tasks(&self) -> Vec<TaskId> {
        match self {
            Self::Submit(_, submission) => submission.request.after.clone(),
            Self::Send(_, task, _)
            | Self::Claim(task)
            | Self::Forge(task, _)
            | Self::Report(Attempt { task, .. }, _) => vec![*task],
            Self::BeginMerge(candidate) => candidate.commits.iter().map(|(attempt, _)| attempt.task).collect(),
            Self::EndMerge { tasks, .. } => tasks.clone(),
            Self::Operate(..) | Self::Membership(_) => Vec::new(),
        }
    }
}
