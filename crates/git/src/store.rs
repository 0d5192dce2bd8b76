//! The hub's own bare repository for one source.
//!
//! The hub writes the store's refs by renaming a file into place and never asks git to, so no
//! crash can leave a lock here that stands in the next daemon's way.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use gix::ObjectId;
use gix::objs::Kind;
use parking_lot::Mutex;

use crate::error::{At, Error, Result};
use crate::objects::{Database, hash};
use crate::program::{Git, LONG_DEADLINE, version};
use crate::settings::Settings;
use crate::source::{Mode, Source, UserRepo, read_ref};
use crate::{files, pool, preflight, submodules, tidy, transport};

/// The owner of a local source is checked when it is opened. These would check again, and want its git folder in
/// `safe.directory`, where a user has named its work tree.
const UPLOAD_PACK: &str = "git -c 'safe.directory=*' upload-pack";
const RECEIVE_PACK: &str = "git -c 'safe.directory=*' receive-pack";

const CONFIG: &str = "[core]\n\trepositoryformatversion = 0\n\tbare = true\n[gc]\n\tauto = 0\n\tpruneExpire = never\n";
/// Some versions of git read a bare repository's attributes from HEAD, so it names nothing.
const HEAD: &str = "ref: refs/heads/metacore/none\n";
const MAX_REMEMBERED_PINS: usize = 50_000;

/// The hub's own copy of a repository, with every snapshot and candidate made for it.
pub struct Store {
    pub(crate) dir: PathBuf,
    pub(crate) source: Source,
    pub(crate) user: Option<UserRepo>,
    mode: Mode,
    pub(crate) objects: Database,
    settings: Mutex<Arc<Settings>>,
    pinned: Mutex<HashSet<ObjectId>>,
    /// The HTTP header that a URL source is shown.
    pub(crate) login: OnceLock<String>,
    pub(crate) fetches: transport::Fetches,
    pub(crate) checked: preflight::Checked,
    pub(crate) submodule_urls: submodules::Urls,
    pub(crate) upkeep: tidy::Upkeep,
}

impl Store {
    /// Opens the store in `dir`, making it first if need be. A shallow or partial clone is refused.
    pub fn open(dir: &Path, source: Source, mode: Mode) -> Result<Arc<Self>> {
        let dir = std::path::absolute(dir).at(dir)?;
        let (user, source) = match source {
            Source::Path(path) => UserRepo::open(&path).map(|user| {
                let source = Source::Path(user.main.clone());
                (Some(user), source)
            })?,
            url => (None, url),
        };
        let user_settings = user.as_ref().map(|user| Settings::load(&user.git_dir)).transpose()?;
        if let (Some(user), Some(settings)) = (&user, &user_settings) {
            preflight::require_whole(&user.git_dir, settings)?;
        }
        if !dir.join("HEAD").exists() {
            create(&dir, user.as_ref())?;
        }
        let settings = user_settings.map_or_else(|| Settings::load(&dir), Ok)?;
        for folder in ["refs/pins", "refs/tips", "refs/offers", "moves", "scratch"].map(|name| dir.join(name)) {
            fs::create_dir_all(&folder).at(&folder)?;
        }
        Ok(Arc::new(Self {
            objects: Database::open(&dir)?,
            dir,
            source,
            user,
            mode,
            settings: Mutex::new(Arc::new(settings)),
            pinned: Mutex::default(),
            login: OnceLock::new(),
            fetches: Default::default(),
            checked: Default::default(),
            submodule_urls: Default::default(),
            upkeep: Default::default(),
        }))
    }

    /// What a sandbox must let a checkout read.
    pub fn objects_dirs(&self) -> Vec<PathBuf> {
        vec![self.objects.dir.clone()]
    }

    /// The user's work trees and git folder, which a sandbox hides.
    pub fn user_paths(&self) -> Vec<PathBuf> {
        let Some(user) = &self.user else { return Vec::new() };
        let mut paths = vec![user.main.clone(), user.git_dir.clone()];
        paths.extend(user.work_trees().into_iter().flatten().map(|tree| tree.root));
        paths.sort();
        paths.dedup();
        paths
    }

    /// Where other machines find a local source: the URL of its remote `origin`.
    pub fn origin(&self) -> Result<Option<String>> {
        Ok(self.settings()?.text("remote.origin.url").filter(|_| self.user.is_some()).map(str::to_owned))
    }

    /// The repository whose branches the hub moves in place, unless it pushes.
    pub(crate) fn local(&self) -> Option<&UserRepo> {
        self.user.as_ref().filter(|_| self.mode == Mode::Local)
    }

    /// The git folder whose configuration speaks for the user.
    pub(crate) fn trusted_git_dir(&self) -> &Path {
        self.user.as_ref().map_or(&self.dir, |user| &user.git_dir)
    }

