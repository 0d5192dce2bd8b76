//! The operator's settings, read again when their file changes, and the secrets that they name.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use metacore_contracts::document::Problem;
use metacore_contracts::settings::{RepoSettings, Settings};
use metacore_sandbox::Redactor;

use super::{Site, environment};
use crate::{Error, Home, Result, SettingsSource};

pub(super) struct Loaded {
    pub settings: Arc<Settings>,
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
    pub fn read(home: &Home, source: &SettingsSource) -> Result<Self> {
        Ok(match (stamp(&home.config()), source) {
            (stamp, SettingsSource::File) => Self::new(home.settings()?, stamp),
            (_, SettingsSource::Fixed(settings)) => Self::new(Settings::clone(settings), None),
        })
    }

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
}

pub(crate) fn repo_settings<'a>(settings: &'a Settings, source: &str) -> Option<&'a RepoSettings> {
    settings.repos.values().find(|repo| crate::repo::public(&repo.source) == source)
}
