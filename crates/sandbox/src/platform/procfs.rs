//! What Linux tells about processes.

use std::fs::{self, File};
use std::io::Read;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::process::{Pid, Signal};

use crate::tree::{Entry, Identity};

/// A program that can still be started after its file has been replaced or removed.
pub struct Executable {
    path: PathBuf,
    _open: Option<File>,
}

impl Executable {
    pub fn hold(path: &Path) -> Self {
        match File::open(path) {
            Ok(file) => Self { path: format!("/proc/self/fd/{}", file.as_raw_fd()).into(), _open: Some(file) },
            Err(_) => Self { path: path.to_owned(), _open: None },
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

/// A shim adopts every orphan here, so nothing strays from among its descendants.
pub fn strays_remain(_: Pid) -> bool {
    false
}

pub fn signal_strays(_: Pid, _: Signal) {}

/// The fields are numbered as in proc_pid_stat(5).
pub fn process(pid: i32) -> Option<Entry> {
    let mut line = [0; 1024];
    let length = File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut line).ok()?;
    // The second field is a name of the process's own choosing, in brackets.
    let after_name = line[..length].rsplit(|byte| *byte == b')').next()?;
    let fields: Vec<&str> = str::from_utf8(after_name).ok()?.split_ascii_whitespace().take(20).collect();
    let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
    let time = |user, system| {
        Some(Duration::from_millis((number(user)? + number(system)?) * 1000 / rustix::param::clock_ticks_per_second()))
    };
    Some(Entry {
        identity: Identity { pid, started: number(22)? },
        parent: number(4)?.try_into().ok()?,
        // A process whose first thread has ended shows as a zombie while the others run.
        zombie: fields.first() == Some(&"Z") && number(20)? <= 1,
        own_cpu: time(14, 15)?,
        children_cpu: time(16, 17)?,
    })
}

pub fn processes() -> impl Iterator<Item = Entry> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| process(entry.file_name().to_str()?.parse().ok()?))
}

pub fn variable_of(pid: i32, name: &str) -> Option<String> {
    let variables = fs::read(format!("/proc/{pid}/environ")).ok()?;
    let value = variables.split(|byte| *byte == 0).find_map(|it| it.strip_prefix(name.as_bytes())?.strip_prefix(b"="));
    String::from_utf8(value?.to_vec()).ok()
}

/// Start times count from boot, so they identify a process only together with this.
pub fn boot_id() -> Vec<u8> {
    fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}
