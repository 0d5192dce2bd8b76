//! Running gates: on the base before an agent is paid, at a landing, and on the patch.

use std::time::Instant;

use metacore_contracts::CommitId;
use metacore_contracts::evidence::{GateResult, gate};
use metacore_core::command::{Carried, Report};
use metacore_core::want::{Checks, FILES_GATE};
use metacore_core::{Hold, HoldKind, Refusal};
use metacore_gates::{Confirm, Request, Reuse, TestsWritten};

use super::{Errand, Slot};
use crate::Result;

impl Errand {
    pub fn request(&self, base: CommitId, commit: CommitId, gates: Vec<String>) -> Result<Request> {
        let task = &self.task;
        let retried = task.retried.and_then(|at| Instant::now().checked_sub(crate::now().since(at)));
        Ok(Request {
            scope: task.scope.clone(),
            checks: task.spec.checks.clone(),
            changes_tests: task.spec.changes_tests.clone(),
            reuse: retried.map_or(Reuse::Any, Reuse::NotBefore),
            confirm: Confirm::WhenAskedAgain,
            log: Some(self.engine.home.gate_log(task.id)),
            ..Request::new(self.rulebook.rules.clone(), self.toolchain()?, base, commit, gates)
        })
    }

    /// The request for the task's work as `commit` holds it, on its own base.
    async fn request_for_work(&self, commit: CommitId, gates: Vec<String>) -> Result<Request> {
        let base = self.task.base;
        let tests_written =
            match self.task.tests_written.filter(|_| gates.iter().any(|name| name == gate::TEST_INTEGRITY)) {
                None => None,
                Some(written) if written.base == base => {
                    Some(TestsWritten { commit: written.commit, conflicts: Vec::new() })
                }
                Some(written) => {
                    let Carried { snapshot, conflicts } = self.repo().await?.carry(written, base).await?;
                    Some(TestsWritten { commit: snapshot.commit, conflicts })
                }
            };
        Ok(Request { tests_written, ..self.request(base, commit, gates)? })
    }

    pub(super) async fn start(&self, slot: &mut Slot) -> Result<Report> {
        // The base is taken once an agent is free, so that a task that waited does not start on a stale one.
        if !self.task.is_external() && self.task.spec.reverts.is_none() {
            drop(self.take_slot(&self.task.spec.worker, slot).await);
        }
        if let Some(hold) = self.engine.low_disk() {
            return Ok(Report::Trouble(hold));
        }
        let (repo, base) = (self.repo().await?, self.tip().await?);
        let _waiting = self.waiting("the gates to run on its base");
        let request = self.request(base, base, self.task.base_checks(&self.rulebook)?)?;
        if let Some(broken) = repo.measure_base(&request).await.first() {
            let cause =
                format!("`{}` cannot run on the base, so no agent was started: {}", broken.name, broken.summary);
            return Ok(Report::Trouble(Hold::new(HoldKind::GateError, cause)));
        }
        let revert = match self.task.spec.reverts {
            Some(reverted) => Some(repo.revert(reverted.commit, base).await?),
            None => None,
        };
        if let Some(revert) = &revert {
            self.share(revert.snapshot).await?;
        }
        Ok(Report::Started { base, revert })
    }

    pub(super) async fn land(&self) -> Result<Report> {
        let dispatch = self.task.dispatch().ok_or(Refusal::Superseded)?;
        let _waiting = self.waiting(format!("the gates of {}", dispatch.seat.key()));
        let checks = self.task.landing_checks(dispatch, &self.rulebook)?;
        Ok(Report::LandingMeasured(self.check(checks, self.task.head()).await?))
    }

    /// Measures a dispatch's work, as `commit` holds it.
    pub async fn check(&self, checks: Checks, commit: CommitId) -> Result<Vec<GateResult>> {
        let (repo, mut results) = (self.repo().await?, Vec::new());
        if let Some((found, scope)) = checks.files {
            results = repo.measure(&Request { scope, ..self.request(found, commit, vec![gate::SCOPE.into()])? }).await;
            results.iter_mut().for_each(|result| result.name = FILES_GATE.into());
        }
        results.extend(repo.measure(&self.request_for_work(commit, checks.gates).await?).await);
        Ok(results)
    }

    pub(super) async fn measure_patch(&self) -> Result<Report> {
        let (repo, patch) = (self.repo().await?, self.task.snapshot.ok_or(Refusal::Superseded)?);
        let _waiting = self.waiting("the merge gates");
        let request = self.request_for_work(patch.commit, self.rulebook.merge_gates(&self.task.spec)).await?;
        let (results, changed_lines) = tokio::join!(repo.measure(&request), repo.changed_lines(patch));
        Ok(Report::PatchMeasured { results, changed_lines: changed_lines? })
    }
}
