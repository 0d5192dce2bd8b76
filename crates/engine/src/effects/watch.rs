//! Feeding the core's watchdog with time and signs of life.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use metacore_contracts::DispatchId;
use metacore_core::Refusal;
use metacore_core::command::Report;
use metacore_core::watchdog::{Alarm, Signs, Watchdog};
use metacore_workers::Vitals;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Errand;
use crate::Result;

/// What the hub knows of a dispatch from the `metacore gate` calls made during it.
#[derive(Default)]
pub(crate) struct Pulse {
    gates_running: AtomicU32,
    gates_run: AtomicU32,
    pub hook_blocks: AtomicU32,
}

/// The pulses of the dispatches that are being watched.
#[derive(Default)]
pub(crate) struct Pulses(Mutex<HashMap<DispatchId, Arc<Pulse>>>);

/// While it lives, a gate is running for the dispatch.
pub(crate) struct GateRunning(pub Arc<Pulse>);

impl Pulses {
    pub fn gate_begins(&self, dispatch: DispatchId) -> GateRunning {
        let pulse = self.0.lock().get(&dispatch).cloned().unwrap_or_default();
        pulse.gates_running.fetch_add(1, Ordering::Relaxed);
        pulse.gates_run.fetch_add(1, Ordering::Relaxed);
        GateRunning(pulse)
    }
}

impl Drop for GateRunning {
    fn drop(&mut self) {
        self.0.gates_running.fetch_sub(1, Ordering::Relaxed);
    }
}

/// One dispatch's watchdog, with what it saw last.
pub(super) struct Watch<'a> {
    errand: &'a Errand,
    dispatch: DispatchId,
    pulse: Arc<Pulse>,
    pub watchdog: Watchdog,
    last_tick: Instant,
    last_words: u64,
    last_cpu: Duration,
}

impl<'a> Watch<'a> {
    pub fn new(errand: &'a Errand, dispatch: DispatchId) -> Self {
        let pulse = errand.engine.pulses.0.lock().entry(dispatch).or_default().clone();
        let watchdog = Watchdog::new(errand.rulebook.rules.watchdog);
        Self { errand, dispatch, pulse, watchdog, last_tick: Instant::now(), last_words: 0, last_cpu: Duration::ZERO }
    }

    /// Time that the dispatch spent waiting for the hub is not its own.
    pub fn resume(&mut self) {
        (self.last_tick, self.last_cpu) = (Instant::now(), Duration::ZERO);
    }

    pub fn next_tick(&self) -> tokio::time::Sleep {
        tokio::time::sleep_until(self.last_tick + self.watchdog.period())
    }

    /// `vitals` are those of the worker's processes, where the hub started them.
    pub fn tick(&mut self, vitals: Option<Vitals>) -> Result<Option<Alarm>> {
        let task = self.errand.engine.task(self.dispatch.task)?;
        let dispatch = task.pending().ok_or(Refusal::Superseded)?;
        let (output, cpu) = vitals.as_ref().map_or((0, Duration::ZERO), |vitals| (vitals.output_bytes, vitals.cpu));
        let words = output + u64::from(dispatch.heartbeats) + u64::from(self.pulse.gates_run.load(Ordering::Relaxed));
        let signs = Signs {
            spoke: std::mem::replace(&mut self.last_words, words) != words,
            cpu: cpu.saturating_sub(std::mem::replace(&mut self.last_cpu, cpu)),
            gate_running: self.pulse.gates_running.load(Ordering::Relaxed) > 0,
            unwatched: vitals.is_none() && !dispatch.started,
        };
        let elapsed = std::mem::replace(&mut self.last_tick, Instant::now()).elapsed();
        Ok(self.watchdog.tick(elapsed, signs))
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        self.errand.engine.pulses.0.lock().remove(&self.dispatch);
    }
}

impl Errand {
    /// An outside worker learns of a nudge from the log's feed, or from `show`.
    pub(super) async fn watch_outside_turn(&self) -> Result<Report> {
        let mut watch = Watch::new(self, self.task.pending().ok_or(Refusal::Superseded)?.id);
        loop {
            watch.next_tick().await;
            match watch.tick(None)? {
                Some(Alarm::Nudge(_)) => _ = self.report(Report::Nudged).await?,
                Some(Alarm::Stop(hold)) => return Ok(Report::Trouble(hold)),
                None => {}
            }
        }
    }
}
