//! A checkout's own `.git`. It is there for the programs that run in the checkout; the hub never uses it.

use std::io;
use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;
use gix::ObjectId;
use gix::index::entry::{Flags, Stat, stat::Time};

use super::dir::Dir;
use super::model::{Body, File, Folder, Node};
use crate::error::{At, Result};
use crate::objects::{Objects, SHA1, bytes_of};
use crate::settings::Settings;
use crate::store::Store;
use crate::tree::{self, Row, Shape};

const MAX_REF_FILE_BYTES: u64 = 1 << 20;

/// Replaces `.git` with a repository that borrows the store's objects, with HEAD and the index at `head`.
pub fn write(store: &Store, root: &Dir, head: ObjectId, files: &Folder) -> Result<()> {
    let settings = store.settings()?;
    let mut index = Index { store, state: gix::index::State::new(SHA1), path: Vec::new(), owner: owner() };
    index.add_tree(store.objects.commit(head)?.tree, Some(files))?;
    let mut index_bytes = Vec::with_capacity(files.weight as usize * 100);
    let index = gix::index::File::from_state(index.state, "index");
    index.write_to(&mut index_bytes, Default::default()).map_err(crate::Error::unreadable)?;

    let fill = || {
        root.remove(b".git")?;
        let git = root.make(b".git")?;
        let put = |dir: &Dir, name: &str, content: &[u8]| dir.create(name.as_bytes(), Shape::Blob, content).map(drop);
        git.make(b"refs")?;
        put(&git.make(b"objects")?.make(b"info")?, "alternates", store.objects.dir.as_os_str().as_bytes())?;
        if !settings.excludes.trim_ascii().is_empty() {
            put(&git.make(b"info")?, "exclude", &settings.excludes)?;
        }
        put(&git, "config", config(&settings).as_bytes())?;
        put(&git, "index", &index_bytes)?;
        put(&git, "HEAD", format!("{head}\n").as_bytes())
    };
    fill().at(".git")
}

/// A private home has no identity, and without one `git commit` fails.
fn config(settings: &Settings) -> String {
    let mut text = String::from("[core]\n\trepositoryformatversion = 0\n\tbare = false\n");
    for name in ["autocrlf", "eol"] {
        if let Some(value) =
            settings.text(&format!("core.{name}")).filter(|value| value.chars().all(char::is_alphanumeric))
        {
            text += &format!("\t{name} = {value}\n");
        }
    }
    text + "[gc]\n\tauto = 0\n[user]\n\tname = MetaCore agent\n\temail = agent@metacore.invalid\n"
}

fn owner() -> (u32, u32) {
    (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw())
}

struct Index<'a> {
    store: &'a Store,
    state: gix::index::State,
    path: Vec<u8>,
    owner: (u32, u32),
}

impl Index<'_> {
    fn add_tree(&mut self, id: ObjectId, on_disk: Option<&Folder>) -> Result<()> {
        if let Some(folder) = on_disk.filter(|folder| folder.tree == bytes_of(id)) {
            return folder.nodes.iter().try_for_each(|node| self.add(node.row(), Some(node)));
        }
        tree::check_depth(&self.path)?;
        let tree = self.store.objects.tree(id)?;
        let node = |row: Row<'_>| on_disk?.find(row.name, row.item.is_tree());
        tree.rows()?.into_iter().try_for_each(|row| self.add(row, node(row)))
    }

    fn add(&mut self, Row { name, item }: Row<'_>, on_disk: Option<&Node>) -> Result<()> {
        let parent = self.path.len();
        self.path.extend_from_slice(name);
        if item.is_tree() {
            self.path.push(b'/');
            self.add_tree(item.id, on_disk.and_then(Node::folder))?;
        } else {
            // With the stat, `git status` need not read the file. Without one it always does.
            let stat = match on_disk.map(|node| &node.body) {
                Some(Body::File(file @ File { seen: Some(seen), .. })) if file.item() == item => self.stat(&seen.stat),
                _ => Stat::default(),
            };
            self.state.dangerously_push_entry(stat, item.id, Flags::empty(), item.shape.into(), self.path.as_bstr());
        }
        self.path.truncate(parent);
        Ok(())
    }

    /// The index keeps the low 32 bits of each number.
    fn stat(&self, stat: &super::dir::Stat) -> Stat {
        let time = |(secs, nsecs): (i64, u32)| Time { secs: secs as u32, nsecs };
        let ((uid, gid), ino, size) = (self.owner, stat.inode as u32, stat.size as u32);
        Stat { mtime: time(stat.mtime), ctime: time(stat.ctime), dev: 0, ino, uid, gid, size }
    }
}

/// The commit that a submodule has checked out, which is the only place where its pointer shows on disk.
pub fn read_head(submodule: &Dir) -> io::Result<Option<ObjectId>> {
    fn read(dir: &Dir, path: &[u8], depth: usize) -> io::Result<Vec<u8>> {
        let (name, rest) = path.split_once_str("/").map_or((path, None), |(name, rest)| (name, Some(rest)));
        match rest {
            _ if !tree::is_safe_name(name) || depth > tree::MAX_DEPTH => Ok(Vec::new()),
            Some(rest) => dir.enter(name)?.map_or(Ok(Vec::new()), |inner| read(&inner, rest, depth + 1)),
            None => Ok(dir.read(name, MAX_REF_FILE_BYTES)?.map_or_default(|(_, content)| content)),
        }
    }
    let Some(git) = submodule.enter(b".git")? else { return Ok(None) };
    let head = read(&git, b"HEAD", 0)?;
    let Some(branch) = head.trim_ascii().strip_prefix(b"ref: ") else {
        return Ok(ObjectId::from_hex(head.trim_ascii()).ok());
    };
    let (loose, packed) = (read(&git, branch, 0)?, read(&git, b"packed-refs", 0)?);
    let packed = packed.lines().filter_map(|line| line.strip_suffix(branch)?.strip_suffix(b" "));
    Ok([loose.trim_ascii()].into_iter().chain(packed).find_map(|hex| ObjectId::from_hex(hex).ok()))
}
