//! Writing configuration: the repository's with `init`, and the operator's with `repo add`.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use metacore_contracts::rules::RULES_FILE;
use metacore_contracts::settings::Settings;
use metacore_contracts::text;
use metacore_core::{Fault, agent, map};
use metacore_engine::api::{RepoQuery, RepoView};
use metacore_engine::{Error, Result};
use serde_json::json;

use crate::cli::args::OnForge;
use crate::cli::args::Place;
use crate::cli::client::Client;
use crate::cli::output::{BOLD, Output, PLAIN, Text};
use crate::cli::{Exit, daemon, here, render};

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
        let detected = Client::connect().await?.get(&["repo"])?.query(&query).send::<RepoView>().await?.detected;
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

pub async fn add_repo(name: &str, source: &str, forge: OnForge, out: Output) -> Result<Exit> {
    if std::env::var_os("METACORE_TOKEN").is_some() {
        return Err(Error::new(Fault::Forbidden, "only the operator can add a repo").hint("unset METACORE_TOKEN"));
    } else if name.is_empty() || !name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter)) {
        return Err(
            Error::invalid(format!("`{name}` cannot name a repo")).hint("use letters, digits, `-`, `_` and `.`")
        );
    }
    // As git reads it: a colon before any slash makes a URL.
    let is_url = source.split('/').next().is_some_and(|first| first.contains(':'));
    let path = (!is_url)
        .then(|| Ok::<_, Error>(metacore_git::locate(&std::path::absolute(Path::new(source))?)?.main))
        .transpose()?;
    let source = path.as_deref().map_or_else(|| Ok(source.to_owned()), here::path_text)?;

    let home = daemon::home()?.create()?;
    if let Some((known, _)) =
        home.settings()?.repos.iter().find(|(known, repo)| *known == name || repo.source == source)
    {
        return Err(Error::new(Fault::Conflict, format!("the repo `{known}` is there already"))
            .hint(format!("edit {}", home.config().display())));
    }
    let OnForge { merge, forge, label, token_env } = forge;
    let merge = merge.unwrap_or_else(|| if is_url { "push" } else { "local" }.into());
    let keys = [
        ("source", Some(source.clone())),
        ("merge", Some(merge)),
        ("forge", forge),
        ("label", label),
        ("token_env", token_env),
    ];
    let mut repo: BTreeMap<_, _> = keys.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
    let section = |repo: &BTreeMap<_, _>| {
        toml::to_string(&json!({"repos": {name: repo}})).map(|text| format!("\n{text}")).map_err(Error::invalid)
    };
    let before = if home.config().exists() { std::fs::read_to_string(home.config())? } else { String::new() };
    let settings = Settings::read(&home.config().display().to_string(), &(before + &section(&repo)?))?;
    let target = match path {
        Some(path) => metacore_git::default_branch(&metacore_git::Source::Path(path))?,
        None if settings.repos[name].uses_a_forge() => metacore_engine::default_target(&settings.repos[name]).await?,
        None => metacore_git::default_branch(&metacore_git::Source::Url(source))?,
    };
    repo.insert("target", target.clone());
    let section = section(&repo)?;
    std::fs::OpenOptions::new().create(true).append(true).open(home.config())?.write_all(section.as_bytes())?;
    if repo.contains_key("label") {
        // Only a running daemon watches for the label, and it reads its settings when it is asked about a repo.
        let query = RepoQuery { repo: name.to_owned(), target: None };
        Client::connect().await?.get(&["repo"])?.query(&query).send::<RepoView>().await?;
    }
    out.print(&json!({"name": name, "target": target}), |_| {
        Text::of(format_args!(
            "Added `{name}`, which merges into `{target}`. Use it with: metacore run --repo {name} ..."
        ))
    })
}

pub fn list_repos(out: Output) -> Result<Exit> {
    let repos = daemon::home()?.settings()?.repos.into_iter();
    let repos: Vec<_> = repos
        .map(|(name, repo)| (name, metacore_engine::repo::public(&repo.source).into_owned(), repo.target))
        .collect();
    let listed: Vec<_> =
        repos.iter().map(|(name, source, target)| json!({"name": name, "source": source, "target": target})).collect();
    out.print(&listed, |_| {
        let row = |(name, source, target): (String, String, Option<String>)| {
            [(BOLD, name), (PLAIN, target.unwrap_or_default()), (PLAIN, source)]
        };
        render::table(["REPO", "TARGET", "SOURCE"], repos.into_iter().map(row).collect())
    })
}
