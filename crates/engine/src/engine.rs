//! The engine's parts, and starting and stopping them.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use metacore_arbiters::Arbiter;
use metacore_contracts::Timestamp;
use metacore_contracts::settings::Settings;
use metacore_core::{Action, Caller};
use metacore_store::{Head, Store};
use metacore_workers::Worker;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::effects::{Pauses, Pulses};
use crate::ledger::{Ledger, ToWriter};
use crate::nodes::Node;
use crate::repo::Repo;
use crate::site::Site;
use crate::supervisor::Supervisor;
use crate::{Error, Home, HomeLock, Result, Secret, host};

pub enum SettingsSource {
    /// `config.toml` in the home, read again when it changes.
    File,
    Fixed(Box<Settings>),
}

pub struct Options {
    pub home: Home,
    pub lock: HomeLock,
    pub store: Arc<dyn Store>,
    pub settings: SettingsSource,
    /// The `metacore` program, which confines processes and which agents call.
    pub program: PathBuf,
    /// Where agents reach the hub.
    pub url: String,
    /// By name, beside those of the settings.
    pub repos: BTreeMap<String, Arc<dyn Repo>>,
    pub workers: BTreeMap<String, Arc<dyn Worker>>,
    /// In place of the settings' arbiter.
    pub arbiter: Option<Arc<dyn Arbiter>>,
}

/// A running engine. Clones share it. It runs until `stop`.
#[derive(Clone)]
pub struct Engine(Arc<Parts>);

pub struct Parts {
    pub(crate) home: Home,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) secret: Secret,
    pub(crate) site: Site,
    /// None with a store of its own.
    pub(crate) node: Option<Node>,
    pub(crate) supervisor: Supervisor,
    pub(crate) pulses: Pulses,
    pub(crate) pauses: Pauses,
    pub(crate) shutdown: CancellationToken,
    /// When this run began, and where the log ended then.
    pub(crate) started: Timestamp,
    pub(crate) first_head: Head,
    work: TaskTracker,
    runtime: tokio::runtime::Handle,
    lock: parking_lot::Mutex<Option<HomeLock>>,
    pub(crate) writer: mpsc::UnboundedSender<ToWriter>,
}

impl Deref for Engine {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

impl Engine {
    /// An engine that does nothing yet, with its ledger and that ledger's inbox.
    pub(crate) fn assemble(options: Options) -> Result<(Self, Ledger, mpsc::UnboundedReceiver<ToWriter>)> {
        let (home, store) = (options.home.clone(), options.store.clone());
        let site = Site::open(&options)?;
        let ledger = Ledger::load(store.clone())?;
        let (writer, jobs) = mpsc::unbounded_channel();
        let engine = Self(Arc::new(Parts {
            secret: Secret::read_or_create(&home)?,
            node: store.shared().map(|_| Node::of(&home)).transpose()?,
            home,
            store,
            site,
            supervisor: Supervisor::default(),
            pulses: Pulses::default(),
            pauses: Pauses::default(),
            shutdown: CancellationToken::new(),
            started: crate::now(),
            first_head: ledger.head.clone(),
            work: TaskTracker::new(),
            runtime: tokio::runtime::Handle::current(),
            lock: Some(options.lock).into(),
            writer,
        }));
        Ok((engine, ledger, jobs))
    }

    /// Starts the engine, and with it whatever the stored tasks were waiting for.
    pub async fn start(options: Options) -> Result<Self> {
        let (engine, ledger, jobs) = Self::assemble(options)?;
        let ended = if host::is_real() { engine.site.sandbox.end_leftovers().await } else { 0 };
        if ended > 0 {
            tracing::warn!(ended, "ended processes that the last daemon left running");
        }
        metacore_sandbox::remove_untrusted(&engine.home.scratch())?;
        engine.publish(&ledger, &ledger.hub.tasks.values().cloned().collect::<Vec<_>>());
        engine.spawn_duty("notify", Self::notify);
        engine.spawn(engine.clone().keep_checkpoints());
        engine.attend_forges();
        host::thread("ledger", engine.clone().write(ledger, jobs))?;
        if let Some(shared) = engine.store.shared() {
            let (writer, head) = (engine.writer.clone(), engine.supervisor.head.subscribe());
            shared.on_append(Box::new(move |length| {
                if length > head.borrow().seq {
                    _ = writer.send(ToWriter::CatchUp(oneshot::channel().0));
                }
            }));
        }
        if let Err(error) = engine.join().await {
            engine.stop().await;
            return Err(error);
        }
        Ok(engine)
    }

    /// Stops every worker and gate, lets a merge that has begun finish, and closes the ledger.
    /// Turns that were running go on at the next start.
    pub async fn stop(&self) {
        self.shutdown.cancel();
        self.work.close();
        self.work.wait().await;
        self.hand_over().await;
        let (done, stopped) = oneshot::channel();
        if self.writer.send(ToWriter::Stop(done)).is_ok() {
            _ = stopped.await;
            self.checkpoint().await;
        }
        self.lock.lock().take();
    }

    /// Asks whoever owns the engine to `stop` it.
    pub fn begin_stopping(&self, caller: Caller) -> Result<()> {
        caller.may(Action::Operate)?;
        self.shutdown.cancel();
        Ok(())
    }

    pub async fn stopping(&self) {
        self.shutdown.cancelled().await;
    }

    pub fn hub_id(&self) -> String {
        self.secret.hub_id()
    }

    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> tokio::task::JoinHandle<T> {
        self.work.spawn_on(host::task(work), &self.runtime)
    }

    /// Sleeps, unless the engine stops first.
    pub(crate) async fn sleep(&self, length: Duration) -> Result<()> {
        self.shutdown.run_until_cancelled(tokio::time::sleep(length)).await.ok_or_else(Error::stopping)
    }
}
