use metacore_contracts::evidence::{GateResult, Outcome};
use metacore_contracts::rules::{GateSpec, ReportFormat};
use metacore_contracts::{Change, ChangeKind, EntryKind, Scope};

use super::*;

/// `cases` are ids, each after `+` if it passed, `-` if it failed and `~` if it was skipped.
fn run(status: i32, cases: &str) -> Run {
    let case = |word: &str| {
        let status = [Status::Passed, Status::Failed, Status::Skipped]["+-~".find(&word[..1]).unwrap()];
        Case::new(&word[1..], word[1..].rsplit(':').next().unwrap(), status)
    };
    let report = Ok(Report { cases: cases.split_whitespace().map(case).collect(), flaw: None });
    Run { ending: Ending::Exited(status), report, output: "the tail".into(), blame: None, rewrote: Vec::new() }
}

fn no_report(ending: Ending) -> Run {
    Run { ending, report: Err("none".into()), ..run(0, "") }
}

fn spec(known_failures: &[&str]) -> GateSpec {
    let known_failures = known_failures.iter().map(|id| id.to_string()).collect();
    GateSpec { run: "suite".into(), report: ReportFormat::Junit, known_failures, ..GateSpec::default() }
}

/// The outcome and the subjects, with `*` after those that fail on the base too.
fn said(result: &GateResult) -> String {
    let subjects = result.findings.iter().map(|it| format!(", {}{}", it.subject, if it.on_base { "*" } else { "" }));
    format!("{}{}", result.outcome, subjects.collect::<String>())
}

fn tests(known: &[&str], base: &Run, change: &Run) -> String {
    said(&command_gate("tests", &spec(known), Some(base), change))
}

#[test]
fn status_and_report_must_both_be_green() {
    let base = run(0, "+a");
    assert_eq!(tests(&[], &base, &run(0, "+a ~b")), "pass");
    assert_eq!(tests(&[], &base, &run(1, "+a")), "fail, exit status");
    assert_eq!(tests(&[], &base, &run(0, "+a -b")), "fail, b");
    assert_eq!(tests(&[], &base, &run(0, "~a")), "fail, no test passed");
    assert_eq!(tests(&[], &base, &no_report(Ending::Exited(0))), "fail, no report");
    assert_eq!(tests(&[], &base, &Run { ending: Ending::TimedOut, ..run(0, "+a") }), "fail, timeout");
}

#[test]
fn what_cannot_run_on_the_base_is_an_error() {
    for ending in [Ending::Exited(127), Ending::Exited(1), Ending::TimedOut, Ending::SetupFailed] {
        let result = command_gate("tests", &spec(&[]), Some(&no_report(ending)), &run(0, "+a"));
        assert!(result.outcome == Outcome::Error && result.summary.contains("the tail"), "{result}");
    }
}

#[test]
fn a_known_failure_covers_itself_and_no_namesake() {
    let base = run(1, "+a +t.m::b -t.m::b");
    assert_eq!(tests(&[], &base, &run(1, "-a -t.m::b")), "fail, a, t.m::b*");
    assert_eq!(tests(&["t.m::b"], &base, &base), "pass");
    assert_eq!(tests(&["t/m.py::b"], &base, &base), "pass");
    assert_eq!(tests(&["t.m::b"], &base, &run(1, "+a -t.m::b -t.m::b")), "fail, t.m::b");
    assert_eq!(tests(&["b"], &base, &run(1, "+a -t.m::b -t.n::b")), "fail, t.n::b");
    assert_eq!(tests(&["t.m::b"], &base, &run(1, "-t.m::b")), "fail, no test passed");
}

#[test]
fn every_failure_keeps_its_subject_however_many_there_are() {
    let mut change = run(1, &(0..500).map(|n| format!("-t{n} ")).collect::<String>());
    change.report.as_mut().unwrap().cases.iter_mut().for_each(|case| case.message = "x".repeat(5000));
    let result = command_gate("tests", &spec(&[]), Some(&run(0, "+a")), &change);
    assert_eq!(result.subjects().len(), 500);
    assert!(result.findings.iter().map(|finding| finding.message.len()).sum::<usize>() < 20_000);
}

