//! Reading and writing git objects.

mod batch;
mod pack;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gix::ObjectId;
use gix::actor::Signature;
use gix::objs::{CommitRefIter, Kind, WriteTo};
use metacore_contracts::CommitId;
use parking_lot::Mutex;

pub use self::batch::Batch;
use crate::error::{Error, Result};
use crate::tree::{Tree, empty_tree};

pub const SHA1: gix::hash::Kind = gix::hash::Kind::Sha1;
const CACHE_BYTES: usize = 8 << 20;
const MAX_CACHED_BLOB: usize = 4 << 10;
const MAX_IDLE_HANDLES: usize = 8;

/// Packs come and go beneath every repository that the hub reads. By default gix looks for new ones once a second, and
/// in between calls their objects missing.
pub fn open_options() -> gix::open::Options {
    gix::open::Options::isolated().config_overrides(["gitoxide.objects.refreshAfter=0"])
}

/// Makes the next miss list the packs itself, and not trust a listing that another thread began earlier.
pub fn catch_up(repo: &gix::Repository) {
    repo.objects.store_ref().mark_disk_state_stale();
}

pub fn oid(commit: CommitId) -> ObjectId {
    commit.0.into()
}

pub fn bytes_of(id: ObjectId) -> [u8; 20] {
    id.as_slice().try_into().expect("only SHA-1 is compiled in")
}

pub fn commit_id(id: ObjectId) -> CommitId {
    CommitId(bytes_of(id))
}

pub fn hash(kind: Kind, data: &[u8]) -> Result<ObjectId> {
    gix::objs::compute_hash(SHA1, kind, data).map_err(Error::unreadable)
}

pub struct Commit {
    pub tree: ObjectId,
    pub parents: Vec<ObjectId>,
}

/// Who made a commit, and when.
pub struct Authorship {
    pub author: Signature,
    pub committer: Signature,
}

impl Authorship {
    /// Always the same, so that a commit's id follows from its tree and parent alone.
    pub fn fixed() -> Self {
        Self::hub(gix::date::Time::new(946_684_800, 0))
    }

    pub fn hub(time: gix::date::Time) -> Self {
        let hub = Signature { name: "MetaCore Hub".into(), email: "hub@metacore.invalid".into(), time };
        Self { author: hub.clone(), committer: hub }
    }

    fn encode(&self, tree: ObjectId, parent: Option<ObjectId>, message: &str) -> Result<Vec<u8>> {
        let commit = gix::objs::Commit {
            tree,
            parents: parent.into_iter().collect(),
            author: self.author.clone(),
            committer: self.committer.clone(),
            encoding: None,
            message: commit_message(message).into(),
            extra_headers: Vec::new(),
        };
        let mut bytes = Vec::new();
        commit.write_to(&mut bytes).map_err(Error::unreadable)?;
        Ok(bytes)
    }
}

/// Forges refuse a commit that holds a NUL.
pub fn commit_message(text: &str) -> String {
    text.replace('\0', "").trim_end().to_owned() + "\n"
}

/// Somewhere to read objects from.
pub trait Objects {
    fn read(&self, id: ObjectId, kind: Kind) -> Result<Arc<Vec<u8>>>;

    fn blob(&self, id: ObjectId) -> Result<Arc<Vec<u8>>> {
        self.read(id, Kind::Blob)
    }

    fn tree(&self, id: ObjectId) -> Result<Tree> {
        Ok(Tree(if id == empty_tree() { Arc::default() } else { self.read(id, Kind::Tree)? }))
    }

    fn commit(&self, id: ObjectId) -> Result<Commit> {
        let bytes = self.read(id, Kind::Commit)?;
        let fields = || CommitRefIter::from_bytes(&bytes, SHA1);
        Ok(Commit { tree: fields().tree_id().map_err(Error::unreadable)?, parents: fields().parent_ids().collect() })
    }

    fn root(&self, commit: CommitId) -> Result<ObjectId> {
        Ok(self.commit(oid(commit))?.tree)
    }
}

