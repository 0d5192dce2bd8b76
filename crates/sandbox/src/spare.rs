//! Starting shims. Loading one is half of what confinement costs, so one is kept waiting for the next launch.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::process::{Child, ChildStdin, Command};

use crate::SHIM_ARG;
use crate::platform::Executable;
use crate::wire::{self, Channel};

/// A shim that has no plan yet. It ends when its channel closes.
pub struct Waiting {
    pub shim: Child,
    pub channel: Channel,
    /// The standard input of the program that it will start.
    pub stdin: ChildStdin,
}

pub struct Shims {
    executable: Executable,
    /// The path under which the shim is installed.
    name: PathBuf,
    spare: Mutex<Option<Waiting>>,
}

impl Shims {
    pub fn new(name: &Path) -> Self {
        Self { executable: Executable::hold(name), name: name.to_owned(), spare: Mutex::default() }
    }

    pub fn take(self: &Arc<Self>) -> io::Result<Waiting> {
        let spare = self.spare.lock().take();
        let alive = spare.and_then(|mut spare| matches!(spare.shim.try_wait(), Ok(None)).then_some(spare));
        let taken = alive.map_or_else(|| self.start(), Ok)?;
        let shims = self.clone();
        tokio::task::spawn_blocking(move || {
            // A launch that finds none starts its own, and reports what goes wrong.
            let mut spare = shims.spare.lock();
            if spare.is_none() {
                *spare = shims.start().ok();
            }
        });
        Ok(taken)
    }

    fn start(&self) -> io::Result<Waiting> {
        let (ours, theirs) = UnixStream::pair()?;
        let (input, feed) = io::pipe()?;
        wire::send_descriptor(&ours, input.as_fd())?;
        let mut command = Command::new(self.executable.path());
        command.arg0(&self.name).arg(SHIM_ARG).env_clear();
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::piped()).stderr(Stdio::piped());
        let stdin = ChildStdin::from_std(OwnedFd::from(feed).into())?;
        Ok(Waiting { shim: command.spawn()?, channel: Channel::new(ours)?, stdin })
    }
}
