//! Development tasks, run as `cargo xtask TASK`. They use the product only from outside.

mod interop;

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};

const USAGE: &str = "usage: cargo xtask interop [GROUP]... | cargo xtask bench [NAME]...";

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("error: {error:#}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.split_first().map(|(task, rest)| (task.as_str(), rest)) {
        Some(("interop", groups)) => interop::run(groups),
        Some(("bench", names)) => bench(names),
        _ => bail!(USAGE),
    }
}

/// The benchmark is a target of the `metacore` package, so that cargo builds it, and the program, optimised.
fn bench(names: &[String]) -> Result<()> {
    let mut cargo = std::process::Command::new(env!("CARGO"));
    for variable in own_variables() {
        cargo.env_remove(variable);
    }
    if names.is_empty() || names.iter().any(|name| name == "browser") {
        let tools = interop::tools()?;
        tools.browser()?;
        cargo.env("METACORE_INTEROP", tools.folder);
    }
    ensure!(cargo.args(["bench", "--bench", "hub", "--"]).args(names).status()?.success(), "the benchmark failed");
    Ok(())
}

/// `cargo run` set these for xtask. Build scripts watch them, and would run again in a cargo that inherits them.
fn own_variables() -> impl Iterator<Item = std::ffi::OsString> {
    let names = std::env::vars_os().map(|(name, _)| name);
    names.filter(|name| ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|start| name.to_string_lossy().starts_with(start)))
}
