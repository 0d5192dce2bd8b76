//! Turns that a service on another machine takes.

use super::{Case, Decided};
use crate::task::Snapshot;
use crate::{Digest, Event, Refusal, Task, Want};

impl Case<'_> {
    /// The count is taken from the log, so that it holds across restarts and for all nodes together.
    pub(super) fn send_away(&mut self, prompt_version: Digest, at_once: Option<usize>) -> Decided {
        let (agent, worker) = self.pending().map(|pending| (pending.agent.clone(), pending.worker.clone()))?;
        if self.task.want() != Some(Want::Turn) {
            return Err(Refusal::Superseded);
        } else if self.task.is_away() {
            return Ok(());
        }
        let occupies = |task: &Task| task.away.as_ref().is_some_and(|away| away.worker == worker && !away.asks);
        if at_once.is_some_and(|most| self.hub.tasks.values().filter(|task| occupies(task)).count() >= most) {
            return Err(Refusal::WorkerBusy(worker));
        }
        self.hold_if_overspent()?;
        if self.task.hold.is_some() {
            return Ok(());
        }
        self.record_prompt(&agent, &prompt_version)?;
        self.emit(Event::SentAway { prompt_version })
    }

    pub(super) fn acknowledged(&mut self, conversation: String) -> Decided {
        let seat = self.task.away.as_ref().ok_or(Refusal::Superseded)?.seat.clone();
        if self.task.conversations.get(&seat) == Some(&conversation) {
            return Ok(());
        }
        self.emit(Event::ConversationBegan { seat, conversation })
    }

    pub(super) fn came_back(&mut self, work: Option<Snapshot>, handoff: &str, asks: bool) -> Decided {
        if !self.task.is_away() {
            return Err(Refusal::Superseded);
        }
        self.emit(Event::CameBack { asks })?;
        if let Some(snapshot) = work {
            let is_on_another_base = snapshot.base != self.task.base;
            self.emit(Event::SnapshotTaken { snapshot })?;
            // Otherwise what lies between the two bases would look like this node's own edits.
            if is_on_another_base {
                self.emit(Event::FellBehind)?;
            }
        }
        self.turn_ended(handoff)
    }

    pub(super) fn recalled(&mut self) -> Decided {
        if self.task.has_abandoned_a_turn() { self.emit(Event::Recalled) } else { Err(Refusal::Superseded) }
    }
}
