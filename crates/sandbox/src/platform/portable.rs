//! Other Unix systems: no confinement, and a tree is its main program's process group.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::{Pid, Signal};

use crate::tree::Entry;
use crate::wire::Plan;

pub struct Executable(PathBuf);

impl Executable {
    pub fn hold(path: &Path) -> Self {
        Self(path.to_owned())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

pub fn prepare(_: &mut Command, plan: &Plan) -> io::Result<()> {
    match plan.access {
        Some(_) => Err(io::Error::other(format!("{} has no Landlock", std::env::consts::OS))),
        None => Ok(()),
    }
}

pub fn strays_remain(group: Pid) -> bool {
    rustix::process::test_kill_process_group(group).is_ok()
}

pub fn signal_strays(group: Pid, signal: Signal) {
    // The group may have ended since.
    let _ = rustix::process::kill_process_group(group, signal);
}

pub fn process(_: i32) -> Option<Entry> {
    None
}

pub fn processes() -> impl Iterator<Item = Entry> {
    std::iter::empty()
}

pub fn variable_of(_: i32, _: &str) -> Option<String> {
    None
}

pub fn boot_id() -> Vec<u8> {
    Vec::new()
}
