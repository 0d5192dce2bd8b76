//! Passing commits between several stores of one source, through hidden refs there.

use bstr::ByteSlice;
use metacore_contracts::CommitId;

use crate::error::{Error, Result};
use crate::objects::{Objects, commit_id, oid};
use crate::program::LONG_DEADLINE;
use crate::snapshot::Snapshot;
use crate::store::Store;
use crate::transport::{MAX_ARGUMENTS, PUSH};

/// No clone or plain fetch brings these.
const SHARED: &str = "refs/metacore";

impl Store {
    /// Keeps `commit`, which descends from `base`, at the source until its `owner` is released. Safe to repeat.
    pub fn share(&self, owner: &str, base: CommitId, commit: CommitId) -> Result<()> {
        self.push_large_files(base, oid(commit))?;
        // Each has a ref of its own, so that a late push displaces nothing.
        let name = format!("{SHARED}/{owner}/{commit}");
        let output = self.git(&PUSH).args(["origin", &format!("{commit}:{name}")]).deadline(LONG_DEADLINE).output()?;
        match crate::transport::rejection(&output.stdout) {
            Some(cause) => Err(Error::PushRefused { branch: name, cause }),
            None => output.success().map(drop).map_err(|error| error.meaning(Error::Unreachable)),
        }
    }

    /// Brings those of `commits` that this store lacks.
    pub fn obtain(&self, commits: &[CommitId]) -> Result<()> {
        let mut missing = Vec::new();
        for commit in commits.iter().copied().map(oid) {
            missing.extend((!self.is_pinned(commit)?).then_some(commit));
        }
        if !missing.is_empty() {
            self.fetch(&missing)?;
        }
        missing.into_iter().try_for_each(|commit| self.pin(commit))
    }

    /// Removes from the source what was shared for `owners`.
    pub fn release(&self, owners: &[String]) -> Result<()> {
        for owners in owners.chunks(MAX_ARGUMENTS) {
            let patterns = owners.iter().map(|owner| format!("{SHARED}/{owner}/*"));
            let listing = self.git(&["ls-remote", "--refs", "origin"]).args(patterns).run()?;
            // A pattern matches the end of any ref's name, a branch's too.
            let names = listing.lines().filter_map(|line| line.split_once_str("\t")?.1.to_str().ok());
            let deletions: Vec<_> =
                names.filter(|name| name.starts_with(SHARED)).map(|name| format!(":{name}")).collect();
            for deletions in deletions.chunks(MAX_ARGUMENTS) {
                self.git(&PUSH).arg("origin").args(deletions).run()?;
            }
        }
        Ok(())
    }

    /// A merged commit as a change to its parent.
    pub fn own_change(&self, commit: CommitId) -> Result<Snapshot> {
        self.obtain(&[commit])?;
        let parent = self.objects.commit(oid(commit))?.parents.first().copied();
        Ok(Snapshot { base: parent.map_or(commit, commit_id), commit })
    }
}
