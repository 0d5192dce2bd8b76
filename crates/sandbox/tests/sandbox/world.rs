use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

use metacore_sandbox::{Confinement, Launch, Options, Process, Sandbox};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

/// A user's home with the hub's home inside it, as by default, and a repository beside it.
pub struct World {
    _scratch: tempfile::TempDir,
    pub root: PathBuf,
    pub options: Options,
    pub confinement: Confinement,
}

pub const HUB: &str = "user/.local/share/metacore";

pub struct Ran {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl World {
    pub fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let hub = root.join(HUB);
        let options = Options {
            shim: env!("CARGO_BIN_EXE_metacore-confine").into(),
            enabled: cfg!(target_os = "linux"),
            hub_home: hub.clone(),
            user_home: Some(root.join("user")),
            hide: Vec::new(),
            read: Vec::new(),
            write: Vec::new(),
            records: hub.join("running"),
        };
        let confinement = Confinement {
            cwd: hub.join("one/work"),
            home: hub.join("one/home"),
            tmp: hub.join("one/tmp"),
            toolchain: [("PATH".into(), "/usr/local/bin:/usr/bin:/bin".into())].into(),
            env: [("ROOT", &root), ("HUB", &hub)].map(|(name, path)| (name.into(), path.display().to_string())).into(),
            hide: vec![root.join("repo")],
            ..Confinement::default()
        };
        fs::create_dir_all(&confinement.cwd).unwrap();
        let world = Self { _scratch: scratch, root, options, confinement };
        world.file("repo/source", "the user's\n");
        world.file(&format!("{HUB}/hub.db"), "the hub's\n");
        world
    }

    pub fn file(&self, path: &str, text: &str) -> PathBuf {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    pub fn link(&self, path: &str, target: &str) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(self.root.join(target), path).unwrap();
    }

    pub fn sandbox(&self) -> Sandbox {
        Sandbox::new(self.options.clone())
    }

    pub fn launch(&self, script: &str) -> Launch {
        Launch { argv: ["/bin/sh", "-c", script].map(String::from).into(), confinement: self.confinement.clone() }
    }

    pub async fn start(&self, script: &str) -> Process {
        self.sandbox().spawn(self.launch(script)).await.unwrap()
    }

    pub async fn run(&self, script: &str) -> Ran {
        let mut process = self.start(script).await;
        let (mut stdout, mut stderr) = (String::new(), String::new());
        let (mut out, mut err) = (process.stdout.take().unwrap(), process.stderr.take().unwrap());
        let (status, ..) =
            tokio::join!(process.wait(), out.read_to_string(&mut stdout), err.read_to_string(&mut stderr));
        Ran { status: status.unwrap(), stdout, stderr }
    }

    pub async fn output(&self, script: &str) -> String {
        let ran = self.run(script).await;
        assert!(ran.status.success(), "{}{}", ran.stdout, ran.stderr);
        ran.stdout
    }

    pub async fn can(&self, script: &str) -> bool {
        self.run(script).await.status.success()
    }

    /// Those of `paths`, each an existing file below the root, that a confined program can read.
    pub async fn readable(&self, paths: &[&str]) -> Vec<String> {
        assert!(paths.iter().all(|path| self.root.join(path).is_file()));
        let script = format!("cd $ROOT; for it in {}; do grep -qs . $it && echo $it; done; true", paths.join(" "));
        self.output(&script).await.lines().map(String::from).collect()
    }
}

pub async fn first_line(process: &mut Process) -> String {
    BufReader::new(process.stdout.as_mut().unwrap()).lines().next_line().await.unwrap().unwrap()
}

pub fn is_running(pid: &str) -> bool {
    fs::read_to_string(Path::new("/proc").join(pid.trim()).join("stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

pub async fn until(mut holds: impl FnMut() -> bool) {
    let poll = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), poll).await.expect("the expected change never came");
}
