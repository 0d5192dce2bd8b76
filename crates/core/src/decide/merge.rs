//! What the queue may do to a task, and the only way to get permission to move a target.

use std::sync::Arc;

use metacore_contracts::evidence::{GateResult, Outcome};
use metacore_contracts::{CommitId, TaskId};

use super::landing::require_all;
use super::learn::label_reverted;
use super::{Case, Decided, hub_entry, pin};
use crate::command::{Candidate, Context};
use crate::dispatch::Cause;
use crate::task::Intent;
use crate::{Entry, Event, HoldKind, Hub, HubEvent, Refusal, Task, Want, policy};

/// How many conflicts cost no rework.
const FREE_CONFLICTS: u32 = 3;

/// Permission to move a target from the tip that a candidate was built on to that candidate, once.
#[must_use]
#[derive(Debug)]
pub struct Mergeable {
    target: String,
    from: CommitId,
    to: CommitId,
    pull_request: Option<(u64, CommitId)>,
}

impl Mergeable {
    /// The permission that a task's logged intent gives. Only `BeginMerge` logs one.
    pub fn of(task: &Task) -> Option<Self> {
        let (Intent { from, to, .. }, target) = (task.intent()?, task.spec.lane.target.clone());
        Some(Self { target, from, to, pull_request: task.cleared_pull_request(from) })
    }

    /// The pull request to merge and the head that it must still have, if that head holds the approved work on
    /// the tested tip.
    pub fn spend_on_the_forge(self) -> Option<(u64, CommitId)> {
        self.pull_request
    }

    /// Itself, if its candidate is the very head that the forge has cleared.
    pub fn of_a_cleared_head(self) -> Option<Self> {
        self.pull_request.is_some_and(|(_, head)| head == self.to).then_some(self)
    }

    /// The target, the tip that it must still be at, and the candidate.
    pub fn spend(self) -> (String, CommitId, CommitId) {
        (self.target, self.from, self.to)
    }
}

pub(super) fn begin(hub: &Hub, candidate: Candidate, context: &Context) -> Decided<Vec<Entry>> {
    let Candidate { lane, tip, commits, rulebook, results } = candidate;
    let to = commits.last().ok_or(Refusal::Superseded)?.1;
    if hub.board.queue_paused {
        return Err(Refusal::QueuePaused);
    }
    let mut started = Vec::new();
    for (attempt, commit) in commits {
        let mut case = Case::open(hub, attempt.task, None, context)?;
        let task = &case.task;
        let is_waiting = task.queued().is_some_and(|queued| queued.intent.is_none()) && task.approver.is_some();
        if !is_waiting || task.attempt != attempt.number || task.spec.lane != lane {
            return Err(Refusal::Superseded);
        }
        admit(task, &rulebook, &results)?;
        if task.red_gates().next().is_some() || results.iter().any(|result| !result.flaky.is_empty()) {
            case.emit(Event::GatesMeasured { commit: to, results: results.clone() })?;
        }
        case.emit(Event::MergeStarted { intent: Intent { from: tip, to, commit } })?;
        started.append(&mut case.entries);
    }
    let passed = HubEvent::CandidatePassed { lane, tip, candidate: to, rulebook: rulebook.id.clone(), results };
    Ok(pin(hub, &rulebook, context).into_iter().chain([hub_entry(passed, None, context)]).chain(started).collect())
}

/// Every task in a batch must accept every result, so one task's waiver never covers another's failure.
pub(super) fn admit(task: &Task, rulebook: &Arc<crate::Rulebook>, results: &[GateResult]) -> Decided {
    require_all(rulebook.queue_gates(&task.spec).iter().map(String::as_str), results)?;
    if let Some(red) = results.iter().find(|result| !task.accepts(result)) {
        return Err(Refusal::Untested(red.name.clone()));
    }
    policy::doubt_in_queue(task, &rulebook.rules.policy).map_or(Ok(()), |_| Err(Refusal::Superseded))
}

pub(super) fn end(hub: &Hub, tasks: &[TaskId], to: CommitId, moved: bool, context: &Context) -> Decided<Vec<Entry>> {
    let mut entries = Vec::new();
    for task in tasks {
        let mut case = Case::open(hub, *task, None, context)?;
        let intent = case.task.intent().filter(|intent| intent.to == to).ok_or(Refusal::Superseded)?;
        case.emit(if moved { Event::Merged { commit: intent.commit } } else { Event::MergeAbandoned })?;
        entries.append(&mut case.entries);
        entries.extend(label_reverted(hub, &case.task, context));
    }
    Ok(entries)
}

impl Case<'_> {
    pub(super) fn conflicts(&mut self) -> Decided {
        self.task.queued().ok_or(Refusal::Superseded)?;
        self.emit(Event::Conflicted)?;
        let conflicts = self.task.counts.conflicts;
        if conflicts <= FREE_CONFLICTS || self.may_return(&[], &format!("it has met {conflicts} conflicts"))? {
            self.return_on_tip(Cause::Conflict)?;
        }
        Ok(())
    }

    pub(super) fn red_on_tip(&mut self, results: Vec<GateResult>) -> Decided {
        self.task.queued().ok_or(Refusal::Superseded)?;
        let red: Vec<GateResult> = results.iter().filter(|result| !self.task.accepts(result)).cloned().collect();
        let why = format!("on the target's new tip, {}", policy::describe(&red));
        self.emit(Event::GatesMeasured { commit: self.task.head(), results })?;
        if red.iter().any(|result| result.outcome == Outcome::Error) {
            self.hold(HoldKind::GateError, format!("In the queue, {why}"))
        } else if !red.iter().any(policy::is_for_the_agent) {
            self.hold(HoldKind::Gate, format!("In the queue, {why}"))
        } else if self.may_return(&red, &why)? {
            self.return_on_tip(Cause::RedOnTip(red))
        } else {
            Ok(())
        }
    }

    pub(super) fn return_on_tip(&mut self, cause: Cause) -> Decided {
        self.emit(Event::FellBehind)?;
        self.resume_at_rework_node(cause)
    }

    pub(super) fn checkout_clear(&mut self) -> Decided {
        if self.task.want() == Some(Want::WatchCheckout) {
            self.emit(Event::Unblocked)
        } else {
            Err(Refusal::Superseded)
        }
    }
}
