//! Moving the target to a candidate that passed, and finding out how such a move ended.

use super::{Built, Runner};
use crate::Result;
use crate::repo::{Advanced, Obstacles, Repo};
use metacore_contracts::evidence::GateResult;
use metacore_contracts::{RepoPath, text};
use metacore_core::command::{Command, Report};
use metacore_core::queue::InLine;
use metacore_core::task::Intent;
use metacore_core::{Fault, Hold, HoldKind, Mergeable, Refusal, Task};
use std::sync::Arc;

impl Runner {
    pub(super) async fn merge(
        &mut self,
        repo: &dyn Repo,
        built: &Built,
        batch: &[InLine],
        results: Vec<GateResult>,
    ) -> Result<()> {
        let task = self.begin(built, results).await?;
        let (Some(permission), Some(intent)) = (Mergeable::of(&task), task.intent()) else {
            return Err(Refusal::Superseded.into());
        };
        match repo.advance(permission).await {
            Ok(Advanced::Moved) => self.end(intent, true).await?,
            Ok(Advanced::TipChanged) => return self.end(intent, false).await,
            Ok(Advanced::Blocked(obstacles)) => {
                self.end(intent, false).await?;
                return self.hold_blocked(repo, built, &obstacles).await;
            }
            Err(error) if !self.settle(intent).await? => return Err(error),
            Err(_) => {}
        }
        self.planner.merged(batch, built.head());
        self.report(built.skipped(batch.len())).await
    }

    /// Intent goes first: after a crash, recovery needs it to recognise the move as ours.
    pub(super) async fn begin(&self, built: &Built, results: Vec<GateResult>) -> Result<Arc<Task>> {
        self.engine.share(&built.tasks[0], built.tip, built.head()).await?;
        Ok(self.engine.tell(Command::BeginMerge(built.candidate(results).into())).await?.ok_or(Refusal::Superseded)?)
    }

    /// Brings a merge whose intent is logged for `task` to an end.
    pub(super) async fn recover(&self, task: &Arc<Task>) -> Result<()> {
        let (permission, intent) = Mergeable::of(task).zip(task.intent()).ok_or(Refusal::Superseded)?;
        // The node that logged it may only be frozen, with its push still to come. Once the move is made here, or the
        // target has gone another way, that push can change nothing. Abandoning the intent would leave it armed.
        if self.engine.node.is_some() {
            match self.engine.repo_of(task).await?.advance(permission).await {
                Ok(advanced) => return self.end(intent, advanced == Advanced::Moved).await,
                Err(error) if error.fault == Fault::Unavailable => return Err(error),
                Err(_) => {}
            }
        }
        self.settle(intent).await.map(drop)
    }

    /// Finds out, by ancestry, whether a merge whose result is unknown took place.
    pub(super) async fn settle(&self, intent @ Intent { from, to, .. }: Intent) -> Result<bool> {
        let moved = self.engine.site.repo(&self.lane.source).await?.settle(&self.lane.target, from, to).await?;
        self.end(intent, moved).await?;
        Ok(moved)
    }

    pub(super) async fn end(&self, Intent { to, .. }: Intent, moved: bool) -> Result<()> {
        let batch: Vec<_> = self.queue.borrow().values().filter(|task| task.intent().is_some()).cloned().collect();
        self.engine.tell(Command::EndMerge { tasks: batch.iter().map(|task| task.id).collect(), to, moved }).await?;
        if moved {
            self.engine.release(&self.lane.source, &batch);
        }
        Ok(())
    }

    /// Holds the entries that the user's files are in the way of. The others go on.
    async fn hold_blocked(&self, repo: &dyn Repo, built: &Built, obstacles: &Obstacles) -> Result<()> {
        let hold = |task: &Arc<Task>, paths: Vec<&RepoPath>| {
            let (checkout, paths) = (obstacles.checkout.display(), text::list(paths, 20));
            let cause = match &obstacles.busy {
                Some(busy) => {
                    format!("The checkout {checkout} is busy: {busy}. The merge goes on by itself once that is over")
                }
                None => format!(
                    "Your own changes in {checkout} are in the way: {paths}. Commit, stash or move them, and the merge goes on by itself"
                ),
            };
            (task.clone(), Report::Trouble(Hold::new(HoldKind::Checkout, cause)))
        };
        let (mut held, mut parent) = (Vec::new(), built.tip);
        for (task, commit) in built.commits().filter(|_| obstacles.busy.is_none()) {
            let changed = repo.changed_paths(std::mem::replace(&mut parent, commit), commit).await?;
            let overlaps = |a: &RepoPath, b: &RepoPath| {
                a.as_path().starts_with(b.as_path()) || b.as_path().starts_with(a.as_path())
            };
            let paths: Vec<_> =
                obstacles.paths.iter().filter(|path| changed.iter().any(|own| overlaps(own, path))).collect();
            held.extend((!paths.is_empty()).then(|| hold(task, paths)));
        }
        if held.is_empty() {
            held.extend(built.commits().map(|(task, _)| hold(task, obstacles.paths.iter().collect())));
        }
        self.report(held).await
    }
}
