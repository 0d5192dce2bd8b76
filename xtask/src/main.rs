//! Development tasks, run as `cargo xtask TASK`. They use the product only from outside.

mod dist;
mod interop;
mod plant;

use std::process::ExitCode;

use anyhow::{Result, bail};
use xshell::{Cmd, Shell};

const USAGE: &str = "usage: cargo xtask interop [GROUP]... | cargo xtask bench [NAME]... | cargo xtask plant [BUG]... | cargo xtask dist";

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("error: {error:#}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.split_first().map(|(task, rest)| (task.as_str(), rest)) {
        Some(("interop", groups)) => interop::run(groups),
        Some(("bench", names)) => bench(names),
        Some(("plant", names)) => plant::run(names),
        Some(("dist", [])) => dist::run(),
        _ => bail!(USAGE),
    }
}

/// The benchmark is a target of the `metacore` package, so that cargo builds it, and the program, optimised.
fn bench(names: &[String]) -> Result<()> {
    let (tools, shell) = (interop::Tools::new()?, shell()?);
    let wants = |some: &[&str]| names.is_empty() || names.iter().any(|name| some.contains(&name.as_str()));
    if wants(&["browser"]) {
        tools.browser()?;
        shell.set_var("METACORE_INTEROP", &tools.folder);
    }
    if wants(&["postgres", "failover", "scaling"]) {
        shell.set_var("PATH", format!("{}:{}", tools.postgres()?.display(), shell.var("PATH")?));
    }
    Ok(cargo(&shell).args(["bench", "--package", "metacore", "--bench", "hub", "--"]).args(names).run()?)
}

/// In the root of the workspace.
fn shell() -> Result<Shell> {
    let shell = Shell::new()?;
    shell.change_dir(std::path::Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is in the workspace"));
    Ok(shell)
}

/// Without the variables that `cargo run` set for xtask. Build scripts watch those, and would run again.
fn cargo(shell: &Shell) -> Cmd<'_> {
    let names = std::env::vars_os().map(|(name, _)| name);
    let own =
        names.filter(|name| ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|it| name.to_string_lossy().starts_with(it)));
    own.fold(shell.cmd("cargo"), Cmd::env_remove)
}
