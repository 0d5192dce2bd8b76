//! Finds a repository's test runner and set-up from its files.

mod npm;
mod python;

use std::cell::OnceCell;

use metacore_contracts::CommitId;
use metacore_contracts::evidence::gate;
use metacore_contracts::rules::{GateSpec, ReportFormat, Rules};
use metacore_contracts::text::normalise;
use metacore_git::Store;

use crate::error::Result;
use crate::files;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Detected {
    pub runner: &'static str,
    pub setup: Option<String>,
    pub setup_inputs: Vec<String>,
    pub keep: Vec<String>,
    pub tests: GateSpec,
}

/// Blocks. Where a repository has several kinds of project, the one at its root is taken.
pub fn detect(store: &Store, commit: CommitId) -> Result<Option<Detected>> {
    let tree = Tree { store, commit, paths: OnceCell::new() };
    let detectors = [cargo, go, python::project, npm::package, python::pytest];
    detectors.into_iter().find_map(|detector| detector(&tree).transpose()).transpose()
}

impl Detected {
    fn new(runner: &'static str, run: impl Into<String>, report: ReportFormat) -> Self {
        let tests = GateSpec { run: run.into(), report, ..GateSpec::default() };
        Self { runner, setup: None, setup_inputs: Vec::new(), keep: Vec::new(), tests }
    }

    /// Sets only what the rules leave unset.
    pub fn fill(self, rules: &mut Rules) {
        if rules.setup.is_none() {
            (rules.setup_portable, rules.setup) = (self.setup.is_some(), self.setup);
            if rules.setup_inputs.is_empty() {
                rules.setup_inputs = self.setup_inputs;
            }
        }
        if rules.keep.is_empty() {
            rules.keep = self.keep;
        }
        if rules.tests().is_none() {
            let tests = rules.gates.entry(gate::TESTS.into()).or_default();
            (tests.run, tests.report) = (self.tests.run, self.tests.report);
        }
    }

    /// The text of `.metacore/config.toml`, with comments.
    pub fn to_toml(&self) -> String {
        let mut text =
            format!("# What a change must satisfy. It counts once it is committed. Detected: {}.\n", self.runner);
        let mut entry =
            |comment: &str, key: &str, value: toml::Value| text += &format!("\n# {comment}\n{key} = {value}\n");
        if let Some(setup) = &self.setup {
            entry("Prepares a checkout.", "setup", setup.as_str().into());
            entry("Set-up runs again when one of these changes.", "setup_inputs", self.setup_inputs.clone().into());
            entry(
                "New checkouts get a copy of what it made, with their own path in it.",
                "setup_portable",
                true.into(),
            );
        }
        if !self.keep.is_empty() {
            entry("Untracked paths that a checkout keeps. They are never committed.", "keep", self.keep.clone().into());
        }
        let report = serde_json::to_string(&self.tests.report).unwrap_or_default();
        format!(
            "{text}\n# Paths that no change may touch without a waiver.\n# protected = [\"migrations/**\"]\n\n\
             [gates.tests]\n# Run by `sh -c` in the root of the checkout.\nrun = {}\n\
             # One of junit, libtest, go-json, tap and exit-code.\nreport = {report}\n\
             # Ids of tests that may fail, as the gate prints them.\n# known_failures = []\n",
            toml::Value::from(self.tests.run.as_str())
        )
    }
}

struct Tree<'a> {
    store: &'a Store,
    commit: CommitId,
    paths: OnceCell<Vec<String>>,
}

impl Tree<'_> {
    fn has(&self, path: &str) -> Result<bool> {
        Ok(self.store.entry_id(self.commit, &path.into())?.is_some())
    }

    /// Those of the space-separated `paths` that exist.
    fn existing<'p>(&self, paths: &'p str) -> Result<Vec<&'p str>> {
        paths.split(' ').filter_map(|path| self.has(path).map(|has| has.then_some(path)).transpose()).collect()
    }

    /// Empty where there is no such file.
    fn text(&self, path: &str) -> Result<String> {
        Ok(normalise(&files::read(self.store, self.commit, &path.into())?.text().unwrap_or_default()))
    }

    fn paths(&self) -> Result<&[String]> {
        if let Some(paths) = self.paths.get() {
            return Ok(paths);
        }
        let entries = self.store.list(self.commit, &"".into())?;
        Ok(self
            .paths
            .get_or_init(|| entries.into_iter().filter_map(|entry| String::from_utf8(entry.path.0).ok()).collect()))
    }
}

fn strings(words: &str) -> Vec<String> {
    words.split(' ').map(String::from).collect()
}

/// Whether a name from the repository can stand in a shell command as it is.
fn is_plain(word: &str) -> bool {
    !word.starts_with('-') && word.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_./@".contains(letter))
}

fn cargo(tree: &Tree) -> Result<Option<Detected>> {
    let manifest = tree.text("Cargo.toml")?;
    if manifest.is_empty() {
        return Ok(None);
    }
    let members = if manifest.contains("default-members") { "" } else { " --workspace" };
    let mut found = Detected::new("cargo", format!("cargo test{members} --no-fail-fast"), ReportFormat::Libtest);
    found.keep = strings(if tree.has("Cargo.lock")? { "target" } else { "target Cargo.lock" });
    Ok(Some(found))
}

fn go(tree: &Tree) -> Result<Option<Detected>> {
    let (work, packages) = match tree.existing("go.work go.mod")?.first() {
        None => return Ok(None),
        Some(&"go.work") => ("", "$(go list -m -f '{{.Path}}/...')"),
        // Go would otherwise obey a `go.work` in any folder above the checkout.
        Some(_) => ("GOWORK=off ", "./..."),
    };
    let mut found = Detected::new("go", format!("{work}go test -json -count=1 {packages}"), ReportFormat::GoJson);
    // It fills the module and build caches and runs no test. Code that does not build is for the gate to report.
    found.setup = Some(format!("go version && {{ {work}go test -exec true {packages} || true; }}"));
    found.setup_inputs = strings("**/go.mod **/go.sum go.work go.work.sum");
    Ok(Some(found))
}
