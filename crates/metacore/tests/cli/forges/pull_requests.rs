//! Mode `pull-request`, while the target moves and others have their hands on the pull request.

use super::{BY_PULL_REQUEST, with_ci};
use crate::forge::{Kind, Scene};
use crate::steps::{assert_says, word};
use crate::support::{assert_merged, held, until};

/// `a` and `b` each pass alone, and fail together.
const EITHER: &str = "[gates.tests]\nrun = '! { [ -e a ] && [ -e b ]; }'\n";
const BRANCH: &str = "metacore/t1-improve-the-shop";

/// A task for issue 1 whose pull request, number 2, waits for its check.
fn waiting(rules: &str, commands: &str) -> Scene {
    let scene = with_ci(Scene::with_rules(Kind::Github, BY_PULL_REQUEST, rules));
    assert_eq!(scene.hub.until_pull_waits_for(&scene.begin(commands, &[]), "checks"), 2);
    scene
}

/// Passes the check of each head that the pull request gets, until the task has merged.
fn until_merged(scene: &Scene, task: &str, pull: u64) -> serde_json::Value {
    scene.hub.until_task(task, |task| {
        scene.forge().check(pull, "success", "");
        task["state"] == "MERGED"
    })
}

#[test]
fn a_task_with_no_issue_merges_through_a_pull_request_that_has_its_evidence() {
    let scene = Scene::new(Kind::Github, BY_PULL_REQUEST);

    let task = scene.hub.run("do: touch a", &["a"], &["--repo", "shop"]);

    assert_merged(&task);
    let statuses = scene.forge().statuses.values().next().unwrap().keys().cloned().collect::<Vec<_>>();
    assert_eq!(statuses, ["protected", "scope", "test-integrity", "tests"].map(|gate| format!("metacore/{gate}")));
    scene.until_reported(1, &word(&task["merged_commit"]));
    assert_says(&scene.forge().git(&["log", "-1", "main"]).unwrap(), &["Metacore-Task: t1"]);
}

#[test]
fn work_that_fails_on_a_target_that_has_moved_is_not_offered_for_merging() {
    let scene = waiting(EITHER, "[ -e b ] && mv a c || touch a");
    scene.someone_pushes("main", &[("b", "theirs\n")]);

    let task = until_merged(&scene, "t1", 2);

    assert_eq!((&task["rework_count"], scene.count("PUT /merge"), scene.count("POST /pulls")), (&1.into(), 1, 1));
    assert_eq!(["a", "b", "c"].map(|file| scene.on_main(file).is_some()), [false, true, true]);
}

#[test]
fn a_moved_target_costs_a_new_head_only_where_the_project_asks_for_one() {
    for requires_the_tip in [false, true] {
        let scene = waiting(EITHER, "touch a");
        scene.forge().requires_the_tip = requires_the_tip;
        let head = scene.head_of(2);
        scene.someone_pushes("main", &[("c", "theirs\n")]);

        until_merged(&scene, "t1", 2);

        assert_eq!(scene.head_of(2) != head, requires_the_tip);
        assert!(!scene.until_reported(1, "Merged").contains("another tree"));
    }
}

#[test]
fn a_tree_that_the_forge_merged_in_place_of_the_tested_one_is_tested_and_reported() {
    for (theirs, outcome, closes) in [("c", "It passed", true), ("b", "It did not pass", false)] {
        let scene = waiting(EITHER, "touch a");
        let commit = scene.commit_on("main", &[(theirs, "theirs\n")]);
        scene.trick("PUT /merge", 1, move |project, usual| {
            project.git(&["update-ref", "refs/heads/main", &commit]);
            Some(usual(project))
        });

        until_merged(&scene, "t1", 2);

        assert_says(&scene.until_reported(1, "Merged"), &["another tree", outcome]);
        until(|| scene.hub.events().iter().any(|event| event["notice"] == "ended"));
        assert_eq!(scene.forge().items[&1].is_closed, closes);
    }
}

#[test]
fn a_push_at_the_moment_of_the_merge_is_measured_before_it_merges() {
    let scene = waiting(EITHER, "touch a");
    let commit = scene.commit_on(BRANCH, &[(".github/workflows/mine.yml", "on: push\n")]);
    scene.trick("PUT /merge", 1, move |project, usual| {
        project.git(&["update-ref", &format!("refs/heads/{BRANCH}"), &commit]);
        project.check(2, "success", "");
        Some(usual(project))
    });
    scene.forge().check(2, "success", "");

    let task = scene.until_state("t1", "HUMAN_REQUIRED");

    assert_says(&word(&task["hold"]["cause"]), &["`protected` failed", "mine.yml"]);
    assert_eq!((scene.on_main("a"), scene.count("PUT /merge")), (None, 1));
}

