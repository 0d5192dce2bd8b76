//! The engines: starting them, ending them, and reaching one as a client does.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use metacore_contracts::settings::{RepoSettings, Settings};
use metacore_engine::{Engine, Home, Options, SettingsSource};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use crate::faults::Fault;
use crate::promises::AGENTS;
use crate::scheduler::Scheduler;
use crate::world::{Life, Process, World};

pub const REPO: &str = "project";

pub struct Cluster {
    pub world: Arc<Mutex<World>>,
    pub scheduler: Scheduler,
    engines: Mutex<BTreeMap<Life, Engine>>,
    /// Rings when an engine has started or ended.
    changed: Notify,
}

impl Cluster {
    pub fn new(world: World, scheduler: Scheduler) -> Arc<Self> {
        Self { world: Mutex::new(world).into(), scheduler, engines: Mutex::default(), changed: Notify::new() }.into()
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.try_lock().expect("a run has one thread")
    }

    pub async fn wait(&self, most_seconds: u64) {
        let length = self.world().a_while(most_seconds);
        tokio::time::sleep(length).await;
    }

    fn options(&self, process: Arc<Process>, home: &Home) -> Options {
        let mut settings = Settings::default();
        settings.limits.agents = AGENTS;
        settings.limits.free_disk.0.0 = 0;
        settings.repos.insert(REPO.into(), RepoSettings { source: REPO.into(), ..RepoSettings::default() });
        Options {
            home: home.clone(),
            lock: home.lock().expect("the last engine is gone"),
            store: process.clone(),
            settings: SettingsSource::Fixed(settings.into()),
            program: "metacore".into(),
            url: String::new(),
            repos: [(REPO.into(), process.clone() as _)].into(),
            workers: [("agent".into(), process.clone() as _)].into(),
            arbiter: self.world().witness.has_model_arbiter.then_some(process as _),
        }
    }

    /// Keeps a node running, as a service manager does.
    pub async fn keep_running(self: Arc<Self>, node: usize, home: Home) {
        let baton = Arc::new(tokio::sync::Mutex::new(()));
        for run in 1..=u32::MAX {
            let life = Life { node, run };
            self.world().alive.insert(life);
            self.world().note(format_args!("node {node} starts"));
            let process =
                Process { world: self.world.clone(), scheduler: self.scheduler.clone(), life, baton: baton.clone() };
            let started = self.scheduler.call(life, Engine::start(self.options(process.into(), &home))).await;
            if let Some(Ok(engine)) = started.filter(|_| self.world().alive.contains(&life)) {
                self.engines.lock().insert(life, engine.clone());
                self.changed.notify_waiters();
                let serve = async move {
                    engine.stopping().await;
                    engine.stop().await;
                };
                self.scheduler.call(life, serve).await;
            }
            self.world().alive.remove(&life);
            // Among several, long enough for the others to take its work.
            let most_seconds = if self.world().nodes > 1 { 14 } else { 3 };
            self.wait(most_seconds).await;
        }
    }

    /// Drops all that dead processes were doing.
    pub fn bury(&self) {
        let alive = self.world().alive.clone();
        self.scheduler.end(|life| life.is_some_and(|life| !alive.contains(&life)));
        self.engines.lock().retain(|life, _| alive.contains(life));
        self.world().tables.listeners.retain(|life, _| alive.contains(life));
    }

    pub fn engines(&self) -> Vec<(Life, Engine)> {
        self.engines.lock().clone().into_iter().collect()
    }

    async fn any_engine(&self) -> (Life, Engine) {
        loop {
            let (changed, engines) = (self.changed.notified(), self.engines());
            let chosen = self.world().dice.choice(engines);
            match chosen {
                Some(found) => return found,
                None => changed.await,
            }
        }
    }

    /// Calls on any node that is up. There is no answer if it dies first, or cannot reach the store.
    pub async fn call<T: Send + 'static, F: Future<Output = T> + Send + 'static>(
        &self,
        call: impl FnOnce(Life, Engine) -> F,
    ) -> Option<T> {
        let (life, engine) = self.any_engine().await;
        let (catching_up, call) = (engine.clone(), call(life, engine));
        // As the server does before each request.
        let request = async move { Some(catching_up.catch_up().await.ok().map(|()| call)?.await) };
        self.scheduler.call(life, request).await?
    }

    /// Now and then kills, stops, freezes or cuts off a node.
    pub async fn trouble_nodes(self: Arc<Self>) {
        loop {
            tokio::time::sleep(Duration::from_millis(750)).await;
            let (life, engine) = self.any_engine().await;
            let mut world = self.world();
            if world.strikes(Fault::Kill) {
                world.alive.remove(&life);
            } else if world.strikes(Fault::Stop) {
                engine.begin_stopping(metacore_core::Caller::Operator).unwrap();
            } else if world.strikes(Fault::Freeze) {
                self.scheduler.freeze(life, world.a_while(16));
            } else if world.strikes(Fault::CutOff) {
                let until = tokio::time::Instant::now() + world.a_while(16);
                world.tables.cut_off.insert(life.node, until);
            }
        }
    }
}
