//! The hub's figures, each beside its goal and a plain baseline from the same run: `cargo xtask bench [NAME]...`.

mod agents;
mod commands;
mod console;
mod everywhere;
#[path = "../../tests/fakes/mod.rs"]
mod fakes;
#[path = "../../tests/support/forge/mod.rs"]
mod forge;
mod forges;
mod load;
mod merging;
mod nodes;
mod parts;
mod remote;
mod scene;
#[path = "../../tests/support/mod.rs"]
mod support;

use std::fmt::Display;

const GROUPS: &[(&str, fn())] = &[
    ("daemon", commands::daemon),
    ("turn", commands::turn),
    ("calibration", commands::calibration),
    ("sandbox", parts::sandbox),
    ("paths", parts::paths),
    ("tasks", merging::tasks),
    ("large", merging::large),
    ("shapes", merging::shapes),
    ("queue", merging::queue),
    ("events", load::events),
    ("history", load::history),
    ("held", load::held),
    ("pages", console::pages),
    ("browser", console::browser),
    ("agents", agents::many),
    ("output", agents::flood),
    ("forge", forges::requests_made),
    ("remote", remote::many),
    ("completion", remote::completion),
    ("postgres", nodes::events),
    ("failover", nodes::failover),
    ("scaling", nodes::scaling),
    ("everywhere", everywhere::calls),
];

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with("--")).collect();
    if let Some(unknown) = wanted.iter().find(|name| !GROUPS.iter().any(|(known, _)| known == name)) {
        eprintln!(
            "there is no benchmark `{unknown}`; use: {}",
            Vec::from_iter(GROUPS.iter().map(|(name, _)| *name)).join(", ")
        );
        std::process::exit(2);
    }
    println!("| Work | Measured | Goal | Baseline in the same run |\n|---|---|---|---|");
    for (_, measure) in GROUPS.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|word| word == name)) {
        measure();
    }
}

fn row(work: impl Display, measured: impl Display, goal: impl Display, baseline: impl Display) {
    println!("| {work} | {measured} | {goal} | {baseline} |");
}
