//! Any node answers, over TLS too.

use serde_json::json;

use super::cluster::{Cluster, Process, assert_verified, settled, submit};
use super::storing::certify;
use super::{PLAIN, WRITE, assert_says};
use crate::support::{Hub, assert_merged, finish, held, text, until};

#[test]
#[ignore = "needs PostgreSQL"]
fn one_node_shows_and_approves_what_another_did() {
    let cluster = Cluster::new(&PLAIN);
    let (a, mut b) = (cluster.node("a", &format!("echo hello; {WRITE}")), cluster.node("b", "exit 1"));
    let task = submit(&a, "Write", &["--hitl"]);
    assert_eq!(held(&settled(&a, &task)), "hitl");
    Process::of(&b);

    b.env.insert(
        "METACORE_TOKEN".into(),
        a.json(&["token", "create", "--role", "operator"])["token"].as_str().unwrap().into(),
    );
    assert_eq!(b.json(&["show", &task])["runs_on"], a.json(&["status"])["node"]);
    assert_says(&b.cli(&["diff", &task]), 0, &["+by a"]);
    assert_says(&b.cli(&["logs", &task]), 0, &["hello"]);
    assert_says(&b.cli(&["approve", &task]), 0, &[]);

    assert_merged(&settled(&a, &task));
    until(|| cluster.git(&["for-each-ref", "refs/metacore"]).is_empty());
    assert_says(&cluster.node("c", "").cli(&["diff", &task]), 0, &["+by a"]);
    [a, b].iter().for_each(|node| assert_verified(node, 1));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_outside_worker_gets_its_workspace_on_the_node_that_it_asks() {
    let cluster = Cluster::new(&PLAIN);
    let nodes = ["a", "b"].map(|name| cluster.node(name, ""));
    nodes.iter().for_each(|node| _ = Process::of(node));
    for (asked, other) in [(&nodes[0], &nodes[1]), (&nodes[1], &nodes[0])] {
        let task = submit(other, "Write", &["--worker", "external"]);
        let dispatch = asked.json(&["next", &task])["dispatch"].clone();
        let (id, workspace) = (dispatch["id"].as_str().unwrap(), dispatch["workspace"].as_str().unwrap());
        assert!(workspace.starts_with(&text(&asked.home)), "{workspace}");
        std::fs::write(format!("{workspace}/{task}.txt"), "x\n").unwrap();

        assert_says(&other.cli(&["gate", id]), 1, &["workspace", "call the node there"]);
        assert_says(&asked.cli(&["gate", id]), 0, &[]);
        assert_says(&other.pipe(&["handoff", id], "summary: done"), 0, &[]);
        assert_eq!(other.json(&["next", &task])["dispatch"], json!(null));
        assert_merged(&settled(other, &task));
    }
}

#[test]
#[ignore = "needs openssl"]
fn the_hub_serves_tls_and_its_client_checks_the_certificate() {
    let (hub, mut caller) =
        (Hub::new(&PLAIN, r#"cat "$OUT/../server.pem" && ! cat "$OUT/../server.key" && echo x >a.txt"#), Hub::empty());
    let [authority, certificate, key] = certify(hub.root.path());
    let config = std::fs::read_to_string(hub.home.join("config.toml")).unwrap();
    std::fs::write(
        hub.home.join("config.toml"),
        format!("{config}[tls]\ncertificate = {certificate:?}\nkey = {key:?}\n"),
    )
    .unwrap();
    assert_merged(&hub.run("Write", &["a.txt"], &[]));
    let log = std::fs::read_to_string(hub.home.join("daemon.log")).unwrap();
    let url = log.split('"').find(|word| word.starts_with("https://")).unwrap();
    // One that never finishes its handshake keeps nobody else out.
    let _stalled = std::net::TcpStream::connect(url.trim_start_matches("https://")).unwrap();
    let token = hub.json(&["token", "create", "--role", "orchestrator"])["token"].as_str().unwrap().to_owned();
    caller.env.extend([("METACORE_URL".into(), url.into()), ("METACORE_TOKEN".into(), token.clone())]);

    assert_says(&caller.cli(&["list"]), 1, &["certificate"]);
    caller.env.insert("SSL_CERT_FILE".into(), text(&authority));
    assert_says(&caller.cli(&["list"]), 0, &["MERGED"]);

    let python = crate::installed("prometheus/bin/python");
    let scrape = caller.command(&text(&python), &[&text(&crate::script("nodes/scrape.py")), &format!("{url}/metrics")]);
    let samples = finish(scrape, "").json();
    assert_eq!((&samples["metacore_tasks MERGED"], &samples["metacore_slots agent"]), (&json!(1), &json!(4)));
    caller.env.remove("METACORE_URL");
}
