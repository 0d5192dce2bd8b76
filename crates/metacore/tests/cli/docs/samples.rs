//! Reads each sample of a file or a message as the hub would.

use metacore_contracts::document::{Document, MAX_DOCUMENT_BYTES};
use metacore_contracts::messages::{Handoff, NewTask, TaskEvent};
use metacore_contracts::rules::{RULES_FILE, Rules};
use metacore_contracts::schema::{self, NEW_TASK};
use metacore_contracts::settings::Settings;
use metacore_core::Rulebook;
use metacore_core::agent::{AGENTS_FOLDER, Agent};
use metacore_core::map::MAPS_FOLDER;
use metacore_core::ticket::Ticket;

use super::page::Page;

const SETTINGS_FILE: &str = "$METACORE_HOME/config.toml";
const SAMPLE: &str = "the sample";

type Checked = Result<(), String>;

fn checked<T>(read: Result<T, impl ToString>) -> Checked {
    read.map(drop).map_err(|problem| problem.to_string())
}

/// How many samples the page has, or what is wrong with one.
pub fn check(page: &Page) -> Result<usize, String> {
    let (rulebook, mut count) = (rulebook(page), 0);
    for (language, text) in &page.blocks {
        let results = match *language {
            "toml" => vec![toml(text)],
            "yaml" | "yml" => text.split("\n---\n").map(|document| yaml(document, &rulebook)).collect(),
            "markdown" | "md" => vec![markdown(text)],
            "json" => vec![json(text)],
            // The bodies of requests.
            "sh" | "console" => text.split('\'').filter(|quoted| quoted.starts_with("{\"")).map(json).collect(),
            _ => Vec::new(),
        };
        count += results.len();
        results.into_iter().collect::<Checked>().map_err(|problem| format!("{problem}\n{text}"))?;
    }
    Ok(count)
}

/// The file that a sample's opening comment names.
fn named(text: &str) -> Option<&str> {
    text.trim_start().strip_prefix("# ")?.split([' ', ',', ':', '\n']).next()
}

fn rules(text: &str) -> Result<Rules, String> {
    Rules::read(Some(text), &Default::default()).map_err(|problem| problem.to_string())
}

/// A map may use the gates and the agents that its page shows.
fn rulebook(page: &Page) -> Rulebook {
    let gates = page.blocks.iter().filter_map(|(_, text)| rules(text).ok()).flat_map(|rules| rules.gates).collect();
    let agents = page.text.split(AGENTS_FOLDER).skip(1).filter_map(|rest| Some(rest.split_once(".md")?.0));
    let agents: Vec<_> = agents.map(|name| (format!("{AGENTS_FOLDER}{name}.md"), b"A role.".to_vec())).collect();
    Rulebook::new(Rules { gates, ..Rules::default() }, &agents)
}

fn toml(text: &str) -> Checked {
    let as_settings = || checked(Settings::read(SETTINGS_FILE, text));
    match named(text) {
        Some(RULES_FILE) => checked(rules(text)),
        Some(SETTINGS_FILE) => as_settings(),
        Some(file) if file.ends_with(".toml") => checked(Document::toml(file, text)),
        _ => checked(rules(text)).or_else(|_| as_settings()),
    }
}

fn yaml(text: &str, rulebook: &Rulebook) -> Checked {
    let value = Document::yaml(SAMPLE, text, MAX_DOCUMENT_BYTES).map_err(|problem| problem.to_string())?.value;
    let has = |key| value.get(key).is_some();
    if named(text).is_some_and(|file| file.starts_with(MAPS_FOLDER)) || has("start") {
        checked(rulebook.read_map(SAMPLE, text.as_bytes()).map_err(|problems| problems[0].clone()))
    } else if has("decision") || has("summary") {
        checked(Handoff::read(text))
    } else {
        Ok(())
    }
}

fn markdown(text: &str) -> Checked {
    if text.lines().any(|line| line.starts_with("worker:") || line.starts_with("model:")) {
        checked(Agent::read(SAMPLE, text))
    } else {
        checked(Ticket::read(SAMPLE, text))
    }
}

fn json(text: &str) -> Checked {
    let read = |value: serde_json::Value| match (value.get("task_id"), value.get("prompt")) {
        (Some(_), _) if value.get("type").is_some() => TaskEvent::read(&value).map(drop),
        (_, Some(_)) => NEW_TASK.read::<NewTask>(&value).map(drop),
        _ => Ok(()),
    };
    schema::parse(text.as_bytes()).and_then(read).map_err(|errors| errors.join("; "))
}
