//! Where things are in the hub's home.

mod lock;
mod store;

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use metacore_contracts::TaskId;
use metacore_core::Digest;

pub use self::lock::HomeLock;

/// The mode bit of folders such as `/tmp`.
const STICKY: u32 = 0o1000;

#[derive(Clone, Debug)]
pub struct Home(PathBuf);

impl Home {
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self(root.into())
    }

    /// Makes the folder, for its owner alone, and gives it its real path.
    pub fn create(&self) -> io::Result<Self> {
        let name = |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", self.0.display()));
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.0).map_err(name)?;
        if self.0.metadata().map_err(name)?.permissions().mode() & STICKY != 0 {
            return Err(name(io::Error::other(
                "a shared folder cannot be the hub's home; set METACORE_HOME to one inside it",
            )));
        }
        std::fs::set_permissions(&self.0, std::fs::Permissions::from_mode(0o700)).map_err(name)?;
        self.0.canonicalize().map(Self)
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    pub fn config(&self) -> PathBuf {
        self.0.join("config.toml")
    }

    pub fn database(&self) -> PathBuf {
        self.0.join("hub.db")
    }

    pub(crate) fn secret(&self) -> PathBuf {
        self.0.join("secret")
    }

    pub(crate) fn checkpoints(&self) -> PathBuf {
        self.0.join("checkpoints")
    }

    pub(crate) fn processes(&self) -> PathBuf {
        self.0.join("processes")
    }

    pub(crate) fn scratch(&self) -> PathBuf {
        self.0.join("scratch")
    }

    pub(crate) fn toolchains(&self) -> PathBuf {
        self.0.join("toolchains")
    }

    pub(crate) fn toolchain(&self, digest: &Digest) -> PathBuf {
        self.toolchains().join(digest.as_str())
    }

    pub(crate) fn repos(&self) -> PathBuf {
        self.0.join("repos")
    }

    pub(crate) fn repo(&self, source: &str) -> PathBuf {
        self.repos().join(&Digest::of(source).as_str()[..12])
    }

    pub(crate) fn tasks(&self) -> PathBuf {
        self.0.join("tasks")
    }

    /// A task's transcript, gate output and agent state.
    pub(crate) fn task(&self, task: TaskId) -> PathBuf {
        self.tasks().join(task.to_string())
    }

    pub(crate) fn transcript(&self, task: TaskId) -> PathBuf {
        self.task(task).join("transcript.jsonl")
    }

    pub(crate) fn gate_log(&self, task: TaskId) -> PathBuf {
        self.task(task).join("gates.log")
    }

    pub(crate) fn agent_state(&self, task: TaskId) -> PathBuf {
        self.task(task).join("agent")
    }
}

/// Writes a private file whole and durably, unless it exists.
pub(crate) fn create_once(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().expect("files in the home have a folder");
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(refused) if refused.error.kind() != io::ErrorKind::AlreadyExists => Err(refused.error),
        _ => File::open(folder)?.sync_all(),
    }
}
