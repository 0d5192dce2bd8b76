//! What news from a forge does to a task.

use metacore_contracts::forge::{PullRequest, PullState, Scrutiny};
use metacore_contracts::{CommitId, TaskId};

use super::learn::label_reverted;
use super::merge::admit;
use super::{Case, Decided};
use crate::command::{Attempt, Candidate, Carried, Context};
use crate::dispatch::{Cause, Ending};
use crate::forge::pull::{MAX_REFRESHES, Step};
use crate::forge::{ForgeEvent, MergedTree, News, Proposal, Standing};
use crate::map::REVIEW;
use crate::task::Snapshot;
use crate::{Entry, Event, HoldKind, Hub, Refusal};

pub(super) fn hear(hub: &Hub, task: TaskId, news: News, context: &Context) -> Decided<Vec<Entry>> {
    let mut case = Case::open(hub, task, None, context)?;
    let was = case.task.state();
    match news {
        News::Told { notice, comment } => case.forge(ForgeEvent::Told { notice, comment }),
        News::Comment { thread, comment, by_a_writer, rulebook } => {
            case.comment(thread, comment, by_a_writer, rulebook)
        }
        News::IssueGone => case.issue_gone(),
        News::Trouble(cause) if case.task.forge.as_ref().is_none_or(|forge| forge.trouble == cause) => Ok(()),
        News::Trouble(cause) => case.forge(ForgeEvent::Troubled { cause }),
        News::Proposing { candidate, branch, replaces } => case.propose(candidate, branch, replaces),
        News::Published { head, link } => {
            case.proposal_at(head)?;
            case.forge(ForgeEvent::Published { link })
        }
        News::Seen { about, pull } => case.seen(about, pull),
        News::Pushed { attempt, head, theirs, work } => case.pushed(attempt, head, theirs, work),
        News::Merged { commit, tree } => case.merged_by_the_forge(commit, tree),
    }?;
    case.score()?;
    if case.task.state() != was {
        case.entries.extend(label_reverted(hub, &case.task, context));
    }
    Ok(case.entries)
}

