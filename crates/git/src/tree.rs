//! Trees: looking into them, comparing them and making new ones.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use bstr::ByteSlice;
use gix::ObjectId;
pub use gix::objs::tree::EntryKind as Shape;
use gix::objs::{Kind, TreeRefIter};
use metacore_contracts::{EntryKind, RepoPath};

use crate::error::{Error, Result};
use crate::objects::{Batch, Objects, SHA1};

/// Keeps every walk over trees or folders within its stack and its open files.
pub const MAX_DEPTH: usize = 128;

pub fn empty_tree() -> ObjectId {
    ObjectId::empty_tree(SHA1)
}

/// What a name in a tree stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Item {
    pub shape: Shape,
    pub id: ObjectId,
}

impl Item {
    pub fn tree(id: ObjectId) -> Self {
        Self { shape: Shape::Tree, id }
    }

    pub fn is_tree(self) -> bool {
        self.shape == Shape::Tree
    }

    pub fn is_file(self) -> bool {
        matches!(self.shape, Shape::Blob | Shape::BlobExecutable)
    }

    /// Meant for items that are not trees.
    pub fn kind(self) -> EntryKind {
        match self.shape {
            Shape::Blob | Shape::Tree => EntryKind::File,
            Shape::BlobExecutable => EntryKind::Executable,
            Shape::Link => EntryKind::Symlink,
            Shape::Commit => EntryKind::Submodule,
        }
    }
}

/// The tree that an item is, or the empty one.
pub fn subtree(item: Option<Item>) -> ObjectId {
    item.filter(|item| item.is_tree()).map_or_else(empty_tree, |item| item.id)
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub name: &'a [u8],
    pub item: Item,
}

impl Row<'_> {
    /// Git sorts a folder as if its name ended in a slash.
    pub fn order(&self, other: &Row<'_>) -> Ordering {
        gix::objs::tree::name_order(self.name, self.item.is_tree(), other.name, other.item.is_tree())
    }
}

pub struct Tree(pub Arc<Vec<u8>>);

impl Tree {
    pub fn rows(&self) -> Result<Vec<Row<'_>>> {
        let mut rows = Vec::with_capacity(self.0.len() / 32);
        for entry in TreeRefIter::from_bytes(&self.0, SHA1) {
            let entry = entry.map_err(Error::unreadable)?;
            let item = Item { shape: entry.mode.kind(), id: entry.oid.to_owned() };
            rows.push(Row { name: entry.filename, item });
        }
        Ok(rows)
    }
}

pub fn find(rows: &[Row<'_>], name: &[u8]) -> Option<Item> {
    position(rows, name).map(|at| rows[at].item)
}

fn position(rows: &[Row<'_>], name: &[u8]) -> Option<usize> {
    [Shape::Blob, Shape::Tree].into_iter().find_map(|shape| {
        let wanted = Row { name, item: Item { shape, id: empty_tree() } };
        rows.binary_search_by(|row| row.order(&wanted)).ok()
    })
}

/// The tree of `rows`, which are in git's order.
pub fn encode<'a>(rows: impl IntoIterator<Item = Row<'a>>) -> Vec<u8> {
    let rows = rows.into_iter();
    let mut bytes = Vec::with_capacity(rows.size_hint().0 * 40);
    for Row { name, item } in rows {
        bytes.extend_from_slice(item.shape.as_octal_str());
        bytes.push(b' ');
        bytes.extend_from_slice(name);
        bytes.push(0);
        bytes.extend_from_slice(item.id.as_slice());
    }
    bytes
}

/// Writes `rows`, which came from the tree `like`, with each name in `edits` set or removed.
pub fn rewrite<'a>(
    batch: &mut Batch<'_>,
    like: ObjectId,
    mut rows: Vec<Row<'a>>,
    edits: Vec<(&'a [u8], Option<Item>)>,
) -> Result<ObjectId> {
    for (name, item) in edits {
        if let Some(at) = position(&rows, name) {
            rows.remove(at);
        }
        // Git holds no empty folders.
        if let Some(item) = item.filter(|item| *item != Item::tree(empty_tree())) {
            let row = Row { name, item };
            rows.insert(rows.partition_point(|other| other.order(&row).is_lt()), row);
        }
    }
    batch.put(Kind::Tree, encode(rows), Some(like))
}

/// Sets or removes whole paths. Setting one below a file turns that file into a folder.
pub fn edit(batch: &mut Batch<'_>, root: ObjectId, edits: &[(&[u8], Option<Item>)]) -> Result<ObjectId> {
    type Edits<'a> = Vec<(&'a [u8], Option<Item>)>;
    let tree = batch.tree(root)?;
    let rows = tree.rows()?;
    let mut names: BTreeMap<&[u8], (Option<Item>, Edits<'_>)> = BTreeMap::new();
    for &(path, item) in edits {
        let (name, rest) = path.split_once_str("/").map_or((path, None), |(name, rest)| (name, Some(rest)));
        let (own, below) = names.entry(name).or_insert_with(|| (find(&rows, name), Vec::new()));
        match rest {
            Some(rest) => below.push((rest, item)),
            None => *own = item,
        }
    }
    let mut level = Vec::new();
    for (name, (own, below)) in names {
        let enter = below.iter().any(|(_, item)| item.is_some() || own.is_some_and(Item::is_tree));
        level.push((name, if enter { Some(Item::tree(edit(batch, subtree(own), &below)?)) } else { own }));
    }
    rewrite(batch, root, rows, level)
}

pub fn lookup(objects: &impl Objects, root: ObjectId, path: &[u8]) -> Result<Option<Item>> {
    let mut item = Some(Item::tree(root));
    for name in path.split_str("/").filter(|name| !name.is_empty()) {
        item = find(&objects.tree(subtree(item))?.rows()?, name);
    }
    Ok(item)
}

pub fn join(folder: &[u8], name: &[u8]) -> Vec<u8> {
    if folder.is_empty() { name.to_vec() } else { [folder, b"/", name].concat() }
}

/// The folders above a path, outermost first, from the root's empty path on.
pub fn ancestors(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::once(0).chain(path.find_iter("/")).map(|end| &path[..end])
}

pub fn check_depth(path: &[u8]) -> Result<()> {
    if path.iter().filter(|byte| **byte == b'/').count() < MAX_DEPTH { Ok(()) } else { Err(Error::TooDeep) }
}

/// Whether writing a file of this name stays in its folder, and out of that folder's repository.
pub fn is_safe_name(name: &[u8]) -> bool {
    !matches!(name, b"" | b"." | b".." | b".git") && !name.contains(&b'/') && !name.contains(&0)
}

/// A name whose item differs between two trees.
pub struct Pair<'a> {
    pub name: &'a [u8],
    pub old: Option<Item>,
    pub new: Option<Item>,
}

