//! Remembers runs, so that no command runs twice on one tree.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use metacore_core::judge::Run;
use parking_lot::Mutex;

const MOST_RUNS: usize = 1024;
const MOST_CASES: usize = 200_000;

/// A digest of all that a run depends on.
pub type Key = [u8; 32];
/// `Err` says why the command could not run.
pub type Measured = Result<Arc<Run>, String>;

pub struct Remembered {
    pub started: Instant,
    pub ended: Instant,
    pub measured: Measured,
    /// The run that it replaced was not green.
    pub failed_before: bool,
}

/// Whoever holds the lock is running the command, and the others wait for that run.
type Slot = Arc<tokio::sync::Mutex<Option<Remembered>>>;

#[derive(Default)]
pub struct Cache(Mutex<HashMap<Key, (Slot, Instant)>>);

impl Cache {
    /// The remembered result if it is `acceptable`, and else that of `run`.
    pub async fn get(
        &self,
        key: Key,
        acceptable: impl FnOnce(&Remembered) -> bool,
        run: impl Future<Output = Measured>,
    ) -> Measured {
        let slot = {
            let mut slots = self.0.lock();
            let (slot, used) = slots.entry(key).or_insert_with(|| (Slot::default(), Instant::now()));
            *used = Instant::now();
            slot.clone()
        };
        let mut slot = slot.lock().await;
        if let Some(remembered) = slot.as_ref().filter(|remembered| acceptable(remembered)) {
            return remembered.measured.clone();
        }
        let failed_before = slot.as_ref().is_some_and(|old| old.measured.as_ref().is_ok_and(|run| !run.is_green()));
        let (started, measured) = (Instant::now(), run.await);
        *slot = Some(Remembered { started, ended: Instant::now(), measured: measured.clone(), failed_before });
        self.trim();
        measured
    }

    /// Forgets the runs that were used longest ago. A few stay however large, or a huge suite would never be reused.
    fn trim(&self) {
        const ALWAYS_KEPT: usize = 4;
        let cases = |slot: &Slot| {
            Some(slot.try_lock().ok()?.as_ref()?.measured.as_ref().ok()?.report.as_ref().ok()?.cases.len())
        };
        let mut slots = self.0.lock();
        let mut by_age: Vec<_> =
            slots.iter().map(|(key, (slot, used))| (*used, *key, cases(slot).unwrap_or(0))).collect();
        by_age.sort_unstable();
        let mut held = 0;
        for (rank, (_, key, cases)) in by_age.into_iter().rev().enumerate() {
            held += cases;
            let is_idle = || slots.get(&key).is_some_and(|(slot, _)| Arc::strong_count(slot) == 1);
            if (rank >= MOST_RUNS || rank >= ALWAYS_KEPT && held > MOST_CASES) && is_idle() {
                slots.remove(&key);
            }
        }
    }
}

/// A collision-resistant digest of a value, good for as long as the program's version.
pub fn digest(value: &impl std::hash::Hash) -> Key {
    use sha2::{Digest, Sha256};
    struct Feed(Sha256);
    impl std::hash::Hasher for Feed {
        fn write(&mut self, bytes: &[u8]) {
            self.0.update(bytes);
        }

        fn finish(&self) -> u64 {
            self.0.clone().finalize().iter().fold(0, |short, byte| short << 8 | u64::from(*byte))
        }
    }
    let mut feed = Feed(Sha256::new());
    value.hash(&mut feed);
    feed.0.finalize().into()
}
