//! How each event changes a task. Nothing here can refuse.

use std::sync::Arc;

use metacore_contracts::messages::Ruling;
use metacore_contracts::settings::EXTERNAL;
use metacore_contracts::{TaskId, Timestamp, text};

use crate::dispatch::{Dispatch, Seat, Stage, Step};
use crate::task::{Away, Counts, Phase, Queued, Snapshot, Unsaved};
use crate::{EntryRef, Event, Task};

const MAX_STEPS: usize = 200;
const MAX_SUMMARY_BYTES: usize = 1000;

impl Task {
    /// The task that `event` creates, if it is a submission.
    pub(crate) fn submitted(id: TaskId, event: &Event, at: Timestamp) -> Option<Self> {
        let Event::Submitted { spec, scope, rulebook, base, node } = event else { return None };
        let mut task = Self {
            id,
            spec: spec.clone(),
            scope: scope.clone(),
            rulebook: rulebook.clone(),
            submitted: at,
            updated: at,
            phase: Phase::Blocked,
            attempt: 0,
            base: *base,
            node: node.clone(),
            counts: Counts::default(),
            hold: None,
            snapshot: None,
            unsaved: None,
            away: None,
            behind: false,
            conflicts: Vec::new(),
            last_writer: None,
            tests_written: None,
            retried: None,
            gates: Vec::new(),
            changed_lines: 0,
            judgement: None,
            approver: None,
            waivers: Vec::new(),
            reroutes: Vec::new(),
            path: Vec::new(),
            conversations: Default::default(),
            offer: None,
            label: None,
            scored: false,
            runs_on: None,
            forge: None,
        };
        if spec.after.is_empty() {
            task.release();
        }
        Some(task)
    }

