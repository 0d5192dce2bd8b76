//! A real repository: the hub's own git store, with its workspaces and its gates.

use std::collections::VecDeque;
use std::sync::Arc;

use async_trait::async_trait;
use metacore_contracts::document::{MAX_DOCUMENT_BYTES, Problem};
use metacore_contracts::evidence::GateResult;
use metacore_contracts::messages::PatchReady;
use metacore_contracts::rules::{RULES_FILE, Rules};
use metacore_contracts::settings::{MergeMode, RepoSettings};
use metacore_contracts::{CommitId, DispatchId, RepoPath, TreeId};
use metacore_core::command::Carried;
use metacore_core::task::Snapshot;
use metacore_core::{Mergeable, Rulebook, Task};
use metacore_gates::{Gates, Request};
use metacore_git::{self as git, Advanced, Obstacles, Placed, Pool, Source, Store, Work};
use metacore_sandbox::{Confinement, Env};
use parking_lot::Mutex;
use serde_json::{Map, Value};
use tokio::sync::Semaphore;

use super::workspaces::Workspaces;
use super::{Branches, Repo, local_path, merge_mode};
use crate::site::{Site, repo_settings};
use crate::{Error, Result, blocking};

const CACHED_RULEBOOKS: usize = 8;
const MAX_CATALOG_FILES: usize = 1000;
/// Each takes a thread and a git process, and a thousand remote workers may finish together.
const IMPORTS_AT_ONCE: usize = 8;

/// A commit and the operator's overrides, with the rulebook that they gave.
type ReadRulebook = (CommitId, Map<String, Value>, Arc<Rulebook>);

pub(crate) struct GitRepo {
    source: Source,
    store: Arc<Store>,
    gates: Arc<Gates>,
    workspaces: Workspaces,
    imports: Semaphore,
    rulebooks: Mutex<VecDeque<ReadRulebook>>,
}

impl GitRepo {
    pub async fn open(site: &Site, source: &str) -> Result<Self> {
        let (settings, dir) = (site.settings(), site.home.repo(source));
        let own = repo_settings(&settings, source).cloned();
        let own = own.unwrap_or_else(|| RepoSettings { source: source.to_owned(), ..RepoSettings::default() });
        let mode = match merge_mode(source, own.merge) {
            MergeMode::Local => git::Mode::Local,
            MergeMode::Push | MergeMode::PullRequest => git::Mode::Push,
        };
        let (user_checkout, login) = (local_path(source), site.git_login(source).await);
        let source = user_checkout.clone().map_or_else(|| Source::Url(own.source.clone()), Source::Path);
        let (sandbox, slots, redactor) = (site.sandbox.clone(), site.gate_slots.clone(), site.redactor());
        blocking(move || {
            let store = Store::open(&dir.join("git"), source.clone(), mode)?;
            login.inspect(|credentials| store.log_in(credentials));
            let pool = Pool::open(store.clone(), &dir.join("work"), settings.limits.agents)?;
            let (dir, max_idle, copy) = (dir.join("gates"), settings.limits.gates, own.copy);
            let site = metacore_gates::Site {
                store: store.clone(),
                dir,
                sandbox,
                slots,
                max_idle,
                user_checkout,
                copy,
                redactor,
            };
            let gates = Gates::open(site)?.into();
            Ok::<_, Error>(Self {
                source,
                store,
                gates,
                workspaces: Workspaces::new(pool),
                imports: Semaphore::new(IMPORTS_AT_ONCE),
                rulebooks: Mutex::default(),
            })
        })
        .await
    }

    async fn git<T: Send + 'static>(&self, work: impl FnOnce(&Store) -> git::Result<T> + Send + 'static) -> Result<T> {
        let store = self.store.clone();
        blocking(move || work(&store)).await
    }

    async fn take_in(&self, task: &Task, work: Work) -> Result<Snapshot> {
        let _turn = self.imports.acquire().await;
        let target = task.spec.lane.target.clone();
        self.git(move |store| describe(store, store.import(work, &target)?)).await
    }
}

