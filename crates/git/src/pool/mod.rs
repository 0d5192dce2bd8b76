//! Checkouts that are pointed at one commit after another, since a fresh one costs far more.

mod checkout;
mod dir;
mod git_dir;
mod model;
mod point;
mod scan;
mod spread;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

pub use self::checkout::Checkout;
use self::checkout::Slot;
pub(crate) use self::dir::remove_all;
use crate::error::{At, Result};
use crate::store::Store;

/// A changed file is read whole.
const MAX_FILE_BYTES: u64 = 512 << 20;
/// How long the holder of a new checkout is given to begin filling it, before others stop waiting for it.
const UNTIL_FILLING: Duration = Duration::from_millis(100);
const MAX_FILLING: Duration = Duration::from_secs(120);
const TRASH: &str = "trash";

/// The checkouts under one folder. They outlast the daemon.
pub struct Pool {
    store: Arc<Store>,
    dir: PathBuf,
    max_idle: usize,
    state: Mutex<State>,
    /// Lets those who wait through one at a time, in the order in which they came.
    turnstile: tokio::sync::Mutex<()>,
    changed: Notify,
}

struct State {
    /// The most recently used is last.
    idle: Vec<Slot>,
    /// Started, and waiting for their owners.
    held: BTreeMap<u64, Slot>,
    /// Of all started checkouts, held or in use.
    owners: BTreeMap<u64, String>,
    in_use: usize,
    next_number: u64,
    /// How long the last fresh checkout took.
    fresh_cost: Duration,
    /// No further checkout is made before this, because the newest is likely to come free.
    next_fresh: Instant,
}

impl Pool {
    /// Keeps at most `max_idle` checkouts that nobody holds.
    pub fn open(store: Arc<Store>, dir: &Path, max_idle: usize) -> Result<Arc<Self>> {
        fs::create_dir_all(dir).at(dir)?;
        let dir = dir.canonicalize().at(dir)?;
        let mut state = State {
            idle: Vec::new(),
            held: BTreeMap::new(),
            owners: BTreeMap::new(),
            in_use: 0,
            next_number: 1,
            fresh_cost: Duration::ZERO,
            next_fresh: Instant::now(),
        };
        for entry in fs::read_dir(&dir).at(&dir)? {
            let path = entry.at(&dir)?.path();
            let Some(number) = path.file_stem().and_then(|stem| stem.to_str()?.parse::<u64>().ok()) else { continue };
            state.next_number = state.next_number.max(number + 1);
            if path.extension().is_some_and(|extension| extension == TRASH) {
                remove_later(path);
                continue;
            }
            match Slot::load(&dir, number)? {
                (slot, None) => state.idle.push(slot),
                (slot, Some(owner)) => {
                    state.owners.insert(number, owner);
                    state.held.insert(number, slot);
                }
            }
        }
        let (state, turnstile, changed) = (Mutex::new(state), Default::default(), Notify::new());
        Ok(Arc::new(Self { store, dir, max_idle, state, turnstile, changed }))
    }

    /// An idle checkout, by preference the one last leased with the same `prefer`. When there is
    /// none, it waits for about as long as a fresh one takes, and then makes one.
    pub async fn lease(self: &Arc<Self>, owner: &str, prefer: &str) -> Result<Checkout> {
        let came = Instant::now();
        let turn = self.turnstile.lock().await;
        let slot = loop {
            match self.take_slot(prefer, came) {
                Ok(slot) => break slot,
                Err(until) => _ = tokio::time::timeout_at(until.into(), self.changed.notified()).await,
            }
        };
        drop(turn);
        Checkout::new(self.clone(), slot, owner, false).prepare(prefer)
    }

    /// A slot, or the time until which to wait for one.
    fn take_slot(&self, prefer: &str, came: Instant) -> Result<Slot, Instant> {
        let mut state = self.state.lock();
        let preferred = state.idle.iter().rposition(|slot| slot.prefer == prefer);
        let slot = if let Some(at) = preferred.or(state.idle.len().checked_sub(1)) {
            state.idle.remove(at)
        } else {
            let (now, until) = (Instant::now(), state.next_fresh.max(came + state.fresh_cost));
            if now < until && state.in_use > 0 {
                return Err(until);
            }
            state.next_fresh = now + UNTIL_FILLING;
            state.next_number += 1;
            Slot::new(&self.dir, state.next_number - 1)
        };
        state.in_use += 1;
        Ok(slot)
    }

    /// Measures the filling of a fresh checkout, for as long as the result lives.
    fn filling(&self) -> Filling<'_> {
        let began = Instant::now();
        self.state.lock().next_fresh = began + MAX_FILLING;
        Filling { pool: self, began }
    }

    /// The checkout that `owner` started and did not release, even under an earlier daemon, with
    /// its files as they were left. `None` too while it is in use.
    pub fn held_by(self: &Arc<Self>, owner: &str) -> Option<Checkout> {
        let mut state = self.state.lock();
        let number = *state.held.keys().rfind(|number| state.owners.get(number).is_some_and(|found| found == owner))?;
        let slot = state.held.remove(&number)?;
        state.in_use += 1;
        Some(Checkout::new(self.clone(), slot, owner, true))
    }

    /// Everyone who has started a checkout and not released it.
    pub fn owners(&self) -> Vec<String> {
        let mut owners: Vec<_> = self.state.lock().owners.values().cloned().collect();
        owners.sort();
        owners.dedup();
        owners
    }

    /// Removes the idle checkouts, and gives their number.
    pub fn prune(&self) -> Result<usize> {
        let idle = std::mem::take(&mut self.state.lock().idle);
        let removals = idle.iter().map(|slot| remove_all(&discard(slot)?));
        removals.fold(Ok(()), Result::and).map(|()| idle.len())
    }

    fn take_back(&self, slot: Slot, started: bool) {
        let mut state = self.state.lock();
        state.in_use -= 1;
        if started {
            state.held.insert(slot.number, slot);
        } else {
            state.idle.push(slot);
        }
        // One beyond the limit stays for whoever is waiting.
        let limit = self.max_idle + usize::from(self.turnstile.try_lock().is_err());
        let excess = state.idle.len().saturating_sub(limit);
        let excess: Vec<_> = state.idle.drain(..excess).collect();
        drop(state);
        self.changed.notify_one();
        excess.iter().flat_map(discard).for_each(remove_later);
    }
}

struct Filling<'a> {
    pool: &'a Pool,
    began: Instant,
}

impl Drop for Filling<'_> {
    fn drop(&mut self) {
        let mut state = self.pool.state.lock();
        state.fresh_cost = self.began.elapsed().min(MAX_FILLING);
        state.next_fresh = Instant::now() + state.fresh_cost;
        self.pool.changed.notify_one();
    }
}

/// Renames the slot first, so that a crash cannot leave half of one in the pool.
fn discard(slot: &Slot) -> Result<PathBuf> {
    let trash = slot.dir.with_extension(TRASH);
    crate::files::found(fs::rename(&slot.dir, &trash)).at(&slot.dir)?;
    Ok(trash)
}

/// What a failure leaves is tried again when the pool is next opened.
fn remove_later(trash: PathBuf) {
    std::thread::spawn(move || remove_all(&trash));
}
