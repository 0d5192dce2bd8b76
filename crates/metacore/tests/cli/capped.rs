//! Each row of the table of limits, at it and past it, with the daemon's memory capped.
//! `cargo xtask interop limits` runs these.

use std::ops::Deref;

use rustix::process::Pid;
use serde_json::{Value, json};

use crate::steps::{RULES, adding, assert_says, each, patch_ready, word};
use crate::support::{Hub, NO_OP_GATE, PROGRAM, assert_merged, finish, held};
use crate::web::Client;

const MIB: usize = 1 << 20;
/// For the heap and the threads' stacks together.
const CAP_MIB: usize = 512;

/// A hub whose daemon dies if it takes more than its cap, and must be the same one at the end.
struct Capped {
    hub: Hub,
    daemon: Pid,
    operator: Client,
}

impl Capped {
    fn new(hub: Hub) -> Self {
        let start = format!("ulimit -d {} && \"$0\" repo add project . && exec \"$0\" list", CAP_MIB << 10);
        finish(hub.command("sh", &["-c", &start, PROGRAM]), "").accepted();
        Self { daemon: hub.daemon(), operator: hub.client("operator"), hub }
    }

    /// Submits an external task with `fields`.
    fn submit(&self, fields: Value) -> (u16, Value) {
        let mut task =
            json!({"repo": "project", "branch": "t/{id}", "prompt": "Go", "files": ["**"], "worker": "external"});
        task.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.operator.call("POST /v1/tasks", task)
    }
}

impl Deref for Capped {
    type Target = Hub;

    fn deref(&self) -> &Hub {
        &self.hub
    }
}

impl Drop for Capped {
    fn drop(&mut self) {
        assert!(std::thread::panicking() || self.hub.daemon() == self.daemon, "the daemon died");
    }
}

#[track_caller]
fn taken((status, reply): (u16, Value)) -> String {
    assert!(status < 300, "{reply}");
    word(&reply["id"])
}

#[track_caller]
fn refused((status, reply): (u16, Value), cause: &str) {
    assert!((400..500).contains(&status), "{status}");
    assert_says(&word(&reply["message"]), &[cause]);
}

#[track_caller]
fn held_for(task: &Value, cause: &str) {
    assert_says(&word(&task["hold"]["message"]), &[cause]);
}

