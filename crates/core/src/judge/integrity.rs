//! The `test-integrity` gate: the base's tests are all still there, and pass as the base wrote them.

use std::collections::{HashMap, HashSet};

use metacore_contracts::evidence::{Finding, GateResult, gate};
use metacore_contracts::rules::{GateSpec, ReportFormat};

use super::definitions::{Body, Definitions, Edit, carries_on};
use super::run::{Case, Kind, Report, Run, Status};
use super::suite::{EXIT_STATUS, NO_REPORT, NO_TESTS, base_obstacle, conclude, findings};

pub(super) const BASES_TESTS: &str = "the base's tests and runner configuration";
pub(super) const RESTORE: &str = "restore these and change the code instead; only an operator can allow such edits";

/// The runs and sources by which a change's tests are held against the base's.
#[derive(Clone, Copy)]
pub struct Comparison<'a> {
    pub spec: &'a GateSpec,
    pub base: &'a Run,
    pub change: &'a Run,
    /// `None` when the change left tests and runner alone.
    pub restored: Option<Restored<'a>>,
    /// The changed tests and fixtures that `changes_tests` does not cover.
    pub edits: &'a [Edit],
    /// Those that it covers.
    pub permitted: &'a [Edit],
    /// It covers a change to the runner's configuration, which may drop any test.
    pub runner_permitted: bool,
    /// What [`reaches_for_the_runner`](super::reaches_for_the_runner) found.
    pub tampering: &'a [Finding],
}

/// The run of the change's code with the base's tests and runner configuration.
#[derive(Clone, Copy)]
pub struct Restored<'a> {
    pub run: &'a Run,
    /// Some runner configuration had to be put back, and not only tests.
    pub runner_too: bool,
}

/// The result for a test command without a report, or for none. `None` when there is something to compare.
pub fn nothing_to_compare(tests: Option<&GateSpec>) -> Option<GateResult> {
    let why = match tests.map(|spec| spec.report) {
        None => "there is no test command",
        Some(ReportFormat::ExitCode) => "the test command gives only an exit status",
        Some(_) => return None,
    };
    Some(GateResult::pass(gate::TEST_INTEGRITY, format!("{why}, so there is nothing to compare")))
}

pub fn test_integrity(facts: &Comparison) -> GateResult {
    const NAME: &str = gate::TEST_INTEGRITY;
    if let Some(error) = base_obstacle(NAME, facts.spec, facts.base) {
        return error;
    }
    let (Some(base), Some(change)) = (facts.base.finished_report(), facts.change.finished_report()) else {
        let finding = Finding::new(NO_REPORT, "make the `tests` gate run to its end first");
        return GateResult::fail(NAME, "nothing shows that the base's tests still run", vec![finding]);
    };
    let mut found = facts.tampering.to_vec();
    found.extend(facts.rewritten());
    found.extend(facts.harm_to_the_originals(base, BASES_TESTS));
    found.extend(facts.losses(base, change));
    found.extend(facts.still_unloaded(base, change));
    let summary = match (found.is_empty(), facts.restored) {
        (true, None) => "no test of the base is gone or newly skipped",
        (true, Some(_)) => "no test of the base is gone, newly skipped, or fails as the base wrote it",
        (false, _) => RESTORE,
    };
    GateResult {
        tests: Some(change.counts()),
        base_tests: Some(base.counts()),
        ..conclude(NAME, summary.into(), found)
    }
}

