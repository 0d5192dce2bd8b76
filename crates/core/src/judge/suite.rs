//! Gates that run a command: `tests`, and a repository's own.

use std::collections::HashMap;

use metacore_contracts::evidence::{Finding, GateResult, gate};
use metacore_contracts::rules::{GateSpec, RULES_FILE, ReportFormat};
use metacore_contracts::text::{clip, list};

use super::run::{Case, Ending, Report, Run};

pub const NO_TEST_COMMAND: &str = "no test command";
pub const SETUP_FAILS_ON_BASE: &str = "set-up fails on the base; correct `setup`, or install what it needs";
pub(super) const EXIT_STATUS: &str = "exit status";
pub(super) const NO_TESTS: &str = "no test passed";
pub(super) const NO_REPORT: &str = "no report";
const FLAWED_REPORT: &str = "incomplete report";
const TIMEOUT: &str = "timeout";
const SETUP: &str = "set-up";

/// Findings past this many keep their subject, which a waiver needs, and lose their message.
const MOST_MESSAGES: usize = 20;
const MOST_NAMED: usize = 3;
const MESSAGE_BYTES: usize = 800;

/// `out_of_reach` are tests for which detection knows no runner.
pub fn no_test_command(name: &str, out_of_reach: &[String]) -> GateResult {
    let advice = format!("set `run` and `report` under [gates.tests] in {RULES_FILE} on the target branch");
    let mut summary = "this repository has no test command".to_owned();
    if !out_of_reach.is_empty() {
        summary += &format!(", and the hub does not know how to run {}", list(out_of_reach, MOST_NAMED));
    }
    GateResult::fail(name, summary, vec![Finding::new(NO_TEST_COMMAND, advice)])
}

/// Why a gate with a report cannot judge any change on this base, if it cannot.
pub fn base_obstacle(name: &str, spec: &GateSpec, base: &Run) -> Option<GateResult> {
    let command = clip(&spec.run, 200);
    let cause = match (base.ending, &base.report) {
        (Ending::SetupFailed, _) => SETUP_FAILS_ON_BASE.to_owned(),
        (Ending::TimedOut, _) => {
            format!("`{command}` {} within {} on the base; raise the gate's `timeout`", base.ending, spec.timeout)
        }
        (_, Ok(_)) => return None,
        (_, Err(_)) if base.lacked_a_program() => missing_program(spec),
        (_, Err(why)) => {
            format!("`{command}` left no report on the base ({why}); repair the base, or the gate's `run` and `report`")
        }
    };
    Some(GateResult::error(name, base.explain(&cause)))
}

fn missing_program(spec: &GateSpec) -> String {
    format!("`{}` needs a program that could not be started; install it, or correct `run`", clip(&spec.run, 200))
}

/// Judges a run on the change. `base` is the same command's run on the base, where there was one.
pub fn command_gate(name: &str, spec: &GateSpec, base: Option<&Run>, change: &Run) -> GateResult {
    if spec.report == ReportFormat::ExitCode {
        if change.lacked_a_program() {
            return GateResult::error(name, change.explain(&missing_program(spec)));
        }
    } else if let Some(error) = base.and_then(|base| base_obstacle(name, spec, base)) {
        return error;
    }
    let findings = findings(name, spec, base, change);
    let counts = |run: &Run| run.finished_report().map(Report::counts);
    let mut summary = match (counts(change), findings.first()) {
        (Some(tests), _) => format!("{} passed, {} failed, {} skipped", tests.passed, tests.failed, tests.skipped),
        (None, Some(finding)) => finding.message.lines().next().unwrap_or_default().to_owned(),
        (None, None) => "the command succeeded".to_owned(),
    };
    if findings.iter().any(|finding| finding.on_base && !is_about_the_run(&finding.subject)) {
        summary += "; `known_failures` takes the ids below as they are written";
    }
    if let Some(blame) = change.blame.as_ref().filter(|_| change.finished_report().is_some() && !findings.is_empty()) {
        summary = format!("{summary}\n{blame}");
    }
    GateResult { tests: counts(change), base_tests: base.and_then(counts), ..conclude(name, summary, findings) }
}

