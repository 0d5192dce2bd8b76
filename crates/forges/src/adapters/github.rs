//! GitHub and GitHub Enterprise.

use std::time::Duration;

use async_trait::async_trait;
use metacore_contracts::forge::{
    CheckState, Comment, ForgeCheck, Issue, Labelling, Link, MergeMethod, Mergeability, Project, PullRequest,
    PullState, Scrutiny, Status, Thread, User,
};
use metacore_contracts::{CommitId, Timestamp};
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::common::{self, Happening, Pull};
use crate::api::{Address, Api, Dialect};
use crate::error::unless;
use crate::{Draft, ErrorKind, Forge, Location, Merge, Result, Token};

const DIALECT: Dialect = Dialect {
    login: ("authorization", "Bearer "),
    // The next version has no `merge_commit_sha`.
    headers: &[("accept", "application/vnd.github+json"), ("x-github-api-version", "2022-11-28")],
    page: ("per_page", 100),
    rights: "the scope `repo`, or write access to Contents, Issues, Pull requests and Commit statuses",
};

pub struct Github {
    api: Api,
    owner: String,
}

impl Github {
    pub fn new(location: &Location, token: Token) -> Result<Self> {
        let owner = location.page.path().rsplit('/').nth(1).unwrap_or_default().to_owned();
        Ok(Self { api: Api::new(location, token, DIALECT)?, owner })
    }

    async fn check_runs(&self, commit: CommitId) -> Result<Vec<ForgeCheck>> {
        #[derive(Deserialize)]
        struct Runs {
            check_runs: Vec<Run>,
        }
        #[derive(Deserialize)]
        struct Run {
            name: String,
            conclusion: Option<String>,
            html_url: Option<String>,
            output: Output,
        }
        #[derive(Deserialize)]
        struct Output {
            title: Option<String>,
            summary: Option<String>,
        }
        let check = |Run { name, conclusion, html_url, output }| ForgeCheck {
            name,
            // One that was cancelled, or waits for a person, has said nothing of the work.
            state: match conclusion.as_deref() {
                Some("success" | "neutral" | "skipped") => CheckState::Passed,
                Some("failure" | "timed_out") => CheckState::Failed,
                _ => CheckState::Running,
            },
            detail: [output.title, output.summary, html_url].into_iter().flatten().collect::<Vec<_>>().join("\n"),
        };
        let url = self.api.at(format!("commits/{commit}/check-runs"));
        self.api.list_in(url, |page: Runs| page.check_runs.into_iter().map(check).collect()).await
    }

    async fn scrutiny(&self, number: u64, pull: &Pull) -> Result<Scrutiny> {
        let api = &self.api;
        // A fine-grained token cannot read a private repository's check runs.
        let runs = unless(ErrorKind::Forbidden, self.check_runs(pull.head.sha).await)?;
        // An administrator's request to merge would override the rules, so only GitHub's own word clears it.
        let verdict = match pull.mergeable_state.as_str() {
            _ if pull.draft => Mergeability::Waiting("its pull request to be marked as ready".into()),
            "unstable" if runs.is_none() => Mergeability::Checking("checks that the token cannot read".into()),
            "clean" | "has_hooks" | "unstable" => Mergeability::Clear,
            "behind" | "dirty" => Mergeability::Behind,
            "blocked" => Mergeability::Checking("the checks and reviews that the target requires".into()),
            _ => Mergeability::Checking("GitHub to find out whether it can merge".into()),
        };
        let mut checks = common::statuses(api, pull.head.sha).await?;
        checks.extend(runs.into_iter().flatten());
        let mut objections = Vec::new();
        for review in common::rulings(api, number).await?.into_iter().filter(common::asks_for_changes) {
            let remarks = api.list(review.remarks_at(api, number)).await?;
            objections.extend(review.with(remarks, |remark| remark.line));
        }
        Ok(Scrutiny { checks, objections, verdict })
    }
}

#[async_trait]
impl Forge for Github {
    fn resting(&self) -> Option<Duration> {
        self.api.resting()
    }

