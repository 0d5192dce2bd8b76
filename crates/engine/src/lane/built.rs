//! A batch as a line of commits.

use crate::repo::{Placed, Repo};
use crate::{Engine, Result};
use metacore_contracts::CommitId;
use metacore_contracts::evidence::GateResult;
use metacore_core::command::{Candidate, Report};
use metacore_core::{Hold, HoldKind, Refusal, Rulebook, Task, commit};
use metacore_gates::{Confirm, Request, Reuse};
use std::sync::Arc;

/// A batch, built on a tip.
#[derive(Clone)]
pub(super) struct Built {
    pub tip: CommitId,
    pub rulebook: Arc<Rulebook>,
    pub tasks: Vec<Arc<Task>>,
    pub placed: Vec<Placed>,
}

impl Built {
    pub async fn new(
        engine: &Engine,
        repo: &dyn Repo,
        tip: CommitId,
        rulebook: Arc<Rulebook>,
        tasks: Vec<Arc<Task>>,
    ) -> Result<Self> {
        engine.obtain(repo, &tasks).await?;
        let hub = engine.hub_id();
        let pick = |task: &Arc<Task>| Some((task.snapshot?, commit::message(task, task.queued()?, &hub)));
        let picks = tasks.iter().map(pick).collect::<Option<_>>().ok_or(Refusal::Superseded)?;
        Ok(Self { placed: repo.candidate(tip, picks).await?, tip, rulebook, tasks })
    }

    pub fn commits(&self) -> impl Iterator<Item = (&Arc<Task>, CommitId)> {
        let placed = self.tasks.iter().zip(&self.placed);
        placed
            .filter_map(|(task, placed)| if let Placed::Commit(commit) = placed { Some((task, *commit)) } else { None })
    }

    pub fn candidate(&self, results: Vec<GateResult>) -> Candidate {
        let commits = self.commits().map(|(task, commit)| ((&**task).into(), commit)).collect();
        let lane = self.tasks[0].spec.lane.clone();
        Candidate { lane, tip: self.tip, commits, rulebook: self.rulebook.clone(), results }
    }

    pub fn head(&self) -> CommitId {
        self.commits().last().map_or(self.tip, |(_, commit)| commit)
    }

    /// The entries that gave no commit, each with what the core should hear of it.
    pub fn skipped(&self, among_first: usize) -> Vec<(Arc<Task>, Report)> {
        let report = |placed: &Placed| match placed {
            Placed::Commit(_) => None,
            Placed::Conflict(_) => Some(Report::Conflicts),
            Placed::Empty => Some(Report::Trouble(Hold::new(HoldKind::NoChange, "The target has this change already"))),
        };
        let placed = self.tasks.iter().zip(&self.placed).take(among_first);
        placed.filter_map(|(task, placed)| Some((task.clone(), report(placed)?))).collect()
    }

    /// Entries in one batch share a toolchain and have no permissions of their own, so the first speaks for all.
    pub fn request(&self, engine: &Engine) -> Result<Request> {
        let first = &self.tasks[0];
        let request =
            engine.errand(first.clone()).request(self.tip, self.head(), self.rulebook.queue_gates(&first.spec))?;
        // A failure is run again only where someone would be blamed for it.
        let confirm = if self.tasks.len() == 1 { Confirm::AtOnce } else { Confirm::Never };
        Ok(Request { rules: self.rulebook.rules.clone(), reuse: Reuse::Any, confirm, ..request })
    }
}
