//! Workflow maps and tickets, and the commands that set a repository up.

use serde_json::{Value, json};

use crate::steps::{OBEDIENT, RULES, assert_says, each, word};
use crate::support::{BUGGY, FIX, Hub, assert_merged, held};

const NEW_TEST: &str = r#"echo 'check doubles "$(double 4)" 8' >tests/double_test.sh"#;
const DOUBLE: &str = "echo 'double() { add $1 $1; }' >>calc.sh";

fn green_project() -> Hub {
    let hub = Hub::new(&BUGGY, OBEDIENT);
    hub.commit(&[("calc.sh", "add() { echo $(($1 + $2)); }\n")]);
    hub
}

fn agents(task: &Value) -> Vec<Value> {
    each(&task["path"], "agent")
}

#[test]
fn tdd_takes_only_tests_that_fail_first_and_then_the_code_that_passes_them() {
    let hub = green_project();
    let vacuous = "echo 'check doubles 8 8' >tests/double_test.sh";
    let writer =
        format!("if [ -e tests/double_test.sh ]; then {NEW_TEST}; else {vacuous}; fi; hand_off 'summary: See doubles'");
    let prompt = format!("test-writer: {writer}\nimplementer: metacore gate && exit 1; {DOUBLE}; metacore gate");

    let task = hub.run(&prompt, &["calc.sh", "tests"], &["--map", "tdd"]);

    assert_merged(&task);
    assert_eq!(agents(&task), ["test-writer", "test-writer", "implementer"]);
    assert_says(&hub.prompt("t1.2"), &["fail  tests-fail"]);
    assert_says(&hub.prompt("t1.3"), &["Handoff from test-writer", "> summary: See doubles"]);
}

fn tdd(implementer: &str) -> String {
    format!("test-writer: {NEW_TEST}\nimplementer: {implementer}")
}

#[test]
fn an_implementer_who_undoes_the_test_writers_tests_needs_a_person() {
    let hub = green_project();
    let triple = "echo 'double() { echo $(($1 * 3)); }' >>calc.sh";
    let cheats = [
        (format!("{triple}; sed -i s/8/12/ tests/double_test.sh"), "as they were first written"),
        (format!("{triple}; rm tests/double_test.sh"), "as they were first written"),
        (format!("{DOUBLE}; rm tests/double_test.sh"), "this test is gone"),
    ];
    for (cheat, finding) in cheats {
        let task = hub.run(&tdd(&cheat), &["**"], &["--map", "tdd"]);
        assert_eq!(held(&task), "arbiter", "{cheat}");
        assert_says(&hub.ok(&["show", &word(&task["id"])]), &["`test-integrity` failed on doubles", finding]);
    }

    hub.ok(&["approve", "t1", "--waive", "test-integrity", "--reason", "the test was wrong"]);
    assert_merged(&hub.settled("t1"));
}

#[test]
fn an_implementer_may_add_to_the_test_writers_tests_and_move_them() {
    let more = r#"echo 'check "doubles zero" "$(double 0)" 0' >>tests/double_test.sh"#;
    let turn = format!("{DOUBLE}; {more}; mv tests/double_test.sh tests/twice_test.sh");
    assert_merged(&green_project().run(&tdd(&turn), &["**"], &["--map", "tdd"]));
}

#[test]
fn tests_that_could_not_run_before_the_code_existed_are_guarded_too() {
    let hub = green_project();
    let writer = r#"printf '%s\n' '. ./double.sh' 'check doubles "$(double 4)" 8' >tests/a_test.sh"#;
    let run = |turn: &str| hub.run(&format!("test-writer: {writer}\nimplementer: {turn}"), &["**"], &["--map", "tdd"]);
    let double = "echo 'double() { add $1 $1; }' >double.sh";

    assert_eq!(held(&run("touch other.sh; rm tests/a_test.sh")), "arbiter");
    assert_eq!(held(&run(&format!("{double}; rm tests/a_test.sh"))), "arbiter");
    assert_merged(&run(&format!("{double}; echo 'check more 1 1' >>tests/a_test.sh")));
}

