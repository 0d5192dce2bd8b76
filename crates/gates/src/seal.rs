//! A pristine copy of what trusted commands left in a checkout and its home, so that what an
//! untrusted command does to them can be undone.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use metacore_contracts::CommitId;
use metacore_sandbox::{make_dir_untrusted, remove_untrusted};
use serde::{Deserialize, Serialize};

use crate::relocation::Relocation;

/// File times come from a clock that ticks at least this often. A write within the tick of ours would not show.
const CLOCK_TICK: Duration = Duration::from_millis(11);
const RECORD: &str = "seal.json";
const COPIES: &str = "seal";

#[derive(Serialize, Deserialize)]
pub struct Seal {
    /// Stands for all that set-up depends on, other than files.
    pub recipe: String,
    /// The trusted commit at which the sealed paths were made.
    pub commit: CommitId,
    /// The sealed paths in the checkout.
    pub roots: Vec<String>,
    /// The commands whose runs are sealed too.
    pub warmed_by: Vec<String>,
    work: BTreeMap<String, Node>,
    home: Option<Node>,
}

#[derive(Serialize, Deserialize)]
enum Node {
    /// The names are in [`encode`]'s form.
    Folder(BTreeMap<String, Node>),
    File(Stamp),
    Link(Vec<u8>),
}

/// No process can set a file's `changed` time, so an equal stamp means equal contents.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Stamp {
    inode: u64,
    changed: (i64, i64),
    modified: SystemTime,
    size: u64,
    mode: u32,
}

impl Stamp {
    fn of(file: &Metadata) -> io::Result<Self> {
        let changed = (file.ctime(), file.ctime_nsec());
        Ok(Self { inode: file.ino(), changed, modified: file.modified()?, size: file.len(), mode: file.mode() })
    }
}

/// The folders of one checkout.
#[derive(Serialize, Deserialize)]
pub struct Folders {
    pub work: PathBuf,
    pub home: PathBuf,
    /// No confined process can read or write it.
    pub side: PathBuf,
}

impl Seal {
    pub fn new(recipe: String, commit: CommitId) -> Self {
        Self { recipe, commit, roots: Vec::new(), warmed_by: Vec::new(), work: BTreeMap::new(), home: None }
    }

    pub fn load(side: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(side.join(RECORD)).ok()?).ok()
    }

    pub fn discard(folders: &Folders) -> io::Result<()> {
        remove_untrusted(&folders.side.join(RECORD))?;
        remove_untrusted(&folders.side.join(COPIES))
    }

    /// Copies `roots` and the home as they are now. Only what differs from the last time is copied.
    pub fn take(&mut self, folders: &Folders) -> io::Result<()> {
        // A crash from here on must leave no record of copies that are half old and half new.
        remove_untrusted(&folders.side.join(RECORD))?;
        let copies = folders.side.join(COPIES);
        let mut old = std::mem::take(&mut self.work);
        for root in &self.roots {
            let copy = copies.join("work").join(root);
            make_dir_untrusted(&copies, &Path::new("work").join(parent(root)))?;
            self.work
                .extend(capture(&folders.work.join(root), &copy, old.remove(root))?.map(|node| (root.clone(), node)));
        }
        fs::create_dir_all(&copies)?;
        self.home = capture(&folders.home, &copies.join("home"), self.home.take())?;
        self.save(folders)
    }

    /// Undoes every change to the sealed paths.
    pub fn restore(&mut self, folders: &Folders) -> io::Result<()> {
        let (copies, mut wrote) = (folders.side.join(COPIES), false);
        for (root, node) in &mut self.work {
            make_dir_untrusted(&folders.work, parent(root))?;
            wrote |= put_back(node, &folders.work.join(root), &copies.join("work").join(root))?;
        }
        match &mut self.home {
            Some(node) => wrote |= put_back(node, &folders.home, &copies.join("home"))?,
            None => remove_untrusted(&folders.home)?,
        }
        if wrote { self.save(folders) } else { Ok(()) }
    }

    /// Writes the sealed paths, which were taken `from` one checkout, `to` another.
    pub fn transplant(&self, from: &Folders, to: &Folders) -> io::Result<()> {
        let (copies, relocation) = (from.side.join(COPIES), Relocation::new(from, to));
        for (root, node) in &self.work {
            make_dir_untrusted(&to.work, parent(root))?;
            plant(node, &to.work.join(root), &copies.join("work").join(root), &relocation)?;
        }
        let for_caches = relocation.for_caches();
        self.home.iter().try_for_each(|node| plant(node, &to.home, &copies.join("home"), &for_caches))
    }

    fn save(&self, folders: &Folders) -> io::Result<()> {
        fs::write(folders.side.join(RECORD), serde_json::to_vec(self)?)?;
        std::thread::sleep(CLOCK_TICK);
        Ok(())
    }
}

