//! Crashes, lost answers, rate limits and refusals.

use rustix::process::Signal;

use super::{BY_PULL_REQUEST, strict, with_ci};
use crate::forge::wire::Reply;
use crate::forge::{Kind, Scene};
use crate::steps::{assert_says, is_running, signal, word};
use crate::support::{assert_merged, held, until};

#[test]
fn a_crash_before_any_answer_of_the_forge_makes_nothing_twice() {
    let scene = strict(Scene::new(Kind::Github, BY_PULL_REQUEST));
    let dies_at = |line| {
        let daemon = scene.hub.daemon();
        scene.trick(line, 1, move |project, usual| {
            usual(project);
            signal(daemon, Signal::KILL);
            None
        });
        move || until(|| !is_running(daemon))
    };
    // A daemon that starts must not get ahead of the trick that waits for it.
    let restart_to_die_at = |line| {
        scene.trick(line, usize::MAX, |_, _| Some(Reply::refusal(503, "Not yet")));
        scene.hub.ok(&["list"]);
        let death = dies_at(line);
        scene.lift_trick(line);
        death
    };
    scene.hub.ok(&["list"]);
    let death = dies_at("POST /comments");
    scene.issue("touch a");
    scene.hub.cli(&["run", "--detach", "--hitl", "--ticket", "#1"]);
    death();
    restart_to_die_at("POST /comments")();
    scene.forge().comment(1, "maintainer", "/metacore approve");
    for line in ["POST /pulls", "PUT /merge", "POST /comments", "PATCH /issues/1"] {
        restart_to_die_at(line)();
    }

    until(|| scene.hub.events().iter().any(|event| event["notice"] == "ended"));
    assert_eq!(scene.headlines(1), ["Work started", "Waiting for a ruling", "Merged"]);
    assert_eq!(scene.forge().items.len(), 2);
    assert_eq!(scene.forge().git(&["rev-list", "--count", "main"]).unwrap(), "2");
    assert_eq!(scene.hub.task("t1")["merged_commit"], scene.forge().tip("main"));
    scene.hub.ok(&["audit", "verify"]);
}

#[test]
fn an_answer_that_is_lost_makes_nothing_twice() {
    let scene = strict(Scene::new(Kind::Gitlab, BY_PULL_REQUEST));
    for line in ["POST /notes", "POST /merge_requests", "PUT /merge"] {
        scene.trick(line, 1, |project, usual| {
            usual(project);
            None
        });
    }

    scene.begin("touch a", &[]);

    scene.until_closed(1);
    assert_eq!(scene.headlines(1), ["Work started", "Merged"]);
    assert_eq!([scene.count("POST /merge_requests"), scene.count("PUT /merge")], [1, 1]);
}

#[test]
fn a_rate_limit_stops_every_request_and_holds_no_task() {
    let scene = Scene::new(Kind::Github, BY_PULL_REQUEST);
    scene.trick("POST /pulls", 1, |_, _| Some(Reply::refusal(403, "Slow down").with("Retry-After", 3000)));
    let task = scene.begin("touch a", &[]);
    scene.hub.until_waiting_for(&task, "rate limit");

    scene.hub.cli(&["run", "--ticket", "#1"]).refused(&["rate limit", "50 minutes"]);
    assert!(scene.heard().last().unwrap().0.is("POST /pulls"));

    scene.hub.ok(&["stop"]);
    assert_merged(&scene.hub.settled(&task));
}

#[test]
fn a_secondary_rate_limit_that_names_no_end_is_not_taken_for_a_missing_permission() {
    let scene = Scene::new(Kind::Github, BY_PULL_REQUEST);
    scene.trick("POST /pulls", 1, |_, _| {
        Some(Reply::refusal(403, "You have exceeded a secondary rate limit.").with("X-RateLimit-Remaining", 4000))
    });

    scene.hub.until_waiting_for(&scene.begin("touch a", &[]), "rate limit");

    assert!(scene.hub.task("t1")["hold"].is_null());
}

#[test]
fn a_status_that_gitlab_cannot_take_just_now_is_posted_again() {
    let scene = Scene::new(Kind::Gitlab, BY_PULL_REQUEST);
    scene.trick("POST /statuses/", 1, |_, _| Some(Reply::refusal(409, "Another update is in progress")));

    assert_merged(&scene.hub.settled(&scene.begin("touch a", &[])));

    assert!(scene.heard().iter().any(|(_, reply)| reply.as_ref().is_some_and(|reply| reply.status == 409)));
}

