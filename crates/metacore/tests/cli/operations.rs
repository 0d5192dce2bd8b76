//! What a supervisor and a monitor see of the daemon.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::Value;

use crate::steps::{assert_says, parse};
use crate::support::{BUGGY, FIX, Hub, PROGRAM, assert_merged};

#[test]
fn probes_need_no_token_and_metrics_do() {
    let hub = Hub::new(&BUGGY, FIX);
    assert_merged(&hub.run("Fix add", &["calc.sh"], &[]));

    let statuses = ["/healthz", "/readyz", "/metrics"].map(|path| hub.stranger().open(&format!("GET {path}"), "").0);
    let metrics = std::io::read_to_string(hub.client("orchestrator").open("GET /metrics", "").1).unwrap();

    assert_eq!(statuses, [200, 200, 401]);
    assert_says(&metrics, &["\nmetacore_tasks{state=\"MERGED\"} 1\n", "\nmetacore_slots_in_use{kind=\"agent\"} 0\n"]);
}

#[test]
fn the_json_log_has_an_object_for_each_change_of_state() {
    let hub = Hub::new(&BUGGY, FIX);
    let mut daemon = hub.command(PROGRAM, &["serve", "--log-format", "json"]).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(daemon.stderr.take().unwrap()).lines().map(|line| parse(&line.unwrap()));
    assert_eq!(lines.next().unwrap()["message"], "started");

    assert_merged(&hub.run("Fix add", &["calc.sh"], &[]));
    hub.ok(&["stop"]);

    let states: Vec<Value> = lines.filter(|line| line["task"] == "t1").map(|line| line["to"].clone()).collect();
    assert_eq!(states, ["IN_PROGRESS", "ARBITER_VALIDATING", "MERGING", "MERGED"]);
    assert!(daemon.wait().unwrap().success());
}

#[test]
fn an_address_beyond_loopback_is_refused_without_tls() {
    let hub = Hub::new(&BUGGY, FIX);
    for (config, cause) in [
        ("listen = \"0.0.0.0:0\"", "needs TLS"),
        ("[tls]\nkey = \"/key.pem\"", "both `certificate` and `key`"),
        ("[tls]\ncertificate = \"/none.pem\"\nkey = \"/key.pem\"", "/none.pem"),
        ("store = \"mysql://hub:hunter2@localhost/hub\"", "not a PostgreSQL URL"),
    ] {
        std::fs::write(hub.home.join("config.toml"), config).unwrap();
        let done = hub.cli(&["list"]);
        assert!(done.code == 1 && done.stderr.contains(cause) && !done.stderr.contains("hunter2"), "{done:#?}");
    }
}
