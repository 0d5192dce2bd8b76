//! Giving turns to Jules.

use axum::http::StatusCode;
use serde_json::json;

use crate::fakes::jules::{Jules, KEY, error};
use crate::fakes::{Twist, add_with, replacing};
use crate::steps::{RULES, adding, assert_says, word};
use crate::support::{Hub, TAP_GATE, assert_merged, until};

const CREATE: &str = "POST /v1alpha/sessions";

/// A checkout whose `origin` is on GitHub, and its tip. `keys` are further ones of the worker.
fn hub_and_jules(keys: &str) -> (Hub, Jules, String) {
    let jules = Jules::start();
    let mut hub = Hub::with_remote(&(jules.worker() + keys));
    hub.env.insert("JULES_API_KEY".into(), KEY.into());
    hub.git(&["remote", "add", "origin", "git@github.com:acme/calc.git"]);
    let base = hub.git(&["rev-parse", "main"]);
    (hub, jules, base)
}

fn message(jules: &Jules, number: usize) -> String {
    word(&jules.hears(":sendMessage", number).body["prompt"])
}

/// Returns once the hub has looked at the session's activities a few more times.
fn until_it_has_looked(jules: &Jules) {
    jules.hears("/activities", jules.heard("/activities").len() + 8);
}

#[test]
fn a_session_is_planned_reworked_and_merged_by_its_last_patch_with_no_pull_request() {
    let (hub, jules, base) = hub_and_jules("");
    jules.instead("/activities", error(StatusCode::NOT_FOUND, "NOT_FOUND"));
    let task = hub.ask_for_a_fix(&[]);
    let session = jules.session(1);
    assert_eq!(session.field("automationMode"), "AUTOMATION_MODE_UNSPECIFIED");
    assert_eq!(session.field("sourceContext")["githubRepoContext"]["startingBranch"], "main");

    session.works().patches(&base, &adding("scratch", "x"));
    session.returns(&base, &add_with('*'));
    assert_says(&message(&jules, 1), &["fail  tests"]);
    until_it_has_looked(&jules);
    assert_eq!(hub.task(&task)["dispatch"], "t1.2", "the first turn's completion does not end the second");
    session.returns(&base, &add_with('+'));

    let task = hub.settled(&task);
    assert_eq!((&task["state"], &task["rework_count"], jules.count()), (&json!("MERGED"), &json!(1), 1));
    assert_eq!(hub.git(&["diff", "--name-only", "main~", "main"]), "calc.sh");
    assert!(jules.heard("/activities").iter().any(|heard| heard.query.contains("pageToken")));
    assert_says(&hub.ok(&["logs", "t1"]), &["1. Mend add", "approved the plan", "https://jules.test/"]);
}

#[test]
fn activities_that_overflow_a_reply_are_read_in_smaller_pages() {
    let (hub, jules, base) = hub_and_jules("");
    jules.instead("/activities", " ".repeat(65 << 20));
    let task = hub.ask_for_a_fix(&[]);

    jules.session(1).works().returns(&base, &add_with('+'));

    assert_merged(&hub.settled(&task));
    assert_says(&jules.hears("/activities", 2).query, &["pageSize=3"]);
}

#[test]
fn a_patch_is_applied_to_the_base_that_it_states() {
    let (hub, jules, older) = hub_and_jules("");
    hub.git(&["mv", "billing.sh", "rates.sh"]);
    hub.commit(&[]);
    let task = hub.ask_for_a_fix(&[]);

    jules.session(1).works().returns(&older, &(add_with('+') + &replacing("billing.sh", "RATE=1", "RATE=2")));

    assert_merged(&hub.settled(&task));
    assert_eq!(hub.git(&["show", "main:rates.sh"]), "RATE=2");
}

