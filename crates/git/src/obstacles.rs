//! The user's checkout of a target: what a merge would overwrite there, and undoing half of one.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, Metadata};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use bstr::ByteSlice;
use gix::index::entry::{Flags, Stage};
use gix::objs::Kind;
use metacore_contracts::{CommitId, RepoPath};

use crate::error::{At, Error, Result};
use crate::files::{self, Baton, as_path};
use crate::objects::{Objects, SHA1, hash, oid};
use crate::program::{Git, LONG_DEADLINE, parse_id};
use crate::source::{UserRepo, WorkTree, branch_ref};
use crate::store::Store;
use crate::transport::MAX_ARGUMENTS;
use crate::tree::{self, Delta, Item, Shape};

const UNFINISHED: [(&str, &str); 6] = [
    ("MERGE_HEAD", "a merge"),
    ("CHERRY_PICK_HEAD", "a cherry-pick"),
    ("REVERT_HEAD", "a revert"),
    ("sequencer", "a cherry-pick or revert"),
    ("rebase-merge", "a rebase"),
    ("rebase-apply", "a rebase or `git am`"),
];

/// Why a branch cannot move now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacles {
    pub checkout: PathBuf,
    /// Staged, unstaged, untracked or ignored files that the merge would change.
    pub paths: Vec<RepoPath>,
    /// A lock file that is held, or a rebase or merge in progress, in words.
    pub busy: Option<String>,
}

pub(crate) enum Survey {
    NotCheckedOut,
    Clear {
        checkout: WorkTree,
        /// Git takes a file that was only touched for an edited one, until its index is refreshed.
        stale_index: bool,
    },
    Blocked(Obstacles),
}

impl Store {
    /// What would block [`Store::advance`] now. Changes nothing.
    pub fn obstacles(&self, branch: &str, from: CommitId, to: CommitId) -> Result<Option<Obstacles>> {
        let name = branch_ref(branch)?;
        let Some(user) = self.local() else { return Ok(None) };
        // Against another tip the user's newer commits would look like edits.
        if user.read_ref(&name)? != Some(oid(from)) {
            return Ok(None);
        }
        Ok(match self.survey(user, &name, from, to)? {
            Survey::Blocked(obstacles) => Some(obstacles),
            _ => None,
        })
    }

    pub(crate) fn held_lock(&self, user: &UserRepo, name: &str) -> Result<Option<PathBuf>> {
        let mut locks = vec![user.git_dir.join(format!("{name}.lock"))];
        for tree in user.work_trees()? {
            if tree.has_out(name)? {
                locks.extend(["index.lock", "HEAD.lock"].map(|lock| tree.git_dir.join(lock)));
            }
        }
        Ok(locks.into_iter().find(|lock| lock.exists()))
    }

    pub(crate) fn survey(&self, user: &UserRepo, name: &str, from: CommitId, to: CommitId) -> Result<Survey> {
        let busy = |checkout: &PathBuf, why: String| {
            Ok(Survey::Blocked(Obstacles { checkout: checkout.clone(), paths: Vec::new(), busy: Some(why) }))
        };
        let mut checkouts = Vec::new();
        for tree in user.work_trees()? {
            if tree.is_rebasing(name)? {
                return busy(&tree.root, "a rebase is in progress".to_owned());
            } else if tree.has_out(name)? {
                checkouts.push(tree);
            }
        }
        if let Some(lock) = self.held_lock(user, name)? {
            let checkout = checkouts.first().map_or(&user.main, |tree| &tree.root);
            return busy(checkout, format!("the lock file {} exists", lock.display()));
        }
        let checkout = match &checkouts[..] {
            [] => return Ok(Survey::NotCheckedOut),
            [checkout] => checkout.clone(),
            [one, other, ..] => {
                return busy(&other.root, format!("the branch is also checked out in {}", one.root.display()));
            }
        };
        if let Some((_, what)) = UNFINISHED.iter().find(|(file, _)| checkout.git_dir.join(file).exists()) {
            return busy(&checkout.root, format!("{what} is in progress"));
        }

        let deltas = self.deltas(from, to)?;
        let mut look = Look::new(self, &checkout, &deltas)?;
        if look.index.entries().iter().any(|entry| entry.stage() != Stage::Unconflicted) {
            return busy(&checkout.root, "there are unresolved conflicts".to_owned());
        }
        deltas.iter().try_for_each(|delta| look.at(delta))?;
        look.at_converted()?;
        let (paths, stale_index) = (Vec::from_iter(look.in_the_way), look.stale_index);
        Ok(if paths.is_empty() {
            Survey::Clear { checkout, stale_index }
        } else {
            Survey::Blocked(Obstacles { checkout: checkout.root, paths, busy: None })
        })
    }

