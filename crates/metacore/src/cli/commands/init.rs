//! Writing a repository's configuration, and copying built-ins into it.

use std::io::Write;

use metacore_contracts::rules::RULES_FILE;
use metacore_contracts::text;
use metacore_core::{Fault, agent, map};
use metacore_engine::{Error, Result};
use serde_json::json;

use crate::cli::args::Place;
use crate::cli::client::Client;
use crate::cli::output::{Output, PLAIN, Text};
use crate::cli::{Exit, here};

const NO_RUNNER: &str = include_str!("no_runner.toml");
const DEFAULTS: &str = include_str!("defaults.toml");

pub async fn init(maps: &[String], agents: &[String], out: Output) -> Result<Exit> {
    let root = here::repository()?.root;
    let mut files = Vec::new();
    for name in maps {
        files.push((format!("{}/{name}.yaml", map::MAPS_FOLDER), built_in("map", name, &map::BUILT_IN)?));
    }
    for name in agents {
        files.push((format!("{}/{name}.md", agent::AGENTS_FOLDER), built_in("agent", name, &agent::BUILT_IN)?));
    }
    let paths: Vec<String> =
        if files.is_empty() { vec![RULES_FILE.into()] } else { files.iter().map(|(path, _)| path.clone()).collect() };
    if let Some(path) = paths.iter().find(|path| root.join(path).symlink_metadata().is_ok()) {
        return Err(Error::new(Fault::Conflict, format!("{path} exists already")).hint("edit it, or remove it first"));
    }
    let mut text = Text::default();
    if files.is_empty() {
        let query = Place::default().query()?;
        let detected = Client::connect().await?.repo(&query).await?.detected;
        if detected.is_none() {
            text.line(
                PLAIN,
                "No test runner was detected. Until `[gates.tests]` has a command, every merge needs a person.",
            );
        }
        files.push((RULES_FILE.into(), format!("{}\n{DEFAULTS}", detected.as_deref().unwrap_or(NO_RUNNER))));
    }
    for (path, content) in &files {
        std::fs::create_dir_all(root.join(path).parent().expect("these files are in folders"))?;
        std::fs::File::create_new(root.join(path))?.write_all(content.as_bytes())?;
    }
    text.line(
        PLAIN,
        format_args!("Wrote {}. Rules come from the target branch, so commit it there.", paths.join(", ")),
    );
    out.print(&json!({"written": paths}), |_| text)
}

fn built_in(kind: &str, name: &str, all: &[(&str, &str)]) -> Result<String> {
    let unknown = || {
        Error::invalid(format!("there is no built-in {kind} `{name}`"))
            .hint(text::suggest(name, all.iter().map(|(name, _)| *name)))
    };
    all.iter().find(|(known, _)| *known == name).map(|(_, content)| (*content).to_owned()).ok_or_else(unknown)
}
