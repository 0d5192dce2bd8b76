//! Making the model, and a tree, from the files on disk.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use bstr::ByteSlice;
use gix::ObjectId;
use gix::glob::pattern::Case;
use gix::ignore::Search;
use gix::objs::Kind;
use metacore_contracts::{RepoPath, Scope};
use parking_lot::Mutex;

use super::dir::{Dir, Listed};
use super::model::{Body, File, Folder, Node, Seen};
use super::spread::spread;
use super::{MAX_FILE_BYTES, git_dir};
use crate::attributes::{self, AttributeFiles, Attributes};
use crate::error::{At, Error, Result};
use crate::files::as_path;
use crate::objects::{Batch, Objects, bytes_of, hash};
use crate::settings::Settings;
use crate::store::Store;
use crate::tree::{self, Item, Shape};

/// A sparse file costs its maker nothing, so the new content of one snapshot has a limit too.
const MAX_NEW_BYTES: u64 = 8 << 30;
const MAX_RULES_BYTES: u64 = 4 << 20;

/// Brings `model` up to date. Its tree is in the store once the batch is flushed.
pub fn scan<'a>(store: &'a Store, root: &Dir, model: &mut Folder, base: ObjectId, never: &Scope) -> Result<Batch<'a>> {
    let settings = store.settings()?;
    let scan = Scan {
        store,
        never,
        excludes: patterns(&settings.excludes, b"")?,
        settings,
        began: SystemTime::now(),
        batch: Mutex::new(Batch::new(&store.objects)),
        new_bytes: AtomicU64::new(0),
    };
    scan.folder(&Level::new(None, root, Vec::new()), model, base)?;
    Ok(scan.batch.into_inner())
}

struct Scan<'a, 'b> {
    store: &'a Store,
    never: &'b Scope,
    excludes: Search,
    settings: Arc<Settings>,
    began: SystemTime,
    batch: Mutex<Batch<'a>>,
    new_bytes: AtomicU64,
}

/// A folder on the way down. Its rules are read only if something in or below it has changed.
struct Level<'a> {
    parent: Option<&'a Level<'a>>,
    dir: &'a Dir,
    path: Vec<u8>,
    ignores: OnceLock<Search>,
    attributes: OnceLock<Attributes>,
}

impl<'a> Level<'a> {
    fn new(parent: Option<&'a Level<'a>>, dir: &'a Dir, path: Vec<u8>) -> Self {
        Self { parent, dir, path, ignores: OnceLock::new(), attributes: OnceLock::new() }
    }

    fn upwards(&self) -> impl Iterator<Item = &Level<'a>> {
        std::iter::successors(Some(self), |level| level.parent)
    }

    fn rules(&self, name: &[u8]) -> Result<Option<Vec<u8>>> {
        let read = self.dir.read(name, MAX_RULES_BYTES).map_err(|e| self.failure(name, MAX_RULES_BYTES, e))?;
        Ok(read.map(|(_, content)| content))
    }

    fn failure(&self, name: &[u8], limit: u64, cause: io::Error) -> Error {
        let path = RepoPath(tree::join(&self.path, name));
        match cause.kind() {
            io::ErrorKind::FileTooLarge => Error::TooLarge { path, limit },
            _ => Error::io(path.as_path(), cause),
        }
    }
}

/// One entry of a folder, and what the base has in its place.
struct Job {
    node: Node,
    base: Option<Item>,
    present: bool,
}

