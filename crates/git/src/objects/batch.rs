//! New objects, gathered in memory and then made durable together.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use gix::ObjectId;
use gix::objs::Kind;
use gix::zlib::Compression;
use gix::zlib::stream::deflate;
use tempfile::NamedTempFile;

use super::{Authorship, Database, Objects, hash, pack};
use crate::error::{At, Result};
use crate::files;

/// A loose object costs two syncs; a pack costs three, and slows every later search a little.
const MAX_LOOSE: usize = 48;
const MAX_PENDING_BYTES: usize = 64 << 20;

pub struct Batch<'a> {
    database: &'a Database,
    destination: &'a Path,
    pending: Vec<Pending>,
    positions: HashMap<ObjectId, usize>,
    bytes: usize,
}

pub struct Pending {
    pub id: ObjectId,
    pub kind: Kind,
    pub data: Arc<Vec<u8>>,
    /// The position of an earlier version of the same thing.
    pub like: Option<usize>,
}

impl<'a> Batch<'a> {
    pub fn new(database: &'a Database) -> Self {
        Self::bound_for(database, &database.dir)
    }

    /// A batch for the objects folder of another repository.
    pub fn bound_for(database: &'a Database, destination: &'a Path) -> Self {
        Self { database, destination, pending: Vec::new(), positions: HashMap::new(), bytes: 0 }
    }

    /// Objects appear in the order of these calls, so add each after all that it refers to.
    pub fn add(&mut self, id: ObjectId, kind: Kind, data: Arc<Vec<u8>>, like: Option<ObjectId>) -> Result<()> {
        if !self.positions.contains_key(&id) {
            let like = like.and_then(|like| self.positions.get(&like).copied());
            self.positions.insert(id, self.pending.len());
            self.bytes += data.len();
            self.pending.push(Pending { id, kind, data, like });
        }
        if self.bytes > MAX_PENDING_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn put(&mut self, kind: Kind, data: Vec<u8>, like: Option<ObjectId>) -> Result<ObjectId> {
        let id = hash(kind, &data)?;
        if self.database.cached(id).is_none() {
            self.add(id, kind, Arc::new(data), like)?;
        }
        Ok(id)
    }

    pub fn put_commit(
        &mut self,
        by: &Authorship,
        tree: ObjectId,
        parent: Option<ObjectId>,
        message: &str,
    ) -> Result<ObjectId> {
        self.put(Kind::Commit, by.encode(tree, parent, message)?, None)
    }

    pub fn flush(&mut self) -> Result<()> {
        if self.pending.len() > MAX_LOOSE {
            self.write_pack()?;
        } else if !self.pending.is_empty() {
            self.write_loose()?;
        }
        for object in self.pending.drain(..).filter(|_| self.destination == self.database.dir) {
            self.database.remember(object.id, object.kind, &object.data);
        }
        self.positions.clear();
        self.bytes = 0;
        Ok(())
    }

    fn write_loose(&self) -> Result<()> {
        let (mut written, mut folders) = (Vec::new(), BTreeSet::new());
        for object in &self.pending {
            let hex = object.id.to_string();
            let folder = self.destination.join(&hex[..2]);
            if self.make_folder(&folder).at(&folder)? {
                folders.insert(self.destination.to_owned());
            }
            let header = gix::objs::encode::loose_header(object.kind, object.data.len() as u64);
            let file = temporary(&folder, "tmp_obj_", |file| {
                let mut zlib = deflate::Write::new(file, Compression::BEST_SPEED);
                zlib.write_all(&header)?;
                zlib.write_all(&object.data)?;
                zlib.flush()
            })?;
            written.push((file, folder.join(&hex[2..])));
            folders.insert(folder);
        }
        // Syncing only after all are written lets the file system commit its journal once.
        written.iter().try_for_each(|(file, path)| file.as_file().sync_all().at(path))?;
        written.into_iter().try_for_each(|(file, path)| file.persist(&path).map(drop).at(&path))?;
        folders.iter().try_for_each(|folder| files::sync(folder))
    }

    fn write_pack(&self) -> Result<()> {
        let folder = self.destination.join("pack");
        self.make_folder(&folder).at(&folder)?;
        let encoded = pack::encode(&self.pending).at(&folder)?;
        // Readers find a pack through its index, so that comes second.
        for (bytes, extension) in [(&encoded.pack, "pack"), (&encoded.index, "idx")] {
            let file = temporary(&folder, "tmp_pack_", |file| file.write_all(bytes).and_then(|()| file.sync_all()))?;
            file.persist(folder.join(format!("pack-{}.{extension}", encoded.name))).at(&folder)?;
        }
        files::sync(&folder)
    }

    /// Whether it is new. It gets its parent's mode, which in a shared repository lets the group write.
    fn make_folder(&self, folder: &Path) -> io::Result<bool> {
        match fs::create_dir(folder) {
            Err(e) if e.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            made => made
                .and_then(|()| fs::set_permissions(folder, self.destination.metadata()?.permissions()))
                .map(|()| true),
        }
    }
}

/// The prefixes are git's own, so that `git gc` removes a file that a crash left.
fn temporary(folder: &Path, prefix: &str, fill: impl FnOnce(&mut fs::File) -> io::Result<()>) -> Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    let mut file = builder.prefix(prefix).permissions(Permissions::from_mode(0o444)).tempfile_in(folder).at(folder)?;
    fill(file.as_file_mut()).at(folder)?;
    Ok(file)
}

impl Objects for Batch<'_> {
    fn read(&self, id: ObjectId, kind: Kind) -> Result<Arc<Vec<u8>>> {
        match self.positions.get(&id).map(|position| &self.pending[*position]) {
            Some(object) if object.kind == kind => Ok(object.data.clone()),
            _ => self.database.read(id, kind),
        }
    }
}
