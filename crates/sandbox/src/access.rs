//! What a tree may do at each path, and how to say that to a kernel that can only allow.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::ops::Bound;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// A shared temp folder with more entries than this is not opened entry by entry: each costs a few system calls.
const CROWDED: usize = 300;
const STICKY: u32 = 0o1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Access {
    Hidden,
    Read,
    Write,
}

/// The deepest mark above a path decides, and a path with none is readable. Paths hold no symbolic links.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct AccessMap {
    marks: BTreeMap<PathBuf, Access>,
    /// The user's home. Its dot-entries are hidden, those that appear later too, unless they have a mark.
    home: Option<PathBuf>,
}

impl AccessMap {
    pub fn new(home: Option<PathBuf>) -> Self {
        Self { marks: BTreeMap::new(), home }
    }

    pub fn mark(&mut self, path: PathBuf, access: Access) {
        self.marks.insert(path, access);
    }

    pub fn at(&self, path: &Path) -> Access {
        path.ancestors().find_map(|above| self.own_mark(above)).unwrap_or(Access::Read)
    }

    pub fn writes_within(&self, folder: &Path) -> bool {
        self.marks_within(folder).any(|(_, access)| *access == Access::Write)
    }

    fn own_mark(&self, path: &Path) -> Option<Access> {
        let dotted = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        self.marks.get(path).copied().or((dotted && path.parent() == self.home.as_deref()).then_some(Access::Hidden))
    }

    fn marks_within(&self, folder: &Path) -> impl Iterator<Item = (&PathBuf, &Access)> {
        let after = self.marks.range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
        after.take_while(move |(path, _)| path.starts_with(folder))
    }

    /// Calls `allow` with paths whose subtrees add up to this map. `words` are the launch's arguments and
    /// variables: of a crowded temp folder, only the entries that they name are opened.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub fn grants(&self, words: &[&str], allow: &mut dyn FnMut(&Path, Access)) {
        let root = Path::new("/");
        self.open(root, self.at(root), words, allow);
        for (path, access) in self.marks_within(root) {
            self.open(path, *access, words, allow);
        }
    }

    /// A grant covers all below it, so a folder with something stricter inside is opened entry by entry.
    fn open(&self, path: &Path, access: Access, words: &[&str], allow: &mut dyn FnMut(&Path, Access)) {
        if access == Access::Hidden {
            return;
        }
        let holds_home = self.home.as_ref().is_some_and(|home| home.starts_with(path));
        if !holds_home && self.marks_within(path).all(|(_, inner)| *inner >= access) {
            return allow(path, access);
        }
        let entries = listing(path).unwrap_or_else(|| self.known_entries(path, words));
        for entry in entries.iter().filter(|entry| self.own_mark(entry).is_none()) {
            self.open(entry, access, words, allow);
        }
    }

    fn known_entries(&self, folder: &Path, words: &[&str]) -> Vec<PathBuf> {
        let prefix = folder.join("").to_string_lossy().into_owned();
        let ends_name = |letter: char| letter.is_whitespace() || "/:;,'\"()".contains(letter);
        let named = words.iter().flat_map(|word| word.split(&prefix).skip(1));
        let named = named.filter_map(|rest| Path::new(rest.split(ends_name).next()?).file_name());
        let marked = self.marks_within(folder).map(|(path, _)| path).chain(&self.home);
        let marked = marked.filter_map(|path| path.strip_prefix(folder).ok()?.iter().next());
        named.chain(marked).collect::<BTreeSet<&OsStr>>().into_iter().map(|name| folder.join(name)).collect()
    }
}

/// None for a folder that cannot be listed or is crowded.
fn listing(folder: &Path) -> Option<Vec<PathBuf>> {
    let metadata = fs::symlink_metadata(folder).ok().filter(fs::Metadata::is_dir)?;
    let most = if metadata.permissions().mode() & STICKY == 0 { usize::MAX } else { CROWDED };
    let entries: Vec<_> = fs::read_dir(folder).ok()?.flatten().map(|entry| entry.path()).take(most).collect();
    (entries.len() < most).then_some(entries)
}

/// `path` without symbolic links, as far as it exists.
pub fn resolve(path: &Path) -> PathBuf {
    let real = |above: &Path| {
        let (mut real, rest) = (above.canonicalize().ok()?, path.strip_prefix(above).ok()?);
        real.extend(rest);
        Some(real)
    };
    path.ancestors().find_map(real).unwrap_or_else(|| path.to_owned())
}
