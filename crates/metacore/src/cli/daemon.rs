//! The daemon's life: one to a home, started on demand, and found again.

use std::fs::OpenOptions;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use metacore_contracts::settings::Settings;
use metacore_core::Fault;
use metacore_engine::{Engine, Error, Home, HomeLock, Options, Result, SettingsSource};
use rustix::process::{Pid, Resource, Rlimit, test_kill_process};
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::args::LogFormat;
use super::listen::Sockets;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// How long a daemon may take to start or to end.
const PATIENCE: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(3);
/// How long replies that are under way get, once the engine has stopped.
const LAST_REPLIES: Duration = Duration::from_secs(2);
/// How long an ended daemon's pid may stay taken. In some containers nothing ever reaps it.
const REAPING: Duration = Duration::from_millis(100);
const HOME_CHECK: Duration = Duration::from_secs(3);
const MAX_LOG_BYTES: u64 = 8 << 20;
const OPEN_FILES: u64 = 65_536;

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

fn description_file(home: &Home) -> PathBuf {
    home.root().join("daemon.json")
}

fn description(home: &Home) -> std::io::Result<Running> {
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

/// An engine, served over HTTP.
pub struct Served {
    pub engine: Engine,
    pub url: String,
    /// Where it listens besides, with TLS or beyond loopback.
    public_url: Option<String>,
    servers: tokio::task::JoinSet<()>,
}

impl Served {
    /// With no `fixed` settings, those of the home.
    pub async fn start(home: &Home, lock: HomeLock, fixed: Option<Settings>) -> Result<Self> {
        let settings = fixed.clone().map_or_else(|| home.settings(), Ok)?;
        let sockets = Sockets::bind(&settings).await?;
        let (url, public_url) = (sockets.local_url()?, sockets.public_url()?);
        let engine = Engine::start(Options {
            home: home.clone(),
            lock,
            store: home.open_chosen_store(&settings)?,
            settings: fixed.map_or(SettingsSource::File, |settings| SettingsSource::Fixed(settings.into())),
            program: std::env::current_exe()?,
            url: url.clone(),
            repos: Default::default(),
            workers: Default::default(),
            arbiter: None,
        })
        .await?;
        let routes = metacore_server::router(engine.clone()).merge(super::mcp::router(engine.clone(), url.clone()));
        let routes =
            metacore_server::up_to_date(routes.merge(metacore_console::router(engine.clone())), engine.clone());
        let routes = metacore_server::behind_the_front_door(routes, &engine, settings.listen);
        let routes = routes.merge(metacore_server::probes(engine.clone()));
        Ok(Self { servers: sockets.serve(&routes, &engine), engine, url, public_url })
    }

    pub async fn stop(self) {
        self.engine.stop().await;
        _ = tokio::time::timeout(LAST_REPLIES, self.servers.join_all()).await;
    }
}

/// Runs the daemon until it is told to stop.
pub async fn serve(detached: bool, format: LogFormat) -> Result<()> {
    if detached {
        // Out of the terminal's session, so that closing it or pressing Ctrl-C there leaves the daemon running.
        _ = rustix::process::setsid();
    }
    let log = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let (registry, kept) = (tracing_subscriber::registry(), Targets::new().with_default(Level::INFO));
    match format {
        LogFormat::Text => registry.with(log).with(kept).init(),
        LogFormat::Json => {
            registry.with(log.json().flatten_event(true)).with(kept.with_target("metacore", Level::DEBUG)).init()
        }
    }
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let started = open().await;
    if detached {
        _ = writeln!(std::io::stdout(), "{}", serde_json::json!(started.as_ref().map(|(.., running)| running)));
    }
    let (home, served, _) = started?;
    tracing::info!(url = served.url, listen = served.public_url, version = VERSION, "started");
    tokio::select! {
        () = served.engine.stopping() => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        // As after a crash, and with no last write: the folder may be another hub's by now.
        () = disowned(&home) => return Err(Error::unavailable(format!("{} was removed", description_file(&home).display()))),
    }
    // From here on a command waits for this daemon to end, and starts the next.
    _ = std::fs::remove_file(description_file(&home));
    served.stop().await;
    tracing::info!("stopped");
    Ok(())
}

/// Returns once no command could find this daemon, or stop it, because its home was removed or replaced.
async fn disowned(home: &Home) {
    let is_found = || match description(home) {
        Ok(running) => running.pid == std::process::id(),
        Err(error) => error.kind() != std::io::ErrorKind::NotFound,
    };
    while is_found() {
        tokio::time::sleep(HOME_CHECK).await;
    }
}

async fn open() -> Result<(Home, Served, Running)> {
    let home = home()?.create()?;
    let lock = home.lock()?.until_exit();
    _ = std::fs::remove_file(description_file(&home));

    // Each running agent needs a few descriptors, and a shell's usual limit is 1,024.
    let Rlimit { current, maximum } = rustix::process::getrlimit(Resource::Nofile);
    let current = current.max(Some(maximum.unwrap_or(OPEN_FILES).min(OPEN_FILES)));
    _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current, maximum });

    let served = Served::start(&home, lock, None).await?;
    let running = Running { url: served.url.clone(), pid: std::process::id(), version: VERSION.into() };
    std::fs::write(description_file(&home), serde_json::json!(running).to_string())?;
    Ok((home, served, running))
}
