//! The operator's machine: its settings, and the repos, workers and arbiter that they name.

use std::collections::{BTreeMap, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use metacore_arbiters::{Arbiter, ModelArbiter};
use metacore_contracts::document::Problem;
use metacore_contracts::settings::{AllowedHost, ArbiterKind, EXTERNAL, RepoSettings, Settings, WorkerSettings};
use metacore_contracts::{Timestamp, text};
use metacore_core::command::{Context, Reviewer};
use metacore_sandbox::{Env, Redactor, Sandbox};
use metacore_workers::Worker;
use metacore_workers::remote::Remote;
use parking_lot::{Mutex, RwLock};
use tokio::sync::{OnceCell, Semaphore};

use crate::forge::Forges;
use crate::repo::{GitRepo, Repo};
use crate::toolchains::Toolchains;
use crate::{Error, Home, Options, Result, SettingsSource};

pub(crate) fn environment() -> impl Iterator<Item = (String, String)> {
    let variables = crate::host::is_real().then(std::env::vars_os).into_iter().flatten();
    variables.filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
}

type OpenedOnce = Arc<OnceCell<Arc<dyn Repo>>>;
/// A remote worker, with the settings from which it was made.
type Connected = (WorkerSettings, Vec<AllowedHost>, Arc<dyn Remote>);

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

#[derive(Clone)]
struct Loaded {
    settings: Arc<Settings>,
    redactor: Redactor,
    stamp: Stamp,
}

/// Changes whenever the file does.
type Stamp = Option<(u64, u64, i64, i64)>;

fn stamp(file: &Path) -> Stamp {
    file.metadata().ok().map(|found| (found.ino(), found.len(), found.ctime(), found.ctime_nsec()))
}

impl Home {
    /// The operator's settings. With no file, the defaults.
    pub fn settings(&self) -> Result<Settings> {
        let file = self.config().display().to_string();
        let bytes = match std::fs::read(self.config()) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Vec::new(),
            read => read.map_err(|error| Error::invalid(format!("cannot read {file}: {error}")))?,
        };
        let mut settings = Settings::read(&file, Problem::text(&file, &bytes)?)?;
        for repo in settings.repos.values_mut() {
            repo.source = crate::repo::identify(&repo.source).unwrap_or_else(|_| repo.source.clone());
        }
        Ok(settings)
    }
}

impl Loaded {
    fn new(settings: Settings, stamp: Stamp) -> Self {
        let named = settings.workers.values().flat_map(|worker| worker.env.iter().chain(&worker.remote.api_key_env));
        let named = named.chain(&settings.arbiter.api_key_env).chain(&settings.notify.secret_env);
        let forges = settings.repos.values().map(|repo| &repo.forge);
        let named = named.chain(forges.flat_map(|forge| forge.token_env.iter().chain(&forge.webhook_secret_env)));
        let secrets =
            named.filter_map(|name| std::env::var(name).ok()).chain(metacore_sandbox::secrets_in(environment()));
        Self { redactor: Redactor::new(secrets), settings: settings.into(), stamp }
    }
}

impl Site {
    pub fn open(options: &Options) -> Result<Self> {
        let Options { home, settings, program, url, repos, workers, arbiter, .. } = options;
        let is_file = matches!(settings, SettingsSource::File);
        let loaded = match (stamp(&home.config()), settings) {
            (stamp, SettingsSource::File) => Loaded::new(home.settings()?, stamp),
            (_, SettingsSource::Fixed(settings)) => Loaded::new(Settings::clone(settings), None),
        };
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

    /// The last settings that could be read.
    pub fn settings(&self) -> Arc<Settings> {
        self.loaded.read().settings.clone()
    }

    /// The settings as the file has them now. New work does not start on settings that the operator has replaced.
    pub fn refresh(&self) -> Result<Arc<Settings>> {
        let Some(first) = &self.first_read else { return Ok(self.settings()) };
        let stamp = stamp(&self.home.config());
        if stamp != self.loaded.read().stamp {
            let settings = self.home.settings()?;
            if let Some(key) = self.needs_a_restart(first, &settings) {
                let changed = format!("`{key}` in {} has changed since the hub started", self.home.config().display());
                return Err(Error::new(metacore_core::Fault::Conflict, changed)
                    .hint("run `metacore stop`, then this again; running turns go on by themselves"));
            }
            *self.loaded.write() = Loaded::new(settings, stamp);
            self.keep_secret(self.forges.secrets());
            self.reloaded.send_replace(());
        }
        Ok(self.settings())
    }

    fn needs_a_restart(&self, old: &Settings, new: &Settings) -> Option<&'static str> {
        let last = self.settings();
        let checkouts = |settings: &Settings, source: &str| {
            let repo = repo_settings(settings, source).cloned().unwrap_or_default();
            (
                crate::repo::merge_mode(source, repo.merge),
                repo.copy,
                Some(repo.source).filter(|own| !own.is_empty() && own != source),
            )
        };
        let repo_differs = self.repos.lock().keys().any(|source| checkouts(&last, source) != checkouts(new, source));
        let differences = [
            (old.listen != new.listen, "listen"),
            (old.public_url != new.public_url, "public_url"),
            (old.store != new.store, "store"),
            (old.tls != new.tls, "tls"),
            (old.sandbox != new.sandbox, "sandbox"),
            (old.limits.agents != new.limits.agents, "limits.agents"),
            (old.limits.gates != new.limits.gates, "limits.gates"),
            (repo_differs, "a repo's merge, copy or password"),
        ];
        differences.into_iter().find(|(differs, _)| *differs).map(|(_, key)| key)
    }

