//! What callers say about the machine and about each tree.

use std::path::{Path, PathBuf};

use crate::Env;

#[derive(Clone, Debug)]
pub struct Options {
    /// A program that calls [`shim_main`](crate::shim_main) when its first argument is [`SHIM_ARG`](crate::SHIM_ARG).
    pub shim: PathBuf,
    /// When false nothing is confined, but trees are still owned and their environment is still private.
    pub enabled: bool,
    /// Hidden, other than what a launch grants inside it.
    pub hub_home: PathBuf,
    pub user_home: Option<PathBuf>,
    /// The hub's secrets outside its home.
    pub hide: Vec<PathBuf>,
    /// The operator's further paths. `~` is the user's home.
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// A folder for the pid and start time of each running tree.
    pub records: PathBuf,
}

impl Options {
    /// One of the operator's paths, with `~` spelled out.
    pub(crate) fn expand(&self, path: &Path) -> Option<PathBuf> {
        match path.strip_prefix("~") {
            Ok(rest) => Some(self.user_home.as_ref()?.join(rest)),
            Err(_) => Some(path.to_owned()),
        }
    }
}

#[derive(Clone)]
pub struct Launch {
    /// Other processes can read it, so it must hold no secret.
    pub argv: Vec<String>,
    pub confinement: Confinement,
}

/// All paths are absolute.
#[derive(Clone, Default)]
pub struct Confinement {
    /// Writable.
    pub cwd: PathBuf,
    /// Private and writable, and made if it is missing. Caches and copies of the user's registry settings live here.
    pub home: PathBuf,
    /// Private and writable, and made if it is missing. `TMPDIR` may be a shorter name for it.
    pub tmp: PathBuf,
    /// See [`toolchain_env`](crate::toolchain_env). Search-path entries that the tree cannot read are left out.
    pub toolchain: Env,
    /// Set as given, last.
    pub env: Env,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Neither readable nor writable, other than what is granted inside: the user's repository.
    pub hide: Vec<PathBuf>,
}
