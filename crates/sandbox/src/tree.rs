//! Finds the processes of a tree, and keeps the records by which a later hub finds them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fmt, fs, io};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal};

use crate::platform;

/// Holds the [`Identity`] of a tree's shim, so that orphans can still be told once the shim is killed.
pub const TREE_VARIABLE: &str = "METACORE_TREE";
/// How long killed processes get to go. One that is stuck in the kernel may never.
pub const KILL_PATIENCE: Duration = Duration::from_secs(10);
pub const KILL_INTERVAL: Duration = Duration::from_millis(5);
/// One reading of the process table serves every tree for this long.
const TABLE_AGE: Duration = Duration::from_millis(250);

/// A process. A pid alone is not one, since pids are reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    pub pid: i32,
    pub started: u64,
}

#[derive(Clone, Copy)]
pub struct Entry {
    pub identity: Identity,
    pub parent: i32,
    pub zombie: bool,
    pub own_cpu: Duration,
    /// Of the children that it has waited for.
    pub children_cpu: Duration,
}

impl Identity {
    pub fn of(pid: i32) -> Option<Self> {
        platform::process(pid).map(|entry| entry.identity)
    }

    fn parse(text: &str) -> Option<Self> {
        let (pid, started) = text.split_once('.')?;
        Some(Self { pid: pid.parse().ok()?, started: started.parse().ok()? })
    }

    pub fn signal(self, signal: Signal) {
        if let Some(pid) = Pid::from_raw(self.pid).filter(|_| Self::of(self.pid) == Some(self)) {
            // It may have ended since.
            let _ = rustix::process::kill_process(pid, signal);
        }
    }

    pub fn record_in(self, records: &Path) -> PathBuf {
        records.join(self.to_string())
    }

    /// Not synced: no process outlives the machine's power.
    pub fn record(self, records: &Path) -> io::Result<()> {
        fs::write(self.record_in(records), platform::boot_id())
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.pid, self.started)
    }
}

/// All processes, by parent.
pub struct Table(HashMap<i32, Vec<Entry>>);

impl Table {
    pub fn read() -> Self {
        let mut children = HashMap::<_, Vec<_>>::new();
        for entry in platform::processes() {
            children.entry(entry.parent).or_default().push(entry);
        }
        Self(children)
    }

    pub fn descendants(&self, root: i32) -> Vec<Entry> {
        let children = |pid| self.0.get(&pid).into_iter().flatten().filter(|entry| entry.identity.pid != root);
        let mut found: Vec<Entry> = children(root).copied().collect();
        let mut next = 0;
        while let Some(entry) = found.get(next) {
            found.extend(children(entry.identity.pid));
            next += 1;
        }
        found
    }
}

/// Measures trees, at a cost that does not grow with how many ask.
#[derive(Default)]
pub struct CpuMeter(Mutex<Option<(Instant, Table)>>);

impl CpuMeter {
    /// The shim's own work is not the tree's.
    pub fn below(&self, shim: Identity) -> Duration {
        let mut cached = self.0.lock();
        cached.take_if(|(read_at, _)| read_at.elapsed() > TABLE_AGE);
        let (_, table) = cached.get_or_insert_with(|| (Instant::now(), Table::read()));
        let siblings = table.0.get(&std::process::id().cast_signed());
        let Some(root) = siblings.into_iter().flatten().find(|entry| entry.identity == shim) else {
            return Duration::ZERO;
        };
        let below = table.descendants(shim.pid);
        root.children_cpu + below.iter().map(|entry| entry.own_cpu + entry.children_cpu).sum::<Duration>()
    }
}

/// Ends the trees recorded by an earlier hub, and counts those that still ran.
pub fn end_recorded(records: &Path) -> usize {
    let recorded = fs::read_dir(records).into_iter().flatten().flatten();
    let shims = recorded.filter_map(|file| Identity::parse(file.file_name().to_str()?));
    let ours = |shim: &Identity| {
        platform::process(shim.pid)
            .is_some_and(|it| it.identity == *shim && it.parent == std::process::id().cast_signed())
    };
    end_abandoned(&shims.filter(|shim| !ours(shim)).collect::<Vec<_>>(), records)
}

/// Kills what is left of these shims' trees, and counts the trees of which something was.
pub fn end_abandoned(shims: &[Identity], records: &Path) -> usize {
    let this_boot = |shim: &Identity| fs::read(shim.record_in(records)).is_ok_and(|id| id == platform::boot_id());
    let recorded: Vec<Identity> = shims.iter().copied().filter(this_boot).collect();
    let mut running = Vec::new();
    let deadline = Instant::now() + KILL_PATIENCE;
    while !recorded.is_empty() && Instant::now() < deadline {
        let table = Table::read();
        let mut found = false;
        for entry in table.0.values().flatten().filter(|entry| !entry.zombie) {
            let marked = || Identity::parse(&platform::variable_of(entry.identity.pid, TREE_VARIABLE)?);
            let is_shim = recorded.contains(&entry.identity);
            let shim = if is_shim { Some(entry.identity) } else { marked() };
            let Some(shim) = shim.filter(|shim| recorded.contains(shim)) else { continue };
            let below: Vec<_> = table.descendants(entry.identity.pid).into_iter().filter(|it| !it.zombie).collect();
            below.iter().for_each(|entry| entry.identity.signal(Signal::KILL));
            // A shim goes last: until then it adopts whatever its tree forks meanwhile.
            if !is_shim || below.is_empty() {
                entry.identity.signal(Signal::KILL);
            }
            found = true;
            if !running.contains(&shim) {
                running.push(shim);
            }
        }
        if !found {
            break;
        }
        std::thread::sleep(KILL_INTERVAL);
    }
    for shim in shims {
        // A shim that ended by itself has removed its record.
        let _ = fs::remove_file(shim.record_in(records));
    }
    running.len()
}