/// The differences on one level. A file that became a folder is two of them.
pub fn differing<'a>(old: &[Row<'a>], new: &[Row<'a>]) -> Vec<Pair<'a>> {
    let (mut old, mut new) = (old.iter().peekable(), new.iter().peekable());
    let mut pairs = Vec::new();
    loop {
        let (before, after) = match (old.peek(), new.peek()) {
            (Some(a), Some(b)) if a.item == b.item && a.name == b.name => {
                old.next();
                new.next();
                continue;
            }
            (Some(a), Some(b)) => match a.order(b) {
                Ordering::Less => (old.next(), None),
                Ordering::Equal => (old.next(), new.next()),
                Ordering::Greater => (None, new.next()),
            },
            _ => (old.next(), new.next()),
        };
        let Some(Row { name, .. }) = before.or(after) else { return pairs };
        pairs.push(Pair { name, old: before.map(|row| row.item), new: after.map(|row| row.item) });
    }
}

/// A path whose item differs between two trees.
pub struct Delta {
    pub path: RepoPath,
    pub old: Option<Item>,
    pub new: Option<Item>,
}

impl Delta {
    fn is_tree(&self) -> bool {
        self.old.or(self.new).is_some_and(Item::is_tree)
    }
}

/// Every file, link and submodule that differs, in the order of their paths.
pub fn diff(objects: &impl Objects, old: ObjectId, new: ObjectId) -> Result<Vec<Delta>> {
    let mut deltas = diff_with_trees(objects, old, new)?;
    deltas.retain(|delta| !delta.is_tree());
    Ok(deltas)
}

/// The same, with each folder that differs after what is in it. The root is not listed.
pub fn diff_with_trees(objects: &impl Objects, old: ObjectId, new: ObjectId) -> Result<Vec<Delta>> {
    fn walk(objects: &impl Objects, folder: &[u8], old: ObjectId, new: ObjectId, out: &mut Vec<Delta>) -> Result<()> {
        check_depth(folder)?;
        let (old, new) = (objects.tree(old)?, objects.tree(new)?);
        let new_rows = new.rows()?;
        for Pair { name, old, new } in differing(&old.rows()?, &new_rows) {
            let delta = Delta { path: RepoPath(join(folder, name)), old, new };
            if delta.is_tree() {
                walk(objects, &delta.path.0, subtree(old), subtree(new), out)?;
            }
            out.push(delta);
        }
        Ok(())
    }
    let mut deltas = Vec::new();
    if old != new {
        walk(objects, b"", old, new, &mut deltas)?;
    }
    Ok(deltas)
}

/// Every file, link and submodule of a tree.
pub fn leaves(objects: &impl Objects, root: ObjectId) -> Result<Vec<(RepoPath, Item)>> {
    Ok(diff(objects, empty_tree(), root)?.into_iter().filter_map(|delta| Some((delta.path, delta.new?))).collect())
}

/// Refuses a tree that git would not have made: two readers could take it to hold different files.
pub fn check_rows(folder: &[u8], rows: &[Row<'_>]) -> Result<()> {
    let unsorted = rows.windows(2).find(|pair| !pair[0].order(&pair[1]).is_lt()).map(|pair| &pair[1]);
    let is_bad =
        |row: &&Row<'_>| !is_safe_name(row.name) || row.item.is_tree() && find(rows, row.name) != Some(row.item);
    match unsorted.or_else(|| rows.iter().find(is_bad)) {
        Some(row) => Err(Error::UnsafePath(RepoPath(join(folder, row.name)))),
        None => Ok(()),
    }
}
