//! Stand-ins for examples and tests. Nothing here measures or merges anything.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use metacore_contracts::evidence::{Finding, GateResult, gate};
use metacore_contracts::messages::{PatchReady, TestClaim};
use metacore_contracts::rules::Rules;
use metacore_contracts::{Change, ChangeKind, CommitId, DispatchId, EntryKind, RepoPath};
use metacore_core::command::Carried;
use metacore_core::task::Snapshot;
use metacore_core::{Mergeable, Rulebook, Task, judge};
use metacore_engine::Result;
use metacore_engine::repo::{Advanced, Placed, Repo, Request};
use metacore_sandbox::{Confinement, Env};
use metacore_workers::{Failure, Running, Turn, TurnEnd, Worker, finished};
use parking_lot::Mutex;
use serde_json::{Map, Value};

const TIP: CommitId = CommitId([0; 20]);

/// A worker that writes the same files in every turn.
#[derive(Clone, Debug, Default)]
pub struct MockWorker {
    files: BTreeMap<String, String>,
}

impl MockWorker {
    pub fn new() -> Self {
        Self::default()
    }

    #[must_use]
    pub fn writes(mut self, path: &str, content: &str) -> Self {
        self.files.insert(path.to_owned(), content.to_owned());
        self
    }
}

#[async_trait]
impl Worker for MockWorker {
    async fn start(&self, turn: Turn) -> Result<Box<dyn Running>, Failure> {
        for (path, content) in &self.files {
            let written = metacore_sandbox::write_untrusted(turn.workspace(), Path::new(path), content.as_bytes());
            written.map_err(|error| Failure::Crash { message: format!("cannot write {path}: {error}") })?;
        }
        Ok(finished(TurnEnd::Done { handoff: String::new() }))
    }
}

/// A repository that takes claims as evidence and moves no ref.
///
/// A `patch_ready` changes the files that it lists, and its tests went as it says. A worker's turn changes the files
/// that it leaves in its workspace, which starts empty, and its tests pass.
#[derive(Default)]
pub struct MockRepo {
    claims: Mutex<HashMap<CommitId, Claim>>,
    workspaces: Mutex<HashMap<DispatchId, tempfile::TempDir>>,
}

#[derive(Clone)]
struct Claim {
    files: Vec<RepoPath>,
    tests: TestClaim,
}

impl MockRepo {
    pub fn new() -> Self {
        Self::default()
    }

    fn commit(&self, claim: Claim) -> Snapshot {
        let (mut claims, mut commit) = (self.claims.lock(), TIP);
        commit.0[..8].copy_from_slice(&(claims.len() as u64 + 1).to_le_bytes());
        let empty = claim.files.is_empty();
        claims.insert(commit, claim);
        Snapshot { base: TIP, commit, empty }
    }

    fn claim(&self, commit: CommitId) -> Claim {
        self.claims.lock().get(&commit).cloned().unwrap_or_else(|| passing(Vec::new()))
    }
}

fn passing(files: Vec<RepoPath>) -> Claim {
    Claim { files, tests: TestClaim { passed: 1, ..TestClaim::default() } }
}

fn files_under(root: &Path, folder: &Path) -> std::io::Result<Vec<RepoPath>> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(root.join(folder))? {
        let (path, kind) = entry.and_then(|entry| Ok((folder.join(entry.file_name()), entry.file_type()?)))?;
        files.extend(if kind.is_dir() {
            files_under(root, &path)?
        } else {
            vec![RepoPath(path.into_os_string().into_encoded_bytes())]
        });
    }
    Ok(files)
}

#[async_trait]
impl Repo for MockRepo {
    async fn default_target(&self) -> Result<String> {
        Ok("main".into())
    }

    async fn tip(&self, _: &str) -> Result<CommitId> {
        Ok(TIP)
    }

    async fn rulebook(&self, _: CommitId, overrides: &Map<String, Value>) -> Result<Arc<Rulebook>> {
        Ok(Rulebook::new(Rules::read(None, overrides)?, &[]).into())
    }

