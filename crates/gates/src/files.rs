//! Bounded reads of a commit's files, and the way to wait for the disk.

use metacore_contracts::{CommitId, RepoPath};
use metacore_git::Store;
use tokio::runtime::{Handle, RuntimeFlavor};

use crate::error::Result;

/// The hub takes no new file that is larger.
const MOST_BYTES: usize = 50 << 20;
/// Sources and configuration beyond this are not parsed.
const MOST_TEXT_BYTES: usize = 4 << 20;

pub enum Content {
    /// No regular file is there.
    Absent,
    TooLarge,
    Bytes(Vec<u8>),
}

impl Content {
    pub fn bytes(&self) -> &[u8] {
        if let Self::Bytes(bytes) = self { bytes } else { &[] }
    }

    pub fn text(&self) -> Option<String> {
        let Self::Bytes(bytes) = self else { return None };
        (bytes.len() <= MOST_TEXT_BYTES).then(|| String::from_utf8_lossy(bytes).into_owned())
    }
}

pub fn read(store: &Store, commit: CommitId, path: &RepoPath) -> Result<Content> {
    match store.read(commit, path, MOST_BYTES) {
        Err(metacore_git::Error::TooLarge { .. }) => Ok(Content::TooLarge),
        read => Ok(read?.map_or(Content::Absent, Content::Bytes)),
    }
}

/// Does blocking work in place, so that a dropped future never leaves some behind in a checkout that it gave up.
pub fn blocking<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}
