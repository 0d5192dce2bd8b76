//! What the engine needs of a repository: its commits, its workspaces and its gates.

mod branches;
mod git;
mod workspaces;

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use metacore_contracts::evidence::GateResult;
use metacore_contracts::messages::PatchReady;
use metacore_contracts::rules::Rules;
use metacore_contracts::settings::MergeMode;
use metacore_contracts::{CommitId, DispatchId, RepoPath, TreeId};
use metacore_core::command::Carried;
use metacore_core::task::Snapshot;
use metacore_core::{Mergeable, Rulebook, Task};
pub use metacore_gates::Request;
pub use metacore_git::{Advanced, Obstacles, Placed};
use metacore_sandbox::{Confinement, Env, Redactor};
pub use metacore_workers::remote::Work;
use serde_json::{Map, Value};

pub use branches::Branches;
pub(crate) use git::GitRepo;

use crate::Result;

/// Every method is safe to repeat after a crash. The defaults are those of a repository with nothing on disk.
#[async_trait]
pub trait Repo: Send + Sync {
    /// The branch that it has checked out, or that its remote names.
    async fn default_target(&self) -> Result<String>;
    async fn tip(&self, target: &str) -> Result<CommitId>;
    /// What `commit` says of changes to it, with the operator's `overrides` and what can be detected.
    /// A repository that the hub cannot work with is refused here, before an agent is paid.
    async fn rulebook(&self, commit: CommitId, overrides: &Map<String, Value>) -> Result<Arc<Rulebook>>;
    /// The configuration that `init` would write for `commit`.
    async fn detected(&self, _commit: CommitId) -> Result<Option<String>> {
        Ok(None)
    }

    /// The workspace of `dispatch`: the one that it has, as it is, or else a new one with the task's work.
    async fn lend(&self, task: &Task, dispatch: DispatchId, rules: &Rules, toolchain: &Env) -> Result<Confinement>;
    /// None when the workspace is gone.
    async fn snapshot(&self, dispatch: DispatchId, base: CommitId, rules: &Rules) -> Result<Option<Snapshot>>;
    async fn take_back(&self, dispatch: DispatchId) -> Result<()>;
    /// The dispatches that have a workspace.
    fn lent(&self) -> Vec<DispatchId>;
    /// Removes checkouts that nothing uses, and says how many.
    async fn prune(&self) -> Result<usize> {
        Ok(0)
    }

    async fn import(&self, task: &Task, patch: &PatchReady) -> Result<Snapshot>;
    /// The same for a remote worker's work.
    async fn import_remote(&self, _task: &Task, _work: Work) -> Result<Snapshot> {
        Err(crate::Error::invalid("this repo takes no work from a remote worker"))
    }
    /// `work` as a diff that rebuilds it, unless that is larger than `max_bytes`.
    async fn patch(&self, _work: Snapshot, _max_bytes: usize) -> Result<Option<String>> {
        Ok(None)
    }
    /// Where other machines find it, if its source is a path.
    async fn origin(&self) -> Result<Option<String>> {
        Ok(None)
    }
    async fn carry(&self, work: Snapshot, onto: CommitId) -> Result<Carried>;
    async fn revert(&self, commit: CommitId, onto: CommitId) -> Result<Carried>;
    /// False when `branch` is someone else's.
    async fn offer(&self, branch: &str, work: Snapshot, message: &str) -> Result<bool>;
    /// Removes a branch that `offer` wrote with `message`, if nobody has touched it.
    async fn withdraw(&self, _branch: &str, _message: &str) -> Result<()> {
        Ok(())
    }
    async fn changed_paths(&self, base: CommitId, commit: CommitId) -> Result<Vec<RepoPath>>;
    /// The diff, cut to `max_bytes`, and whether that shows everything.
    async fn diff(&self, work: Snapshot, max_bytes: usize) -> Result<(Vec<u8>, bool)>;
    async fn files(&self, _commit: CommitId) -> Result<Vec<RepoPath>> {
        Ok(Vec::new())
    }

    async fn tree(&self, _commit: CommitId) -> Result<TreeId> {
        Err(crate::Error::invalid("this repo has no trees"))
    }

    /// The errors, if any, that keep the request's gates from running on its base.
    async fn measure_base(&self, _request: &Request) -> Vec<GateResult> {
        Vec::new()
    }
    async fn measure(&self, request: &Request) -> Vec<GateResult>;
    async fn changed_lines(&self, work: Snapshot) -> Result<u64>;

    /// One commit for each snapshot and message, each on the last.
    async fn candidate(&self, tip: CommitId, picks: Vec<(Snapshot, String)>) -> Result<Vec<Placed>>;
    async fn obstacles(&self, _target: &str, _from: CommitId, _to: CommitId) -> Result<Option<Obstacles>> {
        Ok(None)
    }
    /// The only call that moves a target.
    async fn advance(&self, permission: Mergeable) -> Result<Advanced>;
    /// Whether the target contains `to`, after an `advance` whose result is unknown.
    async fn settle(&self, target: &str, from: CommitId, to: CommitId) -> Result<bool>;
    /// What pull requests need of it, if it can have any.
    fn branches(&self) -> Option<Branches> {
        None
    }
    /// The hub's trailers on each commit of the target's history that has any.
    async fn trailers(&self, _target: &str) -> Result<Vec<(CommitId, Vec<(String, String)>)>> {
        Ok(Vec::new())
    }

    /// Keeps `commit`, which descends from `base`, where other nodes can `obtain` it until `shelf` is released.
    async fn share(&self, _shelf: String, _base: CommitId, _commit: CommitId) -> Result<()> {
        Ok(())
    }
    async fn obtain(&self, _commits: Vec<CommitId>) -> Result<()> {
        Ok(())
    }
    async fn release(&self, _shelves: Vec<String>) -> Result<()> {
        Ok(())
    }
    /// Lets `offer` replace `branch` if another node offered one of `snapshots` there with `message`.
    async fn adopt_offer(&self, _branch: &str, _snapshots: Vec<CommitId>, _message: &str) -> Result<()> {
        Ok(())
    }
    /// A merged commit as a change to its parent.
    async fn own_change(&self, _commit: CommitId) -> Result<Option<Snapshot>> {
        Ok(None)
    }
}

/// The path of a local `source`.
pub(crate) fn local_path(source: &str) -> Option<PathBuf> {
    match source.strip_prefix("~/") {
        Some(rest) => std::env::home_dir().map(|home| home.join(rest)),
        None => Some(PathBuf::from(source)).filter(|path| path.is_absolute()),
    }
}

/// The one spelling of a source: a URL as it is, and for any path in a repository, its main work tree.
pub fn identify(source: &str) -> Result<String> {
    let Some(path) = local_path(source) else { return Ok(source.to_owned()) };
    let main = metacore_git::locate(&path)?.main;
    let not_text =
        || crate::Error::invalid(format!("the path {} is not UTF-8", main.display())).hint("rename its folder");
    main.to_str().map(str::to_owned).ok_or_else(not_text)
}

/// A source as tasks and the log name it. A URL's password stays in the operator's config.
pub fn public(source: &str) -> Cow<'_, str> {
    if source.contains('@') && source.contains("://") { Redactor::default().redact(source) } else { source.into() }
}

/// The mode of a repo whose settings have `chosen` one, or none.
pub fn merge_mode(source: &str, chosen: Option<MergeMode>) -> MergeMode {
    chosen.unwrap_or(if Path::new(source).is_absolute() { MergeMode::Local } else { MergeMode::Push })
}
