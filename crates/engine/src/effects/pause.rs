//! A provider's rate limit pauses its worker for all tasks. One turn then tries again, and the rest follow it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use metacore_contracts::Timestamp;
use metacore_core::watchdog::rate_limit_pause;
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use super::{Errand, Slot};

/// The pause is in wall-clock time, which goes on while the machine sleeps and timers do not.
const LONGEST_NAP: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
struct Pause {
    until: Timestamp,
    streak: u32,
    probe: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Default)]
pub(crate) struct Pauses(Mutex<HashMap<String, Pause>>);

/// Held by the one turn that is finding out whether the limit is over.
pub(super) type Probe = Option<OwnedMutexGuard<()>>;

impl Pauses {
    fn get(&self, worker: &str) -> Option<Pause> {
        self.0.lock().get(worker).cloned()
    }

    /// Returns when the pause ends.
    pub(super) fn begin(&self, worker: &str, retry_after: Option<Duration>) -> Timestamp {
        let (mut pauses, now) = (self.0.lock(), crate::now());
        let pause = pauses.entry(worker.to_owned()).or_default();
        // Turns that meet the same limit together lengthen it once.
        pause.streak += u32::from(pause.until <= now);
        pause.until = pause.until.max(now.plus(rate_limit_pause(retry_after, pause.streak)));
        pause.until
    }

    /// The provider answered the probe.
    pub(super) fn end(&self, worker: &str, probe: &mut Probe) {
        if probe.is_some() {
            self.0.lock().retain(|name, pause| name != worker || pause.until > crate::now());
            *probe = None;
        }
    }
}

impl Errand {
    /// Waits until `worker` is not paused and an agent is free. A paused worker keeps no other from its slot.
    pub(super) async fn take_slot(&self, worker: &str, slot: &mut Slot) -> Probe {
        let (pauses, mut probe) = (&self.engine.pauses, None);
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
                pause if slot.is_some() => return probe.filter(|_| pause.is_some()),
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
