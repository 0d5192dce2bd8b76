//! Gates that judge a tree by what its files say.
//!
//! A file that says `bug` fails `tests`, and so does one that says `calls` while another says `renames`. One that says
//! `todo` is a test that fails until some file says `done`. `ugly` fails the repo's own gates, and `skip` fails
//! `test-integrity`.

use std::collections::BTreeSet;

use metacore_contracts::evidence::{Check, Finding, GateResult, gate};
use metacore_contracts::{CommitId, Scope};
use metacore_core::{Rulebook, Task, judge};

use super::World;
use super::git::{MARKER, Tree, changed};

fn saying<'a>(tree: &'a Tree, word: &str) -> Vec<&'a String> {
    tree.iter().filter(|(_, text)| *text == word).map(|(path, _)| path).collect()
}

fn failing_tests(tree: &Tree) -> BTreeSet<&String> {
    let mut failing = BTreeSet::from_iter(saying(tree, "bug"));
    failing.extend(saying(tree, "calls").into_iter().filter(|_| !saying(tree, "renames").is_empty()));
    failing.extend(saying(tree, "todo").into_iter().filter(|_| saying(tree, "done").is_empty()));
    failing
}

fn findings(subjects: impl IntoIterator<Item = impl ToString>) -> Vec<Finding> {
    subjects.into_iter().map(|subject| Finding::new(subject.to_string(), "it is wrong")).collect()
}

fn judged(name: &str, findings: Vec<Finding>) -> GateResult {
    if findings.is_empty() { GateResult::pass(name, "fine") } else { GateResult::fail(name, "not fine", findings) }
}

impl World {
    pub fn within(&self, name: &str, scope: &[String], from: CommitId, to: CommitId) -> GateResult {
        let (scope, paths) = (Scope::new(scope).unwrap(), changed(self.git.tree(from), self.git.tree(to)));
        judged(name, findings(paths.into_iter().filter(|path| !scope.contains(&path.as_str().into()))))
    }

    /// What the gate `name` says of `commit` when it can run.
    pub fn truth(&self, name: &str, task: &Task, book: &Rulebook, base: CommitId, commit: CommitId) -> GateResult {
        let (before, after) = (self.git.tree(base), self.git.tree(commit));
        let newly = |word| saying(after, word).into_iter().filter(|path| before.get(*path) != after.get(*path));
        let holds = |check: &Check| after.get(&check.files).is_some_and(|text| text.contains(&check.text));
        let found = match name {
            gate::SCOPE => return self.within(name, &task.scope, base, commit),
            gate::TESTS if book.rules.tests().is_none() => return judge::no_test_command(name, &[]),
            gate::TESTS => {
                let (known, on_base) = (&book.rules.gates[name].known_failures, failing_tests(before));
                let failing = failing_tests(after).into_iter().filter(|test| !known.contains(test));
                failing
                    .map(|test| Finding { on_base: on_base.contains(test), ..Finding::new(test, "failed") })
                    .collect()
            }
            gate::TESTS_FAIL => findings(newly("todo").next().is_none().then_some("no new test fails")),
            gate::PROTECTED => findings(changed(before, after).iter().filter(|path| path.starts_with(".metacore/"))),
            gate::TEST_INTEGRITY => findings(newly("skip")),
            gate::CONFLICT_MARKERS => findings(newly(MARKER)),
            gate::REQUIRED_WORK => findings(task.spec.checks.iter().filter(|check| holds(check) != check.present)),
            _ => findings(saying(after, "ugly")),
        };
        judged(name, found)
    }

    pub fn measure(&self, gates: &[String], task: &Task, book: &Rulebook, span: [CommitId; 2]) -> Vec<GateResult> {
        let run = |name: &String| match self.broken_gate {
            Some(broken) if broken == name => GateResult::error(name, "its program is missing"),
            _ => self.truth(name, task, book, span[0], span[1]),
        };
        gates.iter().map(run).collect()
    }
}
