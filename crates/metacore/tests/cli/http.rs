//! The HTTP interface: roles, repeats, the feed and the dead letters.

use std::io::BufRead;

use serde_json::{Value, json};

use crate::steps::{adding, assert_says, each, parse, patch_ready, word};
use crate::support::{Hub, assert_merged, held};

fn new_task(branch: &str) -> Value {
    json!({"repo": "own", "branch": branch, "prompt": "Later", "files": ["a"], "worker": "external"})
}

fn hub_with_a_named_repo() -> Hub {
    let hub = Hub::plain();
    hub.ok(&["repo", "add", "own", "."]);
    hub
}

#[test]
fn every_route_needs_a_token_and_refuses_the_roles_that_it_does_not_name() {
    let hub = Hub::plain();
    let task = hub.external_task(&[]);
    let dispatch = hub.json(&["next", &task])["dispatch"].take();
    let stranger = hub.stranger();
    let (forger, worker) = (stranger.with_token("mct_t1.1_0000"), stranger.with_token(&word(&dispatch["token"])));
    let roles = [("worker", worker), ("arbiter", hub.client("arbiter")), ("orchestrator", hub.client("orchestrator"))];
    let (document, before) = (stranger.call("GET /v1/openapi.json", "").1, hub.events());

    let mut forbidden = 0;
    for (path, methods) in document["paths"].as_object().unwrap() {
        let own = if path.starts_with("/v1/dispatches") { word(&dispatch["id"]) } else { task.clone() };
        for (method, operation) in methods.as_object().unwrap() {
            // An event's type decides its role.
            let body =
                if path == "/v1/events" { json!({"type": "worker_started", "task_id": task}) } else { json!({}) };
            for id in [&own, "nonsense"] {
                let line = format!("{} {}", method.to_uppercase(), path.replace("{id}", id));
                assert_eq!([&stranger, &forger].map(|client| client.call(&line, &body).0), [401, 401], "{line}");
                for (role, client) in roles.iter().filter(|(role, _)| !word(&operation["description"]).contains(role)) {
                    assert_eq!(client.call(&line, &body).0, 403, "{line} as {role}");
                    forbidden += 1;
                }
            }
        }
    }
    assert!(forbidden > 100, "{forbidden}");
    assert_eq!(hub.events(), before);
}

#[test]
fn only_an_operator_approves_registers_a_path_or_lifts_the_tests() {
    let hub = Hub::plain();
    let orchestrator = hub.client("orchestrator");
    let submit = |field: &str, value: Value| {
        let mut task = new_task("later");
        task[field] = value;
        orchestrator.call("POST /v1/tasks", task)
    };
    assert_eq!(submit("repo", json!(hub.repo)).0, 403);
    hub.ok(&["repo", "add", "own", "."]);
    assert_eq!(submit("require_tests", json!(false)).0, 403);
    assert_eq!(submit("changes_tests", json!(["tests"])).0, 403);

    let task = word(&hub.implement("touch a", &["--hitl"])["id"]);
    let approval = json!({"type": "human_decision", "task_id": task, "decision": "APPROVE"});
    for client in [&orchestrator, &hub.client("arbiter")] {
        assert_eq!(client.call("POST /v1/events", &approval).0, 403);
    }
    let letter = word(each(&hub.json(&["dlq", "list"]), "id").last().unwrap());
    hub.cli(&["dlq", "replay", &letter]).refused(&["needs the role `operator`"]);
    assert_eq!(held(&hub.task(&task)), "hitl");

    let (status, accepted) = hub.client("operator").call("POST /v1/events", &approval);
    assert_eq!((status, accepted), (200, json!({"id": task, "state": "MERGING"})));
}

#[test]
fn a_token_that_is_set_never_falls_back_to_the_operators() {
    let hub = Hub::plain();
    let token = hub.token("orchestrator");
    hub.with_token(&token, &["list"], "").accepted();
    for command in [&["queue", "pause"][..], &["stop"], &["token", "create", "--role", "operator"], &["dlq", "list"]] {
        hub.with_token(&token, command, "").refused(&["`operator`"]);
    }
    hub.pipe(&["token", "revoke"], &token).accepted();
    for bad in [&token, "", "wrong", "two\nlines"] {
        hub.with_token(bad, &["list"], "").refused(&["METACORE_TOKEN"]);
    }
}

