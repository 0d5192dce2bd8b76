//! The hub gives turns to real servers, and to a fake of Jules.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use super::{buggy_project, python};
use crate::fakes::add_with;
use crate::fakes::jules::{Jules, KEY};
use crate::support::{Hub, assert_merged, finish, held, text};
use crate::{installed, script};

struct Agent {
    process: Child,
    port: u16,
}

impl Agent {
    fn start(hub: &Hub, kit: &str, arguments: &[&str]) -> Self {
        let process = python(hub, "agent.py", kit, arguments).stdout(Stdio::piped()).spawn().unwrap();
        let (mut agent, mut line) = (Self { process, port: 0 }, String::new());
        BufReader::new(agent.process.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        agent.port = line.trim().parse().expect("the agent starts");
        agent
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

fn use_agent_at(hub: &Hub, port: u16, kit: &str) {
    hub.configure(&format!("[workers.w]\nkind = \"a2a\"\nurl = \"http://127.0.0.1:{port}\"\nadk = {}\n", kit == "adk"));
}

#[track_caller]
fn assert_merged_after_a_rework(hub: &Hub, task: &Value) {
    assert_merged(task);
    assert_eq!(task["rework_count"], 1);
    assert_eq!(hub.git(&["show", "main:calc.sh"]), "add() { echo $(($1 + $2)); }");
}

#[test]
#[ignore = "needs google-adk"]
fn an_adk_agent_takes_a_task_through_a_rework_to_a_merge() {
    let hub = buggy_project();
    let agent = Agent::start(&hub, "adk", &["streamed"]);
    use_agent_at(&hub, agent.port, "adk");

    let task = hub.run("Fix add", &["calc.sh"], &[]);

    assert_merged_after_a_rework(&hub, &task);
    assert_eq!(task["path"][1]["summary"], "Edited add");
}

fn a_server_asks_reworks_and_merges(kit: &str) {
    for manner in ["streamed", "polled"] {
        let hub = buggy_project();
        let agent = Agent::start(&hub, kit, &[manner]);
        use_agent_at(&hub, agent.port, kit);
        let card = hub.json(&["a2a", "card", &format!("http://127.0.0.1:{}", agent.port)]);
        assert!(card["supportedInterfaces"][0]["protocolVersion"].as_str().unwrap().starts_with(kit), "{card:#}");

        for _ in ["t1", "t2"] {
            let asked = hub.run("Fix add. Ask first", &["calc.sh"], &[]);
            assert!(asked["hold"]["message"].as_str().unwrap().contains("May I?"), "{asked:#}");
        }
        assert_eq!(hub.cli(&["rework", "t1", "You may"]).code, 0);
        assert_eq!(hub.cli(&["cancel", "t2"]).code, 0);

        assert_merged_after_a_rework(&hub, &hub.json(&["wait", "t1", "t2"])[0]);
        let log = hub.cli(&["logs", "t2"]).stdout;
        assert!(log.contains("dispatch t2.1 was withdrawn from"), "{log}");
    }
}

#[test]
#[ignore = "needs a2a-sdk 1.x"]
fn a_server_of_1_0_takes_a_task_through_a_question_and_a_rework_to_a_merge() {
    a_server_asks_reworks_and_merges("1.0");
}

#[test]
#[ignore = "needs a2a-sdk 0.3"]
fn a_server_of_0_3_takes_a_task_through_a_question_and_a_rework_to_a_merge() {
    a_server_asks_reworks_and_merges("0.3");
}

#[test]
#[ignore = "needs a2a-sdk 0.3"]
fn a_server_of_0_3_confirms_the_extension_that_it_knows_by_its_echo_and_no_other() {
    let hub = buggy_project();
    let agent = Agent::start(&hub, "0.3", &["streamed"]);
    let run_with = |uri: &str| {
        let url = format!("http://127.0.0.1:{}", agent.port);
        hub.configure(&format!("[workers.w]\nkind = \"a2a\"\nurl = {url:?}\nextensions = [{uri:?}]\n"));
        hub.run("Fix add", &["calc.sh"], &[])
    };
    assert_eq!(held(&run_with("urn:example:unknown")), "worker-error");
    assert_merged_after_a_rework(&hub, &run_with("urn:example:known"));
}

/// Passes everything on to `port`, but for the header that asks for extensions.
fn strip_the_header(proxy: &TcpListener, port: u16) {
    for mut client in proxy.incoming().flatten() {
        let mut server = TcpStream::connect(("127.0.0.1", port)).unwrap();
        let (mut replies, mut back) = (server.try_clone().unwrap(), client.try_clone().unwrap());
        std::thread::spawn(move || std::io::copy(&mut replies, &mut back).and_then(|_| back.shutdown(Shutdown::Both)));
        std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = client.read(&mut buffer) {
                let lines = buffer[..length].split_inclusive(|byte| *byte == b'\n');
                _ = server.write_all(
                    &lines.filter(|line| !line.starts_with(b"a2a-extensions:")).collect::<Vec<_>>().concat(),
                );
            }
        });
    }
}

#[test]
#[ignore = "needs google-adk"]
fn behind_a_proxy_that_strips_the_header_the_adk_worker_is_stopped() {
    let (hub, proxy) = (buggy_project(), TcpListener::bind("127.0.0.1:0").unwrap());
    let public = proxy.local_addr().unwrap().port();
    let agent = Agent::start(&hub, "adk", &["streamed", &public.to_string()]);
    let port = agent.port;
    std::thread::spawn(move || strip_the_header(&proxy, port));
    use_agent_at(&hub, public, "adk");

    let task = hub.run("Fix add", &["calc.sh"], &[]);

    assert_eq!((held(&task), &task["commit"]), ("worker-error", &Value::Null));
    let message = task["hold"]["message"].as_str().unwrap();
    assert!(message.contains("A proxy may have stripped the `A2A-Extensions` header"), "{message}");
}

#[test]
#[ignore = "needs @google/jules-sdk"]
fn the_jules_worker_merges_through_a_fake_that_the_official_sdk_accepts() {
    let (mut hub, jules) = (buggy_project(), Jules::start());
    hub.env.extend([("JULES_API_KEY".into(), KEY.into()), ("JULES_HOME".into(), text(&hub.out))]);
    let base = hub.git(&["rev-parse", "main"]);
    let sdk = text(&installed("jules/node_modules/@google/jules-sdk/dist/index.mjs"));
    let node = hub.command("node", &[&text(&script("remote/jules.mjs")), &sdk, &jules.base_url()]);

    let official = std::thread::spawn(|| finish(node, ""));
    jules.hears(":sendMessage", 1);
    jules.session(1).returns(&base, &add_with('+'));
    let seen = official.join().unwrap().json();

    let activities =
        ["planGenerated", "planApproved", "userMessaged", "progressUpdated", "agentMessaged", "sessionCompleted"];
    let patches = [json!({"unidiffPatch": add_with('+'), "baseCommitId": base})];
    assert_eq!(
        seen,
        json!({"state": "completed", "activities": activities, "patches": patches, "titles": ["From the SDK"]})
    );

    hub.configure(&(jules.worker() + "repos = { repo = \"acme/calc\" }\n"));
    hub.run("Fix add", &["calc.sh"], &["--detach"]);
    jules.session(2).works().returns(&base, &add_with('*'));
    jules.hears(":sendMessage", 2);
    jules.session(2).returns(&base, &add_with('+'));

    assert_merged_after_a_rework(&hub, &hub.json(&["wait", "t1"])[0]);
    for field in ["sourceContext", "requirePlanApproval", "automationMode"] {
        assert_eq!(jules.session(2).field(field), jules.session(1).field(field), "the hub asks as the SDK does");
    }
}
