//! Learning from outcomes: labels, the records of prompts, and canaries.

use std::collections::BTreeMap;

use metacore_contracts::messages::{Role, Ruling};

use super::{Case, Decided, hub_entry};
use crate::calibration::{self, Tally};
use crate::canary::Standing;
use crate::command::{Context, PromptChange};
use crate::learning::{ARBITER, Label, Promoted, PromptUse, RolloutStep};
use crate::task::{Judgement, Phase};
use crate::{Digest, Entry, Event, HoldKind, Hub, HubEvent, Refusal, State};

impl Case<'_> {
    /// Adds what this arbiter's labels say of an approval. That can only hold a task, never free one.
    pub(super) fn calibrate(&self, judgement: &mut Judgement) {
        if judgement.verdict.verdict == Ruling::Approve {
            let (labels, none) =
                (self.hub.learning.labels(&self.task.spec.lane.source, &(&*judgement).into()), Tally::default());
            let (all, unbiased) = labels.map_or((&none, &none), |labels| (&labels.all, &labels.unbiased));
            let standing = calibration::judge(all, unbiased, judgement.verdict.confidence, &self.rulebook.rules.policy);
            judgement.calibrated = standing.calibrated;
            judgement.doubt = judgement.doubt.take().or(standing.doubt);
        }
    }

    fn label_of_approval(&self, good: bool, unchosen: bool) -> Option<Label> {
        let approval = self.task.green_approval()?;
        Some(Label { judge: approval.into(), confidence: approval.verdict.confidence, good, unchosen })
    }

    /// An operator's first decision on a held approval is that approval's label.
    pub(super) fn label_by_decision(&mut self, good: bool) -> Decided {
        let is_on_the_approval =
            self.task.hold.as_ref().is_some_and(|hold| matches!(hold.kind, HoldKind::Confidence | HoldKind::Hitl));
        let label = self.label_of_approval(good, true).filter(|_| is_on_the_approval && self.task.label.is_none());
        label.map_or(Ok(()), |label| self.emit(Event::Labelled { label }))
    }

    /// A task keeps the approval that was labelled first; only what is said of it changes.
    pub(super) fn label(&mut self, good: bool) -> Decided {
        let unchosen = self.task.is_sampled() || self.task.approver != Some(Role::Arbiter);
        let earlier = self.task.label.clone().map(|earlier| Label { good, ..earlier });
        let label =
            earlier.or_else(|| self.label_of_approval(good, unchosen)).ok_or(Refusal::NothingToLabel(self.task.id))?;
        self.emit(Event::Labelled { label })
    }

    pub(super) fn record_prompt(&mut self, agent: &str, version: &Digest) -> Decided {
        let committed = &self.rulebook.agent(agent)?.prompt;
        if !self.hub.learning.prompts.contains_key(version) && Digest::of(committed) == *version {
            self.entries.push(hub_entry(
                HubEvent::PromptRecorded { text: committed.as_str().into() },
                None,
                self.context,
            ));
        }
        Ok(())
    }

    /// Once for each task, at its first approval or its first hold for the work itself, scores the prompts that it used.
    pub(super) fn score(&mut self) -> Decided {
        use HoldKind::*;
        let held = match (self.task.hold.as_ref().map(|hold| hold.kind), &self.task.phase) {
            _ if self.task.scored => return Ok(()),
            (None, Phase::Queued(_)) | (Some(Confidence | Hitl), _) => false,
            (Some(Gate | Arbiter | ReworkLimit | NeedsOrchestrator | NoChange | Stalled | Budget), _) => true,
            (None | Some(BaseRed | GateError | WorkerError | Dependency | Checkout | Forge), _) => return Ok(()),
        };
        let mut costs = BTreeMap::<(&str, &Digest), f64>::new();
        for step in &self.task.path {
            step.prompt_version
                .iter()
                .for_each(|version| *costs.entry((&step.agent, version)).or_default() += step.cost_usd);
        }
        let reviewing = (self.task.counts.usage.cost_usd - costs.values().sum::<f64>()).max(0.0);
        costs.extend(
            self.task.judgement.as_ref().and_then(|given| Some(((ARBITER, given.prompt_version.as_ref()?), reviewing))),
        );
        let as_use = |((agent, version), cost_usd): ((&str, &Digest), f64)| PromptUse {
            agent: agent.into(),
            version: version.clone(),
            cost_usd,
        };
        let uses: Vec<PromptUse> = costs.into_iter().map(as_use).collect();
        if uses.is_empty() {
            return Ok(());
        }
        let first_pass = !held && self.task.counts.reworks == 0;
        let steps: Vec<HubEvent> = uses.iter().filter_map(|used| self.read_canary(used, first_pass)).collect();
        self.emit(Event::Scored { uses, first_pass, held })?;
        self.entries.extend(steps.into_iter().map(|step| hub_entry(step, None, self.context)));
        Ok(())
    }

    /// What this task's result settles about the agent's canary, if anything.
    fn read_canary(&self, used: &PromptUse, first_pass: bool) -> Option<HubEvent> {
        let source = &self.task.spec.lane.source;
        let canary = self.hub.learning.rollout(source, &used.agent)?.canary.as_ref()?;
        let mut trial = canary.trial.clone();
        trial.record(canary.arm(&used.version)?, first_pass);
        let step = match trial.standing() {
            Standing::Worse => RolloutStep::RolledBack { version: canary.candidate.clone(), worse: true },
            Standing::SafeToPromote if canary.trial.standing() != Standing::SafeToPromote => {
                RolloutStep::CanaryProven { candidate: canary.candidate.clone() }
            }
            Standing::SafeToPromote | Standing::Undecided => return None,
        };
        Some(HubEvent::PromptRolledOut { source: source.clone(), agent: used.agent.clone(), step })
    }
}

