//! One adapter for each kind of agent program.

mod command;

use std::io;

use metacore_contracts::settings::WorkerKind;

use crate::Conversation;
use crate::driver::Dialect;
use crate::stage::Stage;

pub trait Adapter: Send + Sync {
    /// What to run when the settings name nothing.
    fn program(&self) -> Option<&'static str> {
        None
    }

    /// Completes the launch and queues the program's input. It may block.
    fn prepare(&self, stage: &mut Stage, resume: Option<&Conversation>) -> io::Result<Box<dyn Dialect>>;
}

pub fn adapter(kind: WorkerKind) -> io::Result<&'static dyn Adapter> {
    match kind {
        WorkerKind::Command => Ok(&command::Command),
        other => Err(io::Error::other(format!("this build has no adapter for {other:?}"))),
    }
}
