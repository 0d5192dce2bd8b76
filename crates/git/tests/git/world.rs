//! A user's repository, a store for it and a pool, in a temporary folder.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use metacore_contracts::{CommitId, RepoPath, Scope};
use metacore_git::{Advanced, Checkout, Mode, Pick, Placed, Pool, Snapshot, Source, Store};

pub struct World {
    pub store: Arc<Store>,
    pub pool: Arc<Pool>,
    pub repo: PathBuf,
    pub root: tempfile::TempDir,
}

/// Runs a script that must succeed. `commit` commits everything.
pub fn sh(dir: &Path, script: &str) -> String {
    let script = format!("commit() {{ git add -A && git commit -q --allow-empty -m change; }}\n{script}");
    let mut command = Command::new("sh");
    command.args(["-ec", &script]).current_dir(dir).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    let output = command.env("HOME", "/nonexistent").env("GIT_CONFIG_NOSYSTEM", "1").output().unwrap();
    assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
}

pub const INIT: &str = "git init -q -b trunk; git config user.name Test; git config user.email test@example.com
    git config commit.gpgsign false; git config core.autocrlf false; git config core.excludesFile /dev/null";

pub fn scope(entries: &[&str]) -> Scope {
    Scope::new(entries).unwrap()
}

pub fn names<'a>(paths: impl IntoIterator<Item = &'a RepoPath>) -> Vec<String> {
    paths.into_iter().map(ToString::to_string).collect()
}

pub fn lease(pool: &Arc<Pool>, owner: &str) -> Checkout {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(pool.lease(owner, owner)).unwrap()
}

impl World {
    /// The files that `script` makes are the first commit of `trunk`.
    pub fn new(script: &str) -> Self {
        Self::with(script, |repo| (Source::Path(repo.to_owned()), Mode::Local))
    }

    pub fn with(script: &str, source: impl FnOnce(&Path) -> (Source, Mode)) -> Self {
        let root = tempfile::tempdir().unwrap();
        let repo = root.path().canonicalize().unwrap().join("repo");
        sh(root.path(), &format!("mkdir repo; cd repo; {INIT}\n{script}\ncommit"));
        let (source, mode) = source(&repo);
        let store = Store::open(&root.path().join("store"), source, mode).unwrap();
        let pool = Pool::open(store.clone(), &root.path().join("pool"), 4).unwrap();
        Self { store, pool, repo, root }
    }

    pub fn user(&self, script: &str) -> String {
        sh(&self.repo, script)
    }

    pub fn in_store(&self, script: &str) -> String {
        sh(&self.root.path().join("store"), script)
    }

    pub fn tip(&self) -> CommitId {
        self.store.tip("trunk").unwrap()
    }

    pub fn checkout(&self, commit: CommitId) -> Checkout {
        let mut checkout = lease(&self.pool, "agent");
        checkout.point(commit, commit, &scope(&[])).unwrap();
        checkout
    }

    pub fn agent(&self, script: &str) -> Snapshot {
        let base = self.tip();
        let mut checkout = self.checkout(base);
        sh(checkout.path(), script);
        checkout.snapshot(base, &scope(&[])).unwrap()
    }

    pub fn changed(&self, snapshot: Snapshot) -> Vec<String> {
        names(self.store.changes(snapshot.base, snapshot.commit).unwrap().iter().map(|change| &change.path))
    }

    pub fn text(&self, commit: CommitId, path: &str) -> String {
        String::from_utf8(self.store.read(commit, &path.into(), 1 << 20).unwrap().unwrap()).unwrap()
    }

    pub fn place(&self, snapshots: &[Snapshot]) -> Vec<Placed> {
        let pick = |&snapshot| Pick { snapshot, message: "Change\n\nMetacore-Task: t1".to_owned() };
        self.store.candidate(self.tip(), &snapshots.iter().map(pick).collect::<Vec<_>>()).unwrap()
    }

    /// The tip, and a candidate on it with what `script` changes.
    pub fn candidate(&self, script: &str) -> (CommitId, CommitId) {
        let [Placed::Commit(commit)] = self.place(&[self.agent(script)])[..] else { panic!("no commit") };
        (self.tip(), commit)
    }

    pub fn advance(&self, (from, to): (CommitId, CommitId)) -> Advanced {
        self.store.advance("trunk", from, to).unwrap()
    }
}
