//! A commit's files, as seen from one of its folders.

use metacore_contracts::CommitId;
use metacore_contracts::text::normalise;
use metacore_core::judge::is_test_path;
use metacore_git::Store;

use crate::error::Result;
use crate::files;

/// A project in a folder of such a name is somebody else's, a sample, or data.
const FOREIGN: &str = "node_modules vendor vendored third_party third-party thirdparty deps external extern \
    site-packages testdata fixture fixtures example examples sample samples template templates";

#[derive(Clone, Copy)]
pub struct Tree<'a> {
    store: &'a Store,
    commit: CommitId,
    /// Empty at the root, and else it ends with a slash.
    pub folder: &'a str,
    /// The files below it, sorted, and named from the root.
    files: &'a [String],
}

impl<'a> Tree<'a> {
    pub fn read<T>(store: &Store, commit: CommitId, look: impl FnOnce(Tree) -> Result<T>) -> Result<T> {
        let entries = store.list(commit, &"".into())?;
        let mut files: Vec<_> = entries.into_iter().filter_map(|entry| String::from_utf8(entry.path.0).ok()).collect();
        files.sort_unstable();
        look(Tree { store, commit, folder: "", files: &files })
    }

    pub fn has(&self, path: &str) -> Result<bool> {
        Ok(self.store.entry_id(self.commit, &self.in_root(path).as_str().into())?.is_some())
    }

    /// Those of the space-separated `paths` that exist.
    pub fn existing<'p>(&self, paths: &'p str) -> Result<Vec<&'p str>> {
        paths.split(' ').filter_map(|path| self.has(path).map(|has| has.then_some(path)).transpose()).collect()
    }

    /// Empty where there is no such file.
    pub fn text(&self, path: &str) -> Result<String> {
        let content = files::read(self.store, self.commit, &self.in_root(path).as_str().into())?;
        Ok(normalise(&content.text().unwrap_or_default()))
    }

    pub fn in_root(&self, path: &str) -> String {
        format!("{}{path}", self.folder)
    }

    pub fn is_root(&self) -> bool {
        self.folder.is_empty()
    }

    pub fn paths(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let skipped = self.folder.len();
        self.files.iter().map(move |path| &path[skipped..])
    }

    /// The tests with one of these endings, less those of foreign projects.
    pub fn tests(&self, endings: &'a [&str]) -> impl Iterator<Item = &'a str> + use<'a> {
        let has_ending = |path: &&str| endings.iter().any(|ending| path.ends_with(ending));
        self.paths().filter(has_ending).filter(|path| is_test_path(&(*path).into()) && !is_foreign(path))
    }

    /// Whether one of the files has one of the `signs` in it.
    pub fn mentions<'p>(&self, paths: impl IntoIterator<Item = &'p str>, signs: &[&str]) -> Result<bool> {
        for path in paths {
            let text = self.text(path)?;
            if signs.iter().any(|sign| text.contains(sign)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Each folder that has a file whose name is wanted, with parents before their children.
    pub fn folders_with(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<Self> {
        let split = self.files.iter().map(|path| path.split_at(path.rfind('/').map_or(0, |slash| slash + 1)));
        let mut folders: Vec<&str> = split.filter(|(_, name)| is_wanted(name)).map(|(folder, _)| folder).collect();
        folders.sort_unstable();
        folders.dedup();
        let within = |folder: &'a str| {
            let from_start = &self.files[self.files.partition_point(|path| path.as_str() < folder)..];
            Self { folder, files: &from_start[..from_start.partition_point(|path| path.starts_with(folder))], ..*self }
        };
        folders.into_iter().map(within).collect()
    }

    /// Whether a project here is the repository's own. `tests/` may be one; what lies below that is its data.
    pub fn is_own(&self) -> bool {
        !is_foreign(self.folder) && !is_test_path(&self.folder.trim_end_matches('/').into())
    }

    /// The way down to `inner`, if that lies below.
    pub fn way_to(&self, inner: &Self) -> Option<&'a str> {
        inner.folder.strip_circumfix(self.folder, '/')
    }
}

fn is_foreign(path: &str) -> bool {
    let is_listed = |folder: &str| FOREIGN.split(' ').any(|name| name.eq_ignore_ascii_case(folder.trim_matches('_')));
    path.rsplit('/').skip(1).any(|folder| folder.starts_with('.') || is_listed(folder))
}