#[test]
fn a_workers_token_reaches_one_task_and_dies_with_its_dispatch() {
    let hub = Hub::plain();
    let other = hub.external_task(&[]);
    let task = hub.begin(r#"echo "$METACORE_TOKEN" >"$OUT/token"; await go; touch a"#, &["--hitl"]);
    let worker = hub.stranger().with_token(&hub.until_noted("token"));
    let send = |kind: &str, task: &str| worker.call("POST /v1/events", json!({"type": kind, "task_id": task})).0;

    assert_eq!([send("worker_activity", &task), send("cancel", &other)], [200, 403]);
    assert_eq!(worker.call(&format!("GET /v1/tasks/{other}"), "").0, 403);

    hub.allow("go");
    hub.settled(&task);
    assert_eq!([send("cancel", &task), send("worker_failed", &task)], [401, 401]);
    assert_eq!(held(&hub.task(&task)), "hitl");
}

#[test]
fn a_repeated_request_has_one_effect_even_at_once_or_after_a_crash() {
    let hub = hub_with_a_named_repo();
    let token = hub.token("operator");
    let keyed = |key: &str| hub.stranger().with_token(&token).with(&format!("Idempotency-Key: {key}"));
    let first = keyed("first");
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert_eq!(first.call("POST /v1/tasks", new_task("a")).1["id"], "t1"));
        }
    });
    let cancel = json!({"type": "cancel", "task_id": "t1"});
    assert_eq!(keyed("second").call("POST /v1/events", &cancel).0, 200);
    hub.crash();

    assert_eq!(each(&hub.json(&["list"]), "state"), ["CANCELLED"]);
    assert_eq!(keyed("first").call("POST /v1/tasks", new_task("a")).1["id"], "t1");
    assert_eq!(keyed("first").call("POST /v1/tasks", new_task("b")).0, 409);
    assert_eq!(keyed("second").call("POST /v1/events", &cancel).0, 200);
    assert_eq!(keyed("third").call("POST /v1/events", &cancel).0, 409);
}

#[test]
fn the_feed_gives_the_log_as_it_grows_and_resumes_where_it_was_left() {
    let hub = hub_with_a_named_repo();
    let client = hub.client("orchestrator");
    let rows = |feed: Box<dyn BufRead>| feed.lines().filter_map(|line| Some(parse(line.ok()?.strip_prefix("data: ")?)));
    let live = client.open("GET /v1/stream", "").1;
    client.call("POST /v1/tasks", new_task("a"));
    hub.ok(&["cancel", "t1"]);

    let log: Vec<Value> = hub.ok(&["audit", "export"]).lines().map(parse).collect();
    let resumed = client.with("Last-Event-ID: 2").open("GET /v1/stream", "").1;
    assert_eq!(rows(Box::new(resumed)).take(log.len() - 2).collect::<Vec<_>>(), log[2..]);

    let mut live = rows(Box::new(live));
    assert_eq!(live.by_ref().take(log.len()).collect::<Vec<_>>(), log);
    assert_eq!(client.call("GET /v1/tasks/t1", "").1, hub.task("t1"));
    hub.ok(&["stop"]);
    assert_eq!(live.next(), None);
}

#[test]
fn the_feed_refuses_a_place_beyond_the_log_and_ends_when_its_token_is_revoked() {
    let hub = hub_with_a_named_repo();
    let token = hub.token("orchestrator");
    let (client, entries) = (hub.stranger().with_token(&token), hub.events().len());
    let resume = |id: &str| client.with(&format!("Last-Event-ID: {id}")).open("GET /v1/stream", "");
    assert_eq!([&(entries + 1).to_string(), "first", ""].map(|id| resume(id).0), [409, 400, 200]);

    let (status, feed) = resume(&entries.to_string());
    hub.pipe(&["token", "revoke"], &token).accepted();
    hub.client("orchestrator").call("POST /v1/tasks", new_task("a"));

    assert_eq!(status, 200);
    assert!(!feed.lines().any(|line| line.unwrap().contains("submitted")));
}

#[test]
fn a_letter_that_came_too_early_survives_a_restart_and_is_replayed_once() {
    let hub = Hub::plain();
    let early = patch_ready("t1", json!({"diff": adding("a", "early")}));
    hub.event(early.clone()).refused(&["no task t1"]);
    hub.crash();
    let letter = hub.json(&["dlq", "list"])[0].take();
    assert_eq!(letter["event"], early);
    assert_says(&hub.ok(&["dlq", "list"]), &["an event from the operator", "no task t1"]);
    let replay = || hub.cli(&["dlq", "replay", &word(&letter["id"])]);

    replay().refused(&["no task t1"]);
    let task = hub.external_task(&[]);
    replay().accepted();

    assert_merged(&hub.settled(&task));
    assert_eq!(hub.json(&["dlq", "list"]), json!([]));
    replay().refused(&["no dead letter"]);
}

#[test]
fn a_wrong_path_method_or_size_is_answered_in_the_same_shape() {
    let hub = Hub::plain();
    let client = hub.client("operator");
    for (line, body, status, cause) in [
        ("GET /v1/taks", String::new(), 404, "openapi.json"),
        ("GET /v1/stop", String::new(), 405, "openapi.json"),
        ("GET /v1/tasks?state=ASLEEP", String::new(), 400, "ASLEEP"),
        ("POST /v1/tasks", "{}".to_owned(), 400, "prompt"),
        ("POST /v1/tasks", " ".repeat(17 << 20), 413, "16 MiB"),
    ] {
        let (answered, refusal) = client.call(line, body);
        assert_eq!((answered, refusal["error"].is_string()), (status, true), "{line}");
        assert_says(&refusal.to_string(), &[cause]);
    }
}
