//! The documentation says what the program does.

use std::path::{Path, PathBuf};
use std::process::Command;

use metacore_contracts::rules::{RULES_FILE, Rules};
use metacore_contracts::settings::Settings;
use metacore_core::Rulebook;
use metacore_core::agent::AGENTS_FOLDER;
use metacore_core::map::MAPS_FOLDER;

use crate::support::{PROGRAM, finish};

const PREFACE: &str = "# Command line

This is the output of `--help` for every command. To write it again, run
`UPDATE_DOCS=1 cargo test -p metacore --test cli docs`.
";

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// The section of a command, and those of its subcommands.
fn reference(words: &[&str]) -> String {
    let mut command = Command::new(PROGRAM);
    command.args(words).arg("--help").env_clear();
    let help = finish(command, "").stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help");
    let inner: String = names.map(|name| reference(&[words, &[name]].concat())).collect();
    let (level, title) = ("#".repeat(words.len().max(1) + 1), [&["metacore"], words].concat().join(" "));
    let help: String = help.lines().map(|line| format!("{}\n", line.trim_end())).collect();
    format!("\n{level} {title}\n\n```text\n{help}```\n{inner}")
}

#[test]
fn the_reference_is_the_programs_own_help() {
    let (file, current) = (root().join("docs/cli.md"), PREFACE.to_owned() + &reference(&[]));
    if std::env::var_os("UPDATE_DOCS").is_some_and(|value| value == "1") {
        std::fs::write(&file, &current).unwrap();
    }
    let written = std::fs::read_to_string(file).unwrap();
    let changes = similar::TextDiff::from_lines(&written, &current).unified_diff().to_string();
    assert!(changes.is_empty(), "docs/cli.md is out of date; run this test with UPDATE_DOCS=1\n{changes}");
}

/// The fenced blocks of a page that open with a comment, each with the first word of that comment.
fn samples(page: &str) -> Vec<(&str, &str)> {
    let blocks = page.split("```").skip(1).step_by(2).filter_map(|block| Some(block.split_once('\n')?.1));
    blocks
        .filter_map(|text| Some((text.trim_start().strip_prefix("# ")?.split([' ', ',', ':', '\n']).next()?, text)))
        .collect()
}

/// How many of a page's samples are files of the hub's, or what is wrong with one.
fn check_samples(page: &str) -> Result<usize, String> {
    let (samples, mut rules, mut checked) = (samples(page), Rules::default(), 0);
    for (file, text) in &samples {
        match *file {
            RULES_FILE => {
                rules.gates.extend(Rules::read(Some(text), &Default::default()).map_err(|bad| bad.to_string())?.gates)
            }
            "$METACORE_HOME/config.toml" => drop(Settings::read(file, text).map_err(|bad| bad.to_string())?),
            _ => continue,
        }
        checked += 1;
    }
    // A map may use the gates and the agents that its page shows.
    let agents = page.split(AGENTS_FOLDER).skip(1).filter_map(|rest| Some(rest.split_once(".md")?.0));
    let agents: Vec<_> = agents.map(|name| (format!("{AGENTS_FOLDER}{name}.md"), b"A role.".to_vec())).collect();
    let rulebook = Rulebook::new(rules, &agents);
    for (file, text) in samples.iter().filter(|(file, _)| file.starts_with(MAPS_FOLDER)) {
        rulebook.read_map(file, text.as_bytes()).map_err(|problems| problems[0].to_string())?;
        checked += 1;
    }
    Ok(checked)
}

#[test]
fn every_sample_of_a_config_or_a_map_is_valid() {
    let files = [root(), root().join("docs")].into_iter().flat_map(|folder| std::fs::read_dir(folder).unwrap());
    let pages = files.map(|file| file.unwrap().path()).filter(|file| file.extension().is_some_and(|kind| kind == "md"));
    let check = |page: PathBuf| {
        check_samples(&std::fs::read_to_string(&page).unwrap())
            .unwrap_or_else(|bad| panic!("{}: {bad}", page.display()))
    };
    assert!(pages.map(check).sum::<usize>() > 0);

    for file in [RULES_FILE, "$METACORE_HOME/config.toml", ".metacore/maps/own.yaml"] {
        assert!(check_samples(&format!("```toml\n# {file}: a sample\nnonsense = 1\n```\n")).is_err(), "{file}");
    }
}
