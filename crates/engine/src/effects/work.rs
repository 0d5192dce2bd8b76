//! Keeping a task's work safe, and on the right base.

use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use metacore_contracts::{DispatchId, text};
use metacore_core::command::Report;
use metacore_core::task::{OWN_BRANCHES, Offer};
use metacore_core::{Refusal, State};

use super::Errand;
use crate::{Error, Result};

const FIRST_LOOK: Duration = Duration::from_millis(200);
const LONGEST_LOOK: Duration = Duration::from_secs(3);

impl Errand {
    pub(super) async fn dependencies(&self) -> Result<Report> {
        let ended = async |id| self.engine.follow(id)?.until(|task| task.state().has_ended()).await;
        let (mut left, mut unmerged) = (self.task.spec.after.clone(), Vec::new());
        let mut endings: FuturesUnordered<_> = left.iter().copied().map(ended).collect();
        // The first that ends unmerged decides, without waiting for the others.
        while unmerged.is_empty() && !left.is_empty() {
            let _waiting = self.waiting(format!("{} to merge", text::list(&left, 10)));
            let Some(task) = endings.next().await.transpose()? else { break };
            left.retain(|id| *id != task.id);
            unmerged.extend((task.state() != State::Merged).then_some(task.id));
        }
        Ok(Report::DependenciesEnded { tip: self.tip().await?, unmerged })
    }

    pub async fn save_work(&self, dispatch: DispatchId) -> Result<()> {
        let save = async {
            match self.repo().await?.snapshot(dispatch, self.task.base, &self.rulebook.rules).await? {
                Some(snapshot) => self.share(snapshot).await.map(Some),
                None => Ok(None),
            }
        };
        let (report, is_done_with) = match save.await {
            Ok(Some(snapshot)) => (Report::WorkSaved { dispatch, snapshot }, true),
            Ok(None) => (Report::WorkNotSaved { dispatch, cause: "its workspace is gone".into(), gone: true }, true),
            Err(_) if self.engine.shutdown.is_cancelled() => return Err(Error::stopping()),
            Err(error) => {
                let cause = format!("{}. Its workspace is kept", self.engine.site.redact(&error.in_full()));
                (Report::WorkNotSaved { dispatch, cause, gone: false }, false)
            }
        };
        self.report(report).await?;
        if is_done_with && let Err(error) = self.repo().await?.take_back(dispatch).await {
            tracing::warn!(%dispatch, "a workspace could not be returned to its pool: {error}");
        }
        Ok(())
    }

    pub(super) async fn carry(&self) -> Result<Report> {
        let (repo, tip) = (self.repo().await?, self.tip().await?);
        let (mut work, mut found) = (None, None);
        if let Some(snapshot) = self.task.snapshot {
            self.share(work.insert(repo.carry(snapshot, tip).await?).snapshot).await?;
        }
        // Otherwise what has merged meanwhile would look like this node's own edits.
        if let Some(snapshot) = self.task.dispatch().and_then(|dispatch| dispatch.found) {
            found = Some(self.share(repo.carry(snapshot, tip).await?.snapshot).await?);
        }
        Ok(Report::Carried { tip, work, found })
    }

    pub(super) async fn offer(&self) -> Result<()> {
        let work = self.task.snapshot.ok_or(Refusal::Superseded)?;
        let write = async {
            let repo = self.engine.repo_of(&self.task).await?;
            let spare = self.spare_branch();
            for branch in [&self.task.spec.branch, &spare] {
                if self.engine.node.is_some() {
                    let earlier = self.task.offer.iter().map(|offer| offer.commit);
                    repo.adopt_offer(branch, earlier.chain([work.commit]).collect(), &self.offer_message()).await?;
                }
                if repo.offer(branch, work, &self.offer_message()).await? {
                    return Ok(branch.clone());
                }
            }
            Err(Error::invalid(format!("the branches `{}` and `{spare}` are in use", self.task.spec.branch)))
        };
        let branch = write.await.map_err(|error| self.engine.site.redact(&error.in_full()));
        self.report(Report::Offered(Offer { commit: work.commit, branch })).await.map(drop)
    }

    /// For when the task's own branch is someone else's.
    pub fn spare_branch(&self) -> String {
        format!("{OWN_BRANCHES}{}-{}", self.task.id, &self.engine.hub_id()[..6])
    }

    /// It also tells this task's offer from another's on a branch of the same name.
    fn offer_message(&self) -> String {
        // Nobody has approved this work, and a forge would run it, with CI's secrets, as soon as it is pushed.
        let no_ci = if crate::repo::local_path(&self.task.spec.lane.source).is_some() { "" } else { " [skip ci]" };
        format!("{}\n\nUnmerged work of task {}.{no_ci}\n", self.task.title(), self.task.id)
    }

    pub(super) async fn withdraw(&self) -> Result<()> {
        let (branch, source) = (self.task.offered().ok_or(Refusal::Superseded)?, &self.task.spec.lane.source);
        if let Err(error) =
            async { self.engine.site.repo(source).await?.withdraw(branch, &self.offer_message()).await }.await
        {
            tracing::warn!(branch, "a merged task's branch was left: {error}");
        }
        self.report(Report::Withdrawn).await.map(drop)
    }

    /// Returns once nothing of the user's is in the way. Whatever else is wrong, the queue finds and reports.
    pub(super) async fn watch_checkout(&self) -> Result<Report> {
        let (mut wait, mut carried) = (FIRST_LOOK, None);
        let (work, target) = (self.task.snapshot.ok_or(Refusal::Superseded)?, &self.task.spec.lane.target);
        loop {
            self.engine.sleep(wait).await?;
            wait = LONGEST_LOOK.min(wait.mul_f32(1.2));
            let is_blocked = async {
                let (repo, tip) = (self.repo().await?, self.tip().await?);
                let on_tip = match carried.filter(|known: &metacore_core::task::Snapshot| known.base == tip) {
                    Some(known) => known,
                    None => *carried.insert(repo.carry(work, tip).await?.snapshot),
                };
                Ok::<_, Error>(repo.obstacles(target, tip, on_tip.commit).await?.is_some())
            };
            if !is_blocked.await.unwrap_or(false) {
                return Ok(Report::CheckoutClear);
            }
        }
    }
}
