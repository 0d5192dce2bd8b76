//! Making the files on disk those of the model.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use bstr::ByteSlice;
use gix::ObjectId;
use gix::objs::Kind;
use metacore_contracts::{RepoPath, Scope};
use parking_lot::Mutex;

use super::dir::{Dir, Stat};
use super::model::{Body, File, Folder, Form, Model, Node, Seen};
use super::spread::spread;
use super::{MAX_FILE_BYTES, git_dir};
use crate::attributes::{AttributeFiles, Attributes, Desk};
use crate::error::{At, Result};
use crate::files::as_path;
use crate::objects::{Objects, bytes_of, hash};
use crate::store::Store;
use crate::tree::{self, Item};

/// Writes the tree `files` into `root`. Gives the cost, in bytes to read, of learning again what was written.
pub fn write_files(store: &Store, root: &Dir, model: &mut Model, files: ObjectId, keep: &Scope) -> Result<u64> {
    model.root.plan(store, b"", files)?;
    let mut sources = AttributeFiles::new();
    model.root.attribute_files(store, b"", &mut sources)?;
    let attributes = Attributes::new(store.settings()?, sources)?;
    let fingerprint = bytes_of(attributes.fingerprint()?);

    let mut pass = Pass {
        store,
        keep,
        attributes: &attributes,
        attributes_changed: fingerprint != model.attributes,
        desk: None,
        to_convert: Mutex::default(),
        cost: AtomicU64::new(0),
    };
    let top = Place { dir: root, path: b"", is_repository: true, in_submodule: false, is_new: false };
    pass.folder(top, &mut model.root)?;
    model.attributes = fingerprint;

    let to_convert = std::mem::take(pass.to_convert.get_mut());
    if to_convert.is_empty() {
        return Ok(pass.cost.into_inner());
    }
    let desk = attributes.desk(store)?;
    desk.smudge(&to_convert)?;
    Pass { desk: Some(&desk), attributes_changed: false, ..pass }.folder(top, &mut model.root)?;
    Ok(u64::MAX)
}

/// Removes what the tree `old` put in kept folders and `new` lacks, or it would pass for the set-up's work.
pub fn remove_formerly_tracked(store: &Store, root: &Dir, old: ObjectId, new: ObjectId, keep: &Scope) -> Result<()> {
    let is_kept =
        |path: &[u8]| tree::ancestors(path).skip(1).chain([path]).any(|path| keep.contains(&RepoPath(path.to_vec())));
    for delta in tree::diff(&store.objects, old, new)? {
        if delta.new.is_none() && is_kept(&delta.path.0) {
            remove_below(root, &delta.path.0).at(delta.path.as_path())?;
        }
    }
    Ok(())
}

fn remove_below(dir: &Dir, path: &[u8]) -> std::io::Result<()> {
    match path.split_once_str("/") {
        Some((name, rest)) => dir.enter(name)?.map_or(Ok(()), |inner| remove_below(&inner.writable()?, rest)),
        None => dir.remove(path),
    }
}

struct Pass<'a> {
    store: &'a Store,
    keep: &'a Scope,
    attributes: &'a Attributes,
    attributes_changed: bool,
    /// The first pass lists the files that git must convert, and the second takes them from here.
    desk: Option<&'a Desk<'a>>,
    to_convert: Mutex<Vec<(Vec<u8>, Item)>>,
    cost: AtomicU64,
}

#[derive(Clone, Copy)]
struct Place<'a> {
    dir: &'a Dir,
    path: &'a [u8],
    /// It has a `.git`, which is not this pass's concern.
    is_repository: bool,
    in_submodule: bool,
    /// It is known to have been empty.
    is_new: bool,
}

/// Opening a file costs about as much as reading this many bytes of it.
const COST_OF_A_FILE: u64 = 16 << 10;

