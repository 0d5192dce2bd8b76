//! A task on a forge: the issue that is its ticket, the pull request that carries its work, and what has been said.

mod event;
pub mod intake;
mod markdown;
pub mod notice;
pub mod order;
pub mod pull;

use std::collections::BTreeMap;
use std::sync::Arc;

use metacore_contracts::evidence::GateResult;
use metacore_contracts::forge::{Comment, Link, PullRequest, Thread};
use metacore_contracts::{CommitId, TaskId, Timestamp};
use serde::{Deserialize, Serialize};

pub use self::event::ForgeEvent;
use self::notice::Notice;
use crate::command::{Attempt, Candidate, Carried};
use crate::task::is_default;
use crate::{Board, Rulebook, Task};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OnForge {
    #[serde(skip_serializing_if = "is_default")]
    pub issue: Option<Followed>,
    /// The issue was deleted, so nothing more is read or said there.
    #[serde(skip_serializing_if = "is_default")]
    pub issue_is_gone: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub pull_request: Option<Followed>,
    /// How many of its pull requests were merged by others with only some of its work.
    #[serde(skip_serializing_if = "is_default")]
    pub earlier_pull_requests: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub proposal: Option<Proposal>,
    /// The requests for changes that went to the agent, each with the snapshot that it was about.
    #[serde(skip_serializing_if = "is_default")]
    pub answered: BTreeMap<String, CommitId>,
    /// The forge merged a tree other than the tested one, so the task's gates are those of a run after the merge.
    #[serde(skip_serializing_if = "is_default")]
    pub merged_untested: bool,
    pub told: Told,
    /// Answers to commands, oldest first, that are still to be posted.
    #[serde(skip_serializing_if = "is_default")]
    pub replies: Vec<Reply>,
    #[serde(skip_serializing_if = "is_default")]
    pub trouble: Option<String>,
}

/// An issue or a pull request whose comments the hub reads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Followed {
    #[serde(flatten)]
    pub link: Link,
    /// No comment up to this one is taken for a command again.
    pub heard: u64,
}

/// What the branch of a pull request holds, or is about to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proposal {
    pub branch: String,
    pub head: CommitId,
    /// The only commit on the branch that `head` may replace.
    pub replaces: Option<CommitId>,
    /// The work in `head`, and the commit that this work stands on there.
    pub snapshot: CommitId,
    pub base: CommitId,
    /// The newest candidate with that work that passed the gates.
    pub tested: Option<CommitId>,
    /// Someone else made `head`.
    pub is_theirs: bool,
    /// How often the same work has been pushed again to keep up with the target.
    pub refreshes: u32,
    /// An operator approved it with its objections in view.
    pub overruled: bool,
    pub since: Timestamp,
    pub standing: Standing,
}

/// What the forge last said of a proposal, as far as it bears on the next step.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// The push, the statuses or the pull request itself may still be missing.
    Unpublished,
    /// It waits for this, which may come with no change to the pull request.
    Checking(String),
    /// It waits for this, which takes a person.
    Waiting(String),
    Ready,
    Behind,
    Pushed,
    Merged {
        commit: CommitId,
        head: CommitId,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Told {
    pub started: bool,
    /// The attempt that was held, and the comment that says so.
    pub hold: Option<(u32, u64)>,
    pub ended: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reply {
    pub thread: Thread,
    pub to: u64,
    pub text: String,
}

/// What the hub found or did on a task's forge.
#[derive(Clone, Debug)]
pub enum News {
    Told {
        notice: Notice,
        comment: u64,
    },
    /// A comment that holds a command. `rulebook` is the target's now.
    Comment {
        thread: Thread,
        comment: Comment,
        by_a_writer: bool,
        rulebook: Arc<Rulebook>,
    },
    IssueGone,
    /// Why the forge cannot be used, or that it can again.
    Trouble(Option<String>),

    /// The hub is about to put this tested work on `branch`.
    Proposing {
        candidate: Candidate,
        branch: String,
        replaces: Option<CommitId>,
    },
    /// The branch has `head`, with its statuses, and this is its pull request.
    Published {
        head: CommitId,
        link: Link,
    },
    /// The pull request, as read while the proposal's head was `about`. Only writers' objections are in it.
    Seen {
        about: CommitId,
        pull: PullRequest,
    },
    /// Someone else's `head`, which holds the snapshot `theirs`, and the task's work with theirs in it.
    Pushed {
        attempt: Attempt,
        head: CommitId,
        theirs: crate::task::Snapshot,
        work: Carried,
    },
    /// The target has `commit`, the merge of the pull request.
    Merged {
        commit: CommitId,
        tree: MergedTree,
    },
}

impl News {
    /// Whether only the task's merge queue can have it.
    pub(crate) fn is_the_queues(&self) -> bool {
        matches!(self, Self::Proposing { .. } | Self::Published { .. } | Self::Pushed { .. } | Self::Merged { .. })
    }
}

/// How the tree that the forge merged compares with the one that the hub tested.
#[derive(Clone, Debug)]
pub enum MergedTree {
    Tested,
    /// It is another, with these results.
    Other(Vec<GateResult>),
    /// Some of the task's work is not in it.
    Partial,
}

impl Task {
    pub fn issue(&self) -> Option<&Followed> {
        self.forge.as_ref()?.issue.as_ref()
    }

    pub fn pull_request(&self) -> Option<&Followed> {
        self.forge.as_ref()?.pull_request.as_ref()
    }

    pub fn proposal(&self) -> Option<&Proposal> {
        self.forge.as_ref()?.proposal.as_ref()
    }

    /// Where its commands are read, each with the last comment that was. Reports go to the first.
    pub fn threads(&self) -> impl Iterator<Item = (Thread, u64)> {
        let issue = self.issue().filter(|_| self.forge.as_ref().is_some_and(|forge| !forge.issue_is_gone));
        let issue = issue.map(|issue| (Thread::Issue(issue.link.number), issue.heard));
        issue.into_iter().chain(self.pull_request().map(|pull| (Thread::PullRequest(pull.link.number), pull.heard)))
    }

    /// There is something to say on its forge, or there may yet be.
    pub fn has_forge_business(&self) -> bool {
        self.threads().next().is_some() && self.forge.as_ref().is_some_and(|forge| !forge.told.ended)
    }
}

impl Board {
    /// The task that has the issue at `url`, until its end is reported there.
    pub fn task_of(&self, url: &str) -> Option<TaskId> {
        self.on_forges.iter().find(|(_, issue)| issue.as_deref() == Some(url)).map(|(task, _)| *task)
    }

    pub(crate) fn track(board: &mut Arc<Self>, task: &Task) {
        match (task.has_forge_business(), board.on_forges.contains_key(&task.id)) {
            (true, false) => {
                Arc::make_mut(board).on_forges.insert(task.id, task.issue().map(|issue| issue.link.url.clone()));
            }
            (false, true) => _ = Arc::make_mut(board).on_forges.remove(&task.id),
            _ => {}
        }
    }
}
