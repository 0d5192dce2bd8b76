//! The merge queue, while the world changes around it.

use serde_json::json;

use crate::steps::{OBEDIENT, RULES, assert_says, each, word};
use crate::support::{BUGGY, FIX, Hub, assert_merged, held, until};

/// A paused queue with one task for each of `files`, in that order. The target has moved since they were approved,
/// and the suite, which notes the files of each tree in `$OUT/trees`, now ends with `suite`.
fn queue_of(files: &[&str], suite: &str) -> (Hub, Vec<String>) {
    let hub = Hub::with_rules("[policy]\nmax_rework = 0\n");
    hub.ok(&["queue", "pause"]);
    let ids = files.iter().map(|file| enqueue(&hub, &format!("echo new >{file}"))).collect();
    let run = format!("OUT='{}'; echo $(ls) >>\"$OUT/trees\"; {suite}", hub.out.display());
    hub.commit(&[(RULES, &format!("[gates.tests]\nrun = {}\n", json!(run)))]);
    (hub, ids)
}

fn enqueue(hub: &Hub, commands: &str) -> String {
    let task = hub.begin(commands, &[]);
    hub.until_state(&task, "MERGING");
    task
}

const SLOW: &str = r#"until [ -e "$OUT/go" ]; do sleep 0.02; done"#;

/// A batch of `a`, `b` and `c` whose suite is running, and ends at `go`.
fn batch_under_test() -> (Hub, Vec<String>) {
    let (hub, ids) = queue_of(&["a", "b", "c"], SLOW);
    hub.ok(&["queue", "resume"]);
    until(|| hub.noted("trees").contains("a b c"));
    (hub, ids)
}

