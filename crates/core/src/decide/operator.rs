//! The ways out of a hold.

use std::sync::Arc;

use metacore_contracts::Scope;
use metacore_contracts::evidence::Outcome;
use metacore_contracts::messages::Role;

use super::landing::needs_a_writer;
use super::{Case, Decided, hub_entry, pin};
use crate::dispatch::{Cause, Ending, RerouteRequest, Stage};
use crate::hold::Exit;
use crate::reroute::Misfit;
use crate::task::{Phase, Waiver};
use crate::{Caller, Digest, Event, HoldKind, HubEvent, Refusal, Rulebook};

impl Case<'_> {
    fn require_hold(&self, cannot: &'static str) -> Decided<HoldKind> {
        self.task.hold.as_ref().map(|hold| hold.kind).ok_or_else(|| self.wrong_state(cannot))
    }

    fn require_exit(&self, exit: Exit) -> Decided<HoldKind> {
        let (name, cannot) = match exit {
            Exit::Approve => ("approve", "be approved"),
            Exit::Retry => ("retry", "be retried"),
            Exit::Reroute => ("reroute request", "be rerouted"),
        };
        let kind = self.require_hold(cannot)?;
        kind.exits().contains(&exit).then_some(kind).ok_or(Refusal::WrongExit { task: self.task.id, kind, exit: name })
    }

    pub(super) fn approve(&mut self, commit: Option<&str>, waive: &[String], reason: Option<String>) -> Decided {
        self.require_exit(Exit::Approve)?;
        if !self.task.has_reached_review() {
            return Err(Refusal::NotInReview(self.task.id));
        }
        let commit = self.require_patch(commit, self.task.counts.patches)?;
        let known: Vec<String> = self.task.gates.iter().map(|result| result.name.clone()).collect();
        if let Some(gate) = waive.iter().find(|gate| !known.contains(gate)) {
            return Err(Refusal::UnknownGate { gate: gate.clone(), known });
        }
        // No waiver covers an error, and the queue runs again what could not run there.
        let runs_again = |outcome| outcome == Outcome::Error && matches!(self.task.phase, Phase::Queued(_));
        let red = self.task.red_gates().filter(|red| !runs_again(red.outcome));
        let (waived, unwaived): (Vec<_>, Vec<_>) =
            red.partition(|red| red.outcome == Outcome::Fail && waive.contains(&red.name));
        if !unwaived.is_empty() {
            let gates = self.task.red_gates().map(|red| red.name.clone()).collect();
            return Err(Refusal::Unwaived { task: self.task.id, gates });
        }
        let reason = reason.unwrap_or_default().trim().to_owned();
        if !waived.is_empty() && reason.is_empty() {
            return Err(Refusal::Blank("a waiver's `reason`"));
        }
        let waivers = waived.into_iter().map(|red| Waiver {
            gate: red.name.clone(),
            subjects: red.subjects().into_iter().map(str::to_owned).collect(),
            reason: reason.clone(),
        });
        let waivers = waivers.collect();
        self.label_by_decision(true)?;
        self.emit(Event::Approved { commit, approver: Role::Operator, waivers })
    }

    pub(super) fn rework(
        &mut self,
        caller: Caller,
        instructions: Option<String>,
        files: Vec<String>,
        commit: Option<&str>,
        rulebook: Arc<Rulebook>,
    ) -> Decided {
        let kind = self.require_hold("be reworked")?;
        self.require_patch(commit, 0)?;
        if caller == Caller::Operator {
            Scope::new(&files)?;
            self.label_by_decision(false)?;
            self.renew(rulebook)?;
            self.emit(Event::Reset { scope: if files.is_empty() { self.task.scope.clone() } else { files } })?;
            self.emit(Event::FellBehind)?;
        } else if kind != HoldKind::NeedsOrchestrator {
            return Err(Refusal::OperatorOnly("rework a task that is not held for `needs-orchestrator`"));
        } else if !files.is_empty() {
            return Err(Refusal::OperatorOnly("change a task's scope"));
        }

        let instructions = instructions.filter(|text| !text.trim().is_empty());
        let why_held = self.task.hold.as_ref().map(|hold| format!("The task was held: {}", hold.cause));
        let cause =
            Cause::Instructed { by: caller.role(), instructions: instructions.or(why_held).unwrap_or_default() };
        let node = self.task.node.clone();
        let node_exists = self.rulebook.node(self.task.map(), &node).is_ok();
        match self.task.dispatch().cloned() {
            _ if !node_exists || self.task.has_reached_review() => self.resume_at_rework_node(cause),
            None if self.task.phase == Phase::Measuring => self.resume_at_rework_node(cause),
            Some(latest) if matches!(latest.stage, Stage::Landed(Ending::Moved(_))) || needs_a_writer(&latest) => {
                self.resume_at_rework_node(cause)
            }
            Some(latest) if latest.seat.node().is_some() => self.repeat(latest, cause),
            _ => self.visit(&node, cause, None, None),
        }
    }

    pub(super) fn retry(&mut self, rulebook: Arc<Rulebook>, toolchain: Option<Digest>) -> Decided {
        self.require_exit(Exit::Retry)?;
        self.renew(rulebook)?;
        if let Some(toolchain) = toolchain.filter(|now| self.task.spec.toolchain.as_ref() != Some(now)) {
            self.emit(Event::ToolchainChanged { toolchain })?;
        }
        if self.task.counts.dispatches == 0 {
            self.rulebook.node(self.task.map(), &self.task.node)?;
        }
        self.emit(Event::Retried)?;
        // What the operator mended to make a retry worthwhile is on the target's tip.
        if matches!(self.task.phase, Phase::Working(_) | Phase::Measuring) {
            self.emit(Event::FellBehind)?;
        }
        match self.task.dispatch().cloned() {
            // A new dispatch, so that the token of the turn that was stopped stays dead.
            Some(stopped) if stopped.stage == Stage::Pending => self.repeat(stopped.clone(), stopped.cause),
            Some(landing) => landing.node(&self.rulebook).map(drop),
            None => Ok(()),
        }
    }

    /// Pins the target's rules as they are now, and grants the allowances again.
    pub(super) fn renew(&mut self, rulebook: Arc<Rulebook>) -> Decided {
        rulebook.map(self.task.map())?;
        self.entries.extend(pin(self.hub, &rulebook, self.context));
        if self.task.hold.as_ref().is_some_and(|hold| hold.kind == HoldKind::Budget)
            && self.daily_limit_reached().is_some()
        {
            self.entries.push(hub_entry(HubEvent::DailyAllowanceGranted, self.by, self.context));
        }
        self.rulebook = rulebook;
        self.emit(Event::Renewed { rulebook: self.rulebook.id.clone() })
    }

    pub(super) fn request_reroute(&mut self, why: &Misfit) -> Decided {
        self.require_exit(Exit::Reroute)?;
        let (situation, misfit) = why.require()?;
        self.call_router(RerouteRequest { situation, misfit, by: None })
    }

    pub(super) fn cancel(&mut self, caller: Caller, reason: Option<String>) -> Decided {
        if self.task.state().has_ended() {
            Err(self.wrong_state("be cancelled"))
        } else if self.task.intent().is_some() || self.task.was_merged_by_the_forge() {
            Err(Refusal::BeingMerged(self.task.id))
        } else {
            self.emit(Event::Cancelled {
                reason: reason.unwrap_or_else(|| format!("the {} cancelled it", caller.role())),
            })
        }
    }
}
