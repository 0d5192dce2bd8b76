//! The repositories in the operator's config.

use std::collections::BTreeMap;
use std::io::Write;

use metacore_contracts::settings::{RepoSettings, Settings};
use metacore_core::Fault;
use metacore_engine::api::RepoQuery;
use metacore_engine::{Error, Result};
use metacore_git::Source;
use serde::Serialize;
use serde_json::json;

use crate::cli::args::setup::OnForge;
use crate::cli::client::Client;
use crate::cli::output::{BOLD, Output, PLAIN, Text};
use crate::cli::{Exit, daemon, here, render};

pub async fn add(name: &str, source: &str, forge: OnForge, out: Output) -> Result<Exit> {
    let home = daemon::own_home("add a repo")?.create()?;
    if name.is_empty() || !name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter)) {
        let hint = "give a name of letters, digits, `-`, `_` and `.`, and then the path or URL";
        return Err(Error::invalid(format!("`{name}` cannot name a repo")).hint(hint));
    }
    let place = locate(source)?;
    let source = match &place {
        Source::Path(path) => here::path_text(path)?,
        Source::Url(url) => url.clone(),
    };
    if let Some((known, _)) =
        home.settings()?.repos.iter().find(|(known, repo)| *known == name || repo.source == source)
    {
        return Err(Error::new(Fault::Conflict, format!("the repo `{known}` is there already"))
            .hint(format!("edit {}", home.config().display())));
    }

    let OnForge { merge, forge, label, token_env } = forge;
    let merge = merge.or_else(|| json!(metacore_engine::repo::merge_mode(&source, None)).as_str().map(str::to_owned));
    let keys =
        [("source", Some(source)), ("merge", merge), ("forge", forge), ("label", label), ("token_env", token_env)];
    let mut keys: BTreeMap<_, _> = keys.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
    let section = |keys: &BTreeMap<_, _>| {
        toml::to_string(&json!({"repos": {name: keys}})).map(|text| format!("\n{text}")).map_err(Error::invalid)
    };
    let config = daemon::config_text(&home)? + &section(&keys)?;
    let repo = &Settings::read(&home.config().display().to_string(), &config)?.repos[name];
    let target = match &place {
        Source::Url(_) if repo.uses_a_forge() => metacore_engine::default_target(repo).await?,
        _ => metacore_git::default_branch(&place)?,
    };
    keys.insert("target", target.clone());
    let section = section(&keys)?;
    std::fs::OpenOptions::new().create(true).append(true).open(home.config())?.write_all(section.as_bytes())?;

    if keys.contains_key("label") {
        // Only a running daemon watches for the label, and it reads its settings when it is asked about a repo.
        Client::connect().await?.repo(&RepoQuery { repo: name.to_owned(), target: None }).await?;
    }
    out.print(&json!({"name": name, "target": target}), |_| {
        Text::of(format_args!(
            "Added `{name}`, which merges into `{target}`. Use it with: metacore run --repo {name} ..."
        ))
    })
}

/// As git reads it: a colon before any slash makes a URL.
fn locate(source: &str) -> Result<Source> {
    if source.split('/').next().is_some_and(|first| first.contains(':')) {
        return Ok(Source::Url(source.to_owned()));
    }
    Ok(Source::Path(metacore_git::locate(&std::path::absolute(source)?)?.main))
}

#[derive(Serialize)]
struct Listed {
    name: String,
    source: String,
    target: Option<String>,
}

pub fn list(out: Output) -> Result<Exit> {
    let listed = |(name, repo): (String, RepoSettings)| Listed {
        name,
        source: metacore_engine::repo::public(&repo.source).into_owned(),
        target: repo.target,
    };
    let row = |repo: &Listed| {
        [(BOLD, repo.name.clone()), (PLAIN, repo.target.clone().unwrap_or_default()), (PLAIN, repo.source.clone())]
    };
    let repos: Vec<Listed> = daemon::home()?.settings()?.repos.into_iter().map(listed).collect();
    out.print(repos.as_slice(), |repos| match repos {
        [] => Text::of("None is in the config. `metacore run` needs none; to add one: metacore repo add NAME PATH|URL"),
        _ => render::table(["REPO", "TARGET", "SOURCE"], repos.iter().map(row).collect()),
    })
}