/// Lets the suite end, and checks that `ids` are what merged, as a tree that was tested.
#[track_caller]
fn assert_merges(hub: &Hub, ids: &[&String]) {
    hub.allow("go");
    ids.iter().for_each(|id| assert_merged(&hub.settled(id)));
    assert_eq!(hub.merged_tasks().iter().collect::<Vec<_>>(), ids);
    let tree = hub.git(&["ls-tree", "--name-only", "main"]).replace('\n', " ").replace(".metacore ", "");
    assert!(hub.noted("trees").lines().any(|tested| tested == tree), "{tree} was never tested");
    assert_eq!(hub.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_paused_queue_shows_its_entries_tests_nothing_and_stays_paused_through_a_restart() {
    let (hub, ids) = queue_of(&["a", "b"], "true");
    hub.ok(&["stop"]);

    let queue = hub.json(&["queue"]);
    assert_eq!((&queue["paused"], each(&queue["entries"], "place")), (&json!(true), vec![json!(1), json!(2)]));
    assert_says(&hub.ok(&["queue"]), &["t1", "t2", "paused"]);
    assert_eq!(hub.noted("trees"), "");

    hub.ok(&["queue", "resume"]);
    assert_merges(&hub, &[&ids[0], &ids[1]]);
}

#[test]
fn a_flaky_test_is_run_again_recorded_and_blames_nobody() {
    let (hub, ids) = queue_of(&["a"], r#"test ! -e a || ! mkdir "$OUT/failed-once""#);
    hub.ok(&["queue", "resume"]);

    let task = hub.settled(&ids[0]);

    assert_merged(&task);
    assert!(each(&task["gates"], "flaky").iter().any(|flaky| flaky.is_array()), "{task:#}");
    assert_says(&hub.ok(&["show", &ids[0]]), &["flaky"]);
}

#[test]
fn a_red_target_blames_nobody_and_lets_its_fix_pass() {
    let hub = Hub::new(&BUGGY, OBEDIENT);
    hub.implement(FIX, &[]);
    hub.ok(&["queue", "pause"]);
    let innocent = enqueue(&hub, "touch a");
    hub.commit(&BUGGY);
    hub.ok(&["queue", "resume"]);
    hub.until_waiting_for(&innocent, "a fix to `main`");

    let fix = word(&hub.implement(FIX, &[])["id"]);

    assert_eq!(hub.settled(&innocent)["rework_count"], 0);
    assert_eq!(hub.merged_tasks()[1..], [fix, innocent]);
}

#[test]
fn the_next_batch_is_tested_early_and_not_again() {
    let (hub, mut ids) = queue_of(&["a"], &format!("test -e a || exit 0; {SLOW}"));
    hub.ok(&["queue", "resume"]);
    until(|| hub.noted("trees").contains("a notes.txt"));

    ids.push(enqueue(&hub, "echo new >b"));

    until(|| hub.noted("trees").contains("a b notes.txt"));
    assert_eq!(hub.merged_tasks().len(), 0);
    assert_merges(&hub, &[&ids[0], &ids[1]]);
    assert_eq!(hub.noted("trees").matches("a b notes.txt").count(), 1);
}

#[test]
fn a_task_that_is_cancelled_in_a_batch_stays_out_of_the_merge() {
    let (hub, ids) = batch_under_test();
    hub.ok(&["cancel", &ids[1]]);
    assert_merges(&hub, &[&ids[0], &ids[2]]);
}

#[test]
fn a_commit_made_during_a_batch_is_tested_with_it() {
    let (hub, ids) = batch_under_test();
    let theirs = hub.commit(&[("theirs", "new\n")]);
    assert_merges(&hub, &[&ids[0], &ids[1], &ids[2]]);
    assert_eq!(hub.git(&["rev-parse", "main~3"]), theirs);
}

#[test]
fn what_is_rewritten_out_of_the_target_during_a_batch_does_not_come_back() {
    let (hub, ids) = batch_under_test();
    hub.git(&["rm", "--quiet", "notes.txt"]);
    let rewritten = hub.git(&["commit-tree", "-m", "A new history", &hub.git(&["write-tree"])]);
    hub.git(&["reset", "--quiet", "--hard", &rewritten]);

    assert_merges(&hub, &[&ids[0], &ids[1], &ids[2]]);
    assert_eq!(hub.git(&["rev-list", "--count", "main"]), "4");
    assert!(!hub.repo.join("notes.txt").exists());
}

#[test]
fn a_batch_that_a_crash_interrupts_merges_once() {
    let (hub, ids) = batch_under_test();
    hub.crash();
    assert_merges(&hub, &[&ids[0], &ids[1], &ids[2]]);
}

#[test]
fn a_waiver_covers_its_own_failure_and_not_that_of_the_next_in_the_queue() {
    let hub = Hub::new(&BUGGY, OBEDIENT);
    hub.commit(&[(RULES, &format!("{}[policy]\nmax_rework = 0\n", BUGGY[0].1))]);
    hub.implement(FIX, &[]);
    hub.ok(&["queue", "pause"]);
    let waived = hub.implement("echo 'check later 1 2' >tests/later_test.sh", &[]);
    hub.ok(&["approve", "t2", "--waive", "tests", "--reason", "it is for later"]);
    let guilty = enqueue(&hub, "echo RATE=2 >billing.sh");
    hub.commit(&[("tests/rate_test.sh", "check rate \"$(cat billing.sh)\" RATE=1\n")]);

    hub.ok(&["queue", "resume"]);

    assert_merged(&hub.settled(&word(&waived["id"])));
    assert_eq!(held(&hub.settled(&guilty)), "rework-limit");
    assert_eq!(hub.git(&["show", "main:billing.sh"]), "RATE=1");
}

#[test]
fn the_queue_obeys_the_rules_that_the_target_has_now() {
    let (hub, ids) = queue_of(&["a"], "true");
    hub.commit(&[(RULES, "protected = [\"a\"]\n[gates.tests]\nrun = \"true\"\n")]);
    hub.ok(&["queue", "resume"]);
    assert_eq!(held(&hub.settled(&ids[0])), "gate");

    hub.ok(&["approve", &ids[0], "--waive", "protected", "--reason", "agreed"]);
    assert_merged(&hub.settled(&ids[0]));
}

#[test]
fn in_a_red_batch_the_guilty_entry_goes_back_and_the_others_merge_in_order() {
    let (hub, ids) = queue_of(&["a", "b", "c", "d"], "test ! -e b || test ! -e c");
    hub.ok(&["queue", "resume"]);

    let guilty = hub.settled(&ids[2]);

    assert_eq!(held(&guilty), "rework-limit");
    assert_says(&word(&guilty["hold"]["message"]), &["on the target's new tip"]);
    assert_merges(&hub, &[&ids[0], &ids[1], &ids[3]]);
}

#[test]
fn a_conflict_costs_no_rework_and_markers_that_are_left_do() {
    let hub = Hub::plain();
    hub.ok(&["queue", "pause"]);
    enqueue(&hub, "echo first >notes.txt");
    let turns = "case $METACORE_DISPATCH in *.1) echo second >notes.txt;; *.3) echo both >notes.txt;; esac";
    let second = enqueue(&hub, turns);

    hub.ok(&["queue", "resume"]);

    assert_eq!(hub.settled(&second)["rework_count"], 1);
    assert_says(&hub.prompt("t2.2"), &["Conflicts to resolve", "`notes.txt`"]);
    assert_eq!(hub.git(&["show", "main:notes.txt"]), "both");
}
