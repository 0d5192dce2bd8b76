//! A dispatch from its opening to the end of its turn.

use metacore_contracts::messages::{Handoff, TestClaim};
use metacore_contracts::settings::EXTERNAL;
use metacore_contracts::{CommitId, DispatchId, Usage, text};

use super::{Case, Decided};
use crate::command::Carried;
use crate::dispatch::{Briefing, Cause, Dispatch, RerouteRequest, Seat, Stage};
use crate::task::{Phase, Snapshot};
use crate::{Digest, Event, HoldKind, Refusal, State, Task, agent};

const MAX_CLAIMED_FILES: usize = 1000;
const MAX_CLAIMED_BYTES: usize = 4096;

impl Task {
    /// Whether a `patch_ready` could end a dispatch now.
    pub fn takes_a_patch(&self) -> Result<(), Refusal> {
        self.require_outside_turn("take a patch")
    }

    fn require_external(&self) -> Decided {
        let refusal = || Refusal::NotExternal { task: self.id, worker: self.spec.worker.clone() };
        self.is_external().ok_or_else(refusal)
    }

    fn require_outside_turn(&self, cannot: &'static str) -> Decided {
        self.require_external()?;
        match (self.state(), &self.phase) {
            (State::Dispatched, Phase::Blocked) => Err(Refusal::Blocked(self.id)),
            (State::Dispatched, _) => Ok(()),
            _ if self.pending().is_some() => Ok(()),
            (state, _) => Err(Refusal::WrongState { task: self.id, state, cannot }),
        }
    }
}