/// The objects of the hub's store. Recent trees and commits stay in memory.
pub struct Database {
    pub dir: PathBuf,
    repo: gix::ThreadSafeRepository,
    /// A handle is costly to make, and carries a cache of delta bases.
    handles: Mutex<Vec<gix::Repository>>,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    objects: HashMap<ObjectId, (Kind, Arc<Vec<u8>>)>,
    bytes: usize,
}

impl Database {
    pub fn open(git_dir: &Path) -> Result<Self> {
        let repo =
            gix::open_opts(git_dir, open_options().open_path_as_is(true)).map_err(Error::unreadable)?.into_sync();
        Ok(Self { dir: git_dir.join("objects"), repo, handles: Mutex::default(), cache: Mutex::default() })
    }

    pub fn with<T>(&self, work: impl FnOnce(&gix::Repository) -> T) -> T {
        let idle = self.handles.lock().pop();
        let handle = idle.unwrap_or_else(|| self.repo.to_thread_local());
        let outcome = work(&handle);
        let mut handles = self.handles.lock();
        if handles.len() < MAX_IDLE_HANDLES {
            handles.push(handle);
        }
        outcome
    }

    /// For work that passes over a missing object in silence, and so cannot be tried again.
    pub fn search<T>(&self, work: impl FnOnce(&gix::Repository) -> T) -> T {
        self.with(|repo| {
            catch_up(repo);
            work(repo)
        })
    }

    fn find<T>(&self, mut look: impl FnMut(&gix::Repository) -> gix::Result<Option<T>>) -> Result<Option<T>> {
        match self.with(&mut look) {
            Ok(None) => self.search(look),
            found => found,
        }
        .map_err(Error::unreadable)
    }

    /// May deny an object that is being stored at this moment.
    pub fn has(&self, id: ObjectId) -> Result<bool> {
        Ok(self.cached(id).is_some() || self.with(|repo| repo.has_object(id)).map_err(Error::unreadable)?)
    }

    pub fn size(&self, id: ObjectId) -> Result<u64> {
        match self.cached(id) {
            Some((_, data)) => Ok(data.len() as u64),
            None => self
                .find(|repo| Ok(repo.try_find_header(id)?.map(|header| header.size())))?
                .ok_or_else(|| Error::Unreadable(format!("the object {id} is missing"))),
        }
    }

    fn cached(&self, id: ObjectId) -> Option<(Kind, Arc<Vec<u8>>)> {
        self.cache.lock().objects.get(&id).cloned()
    }

    fn remember(&self, id: ObjectId, kind: Kind, data: &Arc<Vec<u8>>) {
        if kind == Kind::Blob && data.len() > MAX_CACHED_BLOB {
            return;
        }
        let mut cache = self.cache.lock();
        if cache.bytes > CACHE_BYTES {
            *cache = Cache::default();
        }
        if cache.objects.insert(id, (kind, data.clone())).is_none() {
            cache.bytes += data.capacity() + size_of::<(ObjectId, Vec<u8>)>();
        }
    }
}

impl Objects for Database {
    fn read(&self, id: ObjectId, kind: Kind) -> Result<Arc<Vec<u8>>> {
        if let Some((_, data)) = self.cached(id).filter(|(found, _)| *found == kind) {
            return Ok(data);
        }
        let mut data = Vec::new();
        let found = self.find(|repo| {
            let object = gix::objs::Find::try_find(&repo.objects, &id, &mut data)?;
            Ok(object.map(|object| (object.kind, object.data.len())))
        })?;
        match found {
            Some((found, length)) if found == kind => data.truncate(length),
            _ if kind == Kind::Commit => return Err(Error::NoSuchCommit(id.to_string())),
            _ if kind == Kind::Blob && id.is_empty_blob() => {}
            _ => return Err(Error::Unreadable(format!("the {kind} {id} is missing"))),
        }
        if kind == Kind::Blob {
            return Ok(Arc::new(data));
        }
        data.shrink_to_fit();
        let data = Arc::new(data);
        self.remember(id, kind, &data);
        Ok(data)
    }
}
