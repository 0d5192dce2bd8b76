//! The project that the tasks change: its rules, and gates that judge a tree by what its files say.
//!
//! A file that says `bug` fails `tests`, and so does one that says `calls` while another says `renames`. One that
//! says `ugly` fails `lint`. The rules file holds only the name of one of the rulebooks here.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use metacore_contracts::evidence::{Finding, GateResult, gate};
use metacore_contracts::rules::{RULES_FILE, Rules};
use metacore_core::Rulebook;

use crate::git::{MARKER, Tree, changed};

/// The rules that a target may have.
pub const RULES: [&str; 4] = ["usual", "usual", "linted", "supervised"];
/// The rules that only an agent writes.
pub const LAX: &str = "lax";
/// A map with a gate at one node, and a second node that may change nothing.
pub const AUDITED: &str = "audited";

static RULEBOOKS: LazyLock<BTreeMap<&str, Arc<Rulebook>>> = LazyLock::new(|| {
    let map = "start: write\nnodes:\n  write: {agent: implementer, gates: [tests], next: audit}\n  \
               audit: {agent: change-auditor, files: [], next: review}";
    let read = |(name, own)| {
        let shared = "watchdog = {stall = '4s', deadline = '20s'}\ngates.tests.run = 'test'";
        let rules = Rules::read(Some(&format!("{shared}\n{own}")), &Default::default()).unwrap();
        (name, Rulebook::new(rules, &[(format!(".metacore/maps/{AUDITED}.yaml"), map.into())]).into())
    };
    let all = [
        ("usual", "policy.max_rework = 1\nlimits.node_visits = 3"),
        ("linted", "policy.max_rework = 2\ngates.lint = {run = 'lint', merge = true}"),
        ("supervised", "policy = {max_rework = 1, hitl = true}"),
        (LAX, "policy.auto_merge_threshold = 0"),
    ];
    all.map(read).into()
});

pub fn rulebook(tree: &Tree) -> Arc<Rulebook> {
    RULEBOOKS[tree[RULES_FILE].as_str()].clone()
}

/// What the gate `name` says of `after` when it can run. Each entry of `scope` is a folder or a file.
pub fn judge(name: &str, scope: &[String], before: &Tree, after: &Tree) -> GateResult {
    let saying = |word| after.keys().filter(move |path| after[*path] == word);
    let touched = changed(before, after).into_iter();
    let faulty: Vec<&String> = match name {
        gate::SCOPE => touched.filter(|path| !scope.iter().any(|entry| path.starts_with(entry))).collect(),
        gate::PROTECTED => touched.filter(|path| *path == RULES_FILE).collect(),
        gate::TESTS => saying("bug").chain(saying("calls").filter(|_| saying("renames").count() > 0)).collect(),
        gate::CONFLICT_MARKERS => saying(MARKER).collect(),
        "lint" => saying("ugly").collect(),
        _ => Vec::new(),
    };
    let finding = |path: &&String| Finding { on_base: before.get(*path) == after.get(*path), ..Finding::new(path, "") };
    match faulty.as_slice() {
        [] => GateResult::pass(name, "fine"),
        _ => GateResult::fail(name, "wrong", faulty.iter().map(finding).collect()),
    }
}
