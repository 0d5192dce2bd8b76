//! What scripts rely on: exit statuses, and one JSON value from every command.

use serde_json::json;

use crate::steps::{assert_says, each, word};
use crate::support::{Hub, PROGRAM, finish, held, text};

#[test]
fn the_exit_status_tells_merged_from_refused_misused_and_held() {
    let hub = Hub::plain();
    assert_eq!(hub.cli(&["run", "implementer: touch a", "--files", "a"]).code, 0);
    assert_eq!(hub.cli(&["approve", "t1"]).code, 1);
    assert_eq!(hub.cli(&["run", "--flies", "a"]).code, 2);
    assert_eq!(hub.cli(&["run", "implementer: touch b", "--files", "b", "--hitl"]).code, 3);
    assert_eq!(hub.cli(&["wait", "t1", "t2"]).code, 3);
    assert_eq!(hub.cli(&["show", "t2"]).code, 0);
    assert_eq!(hub.cli(&["cancel", "t2"]).code, 0);
    assert_eq!(hub.cli(&["wait", "t1", "t2"]).code, 1);
}

#[test]
fn every_command_prints_one_json_value_when_asked() {
    let hub = Hub::plain();
    hub.write(&[("labels.csv", "confidence,correct\n0.9,1\n"), ("prompt.md", "Be brief.\n")]);
    let script = "run Nothing --files a; rework t1 implementer:_touch_a; wait t1; show t1; list; logs t1; diff t1
        label t1 good; revert t1; run Outside --files a --worker external --detach; next t3; gate t3.1; handoff t3.1
        cancel t3; queue; queue pause; queue resume; map list; map show tdd; map show tdd --mermaid; init --map tdd
        map check .metacore/maps/tdd.yaml; calibration; calibration --from labels.csv; prompt list
        prompt show implementer; prompt canary implementer prompt.md; prompt diff implementer
        prompt promote implementer; prompt rollback implementer; doctor; repo add own .; repo list
        token create --role arbiter; dlq list; schema; schema task; schema openapi; audit verify; audit export; prune
        completions bash; status; stop";
    for line in script.split([';', '\n']) {
        let words: Vec<String> = line.split_whitespace().map(|word| word.replace('_', " ")).collect();
        let done = hub.cli(&words.iter().map(String::as_str).chain(["--json"]).collect::<Vec<_>>());
        assert!([0, 3].contains(&done.code) && !done.json().is_null(), "{line}: {done:#?}");
    }

    let refusal = hub.json(&["retry", "t9"]);
    assert_eq!((&refusal["error"], &refusal["message"]), (&json!("not-found"), &json!("there is no task t9")));
}

#[test]
fn a_run_with_no_scope_needs_a_person_and_says_so() {
    let hub = Hub::plain();
    let run = hub.cli(&["run", "implementer: touch a", "--json"]);
    assert_says(&run.stderr, &["no --files", "hitl"]);
    assert_eq!(held(&run.json()), "hitl");

    assert_says(&hub.ok(&["show", "t1"]), &["is held (hitl)", "metacore approve t1", "metacore diff t1"]);
    assert_says(&hub.ok(&["approve", "t1"]), &[&word(&run.json()["commit"])]);
}

#[test]
fn a_scope_is_read_from_the_folder_in_which_it_is_typed() {
    let hub = Hub::plain();
    hub.commit(&[("src/lib.txt", "old\n")]);
    let whole = text(&hub.repo.join("notes.txt"));
    let mut run = hub.command(PROGRAM, &["run", "Later", "--worker", "external", "--detach", "--json"]);
    run.args(["--files", "lib.txt", "--files", "../docs/*.md", "--files", &whole]).current_dir(hub.repo.join("src"));

    assert_eq!(finish(run, "").json()["files"], json!(["src/lib.txt", "docs/*.md", "notes.txt"]));
}

#[test]
fn an_export_verifies_by_itself_until_a_line_of_it_is_changed() {
    let hub = Hub::plain();
    hub.implement("touch a", &[]);
    let export = hub.ok(&["audit", "export"]);
    hub.ok(&["stop"]);
    hub.write(&[("honest.jsonl", &export), ("edited.jsonl", &export.replace("touch a", "touch b"))]);

    assert_eq!(hub.json(&["audit", "verify", "honest.jsonl"])["entries"], export.lines().count());
    hub.cli(&["audit", "verify", "edited.jsonl"]).refused(&["entry 3"]);
}

#[test]
fn the_demo_plays_its_scenes_and_touches_neither_the_users_hub_nor_their_repository() {
    let hub = Hub::plain();
    let demo = hub.json(&["demo"]);
    assert_eq!(each(&demo["tasks"], "state"), ["MERGED", "MERGED", "HUMAN_REQUIRED", "MERGED"]);
    assert_eq!(each(&demo["tasks"], "rework_count"), [0, 1, 0, 0]);
    assert_eq!(std::fs::read_dir(&hub.home).unwrap().count(), 1);
    assert_eq!(hub.git(&["rev-list", "--all", "--count"]), "1");
}

#[test]
fn a_list_keeps_to_the_newest_tasks_of_the_state_that_is_asked_for() {
    let hub = Hub::plain();
    let tasks = [(); 4].map(|()| hub.external_task(&[]));
    hub.ok(&["cancel", &tasks[2]]);
    assert_eq!(each(&hub.json(&["list", "--state", "dispatched", "--limit", "2"]), "id"), ["t2", "t4"]);
}

#[test]
fn a_misused_command_says_what_to_type_and_still_gives_json() {
    let hub = Hub::plain();
    for words in [&["run", "fix", "the", "bug"][..], &["run", "Fix it", "--files", "a", "b"]] {
        let done = hub.cli(&[words, &["--json"]].concat());
        assert_eq!((done.code, &done.json()["error"]), (2, &json!("invalid")));
        assert_says(&done.stderr, &["in quotes", "--files a --files b"]);
    }
    assert_eq!(hub.cli(&["show"]).stdout, "");
}

#[test]
fn a_mistyped_task_is_refused_alike_by_every_command_and_starts_no_daemon() {
    let hub = Hub::plain();
    for command in ["show", "logs", "diff", "wait", "approve", "retry", "cancel", "revert", "next", "open"] {
        hub.cli(&[command, "17"]).refused(&["`17` is not a task id", "metacore list"]);
    }
    assert_eq!(hub.json(&["status"])["pid"], json!(null));
    hub.cli(&["open", "t17"]).refused(&["no task t17"]);
}

#[test]
fn an_empty_answer_says_why_it_is_empty() {
    let hub = Hub::plain();
    assert_says(&hub.ok(&["list"]), &["No tasks", "metacore run"]);
    assert_says(&hub.ok(&["repo", "list"]), &["metacore repo add"]);
    hub.external_task(&[]);
    assert_says(&hub.ok(&["list", "--state", "failed"]), &["No task matches"]);
}