fn parent(root: &str) -> &Path {
    Path::new(root).parent().unwrap_or(Path::new(""))
}

/// A file name as text, one letter for each byte.
fn encode(name: &OsString) -> String {
    name.as_bytes().iter().copied().map(char::from).collect()
}

fn decode(name: &str) -> OsString {
    OsString::from_vec(name.chars().map(|letter| letter as u8).collect())
}

/// Makes `copy` equal to `live`. `old` says what `copy` holds. Sockets and the like are left out.
fn capture(live: &Path, copy: &Path, old: Option<Node>) -> io::Result<Option<Node>> {
    let found = match fs::symlink_metadata(live) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        found => found?,
    };
    if found.is_dir() {
        let mut old = if let Some(Node::Folder(old)) = old { old } else { BTreeMap::new() };
        make_dir_untrusted(live, Path::new(""))?;
        make_dir_untrusted(copy, Path::new(""))?;
        let mut entries = BTreeMap::new();
        for entry in fs::read_dir(live)? {
            let name = entry?.file_name();
            let node = capture(&live.join(&name), &copy.join(&name), old.remove(&encode(&name)))?;
            entries.extend(node.map(|node| (encode(&name), node)));
        }
        old.keys().try_for_each(|gone| remove_untrusted(&copy.join(decode(gone))))?;
        Ok(Some(Node::Folder(entries)))
    } else if found.is_symlink() {
        Ok(Some(Node::Link(fs::read_link(live)?.into_os_string().into_vec())))
    } else if found.is_file() {
        let stamp = Stamp::of(&found)?;
        if !matches!(old, Some(Node::File(old)) if old == stamp) {
            remove_untrusted(copy)?;
            fs::copy(live, copy)?;
        }
        Ok(Some(Node::File(stamp)))
    } else {
        Ok(None)
    }
}

/// Makes `live` what `node` says, and tells whether a file had to be written.
fn put_back(node: &mut Node, live: &Path, copy: &Path) -> io::Result<bool> {
    match node {
        Node::Folder(entries) => {
            make_dir_untrusted(live, Path::new(""))?;
            for entry in fs::read_dir(live)? {
                let name = entry?.file_name();
                if !entries.contains_key(&encode(&name)) {
                    remove_untrusted(&live.join(name))?;
                }
            }
            entries.iter_mut().try_fold(false, |wrote, (name, node)| {
                Ok(put_back(node, &live.join(decode(name)), &copy.join(decode(name)))? || wrote)
            })
        }
        Node::Link(target) => {
            let target = PathBuf::from(OsString::from_vec(target.clone()));
            if !fs::read_link(live).is_ok_and(|found| found == target) {
                remove_untrusted(live)?;
                symlink(target, live)?;
            }
            Ok(false)
        }
        Node::File(stamp) if fs::symlink_metadata(live).and_then(|it| Stamp::of(&it)).is_ok_and(|it| it == *stamp) => {
            Ok(false)
        }
        Node::File(stamp) => {
            remove_untrusted(live)?;
            let mut file = File::create_new(live)?;
            if io::copy(&mut File::open(copy)?, &mut file)? != stamp.size {
                return Err(io::Error::other("the sealed copy is damaged"));
            }
            // Build tools compare this time with their sources'. A new one would make an old artefact look fresh.
            file.set_modified(stamp.modified)?;
            file.set_permissions(Permissions::from_mode(stamp.mode))?;
            *stamp = Stamp::of(&file.metadata()?)?;
            Ok(true)
        }
    }
}

/// Makes `new`, which does not exist, what `node` says of another checkout.
fn plant(node: &Node, new: &Path, copy: &Path, relocation: &Relocation) -> io::Result<()> {
    match node {
        Node::Folder(entries) => {
            make_dir_untrusted(new, Path::new(""))?;
            entries
                .iter()
                .try_for_each(|(name, node)| plant(node, &new.join(decode(name)), &copy.join(decode(name)), relocation))
        }
        Node::Link(target) => symlink(OsString::from_vec(relocation.apply(target)), new),
        Node::File(stamp) => relocation.copy(copy, new, stamp.modified),
    }
}