    async fn project(&self) -> Result<Project> {
        #[derive(Deserialize)]
        struct Repository {
            default_branch: String,
            permissions: Option<Permissions>,
            allow_squash_merge: Option<bool>,
            allow_rebase_merge: Option<bool>,
            allow_merge_commit: Option<bool>,
        }
        #[derive(Deserialize)]
        struct Permissions {
            push: bool,
            pull: bool,
        }
        let found: Repository = self.api.get(self.api.at("")).await?;
        let methods = [
            (MergeMethod::Squash, found.allow_squash_merge),
            (MergeMethod::Rebase, found.allow_rebase_merge),
            (MergeMethod::Merge, found.allow_merge_commit),
        ];
        Ok(Project {
            default_branch: found.default_branch,
            // An app has no role, so it is not even said to read what it has just read.
            may_write: found.permissions.is_none_or(|may| may.push || !may.pull),
            methods: methods
                .into_iter()
                .filter(|(_, allowed)| *allowed != Some(false))
                .map(|(method, _)| method)
                .collect(),
        })
    }

    async fn may_write(&self, user: &User) -> Result<bool> {
        let url = self.api.at("collaborators").step(&user.name).step("permission");
        let access = unless(ErrorKind::Missing, self.api.get::<common::Access>(url).await)?;
        Ok(access.is_some_and(|access| access.writes()))
    }

    async fn issue(&self, number: u64) -> Result<Issue> {
        common::issue(&self.api, number).await.map(Into::into)
    }

    async fn labelled(&self, label: &str) -> Result<Vec<Issue>> {
        common::issues(&self.api, self.api.at("issues").with("state", "open").with("labels", label)).await
    }

    async fn changed(&self, since: Timestamp, _: bool) -> Result<Vec<Issue>> {
        common::issues(&self.api, common::changed_at(&self.api, since)).await
    }

    async fn labelling(&self, number: u64, label: &str) -> Result<Option<Labelling>> {
        let history: Vec<Happening> = self.api.list(self.api.at(format!("issues/{number}/events"))).await?;
        Ok(common::labelling(history.into_iter().filter(|happening| happening.event == "labeled"), label))
    }

    async fn unlabel(&self, number: u64, label: &str) -> Result<()> {
        let Some(own) = common::own_label(&self.api, number, label).await? else { return Ok(()) };
        self.api.tell(Method::DELETE, self.api.at(format!("issues/{number}/labels")).step(&own.name), None).await
    }

    async fn comments(&self, thread: Thread) -> Result<Vec<Comment>> {
        self.api.list(common::comments_at(&self.api, thread)).await.map(common::comments)
    }

    async fn comment(&self, thread: Thread, body: &str) -> Result<u64> {
        common::comment(&self.api, thread, body).await
    }

    async fn close(&self, thread: Thread) -> Result<()> {
        common::close(&self.api, thread).await
    }

    async fn pull_requests(&self, branch: &str, _: Timestamp) -> Result<Vec<(Link, String)>> {
        let url = self.api.at("pulls").with("state", "all").with("head", format!("{}:{branch}", self.owner));
        Ok(self.api.list(url).await?.into_iter().map(common::Issue::with_text).collect())
    }

    async fn open(&self, draft: Draft<'_>) -> Result<Link> {
        common::open(&self.api, draft).await
    }

    async fn describe(&self, number: u64, body: &str) -> Result<()> {
        common::describe(&self.api, number, body).await
    }

    async fn set_status(&self, commit: CommitId, status: &Status) -> Result<()> {
        // GitHub refuses a description with a character of four bytes.
        let description = status.description.replace(|letter: char| letter.len_utf8() == 4, "?");
        common::set_status(&self.api, commit, &Status { description, ..status.clone() }).await
    }

    async fn pull_request(&self, number: u64) -> Result<PullRequest> {
        let pull: Pull = self.api.get(self.api.at(format!("pulls/{number}"))).await?;
        let state = match pull.ending() {
            Some(state) => state,
            None => PullState::Open(self.scrutiny(number, &pull).await?),
        };
        Ok(pull.in_state(state))
    }

    async fn merge(&self, Merge { number, head, method, message }: Merge<'_>) -> Result<()> {
        let mut request = json!({"sha": head, "merge_method": method});
        if method == MergeMethod::Squash {
            let (title, body) = common::split(message);
            (request["commit_title"], request["commit_message"]) = (title.into(), body.into());
        }
        self.api.tell(Method::PUT, self.api.at(format!("pulls/{number}/merge")), request).await
    }
}
