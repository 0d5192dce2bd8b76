//! The batches that each lane has tested lately. They decide nothing, so they are neither logged nor kept over a restart.

use std::collections::{BTreeMap, VecDeque};

use metacore_contracts::evidence::GateResult;
use metacore_core::task::Lane;
use parking_lot::Mutex;

use super::Built;
use crate::Engine;
use crate::api::{BatchOutcome, BatchView};

/// Enough for the bisection of the largest batch.
const KEPT_PER_LANE: usize = 24;

#[derive(Default)]
pub(crate) struct Batches(Mutex<BTreeMap<Lane, VecDeque<BatchView>>>);

impl Batches {
    /// Each lane's, newest first.
    pub fn all(&self) -> Vec<BatchView> {
        self.0.lock().values().flatten().cloned().collect()
    }
}

/// A batch under test. Dropped without a result, it counts as given up.
pub(super) struct Trial {
    engine: Engine,
    lane: Lane,
    outcome: BatchOutcome,
}

impl Trial {
    pub fn begin(engine: &Engine, built: &Built, bisecting: bool) -> Self {
        let spec = &built.tasks[0].spec;
        let mut lanes = engine.supervisor.batches.0.lock();
        let recent = lanes.entry(spec.lane.clone()).or_default();
        recent.truncate(KEPT_PER_LANE - 1);
        recent.push_front(BatchView {
            repo: spec.repo.clone(),
            target: spec.lane.target.clone(),
            tasks: built.commits().map(|(task, _)| task.id).collect(),
            tip: built.tip,
            bisecting,
            began: crate::now(),
            ended: None,
            outcome: BatchOutcome::Testing,
        });
        Self { engine: engine.clone(), lane: spec.lane.clone(), outcome: BatchOutcome::GivenUp }
    }

    pub fn end(mut self, red: &[GateResult]) {
        let names = red.iter().map(|result| result.name.clone()).collect();
        self.outcome = if red.is_empty() { BatchOutcome::Green } else { BatchOutcome::Red(names) };
    }
}

impl Drop for Trial {
    fn drop(&mut self) {
        let supervisor = &self.engine.supervisor;
        if let Some(batch) = supervisor.batches.0.lock().get_mut(&self.lane).and_then(VecDeque::front_mut) {
            (batch.ended, batch.outcome) = (Some(crate::now()), self.outcome.clone());
        }
        supervisor.unlogged.send_replace(());
    }
}
