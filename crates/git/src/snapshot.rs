//! Snapshots that do not come from a checkout, and handing one to the user as a branch.

use bstr::ByteSlice;
use gix::ObjectId;
use gix::objs::Kind;
use metacore_contracts::{CommitId, RepoPath};

use crate::error::{Error, Result};
use crate::objects::{Authorship, Batch, Objects, commit_id, oid};
use crate::program::Git;
use crate::source::branch_ref;
use crate::store::{Store, key_of};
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
}

/// What a path of a scratch commit becomes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Graft {
    /// The file or folder that this commit has there, or nothing if it has none.
    From(CommitId),
    Text(Vec<u8>),
    Remove,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Offered {
    Written,
    /// There is a branch that the hub did not write, or that is checked out, or that has moved since.
    Taken,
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
            let base = base.ok_or_else(|| Error::NoMergeBase { commit, target: target.to_owned() })?;
            Ok::<_, Error>((base, self.objects.root(commit)?))
        };
        let (base, root) = match work {
            Work::Branch(branch) => forked(self.tip(&branch)?)?,
            Work::Commit(hex) => forked(self.find_commit(&hex)?)?,
            Work::Diff { base, text } => (base, self.apply(base, text)?),
        };
        tree::check_rows(b"", &self.objects.tree(root)?.rows()?)?;
        for delta in tree::diff_with_trees(&self.objects, self.objects.root(base)?, root)? {
            tree::check_rows(&delta.path.0, &self.objects.tree(tree::subtree(delta.new))?.rows()?)?;
        }
        self.seal(Batch::new(&self.objects), base, root)
    }

    fn find_commit(&self, hex: &str) -> Result<CommitId> {
        let unknown = || Error::NoSuchCommit(hex.to_owned());
        let prefix = gix::hash::Prefix::from_hex(hex).ok().filter(|_| hex.len() >= 7).ok_or_else(unknown)?;
        let search = |repo: &gix::Repository| {
            let found = repo.objects.lookup_prefix(prefix, None).map_err(Error::unreadable)?.and_then(Result::ok);
            Ok::<_, Error>(found.filter(|id| repo.find_header(*id).is_ok_and(|header| header.kind() == Kind::Commit)))
        };
        let commit = match &self.user {
            Some(user) => search(&user.handle())?,
            None => {
                // A remote cannot be asked about part of an id, nor say why it withholds a whole one.
                let tips: Vec<_> = self.remote_refs("refs/heads/*")?.into_iter().map(|(_, id)| id).collect();
                self.fetch(&tips)?;
                self.objects.with(search)?
            }
        };
        let commit = commit.ok_or_else(unknown)?;
        if !self.is_pinned(commit)? {
            self.fetch(&[commit])?;
        }
        Ok(commit_id(commit))
    }

    fn apply(&self, base: CommitId, mut diff: String) -> Result<ObjectId> {
        let root = self.objects.root(base)?;
        if diff.trim().is_empty() {
            return Ok(root);
        } else if !diff.ends_with('\n') {
            diff.push('\n');
        }
        let scratch = self.scratch()?;
        let git = |args: &[&str]| {
            self.git(args).env("GIT_INDEX_FILE", scratch.path().join("index")).set("core.splitIndex", "false")
        };
        git(&["read-tree", &root.to_string()]).run()?;
        let apply = git(&["apply", "--cached", "--whitespace=nowarn", "--no-ignore-whitespace"]);
        apply.input(diff.as_bytes()).run().map_err(|e| e.meaning(Error::BadDiff))?;
        git(&["write-tree"]).id()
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

    /// Points `branch` at the source to an unsigned commit with the snapshot's files. Safe to repeat.
    /// It replaces only an earlier offer with the same `message`: any other is someone else's work.
    pub fn offer(&self, branch: &str, snapshot: Snapshot, message: &str) -> Result<Offered> {
        let (name, key) = (branch_ref(branch)?, key_of(&format!("{branch}\n{message}"))?);
        let record = |commit: ObjectId| format!("refs/offers/{key}-{commit}");
        let root = self.objects.root(snapshot.commit)?;
        let baton = self.baton(branch)?;
        let old = match self.source_ref(&name) {
            Err(Error::SymbolicBranch(_)) => return Ok(Offered::Taken),
            old => old?,
        };
        if let Some(old) = old {
            if self.read_ref(&record(old))?.is_none() {
                return Ok(Offered::Taken);
            }
            let offered = self.objects.commit(old)?;
            if offered.tree == root && offered.parents == [oid(snapshot.base)] {
                return Ok(Offered::Written);
            }
        }
        for tree in self.user.as_ref().map_or(Ok(Vec::new()), |user| user.work_trees())? {
            if tree.has_out(&name)? || tree.is_rebasing(&name)? {
                return Ok(Offered::Taken);
            }
        }

        let mut batch = Batch::new(&self.objects);
        let by = self.authorship().unwrap_or_else(|_| Authorship::fixed());
        let commit = batch.put_commit(&by, root, Some(oid(snapshot.base)), message)?;
        batch.flush()?;
        // The record goes first: after a crash, it is how the hub knows the branch for its own.
        self.write_ref(&record(commit), commit)?;
        let Some(user) = self.local() else {
            let pushed = self.push(&baton, branch, old, snapshot.base, commit)?;
            return Ok(if pushed { Offered::Written } else { Offered::Taken });
        };
        self.restore(user, snapshot.base)?;
        self.send(user, snapshot.base, &[commit])?;
        let values = [commit.to_string(), old.map(|old| old.to_string()).unwrap_or_default()];
        let update = Git::new(&["update-ref", "--no-deref", "-m", "metacore: offer", &name]).args(values);
        let output = update.git_dir(&user.git_dir).set("core.filesRefLockTimeout", "2000").holding(&baton).output()?;
        let lock = user.git_dir.join(format!("{name}.lock"));
        match output.success() {
            Ok(_) => Ok(Offered::Written),
            Err(_) if user.read_ref(&name)? != old => Ok(Offered::Taken),
            Err(_) if lock.exists() => Err(Error::Locked(lock)),
            Err(failure) => Err(failure),
        }
    }
}
