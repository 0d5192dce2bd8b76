//! The hub's handle on one tree.

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout};

use crate::shim::GRACE;
use crate::spare::Waiting;
use crate::tree::{self, CpuMeter, Identity, KILL_PATIENCE};
use crate::wire::{Channel, Plan, Report};
use crate::{Error, Result};

/// Dropping it ends the tree.
pub struct Process {
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
    /// Not reaped until this is dropped, so its pid is not reused.
    _shim: Child,
    identity: Option<Identity>,
    channel: Channel,
    records: PathBuf,
    /// The shim's last word, or None inside if it was killed before that.
    outcome: Option<Option<Report>>,
    meter: Arc<CpuMeter>,
    cpu: Mutex<Duration>,
}

impl Process {
    pub(crate) async fn start(waiting: Waiting, plan: Plan, meter: Arc<CpuMeter>) -> Result<Self> {
        let Waiting { mut shim, channel, stdin } = waiting;
        let mut process = Self {
            stdin: Some(stdin),
            stdout: shim.stdout.take(),
            stderr: shim.stderr.take(),
            identity: shim.id().and_then(|pid| Identity::of(pid.cast_signed())),
            _shim: shim,
            channel,
            records: plan.records.clone(),
            outcome: None,
            meter,
            cpu: Mutex::default(),
        };
        process.channel.send(&plan).await.map_err(Error::io("instruct the sandbox's own process"))?;
        let program = plan.argv.into_iter().next().unwrap_or_default();
        match process.channel.receive().await {
            Some(Report::Started) => Ok(process),
            Some(Report::NotFound) => Err(Error::NotFound { program }),
            Some(Report::NotStarted { cause }) => Err(Error::Start { program, cause }),
            _ => process.wait().await.and(Err(Error::ShimLost)),
        }
    }

    /// The main program's status, once every other process of the tree is gone too. Cancel-safe.
    pub async fn wait(&mut self) -> Result<ExitStatus> {
        // The shim's own exit is not waited for: taking its mount namespace down can take milliseconds.
        if self.outcome.is_none() {
            self.outcome = Some(self.channel.receive().await);
        }
        match self.outcome {
            Some(Some(Report::Ended { wait_status, cpu })) => {
                *self.cpu.get_mut() = cpu.max(*self.cpu.get_mut());
                Ok(ExitStatus::from_raw(wait_status))
            }
            Some(Some(Report::Survivors)) => Err(Error::Survivors),
            _ => {
                self.end_without_shim().await;
                Err(Error::ShimLost)
            }
        }
    }

    /// Starts what [`end`](Self::end) does, for a caller that goes on reading the output until [`wait`](Self::wait).
    pub fn begin_ending(&self) {
        self.channel.close();
    }

    /// TERM, a short grace, then KILL. Returns when all are gone.
    pub async fn end(&mut self) {
        self.begin_ending();
        if tokio::time::timeout(GRACE * 2 + KILL_PATIENCE, self.wait()).await.is_err() {
            self.end_without_shim().await;
        }
    }

    async fn end_without_shim(&self) {
        let (shims, records) = (Vec::from_iter(self.identity), self.records.clone());
        // It fails only when the runtime is shutting down; the record then waits for the next hub.
        let _ = tokio::task::spawn_blocking(move || tree::end_abandoned(&shims, &records)).await;
    }

    /// Of the whole tree, ended children included. It never falls, and may be a quarter of a second old.
    pub fn cpu_time(&self) -> Duration {
        let mut cpu = self.cpu.lock();
        if let Some(shim) = self.identity.filter(|_| self.outcome.is_none()) {
            *cpu = self.meter.below(shim).max(*cpu);
        }
        *cpu
    }
}
