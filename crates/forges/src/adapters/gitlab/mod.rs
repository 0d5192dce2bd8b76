//! GitLab, whose pull requests are merge requests and whose comments are notes.

use std::time::Duration;

use async_trait::async_trait;
use metacore_contracts::forge::{
    self, CheckState, Comment, ForgeCheck, Labelling, Link, MergeMethod, MergeWay, MergeWays, Mergeability, Project,
    PullRequest, PullState, Review, Scrutiny, Status, Thread, is_label,
};
use metacore_contracts::{CommitId, Timestamp};
use reqwest::Method;
use serde_json::json;
use url::Url;

pub use self::wire::relabelled;
use self::wire::{Access, Branch, Item, Job, LabelEvent, MergeRequest, Note, Reviewer, Settings};
use crate::api::{Address, Api, Dialect};
use crate::error::unless;
use crate::token::Origin;
use crate::{Draft, Error, ErrorKind, Forge, Location, Merge, Result, Token};

mod wire;

/// The lowest role that may push.
const DEVELOPER: u32 = 30;
const ADVICE: &str = "under Settings > Merge requests, set \"Merge method\" to \"Fast-forward merge\" or to semi-linear \
    history, with no automatic rebase; or let the token's user push to the target";

pub struct Gitlab(Api);

impl Gitlab {
    pub fn new(location: &Location, token: Token) -> Result<Self> {
        let dialect = Dialect {
            // `glab` may hold an OAuth token, which is taken only as a bearer's.
            login: if matches!(token.origin, Origin::Program(_)) {
                ("authorization", "Bearer ")
            } else {
                ("private-token", "")
            },
            headers: &[("accept", "application/json")],
            page: ("per_page", 100),
            rights: "the scope `api`, and a role that may push and merge",
        };
        Api::new(location, token, dialect).map(Self)
    }

    fn at(&self, thread: Thread) -> Url {
        let kind = if matches!(thread, Thread::Issue(_)) { "issues" } else { "merge_requests" };
        self.0.at(format!("{kind}/{}", thread.number()))
    }

    async fn items(&self, url: Url, thread: fn(u64) -> Thread) -> Result<Vec<forge::Issue>> {
        Ok(self.0.list::<Item>(url).await?.into_iter().map(|item| item.into_issue(thread)).collect())
    }

    async fn notes(&self, thread: Thread) -> Result<Vec<Note>> {
        let mut notes: Vec<Note> = self.0.list(self.at(thread).step("notes").with("sort", "asc")).await?;
        notes.retain(|note| !note.system);
        Ok(notes)
    }

    /// A request for changes has no id or text of its own, so it is its reviewer's notes.
    async fn objections(&self, thread: Thread) -> Result<Vec<Review>> {
        let objectors = async || {
            let all: Vec<Reviewer> = self.0.list(self.at(thread).step("reviewers")).await?;
            Result::Ok(Vec::from_iter(all.into_iter().filter(|reviewer| reviewer.state == "requested_changes")))
        };
        let mut reviewers = objectors().await?;
        if reviewers.is_empty() {
            return Ok(Vec::new());
        }
        // Asked again, or the note of one who approves meanwhile would count as a new request for changes.
        let (notes, still) = (self.notes(thread).await?, objectors().await?);
        reviewers.retain(|reviewer| still.iter().any(|other| other.user.id == reviewer.user.id));
        let review = |Reviewer { user, .. }| {
            let own: Vec<&Note> = notes.iter().filter(|note| note.author.id == user.id).collect();
            let text = own.iter().map(|note| note.as_remark()).collect::<Vec<_>>().join("\n");
            Review { id: own.last().map_or(0, |note| note.id), by: user.into(), text }
        };
        Ok(reviewers.into_iter().map(review).collect())
    }

