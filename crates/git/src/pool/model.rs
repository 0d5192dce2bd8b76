//! What the hub knows of a checkout's files, so that it reads and writes only those that changed.
//!
//! All of it has the form "while the entry's stat is this, it holds that". So an old or missing
//! model costs time and never gives a wrong answer.

use std::collections::HashMap;
use std::path::Path;

use gix::ObjectId;
use metacore_contracts::RepoPath;
use serde::{Deserialize, Serialize};

use super::dir::Stat;
use crate::attributes::{self, AttributeFiles};
use crate::error::{At, Error, Result};
use crate::objects::{Objects, bytes_of};
use crate::store::Store;
use crate::tree::{self, Item, Row, Shape};

/// Changes with the layout of the types below.
const FORMAT: &[u8] = b"metacore checkout 1\n";

#[derive(Default, Serialize, Deserialize)]
pub struct Model {
    pub root: Folder,
    /// The fingerprint of the attributes under which the files were written.
    pub attributes: [u8; 20],
}

#[derive(Default, Serialize, Deserialize)]
pub struct Folder {
    pub tree: [u8; 20],
    /// The nodes, submodules included, are all that `tree` calls for.
    pub planned: bool,
    /// While the folder has this stat, it holds the nodes' names and no others.
    pub listing: Option<Stat>,
    /// The number of entries at any depth.
    pub weight: u32,
    /// In git's order.
    pub nodes: Vec<Node>,
}

#[derive(Serialize, Deserialize)]
pub struct Node {
    pub name: Vec<u8>,
    pub body: Body,
}

#[derive(Serialize, Deserialize)]
pub enum Body {
    File(File),
    Folder(Folder),
    /// A commit and its files. There are none if the commit cannot be had.
    Submodule([u8; 20], Folder),
}

/// A regular file or a symbolic link.
#[derive(Serialize, Deserialize)]
pub struct File {
    pub form: Form,
    pub blob: [u8; 20],
    pub seen: Option<Seen>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Form {
    Plain,
    Executable,
    Link,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Seen {
    pub stat: Stat,
    /// The hash of the bytes on disk. It is the blob's id unless they were converted.
    pub bytes: [u8; 20],
    /// False while a change could still have the same ctime, and only the bytes can tell.
    pub settled: bool,
    /// The hub wrote it, so it is as in a fresh checkout.
    pub pristine: bool,
}

impl File {
    pub fn unseen(item: Item) -> Self {
        let form = match item.shape {
            Shape::Link => Form::Link,
            Shape::BlobExecutable => Form::Executable,
            _ => Form::Plain,
        };
        Self { form, blob: bytes_of(item.id), seen: None }
    }

    pub fn item(&self) -> Item {
        let shape = match self.form {
            Form::Plain => Shape::Blob,
            Form::Executable => Shape::BlobExecutable,
            Form::Link => Shape::Link,
        };
        Item { shape, id: self.blob.into() }
    }
}

impl Node {
    pub fn row(&self) -> Row<'_> {
        let item = match &self.body {
            Body::File(file) => file.item(),
            Body::Folder(folder) => Item::tree(folder.tree.into()),
            Body::Submodule(commit, _) => Item { shape: Shape::Commit, id: (*commit).into() },
        };
        Row { name: &self.name, item }
    }

    pub fn folder(&self) -> Option<&Folder> {
        match &self.body {
            Body::File(_) => None,
            Body::Folder(folder) | Body::Submodule(_, folder) => Some(folder),
        }
    }

    pub fn weight(&self) -> u32 {
        1 + self.folder().map_or(0, |folder| folder.weight)
    }
}

impl Folder {
    pub fn take_nodes(&mut self) -> HashMap<Vec<u8>, Body> {
        self.nodes.drain(..).map(|node| (node.name, node.body)).collect()
    }

