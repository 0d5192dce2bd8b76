//! A provider's rate limit pauses its worker for all tasks. One turn then tries again, and the rest follow it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use metacore_contracts::Timestamp;
use metacore_core::command::Report;
use metacore_core::watchdog::{MAX_RATE_LIMITED, rate_limit_pause};
use metacore_core::{Hold, HoldKind, Refusal};
use metacore_workers::{Failure, Line, LineKind, Transcript};
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{Errand, Slot};
use crate::Result;

/// The pause is in wall-clock time, which goes on while the machine sleeps and timers do not.
const LONGEST_NAP: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
struct Pause {
    until: Timestamp,
    streak: u32,
    probe: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Default)]
pub(crate) struct Pauses {
    by_worker: Mutex<HashMap<String, Pause>>,
    /// For each worker that takes only so many turns at once, the line in which further ones wait.
    lines: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
}

/// Held by the one turn that is finding out whether the limit is over.
pub(crate) type Probe = Option<OwnedMutexGuard<()>>;

/// How one dispatch stands with its worker's rate limit.
pub(super) struct Setbacks<'a> {
    pub worker: &'a str,
    pub probe: Probe,
    paused: Duration,
}

impl<'a> Setbacks<'a> {
    pub fn new(worker: &'a str, probe: Probe) -> Self {
        Self { worker, probe, paused: Duration::ZERO }
    }
}

impl Pauses {
    fn get(&self, worker: &str) -> Option<Pause> {
        self.by_worker.lock().get(worker).cloned()
    }

    /// Returns once all who came earlier have left the line.
    pub(super) async fn line_up(&self, worker: &str) -> OwnedMutexGuard<()> {
        let line = self.lines.lock().entry(worker.to_owned()).or_default().clone();
        line.lock_owned().await
    }

    /// Returns when the pause ends.
    pub(super) fn begin(&self, worker: &str, retry_after: Option<Duration>) -> Timestamp {
        let (mut pauses, now) = (self.by_worker.lock(), crate::now());
        let pause = pauses.entry(worker.to_owned()).or_default();
        // Turns that meet the same limit together lengthen it once.
        pause.streak += u32::from(pause.until <= now);
        pause.until = pause.until.max(now.plus(rate_limit_pause(retry_after, pause.streak)));
        pause.until
    }

    /// The provider answered the probe.
    pub(super) fn end(&self, worker: &str, probe: &mut Probe) {
        if probe.is_some() {
            self.by_worker.lock().retain(|name, pause| name != worker || pause.until > crate::now());
            *probe = None;
        }
    }
}

impl Errand {
    /// The hold that `failure` leads to. A rate limit leads to none, and is waited out.
    pub(super) async fn bear(
        &self,
        failure: Failure,
        setbacks: &mut Setbacks<'_>,
        transcript: &Transcript,
        slot: &mut Slot,
        stop: &CancellationToken,
    ) -> Result<Option<Hold>> {
        let name = setbacks.worker;
        let (kind, cause) = match failure {
            Failure::RateLimited { message, .. } if setbacks.paused > MAX_RATE_LIMITED => {
                (HoldKind::WorkerError, format!("`{name}` has been rate limited for a day: {message}"))
            }
            Failure::RateLimited { retry_after, .. } => {
                let (began, until) = (Instant::now(), self.engine.pauses.begin(name, retry_after));
                setbacks.probe = None;
                transcript.write(Line::now(LineKind::Hub, format!("rate limited until {until}")));
                self.report(Report::RateLimited { until }).await?;
                setbacks.probe =
                    stop.run_until_cancelled(self.take_slot(name, slot)).await.ok_or(Refusal::Superseded)?;
                setbacks.paused += began.elapsed();
                return Ok(None);
            }
            Failure::OverBudget => {
                let limit = self.rulebook.rules.limits.cost_usd;
                (HoldKind::Budget, format!("Its agent reached `cost_usd`, which is {limit}"))
            }
            Failure::Login { message } | Failure::Crash { message } => {
                (HoldKind::WorkerError, format!("The worker `{name}` failed: {message}"))
            }
        };
        Ok(Some(Hold::new(kind, self.engine.site.redact(&cause))))
    }

    /// Waits until `worker` is not paused and an agent is free. A paused worker keeps no other from its slot, and a
    /// remote one needs none.
    pub async fn take_slot(&self, worker: &str, slot: &mut Slot) -> Probe {
        let (pauses, mut probe) = (&self.engine.pauses, None);
        let is_remote = self.engine.site.is_remote(worker);
        slot.take_if(|_| is_remote);
        loop {
            match pauses.get(worker) {
                Some(pause) if probe.is_none() || pause.until > crate::now() => {
                    *slot = None;
                    let _waiting = self.waiting(format!("the rate limit of `{worker}` to end, at {}", pause.until));
                    match probe {
                        None => probe = Some(pause.probe.lock_owned().await),
                        Some(_) => tokio::time::sleep(pause.until.since(crate::now()).min(LONGEST_NAP)).await,
                    }
                }
                pause if slot.is_some() || is_remote => return probe.filter(|_| pause.is_some()),
                pause => {
                    probe.take_if(|_| pause.is_none());
                    let agents = self.engine.site.settings().limits.agents;
                    let _waiting = self.waiting(format!("a free agent ({agents} run at once)"));
                    *slot = self.engine.site.agent_slots.clone().acquire_owned().await.ok();
                }
            }
        }
    }
}
