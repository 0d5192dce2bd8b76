//! Prompt versions and canaries.

use metacore_contracts::document::Problem;
use metacore_contracts::text;
use metacore_core::canary::Standing;
use metacore_engine::api::{PromptRequest, PromptVersion};
use metacore_engine::{Error, Result};
use serde_json::json;

use crate::cli::args::Place;
use crate::cli::args::learning::Prompt;
use crate::cli::client::Client;
use crate::cli::output::{BOLD, DIM, Output, PLAIN, Text};
use crate::cli::{Exit, here, render};

pub async fn run(command: Prompt, place: &Place, out: Output) -> Result<Exit> {
    let (repo, client) = (place.query()?, Client::connect().await?);
    let all = async || client.get(&["prompts"])?.query(&repo).send::<Vec<PromptVersion>>().await;
    let (agent, request) = match command {
        Prompt::List => return out.print(&all().await?, |versions| records(versions)),
        Prompt::Show { agent, version } => {
            let all = all().await?;
            return out.print(find(&all, &agent, version.as_deref(), |known| known.current)?, |version| {
                let mut text = records([version]);
                text.line(
                    PLAIN,
                    format_args!("\n{}", version.text.as_deref().unwrap_or("Its text is in the target's history.")),
                );
                text
            });
        }
        Prompt::Diff { agent, old, new } => return diff(&all().await?, &agent, old.as_deref(), new.as_deref(), out),
        Prompt::Canary { agent, file, percent } => {
            let text = Problem::text(&file.display().to_string(), &here::read_file(&file)?)?.to_owned();
            (agent, PromptRequest::Canary { text, percent })
        }
        Prompt::Promote { agent } => (agent, PromptRequest::Promote),
        Prompt::Rollback { agent } => (agent, PromptRequest::Rollback),
    };
    let versions: Vec<PromptVersion> = client.post(&["prompts", &agent])?.query(&repo).json(&request).send().await?;
    out.print(&versions, |versions| records(versions))
}

fn find<'a>(
    all: &'a [PromptVersion],
    agent: &str,
    named: Option<&str>,
    by_default: fn(&PromptVersion) -> bool,
) -> Result<&'a PromptVersion> {
    let mut own = all.iter().filter(|known| known.agent == agent).peekable();
    if own.peek().is_none() {
        let agents = all.iter().filter(|known| known.current).map(|known| known.agent.as_str());
        return Err(Error::invalid(format!("there is no agent `{agent}`")).hint(text::suggest(agent, agents)));
    }
    let missing = || {
        Error::invalid(format!(
            "`{agent}` has no {}",
            named.map_or("canary".into(), |named| format!("version {named}"))
        ))
    };
    let found = own.find(|known| named.map_or(by_default(known), |named| known.version.as_str().starts_with(named)));
    found.ok_or_else(|| missing().hint("`metacore prompt list` shows the versions"))
}

fn diff(all: &[PromptVersion], agent: &str, old: Option<&str>, new: Option<&str>, out: Output) -> Result<Exit> {
    let (old, new) =
        (find(all, agent, old, |known| known.current)?, find(all, agent, new, |known| known.canary.is_some())?);
    let [before, after] = [old, new].map(|version| version.text.clone().unwrap_or_default() + "\n");
    let diff = similar::TextDiff::from_lines(&before, &after)
        .unified_diff()
        .header(old.version.short(), new.version.short())
        .to_string();
    out.print(&json!({"old": old, "new": new, "diff": diff}), |_| {
        let mut text = records([old, new]);
        text.line(PLAIN, "").append(&render::task::diff(&diff));
        text
    })
}

fn records<'a>(versions: impl IntoIterator<Item = &'a PromptVersion>) -> Text {
    let row = |version: &PromptVersion| {
        let record = version.record;
        let each =
            |total: f64| if record.tasks == 0 { "-".to_owned() } else { format!("{:.2}", total / record.tasks as f64) };
        let standing = version.canary.map(|canary| match canary.standing {
            Standing::SafeToPromote => format!("canary on {}%, safe to promote", canary.percent),
            Standing::Undecided => format!("canary on {}%, undecided", canary.percent),
            Standing::Worse => format!("canary on {}%, worse", canary.percent),
        });
        [
            (BOLD, version.agent.clone()),
            (PLAIN, version.version.short().to_owned()),
            (PLAIN, record.tasks.to_string()),
            (PLAIN, each(record.first_passes as f64)),
            (PLAIN, each(record.reworks as f64)),
            (PLAIN, each(record.holds as f64)),
            (PLAIN, each(record.cost_usd)),
            (DIM, standing.unwrap_or_else(|| if version.current { "current" } else { "" }.to_owned())),
        ]
    };
    render::table(
        ["AGENT", "VERSION", "TASKS", "FIRST-PASS", "REWORKS", "HOLDS", "USD", "(each per task)"],
        versions.into_iter().map(row).collect(),
    )
}
