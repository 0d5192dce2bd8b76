//! What an ordinary day's work runs into.

use serde_json::json;

use crate::steps::{OBEDIENT, RULES, assert_says, each, word};
use crate::support::{Hub, assert_merged, held};

#[test]
fn a_test_that_fails_once_by_chance_costs_one_rework_at_most() {
    for (turn, reworks) in [("touch a", 1), ("touch a; metacore gate; true", 0)] {
        let hub = Hub::new(&[("notes.txt", "one\n")], OBEDIENT);
        let fails_once = format!("! mkdir {}/failed", hub.out.display());
        hub.commit(&[(RULES, &format!("[gates.tests]\nrun = '{fails_once}'\n"))]);

        let task = hub.implement(turn, &[]);

        assert_merged(&task);
        assert_eq!(task["rework_count"], reworks);
        assert_eq!(task["gates"][2]["flaky"], json!(["exit status"]));
    }
}

#[test]
fn wait_alone_follows_all_open_work_and_ends_when_the_rest_is_behind_a_hold() {
    let hub = Hub::plain();
    assert_says(&hub.ok(&["wait"]), &["No task is under way"]);
    hub.implement("touch a", &[]);
    hub.begin("touch b", &["--hitl"]);
    hub.begin("touch c", &["--after", "t1", "--after", "t2"]);
    hub.begin("touch d", &["--after", "t3"]);

    let waited = hub.cli(&["wait", "--json"]);

    assert_eq!(waited.code, 3);
    assert_eq!(each(&waited.json(), "state"), ["HUMAN_REQUIRED", "DISPATCHED", "DISPATCHED"]);
    crate::support::until(|| hub.task("t3")["waiting"] == "t2 to merge");
    hub.ok(&["approve", "t2"]);
    hub.ok(&["wait"]);
    assert_eq!(hub.merged_tasks(), ["t1", "t2", "t3", "t4"]);
}

#[test]
fn a_slip_in_the_scope_is_pointed_out_and_its_hold_offers_a_new_scope() {
    let hub = Hub::plain();
    let run = hub.cli(&["run", "implementer: echo two >notes.txt", "--files", "ntoes.txt", "--files", "new.txt"]);

    assert_says(&run.stderr, &["`ntoes.txt` does not exist yet; if you meant `notes.txt`"]);
    assert!(!run.stderr.contains("`new.txt`"), "{run:#?}");
    assert_says(&run.stdout, &[r#"metacore rework t1 "INSTRUCTIONS" --files"#]);
}

#[test]
fn a_story_gives_the_first_failure_in_full_and_a_line_to_each_other() {
    let suite = r#"echo ok fine; for f in bad*; do test ! -e $f || printf 'not ok %s\n# it broke\n# trace of %s\n' $f $f; done"#;
    let rules = "[gates.tests]\nrun = 'sh suite'\nreport = 'tap'\n[policy]\nmax_rework = 0\n";
    let hub = Hub::new(&[(RULES, rules), ("suite", suite)], OBEDIENT);
    hub.implement("touch bad1 bad2", &[]);

    let story = hub.ok(&["show", "t1"]);

    assert_says(&story, &["trace of bad1", "bad2: # it broke", "metacore logs t1 --gates"]);
    assert!(!story.contains("trace of bad2"), "{story}");
}

#[test]
fn a_test_command_that_cannot_start_is_reported_as_the_tests_gate() {
    let hub = Hub::new(&[(RULES, "[gates.tests]\nrun = './suite'\nreport = 'tap'\n"), ("suite", "")], OBEDIENT);
    let task = hub.implement("touch a", &[]);

    let cause = word(&task["hold"]["cause"]);
    assert_eq!(held(&task), "gate-error");
    assert!(cause.starts_with("`tests` cannot run on the base") && !cause.contains("[sandbox]"), "{cause}");
}
