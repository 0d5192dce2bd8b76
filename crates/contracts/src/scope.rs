//! Sets of repository paths, as `files`, `protected` and `changes_tests` give them.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::RepoPath;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("`{}` is not a path or glob inside the repository: {why}", crate::text::clip(.entry, 200))]
pub struct BadGlob {
    pub entry: String,
    pub why: String,
}

/// Each entry is a path, a directory or a glob in which `*` stops at `/`.
#[derive(Debug, Clone)]
pub struct Scope {
    /// Every entry as a plain path too, because `app/[id].tsx` is a real file name.
    paths: Vec<Vec<u8>>,
    globs: Option<GlobSet>,
}

impl Scope {
    pub fn new(entries: &[impl AsRef<str>]) -> Result<Self, BadGlob> {
        let (mut paths, mut globs) = (Vec::new(), None);
        for entry in entries {
            let bad = |why: &str| BadGlob { entry: entry.as_ref().to_owned(), why: why.to_owned() };
            let parts: Vec<_> = entry.as_ref().split('/').filter(|part| !matches!(*part, "" | ".")).collect();
            if entry.as_ref().trim().is_empty() {
                return Err(bad("it is empty"));
            } else if entry.as_ref().starts_with('/') || parts.contains(&"..") {
                return Err(bad("write it from the repository's root, without a leading `/` or `..`"));
            }
            let path = parts.join("/");
            if path.contains(['*', '?', '[', '{']) {
                let glob = GlobBuilder::new(&path).literal_separator(true).build();
                globs.get_or_insert_with(GlobSetBuilder::new).add(glob.map_err(|e| bad(&e.kind().to_string()))?);
            }
            paths.push(path.into_bytes());
        }
        let globs = globs.map(|globs| globs.build()).transpose();
        let globs = globs.map_err(|e| BadGlob { entry: e.glob().unwrap_or("").into(), why: e.kind().to_string() })?;
        Ok(Self { paths, globs })
    }

    /// An entry that matches `path`. Glob syntax in it, and bytes that are no text, become wildcards.
    pub fn entry_for(path: &RepoPath) -> String {
        let text = String::from_utf8_lossy(path.as_bytes());
        let is_plain = !text.contains(char::REPLACEMENT_CHARACTER) && Self::new(&[&text]).is_ok();
        if is_plain {
            text.into_owned()
        } else {
            text.replace(['[', ']', '{', '}', '\\', char::REPLACEMENT_CHARACTER], "?*")
        }
    }

    pub fn contains(&self, path: &RepoPath) -> bool {
        let under = |entry: &Vec<u8>| {
            let rest = path.as_bytes().strip_prefix(entry.as_slice());
            entry.is_empty() || rest.is_some_and(|rest| rest.first().is_none_or(|next| *next == b'/'))
        };
        self.paths.iter().any(under) || self.globs.as_ref().is_some_and(|globs| globs.is_match(path.as_path()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(entry: &str, path: &str) -> bool {
        Scope::new(&[entry]).unwrap().contains(&path.into())
    }

    #[test]
    fn an_entry_is_a_path_a_directory_or_a_glob() {
        assert!(allows("src/a.py", "src/a.py") && !allows("src/a.py", "src/a.pyc"));
        assert!(allows("./src/", "src/deep/a.py") && !allows("src", "src2/a.py"));
        assert!(allows("src/*", "src/a.py") && !allows("src/*", "src/deep/a.py"));
        assert!(allows("**", "a/b") && allows(".", "a/b") && allows("**/calc.py", "calc.py"));
        assert!(allows("app/[id].tsx", "app/[id].tsx"));
    }

    #[test]
    fn an_entry_cannot_leave_the_repository() {
        for entry in ["", "/etc", "../x", "a/../../x", "a/[b"] {
            assert!(Scope::new(&[entry]).is_err(), "{entry}");
        }
    }
}
