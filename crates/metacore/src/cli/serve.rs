//! The daemon itself: an engine behind its sockets, from its start to its end.

use std::io::Write;
use std::time::Duration;

use metacore_contracts::settings::Settings;
use metacore_engine::{Engine, Error, Home, HomeLock, Options, Result, SettingsSource};
use rustix::process::{Resource, Rlimit};
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::args::program::LogFormat;
use super::daemon::{Running, VERSION, description, description_file, home};
use super::listen::Sockets;

/// How long replies that are under way get, once the engine has stopped.
const LAST_REPLIES: Duration = Duration::from_secs(2);
const HOME_CHECK: Duration = Duration::from_secs(3);
const OPEN_FILES: u64 = 65_536;

/// An engine, served over HTTP.
pub struct Served {
    pub engine: Engine,
    pub url: String,
    /// Where it listens besides, with TLS or beyond loopback.
    outer_url: Option<String>,
    servers: tokio::task::JoinSet<()>,
}

impl Served {
    /// With no `fixed` settings, those of the home.
    pub async fn start(home: &Home, lock: HomeLock, fixed: Option<Settings>) -> Result<Self> {
        let settings = fixed.clone().map_or_else(|| home.settings(), Ok)?;
        let sockets = Sockets::bind(&settings).await?;
        let (url, outer_url) = (sockets.local_url()?, sockets.outer_url()?);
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
        Ok(Self { servers: sockets.serve(&routes, &engine), engine, url, outer_url })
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
    tracing::info!(url = served.url, listen = served.outer_url, version = VERSION, "started");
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
