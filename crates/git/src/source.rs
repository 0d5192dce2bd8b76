//! The user's repository: finding it, and reading its branches and work trees.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use gix::ObjectId;
use metacore_contracts::CommitId;

use crate::error::{At, Error, Result};
use crate::program::Git;
use crate::{files, objects};

const MAX_BRANCH_BYTES: usize = 240;

/// Where a repository is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Path(PathBuf),
    Url(String),
}

/// How a branch of the source is moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// In place, along with a checkout of it. A URL is always pushed to.
    Local,
    Push,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Located {
    /// The top of this work tree.
    pub root: PathBuf,
    /// The main work tree, or the folder of a bare repository: the repository's identity.
    pub main: PathBuf,
    /// `None` when HEAD is detached.
    pub branch: Option<String>,
}

/// Finds the repository that holds `dir`.
pub fn locate(dir: &Path) -> Result<Located> {
    let missing = || Error::NotARepository(dir.to_owned());
    let found = gix::discover::upwards(&dir.canonicalize().map_err(|_| missing())?).map_err(|_| missing())?;
    let (git_dir, work_tree) = found.into_repository_and_work_tree_directories();
    let repo = open(&work_tree.unwrap_or(git_dir))?;
    let head = repo.head().map_err(Error::unreadable)?;
    if head.is_unborn() {
        return Err(Error::NoCommits);
    }
    let branch = head.referent_name().and_then(|name| name.as_bstr().strip_prefix(b"refs/heads/"));
    let branch = branch.map(|name| name.to_str_lossy().into_owned());
    Ok(Located { root: top(&repo)?, main: top(&main_of(repo.clone())?)?, branch })
}

/// The commit that `revision`, such as `HEAD~2`, names in the repository around `dir`.
pub fn resolve(dir: &Path, revision: &str) -> Option<CommitId> {
    let repo = open(&locate(dir).ok()?.root).ok()?;
    let found = repo.rev_parse_single(format!("{revision}^{{commit}}").as_str()).ok()?;
    Some(objects::commit_id(found.detach()))
}

/// The branch that HEAD names at the source.
pub fn default_branch(source: &Source) -> Result<String> {
    let url = match source {
        Source::Path(path) => return locate(path)?.branch.ok_or(Error::Detached),
        Source::Url(url) => url,
    };
    let ask = Git::new(&["ls-remote", "--symref", "origin", "HEAD"]).set("remote.origin.url", url);
    let listing = ask.run().map_err(|e| e.meaning(Error::Unreachable))?;
    let branch = listing.lines().find_map(|line| line.strip_circumfix(b"ref: refs/heads/", b"\tHEAD"));
    match branch {
        Some(branch) => Ok(branch.to_str_lossy().into_owned()),
        None if listing.is_empty() => Err(Error::NoCommits),
        None => Err(Error::Detached),
    }
}

/// Refuses what git would, and names that git or a shell user would read as something else.
pub fn check_branch_name(name: &str) -> Result<()> {
    let misleading = name.starts_with(['-', '@', '+']) || name.starts_with("refs/") || name == "HEAD";
    let valid = gix::validate::reference::name(format!("refs/heads/{name}").as_bytes().as_bstr()).is_ok();
    if valid && !misleading && name.len() <= MAX_BRANCH_BYTES {
        Ok(())
    } else {
        Err(Error::BadBranchName(name.to_owned()))
    }
}

pub(crate) fn branch_ref(branch: &str) -> Result<String> {
    check_branch_name(branch).map(|()| format!("refs/heads/{branch}"))
}

/// The value of a ref that is given by its full name.
pub(crate) fn read_ref(repo: &gix::Repository, name: &str) -> Result<Option<ObjectId>> {
    let found = repo.try_find_reference(name).map_err(Error::unreadable)?;
    // The search falls back on other places, such as a tag that is named like a branch's full name.
    let exact = found.filter(|reference| reference.name().as_bstr() == name);
    let id = |reference: gix::Reference<'_>| reference.try_id().map(gix::Id::detach);
    exact.map(|reference| id(reference).ok_or_else(|| Error::SymbolicBranch(name.to_owned()))).transpose()
}

