//! Finds a repository's test suites and their set-up from its files.
//!
//! What is detected runs every suite, or there is no test command: a suite that was left out would let a change that
//! breaks it merge.

mod cargo;
mod go;
mod npm;
mod project;
mod python;
mod script;
mod tree;
mod unknown;
mod virtualenv;

use metacore_contracts::CommitId;
use metacore_contracts::evidence::gate;
use metacore_contracts::rules::{GateSpec, Rules};
use metacore_git::Store;

use self::project::{Output, Project};
use self::tree::Tree;
use crate::error::Result;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Detected {
    /// The names of the runners, as a list in words.
    pub runner: String,
    pub setup: Option<String>,
    pub setup_inputs: Vec<String>,
    pub setup_portable: bool,
    pub keep: Vec<String>,
    pub tests: GateSpec,
}

#[derive(Default)]
struct Found {
    projects: Vec<Project>,
    /// One test of each suite that the hub does not know how to run.
    out_of_reach: Vec<String>,
}

/// Blocks.
pub fn detect(store: &Store, commit: CommitId) -> Result<Option<Detected>> {
    let found = Tree::read(store, commit, find)?;
    Ok(project::combine(&found.projects).filter(|_| found.out_of_reach.is_empty()))
}

/// The tests that keep [`detect`] from giving a command. Blocks.
pub(crate) fn out_of_reach(store: &Store, commit: CommitId) -> Result<Vec<String>> {
    Ok(Tree::read(store, commit, find)?.out_of_reach)
}

fn find(root: Tree) -> Result<Found> {
    let mut found = Found::default();
    for find in [cargo::find, go::find, python::find, npm::find] {
        find(&root, &mut found)?;
    }
    unknown::find(&root, &mut found);
    // Weaker signs count only where they cannot be some other project's scripts or data.
    for guess in [python::guess, npm::guess] {
        if found.projects.is_empty() {
            found.projects.extend(guess(&root)?);
        }
    }
    Ok(found)
}

impl Detected {
    /// Sets only what the rules leave unset.
    pub fn fill(self, rules: &mut Rules) {
        if rules.setup.is_none() {
            (rules.setup_portable, rules.setup) = (self.setup_portable, self.setup);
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
        }
        if self.setup_portable {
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

fn strings(words: &str) -> Vec<String> {
    words.split(' ').map(String::from).collect()
}

/// Whether a name from the repository can stand in a shell command as it is.
fn is_plain(word: &str) -> bool {
    !word.starts_with('-') && word.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_./@".contains(letter))
}

/// Text from the repository as one word of a shell command.
fn quoted(text: &str) -> String {
    if is_plain(text) { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