#[test]
fn a_missing_permission_is_named_and_loses_no_work() {
    let scene = Scene::new(Kind::Github, BY_PULL_REQUEST);
    scene.forge().is_read_only = true;
    scene.hub.cli(&["run", "x", "--repo", "shop"]).refused(&["may only read", "give that user write access"]);
    scene.forge().is_read_only = false;
    for line in ["POST /pulls", "POST /comments"] {
        scene.trick(line, usize::MAX, |_, _| {
            Some(Reply::refusal(403, "Resource not accessible by personal access token"))
        });
    }

    let task = scene.begin("touch a", &[]);

    let stuck = scene.hub.until_task(&task, |task| task["hold"].is_object() && task["forge_error"].is_string());
    assert_eq!(held(&stuck), "forge");
    assert_says(&word(&stuck["hold"]["message"]), &["lacks a permission", "Pull requests", "metacore retry t1"]);
    assert_says(&word(&stuck["forge_error"]), &["lacks a permission", "/issues/1/comments"]);

    ["POST /pulls", "POST /comments"].into_iter().for_each(|line| scene.lift_trick(line));
    scene.hub.ok(&["retry", &task]);
    scene.until_closed(1);
    assert_eq!(scene.headlines(1), ["Work started", "Merged"]);
    scene.hub.until_task(&task, |task| task["forge_error"].is_null());
}

#[test]
fn a_deleted_issue_holds_its_task_and_a_retry_goes_on_without_it() {
    let scene = Scene::new(Kind::Github, BY_PULL_REQUEST);
    scene.trick("POST /comments", 1, |project, usual| {
        project.items.remove(&1);
        Some(usual(project))
    });
    let task = scene.begin("touch a; until [ -e $OUT/go ]; do sleep 0.02; done", &[]);

    assert_says(&word(&scene.hub.settled(&task)["hold"]["message"]), &["issues/1 was deleted", "metacore retry t1"]);

    scene.hub.allow("go");
    scene.hub.ok(&["retry", &task]);
    assert_merged(&scene.hub.settled(&task));
}

#[test]
fn a_push_to_a_protected_target_names_the_mode_that_works() {
    let scene = Scene::new(Kind::Github, "poll = '200ms'\n");
    let task = scene.begin("touch a", &[]);
    assert_says(&scene.until_reported(1, "Waiting for a ruling"), &["main is protected", "merge = \"pull-request\""]);

    scene.hub.ok(&["stop"]);
    scene.configure(BY_PULL_REQUEST);
    scene.hub.ok(&["retry", &task]);

    scene.until_closed(1);
    assert_eq!(scene.on_main("a").as_deref(), Some(""));
}

#[test]
fn a_merge_that_the_forge_forbids_holds_the_task_until_a_person_makes_it() {
    let scene = strict(with_ci(Scene::new(Kind::Github, BY_PULL_REQUEST)));
    scene.trick("PUT /merge", usize::MAX, |_, _| Some(Reply::refusal(403, "Only administrators may merge")));
    let pull = scene.hub.until_pull_waits_for(&scene.begin("touch a", &[]), "checks");
    scene.forge().check(pull, "success", "");
    scene.until_reported(1, "Only administrators may merge");

    scene.forge().merge(pull, "By hand");

    scene.until_closed(1);
    assert_merged(&scene.hub.task("t1"));
}

#[test]
fn a_head_that_the_target_will_not_take_holds_the_task_with_the_rule_that_lets_it_merge() {
    let scene = Scene::new(Kind::Github, BY_PULL_REQUEST);
    scene.forge().refuses_pushes = true;
    let task = scene.hub.settled(&scene.begin("touch a", &[]));
    assert_says(&word(&task["hold"]["message"]), &["main is protected", "Require branches to be up to date"]);

    scene.forge().requires_the_tip = true;
    scene.hub.ok(&["retry", "t1"]);

    assert_merged(&scene.hub.settled("t1"));
}

#[test]
fn work_that_nobody_has_approved_starts_no_ci() {
    let scene = Scene::new(Kind::Github, BY_PULL_REQUEST);
    let task = scene.begin("touch a", &["--hitl"]);
    let branch = word(&scene.hub.until_task(&task, |task| task["offered"].is_string())["offered"]);
    let message = || scene.forge().git(&["log", "-1", &branch]).unwrap();
    assert_says(&message(), &["[skip ci]"]);

    scene.hub.ok(&["approve", &task]);

    assert_merged(&scene.hub.settled(&task));
    assert!(!message().contains("[skip ci]"));
}
