//! Merging a pull request onto the tested tip or not at all, and checking what came of a merge.

use std::sync::Arc;

use metacore_contracts::CommitId;
use metacore_contracts::evidence::GateResult;
use metacore_contracts::forge::{MergeMethod, MergeWay, PullState};
use metacore_core::forge::pull::Step;
use metacore_core::forge::{MergedTree, News, Proposal};
use metacore_core::{Fault, Mergeable, Refusal, Task, commit};
use metacore_forges::{ErrorKind, Merge};
use metacore_gates::{Confirm, Request};

use super::{Built, Runner};
use crate::forge::{Connection, IN_FLIGHT};
use crate::repo::{Advanced, Placed, Repo};
use crate::{Error, Result};

/// A forge also refuses while it is still checking a pull request, so a refusal is believed only after this many.
const MAX_REFUSALS: u32 = 5;

impl Runner {
    /// `built` is one task on the target's tip, and has passed with `results`.
    pub(super) async fn propose_or_merge(
        &mut self,
        repo: &dyn Repo,
        built: &Built,
        results: Vec<GateResult>,
    ) -> Result<()> {
        // The test may have taken long enough for a check to turn red, or a reviewer to change their mind.
        if !self.still_due(built.tasks[0].id).await? {
            return Ok(());
        }
        let (forge, task) = (self.forge().await?, self.engine.task(built.tasks[0].id)?);
        let Some(proposal) = task.current_proposal().filter(|_| task.pull_request_step() == Some(Step::Merge)) else {
            return self.propose(&forge, repo, &task, built, results).await;
        };
        let ways = forge.ways(&self.lane.target).await?;
        let (Some(way), Some(built)) =
            (proposal.way_onto(built.tip, &ways.open), as_proposed(repo, built, proposal).await?)
        else {
            self.pulls.iter_mut().for_each(|pulling| pulling.refusals = 0);
            return self.propose(&forge, repo, &task, built, results).await;
        };
        if repo.tip(&self.lane.target).await? != built.tip {
            return Ok(());
        }
        let task = self.begin(&built, results).await?;
        let refusal = match way {
            MergeWay::Ask(method) => self.ask_for_the_merge(&forge, &task, method).await?,
            MergeWay::Push => self.push_the_head(repo, &task).await?.map(|refusal| refusal.hint(ways.advice)),
        };
        let Some((mut refusal, pulling)) = refusal.zip(self.pulls.as_mut()) else { return Ok(()) };
        pulling.refusals += 1;
        refusal.fault = if pulling.refusals < MAX_REFUSALS { Fault::Unavailable } else { Fault::Invalid };
        Err(refusal)
    }

    /// Returns the forge's refusal, if it is one that may pass.
    async fn ask_for_the_merge(
        &self,
        forge: &Connection,
        task: &Arc<Task>,
        method: MergeMethod,
    ) -> Result<Option<Error>> {
        let (queued, intent) = task.queued().zip(task.intent()).ok_or(Refusal::Superseded)?;
        let Some((number, head)) = Mergeable::of(task).and_then(Mergeable::spend_on_the_forge) else {
            return self.end(intent, false).await.map(|()| None);
        };
        let message = commit::message(task, queued, &self.engine.hub_id());
        let answer = forge.merge(Merge { number, head, method, message: &message }).await;
        let is_in_doubt = answer.as_ref().err().is_none_or(|error| error.kind == ErrorKind::Unavailable);
        match answer {
            _ if self.settle_on_the_forge(task, is_in_doubt).await? => Ok(None),
            Ok(()) => Ok(Some(Error::invalid("the forge agreed to merge, and has not"))),
            Err(error) if error.kind == ErrorKind::Refused => Ok(Some(error.into())),
            Err(error) => Err(error.into()),
        }
    }

