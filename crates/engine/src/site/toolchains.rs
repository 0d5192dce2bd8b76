//! The toolchain variables of the shells from which tasks came. They may hold a registry's password, so they stay
//! out of the log, which names them by their digest.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use metacore_core::Digest;
use metacore_sandbox::{Env, toolchain_env};
use parking_lot::Mutex;

use crate::{Error, Home, Result};

const MAX_CACHED: usize = 256;

/// These tie a shell to one project.
const PROJECT_VARIABLES: [&str; 4] = ["VIRTUAL_ENV", "PYTHONPATH", "NODE_PATH", "UV_PROJECT_ENVIRONMENT"];

pub(crate) struct Toolchains {
    home: Home,
    is_shared: bool,
    /// For tasks that came from no shell.
    neutral: Arc<Env>,
    cache: Mutex<HashMap<Digest, Arc<Env>>>,
}

impl Toolchains {
    pub fn new(home: Home, is_shared: bool) -> Self {
        let mut neutral = toolchain_env(super::environment());
        // The daemon was started from some project's shell, which must not leak into other projects.
        if let (Some(venv), Some(path)) = (neutral.get("VIRTUAL_ENV").cloned(), neutral.get_mut("PATH")) {
            *path = path.split(':').filter(|entry| !Path::new(entry).starts_with(&venv)).collect::<Vec<_>>().join(":");
        }
        neutral.retain(|name, _| !PROJECT_VARIABLES.contains(&name.as_str()));
        Self { home, is_shared, neutral: neutral.into(), cache: Mutex::default() }
    }

    /// Keeps those of `variables` that are on the allow-list.
    pub fn keep(&self, variables: Env) -> Result<Option<Digest>> {
        if variables.is_empty() {
            return Ok(None);
        }
        let json = serde_json::to_vec(&toolchain_env(variables)).expect("strings are JSON");
        let digest = Digest::of(&json);
        if !self.home.toolchain(&digest).exists() {
            crate::home::create_once(&self.home.toolchain(&digest), &json)?;
        }
        Ok(Some(digest))
    }

    pub fn get(&self, digest: Option<&Digest>) -> Result<Arc<Env>> {
        let Some(digest) = digest else { return Ok(self.neutral.clone()) };
        let mut cache = self.cache.lock();
        if let Some(env) = cache.get(digest) {
            return Ok(env.clone());
        }
        let path = self.home.toolchain(digest);
        let read = std::fs::read(&path).and_then(|json| Ok(serde_json::from_slice::<Arc<Env>>(&json)?));
        // A shell's paths mean nothing on another node, so there a task has that node's own.
        if self.is_shared && read.as_ref().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound) {
            return Ok(self.neutral.clone());
        }
        let env = read.map_err(|error| Error::invalid(format!("cannot read {}: {error}", path.display())))?;
        if cache.len() == MAX_CACHED {
            cache.clear();
        }
        cache.insert(digest.clone(), env.clone());
        Ok(env)
    }
}