impl Scan<'_, '_> {
    fn folder(&self, level: &Level<'_>, folder: &mut Folder, base: ObjectId) -> Result<()> {
        tree::check_depth(&level.path)?;
        let before: Vec<Item> = folder.nodes.iter().map(|node| node.row().item).collect();
        let same_names = folder.listing == Some(level.dir.stat);
        let (mut jobs, found) = if same_names && folder.tree == bytes_of(base) {
            let job = |node: Node| Job { base: Some(node.row().item), node, present: true };
            (folder.nodes.drain(..).map(job).collect(), before.len())
        } else {
            self.jobs(level, folder, base, same_names)?
        };
        spread(&mut jobs, |job| job.node.weight(), |job| self.entry(level, job))?;
        folder.nodes.extend(jobs.into_iter().filter(|job| job.present).map(|job| job.node));

        let complete = folder.nodes.len() == found && level.dir.stat.is_settled_at(self.began);
        folder.listing = complete.then_some(level.dir.stat);
        if same_names && folder.nodes.iter().map(|node| node.row().item).eq(before) {
            return Ok(());
        }
        folder.nodes.sort_by(|a, b| a.row().order(&b.row()));
        folder.weight = folder.nodes.iter().map(Node::weight).sum();
        let encoded = tree::encode(folder.nodes.iter().map(Node::row));
        let id = hash(Kind::Tree, &encoded)?;
        if folder.tree != bytes_of(id) {
            (folder.tree, folder.planned) = (bytes_of(id), false);
            if id != base && !folder.nodes.is_empty() {
                self.batch.lock().add(id, Kind::Tree, encoded.into(), None)?;
            }
        }
        Ok(())
    }

    /// The entries that belong in a snapshot, and how many entries there are in all.
    fn jobs(
        &self,
        level: &Level<'_>,
        folder: &mut Folder,
        base: ObjectId,
        same_names: bool,
    ) -> Result<(Vec<Job>, usize)> {
        let listed = if same_names {
            folder
                .nodes
                .iter()
                .map(|node| Listed { name: node.name.clone(), is_dir: node.folder().is_some() })
                .collect()
        } else {
            level.dir.list().at(as_path(&level.path))?
        };
        let (found, mut known, base) = (listed.len(), folder.take_nodes(), self.store.objects.tree(base)?);
        let base = base.rows()?;
        let mut jobs = Vec::with_capacity(found);
        for Listed { name, is_dir } in listed.into_iter().filter(|entry| entry.name != b".git") {
            let base =
                tree::find(&base, &name).filter(|item| matches!(item.shape, Shape::Tree | Shape::Commit) == is_dir);
            if base.is_none() && self.is_left_out(level, &tree::join(&level.path, &name), is_dir)? {
                continue;
            }
            let body = match (known.remove(&name), base) {
                (Some(body), _) if matches!(body, Body::File(_)) != is_dir => body,
                (_, Some(Item { shape: Shape::Commit, id })) => Body::Submodule(bytes_of(id), Folder::default()),
                _ if is_dir => Body::Folder(Folder::default()),
                _ => Body::File(File::unseen(Item::tree(tree::empty_tree()))),
            };
            jobs.push(Job { node: Node { name, body }, base, present: true });
        }
        Ok((jobs, found))
    }

    /// Whether an untracked entry of `level` stays out. All does in an ignored folder that has tracked files.
    fn is_left_out(&self, level: &Level<'_>, path: &[u8], is_dir: bool) -> Result<bool> {
        if self.never.contains(&RepoPath(path.to_vec()))
            || level.parent.map_or(Ok(false), |parent| self.is_left_out(parent, &level.path, true))?
        {
            return Ok(true);
        }
        let verdict = |patterns: &Search| {
            let found = patterns.pattern_matching_relative_path(path.as_bstr(), Some(is_dir), Case::Sensitive);
            found.map(|found| !found.pattern.is_negative())
        };
        for level in level.upwards() {
            let load = || patterns(&level.rules(b".gitignore")?.unwrap_or_default(), &level.path);
            if let Some(ignored) = verdict(once(&level.ignores, load)?) {
                return Ok(ignored);
            }
        }
        Ok(verdict(&self.excludes).unwrap_or(false))
    }

