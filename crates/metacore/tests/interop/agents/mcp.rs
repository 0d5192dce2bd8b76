//! The official MCP client as an orchestrator.

use serde_json::json;

use crate::support::{BUGGY, FIX, Hub, PROGRAM, assert_merged, finish, held, text};
use crate::{installed, script};

/// `transport` is the arguments that tell mcp_client.py how to connect.
fn drive_a_task_to_review(hub: &Hub, transport: &[&str]) {
    let (python, client) = (text(&installed("mcp/bin/python")), text(&script("mcp_client.py")));
    let job = json!({"task": {"repo": "calc", "prompt": "Fix add", "files": ["calc.sh"], "worker": "external", "hitl": true}, "work": FIX});

    let seen = finish(hub.command(&python, &[&[client.as_str()], transport].concat()), &job.to_string()).json();

    let tools =
        ["cancel", "gate", "handoff", "list", "next", "reroute_draft", "reroute_request", "rework", "show", "submit"];
    assert_eq!(seen["tools"], json!(tools));
    assert_eq!(seen["gates"], json!([false, true]));
    assert!(seen["approve"].as_str().unwrap().contains("there is no tool `approve`"));
    let id = seen["id"].as_str().unwrap();
    assert_eq!(held(&hub.json(&["wait", id])[0]), "hitl");
    assert_eq!(hub.cli(&["approve", id]).code, 0);
    assert_merged(&hub.json(&["wait", id])[0]);
}

fn hub() -> Hub {
    let hub = Hub::empty();
    hub.commit(&BUGGY);
    assert_eq!(hub.cli(&["repo", "add", "calc", &text(&hub.repo)]).code, 0);
    hub
}

#[test]
#[ignore = "needs the MCP SDK"]
fn over_stdio_a_task_reaches_review_and_no_tool_approves() {
    drive_a_task_to_review(&hub(), &["stdio", PROGRAM]);
}

#[test]
#[ignore = "needs the MCP SDK"]
fn over_http_a_task_reaches_review_and_no_tool_approves() {
    let hub = hub();
    let token = hub.json(&["token", "create", "--role", "orchestrator"]);
    let url = format!("{}/mcp", hub.json(&["status"])["url"].as_str().unwrap());
    drive_a_task_to_review(&hub, &["http", &url, token["token"].as_str().unwrap()]);
}
