//! One leased checkout.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use metacore_contracts::{CommitId, Scope};

use super::dir::Dir;
use super::model::Model;
use super::{Pool, git_dir, point, scan};
use crate::error::{At, Error, Result};
use crate::files;
use crate::objects::{Objects, oid};
use crate::program::parse_id;
use crate::snapshot::Snapshot;
use crate::tree::empty_tree;

const TREE: &str = "tree";
const SIDE: &str = "side";
/// Present while the files are someone's unsaved work, and holds that owner's name.
const OWNER: &str = "owner";
const PREFER: &str = "prefer";
const MODEL: &str = "model";
/// The tree whose files may be on disk.
const POINTED: &str = "pointed";

/// The model is saved once a restart would otherwise have this many bytes to read or write again.
const MAX_UNSAVED_COST: u64 = 1 << 20;

/// A checkout's folder in the pool.
#[derive(Default)]
pub(super) struct Slot {
    pub number: u64,
    pub dir: PathBuf,
    pub prefer: String,
    /// Loaded when first needed, and dropped when a step fails halfway.
    model: Option<Model>,
    unsaved_cost: u64,
}

impl Slot {
    pub fn new(pool_dir: &Path, number: u64) -> Self {
        Self { number, dir: pool_dir.join(number.to_string()), ..Self::default() }
    }

    /// A slot that an earlier daemon left, and its owner if it has one.
    pub fn load(pool_dir: &Path, number: u64) -> Result<(Self, Option<String>)> {
        let slot = Self::new(pool_dir, number);
        let text = |name| Ok::<_, Error>(files::read(&slot.dir.join(name))?.map(String::from_utf8_lossy_owned));
        let (prefer, owner) = (text(PREFER)?.unwrap_or_default(), text(OWNER)?);
        Ok((Self { prefer, ..slot }, owner))
    }

    pub fn prepare(&mut self, prefer: &str) -> Result<()> {
        std::fs::create_dir_all(&self.dir).at(&self.dir)?;
        let dir = Dir::trusted(&self.dir).at(&self.dir)?;
        [TREE, SIDE].iter().try_for_each(|name| dir.enter_or_make(name.as_bytes()).map(drop)).at(&self.dir)?;
        if self.prefer != prefer {
            prefer.clone_into(&mut self.prefer);
            overwrite(&self.dir.join(PREFER), prefer)?;
        }
        Ok(())
    }
}

/// Truncating a file and writing it again makes ext4 flush it, so it is replaced.
fn overwrite(path: &Path, text: &str) -> Result<()> {
    files::remove(path)?;
    std::fs::write(path, text).at(path)
}

/// A folder of files that is its own git repository. Dropping it returns it to the pool, unless it
/// was started and not released: then it waits, as it is, for [`Pool::held_by`].
pub struct Checkout {
    pool: Arc<Pool>,
    slot: Slot,
    owner: String,
    started: bool,
    path: PathBuf,
    side_dir: PathBuf,
}

impl Checkout {
    pub(super) fn new(pool: Arc<Pool>, slot: Slot, owner: &str, started: bool) -> Self {
        let (path, side_dir) = (slot.dir.join(TREE), slot.dir.join(SIDE));
        Self { pool, slot, owner: owner.to_owned(), started, path, side_dir }
    }

    pub(super) fn prepare(mut self, prefer: &str) -> Result<Self> {
        self.slot.prepare(prefer).map(|()| self)
    }

    /// The same for the checkout's whole life.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A folder beside it for the caller's use. It outlasts the lease, and is removed with the checkout.
    pub fn side_dir(&self) -> &Path {
        &self.side_dir
    }

