//! The verbs of these tests.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal};
use serde_json::{Value, json};

pub use crate::fakes::adding;
pub use crate::support::OBEDIENT;
use crate::support::{Done, Hub, NO_OP_GATE, PROGRAM, until};

pub const RULES: &str = ".metacore/config.toml";

impl Hub {
    /// A project whose suite always passes, and an obedient agent.
    pub fn plain() -> Self {
        Self::with_rules("")
    }

    pub fn with_rules(rules: &str) -> Self {
        Self::new(&[(RULES, &format!("{NO_OP_GATE}{rules}")), ("notes.txt", "one\n")], OBEDIENT)
    }

    /// Replaces the operator's config with the obedient worker and `sections`.
    pub fn operate(&self, sections: &str) {
        self.configure(&(self.worker("script", OBEDIENT) + sections));
    }

    /// Has the implementer run `commands`, until the task is merged, ended or held.
    #[track_caller]
    pub fn implement(&self, commands: &str, flags: &[&str]) -> Value {
        self.run(&format!("implementer: {commands}"), &["**"], flags)
    }

    /// Submits such a task, and returns its id at once.
    #[track_caller]
    pub fn begin(&self, commands: &str, flags: &[&str]) -> String {
        word(&self.implement(commands, &[flags, &["--detach"]].concat())["id"])
    }

    #[track_caller]
    pub fn external_task(&self, flags: &[&str]) -> String {
        self.begin("done outside", &[flags, &["--worker", "external"]].concat())
    }

    #[track_caller]
    pub fn task(&self, id: &str) -> Value {
        self.json(&["show", id])
    }

    /// The task once it is merged, ended or held.
    #[track_caller]
    pub fn settled(&self, id: &str) -> Value {
        self.json(&["wait", id])[0].take()
    }

    #[track_caller]
    pub fn until_state(&self, id: &str, state: &str) {
        until(|| self.task(id)["state"] == state);
    }

    #[track_caller]
    pub fn until_waiting_for(&self, id: &str, what: &str) {
        until(|| self.task(id)["waiting"].as_str().is_some_and(|waiting| waiting.contains(what)));
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, arguments: &[&str]) -> String {
        let done = self.cli(arguments);
        assert_eq!(done.code, 0, "{arguments:?}: {done:#?}");
        done.stdout
    }

    pub fn event(&self, event: Value) -> Done {
        self.pipe(&["event"], &event.to_string())
    }

    #[track_caller]
    pub fn token(&self, role: &str) -> String {
        word(&self.json(&["token", "create", "--role", role])["token"])
    }

    pub fn with_token(&self, token: &str, arguments: &[&str], stdin: &str) -> Done {
        let mut command = self.command(PROGRAM, arguments);
        command.env("METACORE_TOKEN", token);
        crate::support::finish(command, stdin)
    }

    /// Starts a command, and returns once it has written a line with `sign` to its standard error.
    #[track_caller]
    pub fn spawn_until(&self, arguments: &[&str], sign: &str) -> Child {
        let mut child = self.command(PROGRAM, arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::with_capacity(1, child.stderr.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains(sign)), "{arguments:?} never said {sign}");
        child
    }

    /// Makes the file for which a script awaits.
    pub fn allow(&self, name: &str) {
        std::fs::write(self.out.join(name), "").unwrap();
    }

    /// What scripts have written to a file in `$OUT` so far.
    pub fn noted(&self, name: &str) -> String {
        std::fs::read_to_string(self.out.join(name)).unwrap_or_default()
    }

    /// The first line of that file, once it has one.
    #[track_caller]
    pub fn until_noted(&self, name: &str) -> String {
        until(|| self.noted(name).contains('\n'));
        self.noted(name).lines().next().unwrap().to_owned()
    }

    #[track_caller]
    pub fn daemon(&self) -> Pid {
        pid(&self.json(&["status"])["pid"].to_string())
    }

    /// Kills the daemon as a power cut would.
    #[track_caller]
    pub fn crash(&self) {
        let daemon = self.daemon();
        signal(daemon, Signal::KILL);
        until(|| !is_running(daemon));
    }

    /// The tasks in the history of `main`, oldest first.
    pub fn merged_tasks(&self) -> Vec<String> {
        let trailers = self.git(&["log", "--reverse", "--format=%(trailers:key=Metacore-Task,valueonly)", "main"]);
        trailers.split_whitespace().map(str::to_owned).collect()
    }

    /// The log's events, oldest first.
    pub fn events(&self) -> Vec<Value> {
        let entry = |row: &str| parse(&word(&parse(row)["entry"]));
        self.ok(&["audit", "export"]).lines().map(|row| entry(row)["event"].take()).collect()
    }
}

impl Done {
    /// The command was refused, and its message has each of `causes`.
    #[track_caller]
    pub fn refused(&self, causes: &[&str]) {
        assert_eq!(self.code, 1, "{self:#?}");
        assert_says(&self.stderr, causes);
    }

    #[track_caller]
    pub fn accepted(&self) {
        assert_eq!(self.code, 0, "{self:#?}");
    }
}

impl From<Child> for Done {
    fn from(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code().unwrap_or(-1), stdout, stderr }
    }
}

#[track_caller]
pub fn assert_says(said: &str, parts: &[&str]) {
    for part in parts {
        assert!(said.contains(part), "{part:?} is missing from:\n{said}");
    }
}

#[track_caller]
pub fn word(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value:#} is no string")).to_owned()
}

#[track_caller]
pub fn parse(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_else(|error| panic!("{error}: {json}"))
}

/// The field `name` of each item of a list.
#[track_caller]
pub fn each(list: &Value, name: &str) -> Vec<Value> {
    list.as_array().unwrap_or_else(|| panic!("{list:#} is no list")).iter().map(|item| item[name].clone()).collect()
}

/// A `patch_ready` that claims green tests, with the fields of `work`.
pub fn patch_ready(task: &str, mut work: Value) -> Value {
    (work["type"], work["task_id"]) = (json!("patch_ready"), json!(task));
    (work["diff_files"], work["tests"]) = (json!([]), json!({"passed": 1, "failed": 0}));
    work
}

/// Writes a shell script that can be run by its path.
pub fn install(path: &Path, script: &str) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, format!("#!/bin/sh\n{script}\n")).unwrap();
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
}

#[track_caller]
pub fn pid(number: &str) -> Pid {
    Pid::from_raw(number.parse().unwrap()).unwrap()
}

pub fn signal(process: Pid, signal: Signal) {
    rustix::process::kill_process(process, signal).unwrap();
}

/// A process that only waits to be reaped does not run.
pub fn is_running(process: Pid) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.as_raw_pid())).unwrap_or_default();
    rustix::process::test_kill_process(process).is_ok()
        && !(status.contains("State:\tZ") && status.contains("Threads:\t1\n"))
}