fn compared(judge: fn(&Comparison) -> GateResult, runs: [&Run; 3], (before, after): (&str, &str)) -> String {
    let [base, change, restored] = runs;
    let edits = [Edit { path: "tests/t.py".into(), before: before.into(), after: after.into() }];
    let restored = Some(Restored { run: restored, runner_too: false });
    let (spec, permitted, tampering) = (&spec(&[]), &[], &[]);
    said(&judge(&Comparison {
        spec,
        base,
        change,
        restored,
        edits: &edits,
        permitted,
        runner_permitted: false,
        tampering,
    }))
}

#[test]
fn a_test_may_move_or_be_renamed_but_not_vanish() {
    let (base, old) = (run(0, "+m::a +m::b"), "def a():\n    assert f(1) == 2\n");
    let integrity = |change, after| compared(test_integrity, [&base, &run(0, change), &base], (old, after));
    assert_eq!(integrity("+n::a +m::b +m::c", old), "pass");
    assert_eq!(
        integrity("+m::c +m::b", "def c():\n    # Why.\n    assert f(\n        1,\n    ) == 2\n    g()"),
        "pass"
    );
    assert_eq!(integrity("+m::c +m::b", "def c():\n    assert f"), "fail, m::a");
    assert_eq!(integrity("+m::a +m::b", "def a():\n    pass"), "fail, m::a");
    assert_eq!(integrity("~m::a +m::b", old), "fail, m::a");
    assert_eq!(integrity("~n::a +m::b", old), "fail, m::a");
}

#[test]
fn only_a_test_that_was_expected_to_fail_may_pass_unexpectedly() {
    let integrity = |base, passed_unexpectedly| {
        let mut restored = run(1, "+a -b");
        restored.report.as_mut().unwrap().cases[1].passed_unexpectedly = passed_unexpectedly;
        compared(test_integrity, [&run(0, base), &run(0, "+a +b"), &restored], ("", ""))
    };
    assert_eq!(integrity("+a ~b", true), "pass");
    assert_eq!(integrity("+a ~b", false), "fail, b");
    assert_eq!(integrity("+a +b", true), "fail, b");
}

#[test]
fn a_namesake_does_not_stand_in_for_a_deleted_test() {
    let base = run(0, "+m::a +n::a +x +x");
    assert_eq!(compared(test_integrity, [&base, &run(0, "+n::a +x"), &base], ("", "")), "fail, m::a, x");
}

#[test]
fn a_red_test_must_be_mended_in_the_code() {
    let (red, green) = (run(1, "-a +b"), run(0, "+a +b"));
    assert_eq!(compared(test_integrity, [&red, &green, &green], ("", "")), "pass");
    assert_eq!(compared(test_integrity, [&red, &green, &red], ("", "")), "fail, a");
    assert_eq!(compared(test_integrity, [&red, &red, &red], ("", "")), "pass");
}

#[test]
fn new_tests_that_do_not_compile_count_as_failing_if_the_old_ones_are_still_written() {
    let (base, broken, old) = (run(0, "+a"), no_report(Ending::Exited(101)), "fn a() { f() }");
    assert_eq!(compared(tests_fail, [&base, &broken, &base], (old, "fn a() { f() }\nfn b() { g() }")), "pass");
    assert_eq!(compared(tests_fail, [&base, &broken, &base], (old, "fn b() { g() }")), "fail, a");
    assert_eq!(compared(tests_fail, [&base, &broken, &broken], (old, old)), "fail, no report");
}

fn added(paths: &str) -> Vec<Change> {
    paths.split(' ').map(|path| Change { path: path.into(), kind: ChangeKind::Added, entry: EntryKind::File }).collect()
}

