//! The operator's machine: its settings, and the repos, workers and arbiter that they name.

mod settings;
mod toolchains;
mod workers;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use metacore_arbiters::Arbiter;
use metacore_contracts::Timestamp;
use metacore_contracts::settings::{ArbiterKind, Settings};
use metacore_core::command::{Context, Reviewer};
use metacore_sandbox::Sandbox;
use metacore_workers::Worker;
use parking_lot::{Mutex, RwLock};
use tokio::sync::{OnceCell, Semaphore};

use self::settings::Loaded;
pub(crate) use self::settings::repo_settings;
use self::toolchains::Toolchains;
use self::workers::Connected;
use crate::forge::Forges;
use crate::repo::{GitRepo, Repo};
use crate::{Error, Home, Options, Result, SettingsSource};

fn environment() -> impl Iterator<Item = (String, String)> {
    let variables = crate::host::is_real().then(std::env::vars_os).into_iter().flatten();
    variables.filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
}

const OPEN_STORE: &str = "PostgreSQL lets the hub's role in with no password, so an agent could write to the store. \
    Give the role a password, ask for it with `scram-sha-256` in pg_hba.conf, and run `metacore stop`";

type OpenedOnce = Arc<OnceCell<Arc<dyn Repo>>>;

pub(crate) struct Site {
    pub home: Home,
    pub program: PathBuf,
    pub url: String,
    pub sandbox: Arc<Sandbox>,
    pub toolchains: Toolchains,
    pub forges: Forges,
    pub agent_slots: Arc<Semaphore>,
    pub gate_slots: Arc<Semaphore>,
    /// Changes whenever the settings are read again.
    pub reloaded: tokio::sync::watch::Sender<()>,
    loaded: RwLock<Loaded>,
    /// The settings that the engine started with, unless they are fixed.
    first_read: Option<Arc<Settings>>,
    repos: Mutex<HashMap<String, OpenedOnce>>,
    remotes: Mutex<HashMap<String, Connected>>,
    embedded_repos: BTreeMap<String, Arc<dyn Repo>>,
    embedded_workers: BTreeMap<String, Arc<dyn Worker>>,
    embedded_arbiter: Option<Arc<dyn Arbiter>>,
}

impl Site {
    pub fn open(options: &Options) -> Result<Self> {
        let Options { home, settings, program, url, repos, workers, arbiter, .. } = options;
        let is_file = matches!(settings, SettingsSource::File);
        let loaded = Loaded::read(home, settings)?;
        let settings = loaded.settings.clone();
        let sandbox = Sandbox::new(metacore_sandbox::Options {
            shim: program.clone(),
            enabled: settings.sandbox.enabled,
            hub_home: home.root().to_owned(),
            user_home: std::env::home_dir(),
            hide: settings.tls.key.iter().cloned().collect(),
            read: settings.sandbox.read.clone(),
            write: settings.sandbox.write.clone(),
            records: home.processes(),
        });
        // An agent can reach the network, so only a password stands between it and the hub's state.
        let is_exposed =
            settings.sandbox.enabled && options.store.shared().is_some_and(|store| store.admits_strangers());
        let sandbox = if is_exposed { sandbox.refusing(OPEN_STORE) } else { sandbox };
        Ok(Self {
            toolchains: Toolchains::new(home.clone(), options.store.shared().is_some()),
            forges: Forges::default(),
            agent_slots: Semaphore::new(settings.limits.agents).into(),
            gate_slots: Semaphore::new(settings.limits.gates).into(),
            sandbox: sandbox.into(),
            reloaded: Default::default(),
            loaded: loaded.into(),
            first_read: is_file.then_some(settings),
            repos: Mutex::default(),
            remotes: Mutex::default(),
            embedded_repos: repos.clone(),
            embedded_workers: workers.clone(),
            embedded_arbiter: arbiter.clone(),
            home: home.clone(),
            program: program.clone(),
            url: url.clone(),
        })
    }

    pub fn context(&self, now: Timestamp) -> Context {
        let settings = self.settings();
        let reviewer = match settings.arbiter.kind {
            _ if self.embedded_arbiter.is_some() => Reviewer::Model,
            ArbiterKind::Rules => Reviewer::Rules,
            ArbiterKind::External => Reviewer::External,
            ArbiterKind::Gemini | ArbiterKind::Anthropic | ArbiterKind::Openai | ArbiterKind::Agent => Reviewer::Model,
        };
        Context {
            now,
            reviewer,
            daily_cost_usd: settings.limits.daily_cost_usd,
            daily_tokens: settings.limits.daily_tokens,
            node: None,
        }
    }

    /// The repo at `source`. The hub makes its own copy the first time.
    pub async fn repo(&self, source: &str) -> Result<Arc<dyn Repo>> {
        if let Some(repo) = self.embedded_repos.get(source) {
            return Ok(repo.clone());
        }
        let cell = self.repos.lock().entry(source.to_owned()).or_default().clone();
        let open = async || Ok::<Arc<dyn Repo>, Error>(Arc::new(GitRepo::open(self, source).await?));
        cell.get_or_try_init(open).await.cloned()
    }
}
