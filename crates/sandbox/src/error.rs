//! Why a tree could not be started or accounted for.

use std::io;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the sandbox does not work on this machine: {cause}. It needs Linux 6.2 or later with Landlock; to run \
         agents and gates without it, set `[sandbox] enabled = false` in the hub's config.toml"
    )]
    Unavailable { cause: String },
    #[error("no agent or gate is run, because {0}")]
    WayRound(&'static str),
    #[error("the program `{program}` was not found; install it, or put its folder on PATH")]
    NotFound { program: String },
    #[error("could not start `{program}`: {cause}")]
    Start { program: String, cause: String },
    #[error("the process that watched the program was killed, so its result is unknown")]
    ShimLost,
    #[error("some processes that the program started could not be ended")]
    Survivors,
    #[error("could not {doing}: {source}")]
    Io { doing: &'static str, source: io::Error },
}

impl Error {
    pub(crate) fn io(doing: &'static str) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { doing, source }
    }
}
