//! Gitea, and Forgejo, which has the same API.

use std::time::Duration;

use async_trait::async_trait;
use metacore_contracts::forge::{
    CheckState, Comment, ForgeCheck, Issue, Labelling, Link, MergeMethod, MergeWay, MergeWays, Mergeability, Project,
    PullRequest, PullState, Scrutiny, Status, Thread, User,
};
use metacore_contracts::{CommitId, Timestamp, text};
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::common::{self, Happening, Pull};
use super::or_empty;
use crate::api::{Address, Api, Dialect};
use crate::error::unless;
use crate::{Draft, Error, ErrorKind, Forge, Location, Merge, Result, Token};

const DIALECT: Dialect = Dialect {
    login: ("authorization", "token "),
    headers: &[("accept", "application/json")],
    page: ("limit", 50),
    rights: "the scopes `write:repository` and `write:issue`, and a user with write access",
};

const ADVICE: &str =
    "turn on \"Fast-forward only\" among the merge styles in the repository's settings for pull requests";

pub struct Gitea(Api);

#[derive(Deserialize)]
struct Repository {
    owner: common::User,
    default_branch: String,
    permissions: Permissions,
    #[serde(default)]
    allow_fast_forward_only_merge: bool,
}

#[derive(Deserialize)]
struct Permissions {
    push: bool,
}

/// A branch's protection, as anyone may read it.
#[derive(Deserialize)]
struct Protection {
    required_approvals: usize,
    enable_status_check: bool,
    #[serde(default, deserialize_with = "or_empty")]
    status_check_contexts: Vec<String>,
    user_can_merge: bool,
}

impl Protection {
    /// The patterns of required checks that have not passed.
    fn lacks(&self, checks: &[ForgeCheck]) -> Vec<&String> {
        let is_met = |pattern: &str| {
            let glob = globset::Glob::new(pattern).map(|glob| glob.compile_matcher());
            let mut named = checks
                .iter()
                .filter(|check| check.name == pattern || glob.as_ref().is_ok_and(|glob| glob.is_match(&check.name)))
                .peekable();
            named.peek().is_some() && named.all(|check| check.state == CheckState::Passed)
        };
        self.status_check_contexts.iter().filter(|pattern| self.enable_status_check && !is_met(pattern)).collect()
    }
}

impl Gitea {
    pub fn new(location: &Location, token: Token) -> Result<Self> {
        Api::new(location, token, DIALECT).map(Self)
    }

    async fn scrutiny(&self, number: u64, pull: &Pull) -> Result<Scrutiny> {
        let api = &self.0;
        let (checks, rulings) = (common::statuses(api, pull.head.sha).await?, common::rulings(api, number).await?);
        let rules: Protection = api.get(api.at("branches").step(&pull.base.name)).await?;
        // Only an administrator can read whether stale approvals count, so here they do not.
        let approvals = rulings.iter().filter(|review| review.state == "APPROVED" && review.official && !review.stale);
        let (lacking, unapproved) = (rules.lacks(&checks), rules.required_approvals.saturating_sub(approvals.count()));
        let verdict = match pull.mergeable {
            _ if pull.draft => Mergeability::Waiting("its pull request to be marked as ready".into()),
            _ if !lacking.is_empty() => {
                Mergeability::Checking(format!("the required checks: {}", text::list(lacking, 5)))
            }
            _ if unapproved > 0 => {
                Mergeability::Waiting(format!("{} on the forge", text::count(unapproved, "approving review")))
            }
            _ if !rules.user_can_merge => Mergeability::Checking(super::not_allowed_to_merge(&pull.base.name)),
            // It says the same of a conflict as of the check that follows each move of the target. So this comes last,
            // or a pull request that is far from merging would get a new head, and keep the others waiting.
            Some(false) if pull.merge_base != Some(pull.base.sha.to_string()) => Mergeability::Behind,
            Some(false) => Mergeability::Checking("the forge to find out whether it can merge".into()),
            _ => Mergeability::Clear,
        };
        let mut objections = Vec::new();
        for review in rulings.into_iter().filter(common::asks_for_changes) {
            let remarks = api.get(review.remarks_at(api, number)).await?;
            objections.extend(review.with(remarks, |remark| remark.position.filter(|line| *line > 0)));
        }
        Ok(Scrutiny { checks, objections, verdict })
    }
}

#[async_trait]
impl Forge for Gitea {
    fn resting(&self) -> Option<Duration> {
        self.0.resting()
    }

    async fn project(&self) -> Result<Project> {
        let found: Repository = self.0.get(self.0.at("")).await?;
        Ok(Project { default_branch: found.default_branch, may_write: found.permissions.push })
    }

