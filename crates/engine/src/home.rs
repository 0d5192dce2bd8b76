//! Where things are in the hub's home.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use metacore_contracts::TaskId;
use metacore_core::{Digest, Fault};
use metacore_store::{Sqlite, Store};
use parking_lot::Mutex;
use rustix::fs::FlockOperation;
use rustix::io::Errno;
use rustix::process::{Flock, FlockType};

use crate::Error;

const LOCK: &str = "hub.lock";
/// The mode bit of folders such as `/tmp`.
const STICKY: u32 = 0o1000;

static HELD: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// Proof that no other engine runs in a home.
pub struct HomeLock {
    path: PathBuf,
    file: Option<File>,
}

impl HomeLock {
    /// Leaves it to the kernel to release the lock, so that whoever waits for the lock has waited for the process.
    #[must_use]
    pub fn until_exit(mut self) -> Self {
        std::mem::forget(self.file.take());
        self
    }
}

impl Drop for HomeLock {
    fn drop(&mut self) {
        let mut held = HELD.lock();
        drop(self.file.take());
        held.remove(&self.path);
    }
}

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

    /// Takes the home for one engine. The kernel releases the lock when its holder ends, however that happens.
    pub fn lock(&self) -> crate::Result<HomeLock> {
        let path = self.0.join(LOCK);
        // The kernel's lock belongs to the process, so it would not keep two engines in one process apart.
        let mut held = HELD.lock();
        let taken = || {
            Error::new(Fault::Conflict, format!("a hub already runs in {}", self.0.display()))
                .hint("`metacore stop` ends it")
        };
        if held.contains(&path) {
            return Err(taken());
        }
        let file = File::options().create(true).write(true).truncate(false).open(&path)?;
        match rustix::fs::fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
            Err(Errno::AGAIN | Errno::ACCESS) => return Err(taken()),
            locked => locked.map_err(io::Error::from)?,
        }
        held.insert(path.clone());
        Ok(HomeLock { path, file: Some(file) })
    }

    /// The other process that holds the lock, or 0 for one that cannot be seen. No stale file can mislead here.
    pub fn owner(&self) -> Option<u32> {
        let file = File::open(self.0.join(LOCK)).ok()?;
        let held = rustix::process::fcntl_getlk(file, &Flock::from(FlockType::WriteLock)).ok()??;
        Some(held.pid.map_or(0, |pid| pid.as_raw_pid().unsigned_abs()))
    }

    pub fn config(&self) -> PathBuf {
        self.0.join("config.toml")
    }

    pub fn database(&self) -> PathBuf {
        self.0.join("hub.db")
    }

    pub fn open_store(&self) -> crate::Result<Arc<dyn Store>> {
        let unusable = |error| Error::unavailable(format!("cannot open {}: {error}", self.database().display()));
        Ok(Arc::new(Sqlite::open(&self.database()).map_err(unusable)?))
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
