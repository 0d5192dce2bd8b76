//! GitHub and GitHub Enterprise.

use std::time::Duration;

use async_trait::async_trait;
use metacore_contracts::forge::{
    CheckState, Comment, ForgeCheck, Issue, Labelling, Link, MergeMethod, MergeWay, MergeWays, Mergeability, Project,
    PullRequest, PullState, Scrutiny, Status, Thread, User,
};
use metacore_contracts::{CommitId, Timestamp};
use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::common::{self, Happening, Pull};
use crate::api::{Address, Api, Dialect};
use crate::error::{if_shown, unless};
use crate::{Draft, ErrorKind, Forge, Location, Merge, Result, Token};

const DIALECT: Dialect = Dialect {
    login: ("authorization", "Bearer "),
    // The next version has no `merge_commit_sha`.
    headers: &[("accept", "application/vnd.github+json"), ("x-github-api-version", "2022-11-28")],
    page: ("per_page", 100),
    rights: "the scope `repo`, or write access to Contents, Issues, Pull requests and Commit statuses",
};

const ADVICE: &str = "for the hub to squash, give the target a ruleset that the token's user cannot bypass, with a \
    required status check such as `metacore/tests` and \"Require branches to be up to date before merging\"";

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

/// One rule of a ruleset that is in force.
#[derive(Deserialize)]
struct Rule {
    ruleset_id: u64,
    #[serde(default)]
    parameters: Parameters,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parameters {
    /// It has no effect unless a check is required.
    strict_required_status_checks_policy: bool,
    required_status_checks: Vec<IgnoredAny>,
    allowed_merge_methods: Option<Vec<MergeMethod>>,
}

pub struct Github {
    api: Api,
    owner: String,
}

impl Github {
    pub fn new(location: &Location, token: Token) -> Result<Self> {
        let owner = location.page.path().rsplit('/').nth(1).unwrap_or_default().to_owned();
        Ok(Self { api: Api::new(location, token, DIALECT)?, owner })
    }

    /// Whether one of `rules` refuses the token's user a head that is behind. The older kind of branch protection can do
    /// that too, but only an administrator may read it.
    async fn refuses_a_stale_head(&self, rules: &[Rule]) -> Result<bool> {
        #[derive(Deserialize)]
        struct Ruleset {
            current_user_can_bypass: Option<String>,
        }
        for Rule { ruleset_id, parameters } in rules {
            if parameters.strict_required_status_checks_policy
                && !parameters.required_status_checks.is_empty()
                && let Some(Ruleset { current_user_can_bypass: Some(bypasses) }) =
                    if_shown(self.api.get(self.api.at(format!("rulesets/{ruleset_id}"))).await)?
                && bypasses == "never"
            {
                return Ok(true);
            }
        }
        Ok(false)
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
        // An administrator's merge or push would override the rules, so only GitHub's own word clears it.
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
        let Repository { default_branch, permissions, .. } = self.api.get(self.api.at("")).await?;
        // An app has no role, so it is not even said to read what it has just read.
        Ok(Project { default_branch, may_write: permissions.is_none_or(|may| may.push || !may.pull) })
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

    async fn ways_to_merge(&self, target: &str) -> Result<MergeWays> {
        let (api, mut open) = (&self.api, Vec::new());
        let rules: Vec<Rule> = if_shown(api.list(api.at("rules/branches").step(target)).await)?.unwrap_or_default();
        if self.refuses_a_stale_head(&rules).await? {
            let found: Repository = api.get(api.at("")).await?;
            for (method, is_allowed) in [
                (MergeMethod::Squash, found.allow_squash_merge),
                (MergeMethod::Rebase, found.allow_rebase_merge),
                (MergeMethod::Merge, found.allow_merge_commit),
            ] {
                let mut lists = rules.iter().filter_map(|rule| rule.parameters.allowed_merge_methods.as_ref());
                if is_allowed != Some(false) && lists.all(|allowed| allowed.contains(&method)) {
                    open.push(MergeWay::Ask(method));
                }
            }
        }
        // A protected branch takes the head of a pull request that has met its rules.
        open.push(MergeWay::Push);
        Ok(MergeWays { open, advice: ADVICE })
    }

    async fn merge(&self, Merge { number, head, method, message }: Merge<'_>) -> Result<()> {
        let mut request = json!({"sha": head, "merge_method": method});
        if method == MergeMethod::Squash {
            let (title, body) = message.split_once("\n\n").unwrap_or((message, ""));
            (request["commit_title"], request["commit_message"]) = (title.into(), body.into());
        }
        self.api.tell(Method::PUT, self.api.at(format!("pulls/{number}/merge")), request).await
    }
}
