//! The daemon starts when it is needed, and loses nothing when it ends.

use std::collections::BTreeSet;
use std::time::Duration;

use rustix::process::{Pid, Signal};
use serde_json::json;

use crate::steps::{assert_says, each, is_running, parse, pid, signal, word};
use crate::support::{Done, Hub, PROGRAM, assert_merged, finish, held, until};

#[test]
fn status_and_stop_start_no_daemon_and_stop_returns_once_it_has_ended() {
    let hub = Hub::plain();
    assert_says(&hub.ok(&["stop"]), &["not running"]);
    assert_eq!(hub.json(&["status"])["pid"], json!(null));
    assert!(!hub.home.join("hub.db").exists());

    for _ in 0..3 {
        hub.ok(&["list"]);
        let daemon = hub.daemon();
        hub.ok(&["stop"]);
        assert!(!is_running(daemon));
    }
}

#[test]
fn commands_that_race_share_one_daemon() {
    let hub = Hub::plain();
    let ids: BTreeSet<String> = std::thread::scope(|scope| {
        let racers: Vec<_> = (0..8).map(|_| scope.spawn(|| hub.external_task(&[]))).collect();
        racers.into_iter().map(|racer| racer.join().unwrap()).collect()
    });
    assert_eq!(ids.len(), 8);
    assert_eq!(std::fs::read_to_string(hub.home.join("daemon.log")).unwrap().matches("started").count(), 1);
    hub.cli(&["serve"]).refused(&["already runs", "metacore stop"]);
}

#[test]
fn a_daemon_in_the_foreground_serves_commands_until_it_is_terminated() {
    let hub = Hub::plain();
    let serve = hub.spawn_until(&["serve"], "started");
    assert_eq!(hub.daemon(), Pid::from_child(&serve));
    signal(hub.daemon(), Signal::TERM);
    Done::from(serve).accepted();
}

#[test]
fn a_turn_that_is_stopped_or_killed_goes_on_with_its_files_and_leaves_no_process() {
    let hub = Hub::plain();
    let orphan = r#"(trap '' TERM; exec sleep 600) & echo $! >"$OUT/child.$(($(wc -l <turns)))""#;
    let task = hub.begin(&format!("echo turn >>turns; {orphan}; await go"), &[]);

    let first = pid(&hub.until_noted("child.1"));
    hub.ok(&["stop"]);
    assert!(!is_running(first));

    hub.ok(&["list"]);
    let second = pid(&hub.until_noted("child.2"));
    hub.crash();
    hub.allow("go");
    hub.ok(&["list"]);
    assert!(!is_running(second));

    let task = hub.settled(&task);
    assert_merged(&task);
    assert_eq!(hub.git(&["show", "main:turns"]), "turn\nturn\nturn");
    assert_eq!((&task["rework_count"], each(&task["path"], "dispatch")), (&json!(0), vec![json!("t1.1")]));
}

#[test]
fn a_command_that_follows_a_task_outlives_a_crash_and_honours_a_stop() {
    let hub = Hub::plain();
    let task = hub.begin("await go; touch a", &[]);

    let stopped = hub.spawn_until(&["wait", &task], &task);
    hub.ok(&["stop"]);
    Done::from(stopped).refused(&["the hub was stopped", "metacore wait t1"]);
    assert_eq!(hub.json(&["status"])["pid"], json!(null));

    let crashed = hub.spawn_until(&["wait", &task], &task);
    hub.crash();
    hub.allow("go");
    Done::from(crashed).accepted();
}

#[test]
fn ctrl_c_detaches_and_says_how_to_resume_or_cancel() {
    let hub = Hub::plain();
    let run = hub.spawn_until(&["run", "implementer: await go; touch a", "--files", "a"], "t1");

    signal(Pid::from_child(&run), Signal::INT);

    assert_says(&Done::from(run).stderr, &["metacore wait t1", "metacore cancel t1"]);
    hub.allow("go");
    assert_merged(&hub.settled("t1"));
}

#[test]
fn an_older_daemon_is_noticed() {
    let hub = Hub::plain();
    assert_eq!(hub.cli(&["list"]).stderr, "");
    let file = hub.home.join("daemon.json");
    let mut description = parse(&std::fs::read_to_string(&file).unwrap());
    description["version"] = json!("0.0.1");
    std::fs::write(file, description.to_string()).unwrap();

    assert_says(&hub.cli(&["list"]).stderr, &["version 0.0.1", "metacore stop"]);
    hub.ok(&["stop"]);
    assert_eq!(hub.cli(&["list"]).stderr, "");
}

#[test]
fn an_edit_of_the_operators_config_takes_effect_or_says_what_it_needs() {
    let hub = Hub::plain();
    hub.ok(&["list"]);
    let run = || hub.cli(&["run", "implementer: touch b", "--files", "b"]);

    hub.operate(&hub.worker("other", "touch a"));
    assert_merged(&hub.run("Add a", &["a"], &["--worker", "other"]));

    hub.operate("[limtis]\n");
    run().refused(&["did you mean `limits`?"]);
    hub.operate("[limits]\nagents = 1\n");
    run().refused(&["`limits.agents`", "metacore stop"]);
    hub.ok(&["stop"]);
    run().accepted();
}

#[test]
fn each_repository_gets_the_toolchain_of_its_own_shell() {
    let (mut hub, mut other) = (Hub::plain(), Hub::plain());
    other.env = hub.env.clone();
    hub.env.insert("GOFLAGS".into(), "-mod=vendor".into());
    let report = r#"echo "flags: $GOFLAGS" >flags"#;

    let (first, second) = (hub.implement(report, &["--hitl"]), other.implement(report, &[]));

    assert_eq!(held(&first), "hitl");
    assert_eq!(hub.git(&["show", &format!("{}:flags", word(&first["offered"]))]), "flags: -mod=vendor");
    assert_eq!((other.git(&["show", "main:flags"]), &second["id"]), ("flags:".to_owned(), &json!("t2")));
    assert_ne!(first["repo"], second["repo"]);
}

#[test]
fn the_daemon_keeps_no_pipe_of_the_shell_that_started_it() {
    let hub = Hub::plain();
    let (send, ended) = std::sync::mpsc::channel();
    let list = hub.command("sh", &["-c", "\"$0\" list 3>&1", PROGRAM]);
    std::thread::spawn(move || send.send(finish(list, "")));
    ended.recv_timeout(Duration::from_secs(120)).expect("the pipe is still open").accepted();
}

#[test]
fn a_daemon_whose_home_is_removed_ends() {
    let hub = Hub::plain();
    hub.ok(&["list"]);
    let daemon = hub.daemon();
    std::fs::rename(&hub.home, hub.out.join("moved")).unwrap();
    until(|| !is_running(daemon));
    assert!(!hub.home.exists());
}

#[test]
fn a_store_that_cannot_be_opened_is_named_and_left_as_it_is() {
    let hub = Hub::plain();
    let (store, notes) = (hub.home.join("hub.db"), "not a database\n".repeat(100));
    std::fs::write(&store, &notes).unwrap();
    hub.cli(&["list"]).refused(&[&format!("cannot open {}", store.display())]);
    assert_eq!(std::fs::read_to_string(store).unwrap(), notes);
}