#[test]
fn a_question_becomes_a_hold_and_its_answer_a_message() {
    let (hub, jules, base) = hub_and_jules("");
    let task = hub.ask_for_a_fix(&[]);
    let session = jules.session(1);
    session.works().patches(&base, &add_with('+'));
    session.becomes("AWAITING_USER_FEEDBACK", json!({"agentMessaged": {"agentMessage": "Is plus right?"}}));
    hub.assert_held(&task, "needs-orchestrator", &["Is plus right?", "metacore rework"]);

    hub.ok(&["rework", &task, "Plus is right"]);
    assert_says(&message(&jules, 1), &["Plus is right"]);
    until_it_has_looked(&jules);
    session.completes("Then it is done.");

    assert_merged(&hub.settled(&task));
}

#[test]
fn by_policy_a_plan_waits_for_a_person() {
    let (hub, jules, base) = hub_and_jules("approve_plans = false\n");
    let task = hub.ask_for_a_fix(&[]);
    hub.assert_held(&task, "needs-orchestrator", &["`approve`", "1. Mend add"]);

    hub.ok(&["rework", &task, "Plan a test too"]);
    assert_says(&message(&jules, 1), &["Plan a test too"]);
    let plan = json!({"planGenerated": {"plan": {"id": "p2", "steps": [{"title": "Test add"}]}}});
    jules.session(1).becomes("AWAITING_PLAN_APPROVAL", plan);
    hub.assert_held(&task, "needs-orchestrator", &["1. Test add"]);
    assert!(jules.heard(":approvePlan").is_empty());

    hub.ok(&["rework", &task, " Approve\n"]);
    jules.session(1).works().returns(&base, &add_with('+'));
    assert_merged(&hub.settled(&task));
}

#[test]
fn a_create_or_a_message_whose_reply_was_lost_is_found_and_not_repeated() {
    for twist in [|| Twist::LoseReply, || Twist::Hang] {
        let ((hub, jules, base), hangs) = (hub_and_jules(""), matches!(twist(), Twist::Hang));
        [CREATE, ":sendMessage"].into_iter().for_each(|call| jules.twist(call, twist()));
        let crash_at = |call| {
            jules.hears(call, 1);
            if hangs {
                hub.crash();
                hub.ok(&["list"]);
            }
        };
        let task = hub.ask_for_a_fix(&[]);
        crash_at(CREATE);
        jules.session(1).works().returns(&base, &add_with('*'));
        crash_at(":sendMessage");
        jules.session(1).returns(&base, &add_with('+'));

        assert_merged(&hub.settled(&task));
        assert_eq!((jules.count(), jules.heard(":sendMessage").len()), (1, 1));
    }
}

#[test]
fn a_completed_session_that_is_gone_gives_way_to_a_new_one_with_the_work_so_far() {
    let (hub, jules, base) = hub_and_jules("");
    jules.instead(":sendMessage", error(StatusCode::NOT_FOUND, "NOT_FOUND"));
    let task = hub.ask_for_a_fix(&[]);
    jules.session(1).works().returns(&base, &add_with('*'));

    assert_says(&word(&jules.session(2).field("prompt")), &["Apply it first", "+add() { echo $(($1 * $2)); }"]);
    jules.session(2).works().returns(&base, &add_with('+'));
    assert_merged(&hub.settled(&task));
}

#[test]
fn each_node_of_a_map_has_a_session_and_one_with_no_patch_leaves_the_work() {
    let (hub, jules, _) = hub_and_jules("");
    let base = hub.commit(&[("calc.sh", "add() { echo $(($1 + $2)); }\n")]);
    let task = hub.ask_for_a_fix(&["--map", "guard"]);
    jules.session(1).works().returns(&base, &adding("tests/one_test.sh", "check one $(add 1 1) 2"));

    assert_says(&word(&jules.session(2).field("prompt")), &["+check one"]);
    jules.session(2).works().completes("It holds. {\"decision\": \"pass\"}");

    assert_merged(&hub.settled(&task));
    assert_eq!(hub.git(&["diff", "--name-only", "main~", "main"]), "tests/one_test.sh");
}

