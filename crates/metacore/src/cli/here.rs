//! The repository and the shell from which a command was typed.

use std::io::{IsTerminal, Read};
use std::path::{Component, Path, PathBuf};

use metacore_contracts::messages::MAX_MESSAGE_BYTES;
use metacore_contracts::text;
use metacore_core::Fault;
use metacore_engine::api::RepoQuery;
use metacore_engine::{Error, Result};
use metacore_git::Located;
use metacore_sandbox::Env;

use super::args::Place;

pub fn repository() -> Result<Located> {
    Ok(metacore_git::locate(&std::env::current_dir()?)?)
}

pub fn toolchain() -> Env {
    let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        Some((name.into_string().ok()?, value.into_string().ok()?))
    };
    metacore_sandbox::toolchain_env(std::env::vars_os().filter_map(text))
}

pub fn path_text(path: &Path) -> Result<String> {
    let not_text = || Error::invalid(format!("the path {} is not UTF-8", path.display())).hint("rename its folder");
    path.to_str().map(str::to_owned).ok_or_else(not_text)
}

impl Place {
    /// The repository that was named; or else the one that we are in, with the branch that is checked out.
    pub fn query(&self) -> Result<RepoQuery> {
        let located = match &self.repo {
            Some(name) if !name.contains('/') && name != "." => {
                return Ok(RepoQuery { repo: name.clone(), target: self.target.clone() });
            }
            Some(path) => metacore_git::locate(&std::path::absolute(path)?)?,
            None => repository()?,
        };
        let detached = || {
            Error::invalid("HEAD is detached, so there is no branch to merge into")
                .hint("switch to a branch, or name one with --target")
        };
        let target = self.target.clone().or(located.branch).ok_or_else(detached)?;
        Ok(RepoQuery { repo: path_text(&located.main)?, target: Some(target) })
    }
}

/// Paths as a shell completes them, written from the repository's root.
pub fn from_the_root(entries: Vec<String>) -> Vec<String> {
    let here = std::env::current_dir().ok().zip(repository().ok());
    let Some((cwd, Located { root, .. })) = here else { return entries };
    let rebase = |entry: &str| {
        let first = Path::new(entry).components().next()?;
        // In a subfolder, `src/a.py` that exists only from the root is meant from the root.
        let from_root = matches!(first, Component::Normal(_)) && root.join(first).exists() && !cwd.join(first).exists();
        let mut path = PathBuf::new();
        for part in if from_root { &root } else { &cwd }.join(entry).components() {
            if part == Component::ParentDir { _ = path.pop() } else { path.push(part) }
        }
        let inside = path.strip_prefix(&root).ok()?.to_str()?;
        Some(if inside.is_empty() { "**".to_owned() } else { inside.to_owned() })
    };
    entries.into_iter().map(|entry| rebase(&entry).unwrap_or(entry)).collect()
}

/// The existing path that `entry`, which is written from the repository's root and does not exist, is one slip from.
pub fn near_miss(entry: &str) -> Option<String> {
    let (root, entry) = (repository().ok()?.root, Path::new(entry));
    let missing = entry.ancestors().take_while(|path| !root.join(path).exists()).last()?;
    let (folder, name) = (missing.parent()?, missing.file_name()?.to_str().filter(|name| !name.contains(['*', '?']))?);
    let names =
        std::fs::read_dir(root.join(folder)).ok()?.filter_map(|found| found.ok()?.file_name().into_string().ok());
    let near = names.filter(|found| text::is_slip(name, &found.to_lowercase())).min()?;
    let meant: PathBuf = folder.join(near).join(entry.strip_prefix(missing).ok()?).components().collect();
    meant.to_str().map(str::to_owned)
}

/// One byte past the limit is enough for whoever reads it to refuse it.
fn bounded(source: impl Read) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(MAX_MESSAGE_BYTES as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
}

pub fn read_stdin(what: &str) -> Result<Vec<u8>> {
    if std::io::stdin().is_terminal() {
        super::output::note(format_args!("type {what}, then Ctrl-D"));
    }
    Ok(bounded(std::io::stdin())?)
}

pub fn open_file(path: &Path) -> Result<std::fs::File> {
    std::fs::File::open(path).map_err(|error| cannot_read(path, &error))
}

pub fn read_file(path: &Path) -> Result<Vec<u8>> {
    let bytes = if path == "-" {
        read_stdin("the text")?
    } else {
        bounded(open_file(path)?).map_err(|error| cannot_read(path, &error))?
    };
    let too_large =
        || Error::new(Fault::TooLarge, format!("{} is larger than {} MiB", path.display(), MAX_MESSAGE_BYTES >> 20));
    if bytes.len() > MAX_MESSAGE_BYTES { Err(too_large()) } else { Ok(bytes) }
}

fn cannot_read(path: &Path, error: &std::io::Error) -> Error {
    Error::invalid(format!("cannot read {}: {error}", path.display()))
}
