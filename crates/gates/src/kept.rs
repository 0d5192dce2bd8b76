//! The untracked paths of a checkout: which there are, and which stay.

use std::collections::HashSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use metacore_contracts::{BadGlob, CommitId, RepoPath, Scope};
use metacore_git::Store;

use crate::error::{Error, Result};

/// What test runners leave behind in any project.
pub const LITTER: [&str; 4] = [
    "**/{__pycache__,.pytest_cache,.mypy_cache,.ruff_cache,.hypothesis,.nyc_output,.tap,node_modules}",
    "**/*.egg-info",
    ".coverage",
    "coverage/tmp",
];

/// The entries and all below them. A glob alone would match a folder and not its files.
pub fn subtrees(entries: &[impl AsRef<str>]) -> Result<Scope, BadGlob> {
    let entries = entries.iter().map(AsRef::as_ref);
    let below = entries.clone().filter(|entry| entry.contains(['*', '?', '[', '{'])).map(|glob| format!("{glob}/**"));
    Scope::new(&entries.map(String::from).chain(below).collect::<Vec<_>>())
}

/// The topmost untracked paths in a checkout of `commit` that are `wanted`.
pub fn untracked(
    store: &Store,
    commit: CommitId,
    root: &Path,
    wanted: impl Fn(&RepoPath) -> bool,
) -> Result<Vec<String>> {
    let entries = store.list(commit, &"".into())?;
    let files: HashSet<&Path> = entries.iter().map(|entry| entry.path.as_path()).collect();
    let folders: HashSet<&Path> = files.iter().flat_map(|file| file.ancestors().skip(1)).collect();
    let (mut pending, mut found) = (vec![Path::new("").to_owned()], Vec::new());
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(root.join(&folder)).map_err(Error::at(root))? {
            let entry = entry.map_err(Error::at(root))?;
            let path = folder.join(entry.file_name());
            // Python trusts its cache by a source's size and second, which an edit can leave the same.
            if files.contains(&*path) || entry.file_name() == ".git" || entry.file_name() == "__pycache__" {
                continue;
            } else if !folders.contains(&*path) && wanted(&RepoPath(path.as_os_str().as_bytes().into())) {
                found.extend(path.to_str().filter(|path| Scope::new(&[path]).is_ok()).map(String::from));
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                pending.push(path);
            }
        }
    }
    Ok(found)
}
