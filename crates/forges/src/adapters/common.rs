//! What Gitea's API has in common with GitHub's, on which it is modelled.

use std::collections::BTreeMap;

use metacore_contracts::forge::{self, CheckState, ForgeCheck, Labelling, Link, PullState, Status, Thread, is_label};
use metacore_contracts::{CommitId, Timestamp};
use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::{or_empty, remark, time};
use crate::api::{Address, Api};
use crate::{Draft, Result};

#[derive(Clone, Deserialize)]
pub struct User {
    pub id: i64,
    pub login: String,
}

impl From<User> for forge::User {
    fn from(User { id, login }: User) -> Self {
        Self { id, name: login }
    }
}

#[derive(Deserialize)]
pub struct Label {
    #[serde(default)]
    pub id: u64,
    pub name: String,
}

#[derive(Deserialize)]
pub struct Issue {
    number: u64,
    html_url: String,
    title: String,
    #[serde(default, deserialize_with = "or_empty")]
    body: String,
    user: Option<User>,
    state: String,
    #[serde(default, deserialize_with = "or_empty")]
    pub labels: Vec<Label>,
    #[serde(default)]
    comments: u64,
    #[serde(deserialize_with = "time")]
    updated_at: Timestamp,
    pull_request: Option<IgnoredAny>,
}

impl Issue {
    pub fn with_text(self) -> (Link, String) {
        (Link { number: self.number, url: self.html_url }, self.body)
    }
}

impl From<Issue> for forge::Issue {
    fn from(issue: Issue) -> Self {
        Self {
            thread: if issue.pull_request.is_some() {
                Thread::PullRequest(issue.number)
            } else {
                Thread::Issue(issue.number)
            },
            url: issue.html_url,
            title: issue.title,
            body: issue.body,
            author: issue.user.map(Into::into),
            is_open: issue.state == "open",
            labels: issue.labels.into_iter().map(|label| label.name).collect(),
            comments: issue.comments,
            updated: issue.updated_at,
        }
    }
}

#[derive(Deserialize)]
pub struct Comment {
    id: u64,
    user: Option<User>,
    #[serde(default, deserialize_with = "or_empty")]
    body: String,
}

pub fn comments(found: Vec<Comment>) -> Vec<forge::Comment> {
    found.into_iter().map(|Comment { id, user, body }| forge::Comment { id, by: user.map(Into::into), body }).collect()
}

/// An entry of an issue's history.
#[derive(Deserialize)]
pub struct Happening {
    id: u64,
    #[serde(alias = "type")]
    pub event: String,
    #[serde(alias = "user")]
    actor: Option<User>,
    label: Option<Label>,
    pub body: Option<String>,
    #[serde(deserialize_with = "time")]
    created_at: Timestamp,
}

/// The newest of those `additions` that is of `label`.
pub fn labelling(additions: impl Iterator<Item = Happening>, label: &str) -> Option<Labelling> {
    let additions = additions.filter(|added| added.label.as_ref().is_some_and(|own| is_label(&own.name, label)));
    additions.max_by_key(|added| added.id).map(|added| Labelling {
        id: added.id,
        by: added.actor.map(Into::into),
        at: added.created_at,
    })
}

#[derive(Deserialize)]
pub struct Branch {
    #[serde(rename = "ref")]
    pub name: String,
    pub sha: CommitId,
}

#[derive(Deserialize)]
pub struct Pull {
    state: String,
    merged: bool,
    merge_commit_sha: Option<CommitId>,
    pub head: Branch,
    pub base: Branch,
    #[serde(default)]
    pub draft: bool,
    pub mergeable: Option<bool>,
    /// GitHub's.
    #[serde(default)]
    pub mergeable_state: String,
    /// Gitea's.
    pub merge_base: Option<String>,
}

impl Pull {
    /// Its state, unless it is open.
    pub fn ending(&self) -> Option<PullState> {
        match self.merged {
            true => Some(PullState::Merged(self.merge_commit_sha.unwrap_or(self.head.sha))),
            false => (self.state != "open").then_some(PullState::Closed),
        }
    }

    pub fn in_state(self, state: PullState) -> forge::PullRequest {
        forge::PullRequest { head: self.head.sha, target: self.base.name, state }
    }
}

#[derive(Deserialize)]
pub struct Review {
    id: u64,
    user: Option<User>,
    pub state: String,
    #[serde(default, deserialize_with = "or_empty")]
    body: String,
    /// This and the next two are Gitea's.
    #[serde(default)]
    dismissed: bool,
    #[serde(default)]
    pub official: bool,
    #[serde(default)]
    pub stale: bool,
}

/// Each reviewer's newest approval or request for changes, unless that was dismissed.
pub async fn rulings(api: &Api, number: u64) -> Result<Vec<Review>> {
    let mut reviews: Vec<Review> = api.list(api.at(format!("pulls/{number}/reviews"))).await?;
    reviews.retain(|review| review.state == "APPROVED" || review.state == "DISMISSED" || asks_for_changes(review));
    let newest: BTreeMap<_, _> =
        reviews.into_iter().filter_map(|review| Some((review.user.as_ref()?.id, review))).collect();
    Ok(newest.into_values().filter(|review| !review.dismissed).collect())
}

