//! A new task from an issue: which repo it is for, and which tasks it waits for.

use metacore_contracts::forge::{Issue, Link, Thread};
use metacore_contracts::messages::NewTask;
use metacore_contracts::{TaskId, text};
use metacore_core::command::Command;
use metacore_core::forge::Followed;
use metacore_core::forge::intake::IssueTicket;
use metacore_core::{Caller, Refusal, State};
use metacore_forges::Location;

use super::Origin;
use crate::api::{NewTicket, RepoQuery};
use crate::forge::{Connection, remote_of};
use crate::repo::public;
use crate::{Engine, Error, Result};

/// What has become of the issues that block one, but for those that are closed.
#[derive(Default)]
pub(crate) struct Blockers {
    pub tasks: Vec<TaskId>,
    /// These have no task that could still merge.
    pub open: Vec<u64>,
}

impl Engine {
    pub(super) async fn ticket(&self, caller: Caller, new: NewTicket) -> Result<Command> {
        let RepoQuery { repo, target } = self.repo_of_ticket(caller, &new).await?;
        let source = self.find_repo(caller, &repo, target.as_deref()).await?.lane.source;
        let (location, wanted) = (self.site.locate(&source).await?, text::clip(new.ticket.trim(), 200));
        let number = location.issue_number(&new.ticket).ok_or_else(|| {
            Error::invalid(format!("`{wanted}` is not an issue of {}", location.page))
                .hint("run this in a clone of the issue's project, or register that with `metacore repo add`")
        })?;
        let forge = self.site.forge(&source).await?;
        let issue = forge.issue(number).await?;
        if issue.thread != Thread::Issue(number) {
            return Err(Error::invalid(format!("#{number} is a pull request")).hint("name an issue"));
        } else if !issue.is_open {
            return Err(Error::invalid(format!("issue #{number} is closed")).hint("reopen it first"));
        }
        let ticket = IssueTicket::read(&issue)?;
        let blockers = self.blockers(&forge, &issue, &ticket).await?;
        if let Some(first) = blockers.open.first() {
            return Err(Error::invalid(format!(
                "issue #{number} is blocked by #{first}, which is open and has no task"
            ))
            .hint(format!("start that first with `metacore run --ticket '#{first}' --detach`, or close it")));
        }
        let NewTicket { prompt, files, branch, map, worker, hitl, mut after, changes_tests, env, .. } = new;
        after.extend(blockers.tasks);
        let given = NewTask {
            repo,
            target,
            prompt,
            files,
            branch,
            map,
            worker,
            hitl,
            after,
            changes_tests,
            env,
            ..NewTask::default()
        };
        self.submission_for(caller, &forge, &issue, ticket.request(given)).await
    }

    /// A repo that the operator has set up for the project comes before a mere clone of it.
    async fn repo_of_ticket(&self, caller: Caller, new: &NewTicket) -> Result<RepoQuery> {
        let named = |repo: &str| RepoQuery { repo: repo.to_owned(), target: new.target.clone() };
        if let Some(repo) = &new.repo {
            return Ok(named(repo));
        }
        let here = new.checkout.as_ref().filter(|_| caller == Caller::Operator);
        let origin = match here {
            Some(here) => remote_of(&here.repo).await.ok(),
            None => None,
        };
        let is_project = |location: &Location| match new.ticket.trim().starts_with('#') {
            true => origin.as_ref().is_some_and(|origin| location.is_at(origin)),
            false => location.issue_number(&new.ticket).is_some(),
        };
        let mut best = None;
        for (name, repo) in &self.site.refresh()?.repos {
            let is_here = here.is_some_and(|here| here.repo == repo.source);
            let fits = (is_here && new.ticket.trim().starts_with('#'))
                || origin.as_ref().is_some_and(|origin| *origin == repo.source && new.ticket.trim().starts_with('#'))
                || self.site.locate(&public(&repo.source)).await.is_ok_and(|location| is_project(&location));
            if fits && (repo.uses_a_forge() || here.is_none()) && (best.is_none() || is_here) {
                best = Some(here.filter(|_| is_here).cloned().unwrap_or_else(|| named(name)));
            }
        }
        best.or_else(|| here.cloned()).ok_or_else(|| {
            Error::invalid(format!("no registered repo has the issue `{}`", text::clip(new.ticket.trim(), 200)))
                .hint("run this in a clone of its project, or name the repo with --repo")
        })
    }

    pub(crate) async fn blockers(&self, forge: &Connection, issue: &Issue, ticket: &IssueTicket) -> Result<Blockers> {
        let mut blockers = Blockers::default();
        for number in &ticket.blockers {
            let task = self.supervisor.board().task_of(&issue.sibling(*number)).map(|id| self.task(id)).transpose()?;
            match task.filter(|task| !matches!(task.state(), State::Failed | State::Cancelled)) {
                Some(task) => blockers.tasks.push(task.id),
                None if forge.issue(*number).await?.is_open => blockers.open.push(*number),
                None => {}
            }
        }
        Ok(blockers)
    }

    pub(crate) async fn submission_for(
        &self,
        caller: Caller,
        forge: &Connection,
        issue: &Issue,
        request: NewTask,
    ) -> Result<Command> {
        if let Some(task) = self.supervisor.board().task_of(&issue.url) {
            return Err(Refusal::IssueTaken(task).into());
        }
        // What was said before there was a task is no command to it.
        let heard = forge.comments(issue.thread).await?.iter().map(|comment| comment.id).max().unwrap_or(0);
        let link = Link { number: issue.thread.number(), url: issue.url.clone() };
        self.submission(caller, request, Origin::Issue(Followed { link, heard })).await
    }
}