fn read_rulebook(store: &Store, commit: CommitId, overrides: &Map<String, Value>) -> Result<Rulebook> {
    store.preflight(commit)?;
    let bytes = store.read(commit, &RULES_FILE.into(), MAX_DOCUMENT_BYTES)?;
    if bytes.is_none() && store.entry_id(commit, &RULES_FILE.into())?.is_some() {
        return Err(
            Problem::new(RULES_FILE, None, "it is not a regular file", "commit the file itself, not a link").into()
        );
    }
    let text = bytes.as_deref().map(|bytes| Problem::text(RULES_FILE, bytes)).transpose();
    let mut rules = text.and_then(|text| Rules::read(text, overrides)).map_err(|problem| Problem {
        hint: format!("{} (the hub reads this file as it is committed on the target branch)", problem.hint),
        ..problem
    })?;
    if rules.tests().is_none()
        && let Some(detected) = metacore_gates::detect(store, commit)?
    {
        detected.fill(&mut rules);
    }
    let mut files = Vec::new();
    let listed = store.list(commit, &".metacore".into())?.into_iter().map(|entry| (entry.path.to_string(), entry.path));
    for (name, path) in listed.filter(|(name, _)| Rulebook::reads(name)).take(MAX_CATALOG_FILES) {
        files.extend(store.read(commit, &path, MAX_DOCUMENT_BYTES)?.map(|bytes| (name, bytes)));
    }
    Ok(Rulebook::new(rules, &files))
}

pub(super) fn describe(store: &Store, git::Snapshot { base, commit }: git::Snapshot) -> git::Result<Snapshot> {
    Ok(Snapshot { base, commit, empty: store.tree_of(base)? == store.tree_of(commit)? })
}

fn describe_carried(store: &Store, carried: git::Carried) -> git::Result<Carried> {
    let conflicts = carried.conflicts.iter().map(ToString::to_string).collect();
    Ok(Carried { snapshot: describe(store, carried.snapshot)?, conflicts })
}

fn plain(Snapshot { base, commit, .. }: Snapshot) -> git::Snapshot {
    git::Snapshot { base, commit }
}

#[async_trait]
impl Repo for GitRepo {
    async fn default_target(&self) -> Result<String> {
        let source = self.source.clone();
        blocking(move || git::default_branch(&source)).await
    }

    async fn tip(&self, target: &str) -> Result<CommitId> {
        // Every submission asks, and a hop to another thread would cost more than the answer.
        if let Some(tip) = self.store.known_tip(target) {
            return Ok(tip);
        }
        let target = target.to_owned();
        self.git(move |store| store.tip(&target)).await
    }

    async fn rulebook(&self, commit: CommitId, overrides: &Map<String, Value>) -> Result<Arc<Rulebook>> {
        if let Some((.., known)) = self.rulebooks.lock().iter().find(|(at, with, _)| (*at, with) == (commit, overrides))
        {
            return Ok(known.clone());
        }
        let (store, with) = (self.store.clone(), overrides.clone());
        let rulebook = Arc::new(blocking(move || read_rulebook(&store, commit, &with)).await?);
        let mut cache = self.rulebooks.lock();
        cache.push_front((commit, overrides.clone(), rulebook.clone()));
        cache.truncate(CACHED_RULEBOOKS);
        Ok(rulebook)
    }

    async fn detected(&self, commit: CommitId) -> Result<Option<String>> {
        let store = self.store.clone();
        Ok(blocking(move || metacore_gates::detect(&store, commit)).await?.map(|detected| detected.to_toml()))
    }

    async fn lend(&self, task: &Task, dispatch: DispatchId, rules: &Rules, toolchain: &Env) -> Result<Confinement> {
        self.workspaces.lend(&self.gates, task, dispatch, rules, toolchain).await
    }

    async fn snapshot(&self, dispatch: DispatchId, base: CommitId, rules: &Rules) -> Result<Option<Snapshot>> {
        let Some(snapshot) = self.workspaces.snapshot(&self.gates, dispatch, base, rules).await? else {
            return Ok(None);
        };
        self.git(move |store| describe(store, snapshot).map(Some)).await
    }

    async fn take_back(&self, dispatch: DispatchId) -> Result<()> {
        self.workspaces.take_back(dispatch).await
    }

    fn lent(&self) -> Vec<DispatchId> {
        self.workspaces.pool.owners().iter().filter_map(|owner| owner.parse().ok()).collect()
    }

    async fn prune(&self) -> Result<usize> {
        let (pool, gates, store) = (self.workspaces.pool.clone(), self.gates.clone(), self.store.clone());
        blocking(move || {
            let removed = pool.prune()? + gates.prune()?;
            store.tidy()?;
            Ok::<_, Error>(removed)
        })
        .await
    }

    async fn import(&self, task: &Task, patch: &PatchReady) -> Result<Snapshot> {
        let work = match (&patch.commit, &patch.diff) {
            (Some(commit), _) => Work::Commit(commit.clone()),
            (_, Some(diff)) => Work::Diff { base: task.base, text: diff.clone() },
            (None, None) => Work::Branch(task.spec.branch.clone()),
        };
        self.take_in(task, work).await
    }

    async fn import_remote(&self, task: &Task, work: super::Work) -> Result<Snapshot> {
        let work = match work {
            super::Work::Commit(commit) => Work::Commit(commit),
            super::Work::Diff { text, base } => match base.filter(|named| !task.base.is_named_by(named)) {
                Some(commit) => Work::DiffOn { commit, text },
                None => Work::Diff { base: task.base, text },
            },
        };
        self.take_in(task, work).await
    }

