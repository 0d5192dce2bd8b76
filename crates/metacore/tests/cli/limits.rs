//! Everything is bounded, and a retry grants the allowance again.

use serde_json::json;

use crate::steps::{RULES, adding, assert_says, patch_ready, word};
use crate::support::{Hub, NO_OP_GATE, assert_merged, held};

#[test]
fn a_task_says_that_it_waits_for_a_free_agent() {
    let hub = Hub::plain();
    hub.operate("[limits]\nagents = 1\n");
    hub.begin(r#"echo >"$OUT/began"; await go; touch a"#, &[]);
    hub.until_noted("began");
    let second = hub.begin("touch b", &[]);

    hub.until_waiting_for(&second, "a free agent");
    assert_says(&hub.ok(&["list"]), &["waiting for a free agent"]);

    hub.allow("go");
    assert_merged(&hub.settled(&second));
}

#[test]
fn no_agent_starts_on_a_full_disk() {
    let hub = Hub::plain();
    hub.operate("[limits]\nfree_disk = \"1000PB\"\n");
    let task = hub.implement("touch a", &[]);
    assert_eq!(held(&task), "budget");
    assert_says(&word(&task["hold"]["message"]), &["`free_disk`", "metacore prune"]);
    assert!(!hub.out.join("prompt.t1.1").exists());

    hub.operate("");
    hub.ok(&["retry", "t1"]);
    assert_merged(&hub.settled("t1"));
}

#[test]
fn an_agent_that_goes_round_in_circles_is_held_at_its_visits() {
    let hub = Hub::with_rules("[limits]\nnode_visits = 2\n");
    let task = hub.implement("echo turn >>turns; [ $(wc -l <turns) -gt 3 ] || hand_off 'decision: perhaps'", &[]);
    assert_eq!(held(&task), "budget");
    assert_says(&word(&task["hold"]["message"]), &["`node_visits`"]);

    hub.ok(&["retry", "t1"]);

    assert_merged(&hub.settled("t1"));
}

#[test]
fn a_verdict_that_never_comes_ends_at_the_deadline() {
    let hub = Hub::with_rules("[watchdog]\ndeadline = \"200ms\"\n");
    hub.operate("[arbiter]\nkind = \"external\"\n");
    let task = hub.external_task(&[]);
    hub.event(patch_ready(&task, json!({"diff": adding("a", "new")}))).accepted();

    let task = hub.settled(&task);

    assert_eq!(held(&task), "budget");
    assert_says(&word(&task["hold"]["message"]), &["No verdict", "`deadline`"]);
}

#[test]
fn a_transcript_keeps_to_its_size() {
    let hub = Hub::plain();
    hub.operate("[limits]\nlog_size = \"64KB\"\n");
    assert_merged(&hub.implement("yes 'on and on' | head -n 100000; touch a", &[]));
    assert!((1_000..100_000).contains(&hub.ok(&["logs", "t1"]).len()));
}

#[test]
fn a_silent_agent_is_nudged_twice_and_then_stopped_until_a_retry() {
    let hub = Hub::with_rules("[watchdog]\nstall = \"500ms\"\n");
    let task = hub.implement(r#"test -e "$OUT/go" || exec sleep 600; touch a"#, &[]);
    assert_eq!(held(&task), "stalled");
    assert!(task["nudges"].as_u64() >= Some(2));
    assert_says(&hub.ok(&["logs", "t1"]), &["Continue with the task", "Find out what is holding you up"]);

    hub.allow("go");
    hub.commit(&[(RULES, NO_OP_GATE)]);
    hub.ok(&["retry", "t1"]);

    assert_merged(&hub.settled("t1"));
}
