//! Planning a goal, and submitting the plan once the operator confirms it.

use std::collections::BTreeMap;
use std::path::Path;

use metacore_contracts::messages::NewTask;
use metacore_contracts::plan::{PLAN, Plan};
use metacore_contracts::{TaskId, schema, text};
use metacore_core::task::default_branch;
use metacore_engine::api::{Accepted, PlanRequest, PlanSource};
use metacore_engine::{Error, Result};
use serde_json::json;

use crate::cli::args::Place;
use crate::cli::client::Client;
use crate::cli::output::{BOLD, CYAN, DIM, Output, PLAIN, Text, note};
use crate::cli::{Exit, here, render};

pub async fn plan(
    goal: Option<String>,
    from: Option<&Path>,
    worker: Option<String>,
    yes: bool,
    place: &Place,
    out: Output,
) -> Result<Exit> {
    let from = match from {
        Some(file) => {
            let plan = schema::parse(&here::read_file(file)?).and_then(|json| PLAN.read(&json));
            PlanSource::Plan(
                plan.map_err(|errors| Error::invalid(format!("{}: {}", file.display(), errors.join("; "))))?,
            )
        }
        None => PlanSource::Goal(goal.unwrap_or_default()),
    };
    let (request, client) =
        (PlanRequest { repo: place.query()?, from, env: here::toolchain() }, Client::connect().await?);
    let plan: Plan = client.post(&["plan"])?.json(&request).send().await?;
    describe(&plan).eprint();
    if !yes && !confirmed(plan.tasks.len())? {
        note("nothing was submitted; `--json` saves a plan to edit, and `--from FILE` takes it back");
        return out.print(&plan, |_| Text::default());
    }

    let mut ids = BTreeMap::<&str, TaskId>::new();
    for proposal in &plan.tasks {
        let task = NewTask {
            repo: request.repo.repo.clone(),
            target: request.repo.target.clone(),
            branch: default_branch(&proposal.prompt),
            prompt: proposal.prompt.clone(),
            files: proposal.files.clone(),
            map: Some(proposal.map.clone()),
            worker: worker.clone(),
            after: proposal.after.iter().map(|key| ids[key.as_str()]).collect(),
            env: request.env.clone(),
            ..NewTask::default()
        };
        let accepted: Accepted = client.post(&["tasks"])?.json(&task).send().await?;
        Text::of(format_args!("{} is {}", proposal.key, accepted.id)).eprint();
        ids.insert(&proposal.key, accepted.id);
    }
    let all = ids.values().map(ToString::to_string).collect::<Vec<_>>().join(" ");
    out.print(&json!({"tasks": plan.tasks, "submitted": ids}), |_| {
        Text::of(format_args!("To follow them: metacore wait {all}"))
    })
}

/// Everything that will be submitted, so that what is confirmed is what runs.
fn describe(plan: &Plan) -> Text {
    let mut text = Text::default();
    for task in &plan.tasks {
        let after = if task.after.is_empty() { String::new() } else { format!(", after {}", task.after.join(", ")) };
        text.put(BOLD, &task.key).line(DIM, format_args!("  map {}{after}", task.map));
        text.line(CYAN, format_args!("  files: {}", task.files.join(" ")))
            .line(PLAIN, format_args!("  {}\n", render::indent(&task.prompt, 2)));
    }
    text
}

fn confirmed(tasks: usize) -> Result<bool> {
    Text::default().put(BOLD, format_args!("Submit {}? [y/N] ", text::count(tasks, "task"))).eprint();
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
