//! A scratch hub and repository, driven through the real program as a user drives them.

#![allow(dead_code, reason = "each test target uses its own part")]

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_metacore");

/// A suite in shell that reports in TAP. Each `tests/*_test.sh` calls `check NAME GOT WANTED`.
pub const SUITE: &str = r#". ./calc.sh
n=0 status=0
check() {
    n=$((n + 1))
    if [ "$2" = "$3" ]; then echo "ok $n - $1"; else echo "not ok $n - $1"; status=1; fi
}
for test in tests/*_test.sh; do . "./$test"; done
echo "1..$n"
exit $status
"#;
pub const TAP_GATE: &str = "[gates.tests]\nrun = \"sh tests/run.sh\"\nreport = \"tap\"\n";
pub const NO_OP_GATE: &str = "[gates.tests]\nrun = \"true\"\n";

/// A project whose `add` subtracts, and whose test says so.
pub const BUGGY: [(&str, &str); 5] = [
    (".metacore/config.toml", TAP_GATE),
    ("calc.sh", "add() { echo $(($1 - $2)); }\n"),
    ("billing.sh", "RATE=1\n"),
    ("tests/run.sh", SUITE),
    ("tests/add_test.sh", "check adds \"$(add 2 3)\" 5\ncheck 'adds zero' \"$(add 2 0)\" 2\n"),
];
pub const FIX: &str = "echo 'add() { echo $(($1 + $2)); }' >calc.sh";

/// An agent that runs the last line of its prompt of the form `AGENT: COMMANDS`, so a rework can replace the task's.
pub const OBEDIENT: &str = r#"await() { until [ -e "$OUT/$1" ]; do sleep 0.02; done; }
hand_off() { printf '%s\n' "$@" >"$METACORE_HANDOFF"; }
eval "$(sed -n "s/^[> ]*$METACORE_AGENT: //p" "$PROMPT" | tail -n 1)""#;

pub struct Hub {
    pub root: tempfile::TempDir,
    pub repo: PathBuf,
    /// `METACORE_HOME`.
    pub home: PathBuf,
    /// The user's `HOME`.
    pub user: PathBuf,
    /// Agents and gates may write here. Scripted agents know it as `$OUT`.
    pub out: PathBuf,
    /// The whole environment of every command.
    pub env: BTreeMap<String, String>,
}

#[derive(Debug)]
pub struct Done {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Done {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

impl Hub {
    /// A repository on `main` with no commit yet, and a hub with no worker.
    pub fn empty() -> Self {
        let root = tempfile::tempdir().unwrap();
        let [repo, home, user, out] =
            ["repo", "hub", "user", "out"].map(|name| root.path().canonicalize().unwrap().join(name));
        [&repo, &home, &user, &out].into_iter().for_each(|folder| std::fs::create_dir(folder).unwrap());
        let env = [("PATH", std::env::var("PATH").unwrap()), ("HOME", text(&user)), ("METACORE_HOME", text(&home))];
        let hub = Self { env: env.map(|(name, value)| (name.to_owned(), value)).into(), root, repo, home, user, out };
        hub.configure("");
        hub.git(&["init", "--quiet", "--initial-branch=main"]);
        hub.git(&["config", "user.name", "Test"]);
        hub.git(&["config", "user.email", "test@example.com"]);
        hub
    }

    /// `files` are committed, and `agent` is the shell script of the hub's only worker.
    pub fn new(files: &[(&str, &str)], agent: &str) -> Self {
        let hub = Self::empty();
        hub.configure(&hub.worker("script", agent));
        hub.commit(files);
        hub
    }

    /// Replaces the operator's config with one that has `sections` too.
    pub fn configure(&self, sections: &str) {
        let base = format!("listen = \"127.0.0.1:0\"\n[sandbox]\nwrite = [{:?}]\n", self.out);
        std::fs::write(self.home.join("config.toml"), base + sections).unwrap();
    }

    /// The section of a worker that runs `script`, with its prompt saved as `$PROMPT`.
    pub fn worker(&self, name: &str, script: &str) -> String {
        let prelude =
            format!("OUT='{}'; PROMPT=\"$OUT/prompt.$METACORE_DISPATCH\"; cat >\"$PROMPT\"\n", self.out.display());
        format!("[workers.{name}]\nkind = \"command\"\nrun = {}\n", serde_json::json!(["sh", "-c", prelude + script]))
    }

    pub fn prompt(&self, dispatch: &str) -> String {
        std::fs::read_to_string(self.out.join(format!("prompt.{dispatch}"))).unwrap()
    }

    pub fn write(&self, files: &[(&str, &str)]) {
        for (path, content) in files {
            std::fs::create_dir_all(self.repo.join(path).parent().unwrap()).unwrap();
            std::fs::write(self.repo.join(path), content).unwrap();
        }
    }

    /// Commits `files` and whatever else is in the repository, and returns the commit.
    pub fn commit(&self, files: &[(&str, &str)]) -> String {
        self.write(files);
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--message", "change"]);
        self.git(&["rev-parse", "HEAD"])
    }

    pub fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&self.repo).env_clear().envs(&self.env);
        command
    }

    /// Runs a script that uses `interop/console/browser.mjs`, with the tools in `installed`.
    pub fn browser_script(&self, script: &Path, installed: &Path) -> Command {
        let mut node = self.command("node", &[&text(script)]);
        node.env("METACORE", PROGRAM).env("METACORE_INTEROP", installed).env("OUT", &self.out);
        node
    }

    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        let done = finish(self.command("git", arguments), "");
        assert_eq!(done.code, 0, "{done:#?}");
        done.stdout.trim().to_owned()
    }

    pub fn cli(&self, arguments: &[&str]) -> Done {
        self.pipe(arguments, "")
    }

    pub fn pipe(&self, arguments: &[&str], stdin: &str) -> Done {
        finish(self.command(PROGRAM, arguments), stdin)
    }

    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        self.cli(&[arguments, &["--json"]].concat()).json()
    }

    /// Runs a task that may change `files`, until it is merged, ended or held.
    #[track_caller]
    pub fn run(&self, prompt: &str, files: &[&str], flags: &[&str]) -> Value {
        let files = files.iter().flat_map(|entry| ["--files", entry]);
        self.json(&["run", prompt].into_iter().chain(files).chain(flags.iter().copied()).collect::<Vec<_>>())
    }
}

impl Drop for Hub {
    fn drop(&mut self) {
        self.env.remove("METACORE_TOKEN");
        _ = self.command(PROGRAM, &["stop"]).current_dir("/").output();
    }
}

pub fn finish(mut command: Command, stdin: &str) -> Done {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // A command may end without reading it.
    _ = child.stdin.take().unwrap().write_all(stdin.as_bytes());
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(String::from_utf8_lossy_owned);
    Done { code: output.status.code().unwrap_or(-1), stdout, stderr }
}

pub fn text(path: &Path) -> String {
    path.to_str().unwrap().to_owned()
}

/// The kind of the task's hold.
#[track_caller]
pub fn held(task: &Value) -> &str {
    task["hold"]["kind"].as_str().unwrap_or_else(|| panic!("the task is not held: {task:#}"))
}

#[track_caller]
pub fn assert_merged(task: &Value) {
    assert_eq!(task["state"], "MERGED", "{task:#}");
}

#[track_caller]
pub fn until(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(120), "the expected change never came");
        std::thread::sleep(Duration::from_millis(20));
    }
}
