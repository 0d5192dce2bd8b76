//! Several daemons, each with a home of its own, on one PostgreSQL and one remote.

#![allow(dead_code, unused_imports, reason = "the tests and the benchmark each use their own part")]

#[path = "../../../../store/tests/server/mod.rs"]
mod server;

use std::path::PathBuf;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

pub use self::server::{PASSWORD, Server};
use crate::support::{Hub, text, until};

pub struct Cluster {
    /// Its repository is where the remote came from, and its `out` is every agent's `$OUT`.
    pub origin: Hub,
    pub remote: PathBuf,
    pub database: Server,
}

/// A daemon's process.
#[derive(Clone, Copy)]
pub struct Process(Pid);

impl Process {
    /// Starts the hub's daemon, if it is not running.
    pub fn of(hub: &Hub) -> Self {
        until(|| hub.cli(&["queue"]).code == 0);
        Self(Pid::from_raw(hub.json(&["status"])["pid"].as_i64().unwrap() as i32).unwrap())
    }

    pub fn send(self, signal: Signal) {
        kill_process(self.0, signal).unwrap();
    }

    /// It goes on when the result is dropped, so that a failed test leaves nothing frozen.
    pub fn freeze(self) -> impl Drop {
        struct Frozen(Process);
        impl Drop for Frozen {
            fn drop(&mut self) {
                self.0.send(Signal::CONT);
            }
        }
        self.send(Signal::STOP);
        Frozen(self)
    }
}

impl Cluster {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let origin = Hub::new(files, "");
        let remote = origin.user.join("service.git");
        origin.git(&["clone", "--quiet", "--bare", ".", &text(&remote)]);
        Self { origin, remote, database: Server::start() }
    }

    /// A node that is not running yet, whose worker runs `script` with `$NODE` set to `name`.
    pub fn node(&self, name: &str, script: &str) -> Hub {
        let hub = Hub::empty();
        hub.git(&["config", "--global", "user.name", "Test"]);
        hub.git(&["config", "--global", "user.email", "test@example.com"]);
        self.configure(&hub, Some(&self.database.url()), &self.worker(name, script));
        hub
    }

    pub fn worker(&self, name: &str, script: &str) -> String {
        self.origin.worker("script", &format!("NODE={name}\n{script}"))
    }

    pub fn configure(&self, hub: &Hub, store: Option<&str>, sections: &str) {
        let (out, remote) = (&self.origin.out, self.remote.display());
        let store = store.map_or(String::new(), |url| format!("store = \"{url}\"\n"));
        let base = format!("{store}listen = \"127.0.0.1:0\"\n[sandbox]\nwrite = [{out:?}]\n");
        let repo = format!("[repos.service]\nsource = \"file://{remote}\"\ntarget = \"main\"\n");
        std::fs::write(hub.home.join("config.toml"), base + &repo + sections).unwrap();
    }

    pub fn git(&self, arguments: &[&str]) -> String {
        self.origin.git(&[&["-C", &text(&self.remote)], arguments].concat())
    }

    /// The task of each commit on the target that has one, oldest first.
    pub fn merged(&self) -> Vec<String> {
        let trailers = self.git(&["log", "--reverse", "--format=%(trailers:key=Metacore-Task,valueonly)", "main"]);
        trailers.split_whitespace().map(str::to_owned).collect()
    }

    pub fn touch(&self, name: &str) {
        std::fs::write(self.origin.out.join(name), "").unwrap();
    }

    pub fn wait_for(&self, name: &str) {
        until(|| self.origin.out.join(name).exists());
    }
}

/// Submits a task that may change any `.txt` file, and returns its id.
#[track_caller]
pub fn submit(hub: &Hub, prompt: &str, flags: &[&str]) -> String {
    let task = hub.run(prompt, &["*.txt"], &[&["--repo", "service", "--detach"], flags].concat());
    task["id"].as_str().unwrap_or_else(|| panic!("{task}")).to_owned()
}

/// The task once it has ended or is held.
#[track_caller]
pub fn settled(hub: &Hub, task: &str) -> Value {
    hub.json(&["wait", task])[0].clone()
}

#[track_caller]
pub fn assert_verified(hub: &Hub, trailers: usize) {
    let report = hub.json(&["audit", "verify"]);
    assert_eq!((&report["problems"], &report["replayed"]), (&Value::Array(Vec::new()), &true.into()), "{report:#}");
    assert_eq!(report["trailers"], trailers);
}
