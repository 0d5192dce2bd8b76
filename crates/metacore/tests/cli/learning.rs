//! Model arbiters, labels, prompt canaries and plans.

use serde_json::{Value, json};

use crate::notifications::{heard, notify_by_command};
use crate::steps::{assert_says, each, word};
use crate::support::{Hub, assert_merged, held};
use crate::web::Server;

/// Gives the hub an OpenAI-style arbiter, which gives `answers` in turn and then keeps to the last.
pub fn model(hub: &Hub, answers: Vec<Value>, sections: &str) -> Server {
    let server = Server::start(move |earlier| {
        let message = json!({"content": answers[earlier.min(answers.len() - 1)].to_string()});
        let usage = json!({"prompt_tokens": 90, "completion_tokens": 10});
        (
            200,
            json!({"model": "judge-2027", "choices": [{"finish_reason": "stop", "message": message}], "usage": usage}),
        )
    });
    hub.operate(&format!(
        "[arbiter]\nkind = \"openai\"\nmodel = \"judge\"\nbase_url = \"{}/v1\"\n{sections}",
        server.url
    ));
    server
}

pub fn approval() -> Value {
    json!({"verdict": "APPROVE", "confidence": 0.97, "reasons": []})
}

fn proposal(key: &str, commands: &str, after: &[&str]) -> Value {
    json!({"key": key, "prompt": format!("implementer: {commands}"), "files": [key], "map": "direct", "after": after})
}

#[test]
fn a_models_rework_reaches_the_agent_and_its_tokens_count_against_the_day() {
    let hub = Hub::plain();
    let rework = json!({"verdict": "REWORK", "confidence": 0.9, "reasons": [], "rework_instructions": "implementer: echo good >a"});
    model(&hub, vec![rework, approval()], "[limits]\ndaily_tokens = 150\n");

    let task = hub.implement("echo poor >a", &[]);

    assert_eq!((&task["verdict"]["arbiter"], &task["tokens"]), (&json!("judge-2027"), &json!(200)));
    assert_eq!(hub.git(&["show", "main:a"]), "good");
    assert_eq!(held(&hub.implement("touch b", &[])), "budget");
    hub.ok(&["retry", "t2"]);
    assert_merged(&hub.settled("t2"));
}

#[test]
fn labels_come_from_decisions_reverts_and_the_operators_word() {
    let hub = Hub::plain();
    for file in ["a", "b"] {
        hub.implement(&format!("touch {file}"), &["--hitl"]);
    }
    hub.ok(&["approve", "t1"]);
    hub.ok(&["rework", "t2", "implementer: hand_off 'decision: blocked'"]);
    hub.implement("touch c", &[]);
    hub.implement("touch d", &[]);
    hub.ok(&["label", "t3", "bad"]);
    hub.ok(&["label", "t3", "good"]);
    hub.ok(&["revert", "t4"]);
    hub.cli(&["label", &hub.external_task(&[]), "good"]).refused(&["no approval"]);
    hub.ok(&["stop"]);

    assert_eq!(["t1", "t2", "t3", "t4"].map(|task| hub.task(task)["label"]["good"].take()), [true, false, true, false]);
    let report = hub.json(&["calibration"]);
    assert_eq!((&report["count"], &report["certified_threshold"]), (&json!(4), &Value::Null));
    let brier = (0.05_f64.powi(2) + 0.95_f64.powi(2)) / 2.0;
    assert!((report["brier"].as_f64().unwrap() - brier).abs() < 1e-6, "{report:#}");
    assert_says(&hub.ok(&["calibration"]), &["repo: rules", "Brier score"]);
}

#[test]
fn max_error_holds_every_approval_and_counts_down_until_labels_certify_it() {
    let hub = Hub::with_rules("[policy]\nmax_error = 0.5\n");
    let mut needed = Vec::<usize>::new();
    for number in 1..30 {
        let task = hub.implement(&format!("touch file{number}"), &[]);
        if task["state"] == "MERGED" {
            break;
        }
        assert_eq!(held(&task), "confidence");
        let message = word(&task["hold"]["message"]);
        needed.push(message.split(" more label").next().unwrap().rsplit(' ').next().unwrap().parse().unwrap());
        hub.ok(&["approve", &word(&task["id"])]);
    }
    assert!(needed.len() > 2);
    assert_eq!(needed, (1..=needed.len()).rev().collect::<Vec<_>>());
    assert!(hub.json(&["calibration", "--max-error", "0.5"])["certified_threshold"].is_number());
}

#[test]
fn a_file_of_labels_is_reported_with_no_daemon_and_a_bad_row_by_its_line() {
    let hub = Hub::plain();
    hub.write(&[("good.csv", "confidence,correct\n1,1\n0.5,0\n"), ("bad.csv", "confidence,correct\n1,1\nhigh,0\n")]);
    let report = hub.json(&["calibration", "--from", "good.csv"]);
    assert_eq!((&report["count"], &report["brier"]), (&json!(2), &json!(0.125)));
    hub.cli(&["calibration", "--from", "bad.csv"]).refused(&["bad.csv:3", "high"]);
    hub.cli(&["calibration", "--from", "/dev/null"]).refused(&["holds no labels"]);
    hub.cli(&["calibration", "--from", "good.csv", "--max-error", "5"]).refused(&["write 5% as 0.05"]);
    assert_eq!(hub.json(&["status"])["pid"], Value::Null);
}