    /// Has `secrets` redacted too, until the settings are read again.
    pub fn keep_secret(&self, secrets: Vec<String>) {
        let mut loaded = self.loaded.write();
        loaded.redactor = loaded.redactor.with(secrets);
    }

    pub fn redactor(&self) -> Redactor {
        self.loaded.read().redactor.clone()
    }

    pub fn redact(&self, text: &str) -> String {
        self.loaded.read().redactor.redact(text).into_owned()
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

    pub fn worker_settings(&self, name: &str) -> Result<WorkerSettings> {
        let settings = self.settings();
        settings.workers.get(name).cloned().or_else(|| metacore_workers::built_in(name)).ok_or_else(|| {
            let own = settings.workers.keys().chain(self.embedded_workers.keys()).map(String::as_str);
            let known = own.chain(metacore_workers::BUILT_IN).chain([EXTERNAL]);
            Error::invalid(format!("there is no worker `{}`", text::clip(name, 80))).hint(text::suggest(name, known))
        })
    }

    pub fn worker(&self, name: &str) -> Result<Arc<dyn Worker>> {
        self.keep_forge_secrets_from(name)?;
        match self.embedded_workers.get(name) {
            Some(worker) => Ok(worker.clone()),
            None => Ok(metacore_workers::from_settings(&self.worker_settings(name)?, self.sandbox.clone())),
        }
    }

    /// Whether the worker's turns are taken on another machine.
    pub fn is_remote(&self, name: &str) -> bool {
        let is_so_set = self.settings().workers.get(name).is_some_and(|worker| worker.kind.is_remote());
        is_so_set && !self.embedded_workers.contains_key(name)
    }

    /// A remote worker. All its turns share one, and so its connections, until its settings change.
    pub fn remote(&self, name: &str) -> Result<Arc<dyn Remote>> {
        let (own, settings, mut remotes) = (self.worker_settings(name)?, self.settings(), self.remotes.lock());
        let allowed = &settings.a2a.allow_hosts;
        if let Some((.., remote)) = remotes.get(name).filter(|known| (&known.0, &known.1) == (&own, allowed)) {
            return Ok(remote.clone());
        }
        let remote = metacore_workers::remote::from_settings(&own, allowed).map_err(Error::invalid)?;
        remotes.insert(name.to_owned(), (own, allowed.clone(), remote.clone()));
        Ok(remote)
    }

    /// The worker for a task that names none: the only one that is configured, else the first agent program on `PATH`.
    pub fn default_worker(&self, toolchain: &Env) -> Result<String> {
        let settings = self.settings();
        let own: Vec<&String> = settings.workers.keys().chain(self.embedded_workers.keys()).collect();
        match (own.as_slice(), metacore_workers::installed(toolchain.get("PATH").map_or("", String::as_str)).first()) {
            ([only], _) => Ok((*only).clone()),
            (_, Some(installed)) => Ok((*installed).to_owned()),
            ([], None) => Err(Error::invalid("no agent program is on PATH").hint(format!(
                "install Claude Code, Codex or Gemini CLI, or add a [workers.NAME] to {}",
                self.home.config().display()
            ))),
            (_, None) => Err(Error::invalid("several workers are configured")
                .hint(format!("choose one with --worker: {}", text::list(own, 20)))),
        }
    }

    pub fn arbiter(&self, toolchain: &Env) -> Result<Arc<dyn Arbiter>> {
        match &self.embedded_arbiter {
            Some(arbiter) => Ok(arbiter.clone()),
            None => Ok(Arc::new(self.model(toolchain)?)),
        }
    }

    /// The settings' model. Where they name none, the default agent program answers.
    pub fn model(&self, toolchain: &Env) -> Result<ModelArbiter> {
        let arbiter = &self.settings().arbiter;
        if matches!(arbiter.kind, ArbiterKind::Gemini | ArbiterKind::Anthropic | ArbiterKind::Openai) {
            return ModelArbiter::from_settings(arbiter, |name| std::env::var(name).ok()).map_err(Error::invalid);
        }
        let worker = self.worker(&arbiter.worker.clone().map_or_else(|| self.default_worker(toolchain), Ok)?)?;
        Ok(ModelArbiter::through_agent(
            worker,
            arbiter.model.clone(),
            self.home.scratch(),
            toolchain.clone(),
            self.program.clone(),
        ))
    }
}

pub(crate) fn repo_settings<'a>(settings: &'a Settings, source: &str) -> Option<&'a RepoSettings> {
    settings.repos.values().find(|repo| crate::repo::public(&repo.source) == source)
}
