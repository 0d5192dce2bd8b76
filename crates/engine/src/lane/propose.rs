//! The branch of a pull request: putting tested work on it, and taking in what others put there.

use std::sync::Arc;

use metacore_contracts::CommitId;
use metacore_contracts::evidence::GateResult;
use metacore_core::command::Carried;
use metacore_core::forge::{News, Standing};
use metacore_core::task::Snapshot;
use metacore_core::{Refusal, Task};

use super::{Built, Runner};
use crate::forge::Connection;
use crate::repo::{Branches, Repo};
use crate::{Error, Result};

impl Runner {
    pub(super) async fn propose(
        &self,
        forge: &Connection,
        repo: &dyn Repo,
        task: &Arc<Task>,
        built: &Built,
        results: Vec<GateResult>,
    ) -> Result<()> {
        let branches = repo.for_pull_requests()?;
        let Some((branch, replaces)) = self.own_branch(&branches, task).await? else { return self.adopt(task).await };
        let candidate = built.candidate(results.clone());
        let task = self.engine.news(task.id, News::Proposing { candidate, branch, replaces }).await?;
        let Some(proposal) = task.proposal().filter(|_| task.queued().is_some()) else { return Ok(()) };
        if replaces != Some(proposal.head) && !branches.push(proposal).await? {
            return Ok(());
        }
        self.engine.publish_proposal(forge, &task, built.tip, &results).await
    }

    /// The branch to push to, and what it has now. None when someone else has pushed to the pull request.
    async fn own_branch(&self, branches: &Branches, task: &Arc<Task>) -> Result<Option<(String, Option<CommitId>)>> {
        if let Some(proposal) = task.proposal() {
            let at = branches.at(&proposal.branch).await?;
            if at.is_none_or(|at| proposal.accounts_for(at)) {
                return Ok(Some((proposal.branch.clone(), at)));
            } else if task.pull_request().is_some() {
                return Ok(None);
            }
        }
        let spare = self.engine.errand(task.clone()).spare_branch();
        let earlier = task.forge.as_ref().map_or(0, |forge| forge.earlier_pull_requests);
        for branch in [task.spec.branch.clone(), format!("{spare}-{}", earlier + 1)] {
            let Some(at) = branches.at(&branch).await? else { return Ok(Some((branch, None))) };
            if let Some(offer) = task.offer.as_ref().filter(|_| task.offered() == Some(&branch))
                && branches.snapshot(at, &self.lane.target).await?.commit == offer.commit
            {
                return Ok(Some((branch, Some(at))));
            }
        }
        Err(Error::invalid(format!("the branch `{}` and the hub's spare one are in use", task.spec.branch))
            .hint("delete one of them"))
    }

    /// Makes what someone else has pushed a part of the task's work, which may have been reworked meanwhile.
    pub(super) async fn adopt(&self, task: &Arc<Task>) -> Result<()> {
        let (proposal, ours) = task.proposal().zip(task.snapshot).ok_or(Refusal::Superseded)?;
        let (repo, target) = (self.engine.repo_of(task).await?, &self.lane.target);
        let branches = repo.for_pull_requests()?;
        let Some(head) = branches.at(&proposal.branch).await?.filter(|head| *head != proposal.head) else {
            let looked = self.engine.look_at_pull_request(&*self.forge().await?, task).await?;
            let is_stuck =
                looked.proposal().is_some_and(|now| now.standing == Standing::Pushed) && looked.queued().is_some();
            return if is_stuck {
                Err(Error::unavailable(format!("the branch `{}` is gone", proposal.branch)))
            } else {
                Ok(())
            };
        };
        let theirs = branches.snapshot(head, target).await?;
        // A head that never reached the branch is not what they started from.
        let unpushed =
            proposal.standing == Standing::Unpublished && !branches.descends_from(head, proposal.head).await?;
        let work = match proposal.replaces.filter(|_| unpushed) {
            None if ours.commit == proposal.snapshot => Carried { snapshot: theirs, conflicts: Vec::new() },
            start => {
                let start = branches.snapshot(start.unwrap_or(proposal.head), target).await?;
                combine(&*repo, repo.tip(target).await?, [start, theirs, ours]).await?
            }
        };
        self.engine.share(task, work.snapshot.base, work.snapshot.commit).await?;
        self.engine.news(task.id, News::Pushed { attempt: (&**task).into(), head, theirs, work }).await.map(drop)
    }
}

/// What two sides have each made of `start`, together on `tip`. The three may stand on different commits.
async fn combine(repo: &dyn Repo, tip: CommitId, [start, theirs, ours]: [Snapshot; 3]) -> Result<Carried> {
    let (start, theirs, ours) =
        (repo.carry(start, tip).await?, repo.carry(theirs, tip).await?, repo.carry(ours, tip).await?);
    let both = repo.carry(Snapshot { base: start.snapshot.commit, ..theirs.snapshot }, ours.snapshot.commit).await?;
    let snapshot = repo.carry(Snapshot { base: tip, ..both.snapshot }, tip).await?.snapshot;
    Ok(Carried { snapshot, conflicts: [theirs.conflicts, ours.conflicts, both.conflicts].concat() })
}
