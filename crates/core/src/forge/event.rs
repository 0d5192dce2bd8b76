//! What the log records of a task's forge, and how that changes the task.

use metacore_contracts::forge::{Link, Thread};
use metacore_contracts::{CommitId, Timestamp};
use serde::{Deserialize, Serialize};

use super::notice::Notice;
use super::{Followed, Proposal, Reply, Standing};
use crate::task::{Offer, Phase};
use crate::{HoldKind, Task};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "what", rename_all = "snake_case")]
pub enum ForgeEvent {
    IssueTaken {
        issue: Followed,
    },
    IssueLost,
    Told {
        notice: Notice,
        comment: u64,
    },
    /// The decision that follows it, if there is one, is this user's.
    CommandHeard {
        thread: Thread,
        comment: u64,
        user: String,
    },
    CommandRefused {
        reply: Reply,
    },
    Troubled {
        cause: Option<String>,
    },

    Proposed {
        proposal: Box<Proposal>,
    },
    Published {
        link: Link,
    },
    Seen {
        standing: Standing,
    },
    /// These requests for changes, on this snapshot, go to the agent.
    Objected {
        reviews: Vec<u64>,
        snapshot: CommitId,
    },
    /// Its pull request was merged without all of its work, so the rest needs another.
    PullRequestLeft,
    MergedUntested,
}

impl Task {
    pub(crate) fn apply_forge(&mut self, event: &ForgeEvent, at: Timestamp) {
        let forge = self.forge.get_or_insert_default();
        match event {
            ForgeEvent::IssueTaken { issue } => forge.issue = Some(issue.clone()),
            ForgeEvent::IssueLost => {
                forge.issue_is_gone = true;
                forge.replies.retain(|reply| matches!(reply.thread, Thread::PullRequest(_)));
            }
            ForgeEvent::Told { notice, comment } => match notice {
                Notice::Started => forge.told.started = true,
                Notice::Held(attempt) => forge.told.hold = Some((*attempt, *comment)),
                Notice::Reply(to) => forge.replies.retain(|reply| reply.to != *to),
                Notice::Ended => (forge.told.ended, forge.trouble) = (true, None),
            },
            ForgeEvent::CommandHeard { thread, comment, .. } => {
                let followed = match thread {
                    Thread::Issue(_) => &mut forge.issue,
                    Thread::PullRequest(_) => &mut forge.pull_request,
                };
                followed.iter_mut().for_each(|followed| followed.heard = *comment);
            }
            ForgeEvent::CommandRefused { reply } => forge.replies.push(reply.clone()),
            ForgeEvent::Troubled { cause } => forge.trouble = cause.clone(),

            ForgeEvent::Proposed { proposal } => forge.proposal = Some(Proposal::clone(proposal)),
            ForgeEvent::Published { link } => {
                forge.pull_request.get_or_insert_with(|| Followed { link: link.clone(), heard: 0 });
                if let Some(proposal) = &mut forge.proposal {
                    (proposal.standing, proposal.since) = (Standing::unread(), at);
                    self.offer = Some(Offer { commit: proposal.snapshot, branch: Ok(proposal.branch.clone()) });
                }
            }
            ForgeEvent::Seen { standing } => {
                forge.proposal.iter_mut().for_each(|proposal| proposal.standing = standing.clone());
            }
            ForgeEvent::Objected { reviews, snapshot } => {
                forge.answered.extend(reviews.iter().map(|review| (review.to_string(), *snapshot)));
                forge.proposal.iter_mut().for_each(|proposal| proposal.standing = Standing::unread());
            }
            ForgeEvent::PullRequestLeft => {
                (forge.pull_request, forge.proposal, self.offer) = (None, None, None);
                forge.earlier_pull_requests += 1;
            }
            ForgeEvent::MergedUntested => forge.merged_untested = true,
        }
    }

    /// An approval of a task that the queue held at `max_rework` is a ruling on what sent it back.
    pub(crate) fn overrule_objections(&mut self) {
        let is_ruling = matches!(self.phase, Phase::Queued(_))
            && self.hold.as_ref().is_some_and(|hold| hold.kind == HoldKind::ReworkLimit);
        if let Some(proposal) = self.forge.as_mut().and_then(|forge| forge.proposal.as_mut()) {
            proposal.overruled |= is_ruling && proposal.standing == Standing::unread();
        }
    }
}
