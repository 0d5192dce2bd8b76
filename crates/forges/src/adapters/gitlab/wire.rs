//! The parts of GitLab's replies that the hub reads.

use metacore_contracts::forge::{self, Issue, Link, Thread};
use metacore_contracts::{CommitId, Timestamp};
use serde::Deserialize;
use serde_json::Value;

use crate::adapters::{or_empty, remark, time};

#[derive(Deserialize)]
pub struct User {
    pub id: i64,
    username: String,
}

impl From<User> for forge::User {
    fn from(User { id, username }: User) -> Self {
        Self { id, name: username }
    }
}

#[derive(Deserialize)]
pub struct Settings {
    #[serde(default, deserialize_with = "or_empty")]
    pub default_branch: String,
    #[serde(default)]
    pub merge_method: String,
    #[serde(default)]
    pub squash_option: String,
    /// GitLab then moves a head that is behind onto the target as it merges.
    #[serde(default, deserialize_with = "or_empty")]
    pub automatic_rebase_enabled: bool,
    pub permissions: Option<Permissions>,
}

#[derive(Deserialize)]
pub struct Branch {
    pub can_push: bool,
}

#[derive(Deserialize)]
pub struct Permissions {
    pub project_access: Option<Access>,
    pub group_access: Option<Access>,
}

#[derive(Deserialize)]
pub struct Access {
    pub access_level: u32,
}

/// An issue or a merge request.
#[derive(Deserialize)]
pub struct Item {
    iid: u64,
    web_url: String,
    title: String,
    #[serde(default, deserialize_with = "or_empty")]
    description: String,
    author: Option<User>,
    state: String,
    #[serde(default)]
    labels: Vec<String>,
    #[serde(default)]
    user_notes_count: u64,
    #[serde(deserialize_with = "time")]
    updated_at: Timestamp,
}

impl Item {
    pub fn into_issue(self, thread: fn(u64) -> Thread) -> Issue {
        Issue {
            thread: thread(self.iid),
            url: self.web_url,
            title: self.title,
            body: self.description,
            author: self.author.map(Into::into),
            is_open: self.state == "opened",
            labels: self.labels,
            comments: self.user_notes_count,
            updated: self.updated_at,
        }
    }

    pub fn with_text(self) -> (Link, String) {
        (Link { number: self.iid, url: self.web_url }, self.description)
    }
}

#[derive(Deserialize)]
pub struct Note {
    pub id: u64,
    pub author: User,
    pub body: String,
    /// GitLab's own record of an event.
    pub system: bool,
    position: Option<Position>,
}

#[derive(Deserialize)]
struct Position {
    new_path: Option<String>,
    new_line: Option<u64>,
}

impl Note {
    pub fn as_remark(&self) -> String {
        match &self.position {
            Some(Position { new_path: Some(path), new_line }) => remark(path, *new_line, &self.body),
            _ => self.body.clone(),
        }
    }
}

#[derive(Deserialize)]
pub struct LabelEvent {
    pub id: u64,
    pub user: Option<User>,
    pub action: String,
    pub label: Option<Label>,
    #[serde(deserialize_with = "time")]
    pub created_at: Timestamp,
}

#[derive(Deserialize)]
pub struct Label {
    pub name: String,
}

#[derive(Deserialize)]
pub struct MergeRequest {
    pub state: String,
    pub sha: CommitId,
    pub target_branch: String,
    pub detailed_merge_status: String,
    pub merge_commit_sha: Option<CommitId>,
    pub squash_commit_sha: Option<CommitId>,
    pub user: Rights,
}

#[derive(Deserialize)]
pub struct Rights {
    pub can_merge: bool,
}

#[derive(Deserialize)]
pub struct Reviewer {
    pub user: User,
    pub state: String,
}

/// A job of a pipeline, or a status from outside.
#[derive(Deserialize)]
pub struct Job {
    pub name: String,
    pub status: String,
    #[serde(default)]
    pub allow_failure: bool,
    pub description: Option<String>,
    pub target_url: Option<String>,
}

pub fn relabelled(delivery: &[u8]) -> Option<Issue> {
    let mut payload: Value = serde_json::from_slice(delivery).ok()?;
    let labels = payload["changes"]["labels"]["current"].as_array().filter(|_| payload["object_kind"] == "issue")?;
    let labels: Value = labels.iter().map(|label| label["title"].clone()).collect();
    // A delivery has the API's fields, but for these two.
    let issue = payload.get_mut("object_attributes")?.as_object_mut()?;
    issue.extend([("web_url".to_owned(), issue.get("url")?.clone()), ("labels".to_owned(), labels)]);
    Some(Item::deserialize(&*issue).ok()?.into_issue(Thread::Issue))
}