    pub(crate) fn apply(&mut self, event: &Event, at: Timestamp, entry: &EntryRef) {
        self.updated = at;
        match event {
            Event::Submitted { .. } | Event::RateLimited { .. } => {}
            Event::Released { base } => {
                self.base = *base;
                self.release();
            }
            Event::Requested => self.enter(Phase::Starting),
            Event::BaseTaken { base } => self.base = *base,

            Event::DispatchOpened { dispatch } => self.open(dispatch, at),
            Event::WorkspaceLent { prompt_version } => {
                self.unsaved = self.dispatch().map(|d| Unsaved { dispatch: d.id, replaced: false, stuck: false });
                self.with_step(|step| step.prompt_version = Some(prompt_version.clone()));
            }
            Event::SentAway { prompt_version } => {
                self.away = self.dispatch().map(|d| Away {
                    dispatch: d.id,
                    worker: d.worker.clone(),
                    seat: d.conversation_key(),
                    asks: false,
                });
                self.with_step(|step| step.prompt_version = Some(prompt_version.clone()));
            }
            Event::CameBack { asks: true } => self.away.iter_mut().for_each(|away| away.asks = true),
            Event::CameBack { asks: false } | Event::Recalled => self.away = None,
            Event::WorkerStarted => self.with_dispatch(|dispatch| dispatch.started = true),
            Event::Heartbeat => {
                self.with_dispatch(|dispatch| dispatch.heartbeats = dispatch.heartbeats.wrapping_add(1))
            }
            Event::ConversationBegan { seat, conversation } => {
                self.conversations.insert(seat.clone(), conversation.clone());
            }
            Event::Spent { dispatch, usage } => {
                self.counts.usage += *usage;
                if let Some(step) = self.path.iter_mut().rfind(|step| Some(step.dispatch) == *dispatch) {
                    step.cost_usd += usage.cost_usd;
                }
            }
            Event::Nudged => self.counts.nudges += 1,
            Event::HandoffRecorded { handoff } => {
                self.with_dispatch(|dispatch| dispatch.handoff = Some(handoff.clone()));
                let summary = handoff.as_ref().ok().and_then(|handoff| handoff.summary.as_deref());
                self.with_step(|step| step.summary = summary.map(|said| text::clip(said, MAX_SUMMARY_BYTES).into()));
            }
            Event::Claimed { .. } => {
                self.behind = false;
                self.unsaved.iter_mut().for_each(|unsaved| unsaved.replaced = true);
            }
            Event::TurnEnded => {
                self.attempt += 1;
                self.with_dispatch(|dispatch| dispatch.stage = Stage::Landing);
            }
            Event::SnapshotTaken { snapshot } => self.take(*snapshot),
            Event::WorkspaceReturned | Event::WorkspaceLost => self.unsaved = None,
            Event::Assigned { node } => self.runs_on = Some(*node),
            Event::VisitForgiven => {
                let seat = self.dispatch().map(|dispatch| dispatch.seat.key());
                if let Some(visits) = seat.and_then(|seat| self.counts.visits.get_mut(&seat)) {
                    *visits = visits.saturating_sub(1);
                }
            }
            Event::WorkspaceStuck => self.unsaved.iter_mut().for_each(|unsaved| unsaved.stuck = true),
            Event::Carried { base, found, conflicts } => {
                (self.base, self.behind) = (*base, false);
                self.conflicts.extend(conflicts.iter().cloned());
                self.conflicts.sort();
                self.conflicts.dedup();
                self.with_dispatch(|dispatch| dispatch.found = *found);
            }
            Event::GatesMeasured { results, .. } => {
                for result in results {
                    match self.gates.iter_mut().find(|earlier| earlier.name == result.name) {
                        Some(earlier) => *earlier = result.clone(),
                        None => self.gates.push(result.clone()),
                    }
                }
            }
            Event::TestsWritten => self.tests_written = self.snapshot,
            Event::Landed { ending } => {
                self.with_dispatch(|dispatch| dispatch.stage = Stage::Landed(ending.clone()));
                self.with_step(|step| step.ending = Some(ending.clone()));
                self.drop_draft();
            }
            Event::RerouteDrafted { reroute } => {
                self.drop_draft();
                self.reroutes.push(reroute.clone());
            }
            Event::RerouteApplied => {
                self.reroutes.iter_mut().for_each(|reroute| reroute.draft = false);
                self.last_writer = None;
            }

            Event::PatchEntered { .. } => {
                self.counts.patches += 1;
                self.gates.clear();
                self.conflicts.clear();
                self.enter(Phase::Measuring);
            }
            Event::ReviewOpened { changed_lines } => {
                self.changed_lines = *changed_lines;
                self.enter(Phase::Reviewing);
            }
            Event::Judged { judgement, .. } => self.judgement = Some(judgement.clone()),
            Event::ReworkCounted => self.counts.reworks += 1,
            Event::Conflicted => self.counts.conflicts += 1,
            Event::FellBehind => self.behind = true,
            Event::Approved { approver, waivers, .. } => {
                self.overrule_objections();
                self.approver = Some(*approver);
                self.waivers.extend(waivers.iter().cloned());
                self.enter(Phase::Queued(Queued { approval: entry.clone(), since: at, intent: None }));
            }
            Event::MergeStarted { intent } => self.with_queued(|queued| queued.intent = Some(*intent)),
            Event::MergeAbandoned => self.with_queued(|queued| queued.intent = None),
            Event::Merged { commit } => self.enter(Phase::Merged(*commit)),

            Event::Held { hold } => {
                self.attempt += 1;
                self.hold = Some(hold.clone());
            }
            Event::Renewed { rulebook } => {
                self.rulebook = rulebook.clone();
                self.counts.visits.clear();
                self.counts.forgiven = self.counts.usage;
            }
            Event::Reset { scope } => {
                self.scope = scope.clone();
                // The task goes on without the files that could not be saved, so they must never undo later work.
                self.unsaved.iter_mut().for_each(|unsaved| unsaved.replaced |= unsaved.stuck);
                (self.counts.reworks, self.counts.conflicts) = (0, 0);
            }
            Event::ToolchainChanged { toolchain } => Arc::make_mut(&mut self.spec).toolchain = Some(toolchain.clone()),
            Event::Retried => self.retry(at),
            Event::Unblocked => self.enter(self.phase.clone()),
            Event::Cancelled { reason } => self.end(Phase::Cancelled(reason.clone())),
            Event::Failed { reason } => self.end(Phase::Failed(reason.clone())),
            Event::Offered { offer } => self.offer = Some(offer.clone()),
            Event::OfferWithdrawn => self.offer = None,
            Event::Forge { change } => self.apply_forge(change, at),
            Event::Labelled { label } => self.label = Some(label.clone()),
            Event::Scored { .. } => self.scored = true,
        }
    }

