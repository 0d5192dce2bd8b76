//! Getting a verdict on a patch.

use metacore_arbiters::{MAX_DIFF_BYTES, REVIEW_PROMPT, Review};
use metacore_core::command::{Report, Reviewer};
use metacore_core::task::Judgement;
use metacore_core::{Digest, Hold, HoldKind, Refusal, policy};

use super::Errand;
use crate::{Engine, Result};

impl Engine {
    /// What an arbiter is shown of a measured patch: the request, the diff and the evidence, and never a handoff.
    pub async fn review_of(&self, task: &metacore_core::Task) -> Result<Review> {
        let patch = task.snapshot.ok_or(Refusal::NotInReview(task.id))?;
        let (diff, diff_is_whole) = self.site.repo(&task.spec.lane.source).await?.diff(patch, MAX_DIFF_BYTES).await?;
        Ok(Review {
            request: task.spec.prompt.clone(),
            diff: String::from_utf8_lossy(&diff).into_owned(),
            diff_is_whole,
            gates: task.gates.clone(),
            changed_lines: task.changed_lines,
            max_auto_lines: self.supervisor.rulebook(task).rules.policy.max_auto_lines,
            instructions: REVIEW_PROMPT.to_owned(),
        })
    }
}

impl Errand {
    pub(super) async fn review(&self) -> Result<Report> {
        let deadline = self.rulebook.rules.watchdog.deadline;
        let late = Hold::new(HoldKind::Budget, format!("No verdict came within the `deadline` of {deadline}"));
        tokio::time::timeout(deadline.0, self.ask()).await.unwrap_or(Ok(Report::Trouble(late)))
    }

    async fn ask(&self) -> Result<Report> {
        let (site, task) = (&self.engine.site, &self.task);
        match site.context(crate::now()).reviewer {
            Reviewer::External => return std::future::pending().await,
            // The operator changed arbiters while the task waited.
            Reviewer::Rules => {
                let verdict =
                    policy::rules_verdict(&task.gates, task.changed_lines, self.rulebook.rules.policy.max_auto_lines);
                return Ok(Report::Reviewed { judgement: Judgement::new(verdict, policy::RULES), saw_all: true });
            }
            Reviewer::Model => {}
        }
        let failed = |cause: &str| Ok(Report::ReviewFailed { cause: site.redact(cause) });
        let arbiter = match site.arbiter(&*self.toolchain()?) {
            Ok(arbiter) => arbiter,
            Err(error) => return failed(&error.in_full()),
        };
        let review = self.engine.review_of(task).await?;
        let answer = arbiter.review(&review).await;
        let usage = answer.as_ref().map_or_else(|unusable| unusable.usage, |answer| answer.usage);
        if !usage.is_zero() {
            self.report(Report::Spent { dispatch: None, usage }).await?;
        }
        match answer {
            Ok(answer) => {
                let prompt_version = Some(Digest::of(review.instructions.trim()));
                let judgement = Judgement { prompt_version, ..Judgement::new(answer.verdict, &answer.model) };
                Ok(Report::Reviewed { judgement, saw_all: review.diff_is_whole })
            }
            Err(unusable) => failed(&unusable.cause),
        }
    }
}
