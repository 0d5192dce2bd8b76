//! What a forge says of issues and pull requests, in words that fit every forge, and how a repo names its forge.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{CommitId, Span, Timestamp};

/// The keys of `[repos.NAME]` that concern its forge.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ForgeSettings {
    /// Known without this for github.com, gitlab.com, gitea.com and codeberg.org.
    pub forge: Option<ForgeKind>,
    /// The project's page on the forge, where `source` does not give it.
    pub forge_url: Option<String>,
    /// The root of the forge's API, where it is not in the usual place.
    pub api_url: Option<String>,
    /// The name of the daemon's environment variable that holds the token.
    pub token_env: Option<String>,
    /// An open issue becomes a task when someone with write access gives it this label.
    #[schemars(length(min = 1, max = 100))]
    pub label: Option<String>,
    /// The worker for labelled issues.
    pub worker: Option<String>,
    /// How often the forge is asked what has changed. By default once a minute.
    pub poll: Option<Span>,
    /// The name of the daemon's environment variable that holds the webhook's secret.
    pub webhook_secret_env: Option<String>,
    /// By default the best of those that cannot merge onto a target that has moved. No other is taken.
    pub merge_method: Option<MergeMethod>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ForgeKind {
    Github,
    Gitea,
    Forgejo,
    Gitlab,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum MergeMethod {
    FastForward,
    Squash,
    Rebase,
    Merge,
}

impl fmt::Display for MergeMethod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A way to merge a pull request that fails once the target has moved from under its head.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MergeWay {
    /// The forge is asked to merge, and its own rules refuse a head that is behind.
    Ask(MergeMethod),
    /// The hub pushes the head to the target, and the forge takes that for the merge.
    Push,
}

impl MergeWay {
    pub fn method(self) -> MergeMethod {
        match self {
            Self::Ask(method) => method,
            Self::Push => MergeMethod::FastForward,
        }
    }
}

/// What a project offers for one target.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MergeWays {
    /// The best first.
    pub open: Vec<MergeWay>,
    /// The forge's setting that opens more.
    pub advice: &'static str,
}

/// A project, as the token's user sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Project {
    pub default_branch: String,
    pub may_write: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    pub id: i64,
    pub name: String,
}

/// A place for comments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Thread {
    Issue(u64),
    PullRequest(u64),
}

impl Thread {
    pub fn number(self) -> u64 {
        let (Self::Issue(number) | Self::PullRequest(number)) = self;
        number
    }
}

/// An issue, or a pull request seen as one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Issue {
    pub thread: Thread,
    pub url: String,
    pub title: String,
    pub body: String,
    /// None when the account is gone.
    pub author: Option<User>,
    pub is_open: bool,
    pub labels: Vec<String>,
    pub comments: u64,
    pub updated: Timestamp,
}

impl Issue {
    /// The URL of another issue of its project.
    pub fn sibling(&self, number: u64) -> String {
        format!("{}{number}", self.url.trim_end_matches(|letter: char| letter.is_ascii_digit()))
    }

    pub fn has_label(&self, label: &str) -> bool {
        self.labels.iter().any(|own| is_label(own, label))
    }
}

pub fn is_label(written: &str, label: &str) -> bool {
    written.trim().to_lowercase() == label.trim().to_lowercase()
}

/// Someone gave an issue a label.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Labelling {
    pub id: u64,
    pub by: Option<User>,
    pub at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comment {
    /// A later comment has a higher one, in whichever thread of the project it is.
    pub id: u64,
    pub by: Option<User>,
    pub body: String,
}

/// An issue's or a pull request's number and page.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    pub number: u64,
    pub url: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PullRequest {
    pub head: CommitId,
    pub target: String,
    pub state: PullState,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PullState {
    Open(Scrutiny),
    /// As this commit of its target.
    Merged(CommitId),
    Closed,
}

/// What stands between an open pull request and its merge.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scrutiny {
    /// The newest result of each check on the head.
    pub checks: Vec<ForgeCheck>,
    /// Each reviewer's standing request for changes.
    pub objections: Vec<Review>,
    pub verdict: Mergeability,
}

/// Whether the forge's own rules let a pull request merge.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mergeability {
    Clear,
    /// It must first stand on the target's tip.
    Behind,
    /// It waits for this, which may come with no change to the pull request.
    Checking(String),
    /// It waits for this, which takes a person.
    Waiting(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ForgeCheck {
    pub name: String,
    pub state: CheckState,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckState {
    Running,
    Passed,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Review {
    pub id: u64,
    pub by: User,
    /// With its comments on lines.
    pub text: String,
}

/// A gate's result, as a commit status.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    pub name: String,
    pub passed: bool,
    pub description: String,
}