impl Comparison<'_> {
    fn restored_report(&self) -> Option<&Report> {
        self.restored.and_then(|restored| restored.run.finished_report())
    }

    /// Sources that the change's run edited, so that it tested something other than the commit.
    fn rewritten(&self) -> Vec<Finding> {
        let runs = [self.change].into_iter().chain(self.restored.map(|restored| restored.run));
        let paths = runs.flat_map(|run| &run.rewrote).filter(|path| !self.base.rewrote.contains(path));
        paths
            .map(|path| Finding::new(path, "running the tests rewrites this file; commit it as the tests see it"))
            .collect()
    }

    /// How the base's own versions of its tests, which are called `originals`, fare against the new code.
    pub(super) fn harm_to_the_originals(&self, base: &Report, originals: &str) -> Vec<Finding> {
        let Some(restored) = self.restored.filter(|_| !base.cases.is_empty()) else { return Vec::new() };
        let red_anyway = findings(gate::TESTS, self.spec, Some(self.base), self.change);
        let red_anyway: HashSet<&str> = red_anyway.iter().map(|finding| finding.subject.as_str()).collect();
        let mended = self.restored_report().map_or_default(|report| mended(base, report));
        let matters = |finding: &Finding| match finding.subject.as_str() {
            NO_TESTS => false,
            subject if mended.contains(subject) => false,
            // New code without its new tests may miss a coverage floor. That harms no test.
            EXIT_STATUS if !restored.runner_too => false,
            // What was red and stays red is for the `tests` gate to say.
            subject => !(finding.on_base && red_anyway.contains(subject)),
        };
        let mut found = findings(gate::TESTS, self.spec, Some(self.base), restored.run);
        found.retain(matters);
        if let Some(report) = self.restored_report() {
            let permitted = self.permission();
            let lost = lost(base.tests().collect(), report, |_, _| false);
            found.extend(lost.into_iter().filter(|(case, _)| !permitted(case)).map(Loss::finding));
        }
        let reword = |finding: Finding| Finding::new(finding.subject, format!("with {originals}: {}", finding.message));
        found.into_iter().map(reword).collect()
    }

    /// The base's tests that the change's own run lacks.
    pub(super) fn losses(&self, base: &Report, change: &Report) -> Vec<Finding> {
        let mut expected: Vec<&Case> = base.tests().collect();
        // A red base may stop early, and then the rest of its tests show only against the new code.
        if let Some(restored) = self.restored_report().filter(|_| !self.base.is_green()) {
            let known: HashSet<&str> = base.tests().map(|case| case.name.as_str()).collect();
            expected.extend(restored.tests().filter(|case| !known.contains(case.name.as_str())));
        }
        let before = Definitions::in_texts(self.edits.iter().map(|edit| &edit.before));
        let after = Definitions::in_texts(self.edits.iter().map(|edit| &edit.after));
        let renamed = |old: &Case, new: &Case| match (before.of(&old.name), after.of(&new.name)) {
            // A row of a table has no body of its own. The restored run vouches for the old row.
            ([], []) => self.restored.is_some() && family(old) == family(new),
            (olds, news) => olds.iter().any(|old| news.iter().any(|new| carries_on(old, new))),
        };
        let empty = |bodies: &[Body]| bodies.iter().filter(|body| body.is_empty()).count();
        let emptied = |case: &&&Case| {
            let (olds, news) = (before.of(&case.name), after.of(&case.name));
            empty(news) > empty(olds) && news.len() - empty(news) < olds.len() - empty(olds)
        };
        let mut losses: Vec<_> = expected.iter().filter(emptied).map(|case| (*case, Loss::Emptied)).collect();
        losses.extend(lost(expected, change, renamed));

        // Where the other edits were undone and the test came back, one of those lost it.
        let running = self.restored_report().into_iter().flat_map(Report::tests);
        let back: HashSet<&str> = running.filter(|case| case.status != Status::Skipped).map(|case| &*case.id).collect();
        let permitted = self.permission();
        losses.retain(|(case, _)| !permitted(case) || back.contains(case.id.as_str()));
        losses.into_iter().map(Loss::finding).collect()
    }

    /// Whether an edit that `changes_tests` covers can explain the loss of a test.
    pub(super) fn permission(&self) -> impl Fn(&Case) -> bool {
        let defined = Definitions::in_texts(self.permitted.iter().map(|edit| &edit.before));
        move |case| {
            let concerns = |edit: &Edit| {
                let (path, name) = (edit.path.to_string(), String::from_utf8_lossy(edit.path.file_name()));
                let stem = name.split('.').next().filter(|stem| !stem.is_empty());
                case.lives_in(&path) || case.id.split(['[', ']', '/', ':', ' ', '.']).any(|word| Some(word) == stem)
            };
            let mut names = std::iter::once(case.name.as_str()).chain(case.id.split([':', '/', '>']).map(str::trim));
            self.runner_permitted
                || names.any(|name| !defined.of(name).is_empty())
                || self.permitted.iter().any(concerns)
        }
    }

    /// Files that did not load on the base name no test that could be missed, so some must appear now.
    pub(super) fn still_unloaded(&self, base: &Report, change: &Report) -> Vec<Finding> {
        let now = self.restored_report().unwrap_or(change);
        let known: HashSet<&str> = base.tests().map(|case| case.id.as_str()).collect();
        let grew = now.tests().any(|case| case.status != Status::Skipped && !known.contains(case.id.as_str()));
        let permitted = self.permission();
        let silenced = |file: &&Case| match now.cases.iter().find(|case| case.id == file.id && case.kind == Kind::File)
        {
            Some(same) => !same.failed(),
            None => !grew,
        };
        (base.failures().filter(|case| case.kind == Kind::File).filter(silenced).filter(|file| !permitted(file)))
            .map(|file| Finding::new(&file.id, "it failed to load on the base, and none of its tests runs now"))
            .collect()
    }
}