    async fn scrutiny(&self, number: u64, request: &MergeRequest) -> Result<Scrutiny> {
        let check = |job: Job| ForgeCheck {
            state: match job.status.as_str() {
                _ if job.allow_failure => CheckState::Passed,
                "success" | "skipped" | "manual" => CheckState::Passed,
                "failed" => CheckState::Failed,
                _ => CheckState::Running,
            },
            name: job.name,
            detail: [job.description, job.target_url].into_iter().flatten().collect::<Vec<_>>().join("\n"),
        };
        let jobs = self.0.list(self.0.at(format!("repository/commits/{}/statuses", request.sha))).await?;
        let status = request.detailed_merge_status.as_str();
        let verdict = match status {
            "mergeable" if !request.user.can_merge => {
                Mergeability::Checking(super::not_allowed_to_merge(&request.target_branch))
            }
            "mergeable" => Mergeability::Clear,
            "need_rebase" | "conflict" => Mergeability::Behind,
            "not_approved" | "requested_changes" => Mergeability::Waiting("approval on the forge".into()),
            "draft_status" => Mergeability::Waiting("its merge request to be marked as ready".into()),
            _ => Mergeability::Checking(format!("GitLab's merge checks ({status})")),
        };
        let objections = self.objections(Thread::PullRequest(number)).await?;
        Ok(Scrutiny { checks: jobs.into_iter().map(check).collect(), objections, verdict })
    }
}

#[async_trait]
impl Forge for Gitlab {
    fn resting(&self) -> Option<Duration> {
        self.0.resting()
    }

    async fn project(&self) -> Result<Project> {
        let Settings { default_branch, permissions, .. } = self.0.get(self.0.at("")).await?;
        let roles = permissions.into_iter().flat_map(|own| [own.project_access, own.group_access]).flatten();
        // A role that comes through a shared group is not shown here.
        let may_write = roles.map(|role| role.access_level).max().is_none_or(|level| level >= DEVELOPER);
        Ok(Project { default_branch, may_write })
    }

    async fn may_write(&self, user: &forge::User) -> Result<bool> {
        let member =
            unless(ErrorKind::Missing, self.0.get::<Access>(self.0.at(format!("members/all/{}", user.id))).await)?;
        Ok(member.is_some_and(|member| member.access_level >= DEVELOPER))
    }

    async fn issue(&self, number: u64) -> Result<forge::Issue> {
        Ok(self.0.get::<Item>(self.at(Thread::Issue(number))).await?.into_issue(Thread::Issue))
    }

    async fn labelled(&self, label: &str) -> Result<Vec<forge::Issue>> {
        self.items(self.0.at("issues").with("state", "opened").with("labels", label), Thread::Issue).await
    }

    async fn changed(&self, since: Timestamp, pull_requests: bool) -> Result<Vec<forge::Issue>> {
        let mut items = self.items(self.0.at("issues").with("updated_after", since), Thread::Issue).await?;
        if pull_requests {
            items.extend(
                self.items(self.0.at("merge_requests").with("updated_after", since), Thread::PullRequest).await?,
            );
        }
        Ok(items)
    }

    async fn labelling(&self, number: u64, label: &str) -> Result<Option<Labelling>> {
        let events: Vec<LabelEvent> = self.0.list(self.at(Thread::Issue(number)).step("resource_label_events")).await?;
        let adds = |event: &LabelEvent| {
            event.action == "add" && event.label.as_ref().is_some_and(|own| is_label(&own.name, label))
        };
        let newest = events.into_iter().filter(adds).max_by_key(|event| event.id);
        Ok(newest.map(|event| Labelling { id: event.id, by: event.user.map(Into::into), at: event.created_at }))
    }

    async fn unlabel(&self, number: u64, label: &str) -> Result<()> {
        let Some(own) = self.issue(number).await?.labels.into_iter().find(|own| is_label(own, label)) else {
            return Ok(());
        };
        self.0.tell(Method::PUT, self.at(Thread::Issue(number)), json!({"remove_labels": own})).await
    }

