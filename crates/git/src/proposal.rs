//! The branch of a pull request, and what a forge has made of it.

use std::path::Path;

use bstr::ByteSlice;
use metacore_contracts::CommitId;

use crate::error::Result;
use crate::objects::{Objects, commit_id, oid};
use crate::program::Git;
use crate::source::branch_ref;
use crate::store::Store;

/// The URL of the remote `origin` of the repository at `path`, as its configuration has it.
pub fn origin(path: &Path) -> Result<Option<String>> {
    let output = Git::new(&["config", "--get", "remote.origin.url"]).cwd(path).output()?;
    Ok(output.status.success().then(|| output.stdout.trim_ascii().to_str_lossy().into_owned()))
}

impl Store {
    /// From now on git shows these `Basic` credentials to the source, and to no other address. They are in no file.
    pub fn log_in(&self, credentials: &str) {
        _ = self.login.set(format!("Authorization: Basic {credentials}"));
    }

    /// The commit that the source's branch is at, which is not fetched.
    pub fn branch_at(&self, branch: &str) -> Result<Option<CommitId>> {
        Ok(self.source_ref(&branch_ref(branch)?)?.map(commit_id))
    }

    /// Pushes `head`, which stands on `base`, to a branch that is still at `old`. Says whether it was.
    pub fn replace_branch(&self, branch: &str, old: Option<CommitId>, base: CommitId, head: CommitId) -> Result<bool> {
        self.push(&self.baton(branch)?, branch, old.map(oid), base, oid(head))
    }

    /// Whether `older` is in the history of `newer`, which is fetched if need be. `older` need not be here.
    pub fn descends_from(&self, newer: CommitId, older: CommitId) -> Result<bool> {
        if !self.is_pinned(oid(newer))? {
            self.fetch(&[oid(newer)])?;
        }
        Ok(self.objects.root(older).is_ok() && self.is_ancestor(older, newer)?)
    }
}