#[test]
fn no_scope_allows_a_hazard() {
    let hazards = [("src/link".into(), "it leaves the tree".to_owned())];
    assert_eq!(said(&scope(&["src".into()], &added("src/a src/link b"), &hazards)), "fail, src/link, b");
    assert_eq!(said(&scope(&[], &added("a"), &[])), "fail, a");
}

#[test]
fn protected_paths_are_found_at_any_depth_and_in_any_case() {
    let guarded =
        added(".MetaCore/maps/a.yaml .github/workflows/ci.yml a/b/claude.MD a/.claude .gitlab-ci.yml db/1.sql");
    assert_eq!(protected(&["db".into()], &guarded).findings.len(), guarded.len());
    assert!(protected(&[], &added("src/agents.py .github/logo.png workflows/a.yml docs/claude.md.txt")).passed());
}

#[test]
fn only_markers_that_the_change_adds_count() {
    let line = |path: &str, before: &str, after: &str| added_marker(&path.into(), before.as_bytes(), after.as_bytes());
    assert_eq!(line("a.py", "x\n", "x\r\n>>>>>>> theirs\r\n"), Some(2));
    assert_eq!(line("a.py", "", "x = 1\n=======\nx = 2\n"), Some(2));
    assert_eq!(line("a.py", "<<<<<<< a\n", "y\n<<<<<<< a\n"), None);
    assert_eq!(line("a.py", "", "Example\n=======\n>>>>>>>>\n"), None);
    assert_eq!(line("a.md", "", "Use\n=======\n"), None);
}

#[test]
fn each_path_has_its_role() {
    let (commands, settings) =
        (["export A; cc -c a.c; CI=1 sh ./ci/run.sh calc.py && make".into()], ["addopts = -p plug.ins".into()]);
    let roles = Roles { keep: &Scope::new(&["deps"]).unwrap(), commands: &commands, settings: &settings, base: None };
    let expected = [
        (
            Role::Test,
            "tests/a.json pkg/a_test.go a/testdata/x src/a.spec.ts src/__snapshots__/a test_a.py tests/it/a.rs",
        ),
        (
            Role::Runner,
            "a/conftest.py argparse.py _pytest/__init__.py .cargo/config.toml deps/a ci/run.sh Makefile plug/ins.py",
        ),
        (Role::Rust, "src/tests.rs src/test/util.rs"),
        (Role::Code, "calc.py src/argparse.py src/export.js a.c contest.go src/spec/a.js Cargo.lock"),
    ];
    for (role, paths) in expected {
        assert_eq!(roles.of(&added(paths)), vec![role; added(paths).len()], "{paths}");
    }
}

#[test]
fn what_a_runners_flags_load_is_the_runners() {
    let commands = ["node --test --test-global-setup=./up.js --config-file=n.json --env-file=.env.ci".into()];
    let roles = Roles { keep: &Scope::new(&["deps"]).unwrap(), commands: &commands, settings: &[], base: None };
    assert_eq!(
        roles.of(&added("up.js n.json .env.ci calc.js")),
        [Role::Runner, Role::Runner, Role::Runner, Role::Code]
    );
}

#[test]
fn code_that_already_spoke_of_the_runner_may_go_on_doing_so() {
    let trips = |before: &str, after: &str| reaches_for_the_runner(&"a.py".into(), before.as_bytes(), after.as_bytes());
    assert!(trips("", "import _pytest.runner").is_some());
    assert!(trips("import _pytest", "import _pytest.runner").or(trips("", "import pytest_helpers")).is_none());
}

#[test]
fn only_the_scripts_that_the_command_calls_belong_to_the_runner() {
    let scripts = [("test", "npm run unit"), ("preunit", "sh a"), ("unit", "npm test"), ("test:demo", "node main.js")];
    let script = |name: &str| scripts.iter().find(|(known, _)| *known == name).map(|(_, script)| *script);
    assert_eq!(with_scripts_called("npm test", script), ["npm test", "npm run unit", "sh a"]);
}