    fn enter(&mut self, phase: Phase) {
        self.attempt += 1;
        (self.phase, self.hold) = (phase, None);
    }

    fn release(&mut self) {
        let waits_to_be_asked = self.is_external() && self.spec.reverts.is_none();
        self.enter(if waits_to_be_asked { Phase::Idle } else { Phase::Starting });
    }

    fn end(&mut self, phase: Phase) {
        self.drop_draft();
        self.enter(phase);
    }

    fn open(&mut self, dispatch: &Dispatch, at: Timestamp) {
        self.counts.dispatches = dispatch.id.number;
        *self.counts.visits.entry(dispatch.seat.key()).or_default() += 1;
        if let Seat::Node { node, writes, .. } = &dispatch.seat {
            self.node = node.clone();
            self.last_writer = if *writes { Some(node.clone()) } else { self.last_writer.take() };
        }
        if self.path.len() == MAX_STEPS {
            self.path.remove(0);
        }
        self.path.push(Step {
            dispatch: dispatch.id,
            at,
            seat: dispatch.seat.key(),
            agent: dispatch.agent.clone(),
            because: dispatch.cause.brief(),
            prompt_version: None,
            cost_usd: 0.0,
            summary: None,
            ending: None,
        });
        self.drop_draft();
        self.void_decisions();
        self.enter(Phase::Working(dispatch.clone().into()));
    }

    fn take(&mut self, snapshot: Snapshot) {
        if self.snapshot != Some(snapshot) {
            self.gates.clear();
            self.void_decisions();
        }
        (self.base, self.snapshot) = (snapshot.base, Some(snapshot));
    }

    fn void_decisions(&mut self) {
        (self.judgement, self.approver) = (None, None);
        self.waivers.clear();
    }

    fn retry(&mut self, at: Timestamp) {
        self.retried = Some(at);
        self.unsaved.iter_mut().for_each(|unsaved| unsaved.stuck = false);
        self.with_dispatch(|dispatch| {
            if let Stage::Landed(_) = dispatch.stage {
                dispatch.stage = Stage::Landing;
            }
        });
        match self.phase {
            Phase::Measuring | Phase::Reviewing => {
                // The hub can ask its own arbiter again, but not one outside.
                self.judgement.take_if(|given| given.arbiter != EXTERNAL || given.verdict.verdict != Ruling::Approve);
                self.gates.clear();
                self.enter(Phase::Measuring);
            }
            _ => self.enter(self.phase.clone()),
        }
    }

    fn drop_draft(&mut self) {
        self.reroutes.retain(|reroute| !reroute.draft);
    }

    fn with_dispatch(&mut self, change: impl FnOnce(&mut Dispatch)) {
        if let Phase::Working(dispatch) = &mut self.phase {
            change(dispatch);
        }
    }

    fn with_queued(&mut self, change: impl FnOnce(&mut Queued)) {
        if let Phase::Queued(queued) = &mut self.phase {
            change(queued);
        }
    }

    fn with_step(&mut self, change: impl FnOnce(&mut Step)) {
        if let Some(step) = self.path.last_mut() {
            change(step);
        }
    }
}