#[test]
fn only_so_many_sessions_run_at_once_across_a_restart_and_a_429_is_waited_out() {
    let (hub, jules, base) = hub_and_jules("at_once = 1\n");
    jules.instead(CREATE, ([("retry-after", "1")], error(StatusCode::TOO_MANY_REQUESTS, "RESOURCE_EXHAUSTED")));
    jules.instead("/activities", error(StatusCode::SERVICE_UNAVAILABLE, "UNAVAILABLE"));
    let first = hub.ask_for_a_fix(&[]);
    jules.session(1).works();
    let second = hub.ask_for_a_fix(&[]);
    hub.ok(&["stop"]);

    hub.until_waiting_for(&second, "a place with `jules` (1 run at once)");
    until_it_has_looked(&jules);
    assert_eq!((jules.count(), jules.session(1).field("archived")), (1, json!(null)));
    jules.session(1).returns(&base, &add_with('+'));

    assert_merged(&hub.settled(&first));
    jules.session(2).works();
}

#[test]
fn its_stall_time_is_its_own_and_silence_gets_two_nudges_and_then_the_session_is_ended() {
    let (hub, jules, _) = hub_and_jules("");
    hub.commit(&[(RULES, &format!("{TAP_GATE}[watchdog]\nstall = \"20ms\"\n"))]);
    let patient = hub.ask_for_a_fix(&[]);
    jules.session(1).works();
    until_it_has_looked(&jules);
    assert_eq!(hub.task(&patient)["nudges"], 0);
    hub.ok(&["cancel", &patient]);
    until(|| jules.session(1).field("archived") == true);
    assert_says(&message(&jules, 1), &["Stop working"]);

    hub.configure(&(jules.worker() + "stall = \"1s\"\n"));
    hub.assert_held(&hub.ask_for_a_fix(&[]), "stalled", &[]);
    let sent: String = jules.heard(":sendMessage").iter().map(|heard| word(&heard.body["prompt"])).collect();
    assert_says(&sent, &["Continue with the task", "Find out what is holding you up"]);
    assert_eq!(jules.session(2).field("archived"), true);
}

#[test]
fn bad_patches_and_bad_endings_hold_the_task_with_their_cause() {
    let (hub, jules, base) = hub_and_jules("");
    let unknown = "0123456789012345678901234567890123456789";
    let patches = [
        (&*base, replacing("calc.sh", "other", "x"), "does not apply"),
        (&*base, adding("../outside", "x"), "../outside"),
        (unknown, add_with('+'), unknown),
    ];
    for (number, (base, diff, cause)) in (1..).zip(patches) {
        let task = hub.ask_for_a_fix(&[]);
        jules.session(number).works().returns(base, &diff);
        hub.assert_held(&task, "worker-error", &[cause]);
    }
    for (number, (state, cause)) in
        (4..).zip([("FAILED", "failed: No machine"), ("DREAMING", "unknown state, `DREAMING`")])
    {
        let task = hub.ask_for_a_fix(&[]);
        jules.session(number).works().patches(&base, &add_with('+'));
        jules.session(number).becomes(state, json!({"sessionFailed": {"reason": "No machine"}}));
        hub.assert_held(&task, "worker-error", &[cause]);
    }
    assert!(hub.merged_tasks().is_empty());
}

#[test]
fn a_missing_key_a_wrong_one_and_an_unknown_repository_each_say_what_to_do() {
    let (mut hub, jules, _) = hub_and_jules("");
    for (key, origin, cause) in [
        ("", "git@github.com:acme/calc.git", "JULES_API_KEY is not set"),
        ("another-dummy", "git@github.com:acme/calc.git", "401"),
        (KEY, "git@github.com:acme/other.git", "Jules GitHub app"),
        (KEY, "git@git.test:acme/calc.git", "repos = { \"repo\" = \"OWNER/NAME\" }"),
    ] {
        hub.env.insert("JULES_API_KEY".into(), key.into());
        hub.git(&["remote", "set-url", "origin", origin]);
        hub.assert_held(&hub.ask_for_a_fix(&[]), "worker-error", &[cause]);
        hub.ok(&["stop"]);
    }
    hub.configure(&(jules.worker() + "repos = { repo = \"acme/calc\" }\n"));
    hub.ok(&["retry", "t4"]);
    jules.session(1).works();
}
