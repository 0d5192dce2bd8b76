//! What an operator does with a task once it runs, is held or has merged.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::json;

use crate::steps::{OBEDIENT, RULES, assert_says, each, install, is_running, pid, word};
use crate::support::{BUGGY, Done, FIX, Hub, NO_OP_GATE, PROGRAM, assert_merged, held};

#[test]
fn a_cancel_ends_the_agent_and_keeps_its_work_as_a_branch_that_outlives_a_prune() {
    let hub = Hub::plain();
    let task = hub.begin(r#"echo half >a; echo $$ >"$OUT/agent"; await never"#, &["--branch", "half"]);
    let agent = pid(&hub.until_noted("agent"));

    assert_says(&hub.ok(&["cancel", &task]), &["CANCELLED", "on the branch half"]);

    assert!(!is_running(agent));
    hub.cli(&["cancel", &task]).refused(&["is CANCELLED"]);
    hub.ok(&["prune"]);
    assert_eq!(hub.git(&["show", "half:a"]), "half");
    assert_says(&hub.ok(&["diff", &task]), &["+half"]);
}

#[test]
fn a_prune_removes_idle_checkouts_and_none_that_is_in_use() {
    let hub = Hub::plain();
    let running = hub.begin(r#"echo kept >a; echo >"$OUT/began"; await go"#, &[]);
    hub.until_noted("began");
    hub.implement("touch b", &[]);

    assert!(hub.json(&["prune"])["checkouts"].as_u64() > Some(0));

    hub.allow("go");
    assert_merged(&hub.settled(&running));
    assert_eq!(hub.git(&["show", "main:a"]), "kept");
}

#[test]
fn a_branch_of_the_users_is_never_overwritten() {
    let hub = Hub::plain();
    hub.git(&["branch", "mine"]);
    let task = hub.implement("touch a", &["--hitl", "--branch", "mine"]);
    assert_eq!(hub.git(&["rev-parse", "mine"]), hub.git(&["rev-parse", "main"]));
    assert_eq!(hub.git(&["diff", "--name-only", "main", &word(&task["offered"])]), "a");
}

#[test]
fn a_set_up_that_cannot_run_pays_no_agent_and_a_retry_takes_the_mended_rules() {
    let hub = Hub::new(&BUGGY, OBEDIENT);
    hub.commit(&[(RULES, &format!("setup = \"echo no mirror; exit 1\"\n{}", BUGGY[0].1))]);
    let task = hub.implement(FIX, &[]);
    assert_eq!((held(&task), &task["path"]), ("gate-error", &json!(null)));
    assert_says(&word(&task["hold"]["message"]), &["no mirror", "metacore retry t1"]);

    hub.commit(&BUGGY);
    hub.ok(&["retry", "t1"]);

    assert_merged(&hub.settled("t1"));
}

#[test]
fn a_test_that_the_target_fails_too_is_listed_as_known_and_retried_with_no_further_turn() {
    let hub = Hub::new(&BUGGY, OBEDIENT);
    assert_eq!(held(&hub.implement("echo RATE=2 >billing.sh", &[])), "base-red");

    hub.commit(&[(RULES, &format!("{}known_failures = [\"adds\"]\n", BUGGY[0].1))]);
    hub.ok(&["retry", "t1"]);

    let task = hub.settled("t1");
    assert_merged(&task);
    assert_eq!(each(&task["path"], "dispatch"), ["t1.1", "t1.2"]);
}

#[test]
fn a_crashed_agent_is_retried_with_its_files() {
    let hub = Hub::plain();
    let task = hub.implement("test -e a || { touch a; echo out of memory >&2; exit 3; }", &[]);
    assert_eq!(held(&task), "worker-error");
    assert_says(&word(&task["hold"]["message"]), &["out of memory"]);

    hub.ok(&["retry", "t1"]);

    assert_merged(&hub.settled("t1"));
}

#[test]
fn an_operators_rework_widens_the_scope_and_voids_the_commit_that_was_looked_at() {
    let hub = Hub::with_rules("[policy]\nmax_rework = 1\nhitl = true\n");
    let first = hub.run("implementer: touch a b", &["a"], &[]);
    assert_eq!(held(&first), "rework-limit");
    hub.cli(&["approve", "t1"]).refused(&["--waive scope"]);
    hub.cli(&["approve", "t1", "--waive", "scope"]).refused(&["reason"]);

    hub.ok(&["rework", "t1", "implementer: echo better >b", "--files", "a", "--files", "b"]);

    let second = hub.settled("t1");
    assert_eq!((held(&second), &second["rework_count"]), ("hitl", &json!(0)));
    hub.cli(&["approve", "t1", "--commit", &word(&first["commit"])]).refused(&["not the task's patch"]);
    hub.ok(&["approve", "t1", "--commit", &word(&second["commit"])[..10]]);
    assert_merged(&hub.settled("t1"));
}

#[test]
fn a_task_waits_for_those_before_it_and_is_held_if_one_ends_unmerged() {
    let hub = Hub::plain();
    let (first, doomed) = (hub.begin("await go; echo first >a", &[]), hub.external_task(&[]));
    let (second, orphan) = (hub.begin("cp a b", &["--after", &first]), hub.begin("touch c", &["--after", &doomed]));
    let waiting = hub.task(&second);
    assert_eq!((&waiting["state"], &waiting["waiting"]), (&json!("DISPATCHED"), &json!("t1 to merge")));
    hub.ok(&["stop"]);

    hub.allow("go");
    hub.ok(&["cancel", &doomed]);

    assert_merged(&hub.settled(&second));
    assert_eq!(held(&hub.settled(&orphan)), "dependency");
    hub.ok(&["rework", &orphan, "Go on without it"]);
    assert_merged(&hub.settled(&orphan));
}

#[test]
fn a_revert_undoes_a_merge_and_its_tests_with_no_agent() {
    let hub = Hub::new(&BUGGY, OBEDIENT);
    hub.implement(FIX, &[]);
    let before = hub.git(&["rev-parse", "main^{tree}"]);
    hub.implement(
        r#"echo RATE=2 >billing.sh; echo 'check rate_test "$(cat billing.sh)" RATE=2' >tests/rate_test.sh"#,
        &[],
    );

    assert_merged(&hub.json(&["revert", "t2"]));

    assert_eq!(hub.git(&["rev-parse", "main^{tree}"]), before);
    assert!(!hub.out.join("prompt.t3.1").exists());
    assert_eq!(held(&hub.json(&["revert", "t2"])), "no-change");
    hub.cli(&["revert", "t4"]).refused(&["cannot be reverted"]);
}

#[test]
fn a_revert_that_conflicts_goes_to_an_agent_and_one_that_is_red_does_not_merge() {
    let agent = "if grep -q '<<<<<<<' notes.txt; then echo resolved >notes.txt; else echo two >notes.txt; touch a; fi";
    let hub = Hub::new(&[(RULES, NO_OP_GATE), ("notes.txt", "one\n")], agent);
    hub.run("Count on", &["**"], &[]);
    let rules = "[gates.tests]\nrun = \"test -e a\"\n[policy]\nmax_rework = 0\n";
    hub.commit(&[("notes.txt", "three\n"), (RULES, rules)]);

    let revert = hub.json(&["revert", "t1"]);

    assert_says(&hub.prompt("t2.1"), &["Conflicts to resolve", "`notes.txt`"]);
    assert_eq!(held(&revert), "rework-limit");
    assert_eq!(hub.git(&["show", &format!("{}:notes.txt", word(&revert["offered"]))]), "resolved");
}

#[test]
fn the_users_own_edit_holds_a_merge_only_while_it_is_in_the_way() {
    let hub = Hub::plain();
    hub.write(&[("notes.txt", "mine\n")]);
    let task = hub.implement("echo two >notes.txt", &[]);
    assert_eq!(held(&task), "checkout");
    assert_says(&word(&task["hold"]["message"]), &["notes.txt"]);
    hub.ok(&["stop"]);

    hub.git(&["stash", "--quiet"]);

    hub.until_state("t1", "MERGED");
    assert_eq!(std::fs::read_to_string(hub.repo.join("notes.txt")).unwrap(), "two\n");
}

#[test]
fn the_transcript_is_followed_as_it_is_written_until_the_task_ends() {
    let hub = Hub::plain();
    let task = hub.begin("echo thinking; await go; echo finished; touch a", &[]);
    let mut logs = hub.command(PROGRAM, &["logs", &task, "--follow"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(logs.stdout.take().unwrap()).lines().map(Result::unwrap);

    assert!(lines.any(|line| line == "thinking"));
    hub.allow("go");

    assert_eq!(lines.collect::<Vec<_>>(), ["finished"]);
    Done::from(logs).accepted();
    assert_merged(&hub.task(&task));
}

#[test]
fn a_retry_takes_the_path_of_a_shell_in_the_tasks_repository_and_of_no_other() {
    let (mut hub, mut elsewhere) = (Hub::plain(), Hub::plain());
    hub.configure("[workers.own]\nkind = \"command\"\nrun = [\"own-agent\"]\n");
    install(&hub.out.join("own-agent"), "touch a");
    assert_says(&word(&hub.run("Add a", &["a"], &[])["hold"]["message"]), &["`own-agent` was not found", "PATH"]);
    *hub.env.get_mut("PATH").unwrap() += &format!(":{}", hub.out.display());
    elsewhere.env = hub.env.clone();

    elsewhere.ok(&["retry", "t1"]);
    assert_eq!(held(&hub.settled("t1")), "worker-error");

    hub.ok(&["retry", "t1"]);
    assert_merged(&hub.settled("t1"));
}
