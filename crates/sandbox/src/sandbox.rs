//! Turns a launch into a plan for a shim, once it has proved that confinement works.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use tokio::sync::OnceCell;

use crate::access::{Access, resolve};
use crate::environment::base_env;
use crate::policy::{Policy, SHARED_MEMORY};
use crate::spare::Shims;
use crate::tree::{self, CpuMeter};
use crate::wire::{Mounts, Plan};
use crate::{Confinement, Error, Launch, Options, Process, Result, blame, make_dir_untrusted, registries};

/// A socket's path has about 100 bytes, of which programs want up to 60 for names of their own.
const LONGEST_TMPDIR: usize = 40;
const PROBE_PATIENCE: Duration = Duration::from_secs(30);
/// `$1` is a file that must be neither read nor written.
const PROBE: &str = r#"echo inside >file && ! (read -r line <"$1") && ! (echo outside >>"$1")"#;

#[derive(Clone, Copy, PartialEq)]
enum Strength {
    Off,
    Landlock,
    LandlockAndMounts,
}

pub struct Sandbox {
    options: Arc<Options>,
    shims: Arc<Shims>,
    strength: OnceCell<Strength>,
    way_round: Option<&'static str>,
    meter: Arc<CpuMeter>,
}

impl Sandbox {
    pub fn new(options: Options) -> Self {
        let strength = OnceCell::new_with((!options.enabled).then_some(Strength::Off));
        Self {
            shims: Shims::new(&options.shim).into(),
            options: Arc::new(options),
            strength,
            way_round: None,
            meter: Arc::default(),
        }
    }

    /// A sandbox that runs nothing, since a confined program would have the `way_round` it that this describes.
    pub fn refusing(self, way_round: &'static str) -> Self {
        Self { way_round: Some(way_round), ..self }
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Proves that a confined program is refused what it should be. Success is remembered.
    pub async fn probe(&self) -> Result<()> {
        self.strength().await.map(drop)
    }

    /// Ends the trees that an earlier hub left, and counts them.
    pub async fn end_leftovers(&self) -> usize {
        let records = self.options.records.clone();
        tokio::task::spawn_blocking(move || tree::end_recorded(&records)).await.unwrap_or(0)
    }

    /// Starts the program with all three standard streams piped.
    pub async fn spawn(&self, launch: Launch) -> Result<Process> {
        self.start(launch, self.strength().await?).await
    }

    /// When a failure's output shows something that the sandbox denies: a sentence that names it and the setting.
    pub fn blame(&self, launch: &Launch, output: &str) -> Option<String> {
        let policy = self.options.enabled.then(|| Policy::new(&self.options, &launch.confinement));
        policy.and_then(|policy| blame::denied_path(&policy, output)).or_else(|| {
            blame::withheld_login(&registries::copies(&self.options, &launch.confinement.toolchain), output)
        })
    }

    async fn start(&self, launch: Launch, strength: Strength) -> Result<Process> {
        let options = self.options.clone();
        let planned = tokio::task::spawn_blocking(move || plan(&options, launch, strength)).await;
        let plan = planned.map_err(io::Error::other).flatten().map_err(Error::io("prepare the sandbox's folders"))?;
        let shim = self.shims.take().map_err(Error::io("start the sandbox's own process"))?;
        Process::start(shim, plan, self.meter.clone()).await
    }

    async fn strength(&self) -> Result<Strength> {
        self.way_round.map_or(Ok(()), |way| Err(Error::WayRound(way)))?;
        let strongest = async || match self.prove(Strength::LandlockAndMounts).await {
            Err(Error::Unavailable { .. }) => self.prove(Strength::Landlock).await,
            proved => proved,
        };
        self.strength.get_or_try_init(strongest).await.copied()
    }

    async fn prove(&self, strength: Strength) -> Result<Strength> {
        let scratch = || {
            fs::create_dir_all(&self.options.records)?;
            let scratch = tempfile::tempdir_in(&self.options.records)?;
            fs::write(scratch.path().join("hidden"), "hidden\n")?;
            fs::create_dir(scratch.path().join("own"))?;
            Ok(scratch)
        };
        let scratch = scratch().map_err(Error::io("prepare the sandbox's probe"))?;
        let (own, hidden) = (scratch.path().join("own"), scratch.path().join("hidden"));
        let argv = ["/bin/sh", "-c", PROBE, "probe", &hidden.to_string_lossy()].map(String::from).into();
        let hide = vec![scratch.path().to_owned()];
        let confinement = Confinement { cwd: own.clone(), home: own.clone(), tmp: own, hide, ..Default::default() };
        let run = async { self.start(Launch { argv, confinement }, strength).await?.wait().await };
        let cause = match tokio::time::timeout(PROBE_PATIENCE, run).await {
            Ok(Ok(status)) if status.success() => return Ok(strength),
            Ok(Ok(status)) => format!("a trial program was not confined as it should be ({status})"),
            Ok(Err(Error::Start { cause, .. })) => cause,
            Ok(Err(other)) => return Err(other),
            Err(_) => "a trial program did not end".into(),
        };
        Err(Error::Unavailable { cause })
    }
}

fn plan(options: &Options, launch: Launch, strength: Strength) -> io::Result<Plan> {
    let Launch { argv, confinement } = launch;
    if !confinement.cwd.is_dir() {
        return Err(io::Error::new(io::ErrorKind::NotFound, format!("{} is gone", confinement.cwd.display())));
    }
    fs::create_dir_all(&options.records)?;
    make_dir_untrusted(&confinement.home, Path::new(""))?;
    make_dir_untrusted(&confinement.tmp, Path::new(""))?;
    let mut policy = Policy::new(options, &confinement);
    let mut env = base_env(&confinement, options.user_home.as_deref(), &policy.map);
    registries::install(&registries::copies(options, &confinement.toolchain), &confinement, &mut policy, &mut env)?;
    let mounts = (strength == Strength::LandlockAndMounts).then(|| mounts(options, &confinement, &policy)).flatten();
    if let Some((_, short)) = mounts.as_ref().and_then(|mounts| mounts.short_tmp.as_ref()) {
        env.insert("TMPDIR".into(), short.to_string_lossy().into_owned());
    }
    env.extend(confinement.env);
    let access = (strength != Strength::Off).then_some(policy.map);
    Ok(Plan { argv, cwd: confinement.cwd, env, records: options.records.clone(), access, mounts })
}

/// None when the tree needs something in the machine's own `/dev/shm`, which a private one would cover.
fn mounts(options: &Options, confinement: &Confinement, policy: &Policy) -> Option<Mounts> {
    let shared_memory = Path::new(SHARED_MEMORY);
    if policy.map.at(shared_memory) != Access::Hidden || policy.map.writes_within(shared_memory) {
        return None;
    }
    let tmp = resolve(&confinement.tmp);
    let too_long = confinement.tmp.as_os_str().len() > LONGEST_TMPDIR && policy.map.at(&tmp) == Access::Write;
    let short = tmp.metadata().ok().filter(|_| too_long).map(|it| shared_memory.join(format!("tmp.{:x}", it.ino())));
    let unwritten = |path: &&PathBuf| !policy.map.writes_within(path) && !resolve(&options.records).starts_with(path);
    Some(Mounts {
        short_tmp: short.map(|short| (tmp, short)),
        frozen: policy.closed.iter().filter(unwritten).cloned().collect(),
        blank: policy.sought_secrets(&confinement.cwd),
    })
}