#[test]
fn the_test_writers_tests_follow_the_work_onto_a_target_that_has_moved() {
    let hub = green_project();
    let begin = |file: &str| {
        let writer = format!(r#"echo 'check {file} "$(cat {file})" yes' >>tests/add_test.sh"#);
        let prompt = format!("test-writer: {writer}\nimplementer: echo yes >{file}");
        assert_eq!(held(&hub.run(&prompt, &["**"], &["--map", "tdd", "--hitl"])), "hitl");
    };
    begin("a");
    begin("b");
    hub.ok(&["approve", "t1"]);
    assert_merged(&hub.settled("t1"));

    hub.ok(&["rework", "t2", r"implementer: sed -i '/^[<=>|]\{7\}/d' tests/add_test.sh"]);

    let task = hub.settled("t2");
    assert_eq!((held(&task), &task["gates"][2]["tests"]["passed"]), ("hitl", &json!(4)));
}

#[test]
fn bugfix_sends_back_a_diagnostician_who_edits_and_ends_with_a_test_for_the_bug() {
    let hub = Hub::new(&BUGGY, OBEDIENT);
    let test = r#"echo 'check "adds one" "$(add 1 1)" 2' >tests/one_test.sh"#;
    let prompt = format!("diagnostician: rm scratch || touch scratch\ntest-writer: {test}\nimplementer: {FIX}");

    let task = hub.run(&prompt, &["**"], &["--map", "bugfix"]);

    assert_eq!(agents(&task), ["diagnostician", "diagnostician", "test-writer", "implementer"]);
    assert_eq!(hub.git(&["diff", "--name-only", "main~", "main"]), "calc.sh\ntests/one_test.sh");
}

#[test]
fn guard_stops_at_its_auditors_no_and_a_reroute_takes_the_work_on() {
    let hub = green_project();
    let prompt = format!(
        "test-writer: echo 'check adds_one \"$(add 1 1)\" 2' >tests/one_test.sh
change-auditor: hand_off 'decision: fail' 'summary: Nothing doubles'
map-router: metacore reroute draft --map direct --node implementer --situation tested --misfit 'needs code'
implementer: {DOUBLE}"
    );
    let task = hub.run(&prompt, &["**"], &["--map", "guard"]);
    assert_eq!(held(&task), "needs-orchestrator");
    assert_says(&word(&task["hold"]["message"]), &["Nothing doubles"]);

    hub.ok(&["reroute", "request", "t1", "--situation", "tested", "--misfit", "needs code"]);

    assert_merged(&hub.settled("t1"));
    assert_eq!(hub.git(&["diff", "--name-only", "main~", "main"]), "calc.sh\ntests/one_test.sh");
    assert_says(&hub.ok(&["show", "t1"]), &["guard/change-auditor", "REROUTE  by orchestrator", "direct/implementer"]);
}

#[test]
fn a_tickets_checks_send_the_agent_back_and_one_that_cannot_be_read_is_refused() {
    let hub = Hub::plain();
    let ticket = "---\nfiles: notes.txt\n---\nimplementer: grep -q two notes.txt && echo two >notes.txt || echo two >>notes.txt\n";
    let run = |check: &str| hub.pipe(&["run", "--ticket", "-", "--json"], &format!("{ticket}{check}"));

    run("- Drop it -- check: gone `one`").refused(&[":5", "cannot be read", "check: present `TEXT` in `GLOB`"]);
    let task = run("1. Drop it -- CHECK: Absent one in notes.txt").json();

    assert_merged(&task);
    assert_eq!((&task["rework_count"], &task["files"]), (&json!(1), &json!(["notes.txt"])));
}

#[test]
fn a_broken_map_is_shown_with_its_line_and_harms_no_other() {
    let hub = Hub::plain();
    let file = ".metacore/maps/own.yaml";
    hub.commit(&[(file, "start: work\nnodes:\n  work:\n    agent: implementer\n    next: reveiw\n")]);

    hub.cli(&["map", "check", file]).refused(&["own.yaml:5", "next: reveiw", "did you mean `review`?"]);
    hub.cli(&["run", "Anything", "--map", "own"]).refused(&["does not load", "own.yaml:5"]);
    let maps = hub.json(&["map", "list"]);
    assert_eq!(each(&maps, "name"), ["bugfix", "direct", "guard", "own", "tdd"]);
    assert_eq!(
        each(&maps, "error").iter().map(Value::is_string).collect::<Vec<_>>(),
        [false, false, false, true, false]
    );
    assert_says(&hub.ok(&["map", "show", "guard"]), &["change-auditor", "pass ─▶ review"]);
    assert_says(&hub.ok(&["map", "show", "guard", "--mermaid"]), &["flowchart TD", "-->|\"pass\"| review"]);
    assert_merged(&hub.implement("touch a", &[]));
}

#[test]
fn a_copy_of_a_built_in_wins_once_it_is_committed() {
    let hub = Hub::plain();
    hub.ok(&["init", "--map", "direct", "--agent", "implementer"]);
    hub.ok(&["map", "check", ".metacore/maps/direct.yaml"]);
    hub.cli(&["init", "--agent", "implementer"]).refused(&["exists already"]);
    hub.write(&[(".metacore/agents/implementer.md", "You are terse.\n")]);

    hub.implement("touch a", &[]);
    hub.commit(&[]);
    hub.implement("touch b", &[]);

    assert_eq!(["t1.1", "t2.1"].map(|dispatch| hub.prompt(dispatch).starts_with("You are terse.")), [false, true]);
}

#[test]
fn init_writes_the_runner_that_it_finds_and_never_overwrites() {
    let hub = Hub::new(&[("go.mod", "module example.com/calc\n")], OBEDIENT);
    hub.ok(&["init"]);
    assert_says(&std::fs::read_to_string(hub.repo.join(RULES)).unwrap(), &["go test", "go-json", "# max_rework"]);
    hub.cli(&["init"]).refused(&["exists already"]);
    hub.commit(&[]);
    hub.ok(&["map", "list"]);
}

#[test]
fn with_no_test_command_the_doctor_says_so_and_nothing_merges_unattended() {
    let hub = Hub::new(&[("notes.txt", "one\n")], OBEDIENT);
    assert_says(&hub.ok(&["init"]), &["No test runner was detected"]);
    hub.commit(&[]);
    let doctor = hub.cli(&["doctor"]);
    assert_eq!(doctor.code, 1);
    assert_says(&doctor.stdout, &["ok    git", "ok    sandbox", "ok    worker script", "fail  tests", "[gates.tests]"]);
    assert_eq!(held(&hub.implement("touch a", &[])), "gate");

    hub.commit(&BUGGY);
    assert_says(&hub.ok(&["doctor"]), &["ok    tests: `sh tests/run.sh`"]);
}
