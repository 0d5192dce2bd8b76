//! The runner that a package's `test` script ends in, with the flags that make it report.

use metacore_contracts::Scope;
use metacore_contracts::document::{Document, MAX_DOCUMENT_BYTES};
use metacore_contracts::rules::ReportFormat;
use metacore_core::judge::is_test_path;
use serde_json::Value;

use super::{Detected, Tree, is_plain, strings};
use crate::error::Result;
use crate::reports::JEST_FILE;

/// How deep scripts may call scripts.
const MOST_CALLS: usize = 6;
/// A `test` script often starts with these. They are gates of their own, not tests.
const LINTERS: &str = "eslint standard xo prettier biome oxlint jshint tslint";
const INPUTS: &str = "**/package.json package-lock.json npm-shrinkwrap.json pnpm-lock.yaml pnpm-workspace.yaml \
    yarn.lock .npmrc";
const PNPM_WORKSPACE: &str = "pnpm-workspace.yaml";

#[derive(Clone, Copy, PartialEq)]
enum Runner {
    Node,
    Vitest,
    Jest,
    Mocha,
    /// It writes only TAP.
    Tape,
}

/// One package's way to run its tests.
struct Suite {
    folder: String,
    /// Such as a build.
    before: Vec<String>,
    runner: Runner,
    /// The runner's command, up to and after the place for more flags.
    head: String,
    tail: String,
}

