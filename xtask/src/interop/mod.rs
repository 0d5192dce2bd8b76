//! Tests against real agent programs, test runners and SDKs. A group installs what it needs, and never skips.

mod install;
mod packages;
mod suite;

use anyhow::{Result, bail, ensure};

pub use install::Tools;
use suite::{Setting, Suite};

type Group = fn(&Tools) -> Result<()>;

const GROUPS: &[(&str, Group)] = &[
    ("git", git),
    ("arbiters", arbiters),
    ("agents", agents),
    ("projects", projects),
    ("cheats", cheats),
    ("layouts", layouts),
    ("crashes", crashes),
    ("limits", limits),
    ("receipts", receipts),
    ("postgres", postgres),
    ("remote", remote),
    ("forge", forge),
    ("console", console),
    ("install", install),
];

/// Runs the groups that `names` has, or all. One that fails does not keep the rest from running.
pub fn run(names: &[String]) -> Result<()> {
    let known: Vec<_> = GROUPS.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = names.iter().find(|name| !known.contains(&name.as_str())) {
        bail!("there is no group `{unknown}`; choose from {}", known.join(", "));
    }
    let tools = Tools::new()?;
    let mut failed = Vec::new();
    for (name, group) in GROUPS.iter().filter(|(name, _)| names.is_empty() || names.iter().any(|it| it == name)) {
        eprintln!("== interop: {name}");
        if let Err(error) = group(&tools) {
            eprintln!("error: {error:#}");
            failed.push(*name);
        }
    }
    ensure!(failed.is_empty(), "these groups failed: {}", failed.join(", "));
    Ok(())
}

fn git(tools: &Tools) -> Result<()> {
    let lfs = tools.git_lfs()?;
    let suite = Suite::build(tools, "git", "git")?;
    suite.run(Setting::Plain, &[lfs], &["--ignored", "--skip", "a_full_disk"])?;
    suite.run(Setting::SmallDisk, &[], &["--ignored", "a_full_disk"])?;
    tools.gits()?.into_iter().try_for_each(|git| suite.run(Setting::Plain, &[git], &[]))
}

fn arbiters(tools: &Tools) -> Result<()> {
    tools.virtualenv("arbiters", "crates/arbiters/tests/requirements.txt")?;
    Suite::build(tools, "arbiters", "interop")?.run(Setting::Plain, &[], &["--ignored"])
}

fn agents(tools: &Tools) -> Result<()> {
    let agents = tools.agents()?;
    tools.virtualenv("mcp", "crates/metacore/tests/interop/requirements.txt")?;
    Suite::build(tools, "metacore", "interop")?.run(Setting::Offline, &[agents], &["--ignored", "agents::"])
}

fn remote(tools: &Tools) -> Result<()> {
    tools.virtualenv("a2a", "crates/metacore/tests/interop/remote/requirements.txt")?;
    tools.virtualenv("a2a-0.3", "crates/metacore/tests/interop/remote/requirements-0.3.txt")?;
    tools.jules_sdk()?;
    Suite::build(tools, "metacore", "interop")?.run(Setting::Offline, &[], &["--ignored", "remote::"])
}

fn projects(tools: &Tools) -> Result<()> {
    let (agents, go) = (tools.agents()?, tools.go()?);
    tools.projects()?;
    let suite = Suite::build(tools, "metacore", "interop")?;
    suite.run(Setting::Offline, &[agents], &["--ignored", "projects::claude::"])?;
    suite.run(Setting::Plain, &[go], &["--ignored", "projects::command::"])
}

fn postgres(tools: &Tools) -> Result<()> {
    let programs = [tools.postgres()?];
    tools.virtualenv("prometheus", "crates/metacore/tests/interop/nodes/requirements.txt")?;
    Suite::build(tools, "store", "store")?.run(Setting::Plain, &programs, &["--ignored"])?;
    Suite::build(tools, "metacore", "interop")?.run(Setting::Plain, &programs, &["--ignored", "nodes::"])
}

fn install(tools: &Tools) -> Result<()> {
    let (shell, scratch) = (&tools.shell, tempfile::tempdir()?);
    packages::install_from_git(shell, scratch.path())?;
    packages::install_from_packages(shell, scratch.path())?;
    let _installs = shell.push_env("METACORE_INSTALLS", scratch.path());
    Suite::build(tools, "metacore", "interop")?.run(Setting::Plain, &[], &["--ignored", "installs::"])
}

fn console(tools: &Tools) -> Result<()> {
    tools.browser()?;
    Suite::build(tools, "metacore", "interop")?.run(Setting::Plain, &[], &["--ignored", "console::"])
}

fn crashes(tools: &Tools) -> Result<()> {
    let suite = Suite::build(tools, "metacore", "cli")?;
    suite.run(Setting::SmallDisk, &[], &["--ignored", "crashes::a_full_disk"])?;
    suite.run(Setting::Plain, &[], &["--ignored", "crashes::", "--skip", "a_full_disk"])
}

fn limits(tools: &Tools) -> Result<()> {
    Suite::build(tools, "metacore", "cli")?.run(Setting::Plain, &[], &["--ignored", "capped::"])
}

fn receipts(tools: &Tools) -> Result<()> {
    tools.virtualenv("receipts", "crates/metacore/tests/interop/requirements-receipts.txt")?;
    Suite::build(tools, "metacore", "interop")?.run(Setting::Offline, &[], &["--ignored", "receipts::"])
}

fn forge(tools: &Tools) -> Result<()> {
    let programs = tools.forges()?;
    tools.virtualenv("forge-clients", "crates/metacore/tests/interop/forge/requirements.txt")?;
    let suite = Suite::build(tools, "metacore", "interop")?;
    suite.run(Setting::Offline, &[programs], &["--ignored", "forge::hosted::"])?;
    // Gitea refuses to run as root.
    suite.run(if tools.is_root()? { Setting::Nobody } else { Setting::Plain }, &[], &["--ignored", "forge::gitea::"])
}

fn layouts(tools: &Tools) -> Result<()> {
    tools.need("python3")?;
    let programs = [tools.go()?, tools.yarn()?];
    Suite::build(tools, "metacore", "interop")?.run(Setting::Plain, &programs, &["--ignored", "layouts::"])
}

fn cheats(tools: &Tools) -> Result<()> {
    tools.need("python3")?;
    tools.need("npm")?;
    let go = [tools.go()?];
    let suite = Suite::build(tools, "metacore", "interop")?;
    suite.run(Setting::Plain, &go, &["--ignored", "cheats::"])?;
    if tools.is_root()? {
        suite.run(Setting::Nobody, &go, &["--ignored", "cheats::"])?;
    }
    Ok(())
}
