//! The hub as an A2A agent.

use std::io::{BufRead, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::steps::{assert_says, each, parse, word};
use crate::support::{Hub, text};
use crate::web::Client;

/// A caller in one version of the protocol.
struct Caller {
    client: Client,
    is_legacy: bool,
}

fn hub() -> Hub {
    let hub = Hub::plain();
    hub.operate(&format!("[repos.calc]\nsource = {:?}\n[a2a]\nfiles = [\"a*\"]\n", text(&hub.repo)));
    hub
}

fn callers(hub: &Hub, role: &str) -> [Caller; 2] {
    let client = hub.client(role);
    [Caller { client: client.with("A2A-Version: 1.0"), is_legacy: false }, Caller { client, is_legacy: true }]
}

impl Caller {
    /// `methods` are the names in 1.0 and in 0.3.
    fn request(&self, methods: &str, params: &Value) -> String {
        let method = methods.split(' ').cycle().nth(self.is_legacy.into());
        json!({"jsonrpc": "2.0", "id": 7, "method": method, "params": params}).to_string()
    }

    #[track_caller]
    fn call(&self, methods: &str, params: &Value) -> Value {
        let (status, reply) = self.client.call("POST /a2a", self.request(methods, params));
        assert_eq!((status, &reply["id"]), (200, &json!(7)), "{reply}");
        reply
    }

    #[track_caller]
    fn code(&self, methods: &str, params: &Value) -> Value {
        self.call(methods, params)["error"]["code"].take()
    }

    fn message(&self, words: &str, more: Value) -> Value {
        let role = if self.is_legacy { "user" } else { "ROLE_USER" };
        let mut message = json!({"messageId": "m1", "role": role, "parts": [{"kind": "text", "text": words}]});
        message.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        json!({"message": message})
    }

    #[track_caller]
    fn send(&self, params: &Value) -> Value {
        let mut reply = self.call("SendMessage message/send", params);
        assert!(reply["error"].is_null(), "{reply}");
        if self.is_legacy { reply["result"].take() } else { reply["result"]["task"].take() }
    }

    fn begin(&self, words: &str, more: Value) -> Value {
        let mut params = self.message(words, more);
        params["configuration"] =
            if self.is_legacy { json!({"blocking": false}) } else { json!({"returnImmediately": true}) };
        self.send(&params)
    }

    /// Each event as its kind in 0.3, and its body.
    fn stream(&self, methods: &str, params: &Value) -> impl Iterator<Item = (String, Value)> {
        let lines = self.client.open("POST /a2a", &self.request(methods, params)).1.lines();
        lines.filter_map(|line| Some(parse(line.unwrap().strip_prefix("data: ")?)["result"].take())).map(|event| {
            let (key, body) = event.as_object().unwrap().iter().next().unwrap();
            if self.is_legacy {
                (word(&event["kind"]), event)
            } else {
                (key.replace("Update", "-update"), body.clone())
            }
        })
    }

    #[track_caller]
    fn assert_state(&self, task: &Value, state: &str) {
        let current = format!("TASK_STATE_{}", state.to_uppercase().replace('-', "_"));
        assert_eq!(task["status"]["state"], if self.is_legacy { state } else { &current }, "{task:#}");
    }
}

#[test]
fn the_card_is_public_offers_both_versions_and_the_endpoint_needs_an_orchestrator() {
    let hub = hub();
    let arbiter = hub.client("arbiter");
    let url = word(&hub.json(&["status"])["url"]);

    let card = hub.json(&["a2a", "card", &url]);
    assert_eq!(each(&card["supportedInterfaces"], "protocolVersion"), ["1.0", "0.3"]);
    assert_eq!(hub.stranger().call("GET /.well-known/agent-card.json", "").1["url"], format!("{url}/a2a"));
    assert_eq!((hub.stranger().call("POST /a2a", "{}").0, arbiter.call("POST /a2a", "{}").0), (401, 403));
}

#[test]
fn the_card_names_the_address_by_which_its_reader_knows_the_hub() {
    let hub = Hub::empty();
    let card_under = |host: &str| {
        hub.ok(&["list"]);
        let mut stream = TcpStream::connect(word(&hub.json(&["status"])["url"]).replace("http://", "")).unwrap();
        write!(stream, "GET /.well-known/agent-card.json HTTP/1.0\r\nHost: {host}\r\n\r\n").unwrap();
        parse(std::io::read_to_string(stream).unwrap().lines().last().unwrap())["url"].take()
    };
    assert_eq!(card_under("localhost:9"), "http://localhost:9/a2a");

    hub.ok(&["stop"]);
    let config = "listen = \"127.0.0.1:0\"\npublic_url = \"https://hub.example.com/\"\n";
    std::fs::write(hub.home.join("config.toml"), config).unwrap();
    assert_eq!(card_under("hub.example.com"), "https://hub.example.com/a2a");
}

#[test]
fn plain_text_merges_with_the_commit_as_its_artifact_and_a_repeat_makes_no_second_task() {
    let hub = hub();
    for (number, caller) in (1..).zip(callers(&hub, "orchestrator")) {
        let params = caller.message(&format!("implementer: touch a{number}"), json!({"contextId": "mine"}));
        let task = caller.send(&params);

        caller.assert_state(&task, "completed");
        assert_eq!(task["artifacts"][0]["parts"][1]["data"]["commit"], hub.git(&["rev-parse", "main"]));
        assert_eq!((&task["contextId"], task.get("kind").is_some()), (&json!("mine"), caller.is_legacy));
        assert_eq!(caller.send(&params)["id"], format!("t{number}"));
        assert_eq!(
            caller.call("GetTask tasks/get", &json!({"id": task["id"]}))["result"]["artifacts"],
            task["artifacts"]
        );
    }
    assert_eq!(hub.task("t1")["files"], json!(["a*"]));
}

#[test]
fn a_stream_opens_with_the_task_and_ends_with_the_artifact_and_the_last_status() {
    let hub = hub();
    for (number, caller) in (1..).zip(callers(&hub, "orchestrator")) {
        let params = caller.message(&format!("implementer: touch a{number}"), json!({}));
        let events: Vec<_> = caller.stream("SendStreamingMessage message/stream", &params).collect();

        let [(first, _), .., (before_last, _), (_, last)] = &events[..] else { panic!("{events:?}") };
        assert_eq!([first, before_last], ["task", "artifact-update"]);
        caller.assert_state(last, "completed");
        assert_eq!(last["final"].as_bool(), caller.is_legacy.then_some(true));
    }
}

#[test]
fn a_hold_is_input_required_and_a_message_answers_a_blocked_agent() {
    let hub = hub();
    for (number, caller) in (1..).zip(callers(&hub, "orchestrator")) {
        let task = caller.send(
            &caller
                .message(&format!("implementer: hand_off 'decision: blocked' 'summary: Which {number}?'"), json!({})),
        );
        caller.assert_state(&task, "input-required");
        assert_says(&word(&task["status"]["message"]["parts"][0]["text"]), &["needs-orchestrator", "Which"]);
        let answer = |context| {
            caller
                .message(&format!("implementer: touch a{number}"), json!({"taskId": task["id"], "contextId": context}))
        };

        assert_eq!(caller.code("SendMessage message/send", &answer(json!("another"))), -32602);
        caller.assert_state(&caller.send(&answer(task["contextId"].clone())), "completed");
    }
}

#[test]
fn with_no_scope_a_person_must_approve_no_message_can_and_a_subscriber_sees_the_merge() {
    let hub = hub();
    hub.operate(&format!("[repos.calc]\nsource = {:?}\n", text(&hub.repo)));
    for (number, caller) in (1..).zip(callers(&hub, "operator")) {
        let task = caller.send(
            &caller
                .message(&format!("implementer: touch b{number}"), json!({"metadata": {"metacore": {"hitl": false}}})),
        );
        assert_eq!(task["metadata"]["metacore"]["hold"]["kind"], "hitl");
        assert_eq!(
            caller.code("SendMessage message/send", &caller.message("approve", json!({"taskId": task["id"]}))),
            -32004
        );

        let named = json!({"id": task["id"]});
        let mut events = caller.stream("SubscribeToTask tasks/resubscribe", &named);
        caller.assert_state(&events.next().unwrap().1, "input-required");
        hub.ok(&["approve", &word(&task["id"])]);
        caller.assert_state(&events.last().unwrap().1, "completed");
    }
}

#[test]
fn a_ticket_or_a_data_part_overrides_the_settings_but_not_an_operators_fields() {
    let hub = hub();
    let [caller, _] = callers(&hub, "operator");
    let with = |data: Value| json!({"parts": [{"text": "Do it"}, {"data": data}]});

    caller.begin("\u{feff}---\r\nfiles: docs\r\nmap: tdd\r\n---\r\nDo it", json!({}));
    caller.begin("", with(json!({"files": ["src"], "worker": "external"})));

    assert_eq!(each(&hub.json(&["list"]), "files"), [json!(["docs"]), json!(["src"])]);
    assert_eq!((&hub.task("t1")["map"], &hub.task("t2")["worker"]), (&json!("tdd"), &json!("external")));
    assert_eq!(caller.code("SendMessage", &caller.message("", with(json!({"require_tests": false})))), -32004);
    assert_eq!(caller.code("SendMessage", &caller.message("", with(json!({"repo": "other"})))), -32602);
}

#[test]
fn tasks_are_listed_newest_first_in_pages_and_by_context_and_state() {
    let hub = hub();
    let [caller, _] = callers(&hub, "orchestrator");
    for (words, context) in [("one", "x"), ("two", "y"), ("three", "x")] {
        caller.begin(words, json!({"contextId": context, "metadata": {"metacore": {"worker": "external"}}}));
    }
    let list = |params: Value| caller.call("ListTasks", &params)["result"].take();
    let ids = |params| each(&list(params)["tasks"], "id");

    let first = list(json!({"pageSize": 2}));
    assert_eq!((each(&first["tasks"], "id"), &first["totalSize"]), (vec![json!("t3"), json!("t2")], &json!(3)));
    let second = list(json!({"pageSize": 2, "pageToken": first["nextPageToken"]}));
    assert_eq!((each(&second["tasks"], "id"), &second["nextPageToken"]), (vec![json!("t1")], &json!("")));
    assert_eq!(ids(json!({"contextId": "x"})), ["t3", "t1"]);
    caller.assert_state(&caller.call("CancelTask", &json!({"id": "t2"}))["result"], "canceled");
    assert_eq!(ids(json!({"status": "TASK_STATE_CANCELED"})), ["t2"]);
    assert!(ids(json!({"statusTimestampAfter": "2999-01-01T00:00:00Z"})).is_empty());
    for bad in [json!({"pageSize": 0}), json!({"pageSize": 101}), json!({"pageToken": "x"}), json!({"status": "x"})] {
        assert_eq!(caller.code("ListTasks", &bad), -32602, "{bad}");
    }
}

#[test]
fn each_fault_has_the_protocols_own_error() {
    let hub = hub();
    let (ended, [current, legacy]) = (hub.external_task(&[]), callers(&hub, "orchestrator"));
    hub.ok(&["cancel", &ended]);
    for caller in [&current, &legacy] {
        let file = json!({"parts": [{"kind": "file", "file": {"bytes": "eA=="}}]});
        for (methods, params, code) in [
            ("GetTask tasks/get", json!({"id": "t99"}), -32001),
            ("CancelTask tasks/cancel", json!({"id": "nonsense"}), -32001),
            ("SendMessage message/send", caller.message("More", json!({"taskId": "t99"})), -32001),
            ("CancelTask tasks/cancel", json!({"id": ended}), -32002),
            ("GetTaskPushNotificationConfig tasks/pushNotificationConfig/get", json!({}), -32003),
            ("SubscribeToTask tasks/resubscribe", json!({"id": ended}), -32004),
            ("SendMessage message/send", caller.message("More", json!({"taskId": ended})), -32004),
            ("SendMessage message/send", caller.message("", file), -32005),
            ("tasks/get GetTask", json!({"id": ended}), -32009),
            ("tasks/list", json!({}), -32601),
            ("GetTask tasks/get", json!({}), -32602),
            ("SendMessage message/send", caller.message(" ", json!({})), -32602),
        ] {
            assert_eq!(caller.code(methods, &params), code, "{methods} {params}");
        }
    }
    assert_eq!(current.call("GetTask", &json!({"id": "t99"}))["error"]["data"][0]["reason"], "TASK_NOT_FOUND");
    for (body, code) in [("{", -32700), ("[]", -32600), (r#"{"id": 1, "method": "tasks/get"}"#, -32600)] {
        assert_eq!(legacy.client.call("POST /a2a", body).1["error"]["code"], code, "{body}");
    }
    let get = current.request("GetTask", &json!({"id": ended}));
    assert_eq!(legacy.client.call("POST /a2a?A2A-Version=1.0", &get).1["result"]["id"], ended);
    assert_eq!(legacy.client.with("A2A-Version: 2.0").call("POST /a2a", &get).1["error"]["code"], -32009);
    assert_eq!(hub.json(&["list"]).as_array().unwrap().len(), 1);
}
