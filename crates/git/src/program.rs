//! The one way in which the `git` program is run.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use bstr::ByteSlice;
use gix::ObjectId;
use metacore_contracts::text::{printable, tail};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use crate::error::{At, Error, Result};
use crate::files::Baton;

const OLDEST: (u32, u32) = (2, 39);
const DEADLINE: Duration = Duration::from_secs(120);
/// For commands whose work grows with the repository or the network.
pub const LONG_DEADLINE: Duration = Duration::from_secs(900);
/// On SIGTERM git removes its lock files.
const GRACE: Duration = Duration::from_secs(2);
const MAX_OUTPUT: usize = 256 << 20;
const MAX_COMPLAINT: usize = 1 << 20;
const SHOWN_COMPLAINT: usize = 2000;

/// The `GIT_*` variables that describe the user's machine. All others may name some repository.
const INHERITED: [&str; 9] = [
    "GIT_ASKPASS",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_NOSYSTEM",
    "GIT_CONFIG_SYSTEM",
    "GIT_EXEC_PATH",
    "GIT_HTTP_",
    "GIT_PROXY_",
    "GIT_SSH",
    "GIT_SSL_",
];

const VARIABLES: [(&str, &str); 8] = [
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GCM_INTERACTIVE", "never"),
    ("GIT_NO_REPLACE_OBJECTS", "1"),
    ("GIT_GRAFT_FILE", "/dev/null/none"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("GIT_DEFAULT_HASH", "sha1"),
    ("GIT_DEFAULT_REF_FORMAT", "files"),
    ("LANGUAGE", "en"),
];

const SETTINGS: [(&str, &str); 8] = [
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("core.fsync", "objects,reference,derived-metadata,index"),
    ("core.fsyncMethod", "fsync"),
    ("core.safecrlf", "false"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    ("submodule.recurse", "false"),
];

/// A git command with a deadline, no terminal, no hooks and no inherited repository.
pub struct Git {
    command: Command,
    name: String,
    settings: Vec<(OsString, OsString)>,
    input: Option<io::Result<File>>,
    deadline: Duration,
    max_output: usize,
}

pub struct Output {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    /// Whether there was more output than was asked for.
    pub cut: bool,
    name: String,
    complaint: String,
}

impl Git {
    pub fn new(args: &[&str]) -> Self {
        Self::start("git", args[0]).args(args)
    }

    /// A fixed shell script that runs git. Values reach it as arguments.
    pub fn script(name: &str, text: &'static str) -> Self {
        Self::start("/bin/sh", name).args(["-c", text, name])
    }

    fn start(program: &str, name: &str) -> Self {
        let mut command = Command::new(program);
        for (variable, _) in std::env::vars_os() {
            let text = variable.to_string_lossy();
            if text.starts_with("GIT_") && !INHERITED.iter().any(|kept| text.starts_with(kept)) {
                command.env_remove(&variable);
            }
        }
        // Left to itself, ssh opens the terminal to ask about a key or a host.
        command.env("SSH_ASKPASS_REQUIRE", "force");
        command.env("SSH_ASKPASS", std::env::var_os("SSH_ASKPASS").unwrap_or_else(|| "false".into()));
        // In a group of its own, git outlives a signal that is meant for the daemon.
        command.env_remove("GPG_TTY").envs(VARIABLES).current_dir("/").process_group(0);
        let settings = SETTINGS.map(|(key, value)| (key.into(), value.into())).into();
        Self { command, name: name.to_owned(), settings, input: None, deadline: DEADLINE, max_output: MAX_OUTPUT }
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Settings travel in the environment, so that they reach a git that a script starts too.
    pub fn set(mut self, key: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.settings.push((key.into(), value.into()));
        self
    }

    pub fn git_dir(self, dir: &Path) -> Self {
        self.env("GIT_DIR", dir).cwd(dir)
    }

    pub fn work_tree(self, dir: &Path) -> Self {
        self.env("GIT_WORK_TREE", dir).cwd(dir)
    }

    pub fn cwd(mut self, dir: &Path) -> Self {
        self.command.current_dir(dir);
        self
    }

    pub fn input(mut self, bytes: &[u8]) -> Self {
        let fill = |mut file: File| file.write_all(bytes).and_then(|()| file.rewind()).map(|()| file);
        self.input = Some(tempfile::tempfile().and_then(fill));
        self
    }

    /// Takes the place of any input.
    pub fn holding(mut self, baton: &Baton) -> Self {
        self.input = Some(baton.share());
        self
    }

    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.deadline = deadline;
        self
    }

    pub fn max_output(mut self, bytes: usize) -> Self {
        self.max_output = bytes;
        self
    }

    /// The whole output of a command that must succeed.
    pub fn run(self) -> Result<Vec<u8>> {
        let output = self.output()?.success()?;
        if output.cut {
            return Err(Error::Git { command: output.name, cause: "it printed too much".to_owned() });
        }
        Ok(output.stdout)
    }

    /// Runs a command that prints one object id.
    pub fn id(self) -> Result<ObjectId> {
        parse_id(self.run()?.trim_ascii())
    }

    pub fn output(mut self) -> Result<Output> {
        self.command.env("GIT_CONFIG_COUNT", self.settings.len().to_string());
        for (n, (key, value)) in self.settings.iter().enumerate() {
            self.command.env(format!("GIT_CONFIG_KEY_{n}"), key).env(format!("GIT_CONFIG_VALUE_{n}"), value);
        }
        // With pipes, the daemon's death would kill git at its next message, halfway through its work.
        let temp = std::env::temp_dir();
        let (stdout, stderr) = (tempfile::tempfile().at(&temp)?, tempfile::tempfile().at(&temp)?);
        self.command.stdin(self.input.transpose().at(&temp)?.map_or_else(Stdio::null, Stdio::from));
        self.command.stdout(stdout.try_clone().at(&temp)?).stderr(stderr.try_clone().at(&temp)?);

        let mut child = self.command.spawn().map_err(|cause| match self.command.get_current_dir() {
            Some(dir) if !dir.exists() => Error::NotARepository(dir.to_owned()),
            _ => Error::NoGit(cause),
        })?;
        let in_time = wait_or_end(&child, self.deadline);
        let status = child.wait().map_err(Error::NoGit)?;
        if !in_time {
            return Err(Error::TimedOut { command: self.name, limit: self.deadline });
        }
        let mut stdout = read_back(stdout, self.max_output.saturating_add(1)).at(&temp)?;
        let cut = stdout.len() > self.max_output;
        stdout.truncate(self.max_output);
        let complaint = presentable(&read_back(stderr, MAX_COMPLAINT).at(&temp)?);
        Ok(Output { status, stdout, cut, name: self.name, complaint })
    }
}

impl Output {
    pub fn success(self) -> Result<Self> {
        if self.status.success() { Ok(self) } else { Err(self.into_error()) }
    }

    pub fn into_error(self) -> Error {
        let cause = if self.complaint.is_empty() { self.status.to_string() } else { self.complaint };
        Error::Git { command: self.name, cause }
    }
}

pub fn parse_id(hex: &[u8]) -> Result<ObjectId> {
    ObjectId::from_hex(hex).map_err(Error::unreadable)
}

/// Whether the child ended by itself. It is left unreaped, so that its id is still its own when signalled.
fn wait_or_end(child: &Child, deadline: Duration) -> bool {
    let pid = Pid::from_child(child);
    let (running, ended) = mpsc::channel::<()>();
    let ends_within = |limit| ended.recv_timeout(limit) != Err(mpsc::RecvTimeoutError::Timeout);
    std::thread::scope(|scope| {
        scope.spawn(move || {
            _ = rustix::io::retry_on_intr(|| waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT));
            drop(running);
        });
        let in_time = ends_within(deadline);
        if !in_time {
            _ = kill_process_group(pid, Signal::TERM);
            ends_within(GRACE);
            _ = kill_process_group(pid, Signal::KILL);
        }
        in_time
    })
}

fn read_back(mut file: File, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(limit as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Git's words, bounded and without the user name, password or query of any URL.
pub fn presentable(message: &[u8]) -> String {
    let text = message.to_str_lossy();
    let words = text.split_inclusive(char::is_whitespace).map(|word| match word.split_once("://") {
        Some((scheme, rest)) => {
            let rest = rest.rsplit_once('@').map_or(rest, |(_, after)| after);
            let space = &rest[rest.trim_end().len()..];
            let place = rest.trim_end().split('?').next().unwrap_or_default();
            format!("{scheme}://{place}{space}")
        }
        None => word.to_owned(),
    });
    printable(&tail(words.collect::<String>().trim(), SHOWN_COMPLAINT)).into_owned()
}

/// The version of the `git` program, which must be 2.39 or later.
pub fn version() -> Result<String> {
    accept_version(&Git::new(&["version"]).run()?.to_str_lossy())
}

fn accept_version(banner: &str) -> Result<String> {
    let version = banner.split_whitespace().nth(2).unwrap_or(banner).to_owned();
    let mut numbers = version.split('.').map(|part| part.parse::<u32>().unwrap_or(0));
    let found = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
    if found >= OLDEST { Ok(version) } else { Err(Error::OldGit(version)) }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    #[test]
    fn git_before_2_39_is_refused() {
        assert_eq!(accept_version("git version 2.39.5 (Apple Git-154)\n").unwrap(), "2.39.5");
        assert_eq!(accept_version("git version 3.0.0\n").unwrap(), "3.0.0");
        assert_matches!(accept_version("git version 2.9.5\n"), Err(Error::OldGit(_)));
    }

    #[test]
    fn messages_lose_the_credentials_of_urls() {
        let message = b"fatal: https://me:p@ss/w@example.com/a.git?token=abc\nis not there";
        assert_eq!(presentable(message), "fatal: https://example.com/a.git\nis not there");
    }
}
