//! A repository in memory, with its workspaces and gates. It is slow, it fails, and other people push to it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use metacore_contracts::evidence::GateResult;
use metacore_contracts::messages::PatchReady;
use metacore_contracts::rules::{RULES_FILE, Rules};
use metacore_contracts::{CommitId, DispatchId, RepoPath};
use metacore_core::command::Carried;
use metacore_core::task::Snapshot;
use metacore_core::{Mergeable, Rulebook, Task};
use metacore_engine::repo::{Advanced, Obstacles, Placed, Repo, Request};
use metacore_engine::{Error, Result};
use metacore_sandbox::{Confinement, Env};
use serde_json::{Map, Value};

use crate::faults::Fault;
use crate::git::{Git, Tree, changed, edited};
use crate::project::{self, RULES};
use crate::world::{Process, World};

pub struct Repository {
    pub git: Git,
    /// By node.
    pub workspaces: BTreeMap<(usize, DispatchId), Workspace>,
    /// The work that each commit of a candidate was made from.
    pub picks: BTreeMap<CommitId, Snapshot>,
    /// What every node can get.
    pub shared: BTreeSet<CommitId>,
    /// How many more looks at the user's checkout find it dirty.
    pub dirty_for: u32,
}

pub struct Workspace {
    pub base: CommitId,
    pub files: Tree,
    /// The files as they last were in a commit.
    pub kept: Tree,
}

impl Repository {
    pub fn new(rules: &str) -> Self {
        let mut git = Git::new();
        git.tip = git.commit(None, edited(git.tree(git.tip).clone(), &[(RULES_FILE, rules)]), "initial");
        Self { git, workspaces: BTreeMap::new(), picks: BTreeMap::new(), shared: BTreeSet::new(), dirty_for: 0 }
    }

    pub fn is_on_target(&self, commit: CommitId) -> bool {
        self.git.history().iter().any(|(id, _)| *id == commit)
    }

    fn obstacles(&mut self) -> Option<Obstacles> {
        self.dirty_for = self.dirty_for.checked_sub(1)?;
        Some(Obstacles { checkout: "/checkout".into(), paths: vec!["src/a".into()], busy: None })
    }
}

impl World {
    fn advance(&mut self, from: CommitId, to: CommitId) -> Result<Advanced> {
        self.someone_may_push();
        // Nodes push to a remote, which has no checkout.
        if self.nodes == 1 && self.strikes(Fault::CheckoutDirty) {
            self.repo.dirty_for = 3;
        }
        if self.repo.git.tip != from {
            return Ok(if self.repo.is_on_target(to) { Advanced::Moved } else { Advanced::TipChanged });
        } else if let Some(obstacles) = self.repo.obstacles() {
            return Ok(Advanced::Blocked(obstacles));
        }
        self.note(format_args!("the target moves to {}", to.short()));
        self.repo.git.tip = to;
        self.target_moved(from, to);
        if self.strikes(Fault::MoveUnsure) { Err(Error::unavailable("git hung up")) } else { Ok(Advanced::Moved) }
    }

    fn someone_may_push(&mut self) {
        if self.strikes(Fault::TargetMoves) {
            let (rules, text) = (self.pick(&RULES), self.pick(&["theirs", "theirs", "renames", "bug"]));
            let edit = self.pick(&[("src/a", text), ("src/b", text), ("src/b", text), (RULES_FILE, rules)]);
            self.repo.git.push(&[edit]);
            self.note(format_args!("someone pushes {edit:?} as {}", self.repo.git.tip.short()));
        }
    }
}

impl Process {
    /// A call that takes its time, and may fail before it has done anything.
    async fn git<T>(&self, call: impl FnOnce(&mut World) -> T) -> Result<T> {
        self.dawdle(0).await;
        let mut world = self.world();
        world.someone_may_push();
        if world.strikes(Fault::GitFails) { Err(Error::unavailable("git failed")) } else { Ok(call(&mut world)) }
    }

    /// As `git`, for a call whose effect outlasts a crash.
    async fn lasting<T>(&self, what: String, call: impl FnOnce(&mut World) -> T) -> Result<T> {
        self.git(|_| ()).await?;
        let done = self.durably(|world| {
            world.note(format_args!("node {}: {what}", self.life.node));
            call(world)
        });
        self.dawdle(0).await;
        Ok(done.expect("a dead process gets no further"))
    }
}

#[async_trait]
impl Repo for Process {
    async fn default_target(&self) -> Result<String> {
        Ok("main".into())
    }

    async fn tip(&self, _: &str) -> Result<CommitId> {
        self.git(|world| world.repo.git.tip).await
    }

    async fn rulebook(&self, commit: CommitId, _: &Map<String, Value>) -> Result<Arc<Rulebook>> {
        Ok(project::rulebook(self.world().repo.git.tree(commit)))
    }

    async fn lend(&self, task: &Task, dispatch: DispatchId, _: &Rules, _: &Env) -> Result<Confinement> {
        self.lasting(format!("lend {dispatch}"), |World { repo, .. }| {
            let files = repo.git.tree(task.head()).clone();
            let fresh = Workspace { base: task.base, kept: files.clone(), files };
            repo.workspaces.entry((self.life.node, dispatch)).or_insert(fresh);
            Confinement::default()
        })
        .await
    }

