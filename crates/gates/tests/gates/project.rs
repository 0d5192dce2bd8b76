//! A scratch repository with its gates, driven as the engine drives them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use metacore_contracts::CommitId;
use metacore_contracts::evidence::GateResult;
use metacore_contracts::rules::Rules;
use metacore_gates::{Gates, Request, Site, detect};
use metacore_git::{Mode, Pool, Source, Store};
use metacore_sandbox::{Env, Launch, Options, Redactor, Sandbox, toolchain_env};
use tempfile::TempDir;
use tokio::io::AsyncReadExt;
use tokio::sync::Semaphore;

pub const MERGE_GATES: [&str; 4] = ["scope", "protected", "tests", "test-integrity"];

pub struct Project {
    pub repo: PathBuf,
    /// Commands may write here. `$OUT` in rules stands for it.
    pub out: PathBuf,
    pub store: Arc<Store>,
    pub gates: Gates,
    pub rules: Rules,
    pub toolchain: Env,
    pub base: CommitId,
    sandbox: Arc<Sandbox>,
    workspaces: Arc<Pool>,
    root: TempDir,
}

pub fn shell(folder: &Path, script: &str) -> String {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(folder).env("GIT_CONFIG_GLOBAL", "/dev/null");
    let output = command.output().unwrap();
    assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

fn commit(repo: &Path, script: &str) -> CommitId {
    shell(repo, script);
    shell(repo, "git add -A; git commit -q --allow-empty -m change; git rev-parse HEAD").parse().unwrap()
}

impl Project {
    /// `script` writes the base's files.
    pub fn new(script: &str, rules: &str) -> Self {
        let root = TempDir::new().unwrap();
        let [repo, out, hub] = ["repo", "out", "hub"].map(|name| root.path().canonicalize().unwrap().join(name));
        shell(root.path(), "mkdir out hub; git init -q -b main repo");
        shell(&repo, "git config user.name Test; git config user.email test@example.com");
        let base = commit(&repo, script);
        let store = Store::open(&hub.join("store"), Source::Path(repo.clone()), Mode::Local).unwrap();
        store.tip("main").unwrap();
        let sandbox = Arc::new(Sandbox::new(Options {
            shim: env!("CARGO_BIN_EXE_metacore-gates-shim").into(),
            enabled: true,
            hub_home: hub.clone(),
            user_home: std::env::home_dir(),
            hide: Vec::new(),
            read: Vec::new(),
            write: vec![out.clone()],
            records: hub.join("records"),
        }));
        Self {
            gates: open(&store, &sandbox, &repo, &[]),
            rules: Rules::read(Some(&rules.replace("$OUT", out.to_str().unwrap())), &Default::default()).unwrap(),
            toolchain: toolchain_env(std::env::vars()),
            workspaces: Pool::open(store.clone(), &hub.join("workspaces"), 1).unwrap(),
            repo,
            out,
            store,
            base,
            sandbox,
            root,
        }
    }

    /// As after a restart of the hub, with this `copy` list.
    pub fn reopen(&mut self, copy: &[&str]) {
        self.gates = open(&self.store, &self.sandbox, &self.repo, copy);
    }

    /// Moves the target on.
    pub fn advance(&mut self, script: &str) {
        self.base = commit(&self.repo, script);
        self.store.tip("main").unwrap();
    }

    /// Replaces the rules by those that detection gives, as read back from what `init` would write.
    pub fn detect(&mut self) -> String {
        let detected = detect(&self.store, self.base).unwrap().expect("a runner");
        self.rules = Rules::read(Some(&detected.to_toml()), &Default::default()).unwrap();
        detected.runner
    }

    /// The snapshot of an agent that runs `script` in a workspace.
    pub async fn agent(&self, script: &str) -> CommitId {
        let mut checkout = self.workspaces.lease("agent", "").await.unwrap();
        let prepared = self.gates.prepare_workspace(&mut checkout, &self.rules, self.base, self.base, &self.toolchain);
        let confinement = prepared.await.unwrap_or_else(|cause| panic!("{cause}"));
        let argv = ["sh", "-ec", &format!("exec 2>&1\n{script}")].map(String::from).into();
        let mut process = self.sandbox.spawn(Launch { argv, confinement }).await.unwrap();
        let mut output = String::new();
        process.stdout.take().unwrap().read_to_string(&mut output).await.unwrap();
        assert!(process.wait().await.unwrap().success(), "{script}\n{output}");
        let never = self.gates.never_committed(&checkout, &self.rules);
        checkout.snapshot(self.base, &never).unwrap().commit
    }

    /// A commit that was made outside the hub, which may hold any path.
    pub fn outside(&self, script: &str) -> CommitId {
        shell(&self.repo, "git switch -qC outside");
        commit(&self.repo, script);
        shell(&self.repo, "git switch -q main");
        self.store.tip("outside").unwrap()
    }

    pub fn request(&self, commit: CommitId, gates: &[&str]) -> Request {
        let (rules, toolchain) = (Arc::new(self.rules.clone()), Arc::new(self.toolchain.clone()));
        let gates = gates.iter().map(|name| name.to_string()).collect();
        Request {
            scope: vec!["**".into()],
            log: Some(self.root.path().join("log")),
            ..Request::new(rules, toolchain, self.base, commit, gates)
        }
    }

    pub async fn gate(&self, name: &str, commit: CommitId) -> GateResult {
        self.gates.measure(&self.request(commit, &[name])).await.remove(0)
    }

    /// How many lines commands have appended to this file in `out`.
    pub fn count(&self, name: &str) -> usize {
        std::fs::read_to_string(self.out.join(name)).unwrap_or_default().lines().count()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.root.path().join("log")).unwrap_or_default()
    }

    pub fn changed_paths(&self, commit: CommitId) -> Vec<String> {
        self.store.changes(self.base, commit).unwrap().iter().map(|change| change.path.to_string()).collect()
    }
}

fn open(store: &Arc<Store>, sandbox: &Arc<Sandbox>, repo: &Path, copy: &[&str]) -> Gates {
    let site = Site {
        store: store.clone(),
        dir: repo.with_file_name("hub").join("gates"),
        sandbox: sandbox.clone(),
        slots: Arc::new(Semaphore::new(2)),
        max_idle: 2,
        user_checkout: Some(repo.into()),
        copy: copy.iter().map(|path| path.to_string()).collect(),
        redactor: Redactor::new([]),
    };
    Gates::open(site).unwrap()
}
