//! The daemon as a command sees it: one to a home, started on demand, and found again.

use std::fs::OpenOptions;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use metacore_core::Fault;
use metacore_engine::{Error, Home, Result};
use rustix::process::{Pid, test_kill_process};
use serde::{Deserialize, Serialize};

use super::client::Client;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// How long a daemon may take to start or to end.
const PATIENCE: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(3);
/// How long an ended daemon's pid may stay taken. In some containers nothing ever reaps it.
const REAPING: Duration = Duration::from_millis(100);
const MAX_LOG_BYTES: u64 = 8 << 20;

/// A running daemon, as it describes itself in its home.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Running {
    pub url: String,
    pub pid: u32,
    pub version: String,
}

pub fn home() -> Result<Home> {
    let chosen = std::env::var_os("METACORE_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
    let root = chosen.or_else(|| Some(dirs::data_dir()?.join("metacore")));
    Ok(Home::new(std::path::absolute(
        root.ok_or_else(|| Error::invalid("there is no home folder").hint("set METACORE_HOME"))?,
    )?))
}

/// For a command that works on the home's files, which no token gives a right to.
pub fn own_home(to: &str) -> Result<Home> {
    if std::env::var_os("METACORE_TOKEN").is_some() || Client::named().is_some() {
        return Err(Error::new(Fault::Forbidden, format!("only the operator can {to}, on the hub's own machine"))
            .hint("unset METACORE_TOKEN and METACORE_URL"));
    }
    home()
}

/// The operator's config as it is written. There need be none.
pub fn config_text(home: &Home) -> Result<String> {
    Ok(if home.config().exists() { std::fs::read_to_string(home.config())? } else { String::new() })
}

pub fn description_file(home: &Home) -> PathBuf {
    home.root().join("daemon.json")
}

pub fn description(home: &Home) -> std::io::Result<Running> {
    Ok(serde_json::from_slice(&std::fs::read(description_file(home))?)?)
}

fn log_file(home: &Home) -> PathBuf {
    home.root().join("daemon.log")
}

/// The home's daemon, if one runs. One that is still starting is waited for.
pub async fn find(home: &Home) -> Result<Option<Running>> {
    let began = Instant::now();
    while let Some(pid) = home.owner() {
        if let Some(running) = description(home).ok().filter(|running| running.pid == pid || pid == 0) {
            return Ok(Some(running));
        } else if began.elapsed() > PATIENCE {
            return Err(stuck(home, pid));
        }
        tokio::time::sleep(POLL).await;
    }
    Ok(None)
}

fn stuck(home: &Home, pid: u32) -> Error {
    Error::unavailable(format!("the daemon (pid {pid}) does not answer"))
        .hint(format!("see {}", log_file(home).display()))
}

pub async fn find_or_start(home: &Home) -> Result<Running> {
    loop {
        if let Some(running) = find(home).await? {
            return Ok(running);
        }
        match start(&home.create()?) {
            // Another command started one at the same moment.
            Err(error) if error.fault == Fault::Conflict => {}
            started => return started,
        }
    }
}

fn start(home: &Home) -> Result<Running> {
    if log_file(home).metadata().is_ok_and(|log| log.len() > MAX_LOG_BYTES) {
        std::fs::rename(log_file(home), log_file(home).with_extension("log.old"))?;
    }
    let log = OpenOptions::new().create(true).append(true).mode(0o600).open(log_file(home))?;
    let mut command = std::process::Command::new(std::env::current_exe()?);
    command
        .args(["serve", "--detached"])
        .current_dir("/")
        .env("METACORE_HOME", home.root())
        .env_remove("METACORE_TOKEN");
    // By default glibc gives each passing thread a heap of its own, and keeps them all.
    command.env("MALLOC_ARENA_MAX", "2");
    // A pipe or a lock that the shell left open would stay so for the daemon's whole life.
    close_fds::set_fds_cloexec_threadsafe(3, &[]);
    let mut daemon = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(log).spawn()?;
    let mut line = String::new();
    BufReader::new(daemon.stdout.take().expect("stdout is piped")).read_line(&mut line)?;
    let died =
        || Error::unavailable("the daemon ended as it started").hint(format!("see {}", log_file(home).display()));
    let started = serde_json::from_str::<Result<Running>>(&line).unwrap_or_else(|_| Err(died()));
    // Reaped if it ends while this command still runs.
    let ended = std::thread::spawn(move || daemon.wait());
    if started.is_err() {
        // It holds the home's lock until it has ended, and the next command may need that.
        _ = ended.join();
    }
    started
}

pub async fn wait_for_end(home: &Home, pid: u32) -> Result<()> {
    let began = Instant::now();
    while home.owner() == Some(pid) {
        if began.elapsed() > PATIENCE {
            return Err(stuck(home, pid));
        }
        tokio::time::sleep(POLL).await;
    }
    let (ended, process) = (Instant::now(), i32::try_from(pid).ok().and_then(Pid::from_raw));
    while ended.elapsed() < REAPING && process.is_some_and(|process| test_kill_process(process).is_ok()) {
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}
