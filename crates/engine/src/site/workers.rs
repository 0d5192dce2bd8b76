//! The workers and the arbiter that the settings name.

use std::sync::Arc;

use metacore_arbiters::{Arbiter, ModelArbiter};
use metacore_contracts::settings::{AllowedHost, ArbiterKind, EXTERNAL, WorkerSettings};
use metacore_contracts::text;
use metacore_sandbox::Env;
use metacore_workers::Worker;
use metacore_workers::remote::Remote;

use super::Site;
use crate::{Error, Result};

/// A remote worker, with the settings from which it was made.
pub(super) type Connected = (WorkerSettings, Vec<AllowedHost>, Arc<dyn Remote>);

impl Site {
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
