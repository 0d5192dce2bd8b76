//! The user's git configuration, as git itself reads it for their repository.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use gix::actor::Signature;

use crate::error::{Error, Result};
use crate::files::{self, as_path};
use crate::program::Git;

type Version = Option<(u64, u64, i64, i64)>;

pub struct Settings {
    values: HashMap<String, String>,
    /// `core.excludesFile`, then `info/exclude`.
    pub excludes: Vec<u8>,
    /// `core.attributesFile`, which a tree's own attributes override.
    pub global_attributes: Vec<u8>,
    /// `info/attributes`, which overrides a tree's own.
    pub local_attributes: Vec<u8>,
    /// The files that all this came from or could come from, so that an edit is noticed without running git.
    watched: Vec<(PathBuf, Version)>,
}

impl Settings {
    pub fn load(git_dir: &Path) -> Result<Self> {
        let variable = |name| std::env::var_os(name).filter(|value: &OsString| !value.is_empty()).map(PathBuf::from);
        let home = variable("HOME").unwrap_or_else(|| "/dev/null".into());
        let xdg = variable("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config")).join("git");
        let global = variable("GIT_CONFIG_GLOBAL").unwrap_or_else(|| home.join(".gitconfig"));
        let mut watched: Vec<_> = [git_dir.join("config"), global, xdg.join("config")].map(watch).into();

        let listing = Git::new(&["config", "--list", "--show-origin", "-z"]).git_dir(git_dir).run()?;
        let (mut values, mut fields) = (HashMap::new(), listing.split_str("\0"));
        while let (Some(origin), Some(setting)) = (fields.next(), fields.next()) {
            let Some(file) = origin.strip_prefix(b"file:").map(|file| git_dir.join(as_path(file))) else { continue };
            if watched.iter().all(|(known, _)| *known != file) {
                watched.push(watch(file));
            }
            let (key, value) = setting.split_once_str("\n").unwrap_or((setting, b"true"));
            values.insert(key.to_str_lossy().into_owned(), value.to_str_lossy().into_owned());
        }

        let named = |key: &str, default: &str| match values.get(key) {
            Some(path) => match path.strip_prefix("~/") {
                Some(rest) => home.join(rest),
                None if path.is_empty() => "/dev/null".into(),
                None => git_dir.parent().unwrap_or(git_dir).join(path),
            },
            None => xdg.join(default),
        };
        let mut read = |path: PathBuf| {
            watched.push(watch(path.clone()));
            files::read(&path).map(Option::unwrap_or_default)
        };
        let excludes = [read(named("core.excludesfile", "ignore"))?, read(git_dir.join("info/exclude"))?].join(&b'\n');
        let global_attributes = read(named("core.attributesfile", "attributes"))?;
        let local_attributes = read(git_dir.join("info/attributes"))?;
        Ok(Self { values, excludes, global_attributes, local_attributes, watched })
    }

    pub fn is_current(&self) -> bool {
        self.watched.iter().all(|(path, seen)| version(path) == *seen)
    }

    /// `key` has its section and name in lower case.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        let is_off = |value: &str| ["", "0", "false", "no", "off"].iter().any(|off| value.eq_ignore_ascii_case(off));
        self.values.get(key).map(|value| !is_off(value))
    }

    pub fn has_filter(&self, driver: &str) -> bool {
        ["clean", "smudge", "process"].iter().any(|part| self.text(&format!("filter.{driver}.{part}")).is_some())
            || self.flag(&format!("filter.{driver}.required")) == Some(true)
    }

    pub fn has_filters(&self) -> bool {
        self.values.keys().any(|key| key.starts_with("filter."))
    }

    pub fn is_partial_clone(&self) -> bool {
        let is_promisor = |key: &str| key.starts_with("remote.") && key.ends_with(".promisor");
        self.text("extensions.partialclone").is_some()
            || self.values.keys().any(|key| is_promisor(key) && self.flag(key) == Some(true))
    }

    /// Every setting that bears on how a blob is written to disk, in a stable order.
    pub fn conversion_settings(&self) -> String {
        let bears = |key: &str| key.starts_with("filter.") || matches!(key, "core.autocrlf" | "core.eol");
        let mut lines: Vec<_> = self.values.iter().filter(|(key, _)| bears(key)).collect();
        lines.sort();
        format!("{lines:?}")
    }

    /// The user as `author` or `committer`, now. A name is never guessed from the machine.
    pub fn identity(&self, role: &str) -> Result<Signature> {
        let part = |part: &str, last_resort: Option<String>| {
            let configured = self.text(&format!("{role}.{part}")).or_else(|| self.text(&format!("user.{part}")));
            let value = std::env::var(format!("GIT_{role}_{part}").to_uppercase()).ok();
            let value = value.or(configured.map(str::to_owned)).or(last_resort).unwrap_or_default();
            let value = value.replace(['<', '>', '\n'], "").trim().to_owned();
            if value.is_empty() { Err(Error::NoIdentity) } else { Ok(value.into()) }
        };
        let (name, email) = (part("name", None)?, part("email", std::env::var("EMAIL").ok())?);
        Ok(Signature { name, email, time: gix::date::Time::now_local_or_utc() })
    }
}

fn watch(path: PathBuf) -> (PathBuf, Version) {
    let version = version(&path);
    (path, version)
}

fn version(path: &Path) -> Version {
    let metadata = path.metadata().ok().filter(std::fs::Metadata::is_file)?;
    Some((metadata.ino(), metadata.size(), metadata.ctime(), metadata.ctime_nsec()))
}