impl Case<'_> {
    pub(super) fn forge(&mut self, change: ForgeEvent) -> Decided {
        self.emit(Event::Forge { change })
    }

    fn proposal_at(&self, head: CommitId) -> Decided<&Proposal> {
        self.task.proposal().filter(|proposal| proposal.head == head).ok_or(Refusal::Superseded)
    }

    fn require_queued(&self, attempt: Attempt) -> Decided {
        let is_waiting = self.task.queued().is_some_and(|queued| queued.intent.is_none());
        (is_waiting && attempt == Attempt::from(&self.task)).ok_or(Refusal::Superseded)
    }

    /// Whoever deleted the issue may have meant to stop the work, so it does not merge unattended.
    fn issue_gone(&mut self) -> Decided {
        let url = self.task.issue().ok_or(Refusal::Superseded)?.link.url.clone();
        self.forge(ForgeEvent::IssueLost)?;
        if self.task.state().is_at_rest() || self.task.intent().is_some() || self.task.was_merged_by_the_forge() {
            return Ok(());
        }
        self.hold(HoldKind::Forge, format!("Its issue {url} was deleted or moved. A retry goes on without it"))
    }

    /// Only work that could merge is proposed, and the log has each head before the branch does.
    fn propose(&mut self, candidate: Candidate, branch: String, replaces: Option<CommitId>) -> Decided {
        let Candidate { tip, commits, rulebook, results, .. } = candidate;
        let [(attempt, tested)] = commits[..] else { return Err(Refusal::Superseded) };
        self.require_queued(attempt)?;
        admit(&self.task, &rulebook, &results)?;
        if !matches!(self.task.pull_request_step(), Some(Step::Propose | Step::Merge)) {
            return Err(Refusal::Superseded);
        }
        let proposal = match self.task.current_proposal().cloned() {
            // The branch has this work already, from someone else or from before a crash, and stays as it is.
            Some(pushed) if pushed.standing == Standing::Unpublished && replaces == Some(pushed.head) => {
                Proposal { tested: Some(tested), ..pushed }
            }
            same => Proposal {
                branch,
                head: tested,
                replaces,
                snapshot: self.task.head(),
                base: tip,
                tested: Some(tested),
                is_theirs: false,
                refreshes: same
                    .as_ref()
                    .map_or(0, |same| same.refreshes + u32::from(same.standing != Standing::Unpublished)),
                overruled: same.is_some_and(|same| same.overruled),
                since: self.context.now,
                standing: Standing::Unpublished,
            },
        };
        if proposal.refreshes <= MAX_REFRESHES {
            return self.forge(ForgeEvent::Proposed { proposal: proposal.into() });
        }
        let forgiven = self.task.proposal().map(|old| Proposal { refreshes: 0, ..old.clone() });
        self.forge(ForgeEvent::Proposed { proposal: forgiven.ok_or(Refusal::Superseded)?.into() })?;
        let cause = format!("The target moved {MAX_REFRESHES} times before its pull request could merge");
        self.hold(HoldKind::Forge, format!("{cause}. Retry at a quieter time"))
    }

    fn seen(&mut self, about: CommitId, pull: PullRequest) -> Decided {
        let is_unpublished = self.proposal_at(about)?.standing == Standing::Unpublished;
        let url = self.task.pull_request().ok_or(Refusal::Superseded)?.link.url.clone();
        // While the hub's own merge is under way, only its result counts.
        if self.task.state().has_ended() || self.task.intent().is_some() {
            return Err(Refusal::Superseded);
        }
        let target = self.task.spec.lane.target.clone();
        match pull.state {
            PullState::Closed => self.emit(Event::Cancelled { reason: format!("its pull request {url} was closed") }),
            PullState::Merged(_) if pull.target != target => self.leave(&format!("was merged into `{}`", pull.target)),
            PullState::Merged(_) if self.task.current_proposal().is_none() => self.forge(ForgeEvent::PullRequestLeft),
            PullState::Merged(commit) => {
                if self.stand(Standing::Merged { commit, head: pull.head })? && self.task.hold.is_some() {
                    self.emit(Event::Unblocked)?;
                }
                Ok(())
            }
            PullState::Open(_) if is_unpublished => Ok(()),
            PullState::Open(_) if pull.head != about => self.stand(Standing::Pushed).map(drop),
            PullState::Open(_) if pull.target != target => {
                self.stand(Standing::Waiting(format!("its pull request to be pointed back at `{target}`"))).map(drop)
            }
            PullState::Open(scrutiny) => self.scrutinised(about, &scrutiny),
        }
    }

    /// Says whether that is news.
    fn stand(&mut self, standing: Standing) -> Decided<bool> {
        let is_new = self.task.proposal().is_some_and(|proposal| proposal.standing != standing);
        if is_new {
            self.forge(ForgeEvent::Seen { standing })?;
        }
        Ok(is_new)
    }

    fn scrutinised(&mut self, head: CommitId, scrutiny: &Scrutiny) -> Decided {
        let Some(objections) = self.task.objections(scrutiny) else {
            // Work that is with its agent may come back unchanged, and must then be looked at anew.
            let standing = match self.task.current_proposal() {
                Some(_) => self.proposal_at(head)?.standing_under(scrutiny, self.context.now),
                None => Standing::unread(),
            };
            return self.stand(standing).map(drop);
        };
        if self.task.hold.is_some() {
            return self.stand(Standing::unread()).map(drop);
        }
        self.forge(ForgeEvent::Objected { reviews: objections.reviews, snapshot: self.task.head() })?;
        if self.may_return(&[], &objections.brief)? {
            self.return_on_tip(Cause::Objections(objections.in_full))?;
        }
        Ok(())
    }

    /// Their work is a new snapshot, so it needs the merge gates and a verdict as any other, but no agent.
    fn pushed(&mut self, attempt: Attempt, head: CommitId, theirs: Snapshot, work: Carried) -> Decided {
        self.require_queued(attempt)?;
        let earlier = self.task.proposal().ok_or(Refusal::Superseded)?.clone();
        let proposal = Proposal {
            head,
            replaces: None,
            snapshot: theirs.commit,
            base: theirs.base,
            tested: None,
            is_theirs: true,
            overruled: false,
            standing: Standing::Unpublished,
            ..earlier
        };
        self.forge(ForgeEvent::Proposed { proposal: proposal.into() })?;
        let Carried { snapshot, conflicts } = work;
        self.emit(Event::SnapshotTaken { snapshot })?;
        let is_clean = conflicts.is_empty();
        self.emit(Event::Carried { base: snapshot.base, found: None, conflicts })?;
        self.resume_at_rework_node(Cause::Pushed)?;
        if is_clean && self.task.hold.is_none() {
            self.emit(Event::Landed { ending: Ending::Moved(REVIEW.into()) })?;
            self.enter_review()?;
        }
        Ok(())
    }

    fn merged_by_the_forge(&mut self, commit: CommitId, tree: MergedTree) -> Decided {
        self.task.queued().and(self.task.current_proposal()).ok_or(Refusal::Superseded)?;
        match tree {
            MergedTree::Tested => {}
            MergedTree::Other(results) => {
                self.forge(ForgeEvent::MergedUntested)?;
                self.emit(Event::GatesMeasured { commit, results })?;
            }
            MergedTree::Partial => return self.leave("was merged without all of its work"),
        }
        self.emit(Event::Merged { commit })
    }

    fn leave(&mut self, fate: &str) -> Decided {
        let url = self.task.pull_request().ok_or(Refusal::Superseded)?.link.url.clone();
        if self.task.intent().is_some() {
            self.emit(Event::MergeAbandoned)?;
        }
        self.forge(ForgeEvent::PullRequestLeft)?;
        if self.task.hold.is_some() {
            return Ok(());
        }
        self.hold(
            HoldKind::Forge,
            format!("Its pull request {url} {fate}. A retry opens another, for what the target lacks"),
        )
    }
}
