//! Mode `pull-request`, while the target moves and others have their hands on the pull request.

use super::{BY_PULL_REQUEST, strict, with_ci};
use crate::forge::wire::Reply;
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

    assert_eq!((&task["rework_count"], scene.count("POST /pulls")), (&1.into(), 1));
    assert_eq!(["a", "b", "c"].map(|file| scene.on_main(file).is_some()), [false, true, true]);
}

#[test]
fn a_moved_target_gets_a_new_head_and_that_very_commit_merges() {
    let scene = waiting(EITHER, "touch a");
    let theirs = scene.someone_pushes("main", &[("c", "theirs\n")]);

    let task = until_merged(&scene, "t1", 2);

    let (head, tip) = (scene.head_of(2), scene.forge().tip("main"));
    assert_eq!([&word(&task["merged_commit"]), &tip], [&head, &head]);
    assert_eq!(scene.forge().git(&["rev-parse", "main~"]), Some(theirs));
    scene.until_closed(1);
    assert_eq!(scene.count("PATCH /pulls/2"), 1, "it is described anew, and left for the forge to mark as merged");
}

#[test]
fn a_forge_that_is_slow_to_see_that_a_head_has_caught_up_gets_no_other() {
    let scene = Scene::new(Kind::Github, BY_PULL_REQUEST);
    scene.trick("GET /pulls/2", usize::MAX, |project, usual| {
        let mut reply = usual(project);
        reply.body["mergeable_state"] = "behind".into();
        Some(Reply::new(200, reply.body))
    });
    scene.hub.until_pull_waits_for(&scene.begin("touch a", &[]), "the target's tip");

    scene.lift_trick("GET /pulls/2");

    assert_merged(&scene.hub.settled("t1"));
    assert_eq!(scene.forge().statuses.len(), 1);
}

fn a_push_that_races_the_merge_never_gives_an_untested_tree(kind: Kind) {
    for (requires_the_tip, is_lenient) in [(false, false), (true, false), (true, true)] {
        let scene = Scene::with_rules(kind, BY_PULL_REQUEST, EITHER);
        let mut project = scene.forge();
        (project.requires_the_tip, project.is_lenient) = (requires_the_tip, is_lenient);
        drop(project);
        scene.race_the_merge(&scene.commit_on("main", &[("b", "theirs\n")]));

        assert_merged(&scene.hub.settled(&scene.begin("[ -e b ] && mv a c || touch a", &[])));

        assert_eq!(["a", "b", "c"].map(|file| scene.on_main(file).is_some()), [false, true, true]);
        assert_eq!(scene.count("PUT /merge") > 0, requires_the_tip && !is_lenient);
    }
}

#[test]
fn on_github_a_push_that_races_the_merge_never_gives_an_untested_tree() {
    a_push_that_races_the_merge_never_gives_an_untested_tree(Kind::Github);
}

#[test]
fn on_gitlab_a_push_that_races_the_merge_never_gives_an_untested_tree() {
    a_push_that_races_the_merge_never_gives_an_untested_tree(Kind::Gitlab);
}

#[test]
fn a_project_that_could_merge_an_untested_tree_is_told_which_setting_to_change() {
    let scene = with_ci(Scene::new(Kind::Gitlab, BY_PULL_REQUEST));
    let pull = scene.hub.until_pull_waits_for(&scene.begin("touch a", &[]), "checks");
    scene.forge().refuses_pushes = true;
    scene.forge().check(pull, "success", "");

    let advice = ["an untested tree", "Fast-forward merge"];
    assert_says(&word(&scene.hub.settled("t1")["hold"]["message"]), &advice);
    scene.hub.cli(&["run", "x", "--repo", "shop"]).refused(&advice);
    assert_eq!(scene.on_main("a"), None);

    scene.forge().requires_the_tip = true;
    scene.hub.ok(&["retry", "t1"]);
    assert_merged(&scene.hub.settled("t1"));
}

#[test]
fn a_method_that_could_merge_an_untested_tree_cannot_be_chosen() {
    let scene = Scene::new(Kind::Github, &format!("{BY_PULL_REQUEST}merge_method = 'squash'\n"));

    scene.hub.cli(&["run", "x", "--repo", "shop"]).refused(&["`squash`", "an untested tree", "`merge_method`"]);
}

#[test]
fn a_tree_that_a_person_merged_in_place_of_the_tested_one_is_tested_and_reported() {
    for (theirs, outcome, closes) in [("c", "It passed", true), ("b", "It did not pass", false)] {
        let scene = waiting(EITHER, "touch a");
        scene.someone_pushes("main", &[(theirs, "theirs\n")]);

        scene.forge().merge(2, "By hand");

        assert_says(&scene.until_reported(1, "Merged"), &["another tree", outcome]);
        until(|| scene.hub.events().iter().any(|event| event["notice"] == "ended"));
        assert_eq!(scene.forge().items[&1].is_closed, closes);
    }
}

#[test]
fn a_push_at_the_moment_of_the_merge_is_measured_before_it_merges() {
    let scene = strict(waiting(EITHER, "touch a"));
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
    let scene = strict(waiting(EITHER, "touch a"));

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

#[test]
fn an_approval_that_arrives_while_gitlab_is_being_read_is_no_request_for_changes() {
    let scene = with_ci(Scene::new(Kind::Gitlab, BY_PULL_REQUEST));
    let pull = scene.hub.until_pull_waits_for(&scene.begin("echo 1 >a", &[]), "checks");
    scene.forge().review(pull, "maintainer", false, "do: echo 2 >a");
    scene.hub.until_pull_waits_for("t1", "a new review by maintainer");

    scene.trick("GET /reviewers", 1, move |project, usual| {
        let stale = usual(project);
        project.review(pull, "maintainer", true, "Thanks");
        Some(stale)
    });
    scene.forge().comment(pull, "visitor", "Any news?");

    assert_eq!(until_merged(&scene, "t1", pull)["rework_count"], 1);
}
