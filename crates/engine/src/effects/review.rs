//! Getting a verdict on a patch.

use std::sync::Arc;

use metacore_arbiters::{Arbiter, MAX_DIFF_BYTES, Review};
use metacore_contracts::TaskId;
use metacore_core::command::{Report, Reviewer};
use metacore_core::learning::ARBITER;
use metacore_core::task::{Judgement, Phase};
use metacore_core::{Digest, Hold, HoldKind, Refusal, State, Task, Want, policy};

use super::Errand;
use crate::{Engine, Result};

impl Engine {
    /// Has `arbiter` review the task's next patch, and returns the task once the verdict has had its effect.
    pub async fn arbitrate(&self, id: TaskId, arbiter: &dyn Arbiter) -> Result<Arc<Task>> {
        let needs_the_caller =
            |task: &Task| task.phase == Phase::Idle || matches!(task.want(), Some(Want::Review | Want::Watch));
        let task = self.wait_until(id, |task| task.is_settled() || needs_the_caller(task)).await?;
        if task.want() == Some(Want::Review) {
            let errand = self.errand(task);
            let is_green = errand.task.red_gates().next().is_none();
            errand.report(if is_green { errand.consult(arbiter).await? } else { errand.by_the_rules() }).await?;
        } else if !task.is_settled() {
            return Err(Refusal::WrongState { task: id, state: task.state(), cannot: "take a verdict" }.into());
        }
        self.wait_until(id, |task| task.is_settled() || task.state() != State::Merging && !task.state().is_at_rest())
            .await
    }
}

impl Errand {
    pub(super) async fn review(&self) -> Result<Report> {
        let (site, deadline) = (&self.engine.site, self.rulebook.rules.watchdog.deadline);
        let verdict = async {
            match site.context(crate::now()).reviewer {
                Reviewer::External => std::future::pending().await,
                Reviewer::Model if self.task.red_gates().next().is_none() => match site.arbiter(&*self.toolchain()?) {
                    Ok(arbiter) => self.consult(&*arbiter).await,
                    Err(error) => Ok(Report::ReviewFailed { cause: site.redact(&error.in_full()) }),
                },
                // The operator changed arbiters while the task waited.
                Reviewer::Model | Reviewer::Rules => Ok(self.by_the_rules()),
            }
        };
        let late = Hold::new(HoldKind::Budget, format!("No verdict came within the `deadline` of {deadline}"));
        tokio::time::timeout(deadline.0, verdict).await.unwrap_or(Ok(Report::Trouble(late)))
    }

    fn by_the_rules(&self) -> Report {
        let verdict =
            policy::rules_verdict(&self.task.gates, self.task.changed_lines, self.rulebook.rules.policy.max_auto_lines);
        Report::Reviewed { judgement: Judgement::new(verdict, policy::RULES), saw_all: true }
    }

    /// An arbiter is shown the request, the diff and the evidence, and never a handoff.
    async fn consult(&self, arbiter: &dyn Arbiter) -> Result<Report> {
        let task = &self.task;
        let (diff, diff_is_whole) =
            self.repo().await?.diff(task.snapshot.ok_or(Refusal::Superseded)?, MAX_DIFF_BYTES).await?;
        let review = Review {
            request: task.spec.prompt.clone(),
            diff: String::from_utf8_lossy_owned(diff),
            diff_is_whole,
            gates: task.gates.clone(),
            changed_lines: task.changed_lines,
            max_auto_lines: self.rulebook.rules.policy.max_auto_lines,
            instructions: crate::learning::committed(&self.rulebook, ARBITER)?.to_owned(),
        };
        let answer = arbiter.review(&review).await;
        let usage = answer.as_ref().map_or_else(|unusable| unusable.usage, |answer| answer.usage);
        if !usage.is_zero() {
            self.report(Report::Spent { dispatch: None, usage }).await?;
        }
        Ok(match answer {
            // The rules read neither the prompt nor the diff.
            Ok(answer) if answer.model == policy::RULES => {
                Report::Reviewed { judgement: Judgement::new(answer.verdict, policy::RULES), saw_all: true }
            }
            Ok(answer) => {
                let prompt_version = Some(Digest::of(&review.instructions));
                Report::Reviewed {
                    judgement: Judgement { prompt_version, ..Judgement::new(answer.verdict, &answer.model) },
                    saw_all: diff_is_whole,
                }
            }
            Err(unusable) => Report::ReviewFailed { cause: self.engine.site.redact(&unusable.cause) },
        })
    }
}