pub fn asks_for_changes(review: &Review) -> bool {
    ["CHANGES_REQUESTED", "REQUEST_CHANGES"].contains(&review.state.as_str())
}

#[derive(Deserialize)]
pub struct Remark {
    pub path: String,
    pub body: String,
    /// GitHub's is a place in the diff, and Gitea's a line of the file.
    pub position: Option<u64>,
    pub line: Option<u64>,
}

impl Review {
    pub fn remarks_at(&self, api: &Api, number: u64) -> url::Url {
        api.at(format!("pulls/{number}/reviews/{}/comments", self.id))
    }

    pub fn with(self, remarks: Vec<Remark>, line: fn(&Remark) -> Option<u64>) -> Option<forge::Review> {
        let remarks = remarks.iter().map(|said| remark(&said.path, line(said), &said.body));
        let text = [self.body].into_iter().chain(remarks).collect::<Vec<_>>().join("\n");
        Some(forge::Review { id: self.id, by: self.user?.into(), text })
    }
}

pub async fn statuses(api: &Api, commit: CommitId) -> Result<Vec<ForgeCheck>> {
    #[derive(Deserialize)]
    struct Combined {
        #[serde(default, deserialize_with = "or_empty")]
        statuses: Vec<Posted>,
    }
    #[derive(Deserialize)]
    struct Posted {
        context: String,
        #[serde(alias = "status")]
        state: String,
        description: Option<String>,
        target_url: Option<String>,
    }
    let check = |posted: Posted| ForgeCheck {
        name: posted.context,
        state: match posted.state.as_str() {
            "success" | "warning" | "skipped" => CheckState::Passed,
            "failure" | "error" => CheckState::Failed,
            _ => CheckState::Running,
        },
        detail: [posted.description, posted.target_url].into_iter().flatten().collect::<Vec<_>>().join("\n"),
    };
    api.list_in(api.at(format!("commits/{commit}/status")), |page: Combined| {
        page.statuses.into_iter().map(check).collect()
    })
    .await
}

pub async fn issue(api: &Api, number: u64) -> Result<Issue> {
    api.get(api.at(format!("issues/{number}"))).await
}

pub async fn issues(api: &Api, url: url::Url) -> Result<Vec<forge::Issue>> {
    Ok(api.list::<Issue>(url).await?.into_iter().map(Into::into).collect())
}

pub fn changed_at(api: &Api, since: Timestamp) -> url::Url {
    api.at("issues").with("state", "all").with("since", since)
}

/// The label of the issue that is `label`, as the forge spells it.
pub async fn own_label(api: &Api, number: u64, label: &str) -> Result<Option<Label>> {
    Ok(issue(api, number).await?.labels.into_iter().find(|own| is_label(&own.name, label)))
}

pub fn comments_at(api: &Api, thread: Thread) -> url::Url {
    api.at(format!("issues/{}/comments", thread.number()))
}

pub async fn comment(api: &Api, thread: Thread, body: &str) -> Result<u64> {
    Ok(api.send::<Comment>(Method::POST, comments_at(api, thread), json!({"body": body})).await?.id)
}

pub async fn close(api: &Api, thread: Thread) -> Result<()> {
    let kind = if matches!(thread, Thread::Issue(_)) { "issues" } else { "pulls" };
    api.tell(Method::PATCH, api.at(format!("{kind}/{}", thread.number())), json!({"state": "closed"})).await
}

pub async fn open(api: &Api, Draft { branch, target, title, body }: Draft<'_>) -> Result<Link> {
    let request = json!({"head": branch, "base": target, "title": title, "body": body});
    Ok(api.send::<Issue>(Method::POST, api.at("pulls"), request).await?.with_text().0)
}

pub async fn describe(api: &Api, number: u64, body: &str) -> Result<()> {
    api.tell(Method::PATCH, api.at(format!("pulls/{number}")), json!({"body": body})).await
}

pub async fn set_status(api: &Api, commit: CommitId, status: &Status) -> Result<()> {
    let state = if status.passed { "success" } else { "failure" };
    let request = json!({"state": state, "context": status.name, "description": status.description});
    api.tell(Method::POST, api.at(format!("statuses/{commit}")), request).await
}

pub fn relabelled(delivery: &[u8]) -> Option<forge::Issue> {
    #[derive(Deserialize)]
    struct Payload {
        action: String,
        issue: Issue,
    }
    let Payload { action, issue } = serde_json::from_slice(delivery).ok()?;
    ["labeled", "label_updated"].contains(&action.as_str()).then(|| issue.into())
}

/// A user's rights in a repository.
#[derive(Deserialize)]
pub struct Access {
    permission: String,
}

impl Access {
    pub fn writes(&self) -> bool {
        ["write", "admin", "owner"].contains(&self.permission.as_str())
    }
}
