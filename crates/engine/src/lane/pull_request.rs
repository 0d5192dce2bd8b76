//! A queue whose target only the forge can move: whose turn it is, asking for the merge, and checking what came of it.

use std::sync::Arc;
use std::time::Duration;

use metacore_contracts::evidence::GateResult;
use metacore_contracts::forge::{MergeMethod, PullState};
use metacore_contracts::{CommitId, TaskId};
use metacore_core::forge::pull::{self, Step};
use metacore_core::forge::{MergedTree, News};
use metacore_core::{Fault, Mergeable, Refusal, Task, commit};
use metacore_forges::{ErrorKind, Merge};
use metacore_gates::{Confirm, Request};

use super::{Built, Runner};
use crate::forge::{Connection, IN_FLIGHT};
use crate::repo::Repo;
use crate::supervisor::Queue;
use crate::{Error, Result};

/// A forge also refuses while it is still checking a pull request, so a refusal is believed only after this many.
const MAX_REFUSALS: u32 = 5;
/// How often it is asked whether an entry may still keep its place.
const PLACE_CHECK: Duration = Duration::from_secs(60);

/// The entry that the lane is at work on, and so the one that a failure is about.
pub(super) struct Pulling {
    pub task: TaskId,
    refusals: u32,
}

impl Runner {
    /// Follows what others have done to the pull requests of `queue`, or waits for them. Otherwise returns the entries
    /// that are due for a test.
    pub(super) async fn follow_pull_requests(&mut self, queue: &Queue) -> Result<Option<Queue>> {
        if let Some(rest) = self.engine.site.forges.resting(&self.lane.source) {
            let _waiting =
                self.engine.supervisor.waiting(queue.values().map(|task| task.id), "the forge's rate limit to end");
            return self.engine.sleep(rest).await.map(|()| None);
        }
        for task in queue.values() {
            match (task.intent(), task.pull_request_step()) {
                // It was begun in another mode, and is settled as in that one.
                (Some(_), _) if task.pull_request().is_none() => return Ok(Some(queue.clone())),
                (Some(_), _) => self.turn_to(task.id).settle_on_the_forge(task, true).await.map(drop)?,
                (None, Some(Step::Conclude { commit, head })) => {
                    self.turn_to(task.id).conclude(task, commit, head).await?
                }
                (None, Some(Step::Adopt)) => self.turn_to(task.id).adopt(task).await?,
                _ => continue,
            }
            return Ok(None);
        }
        let due = pull::due(queue.values(), crate::now());
        let Some(first) = due.first() else {
            return tokio::time::timeout(PLACE_CHECK, self.change()).await.unwrap_or(Ok(())).map(|()| None);
        };
        if self.pulls.as_ref().is_none_or(|pulling| !due.iter().any(|task| task.id == pulling.task)) {
            self.turn_to(first.id);
        }
        Ok(Some(due.into_iter().filter_map(|task| Some((task.queued()?.approval.seq, task.clone()))).collect()))
    }

    fn turn_to(&mut self, task: TaskId) -> &Self {
        self.pulls.take_if(|pulling| pulling.task != task);
        self.pulls.get_or_insert(Pulling { task, refusals: 0 });
        self
    }

    pub(super) async fn forge(&self) -> Result<Arc<Connection>> {
        self.engine.site.forge(&self.lane.source).await
    }

    /// Looks at the entry's pull request before new work is tested for it, or the work is blamed for conflicting with
    /// its own merge.
    pub(super) async fn still_due(&mut self, id: TaskId) -> Result<bool> {
        let mut task = self.turn_to(id).engine.task(id)?;
        if task.pull_request().is_some() {
            task = self.engine.look_at_pull_request(&*self.forge().await?, &task).await?;
        }
        Ok(task.queued().is_some() && matches!(task.pull_request_step(), Some(Step::Propose | Step::Merge)))
    }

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
        // Some rules that ask for a branch to be up to date show only in a refusal.
        let may_be_behind =
            proposal.base != built.tip && self.pulls.as_ref().is_some_and(|pulling| pulling.refusals > 0);
        let method = proposal.method(&forge.methods(forge.project().await?)?);
        match method.filter(|method| proposal.can_merge_onto(built.tip, *method) && !may_be_behind) {
            None => self.propose(&forge, repo, &task, built, results).await,
            Some(_) if repo.tip(&self.lane.target).await? != built.tip => Ok(()),
            Some(method) => self.ask_for_the_merge(&forge, built, results, method).await,
        }
    }

    async fn ask_for_the_merge(
        &mut self,
        forge: &Connection,
        built: &Built,
        results: Vec<GateResult>,
        method: MergeMethod,
    ) -> Result<()> {
        let task = self.begin(built, results).await?;
        let permission = Mergeable::of(&task).and_then(Mergeable::spend_on_the_forge);
        let (queued, intent) = task.queued().zip(task.intent()).ok_or(Refusal::Superseded)?;
        let Some((number, head)) = permission else { return self.end(intent, false).await };
        let message = commit::message(&task, queued, &self.engine.hub_id());
        let answer = forge.merge(Merge { number, head, method, message: &message }).await;
        let is_in_doubt = answer.as_ref().err().is_none_or(|error| error.kind == ErrorKind::Unavailable);
        if self.settle_on_the_forge(&task, is_in_doubt).await? {
            return Ok(());
        }
        let may_pass = answer.as_ref().err().is_none_or(|error| error.kind == ErrorKind::Refused);
        let mut error = answer.map_or_else(Error::from, |()| Error::invalid("the forge agreed to merge, and has not"));
        if let Some(pulling) = self.pulls.as_mut().filter(|_| may_pass) {
            pulling.refusals += 1;
            error.fault = if pulling.refusals < MAX_REFUSALS { Fault::Unavailable } else { Fault::Invalid };
        }
        Err(error)
    }

    /// Finds out whether the merge whose intent is logged took place.
    async fn settle_on_the_forge(&self, task: &Arc<Task>, is_in_doubt: bool) -> Result<bool> {
        let (forge, number) = (self.forge().await?, task.pull_request().ok_or(Refusal::Superseded)?.link.number);
        let mut pull = forge.pull_request(number).await?;
        if is_in_doubt && matches!(pull.state, PullState::Open(_)) {
            self.engine.sleep(IN_FLIGHT).await?;
            pull = forge.pull_request(number).await?;
        }
        match (pull.state, task.intent()) {
            (PullState::Merged(commit), _) if task.current_proposal().is_some() => {
                self.conclude(task, commit, pull.head).await.map(|()| true)
            }
            // A forge that fails halfway through a fast-forward may have moved the target all the same.
            (_, Some(intent)) => self.settle(intent).await,
            (_, None) => Err(Refusal::Superseded.into()),
        }
    }

    /// The forge says that it has merged `head` as `commit`. Git must agree, and a tree that is untested is tested now.
    async fn conclude(&self, task: &Arc<Task>, commit: CommitId, head: CommitId) -> Result<()> {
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