/// The entries that label as bad the task that a merged revert has undone.
pub(super) fn label_reverted(hub: &Hub, revert: &crate::Task, context: &Context) -> Vec<Entry> {
    let reverted = revert.spec.reverts.filter(|_| revert.state() == State::Merged);
    let case = reverted.and_then(|reverted| Case::open(hub, reverted.task, None, context).ok());
    // A task that merged on a waiver has no approval to label.
    case.and_then(|mut case| case.label(false).ok().map(|()| case.entries)).unwrap_or_default()
}

/// `committed` is the agent's prompt on the target.
pub(super) fn change_prompt(
    hub: &Hub,
    source: String,
    agent: String,
    committed: &str,
    change: PromptChange,
) -> Decided<Vec<HubEvent>> {
    let (rollout, current) = (hub.learning.rollout(&source, &agent), hub.learning.current(&source, &agent, committed));
    let candidate = rollout.and_then(|rollout| rollout.canary.as_ref()).map(|canary| canary.candidate.clone());
    let mut events = Vec::new();
    let step = match change {
        PromptChange::Canary { text, percent } => {
            if text == current {
                return Err(Refusal::SamePrompt(agent));
            }
            let unknown =
                [current, &text].into_iter().filter(|text| !hub.learning.prompts.contains_key(&Digest::of(text)));
            events.extend(unknown.map(|text| HubEvent::PromptRecorded { text: text.into() }));
            RolloutStep::CanaryStarted { candidate: Digest::of(&text), current: Digest::of(current), percent }
        }
        PromptChange::Promote => {
            let version = candidate.ok_or_else(|| Refusal::NoCanary(agent.clone()))?;
            RolloutStep::Promoted(Promoted { version, over: Digest::of(committed) })
        }
        PromptChange::Rollback => {
            let version = candidate.or_else(|| Some(rollout?.promoted.as_ref()?.version.clone()));
            RolloutStep::RolledBack { version: version.ok_or_else(|| Refusal::NoCanary(agent.clone()))?, worse: false }
        }
    };
    events.push(HubEvent::PromptRolledOut { source, agent, step });
    Ok(events)
}