#[test]
#[ignore = "slow"]
fn a_request_is_bounded_in_size_in_nesting_and_in_values() {
    let hub = Capped::new(Hub::plain());
    let task = taken(hub.submit(json!({})));
    let patch = |bytes| patch_ready(&task, json!({"diff": adding("a", &"x".repeat(bytes))}));
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    let post = |body: String| hub.operator.call("POST /v1/events", body);

    hub.event(patch(16 * MIB)).refused(&["larger than 16 MiB"]);
    refused(post(nested(127)), "an event is an object");
    refused(post(nested(8 * MIB)), "recursion limit");
    refused(post(format!("[{}0]", r#"{"":0},"#.repeat(99_000))), "an event is an object");
    refused(post(format!("[{}0]", r#"{"":0},"#.repeat(2 * MIB))), "200000 values");
    taken(post(patch(16 * MIB - 1000).to_string()));
    assert!(hub.settled(&task)["commit"].is_string());
}

#[test]
#[ignore = "slow"]
fn a_task_is_bounded_in_its_prompt_checks_files_and_dependencies() {
    let hub = Capped::new(Hub::plain());
    let first = taken(hub.submit(json!({})));
    let checks = |count| (0..count).map(|n| format!("- check: present `{n}` in `a`\n")).collect::<String>();
    for past in [0, 1] {
        let files: Vec<String> = (0..10_000 + past).map(|n| format!("src/{n}/**/*.rs")).collect();
        for (fields, cause) in [
            (json!({"prompt": "é".repeat(4 * MIB + past)}), "`prompt`"),
            (json!({"prompt": checks(1000 + past)}), "over 1000 checks"),
            (json!({"files": files}), "`files`"),
            (json!({"after": vec![&first; 1000 + past]}), "`after`"),
        ] {
            if past == 0 { drop(taken(hub.submit(fields))) } else { refused(hub.submit(fields), cause) }
        }
    }
}

#[test]
#[ignore = "slow"]
fn a_config_a_map_and_an_agent_are_bounded_even_when_they_multiply_themselves() {
    let hub = Capped::new(Hub::plain());
    let map = "start: only\nnodes:\n  only: {agent: scribe, next: review}\n";
    let files = [(RULES, NO_OP_GATE), (".metacore/maps/own.yaml", map), (".metacore/agents/scribe.md", "Write.\n")];
    let commit = |(path, start): (&str, &str), bytes: usize| {
        hub.commit(&[(path, &format!("{start}{}", "#".repeat(bytes - start.len())))])
    };
    files.into_iter().for_each(|file| _ = commit(file, MIB));
    taken(hub.submit(json!({"map": "own"})));

    for file in files {
        commit(file, MIB + 1);
        refused(hub.submit(json!({"map": "own"})), file.0);
        commit(file, 100);
    }
    let doubling: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    hub.commit(&[(files[1].0, &format!("a0: &a0 [x]\n{doubling}"))]);
    refused(hub.submit(json!({"map": "own"})), "own.yaml");
}

#[test]
#[ignore = "slow"]
fn a_handoff_is_bounded() {
    let hub = Capped::new(Hub::plain());
    hub.ok(&["next", &taken(hub.submit(json!({})))]);
    let hand_off = |bytes: usize| {
        hub.operator.call("POST /v1/dispatches/t1.1/handoff", format!("summary: {}", "x".repeat(bytes - 9)))
    };
    refused(hand_off((256 << 10) + 1), "larger than");
    taken(hand_off(256 << 10));
}

#[test]
#[ignore = "slow"]
fn a_test_report_is_bounded() {
    let hub = Capped::new(Hub::plain());
    let reporting = |format: &str, script: &str| {
        hub.commit(&[(RULES, &format!("[gates.tests]\nrun = 'sh report'\nreport = '{format}'\n")), ("report", script)]);
        hub.implement("echo >>a", &[])
    };
    let padded = |bytes| format!("echo ok; echo 1..1; yes \"# $(printf %0997d 0)\" | head -c {bytes}");
    let xml = |tags| format!("{{ echo '<testsuite>'; yes '<a>' | head -n {tags}; }} >$METACORE_REPORT");

    assert_merged(&reporting("tap", &padded(64_000_000)));
    held_for(&reporting("tap", &padded(1_000_000_000)), "larger than 64 MB");
    held_for(&reporting("tap", "yes ok | head -n 20000000"), "more than 1000000 lines");
    held_for(&reporting("junit", &xml(999_000)), "not JUnit XML");
    held_for(&reporting("junit", &xml(15_000_000)), "tags and attributes");
}

#[test]
#[ignore = "slow"]
fn a_changed_file_is_bounded() {
    let hub = Capped::new(Hub::with_rules("[policy]\nmax_rework = 0\n"));
    let of = |bytes: usize| hub.implement(&format!("dd if=/dev/null of=big bs=1 seek={bytes}"), &["--hitl"]);
    assert!(each(&of(50_000_000)["gates"], "outcome").iter().all(|outcome| outcome == "pass"));
    assert_says(&of(50_000_001)["gates"].to_string(), &["above the limit of 50 MB"]);
    held_for(&of(512 * MIB + 1), "`big` is too large");
}

#[test]
#[ignore = "slow"]
fn folders_are_bounded_in_depth() {
    let hub = Capped::new(Hub::plain());
    let of = |depth| hub.implement(&format!("mkdir -p {0}; touch {0}a", "d/".repeat(depth)), &[]);
    assert_merged(&of(127));
    held_for(&of(129), "nested more than 128 deep");
}

#[test]
#[ignore = "slow"]
fn a_diff_too_large_for_a_model_to_see_whole_does_not_merge_unattended() {
    let hub = Hub::plain();
    let model = crate::learning::model(&hub, vec![crate::learning::approval()], "");
    let hub = Capped::new(hub);
    let of = |name, bytes| hub.implement(&format!("yes $(printf %0999d 0) | head -c {bytes} >{name}"), &[]);
    assert_merged(&of("a", 255_000));
    held_for(&of("b", 40_000_000), "could not be shown the whole diff");
    assert!(model.heard().iter().all(|request| request.body.len() < 300_000));
}

#[test]
#[ignore = "slow"]
fn reroutes_are_bounded() {
    let prompt = "implementer: hand_off 'decision: reroute' 'situation: here' 'misfit: there'
map-router: metacore reroute draft --map direct --node implementer --situation here --misfit there";
    let task = Capped::new(Hub::plain()).run(prompt, &["**"], &[]);
    assert_eq!((held(&task), each(&task["reroutes"], "map").len()), ("needs-orchestrator", 3));
}

#[test]
#[ignore = "slow"]
fn a_batch_is_bounded() {
    let hub = Capped::new(Hub::plain());
    hub.ok(&["queue", "pause"]);
    for n in 0..1025 {
        let patch =
            patch_ready(&taken(hub.submit(json!({}))), json!({"diff": adding(&format!("{}/{n}", n % 32), "x")}));
        taken(hub.operator.call("POST /v1/events", patch));
    }
    while hub.json(&["queue"])["entries"].as_array().unwrap().len() < 1025 {
        assert_eq!(hub.json(&["list", "--state", "human_required"]), json!([]));
        std::thread::sleep(std::time::Duration::from_secs(1));
    }
    hub.ok(&["queue", "resume"]);
    crate::support::until(|| hub.merged_tasks().len() == 1025);

    let events = hub.events();
    let batches = events.split(|event| event["type"] == "candidate_passed").skip(1);
    let sizes = batches.map(|batch| batch.iter().filter(|event| event["type"] == "merge_started").count());
    assert_eq!(sizes.collect::<Vec<_>>(), [1024, 1]);
}

#[test]
#[ignore = "slow"]
fn dead_letters_and_idempotency_keys_are_bounded() {
    let hub = Capped::new(Hub::plain());
    let send = |key: usize, bytes: usize| {
        hub.operator.with(&format!("Idempotency-Key: {}", "k".repeat(key))).call("POST /v1/events", "?".repeat(bytes))
    };
    refused(send(256, 1), "1 to 255 bytes");
    for bytes in [64 << 10; 999].into_iter().chain([MIB]) {
        refused(send(255, bytes), "not valid JSON");
    }
    let whole = each(&hub.json(&["dlq", "list"]), "whole");
    assert_eq!(whole, [vec![true; 999], vec![false]].concat());
}

#[test]
#[ignore = "slow"]
fn an_agents_output_is_bounded_in_rate_and_in_the_length_of_a_line() {
    let hub = Capped::new(Hub::plain());
    assert_merged(&hub.implement("head -c 1000000000 /dev/zero; yes | head -c 1000000000; touch a", &[]));
    assert_says(&hub.ok(&["logs", "t1"]), &["came too fast to keep"]);
    assert!(hub.home.join("tasks/t1/transcript.jsonl").metadata().unwrap().len() < 17_000_000);
}