impl Pass<'_> {
    fn folder(&self, mut place: Place<'_>, folder: &mut Folder) -> Result<()> {
        let mut only_tracked = true;
        if !place.is_new && folder.listing != Some(place.dir.stat) {
            let listed = place.dir.list().at(as_path(place.path))?;
            place.is_new = listed.is_empty();
            for entry in listed {
                if place.is_repository && entry.name == b".git" {
                    only_tracked = false;
                } else if folder.find(&entry.name, false).or_else(|| folder.find(&entry.name, true)).is_none() {
                    let path = tree::join(place.path, &entry.name);
                    let is_kept = |path: &[u8]| self.keep.contains(&RepoPath(path.to_vec()));
                    let in_kept = tree::ancestors(&path).skip(1).any(is_kept);
                    only_tracked &=
                        !in_kept && place.dir.remove_except(&entry.name, &path, &is_kept).at(as_path(&path))?;
                }
            }
        }
        spread(&mut folder.nodes, Node::weight, |node| self.node(place, node))?;
        // Had this pass changed the folder, its ctime would be new, and the stat from before never match again.
        folder.listing =
            Some(place.dir.stat).filter(|stat| only_tracked && !place.is_new && stat.is_settled_at(SystemTime::now()));
        Ok(())
    }

    fn node(&self, place: Place<'_>, Node { name, body }: &mut Node) -> Result<()> {
        let (folder, commit) = match body {
            Body::File(file) => return self.file(place, name, file),
            Body::Folder(folder) => (folder, None),
            Body::Submodule(commit, folder) => (folder, Some(ObjectId::from(*commit))),
        };
        let path = tree::join(place.path, name);
        let dir = if place.is_new { place.dir.make(name) } else { place.dir.enter_or_make(name) };
        let dir = dir.at(as_path(&path))?;
        let checked_out = commit.filter(|_| folder.tree != [0; 20]);
        let in_submodule = place.in_submodule || commit.is_some();
        self.folder(
            Place { dir: &dir, path: &path, is_repository: checked_out.is_some(), in_submodule, ..place },
            folder,
        )?;
        checked_out.map_or(Ok(()), |commit| git_dir::write(self.store, &dir, commit, folder))
    }

    fn file(&self, place: Place<'_>, name: &[u8], file: &mut File) -> Result<()> {
        let path = || tree::join(place.path, name);
        let failed = |cause| crate::Error::io(as_path(&path()), cause);
        let item = file.item();
        let is_converted =
            || item.is_file() && !place.in_submodule && self.attributes.conversion(&path()).may_change_on_checkout();

        if let Some(stat) = if place.is_new { None } else { place.dir.stat(name).map_err(failed)? } {
            let blob = file.blob;
            if let Some(seen) = file.seen.as_mut().filter(|seen| seen.pristine && seen.stat == stat)
                && !(self.attributes_changed && (seen.bytes != blob || is_converted()))
                && (seen.settled || still_holds(place.dir, name, stat, seen)?)
            {
                return Ok(());
            }
            place.dir.remove(name).map_err(failed)?;
        }

        file.seen = None;
        let (content, bytes) = match self.desk {
            _ if file.form == Form::Link || !is_converted() => (self.store.objects.blob(item.id)?, item.id),
            Some(desk) => {
                let content = desk.smudged(&path())?;
                let bytes = hash(Kind::Blob, &content)?;
                (content.into(), bytes)
            }
            None => {
                self.to_convert.lock().push((path(), item));
                return Ok(());
            }
        };
        let stat = place.dir.create(name, item.shape, &content).map_err(failed)?;
        file.seen = Some(Seen { stat, bytes: bytes_of(bytes), settled: false, pristine: true });
        self.cost.fetch_add(COST_OF_A_FILE + stat.size, Ordering::Relaxed);
        Ok(())
    }
}

fn still_holds(dir: &Dir, name: &[u8], stat: Stat, seen: &mut Seen) -> Result<bool> {
    let before = SystemTime::now();
    let Ok(Some((_, content))) = dir.content(name, stat, MAX_FILE_BYTES) else { return Ok(false) };
    seen.settled = stat.is_settled_at(before);
    Ok(bytes_of(hash(Kind::Blob, &content)?) == seen.bytes)
}

/// Nothing else writes while a checkout is pointed, so each file is as written until `end`.
pub fn settle(folder: &mut Folder, end: SystemTime) {
    for node in &mut folder.nodes {
        match &mut node.body {
            Body::File(File { seen: Some(seen), .. }) => seen.settled = seen.settled || seen.stat.is_settled_at(end),
            Body::File(_) => {}
            Body::Folder(folder) | Body::Submodule(_, folder) => settle(folder, end),
        }
    }
}