    pub(crate) fn settings(&self) -> Result<Arc<Settings>> {
        let mut settings = self.settings.lock();
        if !settings.is_current() {
            *settings = Arc::new(Settings::load(self.trusted_git_dir())?);
        }
        Ok(settings.clone())
    }

    /// Git in the store, with the source as its `origin`.
    pub(crate) fn git(&self, args: &[&str]) -> Git {
        let git = Git::new(args).git_dir(&self.dir).set("remote.origin.url", self.source.address());
        match (&self.source, self.login.get()) {
            // A credential helper would do too, but git would then have the user's own helpers store the token.
            (Source::Url(url), Some(login)) => git.set(format!("http.{url}.extraHeader"), login),
            (Source::Path(_), _) => {
                git.set("remote.origin.uploadpack", UPLOAD_PACK).set("remote.origin.receivepack", RECEIVE_PACK)
            }
            (Source::Url(_), None) => git,
        }
    }

    /// Git on the store's objects, with the user's keys, filters and merge drivers, and their data.
    pub(crate) fn git_as_user(&self, args: &[&str]) -> Git {
        match &self.user {
            Some(user) => {
                Git::new(args).git_dir(&user.git_dir).cwd(&user.main).env("GIT_OBJECT_DIRECTORY", &self.objects.dir)
            }
            None => self.git(args),
        }
    }

    pub(crate) fn scratch(&self) -> Result<tempfile::TempDir> {
        let folder = self.dir.join("scratch");
        tempfile::tempdir_in(&folder).at(&folder)
    }

    pub(crate) fn read_ref(&self, name: &str) -> Result<Option<ObjectId>> {
        self.objects.with(|repo| read_ref(repo, name))
    }

    pub(crate) fn write_ref(&self, name: &str, id: ObjectId) -> Result<()> {
        files::write_durably(&self.dir.join(name), format!("{id}\n").as_bytes())
    }

    /// Records that the commit is here with all its history and files, and keeps it so.
    pub(crate) fn pin(&self, commit: ObjectId) -> Result<()> {
        if !self.is_pinned(commit)? {
            self.write_ref(&format!("refs/pins/{commit}"), commit)?;
            self.remember_pin(commit);
            self.upkeep.count_pin(&self.dir);
        }
        Ok(())
    }

    /// That a commit is here proves nothing: a fetch that was cut short leaves one without its files.
    pub(crate) fn is_pinned(&self, commit: ObjectId) -> Result<bool> {
        if self.pinned.lock().contains(&commit) {
            return Ok(true);
        }
        let pinned = self.read_ref(&format!("refs/pins/{commit}"))?.is_some();
        if pinned {
            self.remember_pin(commit);
        }
        Ok(pinned)
    }

    fn remember_pin(&self, commit: ObjectId) {
        let mut pinned = self.pinned.lock();
        if pinned.len() >= MAX_REMEMBERED_PINS {
            pinned.clear();
        }
        pinned.insert(commit);
    }
}

/// A file name for a branch. With its own name, `a` could not be recorded beside an earlier `a/b`.
pub(crate) fn key_of(branch: &str) -> Result<ObjectId> {
    hash(Kind::Blob, branch.as_bytes())
}

/// Builds the store beside its place and renames it there, so that it is whole or absent.
fn create(dir: &Path, user: Option<&UserRepo>) -> Result<()> {
    version()?;
    let parent = dir.parent().unwrap_or(dir);
    fs::create_dir_all(parent).at(parent)?;
    let building = parent.join(format!(".{}.new", dir.file_name().unwrap_or_default().display()));
    let baton = files::Baton::take(&building.with_extension("lock"), LONG_DEADLINE)?;
    if dir.join("HEAD").exists() {
        return Ok(());
    }
    pool::remove_all(&building)?;
    let make = match user {
        // Hard links make this quick. Objects that the source itself borrows are copied.
        Some(user) => {
            let clone = Git::new(&["clone", "-q", "--bare", "--dissociate", "--template=", "-u", UPLOAD_PACK, "--"]);
            clone.set("safe.directory", "*").arg(&user.git_dir)
        }
        None => Git::new(&["init", "-q", "--bare", "--template=", "--"]),
    };
    make.arg(&building).holding(&baton).deadline(LONG_DEADLINE).run()?;
    for (name, text) in [("config", CONFIG), ("HEAD", HEAD)] {
        fs::write(building.join(name), text).at(&building)?;
    }
    sync_new(&building).at(&building)?;
    fs::rename(&building, dir).map_err(|cause| Error::io(dir, cause))?;
    files::sync(parent)
}

fn sync_new(path: &Path) -> std::io::Result<()> {
    let metadata = path.symlink_metadata()?;
    if metadata.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| sync_new(&entry?.path()))?;
    }
    // A hard link is as durable as the user's own file.
    if metadata.is_dir() || metadata.nlink() == 1 { fs::File::open(path)?.sync_all() } else { Ok(()) }
}