    async fn may_write(&self, user: &User) -> Result<bool> {
        let api = &self.0;
        let access = api.get::<common::Access>(api.at("collaborators").step(&user.name).step("permission")).await;
        if let Some(access) = unless(ErrorKind::Forbidden, unless(ErrorKind::Missing, access))? {
            return Ok(access.is_some_and(|access| access.writes()));
        }
        // Only an administrator may ask that. Those who can be assigned are the writers and, in an organisation, the
        // teams that may only read as well. An organisation cannot be assigned itself, as a person who owns it can.
        let assignable: Vec<common::User> = api.get(api.at("assignees")).await?;
        let can_be_assigned = |id| assignable.iter().any(|known| known.id == id);
        if !can_be_assigned(user.id) {
            return Ok(false);
        } else if can_be_assigned(api.get::<Repository>(api.at("")).await?.owner.id) {
            return Ok(true);
        }
        let message = format!("the token's user may not ask whether {} has write access", user.name);
        Err(Error::new(
            ErrorKind::Forbidden,
            message,
            "in an organisation, make that user an administrator of the repository",
        ))
    }

    async fn issue(&self, number: u64) -> Result<Issue> {
        common::issue(&self.0, number).await.map(Into::into)
    }

    async fn labelled(&self, label: &str) -> Result<Vec<Issue>> {
        // A name that no label has in this letter case filters nothing.
        let url = self.0.at("issues").with("state", "open").with("type", "issues").with("labels", label);
        Ok(common::issues(&self.0, url).await?.into_iter().filter(|issue| issue.has_label(label)).collect())
    }

    async fn changed(&self, since: Timestamp, _: bool) -> Result<Vec<Issue>> {
        common::issues(&self.0, common::changed_at(&self.0, since)).await
    }

    async fn labelling(&self, number: u64, label: &str) -> Result<Option<Labelling>> {
        // Asked for no page, it gives the whole history. Its pages have gaps, so a short one need not be the last.
        let history: Option<Vec<Happening>> = self.0.get(self.0.at(format!("issues/{number}/timeline"))).await?;
        let is_addition = |happening: &Happening| happening.event == "label" && happening.body.as_deref() == Some("1");
        Ok(common::labelling(history.into_iter().flatten().filter(is_addition), label))
    }

    async fn unlabel(&self, number: u64, label: &str) -> Result<()> {
        let Some(own) = common::own_label(&self.0, number, label).await? else { return Ok(()) };
        self.0.tell(Method::DELETE, self.0.at(format!("issues/{number}/labels/{}", own.id)), None).await
    }

    async fn comments(&self, thread: Thread) -> Result<Vec<Comment>> {
        // This list has no pages.
        self.0.get(common::comments_at(&self.0, thread)).await.map(common::comments)
    }

    async fn comment(&self, thread: Thread, body: &str) -> Result<u64> {
        common::comment(&self.0, thread, body).await
    }

    async fn close(&self, thread: Thread) -> Result<()> {
        common::close(&self.0, thread).await
    }

    async fn pull_requests(&self, _: &str, since: Timestamp) -> Result<Vec<(Link, String)>> {
        let url = common::changed_at(&self.0, since).with("type", "pulls");
        Ok(self.0.list(url).await?.into_iter().map(common::Issue::with_text).collect())
    }

    async fn open(&self, draft: Draft<'_>) -> Result<Link> {
        common::open(&self.0, draft).await
    }

    async fn describe(&self, number: u64, body: &str) -> Result<()> {
        common::describe(&self.0, number, body).await
    }

    async fn set_status(&self, commit: CommitId, status: &Status) -> Result<()> {
        common::set_status(&self.0, commit, status).await
    }

    async fn pull_request(&self, number: u64) -> Result<PullRequest> {
        let pull: Pull = self.0.get(self.0.at(format!("pulls/{number}"))).await?;
        let state = match pull.ending() {
            Some(state) => state,
            None => PullState::Open(self.scrutiny(number, &pull).await?),
        };
        Ok(pull.in_state(state))
    }

    async fn ways_to_merge(&self, _: &str) -> Result<MergeWays> {
        // Its rule against outdated branches reads a count that is brought up to date only some time after a push.
        let found: Repository = self.0.get(self.0.at("")).await?;
        let open = found.allow_fast_forward_only_merge.then_some(MergeWay::Ask(MergeMethod::FastForward));
        Ok(MergeWays { open: open.into_iter().collect(), advice: ADVICE })
    }

    async fn merge(&self, Merge { number, head, .. }: Merge<'_>) -> Result<()> {
        // GitHub's `sha` is ignored here: only `head_commit_id` pins the head.
        let request = json!({"Do": "fast-forward-only", "head_commit_id": head});
        self.0.tell(Method::POST, self.0.at(format!("pulls/{number}/merge")), request).await
    }
}
