//! Snapshots that do not come from a checkout.

use bstr::ByteSlice;
use gix::ObjectId;
use gix::objs::Kind;
use metacore_contracts::{CommitId, RepoPath};

use crate::error::{Error, Result};
use crate::objects::{Authorship, Batch, Objects, commit_id, oid};
use crate::store::Store;
use crate::tree::{self, Item, Shape};

/// Work, as one unsigned commit whose only parent is `base`. The same files and base give the same commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Snapshot {
    pub base: CommitId,
    pub commit: CommitId,
}

/// Work that was done outside the hub.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Work {
    Branch(String),
    /// 7 to 40 hex digits.
    Commit(String),
    Diff {
        base: CommitId,
        text: String,
    },
    /// A diff against a commit that its author names, which need not be one of the target.
    DiffOn {
        commit: String,
        text: String,
    },
}

/// What a path of a scratch commit becomes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Graft {
    /// The file or folder that this commit has there, or nothing if it has none.
    From(CommitId),
    Text(Vec<u8>),
    Remove,
}

impl Store {
    /// Makes `tree` on `base` a durable, pinned snapshot.
    pub(crate) fn seal(&self, mut batch: Batch<'_>, base: CommitId, tree: ObjectId) -> Result<Snapshot> {
        let commit = batch.put_commit(&Authorship::fixed(), tree, Some(oid(base)), "Snapshot")?;
        batch.flush()?;
        self.pin(commit)?;
        Ok(Snapshot { base, commit: commit_id(commit) })
    }

    /// For a branch or a commit, the base is where it forked from `target`.
    pub fn import(&self, work: Work, target: &str) -> Result<Snapshot> {
        let forked = |commit| {
            let base = self.merge_base(commit, self.tip(target)?)?;
            base.ok_or_else(|| Error::NoMergeBase { commit, target: target.to_owned() })
        };
        let whole = |commit| Ok::<_, Error>((forked(commit)?, self.objects.root(commit)?));
        let mut batch = Batch::new(&self.objects);
        let (base, root) = match work {
            Work::Branch(branch) => whole(self.tip(&branch)?)?,
            Work::Commit(hex) => whole(self.find_commit(&hex)?)?,
            Work::Diff { base, text } => (base, self.apply(&mut batch, self.objects.root(base)?, text)?),
            Work::DiffOn { commit, text } => {
                let commit = self.find_commit(&commit)?;
                (forked(commit)?, self.apply(&mut batch, self.objects.root(commit)?, text)?)
            }
        };
        tree::check_rows(b"", &batch.tree(root)?.rows()?)?;
        for delta in tree::diff_with_trees(&batch, self.objects.root(base)?, root)? {
            tree::check_rows(&delta.path.0, &batch.tree(tree::subtree(delta.new))?.rows()?)?;
        }
        self.seal(batch, base, root)
    }

    fn find_commit(&self, hex: &str) -> Result<CommitId> {
        let unknown = || Error::NoSuchCommit(hex.to_owned());
        let prefix = gix::hash::Prefix::from_hex(hex).ok().filter(|_| hex.len() >= 7).ok_or_else(unknown)?;
        let search = |repo: &gix::Repository| {
            let found = repo.objects.lookup_prefix(prefix, None).map_err(Error::unreadable)?.and_then(Result::ok);
            Ok::<_, Error>(found.filter(|id| repo.find_header(*id).is_ok_and(|header| header.kind() == Kind::Commit)))
        };
        let commit = match &self.user {
            Some(user) => search(&user.objects())?,
            None => {
                // A remote cannot be asked about part of an id, nor say why it withholds a whole one.
                let tips: Vec<_> = self.remote_refs("refs/heads/*")?.into_iter().map(|(_, id)| id).collect();
                self.fetch(&tips)?;
                self.objects.search(search)?
            }
        };
        let commit = commit.ok_or_else(unknown)?;
        if !self.is_pinned(commit)? {
            self.fetch(&[commit])?;
        }
        Ok(commit_id(commit))
    }

    /// A scratch commit on `onto`, with some paths replaced. It is not pinned.
    pub fn graft(&self, onto: CommitId, edits: Vec<(RepoPath, Graft)>) -> Result<CommitId> {
        let mut batch = Batch::new(&self.objects);
        let mut items = Vec::new();
        for (path, graft) in &edits {
            tree::check_depth(&path.0)?;
            if !path.0.split_str("/").all(tree::is_safe_name) {
                return Err(Error::UnsafePath(path.clone()));
            }
            let item = match graft {
                Graft::From(commit) => self.item(*commit, &path.0)?,
                Graft::Text(text) => {
                    let shape =
                        self.item(onto, &path.0)?.filter(|old| old.is_file()).map_or(Shape::Blob, |old| old.shape);
                    Some(Item { shape, id: batch.put(Kind::Blob, text.clone(), None)? })
                }
                Graft::Remove => None,
            };
            items.push((path.as_bytes(), item));
        }
        let root = tree::edit(&mut batch, self.objects.root(onto)?, &items)?;
        let commit = batch.put_commit(&Authorship::fixed(), root, Some(oid(onto)), "Graft")?;
        batch.flush()?;
        Ok(commit_id(commit))
    }
}