    /// Makes the files exactly those of `files`, in a clean repository with HEAD and the index at
    /// `head`. Everything else is removed, but for untracked paths in `keep`. No program may be
    /// running in the checkout. If this fails or is cut short, the checkout is no longer started.
    pub fn point(&mut self, head: CommitId, files: CommitId, keep: &Scope) -> Result<()> {
        let store = self.pool.store.clone();
        store.objects.root(head)?;
        let tree = store.objects.root(files)?;
        // Half-written files must never be resumed as the owner's work.
        let was_started = self.started;
        self.stop()?;

        let mut model = self.take_model();
        let pool = self.pool.clone();
        let _filling = model.root.nodes.is_empty().then(|| pool.filling());
        let root = Dir::trusted(&self.slot.dir).and_then(|slot| slot.enter_or_make(TREE.as_bytes())).at(&self.path)?;
        let pointed = self.slot.dir.join(POINTED);
        let last = files::read(&pointed)?.and_then(|hex| parse_id(&hex).ok());
        if last != Some(tree) {
            let is_stored = last.map_or(Ok(false), |last| store.objects.has(last))?;
            match last.filter(|_| is_stored) {
                Some(last) => point::remove_formerly_tracked(&store, &root, last, tree, keep)?,
                // Nothing can be kept when it is not known what was tracked.
                None => root
                    .list()
                    .and_then(|all| all.iter().try_for_each(|entry| root.remove(&entry.name)))
                    .at(&self.path)?,
            }
            overwrite(&pointed, &tree.to_string())?;
        }
        let cost = point::write_files(&store, &root, &mut model, tree, keep)?;
        git_dir::write(&store, &root, oid(head), &model.root)?;
        if cost > 0 {
            point::settle(&mut model.root, SystemTime::now());
        }

        self.slot.unsaved_cost = self.slot.unsaved_cost.saturating_add(cost);
        if self.slot.unsaved_cost > MAX_UNSAVED_COST || !self.slot.dir.join(MODEL).exists() {
            model.save(&self.slot.dir.join(MODEL))?;
            self.slot.unsaved_cost = 0;
        }
        self.slot.model = Some(model);
        if was_started { self.start() } else { Ok(()) }
    }

    /// From here on the files are the owner's unsaved work, across restarts.
    pub fn start(&mut self) -> Result<()> {
        if !self.started {
            files::write_durably(&self.slot.dir.join(OWNER), self.owner.as_bytes())?;
            self.started = true;
            self.pool.state.lock().owners.insert(self.slot.number, self.owner.clone());
        }
        Ok(())
    }

    fn stop(&mut self) -> Result<()> {
        if self.started {
            files::remove(&self.slot.dir.join(OWNER))?;
            self.started = false;
            self.pool.state.lock().owners.remove(&self.slot.number);
        }
        Ok(())
    }

    /// The files as they are on disk, less those that `base` lacks and that are ignored or in `never`.
    /// It may be called while programs run in the checkout.
    ///
    /// A repository that was made inside the checkout counts as plain files. Of a submodule, only
    /// the commit that it has checked out counts.
    pub fn snapshot(&mut self, base: CommitId, never: &Scope) -> Result<Snapshot> {
        let store = self.pool.store.clone();
        let base_tree = store.objects.root(base)?;
        let root = files::found(Dir::trusted(&self.slot.dir)).at(&self.path)?;
        let root = root.map(|slot| slot.enter(TREE.as_bytes())).transpose().at(&self.path)?.flatten();
        let root = root.ok_or_else(|| Error::WorkspaceGone(self.path.clone()))?;

        let mut model = self.take_model();
        let batch = scan::scan(&store, &root, &mut model.root, base_tree, never)?;
        // In a sandbox, `rm -r` on the workspace can remove all but the folder itself.
        if model.root.nodes.is_empty() && base_tree != empty_tree() && root.stat(b".git").at(&self.path)?.is_none() {
            return Err(Error::WorkspaceGone(self.path.clone()));
        }
        let snapshot = store.seal(batch, base, model.root.tree.into())?;
        self.slot.model = Some(model);
        Ok(snapshot)
    }

    /// Gives the files up, and returns the checkout to the pool.
    pub fn release(mut self) -> Result<()> {
        self.stop()
    }

    fn take_model(&mut self) -> Model {
        self.slot.model.take().unwrap_or_else(|| Model::load(&self.slot.dir.join(MODEL)))
    }
}

impl Drop for Checkout {
    fn drop(&mut self) {
        self.pool.take_back(std::mem::take(&mut self.slot), self.started);
    }
}
