//! Landing a finished dispatch: the one function that chooses where a task goes next.

use metacore_contracts::evidence::gate::{CONFLICT_MARKERS, TESTS_FAIL};
use metacore_contracts::evidence::{GateResult, Outcome};
use metacore_contracts::messages::Handoff;
use metacore_contracts::text;

use super::{Case, Decided};
use crate::dispatch::{Cause, Dispatch, Ending, RerouteRequest, Seat, Stage};
use crate::map::{BLOCKED, NEEDS_ORCHESTRATOR, REROUTE, REVIEW};
use crate::reroute::{self, MAX_REROUTES, Misfit};
use crate::want::FILES_GATE;
use crate::{Event, HoldKind, Refusal, Want, policy};

impl Case<'_> {
    /// Lands at once when there is nothing to measure first.
    pub(super) fn land_if_ready(&mut self) -> Decided {
        match self.task.dispatch().filter(|_| self.task.want() == Some(Want::Land)) {
            Some(dispatch) if self.task.landing_checks(dispatch, &self.rulebook)?.is_empty() => self.land(Vec::new()),
            _ => Ok(()),
        }
    }

    pub(super) fn land(&mut self, mut results: Vec<GateResult>) -> Decided {
        let landing =
            self.task.dispatch().filter(|d| d.stage == Stage::Landing && self.task.want() == Some(Want::Land));
        let dispatch = landing.ok_or(Refusal::Superseded)?.clone();
        let checks = self.task.landing_checks(&dispatch, &self.rulebook)?;
        require_all(checks.gates.iter().map(String::as_str).chain(checks.files.map(|_| FILES_GATE)), &results)?;

        let handoff = dispatch.handoff.clone().unwrap_or_else(|| Ok(Handoff::default()));
        let is_blocked = handoff.as_ref().is_ok_and(|handoff| handoff.says(BLOCKED));
        if matches!(dispatch.seat, Seat::Router(_)) && (self.task.has_draft() || !is_blocked) {
            results.push(reroute::gate(&self.task, dispatch.id));
        }
        let broken =
            results.iter().filter(|result| result.outcome == Outcome::Error || policy::lacks_a_command(result));
        let broken = policy::describe(broken);
        let red: Vec<GateResult> = results.iter().filter(|result| !result.passed()).cloned().collect();
        if !results.is_empty() {
            self.emit(Event::GatesMeasured { commit: self.task.head(), results })?;
        }

        if red.is_empty() && checks.gates.iter().any(|name| name == TESTS_FAIL) {
            self.emit(Event::TestsWritten)?;
        }

        if !broken.is_empty() {
            self.hold(HoldKind::GateError, broken)
        } else if !red.is_empty() {
            self.emit(Event::Landed { ending: Ending::Red(red.iter().map(|result| result.name.clone()).collect()) })?;
            if !self.may_return(&red, &policy::describe(&red))? {
                Ok(())
            } else if self.task.dispatch().is_some_and(needs_a_writer) {
                self.resume_at_rework_node(Cause::RedGates(red))
            } else {
                self.repeat(dispatch, Cause::RedGates(red))
            }
        } else if self.task.has_draft() {
            self.apply_draft(&dispatch)
        } else {
            match handoff {
                Ok(handoff) => self.follow(dispatch, &handoff),
                Err(problem) => self.refuse_handoff(dispatch, &problem),
            }
        }
    }

    fn follow(&mut self, dispatch: Dispatch, handoff: &Handoff) -> Decided {
        let agent = &dispatch.agent;
        let said = handoff.summary.as_ref().or(handoff.situation.as_ref()).map_or(String::new(), |s| format!(": {s}"));
        if handoff.says(BLOCKED) {
            self.emit(Event::Landed { ending: Ending::Blocked })?;
            return self.hold(HoldKind::NeedsOrchestrator, format!("The agent `{agent}` is blocked{said}"));
        } else if handoff.says(REROUTE) {
            return self.ask_for_reroute(dispatch, handoff);
        }
        let to = dispatch.node(&self.rulebook)?.and_then(|node| node.follow(handoff.decision())).map(str::to_owned);
        let Some(to) = to else {
            let unknown = |word| format!("`{}` is not a decision here", text::clip(word, 80));
            return self.refuse_handoff(dispatch, &handoff.decision().map_or("it has no `decision`".into(), unknown));
        };
        self.emit(Event::Landed { ending: Ending::Moved(to.clone()) })?;
        match to.as_str() {
            REVIEW => self.enter_review(),
            NEEDS_ORCHESTRATOR => {
                let decision = handoff.decision().unwrap_or(crate::map::DONE);
                self.hold(HoldKind::NeedsOrchestrator, format!("The agent `{agent}` answered `{decision}`{said}"))
            }
            node => self.visit(node, Cause::Arrived, Some(&dispatch), None),
        }
    }

    /// A bad handoff costs a visit, which bounds it, but no rework.
    fn refuse_handoff(&mut self, dispatch: Dispatch, problem: &str) -> Decided {
        self.emit(Event::Landed { ending: Ending::BadHandoff })?;
        self.repeat(dispatch, Cause::BadHandoff(problem.to_owned()))
    }

    fn ask_for_reroute(&mut self, dispatch: Dispatch, handoff: &Handoff) -> Decided {
        let why = Misfit { situation: handoff.situation.clone(), misfit: handoff.misfit.clone() };
        let (situation, misfit) = match why.require() {
            Ok(why) => why,
            Err(blank) => return self.refuse_handoff(dispatch, &format!("with `reroute`, {blank}")),
        };
        self.emit(Event::Landed { ending: Ending::AskedForReroute })?;
        if reroute::at_the_cap(&self.task) {
            let asked = format!("The agent `{}` asked for a reroute past the cap of {MAX_REROUTES}", dispatch.agent);
            return self.hold(HoldKind::NeedsOrchestrator, format!("{asked}: {situation}; {misfit}"));
        }
        self.call_router(RerouteRequest { situation, misfit, by: Some(dispatch.author()) })
    }

    fn apply_draft(&mut self, router: &Dispatch) -> Decided {
        let draft = self.task.reroutes.iter().find(|reroute| reroute.draft);
        let (Some(draft), Seat::Router(request)) = (draft, &router.seat) else { return Err(Refusal::Superseded) };
        let (block, node) =
            (draft.block(request.by.as_ref(), &self.rulebook.map(&draft.map)?.fits), draft.node.clone());
        self.emit(Event::RerouteApplied)?;
        self.emit(Event::Landed { ending: Ending::Rerouted(block.clone()) })?;
        self.visit(&node, Cause::Arrived, Some(router), Some(block))
    }

    /// Counts a return to the agent for `red`, or holds the task and says no.
    pub(super) fn may_return(&mut self, red: &[GateResult], why: &str) -> Decided<bool> {
        let (reworks, most) = (self.task.counts.reworks, self.rulebook.rules.policy.max_rework);
        if reworks >= 1 && !red.is_empty() && red.iter().all(GateResult::fails_only_as_the_base_does) {
            let mend = "Mend the target, or list them in `known_failures`, then retry";
            self.hold(HoldKind::BaseRed, format!("What fails now fails on the base too: {why}. {mend}"))?;
        } else if reworks >= most {
            let after = text::count(reworks as usize, "rework");
            self.hold(HoldKind::ReworkLimit, format!("After {after}, which is `max_rework`: {why}"))?;
        } else {
            self.emit(Event::ReworkCounted)?;
        }
        Ok(self.task.hold.is_none())
    }

    /// Opens a dispatch at the map's `rework` node, by default the last node that could write.
    pub(super) fn resume_at_rework_node(&mut self, cause: Cause) -> Decided {
        let map = self.rulebook.map(self.task.map())?;
        let last = self.task.last_writer.as_deref().filter(|name| map.nodes.contains_key(*name));
        let first = || map.walk().into_iter().find(|(_, node)| node.writes()).map(|(name, _)| name);
        let node = map.rework.as_deref().or(last).or_else(first).unwrap_or(&map.start).to_owned();
        let briefing = self.task.dispatch().cloned();
        self.visit(&node, cause, briefing.as_ref(), None)
    }
}

/// Its node cannot write, and has broken no rule of its own: only conflict markers stand in the way.
pub(super) fn needs_a_writer(dispatch: &Dispatch) -> bool {
    !dispatch.seat.writes() && matches!(&dispatch.stage, Stage::Landed(Ending::Red(red)) if red == &[CONFLICT_MARKERS])
}

/// A gate that was not measured has not passed.
pub(super) fn require_all<'a>(gates: impl IntoIterator<Item = &'a str>, results: &[GateResult]) -> Decided {
    let missing = gates.into_iter().find(|gate| !results.iter().any(|result| result.name == *gate));
    missing.map_or(Ok(()), |gate| Err(Refusal::Untested(gate.to_owned())))
}
