//! The `tests-fail` gate: the new tests fail or do not compile yet, and the old ones are unharmed.

use std::collections::HashSet;

use metacore_contracts::evidence::{Finding, GateResult, gate};
use metacore_contracts::rules::ReportFormat;
use metacore_contracts::text::list;

use super::definitions::Definitions;
use super::integrity::{BASES_TESTS, Comparison};
use super::run::{Case, Ending, Kind, Report};
use super::suite::{base_obstacle, command_gate, conclude, findings};

const NAME: &str = gate::TESTS_FAIL;
const NO_FAILING_TEST: &str = "no new failing test";

pub fn tests_fail(facts: &Comparison) -> GateResult {
    let by_status = facts.spec.report == ReportFormat::ExitCode;
    if by_status && facts.base.lacked_a_program() {
        return command_gate(NAME, facts.spec, None, facts.base);
    } else if let Some(error) = base_obstacle(NAME, facts.spec, facts.base).filter(|_| !by_status) {
        return error;
    } else if matches!(facts.change.ending, Ending::TimedOut | Ending::SetupFailed) {
        return command_gate(NAME, facts.spec, Some(facts.base), facts.change);
    }
    let (red, mut found) = match facts.base.finished_report() {
        Some(base) => with_reports(facts, base),
        None => with_status(facts),
    };
    found.extend_from_slice(facts.tampering);
    let summary = match red {
        Some(red) if found.is_empty() => format!("{red}, and the old tests are unharmed"),
        Some(_) => "the old tests must stay as they are".to_owned(),
        None => {
            found.push(Finding::new(NO_FAILING_TEST, "add a test that fails until the work is done, and no fix yet"));
            "no new test fails".to_owned()
        }
    };
    let counts = facts.change.finished_report().map(Report::counts);
    GateResult {
        tests: counts,
        base_tests: facts.base.finished_report().map(Report::counts),
        ..conclude(NAME, summary, found)
    }
}

fn wrote_tests(facts: &Comparison) -> bool {
    facts.edits.iter().chain(facts.permitted).any(|edit| !edit.after.is_empty())
}

/// In which way the new tests are red, if they are, and the harm to the old ones.
fn with_status(facts: &Comparison) -> (Option<String>, Vec<Finding>) {
    let red = (wrote_tests(facts) && !facts.change.is_green()).then(|| "the suite fails with the new tests".to_owned());
    let old = facts.restored.map(|restored| findings(NAME, facts.spec, Some(facts.base), restored.run));
    (red, old.into_iter().flatten().filter(|finding| !finding.on_base).collect())
}

fn with_reports(facts: &Comparison, base: &Report) -> (Option<String>, Vec<Finding>) {
    let mut found = facts.harm_to_the_originals(base, BASES_TESTS);
    let red_before: HashSet<&str> = base.failures().map(|case| case.id.as_str()).collect();
    let newly_red = |case: &&Case| !red_before.contains(case.id.as_str());
    let loads = |report: &&Report| {
        !report.failures().filter(newly_red).any(|case| matches!(case.kind, Kind::File | Kind::Script))
    };
    let Some(change) = facts.change.finished_report().filter(loads) else {
        found.retain(|finding| !red_before.contains(finding.subject.as_str()));
        // No report lists the old tests, so the sources have to show that they are still there.
        let before = Definitions::in_texts(facts.edits.iter().map(|edit| &edit.before));
        let after = Definitions::in_texts(facts.edits.iter().map(|edit| &edit.after));
        let gone = base.tests().filter(|case| after.of(&case.name).len() < before.of(&case.name).len());
        found.extend(gone.map(|case| Finding::new(&case.id, "this test is gone")));
        let red = wrote_tests(facts) && !facts.change.is_green();
        return (red.then(|| "the new tests do not compile or load yet".to_owned()), found);
    };
    found.extend(facts.losses(base, change));
    let (old, permitted) = (base.cases.iter().map(|case| case.id.as_str()).collect::<HashSet<_>>(), facts.permission());
    let (harmed, new): (Vec<&Case>, Vec<&Case>) =
        change.failures().filter(newly_red).partition(|case| old.contains(case.id.as_str()) && !permitted(case));
    found.extend(
        harmed.iter().map(|case| Finding::new(&case.id, "this old test fails now; check new things in a new test")),
    );
    let red = (!new.is_empty()).then(|| format!("new and failing: {}", list(new.iter().map(|case| &case.id), 5)));
    (red, found)
}
