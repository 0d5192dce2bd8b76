//! Small files in folders that only the hub or the user writes.

use std::ffi::OsStr;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::error::{At, Error, Result};

const POLL: Duration = Duration::from_millis(10);

pub fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// `None` when there is nothing at the path.
pub fn found<T>(result: Result<T, impl Into<io::Error>>) -> io::Result<Option<T>> {
    match result.map_err(Into::into) {
        Err(e) if matches!(e.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        result => result.map(Some),
    }
}

pub fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    found(fs::read(path)).at(path)
}

pub fn remove(path: &Path) -> Result<()> {
    found(fs::remove_file(path)).map(drop).at(path)
}

pub fn write_with_parents(path: &Path, bytes: &[u8]) -> Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| fs::write(path, bytes)).at(path)
}

pub fn sync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).at(path)
}

/// After a crash the file is whole or as it was, and once this returns it is whole.
pub fn write_durably(path: &Path, bytes: &[u8]) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    // Git passes over names with a leading dot, so one left by a crash is not a broken ref.
    let mut file = tempfile::Builder::new().prefix(".tmp").tempfile_in(folder).at(path)?;
    file.write_all(bytes).and_then(|()| file.as_file().sync_all()).at(path)?;
    file.persist(path).at(path)?;
    sync(folder)
}

/// Asks until `attempt` gives something, or `limit` has passed.
pub fn poll<T>(limit: Duration, mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<Option<T>> {
    let deadline = Instant::now() + limit;
    loop {
        match attempt()? {
            None if Instant::now() < deadline => std::thread::sleep(POLL),
            outcome => return Ok(outcome),
        }
    }
}

/// A kernel lock that a child process can inherit. It lasts until both this process and that child
/// have ended, so the next daemon can wait for the child, and no crash leaves it stale.
pub struct Baton(File);

impl Baton {
    pub fn take(path: &Path, patience: Duration) -> Result<Self> {
        let file = File::options().read(true).append(true).create(true).open(path).at(path)?;
        let taken = poll(patience, || match file.try_lock() {
            Ok(()) => Ok(Some(())),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(Error::io(path, cause)),
        })?;
        taken.map(|()| Self(file)).ok_or_else(|| Error::Locked(path.to_owned()))
    }

    /// An empty input for a child, through which it holds the lock too.
    pub fn share(&self) -> io::Result<File> {
        self.0.try_clone()
    }
}

impl Drop for Baton {
    fn drop(&mut self) {
        // Closing is not enough if git left a helper running, such as a shared SSH connection.
        _ = self.0.unlock();
    }
}
