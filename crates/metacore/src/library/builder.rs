//! Setting an embedded engine up.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use metacore_arbiters::Arbiter;
use metacore_contracts::rules::Policy;
use metacore_contracts::settings::{ArbiterKind, RepoSettings, Settings};
use metacore_engine::repo::Repo;
use metacore_engine::{Engine, Home, Options, Result, SettingsSource};
use metacore_workers::Worker;

use super::{CoreEngine, MockRepo};

#[derive(Default)]
#[must_use]
pub struct Builder {
    home: Option<PathBuf>,
    program: Option<PathBuf>,
    policy: Option<Policy>,
    sources: BTreeMap<String, String>,
    mocks: BTreeMap<String, Arc<dyn Repo>>,
    workers: BTreeMap<String, Arc<dyn Worker>>,
    arbiter: Option<Arc<dyn Arbiter>>,
}

impl Builder {
    /// The folder for the log and the checkouts. By default a temporary one, so nothing outlives the engine.
    pub fn home(self, home: impl Into<PathBuf>) -> Self {
        Self { home: Some(home.into()), ..self }
    }

    /// The merge policy of every repo, in place of each one's own.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy: Some(policy), ..self }
    }

    pub fn repo(mut self, name: &str, repo: MockRepo) -> Self {
        self.sources.insert(name.to_owned(), name.to_owned());
        self.mocks.insert(name.to_owned(), Arc::new(repo));
        self
    }

    /// A real repository, by its absolute path or its URL. Its gates run in the sandbox, which needs [`Self::program`].
    pub fn git_repo(mut self, name: &str, source: &str) -> Self {
        self.sources.insert(name.to_owned(), source.to_owned());
        self
    }

    /// The `metacore` program, which confines each process. By default the one on `PATH`.
    pub fn program(self, program: impl Into<PathBuf>) -> Self {
        Self { program: Some(program.into()), ..self }
    }

    /// A worker that tasks can name. It runs in this process, outside the sandbox.
    pub fn worker(mut self, name: &str, worker: impl Worker + 'static) -> Self {
        self.workers.insert(name.to_owned(), Arc::new(worker));
        self
    }

    /// Reviews every patch by itself. Without one, each waits for [`CoreEngine::arbitrate`] or an `arbiter_verdict`.
    pub fn arbiter(self, arbiter: impl Arbiter + 'static) -> Self {
        Self { arbiter: Some(Arc::new(arbiter)), ..self }
    }

    /// Starts the engine, and with it whatever the home's tasks were waiting for.
    pub async fn start(self) -> Result<CoreEngine> {
        let (root, scratch) = match self.home {
            Some(home) => (home, None),
            None => tempfile::tempdir().map(|scratch| (scratch.path().to_owned(), Some(scratch)))?,
        };
        let home = Home::new(root).create()?;
        let mut settings = Settings::default();
        settings.arbiter.kind = ArbiterKind::External;
        let rules: serde_json::Map<_, _> =
            self.policy.iter().map(|policy| ("policy".to_owned(), serde_json::json!(policy))).collect();
        for (name, source) in self.sources {
            let source = metacore_engine::repo::identify(&source)?;
            settings.repos.insert(name, RepoSettings { source, rules: rules.clone(), ..RepoSettings::default() });
        }
        let on_path = || metacore_sandbox::find_program("metacore", &std::env::var("PATH").unwrap_or_default());
        let engine = Engine::start(Options {
            lock: home.lock()?,
            store: home.open_store()?,
            home,
            settings: SettingsSource::Fixed(settings.into()),
            program: self.program.or_else(on_path).unwrap_or_else(|| "metacore".into()),
            url: String::new(),
            repos: self.mocks,
            workers: self.workers,
            arbiter: self.arbiter,
        });
        Ok(CoreEngine { engine: engine.await?, runtime: tokio::runtime::Handle::current(), _scratch: scratch })
    }
}