pub(super) fn package(tree: &Tree) -> Result<Option<Detected>> {
    let Ok(root) = serde_json::from_str::<Value>(&tree.text("package.json")?) else { return Ok(None) };
    let members = workspaces(tree, &root)?;
    let mut suites = Vec::from_iter(Suite::of(".", &root));
    if suites.is_empty() {
        suites.extend(members.iter().filter_map(|(folder, package)| Suite::of(folder, package)));
    }
    if suites.is_empty() {
        suites.extend(unscripted(tree, &root)?);
    }
    let Some(first) = suites.first() else { return Ok(None) };
    let report = if suites.iter().all(|it| matches!(it.runner, Runner::Node | Runner::Tape)) {
        ReportFormat::Tap
    } else if suites.iter().all(|it| it.runner != Runner::Tape) {
        ReportFormat::Junit
    } else {
        return Ok(None);
    };
    let builds = members.iter().filter_map(|(folder, package)| rebuild(folder, package)).chain(rebuild(".", &root));
    let mut run: String = builds.collect();
    run += r#"export CI=true PATH="$PWD/node_modules/.bin:$PATH"; mkdir "$METACORE_REPORT""#;
    if let [only] = &suites[..]
        && only.folder == "."
    {
        run += &format!(" && {}", only.command("$METACORE_REPORT", report));
    } else {
        run += "; status=0\n";
        for (number, suite) in suites.iter().enumerate() {
            let (folder, out) = (&suite.folder, format!("$METACORE_REPORT/{number}"));
            let enter = format!(r#"mkdir "{out}" && cd {folder} && PATH="$PWD/node_modules/.bin:$PATH""#);
            run += &format!("({enter} && {}) || status=1\n", suite.command(&out, report));
        }
        run += "exit $status\n";
    }
    let setup = match tree.existing("package-lock.json npm-shrinkwrap.json pnpm-lock.yaml yarn.lock")?.first() {
        Some(&"pnpm-lock.yaml") => "CI=true pnpm install --frozen-lockfile",
        Some(&"yarn.lock") => "yarn install --frozen-lockfile",
        Some(_) => "npm ci --no-audit --no-fund",
        None => "npm install --no-package-lock --no-audit --no-fund",
    };
    let keep =
        strings(if setup.starts_with("npm install") { "**/node_modules package-lock.json" } else { "**/node_modules" });
    let name = match first.runner {
        Runner::Node => "node:test",
        Runner::Vitest => "vitest",
        Runner::Jest => "jest",
        Runner::Mocha => "mocha",
        Runner::Tape => "tape",
    };
    Ok(Some(Detected {
        setup: Some(setup.into()),
        setup_inputs: strings(INPUTS),
        keep,
        ..Detected::new(name, run, report)
    }))
}

/// The folder and manifest of each workspace.
fn workspaces(tree: &Tree, root: &Value) -> Result<Vec<(String, Value)>> {
    let pnpm = Document::yaml(PNPM_WORKSPACE, &tree.text(PNPM_WORKSPACE)?, MAX_DOCUMENT_BYTES);
    let pnpm = pnpm.map(|document| document.value).unwrap_or_default();
    let lists = [&pnpm["packages"], &root["workspaces"], &root["workspaces"]["packages"]];
    let globs = lists.into_iter().find_map(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
    let (excluded, included): (Vec<&str>, Vec<&str>) = globs.partition(|glob| glob.starts_with('!'));
    let manifests = |globs: &[&str]| {
        let manifest = |glob: &&str| format!("{}/package.json", glob.trim_start_matches('!').trim_end_matches('/'));
        Scope::new(&globs.iter().map(manifest).collect::<Vec<_>>()).ok()
    };
    let mut found = Vec::new();
    if let Some((members, others)) = manifests(&included).zip(manifests(&excluded)).filter(|_| !included.is_empty()) {
        let is_member = |path: &str| members.contains(&path.into()) && !others.contains(&path.into());
        for path in tree.paths()?.iter().filter(|path| is_plain(path) && is_member(path)) {
            let package = serde_json::from_str(&tree.text(path)?).unwrap_or_default();
            found.extend(path.strip_suffix("/package.json").map(|folder| (folder.to_owned(), package)));
        }
    }
    Ok(found)
}

/// Installing runs `prepare`, which often builds the code. Tests must not see a build of an earlier tree.
fn rebuild(folder: &str, package: &Value) -> Option<String> {
    let script = package["scripts"]["prepare"].as_str()?;
    let builds = |step: &str| !["husky", "hook", "patch-package"].iter().any(|other| step.contains(other));
    script.split("&&").any(builds).then(|| format!("npm run --prefix {folder} prepare || exit; "))
}

/// The suite of a package that has tests and no script for them.
fn unscripted(tree: &Tree, root: &Value) -> Result<Option<Suite>> {
    if root["scripts"]["test"].as_str().is_some_and(|script| !script.contains("no test specified")) {
        return Ok(None);
    }
    let installed = ["vitest", "jest", "mocha"].into_iter().find(|runner| !root["devDependencies"][runner].is_null());
    let has_tests = tree.paths()?.iter().any(|path| path.ends_with("js") && is_test_path(&path.as_str().into()));
    Ok(has_tests.then(|| Suite::ending_in(".", Vec::new(), installed.unwrap_or("node --test"))).flatten())
}

/// The commands that a script runs one after another, with calls of other scripts spelled out.
fn steps(package: &Value, script: &str, calls_left: usize) -> Vec<String> {
    let is_lint = ["lint", "format", "prettier"].iter().any(|word| script.contains(word));
    let texts = [format!("pre{script}"), script.to_owned()].map(|name| package["scripts"][&name].as_str());
    let commands = texts.into_iter().flatten().filter(|_| !is_lint).flat_map(|text| text.split("&&")).map(str::trim);
    let spell_out = |command: &str| {
        let words: Vec<&str> = command.split_whitespace().filter(|word| !matches!(*word, "-s" | "--silent")).collect();
        match words[..] {
            ["npm" | "yarn" | "pnpm", "run" | "run-script", name]
            | ["npm" | "yarn" | "pnpm", name]
            | ["nyc" | "c8", "npm" | "yarn" | "pnpm", "run", name]
            | ["node", "--run", name]
                if calls_left > 0 && package["scripts"][name].is_string() =>
            {
                steps(package, name, calls_left - 1)
            }
            [program, ..] if LINTERS.split(' ').any(|linter| linter == program) => Vec::new(),
            _ => vec![command.to_owned()],
        }
    };
    commands.flat_map(spell_out).collect()
}

impl Suite {
    fn of(folder: &str, package: &Value) -> Option<Self> {
        let steps = steps(package, "test", MOST_CALLS);
        let at = |at: usize| Self::ending_in(folder, steps[..at].to_vec(), &steps[at]);
        let runs_a_file = |at: &usize| steps[*at].starts_with("node ") && steps[*at].contains("test");
        let plain_file = || (0..steps.len()).rev().find(runs_a_file);
        (0..steps.len()).find_map(at).or_else(|| {
            let at = plain_file()?;
            Self::ending_in(folder, steps[..at].to_vec(), &steps[at].replacen("node ", "node --test ", 1))
        })
    }

    fn ending_in(folder: &str, before: Vec<String>, command: &str) -> Option<Self> {
        const REPORTER_FLAGS: [&str; 4] = ["--test-reporter", "--test-reporter-destination", "--reporter", "-R"];
        // What follows a pipe only prettifies the output, and would hide the runner's status.
        let all: Vec<&str> = command.split(' ').take_while(|word| *word != "|").collect();
        let runner_at = |(at, word): (usize, &&str)| match word.rsplit('/').next()? {
            "--test" => Some((at, Runner::Node)),
            "vitest" => Some((at + usize::from(all.get(at + 1) == Some(&"run")), Runner::Vitest)),
            "jest" | "jest.js" => Some((at, Runner::Jest)),
            "test" if at > 0 && all[at - 1] == "react-scripts" => Some((at, Runner::Jest)),
            "mocha" | "_mocha" => Some((at, Runner::Mocha)),
            "tape" => Some((at, Runner::Tape)),
            _ => None,
        };
        let (at, runner) = all.iter().enumerate().find_map(runner_at)?;
        // The script's own reporter would take the place of ours, and watching would never end.
        let mut skip_value = false;
        let mut is_kept = |word: &&str| {
            let is_value = std::mem::replace(&mut skip_value, REPORTER_FLAGS.contains(word));
            let flag = word.split('=').next().unwrap_or_default();
            !is_value && !REPORTER_FLAGS.contains(&flag) && !matches!(flag, "--watch" | "--watchAll" | "watch")
        };
        let mut join = |words: &[&str], all_kept: bool| {
            words.iter().copied().filter(|word| all_kept || is_kept(word)).collect::<Vec<_>>().join(" ")
        };
        let (head, tail) = (join(&all[..=at], runner != Runner::Node), join(&all[at + 1..], false));
        Some(Self { folder: folder.into(), before, runner, head, tail })
    }

    /// `out` is a folder for the report.
    fn command(&self, out: &str, report: ReportFormat) -> String {
        let node_format = if report == ReportFormat::Tap { "tap" } else { "junit" };
        let node_file = if report == ReportFormat::Tap { "node.tap" } else { "node.xml" };
        let flags = match self.runner {
            Runner::Node => format!(r#"--test-reporter={node_format} --test-reporter-destination="{out}/{node_file}""#),
            Runner::Vitest => {
                format!(r#"--run --reporter=default --reporter=junit --outputFile.junit="{out}/vitest.xml""#)
            }
            Runner::Jest => format!(r#"--ci --json --outputFile="{out}/{JEST_FILE}""#),
            Runner::Mocha => format!(r#"--reporter=xunit --reporter-options=output="{out}/mocha.xml""#),
            Runner::Tape => format!(r#">"{out}/tape.tap""#),
        };
        let command = format!("{} {flags} {}", self.head, self.tail);
        self.before.iter().map(String::as_str).chain([command.trim_end()]).collect::<Vec<_>>().join(" && ")
    }
}
