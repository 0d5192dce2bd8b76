//! The part of `test-integrity` that guards the tests which a task wrote before its code.

use metacore_contracts::evidence::{Finding, GateResult, gate};

use super::integrity::{Comparison, RESTORE};
use super::run::Run;
use super::suite::{NO_REPORT, conclude};

const AS_WRITTEN: &str = "this task's tests as they were first written";

/// Adds to `of_base`, the gate's result for the base's tests. The base of `facts` is the work that passed `tests-fail`.
pub fn with_written_tests(of_base: GateResult, facts: &Comparison) -> GateResult {
    let found = harm(facts);
    if found.is_empty() {
        return of_base;
    }
    let GateResult { findings, tests, base_tests, .. } = of_base;
    GateResult { tests, base_tests, ..conclude(gate::TEST_INTEGRITY, RESTORE.into(), [findings, found].concat()) }
}

fn harm(facts: &Comparison) -> Vec<Finding> {
    let Some(change) = facts.change.finished_report() else { return Vec::new() };
    // Tests that did not compile before the code existed are first listed when they run against it.
    let lists_cases = |run: &&Run| run.finished_report().is_some_and(|report| !report.cases.is_empty());
    let restored = facts.restored.map(|restored| restored.run);
    let listing = [facts.base].into_iter().chain(restored).find(lists_cases);
    let Some((base, written)) = listing.and_then(|run| Some((run, run.finished_report()?))) else {
        let unbuilt = |run: &Run| Finding::new(NO_REPORT, run.explain(&format!("with {AS_WRITTEN}, no test runs")));
        return Vec::from_iter(restored.map(unbuilt));
    };
    let facts = Comparison { base, ..*facts };
    [
        facts.tampering.to_vec(),
        facts.harm_to_the_originals(written, AS_WRITTEN),
        facts.losses(written, change),
        facts.still_unloaded(written, change),
    ]
    .concat()
}
