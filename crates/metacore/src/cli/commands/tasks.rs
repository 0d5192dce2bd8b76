//! Looking at tasks, and moving held ones on.

use std::io::IsTerminal;
use std::time::Duration;

use metacore_contracts::TaskId;
use metacore_contracts::messages::{Decision, HumanDecision, Signal, TaskEvent};
use metacore_engine::Result;
use metacore_engine::api::{Accepted, ListQuery, LogPage, LogQuery, MAX_PAGE, Retry, Rework};
use serde_json::json;

use super::accepted;
use crate::cli::client::Client;
use crate::cli::follow::Follower;
use crate::cli::output::{self, Output, Text, note};
use crate::cli::{Exit, here, render};

const LISTED: usize = 50;
const LOG_POLL: Duration = Duration::from_millis(150);

pub async fn list(filter: ListQuery, limit: Option<usize>, out: Output) -> Result<Exit> {
    let wanted = limit.unwrap_or(if out.json { MAX_PAGE } else { LISTED });
    let tasks = Client::connect().await?.tasks(&filter, wanted).await?;
    if limit.is_none() && tasks.len() == wanted && tasks.first().is_some_and(|oldest| oldest.id.0 > 1) {
        note(format_args!("these are the newest {wanted}; --all shows every task"));
    }
    let is_filtered = filter.state.is_some() || filter.search.is_some() || filter.repo.is_some() || wanted == 0;
    out.print(tasks.as_slice(), |tasks| match tasks {
        [] if is_filtered => Text::of("No task matches. `metacore list` alone shows the newest."),
        [] => Text::of("No tasks. Start one with: metacore run \"WHAT TO DO\" --files PATH"),
        _ => render::task::list(tasks),
    })
}

pub async fn show(task: TaskId, out: Output) -> Result<Exit> {
    out.print(&Client::connect().await?.task(task).await?, render::task::story)
}

pub async fn logs(task: TaskId, follow: bool, gates: bool, out: Output) -> Result<Exit> {
    let (client, mut cursor, mut all) = (Client::connect().await?, 0, Vec::new());
    loop {
        let page: LogPage =
            client.get(&["tasks", &task.to_string(), "logs"])?.query(&LogQuery { cursor, gates }).send().await?;
        if out.json {
            all.extend(page.lines)
        } else {
            render::task::transcript(&page.lines).print()
        }
        if page.cursor == cursor && (page.settled || !follow) {
            break;
        } else if page.cursor == cursor {
            tokio::time::sleep(LOG_POLL).await;
        }
        cursor = page.cursor;
    }
    if cursor == 0 {
        note(if gates {
            "no gate command has run for this task"
        } else {
            "no agent has run for this task; --gates shows the gates' output"
        });
    }
    out.print(&all, |_| Text::default())
}

pub async fn diff(task: TaskId, out: Output) -> Result<Exit> {
    let diff = Client::connect().await?.get(&["tasks", &task.to_string(), "diff"])?.stream().await?.whole().await?;
    if !out.json && !std::io::stdout().is_terminal() {
        output::raw(&diff);
        return Ok(Exit::Success);
    }
    let diff = String::from_utf8_lossy(&diff);
    out.print(&json!({"id": task, "diff": diff}), |_| render::task::diff(&diff))
}

pub async fn approve(
    task: TaskId,
    commit: Option<String>,
    waive: Vec<String>,
    reason: Option<String>,
    out: Output,
) -> Result<Exit> {
    let client = Client::connect().await?;
    let commit = match commit {
        None => client.task(task).await?.commit.map(|commit| commit.to_string()),
        named => named,
    };
    let decision = HumanDecision {
        task_id: task,
        decision: Decision::Approve,
        instructions: None,
        waive,
        reason,
        commit: commit.clone(),
    };
    let Accepted { id, state } = client.post(&["events"])?.json(&TaskEvent::HumanDecision(decision)).send().await?;
    out.print(&json!({"id": id, "state": state, "commit": commit}), |_| {
        Text::of(format_args!(
            "Approved commit {} of {id}. To follow the merge: metacore wait {id}",
            commit.as_deref().unwrap_or_default()
        ))
    })
}

pub async fn rework(task: TaskId, instructions: String, files: Vec<String>, out: Output) -> Result<Exit> {
    let rework = Rework { instructions, files: here::from_the_root(files) };
    out.print(&Client::connect().await?.act(task, "rework")?.json(&rework).send().await?, accepted)
}

pub async fn retry(task: TaskId, out: Output) -> Result<Exit> {
    let repo = here::repository().and_then(|located| here::path_text(&located.main)).ok();
    let (client, retry) = (Client::connect().await?, Retry { repo, env: here::toolchain() });
    out.print(&client.act(task, "retry")?.json(&retry).send().await?, accepted)
}

pub async fn cancel(task: TaskId, reason: Option<String>, out: Output) -> Result<Exit> {
    let client = Client::connect().await?;
    let cancelled: Accepted =
        client.post(&["events"])?.json(&TaskEvent::Cancel(Signal { task_id: task, reason })).send().await?;
    // Once its processes are gone and its work is saved. A worker's token has ended with the task, and sees no more.
    let settled = Follower::default().follow(&client, &[task]).await.ok().flatten().and_then(|mut tasks| tasks.pop());
    let kept = settled
        .and_then(|task| task.offered)
        .map_or(String::new(), |branch| format!(" Its work is on the branch {branch}."));
    out.print(&cancelled, |task| Text::of(format_args!("{} is {}.{kept}", task.id, task.state)))
}