impl Case<'_> {
    /// Opens a dispatch for a fresh visit to `node` of the current map.
    pub(super) fn visit(
        &mut self,
        node: &str,
        cause: Cause,
        briefing: Option<&Dispatch>,
        reroute: Option<String>,
    ) -> Decided {
        let map = self.task.map().to_owned();
        let found = self.rulebook.node(&map, node)?;
        let (agent, writes) = (found.agent.clone(), found.writes());
        let dispatch = self.draw_up(Seat::Node { map, node: node.to_owned(), writes }, agent, cause, briefing)?;
        self.open_dispatch(Dispatch { reroute, ..dispatch })
    }

    pub(super) fn call_router(&mut self, request: RerouteRequest) -> Decided {
        let asker = self.task.dispatch().cloned();
        let dispatch = self.draw_up(Seat::Router(request), agent::ROUTER.to_owned(), Cause::Arrived, asker.as_ref())?;
        self.open_dispatch(dispatch)
    }

    /// Opens `earlier`'s seat again, with the same briefing.
    pub(super) fn repeat(&mut self, earlier: Dispatch, cause: Cause) -> Decided {
        let agent = earlier.node(&self.rulebook)?.map_or(earlier.agent, |node| node.agent.clone());
        let dispatch = self.draw_up(earlier.seat, agent, cause, None)?;
        let Dispatch { found, briefing, reroute, .. } = earlier;
        self.open_dispatch(Dispatch { found, briefing, reroute, ..dispatch })
    }

    fn draw_up(&self, seat: Seat, agent: String, cause: Cause, briefing: Option<&Dispatch>) -> Decided<Dispatch> {
        let chosen = self.rulebook.agent(&agent)?.worker.as_ref().filter(|_| !self.task.is_external());
        let brief = |from: &Dispatch| {
            let handoff = from.handoff.clone()?.ok().filter(|handoff| *handoff != Handoff::default())?;
            Some(Briefing { from: from.author(), to: agent.clone(), handoff })
        };
        Ok(Dispatch {
            id: DispatchId { task: self.task.id, number: self.task.counts.dispatches + 1 },
            worker: chosen.unwrap_or(&self.task.spec.worker).clone(),
            found: self.task.snapshot,
            briefing: briefing.and_then(brief),
            seat,
            agent,
            cause,
            reroute: None,
            stage: Stage::Pending,
            started: false,
            heartbeats: 0,
            handoff: None,
        })
    }

    /// A dispatch past a limit is opened and held at once, so that a retry knows where to go on.
    fn open_dispatch(&mut self, dispatch: Dispatch) -> Decided {
        let (seat, limit) = (dispatch.seat.key(), self.rulebook.rules.limits.node_visits);
        let why = match &dispatch.cause {
            Cause::BadHandoff(problem) => format!("; its last handoff was not valid: {problem}"),
            cause => cause.brief().map_or(String::new(), |brief| format!("; it came back because {brief}")),
        };
        self.emit(Event::DispatchOpened { dispatch: dispatch.into() })?;
        if self.task.counts.visits[&seat] > limit {
            return self
                .hold(HoldKind::Budget, format!("It has visited {seat} {limit} times, which is `node_visits`{why}"));
        }
        Ok(())
    }

    pub(super) fn workspace_lent(&mut self, prompt_version: Digest) -> Decided {
        let (dispatch, is_outside) = self.pending().map(|pending| (pending.id, pending.worker == EXTERNAL))?;
        if self.task.behind {
            return Err(Refusal::Superseded);
        }
        if self.task.unsaved.is_none_or(|unsaved| unsaved.dispatch != dispatch) {
            self.record_prompt(&self.pending()?.agent.clone(), &prompt_version)?;
            self.emit(Event::WorkspaceLent { prompt_version })?;
        }
        if is_outside { Ok(()) } else { self.hold_if_overspent() }
    }

    pub(super) fn spent(&mut self, dispatch: Option<DispatchId>, usage: Usage) -> Decided {
        self.emit(Event::Spent { dispatch, usage })?;
        let is_running = self.task.pending().is_some_and(|pending| Some(pending.id) == dispatch);
        if is_running { self.hold_if_overspent() } else { Ok(()) }
    }

    pub(super) fn hold_if_overspent(&mut self) -> Decided {
        let limits = &self.rulebook.rules.limits;
        let own = self.task.counts.charged();
        let cause = if own.cost_usd >= limits.cost_usd && own.cost_usd > 0.0 {
            format!("It has cost ${:.2}, and `cost_usd` is {}", own.cost_usd, limits.cost_usd)
        } else if own.tokens() >= limits.tokens && own.tokens() > 0 {
            format!("It has used {} tokens, and `tokens` is {}", own.tokens(), limits.tokens)
        } else if let Some(cause) = self.daily_limit_reached() {
            cause
        } else {
            return Ok(());
        };
        self.hold(HoldKind::Budget, cause)
    }

    /// It counts what this decision adds to the day's usage.
    pub(super) fn daily_limit_reached(&self) -> Option<String> {
        let mut charged = self.hub.board.spend.charged(self.context.now);
        charged += self.task.counts.usage.since(&self.hub.tasks[&self.task.id].counts.usage);
        self.context.daily_limit_reached(charged)
    }

    fn begin_outside_turn(&mut self, cannot: &'static str) -> Decided {
        self.task.require_outside_turn(cannot)?;
        if self.task.state() == State::Dispatched { self.open_first_dispatch() } else { Ok(()) }
    }

    pub(super) fn worker_started(&mut self) -> Decided {
        if self.task.pending().is_none() {
            self.begin_outside_turn("start a worker")?;
        }
        if self.pending()?.started { self.heartbeat() } else { self.emit(Event::WorkerStarted) }
    }

    pub(super) fn heartbeat(&mut self) -> Decided {
        self.task.pending().ok_or_else(|| self.wrong_state("take a worker's heartbeat"))?;
        self.emit(Event::Heartbeat)
    }

    pub(super) fn worker_failed(&mut self, reason: Option<String>) -> Decided {
        if !self.task.state().successors().contains(&State::Failed) {
            return Err(self.wrong_state("fail"));
        }
        self.emit(Event::Failed { reason: reason.unwrap_or_else(|| "the worker gave no reason".into()) })
    }

    pub(super) fn patch(&mut self, mut diff_files: Vec<String>, mut tests: TestClaim, snapshot: Snapshot) -> Decided {
        self.begin_outside_turn("take a patch")?;
        diff_files.truncate(MAX_CLAIMED_FILES);
        for claim in diff_files.iter_mut().chain(&mut tests.log) {
            *claim = text::tail(claim, MAX_CLAIMED_BYTES).into_owned();
        }
        self.emit(Event::Claimed { diff_files, tests })?;
        self.emit(Event::SnapshotTaken { snapshot })?;
        self.end_turn()
    }

    pub(super) fn next(&mut self) -> Decided {
        self.task.require_external()?;
        if self.task.pending().is_some_and(|pending| pending.handoff.is_some()) {
            self.end_turn()
        } else if self.task.state() == State::Dispatched && self.task.phase == Phase::Idle {
            self.emit(Event::Requested)
        } else {
            Ok(())
        }
    }

    pub(super) fn turn_ended(&mut self, handoff: &str) -> Decided {
        self.pending()?;
        // One that was recorded during the turn stands, unless the turn ends with another.
        if !handoff.trim().is_empty() {
            let handoff = Handoff::read(handoff).map_err(|problem| problem.to_string());
            // A program that must end with a structured answer may only be repeating its summary.
            let adds_no_decision = handoff.as_ref().is_ok_and(|last| last.decision().is_none());
            let has_decided = self.pending()?.handoff.iter().flatten().any(|recorded| recorded.decision().is_some());
            if !(has_decided && adds_no_decision) {
                self.emit(Event::HandoffRecorded { handoff })?;
            }
        }
        self.end_turn()
    }

    pub(super) fn end_turn(&mut self) -> Decided {
        self.emit(Event::TurnEnded)?;
        self.land_if_ready()
    }

    pub(super) fn work_saved(&mut self, dispatch: DispatchId, snapshot: Snapshot) -> Decided {
        let unsaved = self.task.unsaved.filter(|unsaved| unsaved.dispatch == dispatch).ok_or(Refusal::Superseded)?;
        if !unsaved.replaced {
            self.emit(Event::SnapshotTaken { snapshot })?;
        }
        self.emit(Event::WorkspaceReturned)?;
        self.land_if_ready()
    }

    pub(super) fn work_not_saved(&mut self, dispatch: DispatchId, cause: &str, gone: bool) -> Decided {
        let unsaved = self.task.unsaved.filter(|unsaved| unsaved.dispatch == dispatch).ok_or(Refusal::Superseded)?;
        self.emit(if gone || unsaved.replaced { Event::WorkspaceReturned } else { Event::WorkspaceStuck })?;
        if unsaved.replaced || self.task.state().is_at_rest() {
            return self.land_if_ready();
        }
        // Without its work there is nothing to land, so a retry takes the turn again.
        if let Some(lost) = self.task.dispatch().filter(|latest| gone && latest.id == dispatch).cloned() {
            self.repeat(lost.clone(), lost.cause)?;
        }
        self.hold(HoldKind::WorkerError, format!("The work of dispatch {dispatch} could not be saved: {cause}"))
    }

    pub(super) fn carried(&mut self, tip: CommitId, work: Option<Carried>, found: Option<Snapshot>) -> Decided {
        if self.task.want() != Some(crate::Want::Carry) {
            return Err(Refusal::Superseded);
        }
        let (snapshot, conflicts) = work.map_or((None, Vec::new()), |work| (Some(work.snapshot), work.conflicts));
        let (is_new, is_clean) = (snapshot != self.task.snapshot, conflicts.is_empty());
        if let Some(snapshot) = snapshot.filter(|_| is_new) {
            self.emit(Event::SnapshotTaken { snapshot })?;
        }
        self.emit(Event::Carried { base: tip, found, conflicts })?;
        match self.task.phase {
            Phase::Measuring if !is_clean => self.resume_at_rework_node(Cause::Conflict),
            Phase::Measuring if is_new => self.enter_review(),
            _ => self.land_if_ready(),
        }
    }
}
