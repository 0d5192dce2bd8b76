//! What can go wrong, and what to do about it.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use metacore_contracts::text::{clip, printable};
use metacore_contracts::{CommitId, RepoPath};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} is not in a git repository", .0.display())]
    NotARepository(PathBuf),
    #[error("git refuses the repository: {0}")]
    Refused(String),
    #[error("the repository has no commits on its current branch")]
    NoCommits,
    #[error("HEAD is detached, so there is no branch to merge into")]
    Detached,
    #[error("`{}` is not a valid branch name", printable(&clip(.0, 200)))]
    BadBranchName(String),
    #[error("the repository has no branch `{0}`")]
    NoSuchBranch(String),
    #[error("`{0}` is only another name for a branch")]
    SymbolicBranch(String),
    #[error("`{}` does not name exactly one commit of the repository", printable(&clip(.0, 80)))]
    NoSuchCommit(String),
    #[error("cannot run git: {0}")]
    NoGit(io::Error),
    #[error("git {0} is too old")]
    OldGit(String),
    #[error("git has no identity to commit with")]
    NoIdentity,
    #[error("the repository is a shallow clone")]
    Shallow,
    #[error("the repository is a partial clone")]
    Partial,
    #[error("the repository uses {0}, which is not supported")]
    UnsupportedFormat(&'static str),
    #[error("the git filter `{driver}` does not work: {cause}")]
    Filter { driver: String, cause: String },
    #[error("cannot get the submodule `{path}` at {}: {cause}", .commit.short())]
    Submodule { path: RepoPath, commit: CommitId, cause: String },
    #[error("`{path}` is too large: the limit is {limit} bytes")]
    TooLarge { path: RepoPath, limit: u64 },
    #[error("folders are nested more than {} deep", crate::tree::MAX_DEPTH)]
    TooDeep,
    #[error("`{0}` cannot be a path in a checkout")]
    UnsafePath(RepoPath),
    #[error("{} has no history in common with `{target}`", .commit.short())]
    NoMergeBase { commit: CommitId, target: String },
    #[error("the diff does not apply: {0}")]
    BadDiff(String),
    #[error("{} does not follow from {} in a straight line", .to.short(), .from.short())]
    NotFastForward { from: CommitId, to: CommitId },
    #[error("the push to `{branch}` was refused: {cause}")]
    PushRefused { branch: String, cause: String },
    #[error("cannot sign the commit: {0}")]
    Signing(String),
    #[error("cannot reach the repository: {0}")]
    Unreachable(String),
    #[error("another git process still holds {}", .0.display())]
    Locked(PathBuf),
    #[error("`git {command}` did not finish within {} s", .limit.as_secs())]
    TimedOut { command: String, limit: Duration },
    #[error("`git {command}` failed: {cause}")]
    Git { command: String, cause: String },
    #[error("the workspace {} is gone or has been emptied", .0.display())]
    WorkspaceGone(PathBuf),
    #[error("no space is left to write {}", .0.display())]
    DiskFull(PathBuf),
    #[error("{}: {cause}", printable(&.path.to_string_lossy()))]
    Io { path: PathBuf, cause: io::Error },
    #[error("cannot read the repository: {0}")]
    Unreadable(String),
}

impl Error {
    /// The next step, where there is an obvious one.
    pub fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::NotARepository(_) => "go to a git repository, or make one with `git init`",
            Self::NoCommits => "make a first commit",
            Self::Detached => "switch to a branch, or name one with --target",
            Self::BadBranchName(_) => "use a name such as fix/retry-bug",
            Self::NoSuchBranch(_) => "check the name with `git branch --list`",
            Self::SymbolicBranch(_) => "name the branch that it points at",
            Self::NoSuchCommit(_) => "give the full id of a commit that is in the repository",
            Self::NoGit(_) | Self::OldGit(_) => "install git 2.39 or later",
            Self::NoIdentity => "run `git config user.name NAME` and `git config user.email ADDRESS`",
            Self::Shallow => "run `git fetch --unshallow`",
            Self::Partial => "use a clone made without --filter, or register the remote's URL",
            Self::UnsupportedFormat(_) => "use a repository with SHA-1 objects and the `files` ref format",
            Self::Filter { driver, .. } => {
                return Some(format!("install the program that `filter.{driver}` names in your git configuration"));
            }
            Self::Submodule { .. } => "run `git submodule update --init --recursive`",
            Self::TooLarge { .. } | Self::TooDeep => "remove it, or list it in .gitignore",
            Self::NoMergeBase { .. } => "base the work on the target branch",
            Self::BadDiff(_) => "make it with `git diff --binary` against the task's base",
            Self::PushRefused { .. } => {
                "let the hub push to that branch; for a protected target, set `merge = \"pull-request\"` for the repo"
            }
            Self::Signing(_) => "make `git commit` sign without a prompt, or turn `commit.gpgSign` off",
            Self::Unreachable(_) => "check that `git ls-remote` works on it without a prompt",
            Self::DiskFull(_) => "free some space, for instance with `metacore prune`",
            _ => return None,
        };
        Some(hint.to_owned())
    }

    /// Whether the same call may well succeed later with nothing changed.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Locked(_) | Self::TimedOut { .. })
    }

    pub(crate) fn io(path: impl AsRef<Path>, cause: impl Into<io::Error>) -> Self {
        let (path, cause) = (path.as_ref().to_owned(), cause.into());
        match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::DiskFull(path),
            _ => Self::Io { path, cause },
        }
    }

    pub(crate) fn unreadable(cause: impl std::fmt::Display) -> Self {
        Self::Unreadable(format!("{cause:#}"))
    }

    /// Gives the failure of a git command its meaning to the caller. Other errors stay as they are.
    pub(crate) fn meaning(self, meaning: impl FnOnce(String) -> Self) -> Self {
        match self {
            Self::Git { cause, .. } => meaning(cause),
            Self::TimedOut { .. } => meaning(self.to_string()),
            other => other,
        }
    }
}

/// Names the path in an I/O error.
pub(crate) trait At<T> {
    fn at(self, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|cause| Error::io(path, cause))
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    #[test]
    #[cfg(target_os = "linux")]
    fn a_full_disk_is_named_as_the_cause() {
        assert_matches!(std::fs::write("/dev/full", "x").at("/dev/full"), Err(Error::DiskFull(_)));
    }
}
