//! Why the core said no. A refusal changes no task.

use metacore_contracts::document::Problem;
use metacore_contracts::messages::Role;
use metacore_contracts::text::{clip, list, suggest};
use metacore_contracts::{BadGlob, CommitId, DispatchId, TaskId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::reroute::MAX_REROUTES;
use crate::{HoldKind, State};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("this needs the role `{needs}`, and the token's role is `{role}`")]
    WrongRole { role: Role, needs: Role },
    #[error("only an operator can {0}")]
    OperatorOnly(&'static str),
    #[error("this token is for dispatch {0}, which belongs to another task")]
    OtherTask(DispatchId),
    #[error("this token was for dispatch {0}, which is over")]
    TokenExpired(DispatchId),
    #[error("this sign-in link was used already, or has expired")]
    SpentLink,

    #[error("there is no task {0}")]
    UnknownTask(TaskId),
    #[error("there is no map `{}`", clip(.map, 80))]
    UnknownMap { map: String, known: Vec<String> },
    #[error("there is no agent `{}`", clip(.0, 80))]
    UnknownAgent(String),
    #[error("map `{map}` has no node `{node}` any more")]
    UnknownNode { map: String, node: String },
    #[error("the task has no gate `{}`", clip(.gate, 80))]
    UnknownGate { gate: String, known: Vec<String> },
    #[error("map `{map}` does not load:\n{}", .problems.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))]
    BrokenMap { map: String, problems: Vec<Problem> },
    #[error(transparent)]
    BadFile(#[from] Problem),
    #[error(transparent)]
    BadGlob(#[from] BadGlob),
    #[error("{0} must be given, and not be blank")]
    Blank(&'static str),
    #[error("a task cannot work on the branch `{0}`: that is `main`, `master` or its target")]
    ReservedBranch(String),
    #[error("the plan is not valid: {0}")]
    BadPlan(String),
    #[error("that is the prompt that `{0}` has already")]
    SamePrompt(String),
    #[error("the agent `{0}` has no canary")]
    NoCanary(String),
    #[error("task {0} has no approval that a label could judge: it needs an `APPROVE` with every gate green")]
    NothingToLabel(TaskId),

    #[error("task {task} is {state}, so it cannot {cannot}")]
    WrongState { task: TaskId, state: State, cannot: &'static str },
    #[error("task {task} is held for `{kind}`, which `{exit}` does not move on")]
    WrongExit { task: TaskId, kind: HoldKind, exit: &'static str },
    #[error("task {0} has not reached review, so there is no patch to approve")]
    NotInReview(TaskId),
    #[error("task {0} waits for other tasks to merge first")]
    Blocked(TaskId),
    #[error("task {0} is being merged right now")]
    BeingMerged(TaskId),
    #[error("task {0} has this issue already")]
    IssueTaken(TaskId),
    #[error("dispatch {0} is not pending")]
    NotPending(DispatchId),
    #[error("task {task} is run by the worker `{worker}`, not by `external`")]
    NotExternal { task: TaskId, worker: String },
    #[error("the workspace of task {task} is on {host}")]
    Elsewhere { task: TaskId, host: String },
    #[error("this hub takes no verdicts from outside")]
    ArbiterNotExternal,
    #[error("the patch of task {0} has a verdict already")]
    AlreadyJudged(TaskId),
    #[error("commit {} is not the task's patch, which is {current}", clip(.named, 80))]
    StaleCommit { named: String, current: CommitId },
    #[error("the task has had several patches, so `commit` must say which is meant")]
    CommitNeeded,
    #[error("that approval was written before the hold was reported; look at the work, and approve it again")]
    ApprovedUnseen,
    #[error("these gates did not pass: {}", list(.gates, 20))]
    Unwaived { task: TaskId, gates: Vec<String> },

    #[error("dispatch {dispatch} belongs to `{agent}`; only `map-router` drafts a reroute")]
    NotTheRouter { dispatch: DispatchId, agent: String },
    #[error("map `{map}` has no `entries`, so no reroute can resume on it")]
    NoEntries { map: String },
    #[error("node `{}` is not an entry of map `{map}`, whose entries are: {}", clip(.node, 80), list(.entries, 100))]
    NotAnEntry { map: String, node: String, entries: Vec<String> },
    #[error("{MAX_REROUTES} reroutes are already applied, which is the cap")]
    RerouteCap,

    #[error("the task has moved on since this work began")]
    Superseded,
    #[error("the worker `{0}` has as many turns as it takes at once")]
    WorkerBusy(String),
    #[error("the merge queue is paused")]
    QueuePaused,
    #[error("the gate `{0}` has not passed on the candidate")]
    Untested(String),
    #[error("a task cannot go from {from} to {to}")]
    Transition { from: State, to: State },
}

/// The kind of a refusal, for interfaces to translate into their own codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    Invalid,
    TooLarge,
    Unauthenticated,
    Forbidden,
    NotFound,
    /// It came too early or too late, or to the wrong task.
    Conflict,
    /// The hub's own trouble. The same input may work later.
    Unavailable,
}

impl Refusal {
    pub fn fault(&self) -> Fault {
        use Refusal::*;
        match self {
            WrongRole { .. } | OperatorOnly(_) | OtherTask(_) => Fault::Forbidden,
            TokenExpired(_) | SpentLink => Fault::Unauthenticated,
            UnknownTask(_) => Fault::NotFound,
            UnknownMap { .. } | UnknownAgent(_) | UnknownGate { .. } | BrokenMap { .. } | BadFile(_) | BadGlob(_) => {
                Fault::Invalid
            }
            Blank(_) | ReservedBranch(_) | BadPlan(_) | NoEntries { .. } | NotAnEntry { .. } => Fault::Invalid,
            _ => Fault::Conflict,
        }
    }

    /// The next step.
    pub fn hint(&self) -> Option<String> {
        use Refusal::*;
        Some(match self {
            WrongRole { .. } | OperatorOnly(_) => "ask the hub's operator, or use a token with that role".into(),
            OtherTask(_) | TokenExpired(_) => {
                "a worker's token is good for one dispatch; `next` gives each its own".into()
            }
            SpentLink => "`metacore open` makes a new one".into(),
            UnknownTask(_) => "`metacore list` shows the tasks".into(),
            UnknownMap { map: word, known } | UnknownGate { gate: word, known } => {
                suggest(word, known.iter().map(String::as_str))
            }
            UnknownAgent(_) => "`metacore prompt list` shows the agents".into(),
            BrokenMap { .. } => "mend it, try it with `metacore map check FILE`, and commit it on the target".into(),
            UnknownNode { .. } => "`metacore rework` starts the task at a node that exists".into(),
            ReservedBranch(_) => "give the task a branch of its own, or leave `--branch` out".into(),
            WrongState { task, .. } | WrongExit { task, .. } | NotInReview(task) | Blocked(task) | IssueTaken(task) => {
                format!("`metacore show {task}` says where it stands and what moves it on")
            }
            BeingMerged(task) => format!("wait for the result; `metacore revert {task}` undoes a merge"),
            NotPending(dispatch) => format!("`metacore show {}` says where the task stands", dispatch.task),
            NotExternal { .. } => "submit it with `--worker external` to take its turns yourself".into(),
            Elsewhere { .. } => "call the node there, whose disk holds it".into(),
            ArbiterNotExternal => "set `kind = \"external\"` under [arbiter] in the operator's config".into(),
            StaleCommit { .. } | CommitNeeded => {
                "look at the current patch with `metacore diff`, and name its commit".into()
            }
            Unwaived { task, gates } => {
                let flags: String = gates.iter().map(|gate| format!(" --waive {gate}")).collect();
                format!("to merge it all the same: metacore approve {task}{flags} --reason \"WHY\"")
            }
            NoEntries { .. } => "choose a map that has entries, or answer `blocked`".into(),
            NotAnEntry { entries, .. } => format!("pass --node with one of: {}", list(entries, 100)),
            NoCanary(agent) => format!("start one with `metacore prompt canary {agent} FILE`"),
            RerouteCap => "answer `blocked`, so that a person can decide".into(),
            _ => return None,
        })
    }
}
