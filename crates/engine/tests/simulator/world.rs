//! All that is outside the engines and outlives their crashes, and an engine's way to it.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use crate::faults::{Fault, Weather};
use crate::promises::Witness;
use crate::repo::Repository;
use crate::scheduler::Scheduler;
use crate::store::Tables;

/// One run of one node's process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Life {
    pub node: usize,
    pub run: u32,
}

pub struct World {
    pub dice: Rng,
    pub weather: Weather,
    /// With several nodes, the store is a shared one.
    pub nodes: usize,
    pub alive: BTreeSet<Life>,
    pub tables: Tables,
    pub repo: Repository,
    pub witness: Witness,
    /// Every fault, call and entry, with its time.
    pub history: Vec<String>,
    pub struck: BTreeSet<Fault>,
    began: Instant,
}

impl World {
    pub fn new(dice: Rng, weather: Weather, nodes: usize, repo: Repository) -> Self {
        let (alive, tables, witness, history, struck) = Default::default();
        Self { dice, weather, nodes, alive, tables, repo, witness, history, struck, began: Instant::now() }
    }

    pub fn note(&mut self, what: impl Display) {
        self.history.push(format!("{:>7} ms  {what}", self.began.elapsed().as_millis()));
    }

    pub fn strikes(&mut self, fault: Fault) -> bool {
        let strikes = self.weather.strikes(fault, &mut self.dice);
        if strikes {
            self.struck.insert(fault);
            self.note(format_args!("FAULT {fault:?}"));
        }
        strikes
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.dice.usize(..items.len())]
    }

    /// In coarse steps, so that things often happen at the same moment.
    pub fn a_while(&mut self, most_seconds: u64) -> Duration {
        Duration::from_millis(250 * self.dice.u64(..=4 * most_seconds))
    }

    /// A moment at which the process may crash. False if it is dead, and so must have no effect.
    pub fn survives(&mut self, life: Life) -> bool {
        if self.alive.contains(&life) && self.strikes(Fault::Crash) {
            self.alive.remove(&life);
        }
        self.alive.contains(&life)
    }
}

/// The store, the repository, the worker and the arbiter of one engine.
#[derive(Clone)]
pub struct Process {
    pub world: Arc<Mutex<World>>,
    pub scheduler: Scheduler,
    pub life: Life,
    /// Held while this node's git moves the target, which a crash does not cut short.
    pub baton: Arc<tokio::sync::Mutex<()>>,
}

impl Process {
    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.try_lock().expect("a run has one thread")
    }

    /// Takes up to `most_seconds`. A dead process gets no further.
    pub async fn dawdle(&self, most_seconds: u64) {
        let length = self.world().a_while(most_seconds);
        tokio::time::sleep(length).await;
        if !self.world().alive.contains(&self.life) {
            std::future::pending().await
        }
    }

    /// Makes a change that lasts, with the chance of a crash on either side of it.
    pub fn durably<T>(&self, change: impl FnOnce(&mut World) -> T) -> Option<T> {
        let mut world = self.world();
        let result = world.survives(self.life).then(|| change(&mut world))?;
        world.survives(self.life).then_some(result)
    }
}