    async fn snapshot(&self, dispatch: DispatchId, base: CommitId, _: &Rules) -> Result<Option<Snapshot>> {
        self.lasting(format!("snapshot {dispatch}"), |World { repo, .. }| {
            let workspace = repo.workspaces.get_mut(&(self.life.node, dispatch))?;
            workspace.kept = workspace.files.clone();
            Some(repo.git.snapshot(base, workspace.files.clone()))
        })
        .await
    }

    async fn take_back(&self, dispatch: DispatchId) -> Result<()> {
        self.lasting(format!("take back {dispatch}"), |world| {
            if let Some(workspace) = world.repo.workspaces.remove(&(self.life.node, dispatch)) {
                world.workspace_removed(self.life, dispatch, &workspace);
            }
        })
        .await
    }

    fn lent(&self) -> Vec<DispatchId> {
        self.world().repo.workspaces.keys().filter(|(node, _)| *node == self.life.node).map(|(_, id)| *id).collect()
    }

    /// A diff is `PATH=TEXT`.
    async fn import(&self, task: &Task, patch: &PatchReady) -> Result<Snapshot> {
        let edit = patch.diff.as_deref().and_then(|diff| diff.split_once('=')).unwrap();
        self.git(|World { repo, .. }| repo.git.snapshot(task.base, edited(repo.git.tree(task.base).clone(), &[edit])))
            .await
    }

    async fn carry(&self, work: Snapshot, onto: CommitId) -> Result<Carried> {
        self.git(|world| world.repo.git.carry(work, onto)).await
    }

    async fn revert(&self, _: CommitId, _: CommitId) -> Result<Carried> {
        Err(Error::invalid("nobody reverts in a simulation"))
    }

    async fn offer(&self, branch: &str, work: Snapshot, _: &str) -> Result<bool> {
        self.lasting(format!("offer {} as {branch}", work.commit.short()), |_| true).await
    }

    async fn changed_paths(&self, base: CommitId, commit: CommitId) -> Result<Vec<RepoPath>> {
        self.git(|World { repo, .. }| {
            changed(repo.git.tree(base), repo.git.tree(commit)).into_iter().map(|path| path.as_str().into()).collect()
        })
        .await
    }

    /// Only the commit's id, by which the arbiter knows what it judged.
    async fn diff(&self, work: Snapshot, _: usize) -> Result<(Vec<u8>, bool)> {
        self.git(|_| (work.commit.to_string().into(), true)).await
    }

    async fn measure(&self, request: &Request) -> Vec<GateResult> {
        self.dawdle(2).await;
        let mut world = self.world();
        let run = |name: &String| {
            let (before, after) = (world.repo.git.tree(request.base), world.repo.git.tree(request.commit));
            let found = project::judge(name, &request.scope, before, after);
            if world.strikes(Fault::GateBreaks) { GateResult::error(name, "its program is missing") } else { found }
        };
        let results: Vec<GateResult> = request.gates.iter().map(run).collect();
        world.measured(request, &results);
        results
    }

    async fn changed_lines(&self, _: Snapshot) -> Result<u64> {
        Ok(1)
    }

    async fn candidate(&self, tip: CommitId, picks: Vec<(Snapshot, String)>) -> Result<Vec<Placed>> {
        self.git(|World { repo, .. }| {
            let mut head = tip;
            let place = |(work, message): (Snapshot, String)| match repo.git.carry(work, head) {
                Carried { conflicts, .. } if !conflicts.is_empty() => {
                    Placed::Conflict(conflicts.iter().map(|path| path.as_str().into()).collect())
                }
                Carried { snapshot, .. } if snapshot.empty => Placed::Empty,
                Carried { snapshot, .. } => {
                    head = repo.git.commit(Some(head), repo.git.tree(snapshot.commit).clone(), &message);
                    repo.picks.insert(head, work);
                    Placed::Commit(head)
                }
            };
            picks.into_iter().map(place).collect()
        })
        .await
    }

    async fn obstacles(&self, _: &str, _: CommitId, _: CommitId) -> Result<Option<Obstacles>> {
        self.git(|world| world.repo.obstacles()).await
    }

    async fn advance(&self, permission: Mergeable) -> Result<Advanced> {
        let (_, from, to) = permission.spend();
        let baton = self.baton.clone().lock_owned().await;
        self.lasting(format!("advance from {} to {}", from.short(), to.short()), |_| ()).await?;
        let (process, (give, answer)) = (self.clone(), tokio::sync::oneshot::channel());
        self.scheduler.spawn(async move {
            let length = process.world().a_while(1);
            tokio::time::sleep(length).await;
            let mut world = process.world();
            world.survives(process.life);
            _ = give.send(world.advance(from, to));
            drop(baton);
        });
        answer.await.unwrap()
    }

    async fn settle(&self, _: &str, _: CommitId, to: CommitId) -> Result<bool> {
        let _baton = self.baton.lock().await;
        self.git(|world| world.repo.is_on_target(to)).await
    }

    async fn share(&self, _: String, _: CommitId, commit: CommitId) -> Result<()> {
        self.lasting(format!("share {}", commit.short()), |world| _ = world.repo.shared.insert(commit)).await
    }

    async fn trailers(&self, _: &str) -> Result<Vec<(CommitId, Vec<(String, String)>)>> {
        let own = |(key, value): (&str, &str)| (key.to_owned(), value.to_owned());
        let trailers = |message: &str| message.lines().filter_map(|line| line.split_once(": ")).map(own).collect();
        Ok(self.world().repo.git.history().into_iter().map(|(id, message)| (id, trailers(message))).collect())
    }
}
