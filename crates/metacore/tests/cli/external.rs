//! Workers and arbiters that the hub does not run.

use std::path::Path;

use serde_json::{Value, json};

use crate::steps::{OBEDIENT, adding, assert_says, each, patch_ready, word};
use crate::support::{BUGGY, Hub, assert_merged, held};

/// Commits a file on a new branch, and returns the commit.
fn commit_on(hub: &Hub, branch: &str, file: &str) -> String {
    hub.git(&["switch", "--quiet", "--create", branch]);
    let commit = hub.commit(&[(file, "new\n")]);
    hub.git(&["switch", "--quiet", "main"]);
    commit
}

#[test]
fn a_patch_comes_as_a_branch_a_commit_or_a_diff() {
    let hub = Hub::plain();
    let tasks = [&["--branch", "mine"][..], &[], &[]].map(|flags| hub.external_task(flags));
    hub.event(patch_ready(&tasks[0], json!({}))).refused(&["no branch `mine`"]);
    hub.event(patch_ready(&tasks[1], json!({"commit": "0123456"}))).refused(&["`0123456`"]);
    hub.event(patch_ready(&tasks[2], json!({"diff": "no diff"}))).refused(&["does not apply"]);
    assert_eq!(each(&hub.json(&["list"]), "state"), ["DISPATCHED"; 3]);

    let (own, other) = (commit_on(&hub, "mine", "a"), commit_on(&hub, "other", "b"));
    for (task, work) in tasks.iter().zip([json!({}), json!({"commit": other}), json!({"diff": adding("c", "new")})]) {
        hub.event(patch_ready(task, work)).accepted();
        assert_merged(&hub.settled(task));
    }

    assert_eq!(hub.git(&["diff", "--name-only", "main~3", "main"]), "a\nb\nc");
    assert_eq!(hub.git(&["rev-parse", "mine"]), own);
    hub.event(patch_ready(&tasks[0], json!({}))).refused(&["is MERGED"]);
}

#[test]
fn an_orchestrator_takes_each_turn_with_next_gate_and_handoff() {
    let hub = Hub::new(&BUGGY, OBEDIENT);
    let task = hub.external_task(&[]);
    let token = hub.token("orchestrator");
    let next = || hub.with_token(&token, &["next", &task, "--json"], "").json();
    let dispatch = next()["dispatch"].take();
    assert_eq!(next()["dispatch"], dispatch);
    let [id, workspace, own_token] = ["id", "workspace", "token"].map(|field| word(&dispatch[field]));

    let red = hub.with_token(&own_token, &["gate", &id], "");
    assert_eq!(red.code, 1);
    assert_says(&red.stdout, &["fail  tests", "- adds"]);
    std::fs::write(Path::new(&workspace).join("calc.sh"), "add() { echo $(($1 + $2)); }\n").unwrap();
    hub.with_token(&own_token, &["gate", &id], "").accepted();

    hub.with_token(&own_token, &["handoff", &id], "decison: done").refused(&["did you mean `decision`?"]);
    hub.with_token(&own_token, &["handoff", &id], "decision: perhaps").accepted();
    assert_eq!(hub.task(&task)["dispatch"], id);
    let again = next()["dispatch"].take();
    assert_says(&word(&again["prompt"]), &["`perhaps` is not a decision here", "`done`"]);

    hub.with_token(&own_token, &["handoff", &word(&again["id"])], "").refused(&["which is over"]);
    hub.with_token(&token, &["handoff", &word(&again["id"])], "summary: Fixed").accepted();
    assert_eq!(next()["dispatch"], Value::Null);
    assert_merged(&hub.settled(&task));
}

#[test]
fn a_verdict_counts_only_for_the_patch_that_it_names() {
    let hub = Hub::plain();
    hub.operate("[arbiter]\nkind = \"external\"\n");
    let (task, arbiter) = (hub.external_task(&[]), hub.client("arbiter"));
    let offer = |line| {
        hub.event(patch_ready(&task, json!({"diff": adding("a", line)}))).accepted();
        hub.task(&task)["commit"].take()
    };
    let judge = |verdict: &str, commit: &Value| {
        let mut event = json!({"type": "arbiter_verdict", "task_id": task, "verdict": verdict, "confidence": 0.9});
        (event["commit"], event["rework_instructions"]) = (commit.clone(), json!("Say second"));
        arbiter.call("POST /v1/events", event).0
    };

    let first = offer("first");
    assert_eq!(judge("REWORK", &Value::Null), 200);
    hub.until_state(&task, "IN_PROGRESS");
    let second = offer("second");

    assert_eq!([judge("APPROVE", &first), judge("APPROVE", &Value::Null), judge("APPROVE", &second)], [409, 409, 200]);
    assert_eq!(hub.settled(&task)["rework_count"], 1);
    assert_eq!(hub.git(&["show", "main:a"]), "second");
}

#[test]
fn an_outside_worker_is_watched_for_stalls_only_once_it_has_started() {
    let hub = Hub::with_rules("[watchdog]\nstall = \"100ms\"\n");
    let (silent, started) = (hub.external_task(&[]), hub.external_task(&[]));
    hub.ok(&["next", &silent]);

    hub.event(json!({"type": "worker_started", "task_id": started})).accepted();

    let stalled = hub.settled(&started);
    assert_eq!((held(&stalled), &stalled["nudges"]), ("stalled", &json!(2)));
    let silent = hub.task(&silent);
    assert_eq!((&silent["state"], &silent["nudges"]), (&json!("IN_PROGRESS"), &json!(0)));
}

#[test]
fn a_worker_that_gives_up_fails_its_task_and_its_files_are_kept() {
    let hub = Hub::plain();
    let task = hub.external_task(&["--branch", "half"]);
    let workspace = word(&hub.json(&["next", &task])["dispatch"]["workspace"]);
    std::fs::write(Path::new(&workspace).join("a"), "half\n").unwrap();

    hub.event(json!({"type": "worker_failed", "task_id": task, "reason": "out of ideas"})).accepted();

    let task = hub.settled(&task);
    assert_eq!((&task["state"], &task["reason"]), (&json!("FAILED"), &json!("out of ideas")));
    assert_eq!(hub.git(&["show", "half:a"]), "half");
}
