//! Planning the merge queue: what to test next, and whom to blame.
//!
//! The queue is first in, first out. A batch is always the head of the queue, so an entry is tested alone, and can
//! be blamed, only once everything ahead of it has merged or left. What the planner knows is not logged: after a
//! restart it finds it out again.

use metacore_contracts::CommitId;
use metacore_contracts::evidence::{GateResult, Outcome};

use crate::command::Attempt;
use crate::{Digest, Task, policy};

const MAX_BATCH: usize = 1024;

/// A queue entry, as the planner sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InLine {
    pub attempt: Attempt,
    /// Its permissions would hide another entry's failure.
    pub alone: bool,
    /// Only entries that run their gates with the same toolchain can share a run.
    pub toolchain: Option<Digest>,
}

impl From<&Task> for InLine {
    fn from(task: &Task) -> Self {
        let spec = &task.spec;
        let waives = task.waivers.iter().any(|waiver| waiver.gate != metacore_contracts::evidence::gate::SCOPE);
        let alone = waives || spec.without_tests || !spec.changes_tests.is_empty();
        Self { attempt: task.into(), alone, toolchain: spec.toolchain.clone() }
    }
}

#[derive(Debug, Default)]
pub struct Planner {
    /// The tip on which the rest is known.
    tip: Option<CommitId>,
    /// The head of the queue, known to be red together.
    suspects: Vec<InLine>,
    /// The batch that is being tested ahead of time.
    speculated: Vec<InLine>,
    /// Entries that are red only as the target is. They wait for it to move, and let a fix pass them.
    parked: Vec<InLine>,
}

impl Planner {
    /// The batch to test on `tip`, from `queue` in its order. It is empty when there is nothing to do.
    pub fn next(&mut self, tip: CommitId, queue: &[InLine]) -> Vec<InLine> {
        if self.tip != Some(tip) {
            *self = Self { tip: Some(tip), ..Self::default() };
        }
        let queue = self.unparked(queue);
        let speculated = std::mem::take(&mut self.speculated);
        if !queue.starts_with(&self.suspects) {
            self.suspects.clear();
        }
        match self.suspects.len() {
            0 if !speculated.is_empty() && queue.starts_with(&speculated) => speculated,
            0 => longest_batch(&queue),
            suspects => self.suspects[..suspects.div_ceil(2)].to_vec(),
        }
    }

    /// The batch to test on top of `batch` while that is being tested, unless a failure is being hunted.
    pub fn speculate(&mut self, batch: &[InLine], queue: &[InLine]) -> Option<Vec<InLine>> {
        let queue = self.unparked(queue);
        let is_calm = self.suspects.is_empty() && self.parked.is_empty() && !batch.iter().any(|entry| entry.alone);
        self.speculated = longest_batch(queue.strip_prefix(batch).filter(|_| is_calm)?);
        Some(self.speculated.clone()).filter(|following| !following.is_empty())
    }

    /// `batch` is out of the queue, and the target is at `tip`.
    pub fn merged(&mut self, batch: &[InLine], tip: CommitId) {
        self.suspects.retain(|suspect| !batch.contains(suspect));
        self.parked.clear();
        self.tip = Some(tip);
    }

    pub fn red(&mut self, batch: &[InLine]) {
        self.suspects = batch.to_vec();
        self.speculated.clear();
    }

    pub fn park(&mut self, entry: InLine) {
        self.parked.push(entry);
    }

    pub fn tip(&self) -> Option<CommitId> {
        self.tip
    }

    pub fn is_bisecting(&self) -> bool {
        !self.suspects.is_empty()
    }

    fn unparked(&self, queue: &[InLine]) -> Vec<InLine> {
        queue.iter().filter(|entry| !self.parked.contains(entry)).cloned().collect()
    }
}

fn longest_batch(queue: &[InLine]) -> Vec<InLine> {
    let Some(first) = queue.first() else { return Vec::new() };
    let joins = |entry: &&InLine| !first.alone && !entry.alone && entry.toolchain == first.toolchain;
    [first].into_iter().chain(queue[1..].iter().take_while(joins)).take(MAX_BATCH).cloned().collect()
}

/// Why the target, and not the entry, is to blame for `red`: everything in it fails `on_tip` as well.
pub fn target_is_red(red: &[GateResult], on_tip: &[GateResult]) -> Option<String> {
    let shared = |result: &GateResult| {
        let same = |tip: &&GateResult| tip.name == result.name && tip.outcome == Outcome::Fail;
        let fails_there = on_tip.iter().find(same).is_some_and(|tip| result.subjects().is_subset(&tip.subjects()));
        result.outcome == Outcome::Fail && !policy::lacks_a_command(result) && fails_there
    };
    (!red.is_empty() && red.iter().all(shared)).then(|| policy::describe(red))
}