    async fn lend(&self, _: &Task, dispatch: DispatchId, _: &Rules, _: &Env) -> Result<Confinement> {
        let (fresh, mut workspaces) = (tempfile::tempdir()?, self.workspaces.lock());
        Ok(Confinement { cwd: workspaces.entry(dispatch).or_insert(fresh).path().to_owned(), ..Confinement::default() })
    }

    async fn snapshot(&self, dispatch: DispatchId, _: CommitId, _: &Rules) -> Result<Option<Snapshot>> {
        let files = self.workspaces.lock().get(&dispatch).map(|folder| files_under(folder.path(), Path::new("")));
        Ok(files.transpose()?.map(|files| self.commit(passing(files))))
    }

    async fn take_back(&self, dispatch: DispatchId) -> Result<()> {
        self.workspaces.lock().remove(&dispatch);
        Ok(())
    }

    fn lent(&self) -> Vec<DispatchId> {
        self.workspaces.lock().keys().copied().collect()
    }

    async fn import(&self, _: &Task, patch: &PatchReady) -> Result<Snapshot> {
        Ok(self.commit(Claim {
            files: patch.diff_files.iter().map(|path| path.as_str().into()).collect(),
            tests: patch.tests.clone(),
        }))
    }

    async fn carry(&self, snapshot: Snapshot, _: CommitId) -> Result<Carried> {
        Ok(Carried { snapshot, conflicts: Vec::new() })
    }

    async fn revert(&self, commit: CommitId, onto: CommitId) -> Result<Carried> {
        self.carry(self.commit(self.claim(commit)), onto).await
    }

    async fn offer(&self, _: &str, _: Snapshot, _: &str) -> Result<bool> {
        Err(metacore_engine::Error::invalid("a mock repo has no branches"))
    }

    async fn changed_paths(&self, _: CommitId, commit: CommitId) -> Result<Vec<RepoPath>> {
        Ok(self.claim(commit).files)
    }

    async fn diff(&self, work: Snapshot, _: usize) -> Result<(Vec<u8>, bool)> {
        let headers: String =
            self.claim(work.commit).files.iter().map(|path| format!("diff --git a/{path} b/{path}\n")).collect();
        Ok((headers.into(), true))
    }

    async fn measure(&self, request: &Request) -> Vec<GateResult> {
        let Claim { files, tests } = self.claim(request.commit);
        let changes: Vec<_> =
            files.into_iter().map(|path| Change { path, kind: ChangeKind::Modified, entry: EntryKind::File }).collect();
        let claimed = format!("{} passed and {} failed, as claimed", tests.passed, tests.failed);
        let result = |name: &String| match name.as_str() {
            gate::SCOPE => judge::scope(&request.scope, &changes, &[]),
            gate::PROTECTED => judge::protected(&request.rules.protected, &changes),
            gate::TESTS if tests.failed == 0 && tests.passed > 0 => GateResult::pass(name, &claimed),
            gate::TESTS => GateResult::fail(
                name,
                &claimed,
                vec![Finding::new("the claimed tests", tests.log.clone().unwrap_or_default())],
            ),
            _ => GateResult::pass(name, "a mock repo does not measure this"),
        };
        request.gates.iter().map(result).collect()
    }

    async fn changed_lines(&self, work: Snapshot) -> Result<u64> {
        Ok(self.claim(work.commit).files.len() as u64)
    }

    async fn candidate(&self, _: CommitId, picks: Vec<(Snapshot, String)>) -> Result<Vec<Placed>> {
        Ok(picks.into_iter().map(|(work, _)| Placed::Commit(work.commit)).collect())
    }

    async fn advance(&self, _: Mergeable) -> Result<Advanced> {
        Ok(Advanced::Moved)
    }

    async fn settle(&self, _: &str, _: CommitId, _: CommitId) -> Result<bool> {
        Ok(false)
    }
}
