//! Notices a run that edits the sources which it is meant to test, as a build script can.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use metacore_contracts::{CommitId, EntryKind, RepoPath};
use metacore_core::judge::is_source;
use metacore_git::Store;
use metacore_sandbox::read_untrusted;

use crate::error::Result;
use crate::files;

/// A file's inode and the time of its last change, which no process can set.
type Stamp = Option<(u64, i64, i64)>;

pub struct Witness<'a> {
    store: &'a Store,
    commit: CommitId,
    checkout: &'a Path,
    sources: Vec<(Stamp, RepoPath)>,
}

fn stamp(checkout: &Path, path: &RepoPath) -> Stamp {
    fs::symlink_metadata(checkout.join(path.as_path())).ok().map(|file| (file.ino(), file.ctime(), file.ctime_nsec()))
}

impl<'a> Witness<'a> {
    pub fn before_the_run(store: &'a Store, commit: CommitId, checkout: &'a Path) -> Result<Self> {
        let entries = store.list(commit, &"".into())?.into_iter();
        let sources = entries.filter(|entry| matches!(entry.kind, EntryKind::File | EntryKind::Executable));
        let sources = sources.map(|entry| entry.path).filter(is_source).map(|path| (stamp(checkout, &path), path));
        Ok(Self { store, commit, checkout, sources: sources.collect() })
    }

    /// A generator that writes what is committed already has changed nothing.
    pub fn rewritten(self) -> Result<Vec<String>> {
        let mut rewritten = Vec::new();
        for (_, path) in self.sources.iter().filter(|(before, path)| stamp(self.checkout, path) != *before) {
            let committed = files::read(self.store, self.commit, path)?;
            let found = read_untrusted(&self.checkout.join(path.as_path()), committed.bytes().len() as u64);
            if !found.is_ok_and(|found| found == committed.bytes()) {
                rewritten.push(path.to_string());
            }
        }
        Ok(rewritten)
    }
}