    fn entry(&self, level: &Level<'_>, job: &mut Job) -> Result<()> {
        let Node { name, body } = &mut job.node;
        let failed = |cause| level.failure(name, MAX_FILE_BYTES, cause);
        job.present = match body {
            Body::File(file) => self.file(level, name, file, job.base)?,
            Body::Folder(folder) => match level.dir.enter(name).map_err(failed)? {
                Some(dir) => {
                    let inner = Level::new(Some(level), &dir, tree::join(&level.path, name));
                    self.folder(&inner, folder, tree::subtree(job.base))?;
                    !folder.nodes.is_empty()
                }
                None => false,
            },
            Body::Submodule(commit, _) => match level.dir.enter(name).map_err(failed)? {
                Some(dir) => {
                    *commit = git_dir::read_head(&dir).ok().flatten().map_or(*commit, bytes_of);
                    true
                }
                None => false,
            },
        };
        Ok(())
    }

    /// Whether the file is there.
    fn file(&self, level: &Level<'_>, name: &[u8], file: &mut File, base: Option<Item>) -> Result<bool> {
        let failed = |cause| level.failure(name, MAX_FILE_BYTES, cause);
        let Some(stat) = level.dir.stat(name).map_err(failed)? else { return Ok(false) };
        let unchanged = |seen: Seen| seen.stat == stat && (seen.settled || stat.size > MAX_FILE_BYTES);
        if file.seen.is_some_and(unchanged) {
            return Ok(true);
        } else if stat.shape().is_none() {
            return Ok(false);
        }
        let Some((stat, content)) = level.dir.content(name, stat, MAX_FILE_BYTES).map_err(failed)? else {
            return Ok(false);
        };
        let shape = stat.shape().unwrap_or(Shape::Blob);
        let bytes = hash(Kind::Blob, &content)?;

        // Bytes that the checkout began with keep their blob, even if git would now store them differently.
        let same_bytes = file.seen.filter(|seen| seen.bytes == bytes_of(bytes));
        let id = if same_bytes.is_some() {
            file.blob.into()
        } else if base.is_some_and(|base| base.id == bytes) {
            bytes
        } else {
            self.store_blob(level, name, Item { shape, id: bytes }, content, base)?
        };
        let pristine = same_bytes.is_some_and(|seen| seen.pristine && seen.stat == stat);
        let seen = Seen { stat, bytes: bytes_of(bytes), settled: stat.is_settled_at(self.began), pristine };
        *file = File { seen: Some(seen), ..File::unseen(Item { shape, id }) };
        Ok(true)
    }

    fn store_blob(
        &self,
        level: &Level<'_>,
        name: &[u8],
        raw: Item,
        content: Vec<u8>,
        base: Option<Item>,
    ) -> Result<ObjectId> {
        let path = tree::join(&level.path, name);
        if self.new_bytes.fetch_add(content.len() as u64, Ordering::Relaxed) > MAX_NEW_BYTES {
            return Err(Error::TooLarge { path: RepoPath(b".".to_vec()), limit: MAX_NEW_BYTES });
        }
        if raw.is_file() {
            let attributes = once(&level.attributes, || self.attributes(level))?;
            let committed = || base.map_or_else(|| Ok(Arc::default()), |base| self.store.objects.blob(base.id));
            if attributes.conversion(&path).may_change_on_commit(&content, committed)? {
                return attributes.desk(self.store)?.clean(&path, &content);
            }
        }
        if !self.store.objects.has(raw.id)? {
            self.batch.lock().add(raw.id, Kind::Blob, content.into(), None)?;
        }
        Ok(raw.id)
    }

    fn attributes(&self, level: &Level<'_>) -> Result<Attributes> {
        let mut files = AttributeFiles::new();
        for level in level.upwards() {
            files.extend(level.rules(attributes::FILE)?.map(|content| (level.path.clone(), content.into())));
        }
        Attributes::new(self.settings.clone(), files)
    }
}

fn patterns(text: &[u8], folder: &[u8]) -> Result<Search> {
    let (mut search, source) = (Search::default(), tree::join(folder, b".gitignore"));
    search.add_patterns_buffer(text, as_path(&source), Some(Path::new("")), Default::default()).at(as_path(&source))?;
    Ok(search)
}

fn once<T>(cell: &OnceLock<T>, load: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => load().map(|value| cell.get_or_init(|| value)),
    }
}
