//! The process that stands between the hub and one tree. It starts the program confined, and outlives all of it.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitOptions};
use tokio::signal::unix::{self as signals, SignalKind};
use tokio::time::{Instant, timeout, timeout_at};

use crate::platform;
use crate::tree::{Identity, KILL_INTERVAL, KILL_PATIENCE, TREE_VARIABLE, Table};
use crate::wire::{self, Channel, Plan, Report};

/// The first argument with which the hub starts a shim.
pub const SHIM_ARG: &str = "__confine";

/// The time between TERM and KILL.
pub(crate) const GRACE: Duration = Duration::from_millis(1500);

/// Call it first thing in `main`, before any thread is started.
pub fn shim_main() -> ! {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    match runtime.and_then(|runtime| runtime.block_on(serve())) {
        Ok(()) => std::process::exit(0),
        Err(error) => {
            eprintln!("error: only the hub can start its sandbox ({error})");
            std::process::exit(2)
        }
    }
}

async fn serve() -> io::Result<()> {
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let stdin = wire::receive_descriptor(&socket)?;
    let mut hub = Channel::new(socket)?;
    let plan: Plan = hub.receive().await.ok_or(io::ErrorKind::UnexpectedEof)?;
    let identity = Identity::of(std::process::id().cast_signed());
    let report = match Tree::start(&plan, identity, stdin) {
        Ok(mut tree) => {
            // If the hub has gone, the next read says so.
            let _ = hub.send(&Report::Started).await;
            tree.watch(&mut hub).await;
            tree.end().await
        }
        Err(report) => report,
    };
    if let Some(identity) = identity.filter(|_| !matches!(report, Report::Survivors)) {
        let _ = std::fs::remove_file(identity.record_in(&plan.records));
    }
    let _ = hub.send(&report).await;
    Ok(())
}

struct Tree {
    main: Pid,
    wait_status: Option<i32>,
    child_ended: signals::Signal,
    terminated: signals::Signal,
}

impl Tree {
    fn start(plan: &Plan, identity: Option<Identity>, stdin: OwnedFd) -> Result<Self, Report> {
        let failed = |error: io::Error| Report::NotStarted { cause: error.to_string() };
        let (program, arguments) = plan.argv.split_first().ok_or(Report::NotFound)?;
        let mut command = Command::new(program);
        command.args(arguments).env_clear().envs(&plan.env).current_dir(&plan.cwd).stdin(stdin).process_group(0);
        // With no terminal, a program cannot prompt on the user's, nor be hit by their Ctrl-C.
        rustix::process::setsid().map_err(|error| failed(error.into()))?;
        if let Some(identity) = identity {
            identity.record(&plan.records).map_err(failed)?;
            command.env(TREE_VARIABLE, identity.to_string());
        }
        let child_ended = signals::signal(SignalKind::child()).map_err(failed)?;
        let terminated = signals::signal(SignalKind::terminate()).map_err(failed)?;
        platform::prepare(&mut command, plan).map_err(failed)?;
        match command.spawn() {
            Ok(child) => Ok(Self { main: Pid::from_child(&child), wait_status: None, child_ended, terminated }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(Report::NotFound),
            Err(error) => Err(failed(error)),
        }
    }

    /// Returns when the main program has exited, or the tree is no longer wanted.
    async fn watch(&mut self, hub: &mut Channel) {
        while self.reap() && self.wait_status.is_none() {
            tokio::select! {
                _ = self.child_ended.recv() => {}
                _ = self.terminated.recv() => return,
                _ = hub.receive::<()>() => return,
            }
        }
    }

    /// Whether any child is left. Every orphan becomes one, so with none the whole tree is gone.
    fn reap(&mut self) -> bool {
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.main => {
                    self.wait_status.get_or_insert(status.as_raw());
                }
                Ok(Some(_)) => {}
                Ok(None) => return true,
                Err(_) => return platform::strays_remain(self.main),
            }
        }
    }

    fn signal(&self, signals: &[Signal]) {
        let below = Table::read().descendants(std::process::id().cast_signed());
        for signal in signals {
            below.iter().for_each(|entry| entry.identity.signal(*signal));
            platform::signal_strays(self.main, *signal);
        }
    }

    async fn end(&mut self) -> Report {
        if self.reap() {
            self.signal(&[Signal::TERM, Signal::CONT]);
            let kill_at = Instant::now() + GRACE;
            while self.reap() && Instant::now() < kill_at {
                let _ = timeout_at(kill_at, self.child_ended.recv()).await;
            }
        }
        let give_up_at = Instant::now() + KILL_PATIENCE;
        while self.reap() {
            if Instant::now() > give_up_at {
                return Report::Survivors;
            }
            self.signal(&[Signal::KILL]);
            let _ = timeout(KILL_INTERVAL, self.child_ended.recv()).await;
        }
        let cpu = platform::process(std::process::id().cast_signed()).map_or(Duration::ZERO, |it| it.children_cpu);
        self.wait_status.map_or(Report::Survivors, |wait_status| Report::Ended { wait_status, cpu })
    }
}