    async fn patch(&self, work: Snapshot, max_bytes: usize) -> Result<Option<String>> {
        self.git(move |store| store.patch(work.base, work.commit, max_bytes)).await
    }

    async fn origin(&self) -> Result<Option<String>> {
        self.git(Store::origin).await
    }

    async fn carry(&self, work: Snapshot, onto: CommitId) -> Result<Carried> {
        self.git(move |store| describe_carried(store, store.carry(plain(work), onto)?)).await
    }

    async fn revert(&self, commit: CommitId, onto: CommitId) -> Result<Carried> {
        self.git(move |store| describe_carried(store, store.revert(commit, onto)?)).await
    }

    async fn offer(&self, branch: &str, work: Snapshot, message: &str) -> Result<bool> {
        let (branch, message) = (branch.to_owned(), message.to_owned());
        self.git(move |store| Ok(matches!(store.offer(&branch, plain(work), &message)?, git::Offered::Written))).await
    }

    async fn withdraw(&self, branch: &str, message: &str) -> Result<()> {
        let (branch, message) = (branch.to_owned(), message.to_owned());
        self.git(move |store| store.withdraw(&branch, &message)).await
    }

    async fn changed_paths(&self, base: CommitId, commit: CommitId) -> Result<Vec<RepoPath>> {
        self.git(move |store| Ok(store.changes(base, commit)?.into_iter().map(|change| change.path).collect())).await
    }

    async fn diff(&self, work: Snapshot, max_bytes: usize) -> Result<(Vec<u8>, bool)> {
        self.git(move |store| store.diff(work.base, work.commit, max_bytes).map(|diff| (diff.bytes, diff.whole))).await
    }

    async fn files(&self, commit: CommitId) -> Result<Vec<RepoPath>> {
        self.git(move |store| Ok(store.list(commit, &"".into())?.into_iter().map(|entry| entry.path).collect())).await
    }

    async fn tree(&self, commit: CommitId) -> Result<TreeId> {
        self.git(move |store| store.tree_of(commit)).await
    }

    async fn measure_base(&self, request: &Request) -> Vec<GateResult> {
        self.gates.measure_base(request).await
    }

    async fn measure(&self, request: &Request) -> Vec<GateResult> {
        self.gates.measure(request).await
    }

    async fn changed_lines(&self, work: Snapshot) -> Result<u64> {
        Ok(self.gates.changed_lines(work.base, work.commit).await?)
    }

    async fn candidate(&self, tip: CommitId, picks: Vec<(Snapshot, String)>) -> Result<Vec<Placed>> {
        let picks: Vec<_> =
            picks.into_iter().map(|(work, message)| git::Pick { snapshot: plain(work), message }).collect();
        self.git(move |store| store.candidate(tip, &picks)).await
    }

    async fn obstacles(&self, target: &str, from: CommitId, to: CommitId) -> Result<Option<Obstacles>> {
        let target = target.to_owned();
        self.git(move |store| store.obstacles(&target, from, to)).await
    }

    async fn advance(&self, permission: Mergeable) -> Result<Advanced> {
        let (target, from, to) = permission.spend();
        self.git(move |store| store.advance(&target, from, to)).await
    }

    async fn settle(&self, target: &str, from: CommitId, to: CommitId) -> Result<bool> {
        let target = target.to_owned();
        self.git(move |store| store.settle(&target, from, to)).await
    }

    fn branches(&self) -> Option<Branches> {
        Some(Branches(self.store.clone()))
    }

    async fn trailers(&self, target: &str) -> Result<Vec<(CommitId, Vec<(String, String)>)>> {
        let target = target.to_owned();
        self.git(move |store| store.trailers(&target)).await
    }

    async fn share(&self, shelf: String, base: CommitId, commit: CommitId) -> Result<()> {
        self.git(move |store| store.share(&shelf, base, commit)).await
    }

    async fn obtain(&self, commits: Vec<CommitId>) -> Result<()> {
        self.git(move |store| store.obtain(&commits)).await
    }

    async fn release(&self, shelves: Vec<String>) -> Result<()> {
        self.git(move |store| store.release(&shelves)).await
    }

    async fn adopt_offer(&self, branch: &str, snapshots: Vec<CommitId>, message: &str) -> Result<()> {
        let (branch, message) = (branch.to_owned(), message.to_owned());
        self.git(move |store| store.adopt_offer(&branch, &snapshots, &message)).await
    }

    async fn own_change(&self, commit: CommitId) -> Result<Option<Snapshot>> {
        self.git(move |store| describe(store, store.own_change(commit)?).map(Some)).await
    }
}