    async fn comments(&self, thread: Thread) -> Result<Vec<Comment>> {
        let comment = |note: Note| Comment { id: note.id, by: Some(note.author.into()), body: note.body };
        Ok(self.notes(thread).await?.into_iter().map(comment).collect())
    }

    async fn comment(&self, thread: Thread, body: &str) -> Result<u64> {
        Ok(self.0.send::<Note>(Method::POST, self.at(thread).step("notes"), json!({"body": body})).await?.id)
    }

    async fn close(&self, thread: Thread) -> Result<()> {
        self.0.tell(Method::PUT, self.at(thread), json!({"state_event": "close"})).await
    }

    async fn pull_requests(&self, branch: &str, _: Timestamp) -> Result<Vec<(Link, String)>> {
        let found: Vec<Item> = self.0.list(self.0.at("merge_requests").with("source_branch", branch)).await?;
        Ok(found.into_iter().map(Item::with_text).collect())
    }

    async fn open(&self, Draft { branch, target, title, body }: Draft<'_>) -> Result<Link> {
        let request = json!({"source_branch": branch, "target_branch": target, "title": title, "description": body});
        Ok(self.0.send::<Item>(Method::POST, self.0.at("merge_requests"), request).await?.with_text().0)
    }

    async fn describe(&self, number: u64, body: &str) -> Result<()> {
        self.0.tell(Method::PUT, self.at(Thread::PullRequest(number)), json!({"description": body})).await
    }

    async fn set_status(&self, commit: CommitId, status: &Status) -> Result<()> {
        let state = if status.passed { "success" } else { "failed" };
        let request = json!({"state": state, "name": status.name, "description": status.description});
        // It refuses a status for as long as another is being written for the same commit.
        self.0.tell(Method::POST, self.0.at(format!("statuses/{commit}")), request).await.map_err(|error| {
            if error.kind == ErrorKind::Refused { Error { kind: ErrorKind::Unavailable, ..error } } else { error }
        })
    }

    async fn pull_request(&self, number: u64) -> Result<PullRequest> {
        let request: MergeRequest = self.0.get(self.at(Thread::PullRequest(number))).await?;
        let state = match request.state.as_str() {
            "merged" => {
                PullState::Merged(request.merge_commit_sha.or(request.squash_commit_sha).unwrap_or(request.sha))
            }
            "closed" => PullState::Closed,
            _ => PullState::Open(self.scrutiny(number, &request).await?),
        };
        Ok(PullRequest { head: request.sha, target: request.target_branch, state })
    }

    async fn ways_to_merge(&self, target: &str) -> Result<MergeWays> {
        let settings: Settings = self.0.get(self.0.at("")).await?;
        let unsquashed = match settings.merge_method.as_str() {
            _ if settings.automatic_rebase_enabled => None,
            "ff" => Some(MergeMethod::FastForward),
            "rebase_merge" => Some(MergeMethod::Merge),
            _ => None,
        };
        let open = match unsquashed {
            Some(unsquashed) => [(unsquashed, "always"), (MergeMethod::Squash, "never")]
                .into_iter()
                .filter_map(|(method, unless)| (settings.squash_option != unless).then_some(MergeWay::Ask(method)))
                .collect(),
            None => {
                let Branch { can_push } = self.0.get(self.0.at("repository/branches").step(target)).await?;
                can_push.then_some(MergeWay::Push).into_iter().collect()
            }
        };
        Ok(MergeWays { open, advice: ADVICE })
    }

    async fn merge(&self, Merge { number, head, method, message }: Merge<'_>) -> Result<()> {
        let mut request = json!({"sha": head, "squash": method == MergeMethod::Squash});
        if method == MergeMethod::Squash {
            request["squash_commit_message"] = message.into();
        }
        self.0.tell(Method::PUT, self.at(Thread::PullRequest(number)).step("merge"), request).await
    }
}
