//! One engine to a home.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::PathBuf;

use metacore_core::Fault;
use parking_lot::Mutex;
use rustix::fs::FlockOperation;
use rustix::io::Errno;
use rustix::process::{Flock, FlockType};

use super::Home;
use crate::Error;

const LOCK: &str = "hub.lock";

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

impl Home {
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
}
