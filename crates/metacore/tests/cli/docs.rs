//! The documentation says what the program does.

#[allow(dead_code, reason = "only the parser is used")]
#[path = "../../src/cli/args/mod.rs"]
mod args;
mod commands;
mod page;
mod samples;

use std::path::{Path, PathBuf};
use std::process::Command;

use self::page::Page;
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

/// Runs `check` on each page that is written by hand, and adds up what it counted.
fn check_pages(check: fn(&Page) -> Result<usize, String>) -> usize {
    let files = [root(), root().join("docs")].into_iter().flat_map(|folder| std::fs::read_dir(folder).unwrap());
    let pages = files.map(|file| file.unwrap().path()).filter(|file| file.extension().is_some_and(|kind| kind == "md"));
    let check = |file: PathBuf| {
        check(&Page::new(&std::fs::read_to_string(&file).unwrap()))
            .unwrap_or_else(|bad| panic!("{}: {bad}", file.display()))
    };
    pages.filter(|file| !file.ends_with("cli.md")).map(check).sum()
}

#[test]
fn every_command_is_one_that_the_program_takes() {
    assert!(check_pages(commands::check) > 0);
}

#[test]
fn every_sample_is_what_it_claims_to_be() {
    assert!(check_pages(samples::check) > 0);
}

#[test]
fn every_source_path_on_the_architecture_page_exists() {
    let page = std::fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let paths: Vec<&str> = page.split('`').filter(|span| span.contains("/src/") && !span.contains(' ')).collect();
    let missing: Vec<_> = paths.iter().filter(|path| !root().join("crates").join(path).exists()).collect();
    assert!(!paths.is_empty() && missing.is_empty(), "{missing:?}");
}

#[test]
fn a_wrong_command_is_found_wherever_a_page_has_it() {
    for page in [
        "Type `metacore shwo`.",
        "Type `metacore show\nTASK --nonsense`.",
        r"| `metacore label TASK good\|poor` |",
        "```sh\nmetacore show    # with no task\n```",
        "```sh\necho a | metacore handoff t1.1 \\\n  --nonsense\n```",
        "```sh\nTOKEN=$(metacore token create --role king)\n```",
        "```console\n$ metacore run\n```",
        "```ini\nExecStart=/usr/local/bin/metacore server\n```",
    ] {
        assert!(commands::check(&Page::new(page)).is_err(), "{page}");
    }
}

#[test]
fn a_wrong_sample_of_each_kind_is_found() {
    for (language, text) in [
        ("toml", "# .metacore/config.toml\nlisten = '127.0.0.1:1'"),
        ("toml", "# $METACORE_HOME/config.toml\nsetup = 'make'"),
        ("toml", "[workers.a]\nkind = 'nonsense'"),
        ("yaml", "# .metacore/maps/own.yaml\nstart: nowhere"),
        ("yaml", "a: b: c"),
        ("yaml", "summary: Done\ndecison: pass"),
        ("markdown", "---\nfile: [a]\n---\nDo it"),
        ("markdown", "- Do it - check: gone `a`"),
        ("json", r#"{"type": "patch_ready", "task_id": "t1"}"#),
        ("json", "{,}"),
        ("sh", r#"curl $URL/v1/tasks -d '{"repo": "a", "prompt": "Do it"}'"#),
    ] {
        assert!(samples::check(&Page::new(&format!("```{language}\n{text}\n```\n"))).is_err(), "{text}");
    }
}
