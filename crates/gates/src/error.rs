//! Why a gate could not run.

use std::io;
use std::path::{Path, PathBuf};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}{}", .0, .0.hint().map_or_default(|hint| format!("; {hint}")))]
    Git(#[from] metacore_git::Error),
    #[error(transparent)]
    Sandbox(#[from] metacore_sandbox::Error),
    #[error(transparent)]
    Glob(#[from] metacore_contracts::BadGlob),
    #[error("{0}")]
    SetupOnBase(String),
    #[error("cannot copy `{entry}` from your checkout: {cause}; correct `copy` in the hub's config.toml")]
    Copy { entry: String, cause: String },
    #[error("the disk that holds {} is full; free some space, for instance with `metacore prune`", .0.display())]
    DiskFull(PathBuf),
    #[error("{}: {cause}", .path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("the run was stopped before its end")]
    Stopped,
}

impl Error {
    pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::DiskFull(path.into()),
            _ => Self::Io { path: path.into(), cause },
        }
    }
}
