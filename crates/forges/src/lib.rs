//! Forges: issues, comments, pull requests and their checks, behind one trait.
//!
//! This crate knows no store and no task states, and decides nothing. A token goes only to the address that the
//! operator's settings or the repository's own remote gave: no redirect and no link in a reply is followed.

mod adapters;
mod api;
mod error;
mod location;
mod rate_limit;
mod token;
pub mod webhook;

use std::time::Duration;

use async_trait::async_trait;
use metacore_contracts::forge::{
    Comment, ForgeKind, Issue, Labelling, Link, MergeMethod, MergeWays, Project, PullRequest, Status, Thread, User,
};
use metacore_contracts::{CommitId, Timestamp};

pub use error::{Error, ErrorKind, Result};
pub use location::Location;
pub use token::Token;

/// A pull request to open.
#[derive(Clone, Copy, Debug)]
pub struct Draft<'a> {
    pub branch: &'a str,
    pub target: &'a str,
    pub title: &'a str,
    pub body: &'a str,
}

#[derive(Clone, Copy, Debug)]
pub struct Merge<'a> {
    pub number: u64,
    /// The forge must refuse if the pull request has another.
    pub head: CommitId,
    pub method: MergeMethod,
    /// For the commit, if the forge squashes.
    pub message: &'a str,
}

/// One project on one forge. No call is tried again here: after a lost answer only the caller knows how to look.
#[async_trait]
pub trait Forge: Send + Sync {
    /// How long the forge has asked to be left alone. Until then every call fails with no request.
    fn resting(&self) -> Option<Duration>;
    async fn project(&self) -> Result<Project>;
    async fn may_write(&self, user: &User) -> Result<bool>;

    async fn issue(&self, number: u64) -> Result<Issue>;
    /// The open issues that have `label`.
    async fn labelled(&self, label: &str) -> Result<Vec<Issue>>;
    /// The issues that have changed since then. The pull requests are there too, at least if they are asked for.
    async fn changed(&self, since: Timestamp, pull_requests: bool) -> Result<Vec<Issue>>;
    /// The last time that the issue was given `label`.
    async fn labelling(&self, number: u64, label: &str) -> Result<Option<Labelling>>;
    /// Takes `label` off the issue, if it has it.
    async fn unlabel(&self, number: u64, label: &str) -> Result<()>;

    /// People's comments, oldest first.
    async fn comments(&self, thread: Thread) -> Result<Vec<Comment>>;
    async fn comment(&self, thread: Thread, body: &str) -> Result<u64>;
    async fn close(&self, thread: Thread) -> Result<()>;

    /// Pull requests in any state, each with its text. All from `branch` that were opened since then are among them.
    async fn pull_requests(&self, branch: &str, since: Timestamp) -> Result<Vec<(Link, String)>>;
    async fn open(&self, draft: Draft<'_>) -> Result<Link>;
    async fn describe(&self, number: u64, body: &str) -> Result<()>;
    async fn set_status(&self, commit: CommitId, status: &Status) -> Result<()>;
    async fn pull_request(&self, number: u64) -> Result<PullRequest>;
    /// Only those that cannot merge onto a tip of `target` that the head lacks.
    async fn ways_to_merge(&self, target: &str) -> Result<MergeWays>;
    /// Never uses a right to override the project's rules.
    async fn merge(&self, merge: Merge<'_>) -> Result<()>;
}

pub fn connect(location: &Location, token: Token) -> Result<Box<dyn Forge>> {
    Ok(match location.kind {
        ForgeKind::Github => Box::new(adapters::Github::new(location, token)?),
        ForgeKind::Gitea | ForgeKind::Forgejo => Box::new(adapters::Gitea::new(location, token)?),
        ForgeKind::Gitlab => Box::new(adapters::Gitlab::new(location, token)?),
    })
}