#[test]
fn a_canary_is_compared_promoted_and_rolled_back_and_each_step_is_announced() {
    let hub = Hub::plain();
    notify_by_command(&hub, "");
    hub.write(&[("terse.md", "You are terse.\n")]);
    let is_terse = |file: &str| {
        let task = word(&hub.implement(&format!("touch {file}"), &[])["id"]);
        hub.prompt(&format!("{task}.1")).starts_with("You are terse.")
    };
    hub.cli(&["prompt", "promote", "implementer"]).refused(&["has no canary"]);
    hub.cli(&["prompt", "show", "implementor"]).refused(&["did you mean `implementer`?"]);

    let versions = hub.json(&["prompt", "canary", "implementer", "terse.md", "--percent", "99"]);
    assert!(is_terse("a"));
    let candidate = hub.json(&["prompt", "show", "implementer", &word(&versions[1]["version"])[..8]]);
    assert_eq!([&candidate["tasks"], &candidate["first_passes"]], [1, 1]);
    assert_says(&hub.ok(&["prompt", "diff", "implementer"]), &["-You are the implementer", "+You are terse."]);
    assert_says(&hub.ok(&["prompt", "list"]), &["canary on 99%", "test-writer"]);

    hub.ok(&["prompt", "promote", "implementer"]);
    assert!(is_terse("b"));
    hub.ok(&["prompt", "rollback", "implementer"]);
    assert!(!is_terse("c"));
    assert_eq!(each(&heard(&hub, 6), "event"), ["prompt", "merged"].repeat(3));
}

#[test]
fn a_plan_is_submitted_only_once_it_is_confirmed_and_runs_in_its_order() {
    let hub = Hub::plain();
    let plan = json!({"tasks": [proposal("b", "cp a b", &["a"]), proposal("a", "echo first >a", &[])]});
    let server = model(&hub, vec![plan, approval()], "");

    let unconfirmed = hub.pipe(&["plan", "Make a, then b", "--json"], "");
    assert_says(&server.heard()[0].body, &["Make a, then b", "notes.txt", "bugfix"]);
    assert_says(&unconfirmed.stderr, &["cp a b", "after a", "nothing was submitted"]);
    assert_eq!(hub.json(&["list"]), json!([]));

    hub.write(&[("plan.json", &unconfirmed.stdout)]);
    hub.pipe(&["plan", "--from", "plan.json"], "yes\n").accepted();
    assert_merged(&hub.settled("t2"));
    assert_eq!(hub.git(&["show", "main:b"]), "first");
}

#[test]
fn plans_count_against_the_day_whether_or_not_they_can_be_used() {
    let hub = Hub::plain();
    let answers = vec![json!({"tasks": [proposal("a", "touch a", &[])]}), json!("no plan")];
    let server = model(&hub, answers, "[limits]\ndaily_tokens = 250\n");

    hub.pipe(&["plan", "Make a"], "");
    hub.cli(&["plan", "Make a"]).refused(&["no usable plan"]);
    hub.ok(&["stop"]);

    hub.cli(&["plan", "Make a"]).refused(&["300 tokens", "`daily_tokens` is 250"]);
    assert_eq!(server.heard().len(), 3);
    assert_eq!(held(&hub.implement("touch b", &[])), "budget");
    hub.ok(&["audit", "verify"]);
}

#[test]
fn a_plan_that_cannot_run_submits_none_of_its_tasks() {
    let hub = Hub::plain();
    model(&hub, vec![json!({"tasks": [proposal("a", "true", &[]), proposal("b", "true", &["z"])]})], "");
    hub.cli(&["plan", "Make a, then b", "--yes"]).refused(&["task `b`", "`z`"]);
    assert_eq!(hub.json(&["list"]), json!([]));
}

#[test]
fn a_canary_that_does_worse_is_rolled_back_by_itself() {
    let hub = Hub::plain();
    hub.configure(&hub.worker("script", r#"grep -q 'Do nothing' "$PROMPT" || touch "$METACORE_TASK""#));
    hub.write(&[("idle.md", "Do nothing.\n")]);
    hub.ok(&["prompt", "canary", "implementer", "idle.md", "--percent", "50"]);
    let is_on_trial = || each(&hub.json(&["prompt", "list"]), "canary").iter().any(Value::is_object);

    for _ in (0..100).take_while(|_| is_on_trial()) {
        hub.run("Add a file", &["**"], &["--hitl"]);
    }

    assert!(!is_on_trial());
    assert!(hub.events().iter().any(|event| event["step"]["rolled_back"]["worse"] == true));
}
