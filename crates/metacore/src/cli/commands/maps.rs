//! The catalog of maps.

use std::path::Path;
use std::sync::Arc;

use metacore_contracts::document::Problem;
use metacore_contracts::rules::{RULES_FILE, Rules};
use metacore_contracts::text;
use metacore_core::Rulebook;
use metacore_core::agent::AGENTS_FOLDER;
use metacore_engine::{Error, Result};
use serde_json::json;

use crate::cli::args::Place;
use crate::cli::client::Client;
use crate::cli::output::{BOLD, DIM, Output, PLAIN, RED, Text};
use crate::cli::{Exit, here, render};

/// The target's rulebook, or outside a repository the built-in one.
async fn rulebook(place: &Place) -> Result<Arc<Rulebook>> {
    if place.repo.is_none() && here::repository().is_err() {
        return Ok(Rulebook::new(Rules::default(), &[]).into());
    }
    let query = place.query()?;
    Ok(Client::connect().await?.repo(&query).await?.rulebook)
}

pub async fn list(place: &Place, out: Output) -> Result<Exit> {
    let rulebook = rulebook(place).await?;
    let (mut maps, mut rows) = (Vec::new(), Vec::new());
    for name in rulebook.map_names() {
        let (map, source) = (rulebook.map(name), if rulebook.is_own_map(name) { "repo" } else { "built-in" });
        let (fits, entries) = map.as_ref().map_or(("", &[][..]), |map| (map.fits.trim(), &map.entries));
        let error = map.as_ref().err().map(ToString::to_string);
        maps.push(json!({"name": name, "source": source, "fits": fits, "entries": entries, "error": error}));
        let about = error.map_or((PLAIN, fits.to_owned()), |error| (RED, error));
        rows.push([(BOLD, name.to_owned()), (DIM, source.to_owned()), (PLAIN, text::list(entries, 4)), about]);
    }
    out.print(&maps, |_| render::table(["MAP", "FROM", "ENTRIES", "FITS"], rows))
}

pub async fn show(name: &str, mermaid: bool, place: &Place, out: Output) -> Result<Exit> {
    let rulebook = rulebook(place).await?;
    let map = rulebook.map(name)?;
    if mermaid {
        out.print(&render::map::mermaid(map), |chart| Text::of(chart))
    } else {
        out.print(map, render::map::drawing)
    }
}

pub fn check(file: &Path, out: Output) -> Result<Exit> {
    let (bytes, name) = (here::read_file(file)?, file.display().to_string());
    match working_rulebook(file)?.read_map(&name, &bytes) {
        Ok(map) => out.print(&map, |map| {
            Text::of(format_args!("Map `{}` is valid: {}.", map.name, text::count(map.nodes.len(), "node")))
        }),
        Err(problems) => {
            let source = text::normalise(&String::from_utf8_lossy(&bytes));
            let show = |problem: &Problem| {
                let line = problem
                    .line
                    .filter(|_| problem.file == name)
                    .and_then(|n| Some((n, source.lines().nth(n.checked_sub(1)?)?)));
                let line = line.map_or(String::new(), |(n, line)| format!("\n{n:>6} | {}", text::clip(line, 160)));
                format!("{}: {}{line}\n       = {}", problem.place(), problem.message, problem.hint)
            };
            Err(Error::invalid(problems.iter().map(show).collect::<Vec<_>>().join("\n")))
        }
    }
}

/// The agents and gates beside `file` as they are on disk, so that a map can be checked before it is committed.
fn working_rulebook(file: &Path) -> Result<Rulebook> {
    let (file, cwd) = (std::path::absolute(file)?, std::env::current_dir()?);
    let Some(root) = file.ancestors().chain(cwd.ancestors()).find(|folder| folder.join(".metacore").is_dir()) else {
        return Ok(Rulebook::new(Rules::default(), &[]));
    };
    let config = root.join(RULES_FILE).exists().then(|| here::read_file(&root.join(RULES_FILE))).transpose()?;
    let rules =
        Rules::read(config.as_deref().map(|bytes| Problem::text(RULES_FILE, bytes)).transpose()?, &Default::default())?;
    let mut agents = Vec::new();
    for entry in std::fs::read_dir(root.join(AGENTS_FOLDER)).into_iter().flatten().flatten() {
        let name = format!("{AGENTS_FOLDER}/{}", entry.file_name().to_string_lossy());
        if Rulebook::reads(&name) {
            agents.push((name, here::read_file(&entry.path())?));
        }
    }
    Ok(Rulebook::new(rules, &agents))
}
