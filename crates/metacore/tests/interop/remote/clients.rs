//! The official clients give tasks to the hub.

use serde_json::{Value, json};

use super::{buggy_project, python};
use crate::fakes::peer::{Manner, Peer};
use crate::support::{FIX, Hub, assert_merged, finish, text};

/// What the client saw of a task that it sent as plain text, and the commit that merged it.
fn submit(kit: &str, manner: &str) -> (Value, String) {
    let hub = buggy_project();
    let repo = format!("[repos.calc]\nsource = {:?}\n", text(&hub.repo));
    hub.configure(&format!("{}{repo}[a2a]\nrepo = \"calc\"\nfiles = [\"calc.sh\"]\n", hub.worker("script", FIX)));
    let (token, status) = (hub.json(&["token", "create", "--role", "orchestrator"]), hub.json(&["status"]));
    let arguments = [manner, status["url"].as_str().unwrap(), token["token"].as_str().unwrap(), "Fix add"];

    let seen = finish(python(&hub, "client.py", kit, &arguments), "").json();

    assert_merged(&hub.json(&["show", "t1"]));
    (seen, hub.git(&["rev-parse", "main"]))
}

#[test]
#[ignore = "needs a2a-sdk 1.x and 0.3"]
fn the_python_client_of_either_version_submits_a_task_and_sees_it_merge() {
    for (kit, completed) in [("1.0", "TASK_STATE_COMPLETED"), ("0.3", "completed")] {
        for manner in ["streamed", "polled"] {
            let (seen, commit) = submit(kit, manner);
            assert_eq!(seen["task"]["status"]["state"], completed, "{seen:#}");
            assert_eq!(seen["task"]["artifacts"][0]["parts"][1]["data"]["commit"], commit);
            assert_eq!(seen["events"].to_string().contains("artifact"), manner == "streamed");
            assert_eq!(
                (&seen["cancel"], seen.get("listed")),
                (&json!(-32002), (kit == "1.0").then_some(&json!(["t1"])))
            );
        }
    }
}

#[test]
#[ignore = "needs google-adk"]
fn adks_remote_agent_submits_a_task_and_sees_it_merge() {
    let (seen, commit) = submit("adk", "streamed");
    assert_eq!(seen["errors"], json!([]));
    assert_eq!(seen["said"], json!([format!("t1 is merged on main as {commit}.")]));
}

#[test]
#[ignore = "needs a2a-sdk 1.x and 0.3"]
fn the_python_clients_accept_the_scripted_peer_of_the_other_tests() {
    for (kit, legacy) in [("1.0", false), ("0.3", true)] {
        let (hub, peer) = (Hub::empty(), Peer::start(Manner { legacy, streams: true }));
        let client = python(&hub, "client.py", kit, &["streamed", &peer.url, "none", "Fix add"]);

        let official = std::thread::spawn(|| finish(client, ""));
        peer.turn(1).becomes("working", "Reading");
        peer.turn(1).returns("Done");
        let seen = official.join().unwrap().json();

        assert_eq!(seen["events"].as_array().unwrap().len(), 5, "{seen:#}");
        assert_eq!(
            (&seen["task"]["artifacts"][0]["parts"][1]["text"], &seen["cancel"]),
            (&json!("ne"), &json!(-32002))
        );
    }
}