fn open(path: &Path) -> Result<gix::Repository> {
    let missing = |_| Error::NotARepository(path.to_owned());
    let dot_git = path.join(".git");
    let git_dir = match dot_git.metadata() {
        Ok(metadata) if metadata.is_file() => gix::discover::path::from_gitdir_file(&dot_git).map_err(missing)?,
        Ok(_) => dot_git,
        Err(_) => path.to_owned(),
    };
    let common = files::read(&git_dir.join("commondir"))?.unwrap_or_default();
    let config = git_dir.join(files::as_path(common.trim_ascii_end())).join("config");
    if !config.is_file() {
        return Err(Error::NotARepository(path.to_owned()));
    }
    let config = gix::config::File::from_path_no_includes(config, gix::config::Source::Local);
    let config = config.map_err(Error::unreadable)?;
    for (key, usual, what) in
        [("extensions.objectFormat", "sha1", "SHA-256 object ids"), ("extensions.refStorage", "files", "reftable")]
    {
        if config.string(key).is_some_and(|value| value.as_bytes() != usual.as_bytes()) {
            return Err(Error::UnsupportedFormat(what));
        }
    }
    gix::open_opts(path, objects::open_options()).map_err(Error::unreadable)
}

fn main_of(repo: gix::Repository) -> Result<gix::Repository> {
    if repo.git_dir() == repo.common_dir() {
        return Ok(repo);
    }
    open(&repo.common_dir().canonicalize().at(repo.common_dir())?)
}

fn top(repo: &gix::Repository) -> Result<PathBuf> {
    let top = repo.workdir().unwrap_or(repo.git_dir());
    top.canonicalize().at(top)
}

/// A source on this machine.
pub(crate) struct UserRepo {
    repo: gix::ThreadSafeRepository,
    /// The git folder that all work trees share.
    pub git_dir: PathBuf,
    pub main: PathBuf,
}

#[derive(Clone)]
pub(crate) struct WorkTree {
    pub root: PathBuf,
    pub git_dir: PathBuf,
}

impl UserRepo {
    pub fn open(path: &Path) -> Result<Self> {
        let repo = main_of(open(&path.canonicalize().map_err(|_| Error::NotARepository(path.to_owned()))?)?)?;
        let git_dir = repo.git_dir().canonicalize().at(repo.git_dir())?;
        let main = top(&repo)?;
        // Only a git that finds the repository by itself checks its owner. Every later one is told where it is.
        let found = Git::new(&["rev-parse", "--git-dir"]).cwd(&main).set("safe.bareRepository", "all");
        found.run().map_err(|error| error.meaning(Error::Refused))?;
        Ok(Self { git_dir, main, repo: repo.into_sync() })
    }

    fn handle(&self) -> gix::Repository {
        self.repo.to_thread_local()
    }

    /// A handle that finds every object stored so far.
    pub fn objects(&self) -> gix::Repository {
        let handle = self.handle();
        objects::catch_up(&handle);
        handle
    }

    pub fn read_ref(&self, name: &str) -> Result<Option<ObjectId>> {
        match read_ref(&self.handle(), name)? {
            None if !self.git_dir.exists() => Err(Error::NotARepository(self.main.clone())),
            id => Ok(id),
        }
    }

    pub fn work_trees(&self) -> Result<Vec<WorkTree>> {
        let repo = self.handle();
        let main = repo.workdir().map(|_| WorkTree { root: self.main.clone(), git_dir: self.git_dir.clone() });
        let linked = repo.worktrees().map_err(Error::unreadable)?.into_iter().filter_map(|tree| {
            // One whose folder was deleted has no files to keep in step.
            Some(WorkTree { root: tree.base().ok()?.canonicalize().ok()?, git_dir: tree.git_dir().to_owned() })
        });
        Ok(main.into_iter().chain(linked).collect())
    }
}

impl WorkTree {
    pub fn has_out(&self, name: &str) -> Result<bool> {
        self.file_says("HEAD", &format!("ref: {name}"))
    }

    /// HEAD is detached during a rebase, yet the branch is in use: the rebase ends by moving it.
    pub fn is_rebasing(&self, name: &str) -> Result<bool> {
        Ok(self.file_says("rebase-merge/head-name", name)? || self.file_says("rebase-apply/head-name", name)?)
    }

    fn file_says(&self, file: &str, text: &str) -> Result<bool> {
        Ok(files::read(&self.git_dir.join(file))?.is_some_and(|found| found.trim_ascii_end() == text.as_bytes()))
    }

    pub fn enter(&self, git: Git) -> Git {
        git.git_dir(&self.git_dir).work_tree(&self.root)
    }
}

impl Source {
    pub(crate) fn address(&self) -> OsString {
        match self {
            Self::Path(path) => path.into(),
            Self::Url(url) => url.into(),
        }
    }
}
