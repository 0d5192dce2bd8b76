//! Submitting a task and following it.

use std::collections::BTreeSet;
use std::path::Path;

use metacore_contracts::document::Problem;
use metacore_contracts::messages::NewTask;
use metacore_contracts::{TaskId, text};
use metacore_core::State;
use metacore_core::ticket::{self, Ticket};
use metacore_core::view::TaskView;
use metacore_engine::api::{Accepted, ListQuery, NewTicket, RepoQuery};
use metacore_engine::{Error, Result};

use super::task_ids;
use crate::cli::args::tasks::Run;
use crate::cli::client::Client;
use crate::cli::follow::Follower;
use crate::cli::output::{Output, Text, note};
use crate::cli::{Exit, here, render};

const MAX_HIDDEN_SHOWN: usize = 10;
const MAX_CHECKED_FILES: usize = 20;
const UNSCOPED: &str = "with no --files the agent may change any path, so hitl is on: a person must approve the merge";

pub async fn run(mut options: Run, out: Output) -> Result<Exit> {
    let (detach, is_here) = (options.detach, options.place.repo.is_none());
    if is_here {
        options.files = here::from_the_root(options.files);
        options.changes_tests = here::from_the_root(options.changes_tests);
    }
    if let Some(issue) = options.ticket.as_deref().and_then(issue_named) {
        return run_issue(issue, options, out).await;
    }
    let mut task = new_task(options)?;
    let is_unscoped = task.open_an_empty_scope();
    let client = Client::connect().await?;
    // A shell's variables are an operator's to give.
    if !client.is_operator() {
        task.env.clear();
    }
    let accepted: Accepted = client.post(&["tasks"])?.json(&task).send().await?;
    if is_unscoped {
        note(UNSCOPED);
    }
    for entry in task.files.iter().filter(|_| is_here).take(MAX_CHECKED_FILES) {
        if let Some(meant) = here::near_miss(entry) {
            note(format_args!("`{entry}` does not exist yet; if you meant `{meant}`: metacore cancel {}", accepted.id));
        }
    }
    follow_one(&client, accepted.id, detach, out).await
}

fn issue_named(ticket: &Path) -> Option<String> {
    let text = ticket.to_str().filter(|_| !ticket.exists())?.trim();
    ["#", "http://", "https://"].iter().any(|start| text.to_lowercase().starts_with(start)).then(|| text.to_owned())
}

/// The hub reads the issue, since it has the token.
async fn run_issue(ticket: String, options: Run, out: Output) -> Result<Exit> {
    let (client, is_named) = (Client::connect().await?, options.place.repo.is_some());
    let is_unscoped = options.files.is_empty();
    let request = NewTicket {
        ticket,
        repo: is_named.then(|| options.place.query()).transpose()?.map(|named| named.repo),
        checkout: options.place.query().ok(),
        target: options.place.target,
        prompt: options.prompt.unwrap_or_default(),
        files: options.files,
        branch: options.branch.unwrap_or_default(),
        map: options.map,
        worker: options.worker,
        hitl: options.hitl.then_some(true),
        after: task_ids(&options.after)?,
        changes_tests: options.changes_tests,
        env: if client.is_operator() { here::toolchain() } else { Default::default() },
    };
    let accepted: Accepted = client.post(&["tickets"])?.json(&request).send().await?;
    let prompt = client.task(accepted.id).await?.prompt.unwrap_or_default();
    show_hidden(&prompt);
    if is_unscoped && Ticket::read("the issue", &prompt).is_ok_and(|ticket| ticket.files.is_empty()) {
        note(UNSCOPED);
    }
    follow_one(&client, accepted.id, options.detach, out).await
}

fn show_hidden(prompt: &str) {
    for hidden in ticket::hidden(prompt).take(MAX_HIDDEN_SHOWN) {
        note(format_args!("the agent will read this, which a Markdown viewer hides: {}", text::clip(hidden, 300)));
    }
}

fn new_task(options: Run) -> Result<NewTask> {
    let RepoQuery { repo, target } = options.place.query()?;
    let mut ticket = Ticket::default();
    if let Some(path) = &options.ticket {
        let file = path.display().to_string();
        ticket = Ticket::read(&file, Problem::text(&file, &here::read_file(path)?)?)?;
        show_hidden(&ticket.prompt);
    }
    let task = ticket.request(NewTask {
        repo,
        target,
        branch: options.branch.unwrap_or_default(),
        prompt: options.prompt.unwrap_or_default(),
        files: options.files,
        map: options.map,
        worker: options.worker,
        hitl: options.hitl.then_some(true),
        after: task_ids(&options.after)?,
        changes_tests: options.changes_tests,
        env: here::toolchain(),
        ..NewTask::default()
    });
    if task.prompt.is_empty() {
        return Err(Error::invalid("the prompt is empty").hint("say what to do, in PROMPT or in the ticket"));
    }
    Ok(task)
}

pub async fn revert(task: TaskId, detach: bool, out: Output) -> Result<Exit> {
    let client = Client::connect().await?;
    let accepted: Accepted = client.act(task, "revert")?.send().await?;
    follow_one(&client, accepted.id, detach, out).await
}

async fn follow_one(client: &Client, id: TaskId, detach: bool, out: Output) -> Result<Exit> {
    if detach {
        let task = client.task(id).await?;
        return out
            .print(&task, |task| Text::of(format_args!("{id} is {}. To follow it: metacore wait {id}", task.state)));
    }
    let Some(tasks) = Follower::narrating().follow(client, &[id]).await? else { return Ok(Exit::Interrupted) };
    out.print(&tasks[0], story_after_news)?;
    Ok(Exit::of([tasks[0].state]))
}

fn story_after_news(task: &TaskView) -> Text {
    let mut text = Text::of("");
    text.append(&render::task::story(task));
    text
}

async fn unended(client: &Client) -> Result<Vec<TaskId>> {
    // In the order of a task's life and back, so that one which moves meanwhile is met again.
    const STATES: [State; 7] = [
        State::Dispatched,
        State::InProgress,
        State::ArbiterValidating,
        State::Merging,
        State::HumanRequired,
        State::InProgress,
        State::ArbiterValidating,
    ];
    let mut ids = BTreeSet::new();
    for state in STATES {
        let tasks = client.tasks(&ListQuery { state: Some(state), ..ListQuery::default() }, usize::MAX).await?;
        ids.extend(tasks.iter().map(|task| task.id));
    }
    Ok(ids.into_iter().collect())
}

pub async fn wait(mut ids: Vec<TaskId>, out: Output) -> Result<Exit> {
    let client = Client::connect().await?;
    if ids.is_empty() {
        ids = unended(&client).await?;
    }
    let Some(tasks) = Follower::narrating().follow(&client, &ids).await? else { return Ok(Exit::Interrupted) };
    out.print(tasks.as_slice(), |tasks| match tasks {
        [] => Text::of("No task is under way or held."),
        [only] => story_after_news(only),
        _ => {
            let mut text = render::task::list(tasks);
            tasks
                .iter()
                .filter(|task| task.hold.is_some())
                .for_each(|task| _ = text.append(&render::task::outcome(task)));
            text
        }
    })?;
    Ok(Exit::of(tasks.iter().map(|task| task.state)))
}