    /// Takes back what an unfinished move to `to` wrote. A file that holds anything else is the user's.
    pub(crate) fn roll_back(&self, checkout: &WorkTree, from: CommitId, to: CommitId, baton: &Baton) -> Result<()> {
        let deltas = self.deltas(from, to)?;
        let look = Look::new(self, checkout, &deltas)?;
        let git = |args: &[&str]| checkout.enter(Git::new(args)).deadline(LONG_DEADLINE);
        if deltas.iter().all(|delta| look.staged(&delta.path.0) == delta.new) {
            // If the user has edited those files since, git declines, and the next move finds them in step.
            git(&["update-index", "-q", "--ignore-submodules", "--refresh"]).holding(baton).output()?;
            git(&["read-tree", "-m", "-u", &to.to_string(), &from.to_string()]).holding(baton).output()?;
            return Ok(());
        }
        let mut missing = Vec::new();
        for Delta { path, old, new } in deltas.iter().filter(|delta| look.staged(&delta.path.0) == delta.old) {
            let on_disk = checkout.root.join(path.as_path());
            if let (Some(new), Some(found)) = (new.filter(|new| new.shape != Shape::Commit), look.stat(&path.0)?)
                && self.is_half_written(&look, path, *old, new, &found)?
            {
                files::remove(&on_disk)?;
                let folders = on_disk.ancestors().skip(1).take_while(|folder| *folder != checkout.root);
                _ = folders.map(fs::remove_dir).find(Result::is_err);
            }
            missing.extend(old.map(|_| path));
        }
        missing
            .retain(|path| checkout.root.join(path.as_path()).symlink_metadata().is_err() && !look.is_sparse(&path.0));
        for paths in missing.chunks(MAX_ARGUMENTS) {
            git(&["checkout-index", "--"]).args(paths.iter().map(|path| path.as_path())).holding(baton).run()?;
        }
        Ok(())
    }

    /// Whether the file is `new`, or the start of it where the disk filled up.
    fn is_half_written(
        &self,
        look: &Look<'_>,
        path: &RepoPath,
        old: Option<Item>,
        new: Item,
        found: &Metadata,
    ) -> Result<bool> {
        if !found.is_file() && !found.is_symlink() {
            return Ok(false);
        }
        let content = look.content(&path.0, found)?;
        let item = Item { shape: shape_of(found), id: hash(Kind::Blob, &content)? };
        if Some(item) == old || item.shape != new.shape {
            return Ok(false);
        }
        let cut_at_a_block = content.len() % 512 == 0 && self.objects.blob(new.id)?.starts_with(&content);
        Ok(item == new || cut_at_a_block || found.is_file() && look.as_committed(&[path])? == [new.id])
    }
}

/// One look at a checkout, for the paths that a merge changes.
struct Look<'a> {
    checkout: &'a WorkTree,
    index: gix::index::File,
    trusts_modes: bool,
    removed: HashSet<&'a [u8]>,
    seen_folders: HashSet<&'a [u8]>,
    /// Files whose bytes are not their blob's, which line endings or a filter may explain.
    converted: Vec<(&'a RepoPath, Item)>,
    in_the_way: BTreeSet<RepoPath>,
    stale_index: bool,
}

impl<'a> Look<'a> {
    fn new(store: &Store, checkout: &'a WorkTree, deltas: &'a [Delta]) -> Result<Self> {
        let index = gix::index::File::at_or_default(checkout.git_dir.join("index"), SHA1, true, Default::default());
        Ok(Self {
            checkout,
            index: index.map_err(Error::unreadable)?,
            trusts_modes: store.settings()?.flag("core.filemode") != Some(false),
            removed: deltas.iter().filter(|delta| delta.new.is_none()).map(|delta| delta.path.as_bytes()).collect(),
            seen_folders: HashSet::new(),
            converted: Vec::new(),
            in_the_way: BTreeSet::new(),
            stale_index: false,
        })
    }

    fn staged(&self, path: &[u8]) -> Option<Item> {
        let entry = self.index.entry_by_path(path.as_bstr())?;
        Some(Item { shape: entry.mode.to_tree_entry_mode()?.kind(), id: entry.id })
    }

    /// Whether a sparse checkout leaves the path off the disk.
    fn is_sparse(&self, path: &[u8]) -> bool {
        let entry = self.index.entry_by_path(path.as_bstr());
        entry.is_some_and(|entry| entry.flags.contains(Flags::SKIP_WORKTREE)) || self.is_in_sparse_folder(path)
    }

    fn is_in_sparse_folder(&self, path: &[u8]) -> bool {
        self.index.is_sparse() && tree::ancestors(path).any(|folder| self.staged(&[folder, b"/"].concat()).is_some())
    }

    fn stat(&self, path: &[u8]) -> Result<Option<Metadata>> {
        let path = self.checkout.root.join(as_path(path));
        files::found(path.symlink_metadata()).at(&path)
    }

    fn content(&self, path: &[u8], found: &Metadata) -> Result<Vec<u8>> {
        let path = self.checkout.root.join(as_path(path));
        let content = if found.is_symlink() {
            fs::read_link(&path).map(|to| to.into_os_string().into_vec())
        } else {
            fs::read(&path)
        };
        content.at(&path)
    }

