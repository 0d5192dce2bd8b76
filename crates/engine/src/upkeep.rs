//! The operator's housekeeping: the disk, the pools and the queue's switch.

use metacore_contracts::{DispatchId, TaskId};
use metacore_core::command::{Command, Operation};
use metacore_core::{Action, Caller, Hold, HoldKind, Task};

use crate::api::{Pruned, QueueSwitch};
use crate::repo::Repo;
use crate::{Engine, Result, blocking};

impl Engine {
    pub async fn pause_queue(&self, caller: Caller, paused: bool) -> Result<QueueSwitch> {
        self.decide(Command::Operate(caller, if paused { Operation::PauseQueue } else { Operation::ResumeQueue }))
            .await?;
        Ok(QueueSwitch { paused })
    }

    /// The hold for a turn that would start with too little free disk.
    pub(crate) fn low_disk(&self) -> Option<Hold> {
        let (disk, floor) = (rustix::fs::statvfs(self.home.root()).ok()?, self.site.settings().limits.free_disk);
        let (free, home) = (disk.f_bavail.saturating_mul(disk.f_frsize), self.home.root().display());
        let cause = format!(
            "The disk of {home} has {} MB free, below `free_disk` ({}); `metacore prune` frees some",
            free / 1_000_000,
            floor.0
        );
        (free < floor.bytes()).then(|| Hold::new(HoldKind::Budget, cause))
    }

    /// Removes what can be made again. Snapshots, branches, transcripts and workspaces in use all stay.
    pub async fn prune(&self, caller: Caller) -> Result<Pruned> {
        caller.may(Action::Operate)?;
        let mut pruned = Pruned::default();
        let sources = self.known_repos().into_iter().map(|(_, source, _)| source);
        for source in
            sources.filter(|source| self.home.repo(source).exists()).collect::<std::collections::BTreeSet<_>>()
        {
            match self.site.repo(&source).await {
                Ok(repo) => {
                    self.reclaim_workspaces(&*repo).await;
                    pruned.checkouts += repo.prune().await?;
                }
                Err(error) => tracing::warn!("a repo could not be pruned: {}", self.site.redact(&error.message)),
            }
        }
        let engine = self.clone();
        pruned.conversations = blocking(move || engine.forget_conversations()).await?;
        Ok(pruned)
    }

    /// Takes back workspaces that a crash left with no dispatch, each once its files are in a snapshot.
    async fn reclaim_workspaces(&self, repo: &dyn Repo) {
        for dispatch in repo.lent() {
            if let Some(task) = self.task(dispatch.task).ok().filter(|task| !task.claims_workspace(dispatch))
                && let Err(error) = self.put_away(repo, &task, dispatch).await
            {
                tracing::warn!(%dispatch, "a workspace is kept: {}", self.site.redact(&error.message));
            }
        }
    }

    pub(crate) async fn put_away(&self, repo: &dyn Repo, task: &Task, dispatch: DispatchId) -> Result<()> {
        repo.snapshot(dispatch, task.base, &self.supervisor.rulebook(task).rules).await?;
        repo.take_back(dispatch).await
    }

    fn forget_conversations(&self) -> Result<usize> {
        let folders = std::fs::read_dir(self.home.tasks()).into_iter().flatten().flatten();
        let tasks = folders.filter_map(|folder| folder.file_name().to_str()?.parse::<TaskId>().ok());
        let ended =
            tasks.filter(|id| self.home.agent_state(*id).exists() && self.task(*id).is_ok_and(|task| !task.is_live()));
        ended.map(|id| Ok(metacore_sandbox::remove_untrusted(&self.home.agent_state(id)).map(|()| 1)?)).sum()
    }
}
