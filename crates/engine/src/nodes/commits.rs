//! A task's commits travel between nodes through its repo's remote. Each is there before the log names it.

use std::sync::Arc;

use metacore_contracts::CommitId;
use metacore_core::Task;
use metacore_core::task::{Phase, Snapshot};

use crate::repo::Repo;
use crate::{Engine, Result};

/// The time tells it from the task of the same number of another hub that uses the remote.
fn shelf(task: &Task) -> String {
    format!("{}-{}", task.id, task.submitted.0)
}

impl Engine {
    pub(crate) async fn share(&self, task: &Task, base: CommitId, commit: CommitId) -> Result<()> {
        if self.node.is_none() {
            return Ok(());
        }
        self.site.repo(&task.spec.lane.source).await?.share(shelf(task), base, commit).await
    }

    /// Brings what other nodes made for `tasks`.
    pub(crate) async fn obtain(&self, repo: &dyn Repo, tasks: &[Arc<Task>]) -> Result<()> {
        if self.node.is_none() {
            return Ok(());
        }
        let commits = |task: &Task| match task.phase {
            Phase::Merged(commit) => vec![commit],
            _ => task.work().map(|(_, commit)| commit).chain([task.base]).collect(),
        };
        repo.obtain(tasks.iter().flat_map(|task| commits(task)).collect()).await
    }

    /// The task's repo, with the task's commits in it.
    pub(crate) async fn repo_of(&self, task: &Arc<Task>) -> Result<Arc<dyn Repo>> {
        let repo = self.site.repo(&task.spec.lane.source).await?;
        self.obtain(&*repo, std::slice::from_ref(task)).await?;
        Ok(repo)
    }

    /// The task's work, to look at. Among nodes, what is left of a merged task is its commit on the target.
    pub(crate) async fn work_of(&self, repo: &dyn Repo, task: &Task) -> Result<Option<Snapshot>> {
        match task.phase {
            Phase::Merged(commit) if self.node.is_some() => repo.own_change(commit).await,
            _ => Ok(task.snapshot),
        }
    }

    /// Clears the remote of what was shared for tasks that have merged.
    pub(crate) fn release(&self, source: &str, tasks: &[Arc<Task>]) {
        if self.node.is_none() {
            return;
        }
        let (engine, source, shelves) =
            (self.clone(), source.to_owned(), tasks.iter().map(|task| shelf(task)).collect());
        self.spawn(async move {
            if let Err(error) = async { engine.site.repo(&source).await?.release(shelves).await }.await {
                tracing::warn!(
                    "refs under refs/metacore were left at the remote: {}",
                    engine.site.redact(&error.message)
                );
            }
        });
    }
}
