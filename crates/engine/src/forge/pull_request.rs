//! Reading a task's pull request, and opening it once.

use std::sync::Arc;

use metacore_contracts::CommitId;
use metacore_contracts::evidence::GateResult;
use metacore_contracts::forge::{Link, Mergeability, PullState, Scrutiny};
use metacore_core::forge::{News, Proposal};
use metacore_core::{Refusal, Task};
use metacore_forges::Draft;

use super::{Connection, SKEW};
use crate::repo::{Branches, Repo};
use crate::{Engine, Error, Result};

impl dyn Repo + '_ {
    pub(crate) fn for_pull_requests(&self) -> Result<Branches> {
        self.branches().ok_or_else(|| Error::invalid("this repository cannot have pull requests"))
    }
}

impl Engine {
    /// Tells the core what the forge says of the task's pull request now.
    pub(crate) async fn look_at_pull_request(&self, forge: &Connection, task: &Task) -> Result<Arc<Task>> {
        let (followed, proposal) = task.pull_request().zip(task.proposal()).ok_or(Refusal::Superseded)?;
        let mut pull = forge.pull_request(followed.link.number).await?;
        if let PullState::Open(scrutiny) = &mut pull.state {
            // A forge takes a moment to see a push, and until then it speaks of the head before.
            if pull.head != proposal.head && self.branch_at(task, &proposal.branch).await? == Some(proposal.head) {
                let verdict = Mergeability::Checking("the forge to see the push".into());
                (pull.head, *scrutiny) =
                    (proposal.head, Scrutiny { checks: Vec::new(), objections: Vec::new(), verdict });
            }
            // It finds out later still that the new head has caught up. Another would only start that over.
            if scrutiny.verdict == Mergeability::Behind
                && self.branch_at(task, &task.spec.lane.target).await? == Some(proposal.base)
            {
                scrutiny.verdict = Mergeability::Checking("the forge to see that it has the target's tip".into());
            }
            for mut review in std::mem::take(&mut scrutiny.objections) {
                review.text = self.site.redact(&review.text);
                scrutiny.objections.extend(forge.may_write(&review.by).await?.then_some(review));
            }
            scrutiny.checks.iter_mut().for_each(|check| check.detail = self.site.redact(&check.detail));
        }
        self.news(task.id, News::Seen { about: proposal.head, pull }).await
    }

    async fn branch_at(&self, task: &Task, branch: &str) -> Result<Option<CommitId>> {
        self.site.repo(&task.spec.lane.source).await?.for_pull_requests()?.at(branch).await
    }

    /// Gives the proposal's head its statuses and its pull request. `results` are those of the work on `tip`.
    pub(crate) async fn publish_proposal(
        &self,
        forge: &Connection,
        task: &Task,
        tip: CommitId,
        results: &[GateResult],
    ) -> Result<()> {
        let (on_forge, proposal) = task.forge.as_ref().zip(task.proposal()).ok_or(Refusal::Superseded)?;
        for mut status in task.statuses(results) {
            status.description = self.site.redact(&status.description);
            forge.set_status(proposal.head, &status).await?;
        }
        let subject = format!("{} {} pull request {}", task.id, task.submitted.0, on_forge.earlier_pull_requests);
        let body = self.marked(forge, &task.evidence(tip, results), &subject);
        let link = match self.own_pull_request(forge, task, proposal, &subject).await? {
            Some(link) => forge.describe(link.number, &body).await.map(|()| link)?,
            None => {
                let (branch, target, title) =
                    (&proposal.branch, &task.spec.lane.target, self.site.redact(&task.title()));
                forge.open(Draft { branch, target, title: &title, body: &body }).await?
            }
        };
        self.news(task.id, News::Published { head: proposal.head, link }).await.map(drop)
    }

    /// The one in the log or, after a crash or a lost answer, the one with the hub's mark.
    async fn own_pull_request(
        &self,
        forge: &Connection,
        task: &Task,
        proposal: &Proposal,
        subject: &str,
    ) -> Result<Option<Link>> {
        if let Some(known) = task.pull_request() {
            return Ok(Some(known.link.clone()));
        }
        let (mark, since) = (forge.mark(subject), task.submitted.minus(SKEW));
        let marked =
            forge.pull_requests(&proposal.branch, since).await?.into_iter().filter(|(_, text)| text.contains(&mark));
        Ok(marked.map(|(link, _)| link).min_by_key(|link| link.number))
    }
}