fn is_about_the_run(subject: &str) -> bool {
    [EXIT_STATUS, NO_TESTS, NO_REPORT, FLAWED_REPORT, TIMEOUT, SETUP].contains(&subject)
}

/// A pass if there are no findings. Findings with one subject become one.
pub(super) fn conclude(name: &str, summary: String, mut findings: Vec<Finding>) -> GateResult {
    if findings.is_empty() {
        return GateResult::pass(name, summary);
    }
    // What the change broke goes first, where a reader sees it.
    findings.sort_by_key(|finding| finding.on_base);
    let mut seen = std::collections::HashSet::new();
    findings.retain(|finding| seen.insert(finding.subject.clone()));
    findings.iter_mut().skip(MOST_MESSAGES).for_each(|finding| finding.message = String::new());
    GateResult::fail(name, summary, findings)
}

/// A fault of the run as a whole, as a subject and a sentence.
fn fault(name: &str, spec: &GateSpec, run: &Run) -> Option<(&'static str, String)> {
    let status = format!("the command {}", run.ending);
    match run.ending {
        Ending::SetupFailed => return Some((SETUP, format!("{status} on this change; it works on the base"))),
        Ending::TimedOut => return Some((TIMEOUT, format!("{status} within {}", spec.timeout))),
        Ending::Exited(_) | Ending::Signalled(_) => {}
    }
    let succeeded = run.ending == Ending::Exited(0);
    let report = match &run.report {
        _ if spec.report == ReportFormat::ExitCode => return (!succeeded).then_some((EXIT_STATUS, status)),
        Err(why) => return Some((NO_REPORT, format!("{status} and left no report ({why})"))),
        Ok(report) => report,
    };
    let counts = report.counts();
    if let Some(flaw) = &report.flaw {
        Some((FLAWED_REPORT, format!("{status}, and {flaw}")))
    } else if counts.passed == 0 && name == gate::TESTS && report.failures().all(|case| is_listed(spec, case, true)) {
        Some((NO_TESTS, format!("{status}, and its report shows no test that passed")))
    } else if matches!(run.ending, Ending::Signalled(_)) || !succeeded && counts.failed == 0 {
        Some((EXIT_STATUS, format!("{status}, which no failure in its report explains")))
    } else if report.cases.is_empty() {
        Some((NO_TESTS, "the report is empty".into()))
    } else {
        None
    }
}

/// Everything that keeps `run` from being green.
pub(super) fn findings(name: &str, spec: &GateSpec, base: Option<&Run>, run: &Run) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Some((subject, what)) = fault(name, spec, run) {
        let on_base = base.and_then(|base| fault(name, spec, base)).is_some_and(|(there, _)| there == subject);
        findings.push(Finding { on_base, ..Finding::new(subject, run.explain(&what)) });
    }
    let mut red_on_base = HashMap::<&str, usize>::new();
    for case in base.and_then(Run::finished_report).into_iter().flat_map(Report::failures) {
        *red_on_base.entry(&case.id).or_default() += 1;
    }
    // Tests may share an id, so one that is allowed to fail must not cover for another.
    let mut seen = HashMap::<&str, usize>::new();
    for case in run.finished_report().into_iter().flat_map(Report::failures) {
        let nth = *seen.entry(&case.id).and_modify(|nth| *nth += 1).or_insert(1);
        let on_base = nth <= red_on_base.get(case.id.as_str()).copied().unwrap_or(0);
        if !((on_base || nth == 1) && is_listed(spec, case, on_base)) {
            findings.push(Finding { on_base, ..Finding::new(&case.id, clip(case.message.trim(), MESSAGE_BYTES)) });
        }
    }
    findings
}

/// Whether `known_failures` has this test. `loosely`, its bare name or pytest's spelling of its id will do.
fn is_listed(spec: &GateSpec, case: &Case, loosely: bool) -> bool {
    let dotted = |id: &str| id.replace(".py::", ".").replace("::", ".").replace('/', ".");
    let alike = |entry: &String| *entry == case.name || dotted(entry) == dotted(&case.id);
    spec.known_failures.iter().any(|entry| *entry == case.id || loosely && alike(entry))
}