    /// Returns the forge's refusal, if there is one.
    async fn push_the_head(&self, repo: &dyn Repo, task: &Task) -> Result<Option<Error>> {
        let intent = task.intent().ok_or(Refusal::Superseded)?;
        let Some(permission) = Mergeable::of(task).and_then(Mergeable::of_a_cleared_head) else {
            return self.end(intent, false).await.map(|()| None);
        };
        match repo.advance(permission).await {
            Ok(advanced) => self.end(intent, advanced == Advanced::Moved).await.map(|()| None),
            Err(_) if self.settle(intent).await? => Ok(None),
            Err(error) if error.fault == Fault::Unavailable => Err(error),
            Err(error) => Ok(Some(error)),
        }
    }

    /// Finds out whether the merge whose intent is logged took place.
    pub(super) async fn settle_on_the_forge(&self, task: &Arc<Task>, is_in_doubt: bool) -> Result<bool> {
        let (followed, intent) = task.pull_request().zip(task.intent()).ok_or(Refusal::Superseded)?;
        // After a fast-forward, git knows sooner than the forge.
        if self.engine.repo_of(task).await?.settle(&self.lane.target, intent.from, intent.to).await? {
            return self.end(intent, true).await.map(|()| true);
        }
        let forge = self.forge().await?;
        let mut pull = forge.pull_request(followed.link.number).await?;
        if is_in_doubt && matches!(pull.state, PullState::Open(_)) {
            self.engine.sleep(IN_FLIGHT).await?;
            pull = forge.pull_request(followed.link.number).await?;
        }
        match pull.state {
            PullState::Merged(commit) if task.current_proposal().is_some() => {
                self.conclude(task, commit, pull.head).await.map(|()| true)
            }
            _ => self.settle(intent).await,
        }
    }

    /// The forge says that it has merged `head` as `commit`. Git must agree, and a tree that is untested is tested now.
    pub(super) async fn conclude(&self, task: &Arc<Task>, commit: CommitId, head: CommitId) -> Result<()> {
        let (proposal, work) = task.current_proposal().zip(task.snapshot).ok_or(Refusal::Superseded)?;
        let repo = self.engine.repo_of(task).await?;
        let branches = repo.for_pull_requests()?;
        let is_on_target = async || branches.descends_from(repo.tip(&self.lane.target).await?, commit).await;
        let has_arrived = is_on_target().await? || {
            self.engine.sleep(IN_FLIGHT).await?;
            is_on_target().await?
        };
        let is_whole = has_arrived
            && (head == proposal.head
                || repo.carry(work, commit).await?.snapshot.empty
                || branches.descends_from(head, proposal.head).await?);
        let tree = match task.intent().map(|intent| intent.to).or(proposal.tested) {
            _ if !is_whole => MergedTree::Partial,
            Some(tested) if branches.same_tree(commit, tested).await? => MergedTree::Tested,
            _ => {
                let errand = self.engine.errand(task.clone());
                let _waiting = errand.waiting("the test of the tree that the forge merged");
                let base = repo.own_change(commit).await?.map_or(commit, |change| change.base);
                let request = errand.request(base, commit, errand.rulebook.queue_gates(&task.spec))?;
                let request = Request { confirm: Confirm::AtOnce, ..request };
                let results = self.engine.shutdown.run_until_cancelled(repo.measure(&request)).await;
                MergedTree::Other(results.ok_or_else(Error::stopping)?)
            }
        };
        let task = self.engine.news(task.id, News::Merged { commit, tree }).await?;
        if task.state().has_ended() {
            self.engine.release(&self.lane.source, &[task]);
        }
        Ok(())
    }
}

/// The candidate to log for a merge of `proposal`. None unless git finds the tested tree in its head, on the tested tip.
async fn as_proposed(repo: &dyn Repo, built: &Built, proposal: &Proposal) -> Result<Option<Built>> {
    let (branches, head) = (repo.for_pull_requests()?, proposal.head);
    let is_tested = branches.descends_from(head, built.tip).await? && branches.same_tree(head, built.head()).await?;
    // A fast-forward moves the target to the head itself, and recovery must know that commit for the hub's own.
    let commit = if proposal.is_theirs { built.head() } else { head };
    Ok(is_tested.then(|| Built { placed: vec![Placed::Commit(commit)], ..built.clone() }))
}
