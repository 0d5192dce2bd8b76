//! `metacore mcp`, spoken to in raw JSON-RPC.

use std::io::{BufRead, BufReader, Lines, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::steps::{assert_says, each, parse, word};
use crate::support::{Hub, PROGRAM, held};

struct Session {
    server: Child,
    replies: Lines<BufReader<ChildStdout>>,
}

impl Session {
    fn open(hub: &Hub, token: Option<&str>) -> Self {
        let mut command = hub.command(PROGRAM, &["mcp"]);
        command.envs(token.map(|token| ("METACORE_TOKEN", token))).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = command.spawn().unwrap();
        let mut session = Self { replies: BufReader::new(server.stdout.take().unwrap()).lines(), server };
        let client = json!({"name": "test", "version": "1"});
        session.ask("initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}));
        session.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}).to_string());
        session
    }

    fn send(&mut self, line: &str) {
        writeln!(self.server.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(&json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string());
        self.replies.by_ref().map(|line| parse(&line.unwrap())).find(|reply| reply["id"] == 1).unwrap()
    }

    fn tools(&mut self) -> Vec<Value> {
        each(&self.ask("tools/list", json!({}))["result"]["tools"], "name")
    }

    /// The tool's result, or the words of its refusal.
    fn call(&mut self, tool: &str, arguments: Value) -> Result<Value, String> {
        let mut result = self.ask("tools/call", json!({"name": tool, "arguments": arguments}))["result"].take();
        if result["isError"] == true {
            Err(word(&result["content"][0]["text"]))
        } else {
            Ok(result["structuredContent"].take())
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // Waiting closes its input, which is how a client ends it.
        self.server.wait().unwrap();
    }
}

#[test]
fn an_orchestrator_drives_a_task_to_review_and_cannot_approve_it() {
    let hub = Hub::plain();
    let mut mcp = Session::open(&hub, None);
    let request = json!({"prompt": "Add a", "files": ["a"], "worker": "external", "hitl": true});
    assert_says(&mcp.call("submit", request.clone()).unwrap_err(), &["only an operator", "metacore repo add"]);
    hub.ok(&["repo", "add", "own", "."]);

    let task = json!({"task_id": mcp.call("submit", request).unwrap()["id"]});
    let dispatch = mcp.call("next", task.clone()).unwrap()["dispatch"].take();
    std::fs::write(Path::new(&word(&dispatch["workspace"])).join("a"), "new\n").unwrap();
    assert_eq!(mcp.call("gate", json!({"dispatch": dispatch["id"]})).unwrap()["passed"], true);
    mcp.call("handoff", json!({"dispatch": dispatch["id"], "summary": "Added"})).unwrap();
    mcp.call("next", task.clone()).unwrap();
    hub.settled("t1");

    assert_eq!(held(&mcp.call("show", task.clone()).unwrap()), "hitl");
    assert_says(
        &mcp.call("rework", json!({"task_id": "t1", "instructions": "Again"})).unwrap_err(),
        &["only an operator"],
    );
    assert!(mcp.ask("tools/call", json!({"name": "approve", "arguments": task}))["error"].is_object());
    mcp.call("cancel", task).unwrap();
    let listed = mcp.call("list", json!({})).unwrap()["tasks"].take();
    assert_eq!((each(&listed, "state"), listed[0].get("gates")), (vec![json!("CANCELLED")], None));
}

#[test]
fn a_workers_token_gives_the_workers_tools_alone() {
    let hub = Hub::plain();
    let task = hub.external_task(&[]);
    let token = word(&hub.json(&["next", &task])["dispatch"]["token"]);
    let mut mcp = Session::open(&hub, Some(&token));
    mcp.send("this is not JSON");

    assert_eq!(mcp.tools(), ["gate", "handoff", "reroute_draft"]);
    assert_says(&mcp.call("list", json!({})).unwrap_err(), &["the token's role is `worker`"]);
    mcp.call("handoff", json!({"decision": "blocked", "summary": "No access"})).unwrap();
    assert_eq!(held(&hub.json(&["next", &task])), "needs-orchestrator");
}

#[test]
fn an_operators_token_gives_no_more_than_an_orchestrators_on_stdio_or_over_http() {
    let hub = Hub::plain();
    hub.ok(&["repo", "add", "own", "."]);
    let untested = json!({"repo": "own", "prompt": "Add a", "files": ["a"], "require_tests": false});
    let token = hub.token("operator");
    assert_says(
        &Session::open(&hub, Some(&token)).call("submit", untested.clone()).unwrap_err(),
        &["only an operator"],
    );

    let call =
        json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "submit", "arguments": untested}});
    let client =
        hub.stranger().with("Content-Type: application/json").with("Accept: application/json, text/event-stream");
    assert_eq!(client.call("POST /mcp", &call).0, 401);
    let reply = client.with_token(&token).open("POST /mcp", &call.to_string()).1;
    assert_says(&std::io::read_to_string(reply).unwrap(), &["only an operator"]);
}

#[test]
fn a_long_gate_shows_progress_and_can_be_asked_for_again_once_its_call_is_cancelled() {
    let hub = Hub::plain();
    let gate = format!("until [ -e {:?} ]; do sleep 0.02; done", hub.out.join("done"));
    hub.commit(&[(".metacore/config.toml", &format!("[gates.tests]\nrun = '{gate}'\n"))]);
    hub.allow("done");
    let dispatch = hub.json(&["next", &hub.external_task(&[])])["dispatch"].take();
    std::fs::write(Path::new(&word(&dispatch["workspace"])).join("a"), "new\n").unwrap();
    std::fs::remove_file(hub.out.join("done")).unwrap();
    let mut mcp = Session::open(&hub, None);
    let arguments = json!({"dispatch": dispatch["id"]});

    let call = json!({"name": "gate", "arguments": arguments, "_meta": {"progressToken": "mine"}});
    mcp.send(&json!({"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": call}).to_string());
    let heard = parse(&mcp.replies.next().unwrap().unwrap());
    assert_eq!(
        (&heard["method"], &heard["params"]["progressToken"]),
        (&json!("notifications/progress"), &json!("mine"))
    );

    mcp.send(&json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7}}).to_string());
    mcp.tools();
    hub.allow("done");
    assert_eq!(mcp.call("gate", arguments).unwrap()["passed"], true);
}

#[test]
fn each_version_with_a_handshake_is_answered_in_kind_and_a_client_may_leave_before_it() {
    let hub = Hub::plain();
    for version in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let params =
            json!({"protocolVersion": version, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
        let hello = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params});
        assert_eq!(hub.pipe(&["mcp"], &format!("{hello}\n")).json()["result"]["protocolVersion"], version);
    }
    hub.cli(&["mcp"]).accepted();
}