#[test]
fn what_someone_pushes_passes_the_gates_with_no_agent_and_stays_theirs() {
    let scene = waiting(EITHER, "touch a");

    let theirs = scene.someone_pushes(BRANCH, &[("a", "polished\n")]);

    until_merged(&scene, "t1", 2);
    assert_eq!((scene.head_of(2), scene.on_main("a").as_deref()), (theirs.clone(), Some("polished")));
    assert!(scene.forge().statuses[&theirs].contains_key("metacore/scope"));
    assert!(!scene.hub.out.join("prompt.t1.2").exists());
}

#[test]
fn a_push_during_a_rework_loses_neither_sides_work() {
    let scene = waiting(EITHER, "touch a");
    scene.forge().comment(
        2,
        "maintainer",
        "/metacore rework do: until [ -e $OUT/go ]; do sleep 0.02; done; touch ours",
    );
    scene.until_state("t1", "IN_PROGRESS");

    scene.someone_pushes(BRANCH, &[("theirs", "x\n")]);
    scene.someone_pushes("main", &[("unrelated", "x\n")]);
    scene.hub.allow("go");

    until_merged(&scene, "t1", 2);
    assert_eq!(["a", "ours", "theirs", "unrelated"].map(|file| scene.on_main(file).is_some()), [true; 4]);
}

#[test]
fn a_pull_request_that_someone_merges_or_closes_ends_its_task() {
    let scene = waiting(EITHER, "touch a");
    let commit = scene.forge().merge(2, "By hand");
    assert_eq!(scene.until_state("t1", "MERGED")["merged_commit"], commit);
    scene.until_closed(1);

    let pull = scene.hub.until_pull_waits_for(&scene.begin("touch c", &[]), "checks");
    scene.forge().touch(pull).is_closed = true;
    assert_says(&word(&scene.until_state("t2", "CANCELLED")["reason"]), &["pull/4 was closed"]);
    assert_says(&scene.until_reported(3, "Cancelled"), &["is on the branch `metacore/t2-"]);
    assert!(!scene.forge().items[&3].is_closed);
    assert_eq!(scene.count("PUT /merge"), 0);
}

#[test]
fn a_pull_request_that_merged_other_work_has_not_merged_the_task() {
    let scene = waiting(EITHER, "touch a");
    let other = scene.commit_on("main", &[("c", "other\n")]);
    let mut project = scene.forge();
    project.git(&["update-ref", &format!("refs/heads/{BRANCH}"), &other]);
    project.merge(2, "By hand");
    drop(project);

    let task = scene.until_state("t1", "HUMAN_REQUIRED");
    assert_eq!(held(&task), "forge");
    scene.until_reported(1, "without all of its work");

    scene.forge().comment(1, "maintainer", "/metacore retry");
    assert_eq!(scene.hub.until_pull_waits_for("t1", "checks"), 3);
    until_merged(&scene, "t1", 3);
    assert_eq!(scene.on_main("a").as_deref(), Some(""));
}

#[test]
fn a_pull_request_that_waits_lets_the_next_one_pass_and_then_resolves_its_conflict() {
    let scene = waiting(EITHER, "grep -q two notes.txt && echo both >notes.txt || echo first >notes.txt");

    let second = scene.hub.until_pull_waits_for(&scene.begin("echo two >notes.txt", &[]), "checks");
    until_merged(&scene, "t2", second);

    until_merged(&scene, "t1", 2);
    assert_eq!(scene.on_main("notes.txt").as_deref(), Some("both"));
}

#[test]
fn a_branch_that_is_someone_elses_is_left_alone() {
    let scene = Scene::new(Kind::Github, BY_PULL_REQUEST);
    let theirs = scene.commit_on("main", &[("c", "theirs\n")]);
    scene.forge().git(&["branch", "feature", &theirs]);

    scene.until_state(&scene.begin("touch a", &["--branch", "feature"]), "MERGED");

    assert_eq!(scene.forge().tip("feature"), theirs);
    assert_eq!(scene.on_main("c"), None);
}