    pub fn find(&self, name: &[u8], is_tree: bool) -> Option<&Node> {
        let shape = if is_tree { Shape::Tree } else { Shape::Blob };
        let wanted = Row { name, item: Item { shape, id: tree::empty_tree() } };
        self.nodes.binary_search_by(|node| node.row().order(&wanted)).ok().map(|at| &self.nodes[at])
    }

    /// Becomes the model of the tree `id`, keeping what is known of the files that stay. Touches no file.
    pub fn plan(&mut self, store: &Store, path: &[u8], id: ObjectId) -> Result<()> {
        if self.planned && self.tree == bytes_of(id) {
            return Ok(());
        }
        tree::check_depth(path)?;
        let tree = store.objects.tree(id)?;
        let rows = tree.rows()?;
        tree::check_rows(path, &rows)?;
        if !rows.iter().map(|row| row.name).eq(self.nodes.iter().map(|node| &node.name[..])) {
            self.listing = None;
        }
        let mut old = self.take_nodes();
        let mut whole = true;
        for Row { name, item } in rows {
            let body = match (item.shape, old.remove(name)) {
                (Shape::Tree, old) => {
                    let mut folder = if let Some(Body::Folder(folder)) = old { folder } else { Folder::default() };
                    folder.plan(store, &tree::join(path, name), item.id)?;
                    Body::Folder(folder)
                }
                (Shape::Commit, old) => {
                    let mut folder =
                        if let Some(Body::Submodule(_, folder)) = old { folder } else { Folder::default() };
                    folder.plan_submodule(store, RepoPath(tree::join(path, name)), item.id)?;
                    Body::Submodule(bytes_of(item.id), folder)
                }
                (_, Some(Body::File(file))) if file.item() == item => Body::File(file),
                _ => Body::File(File::unseen(item)),
            };
            let node = Node { name: name.to_vec(), body };
            whole &= node.folder().is_none_or(|folder| folder.planned);
            self.nodes.push(node);
        }
        (self.tree, self.planned, self.weight) = (bytes_of(id), whole, self.nodes.iter().map(Node::weight).sum());
        Ok(())
    }

    /// One that cannot be had stays an empty folder, as in git. `preflight` and `hazards` report it.
    fn plan_submodule(&mut self, store: &Store, path: RepoPath, commit: ObjectId) -> Result<()> {
        match store.obtain_submodule(&path, commit) {
            Ok(()) => self.plan(store, &path.0, store.objects.commit(commit)?.tree),
            Err(Error::Submodule { .. }) => {
                *self = Self::default();
                Ok(())
            }
            Err(other) => Err(other),
        }
    }

    pub fn attribute_files(&self, store: &Store, path: &[u8], found: &mut AttributeFiles) -> Result<()> {
        for node in &self.nodes {
            match &node.body {
                Body::File(file) if node.name == attributes::FILE && file.form != Form::Link => {
                    found.insert(path.to_vec(), store.objects.blob(file.blob.into())?);
                }
                Body::Folder(folder) => folder.attribute_files(store, &tree::join(path, &node.name), found)?,
                _ => {}
            }
        }
        Ok(())
    }
}

impl Model {
    pub fn load(path: &Path) -> Self {
        let bytes = std::fs::read(path).unwrap_or_default();
        let body = bytes.strip_prefix(FORMAT).and_then(<[u8]>::split_last_chunk);
        let sound = body.filter(|(body, checksum)| crc32fast::hash(body).to_le_bytes() == **checksum);
        sound.and_then(|(body, _)| postcard::from_bytes(body).ok()).unwrap_or_default()
    }

    /// It is not synced: the checksum tells a torn one, and that is only a cache lost.
    pub fn save(&self, path: &Path) -> Result<()> {
        let mut bytes = postcard::to_extend(self, FORMAT.to_vec()).map_err(std::io::Error::other).at(path)?;
        bytes.extend(crc32fast::hash(&bytes[FORMAT.len()..]).to_le_bytes());
        crate::files::remove(path)?;
        std::fs::write(path, bytes).at(path)
    }
}
