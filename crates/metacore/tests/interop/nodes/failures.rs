//! A node stops, dies, freezes or is cut off.

use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::Ordering::SeqCst;

use rustix::process::Signal;

use super::cluster::{Cluster, Process, assert_verified, settled, submit};
use super::relay::Relay;
use super::{PLAIN, WRITE, assert_says};
use crate::support::{assert_merged, held, until};

const HANG: &str = r#": >"$OUT/hanging"; while [ -d "$OUT" ]; do sleep 0.1; done"#;

#[test]
#[ignore = "needs PostgreSQL"]
fn a_dead_nodes_task_resumes_elsewhere_from_its_last_snapshot_at_no_cost() {
    let rules = format!("{}[limits]\nnode_visits = 1\n", PLAIN[0].1);
    let cluster = Cluster::new(&[(PLAIN[0].0, &rules)]);
    let a =
        cluster.node("a", &format!("echo said on a; if [ -e t1.txt ]; then echo lost >>t1.txt; {HANG}; fi; {WRITE}"));
    let task = submit(&a, "Write twice", &["--hitl", "--branch", "twice"]);
    assert_eq!(held(&settled(&a, &task)), "hitl");
    assert_says(&a.cli(&["rework", &task, "Once more"]), 0, &[]);
    cluster.wait_for("hanging");
    let b = cluster.node("b", &format!("grep -q 'Once more' \"$PROMPT\" && {WRITE}"));
    Process::of(&b);

    Process::of(&a).send(Signal::KILL);

    let resumed = settled(&b, &task);
    assert_eq!((held(&resumed), &resumed["rework_count"], &resumed["offered"]), ("hitl", &0.into(), &"twice".into()));
    assert_eq!(cluster.git(&["show", "twice:t1.txt"]), "by a\nby b");
    assert_says(&b.cli(&["logs", &task]), 0, &["said on a", "dispatch t1.3"]);

    // Back again, it ends the agent that it left, and keeps that workspace out of the task.
    assert_says(&a.cli(&["approve", &task]), 0, &[]);
    assert_merged(&settled(&a, &task));
    assert_eq!(cluster.git(&["show", "main:t1.txt"]), "by a\nby b");
    assert_verified(&a, 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_node_that_is_told_to_stop_hands_over_its_turn_with_the_work_so_far() {
    let cluster = Cluster::new(&PLAIN);
    let (a, b) = (cluster.node("a", &format!("{WRITE}; {HANG}")), cluster.node("b", WRITE));
    let task = submit(&a, "Write", &[]);
    cluster.wait_for("hanging");
    Process::of(&b);

    Process::of(&a).send(Signal::TERM);

    assert_merged(&settled(&b, &task));
    assert_eq!(cluster.git(&["show", "main:t1.txt"]), "by a\nby b");
    assert!(!b.cli(&["audit", "export"]).stdout.contains("workspace_lost"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_node_that_is_cut_off_while_it_tests_a_batch_never_merges_it() {
    let cluster = Cluster::new(&PLAIN);
    let out = cluster.origin.out.display();
    let (a, b, relay) = (cluster.node("a", WRITE), cluster.node("b", WRITE), Relay::to(cluster.database.port));
    cluster.configure(&a, Some(&cluster.database.url_at(relay.port)), &cluster.worker("a", WRITE));
    let task = submit(&a, "Write", &["--hitl"]);
    assert_eq!(held(&settled(&a, &task)), "hitl");
    let gate =
        format!("[ -e t1.txt ] || exit 0; : >{out}/testing; until [ -e {out}/go ]; do sleep 0.1; done; : >{out}/green");
    cluster.origin.commit(&[(PLAIN[0].0, &format!("[gates.tests]\nrun = '{gate}'\n"))]);
    cluster.origin.git(&["push", "--quiet", &cluster.remote.to_string_lossy(), "main"]);
    assert_says(&a.cli(&["approve", &task]), 0, &[]);
    cluster.wait_for("testing");

    relay.faults.is_cut.store(true, SeqCst);
    cluster.touch("go");
    cluster.wait_for("green");
    assert_says(&a.cli(&["show", &task]), 1, &["PostgreSQL"]);
    // Paused, so that the second node does not merge it before the cancel.
    assert_says(&b.cli(&["queue", "pause"]), 0, &[]);
    until(|| b.json(&["status"])["nodes"].as_object().unwrap().len() == 1);
    assert_says(&b.cli(&["cancel", &task]), 0, &[]);
    assert_says(&b.cli(&["queue", "resume"]), 0, &[]);
    relay.faults.is_cut.store(false, SeqCst);

    until(|| b.json(&["status"])["nodes"].as_object().unwrap().len() == 2);
    let later = submit(&a, "Write", &[]);
    assert_merged(&settled(&a, &later));
    assert_eq!(cluster.merged(), [later]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_merge_that_a_frozen_node_began_is_completed_once_by_another() {
    let cluster = Cluster::new(&PLAIN);
    let (out, hook) = (cluster.origin.out.display(), cluster.remote.join("hooks/pre-receive"));
    let slow =
        format!("grep -q heads/main && mkdir {out}/pushing || exit 0; until [ -e {out}/go ]; do sleep 0.1; done");
    std::fs::write(&hook, format!("#!/bin/sh\n{slow}\n")).unwrap();
    std::fs::set_permissions(hook, PermissionsExt::from_mode(0o755)).unwrap();
    let (a, b) = (cluster.node("a", WRITE), cluster.node("b", WRITE));
    let task = submit(&a, "Write", &[]);
    cluster.wait_for("pushing");

    let frozen = Process::of(&a).freeze();
    let merged = settled(&b, &task);
    cluster.touch("go");
    drop(frozen);

    assert_eq!(merged["merged_commit"], cluster.git(&["rev-parse", "main"]));
    let log = b.cli(&["audit", "export"]).stdout;
    assert_eq!((log.matches("merge_started").count(), log.matches("merge_abandoned").count()), (1, 0));
    let later = submit(&a, "Write", &[]);
    assert_merged(&settled(&a, &later));
    assert_eq!(cluster.merged(), [task, later]);
    assert_verified(&a, 2);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_append_whose_answer_was_lost_is_acknowledged_and_stored_once() {
    let cluster = Cluster::new(&PLAIN);
    let (a, relay) = (cluster.node("a", WRITE), Relay::to(cluster.database.port));
    cluster.configure(&a, Some(&cluster.database.url_at(relay.port)), "");

    relay.faults.loses_an_answer.store(true, SeqCst);
    let task = submit(&a, "Wait", &["--worker", "external"]);

    assert!(!relay.faults.loses_an_answer.load(SeqCst));
    assert_eq!((task.as_str(), a.json(&["list"]).as_array().unwrap().len()), ("t1", 1));
}