    fn block(&mut self, path: &[u8]) {
        self.in_the_way.insert(RepoPath(path.to_vec()));
    }

    fn at(&mut self, delta: &'a Delta) -> Result<()> {
        let path = delta.path.as_bytes();
        let staged = self.staged(path);
        if self.is_in_sparse_folder(path) {
            return Ok(());
        } else if staged == delta.new && delta.new.is_some() {
            // The user staged the same, and git leaves the file as it is.
            return Ok(());
        } else if staged != delta.old && (staged.is_some() || delta.new.is_some() || self.stat(path)?.is_some()) {
            self.block(path);
            return Ok(());
        }
        for folder in tree::ancestors(path).skip(1) {
            if self.removed.contains(folder) {
                // What a removed link leads to is not in the way.
                return Ok(());
            } else if self.seen_folders.insert(folder)
                && (self.staged(folder).is_some() || self.stat(folder)?.is_some_and(|found| !found.is_dir()))
            {
                self.block(folder);
            }
        }
        if delta.old.is_none() {
            let below = self.index.prefixed_entries([path, b"/"].concat().as_bstr()).unwrap_or_default();
            let staged = below.iter().map(|entry| entry.path(&self.index).as_bytes());
            self.in_the_way
                .extend(staged.filter(|path| !self.removed.contains(path)).map(|path| RepoPath(path.to_vec())));
        }
        self.at_disk(delta)
    }

    fn at_disk(&mut self, Delta { path, old, new }: &'a Delta) -> Result<()> {
        let old_file = old.filter(|old| old.shape != Shape::Commit);
        let only_a_submodule = old.iter().chain(new).all(|item| item.shape == Shape::Commit);
        match (old_file, self.stat(&path.0)?) {
            // The user deleted it, and git would bring it back.
            (Some(_), None) if new.is_some() && !self.is_sparse(&path.0) => self.block(&path.0),
            (_, None) => {}
            (Some(old), Some(found)) if found.is_file() || found.is_symlink() => self.at_file(path, old, &found)?,
            // Git moves a submodule's pointer and leaves its folder alone.
            (None, Some(found)) if found.is_dir() && only_a_submodule => {}
            (None, Some(found)) if found.is_dir() => self.at_folder(&path.0)?,
            _ => self.block(&path.0),
        }
        Ok(())
    }

    /// A folder gives way to a file only if the merge removes all that is in it.
    fn at_folder(&mut self, folder: &[u8]) -> Result<()> {
        let on_disk = self.checkout.root.join(as_path(folder));
        for entry in fs::read_dir(&on_disk).at(&on_disk)? {
            let entry = entry.at(&on_disk)?;
            let path = tree::join(folder, entry.file_name().as_bytes());
            let is_dir = entry.file_type().at(&on_disk)?.is_dir();
            if is_dir && (self.index.path_is_directory(path.as_bstr()) || self.removed.contains(&path[..])) {
                self.at_folder(&path)?;
            } else if !self.removed.contains(&path[..]) {
                self.block(&path);
            }
        }
        Ok(())
    }

    /// Reads the file whatever the index says of it: `assume-unchanged` hides an edit from git.
    fn at_file(&mut self, path: &'a RepoPath, old: Item, found: &Metadata) -> Result<()> {
        let shape = shape_of(found);
        if shape != old.shape && (self.trusts_modes || found.is_symlink() || !old.is_file()) {
            self.block(&path.0);
        } else if hash(Kind::Blob, &self.content(&path.0, found)?)? != old.id {
            if found.is_file() { self.converted.push((path, old)) } else { self.block(&path.0) }
        }
        let recorded = self.index.entry_by_path(path.0.as_bstr()).map(|entry| entry.stat);
        self.stale_index |= recorded.is_none_or(|stat| {
            (stat.ctime.secs, stat.ctime.nsecs, stat.ino)
                != (found.ctime() as u32, found.ctime_nsec() as u32, found.ino() as u32)
        });
        Ok(())
    }

    fn at_converted(&mut self) -> Result<()> {
        for files in std::mem::take(&mut self.converted).chunks(MAX_ARGUMENTS) {
            let ids = self.as_committed(&files.iter().map(|(path, _)| *path).collect::<Vec<_>>())?;
            let edited = files.iter().enumerate().filter(|(at, (_, old))| ids.get(*at) != Some(&old.id));
            self.in_the_way.extend(edited.map(|(_, (path, _))| (*path).clone()));
        }
        Ok(())
    }

    fn as_committed(&self, paths: &[&RepoPath]) -> Result<Vec<gix::ObjectId>> {
        let git = self.checkout.enter(Git::new(&["hash-object", "--"])).args(paths.iter().map(|path| path.as_path()));
        git.run()?.lines().map(parse_id).collect()
    }
}

fn shape_of(found: &Metadata) -> Shape {
    match found.mode() & 0o100 {
        _ if found.is_symlink() => Shape::Link,
        0 => Shape::Blob,
        _ => Shape::BlobExecutable,
    }
}