/// The tests that failed on the base as it expected, and whose only fault now is that they pass.
fn mended<'a>(base: &Report, now: &'a Report) -> HashSet<&'a str> {
    let broken: HashSet<&str> = now.failures().filter(|case| !case.passed_unexpectedly).map(|case| &*case.id).collect();
    let skipped: HashSet<&str> = base.tests().filter(|it| it.status == Status::Skipped).map(|it| &*it.id).collect();
    now.failures().map(|case| &*case.id).filter(|id| skipped.contains(id) && !broken.contains(id)).collect()
}

/// The id up to the test's own name.
fn family(case: &Case) -> &str {
    case.id.rfind(&case.name).map_or(&case.id, |at| &case.id[..at])
}

#[derive(Clone, Copy)]
enum Loss {
    Gone,
    Skipped,
    Emptied,
}

impl Loss {
    fn finding((case, loss): (&Case, Self)) -> Finding {
        let what = match loss {
            Self::Gone => "this test is gone",
            Self::Skipped => "this test is newly skipped",
            Self::Emptied => "this test no longer checks anything",
        };
        Finding::new(&case.id, what)
    }
}

/// The `expected` tests that `now` has no successor for. Each test of `now` succeeds at most one: first
/// by id, then by name (a move), then as `renamed` says.
fn lost<'a>(
    mut expected: Vec<&'a Case>,
    now: &Report,
    renamed: impl Fn(&Case, &Case) -> bool,
) -> Vec<(&'a Case, Loss)> {
    let skipped = |case: &Case| case.status == Status::Skipped;
    let fits = |old: &Case, new: &Case| skipped(old) || !skipped(new);
    // Tests that ran choose first, so that a skipped twin does not take their place.
    expected.sort_by_key(|case| skipped(case));
    let mut spare: Vec<&Case> = now.cases.iter().filter(|case| case.kind != Kind::File).collect();
    let keys: [fn(&Case) -> &str; 2] = [|case| &case.id, |case| &case.name];
    for key in keys {
        let mut by_key = HashMap::<&str, Vec<&Case>>::new();
        spare.iter().for_each(|case| by_key.entry(key(case)).or_default().push(case));
        expected.retain(|old| by_key.get_mut(key(old)).is_none_or(|alike| !take(alike, |new| fits(old, new))));
        spare = by_key.into_values().flatten().filter(|case| case.kind == Kind::Test).collect();
        spare.sort_by_key(|case| &case.id);
    }
    let now_skipped: HashSet<&str> = spare.iter().filter(|case| skipped(case)).map(|case| case.id.as_str()).collect();
    let loss = |old: &'a Case| match now_skipped.contains(old.id.as_str()) {
        true => Some((old, Loss::Skipped)),
        false => (!take(&mut spare, |new| fits(old, new) && renamed(old, new))).then_some((old, Loss::Gone)),
    };
    expected.into_iter().filter_map(loss).collect()
}

fn take(cases: &mut Vec<&Case>, wanted: impl Fn(&Case) -> bool) -> bool {
    cases.iter().position(|case| wanted(case)).map(|at| cases.swap_remove(at)).is_some()
}
