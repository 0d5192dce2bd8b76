//! `run --ticket`, and what the hub says on the issue.

use super::BY_PULL_REQUEST;
use crate::forge::{AGENT, Kind, Scene};
use crate::steps::{assert_says, word};
use crate::support::{TAP_GATE, assert_merged, held, text};

#[test]
fn an_issues_required_work_is_checked_and_its_resolution_has_the_evidence() {
    let rules = TAP_GATE.replace("sh tests/run.sh", "echo 1..2; echo ok 1; echo ok 2");
    let scene = Scene::with_rules(Kind::Github, BY_PULL_REQUEST, &rules);
    let agent =
        "[ -e a ] && echo hello >a; touch a; printf 'summary: |\\n  Greeted @all.\\n  /close' >$METACORE_HANDOFF";
    let body = format!(
        "\u{feff}---\r\nFiles: a\r\n---\r\n<!-- unseen -->\r\n- Greet — check: present `hello` in `a`\r\n\r\ndo: {agent}"
    );
    let issue = scene.forge().open_issue("visitor", "Greet people", &body);

    let done = scene.hub.cli(&["run", "--json", "--ticket", &format!("{}/acme/shop/issues/{issue}#top", scene.url)]);

    let task = done.json();
    assert_merged(&task);
    assert_says(&done.stderr, &["<!-- unseen -->"]);
    assert_eq!((&task["rework_count"], &task["title"]), (&1.into(), &"Greet people".into()));
    assert_says(&scene.hub.ok(&["show", "t1"]), &["/acme/shop/issues/1", "/acme/shop/pull/2"]);
    scene.until_closed(issue);
    let [started, merged] = &scene.reports(issue)[..] else { panic!("{:#?}", scene.reports(issue)) };
    assert_says(started, &["`metacore/t1-greet-people`", "`direct`", "    <!-- unseen -->"]);
    let commit = word(&task["merged_commit"]);
    assert_says(
        merged,
        &[&commit, "| `required-work` | pass |", "2 passed, 0 failed", "    implementer: Greeted @all.\n    /close"],
    );
    assert_says(&scene.forge().items[&2].body, &["for #1", "2 passed, 0 failed"]);
    assert_eq!(scene.hub.json(&["audit", "verify"])["trailers"], 1);
}

#[test]
fn a_clone_finds_its_forge_through_its_origin_and_merges_in_place() {
    let scene = Scene::new(Kind::Gitlab, "");
    scene.hub.git(&["remote", "set-url", "origin", &format!("{}/acme/shop.git", scene.url)]);
    let worker = scene.hub.worker("script", AGENT);
    scene.hub.configure(&worker);
    let issue = scene.issue("touch a");
    scene.hub.cli(&["run", "--ticket", "#1"]).refused(&["does not know which forge", "set `forge`"]);
    assert!(scene.heard().is_empty());

    let repo =
        format!("[repos.shop]\nsource = '{}'\nforge = 'gitlab'\ntoken_env = 'FORGE_TOKEN'\n", text(&scene.hub.repo));
    scene.hub.configure(&(worker + &repo));

    assert_merged(&scene.hub.json(&["run", "--ticket", "#1"]));
    assert!(scene.hub.repo.join("a").exists());
    scene.until_closed(issue);
}

#[test]
fn blocked_by_becomes_after() {
    let scene = Scene::new(Kind::Github, BY_PULL_REQUEST);
    let (done, first) = (scene.issue("true"), scene.issue("touch a"));
    scene.forge().touch(done).is_closed = true;
    let second = scene.issue(&format!("cp a b\n\n**Blocked by:** #{done}, #{first}"));
    scene.hub.cli(&["run", "--ticket", "#3"]).refused(&["blocked by #2", "metacore run --ticket '#2'"]);

    assert_eq!(held(&scene.hub.json(&["run", "--ticket", "#2", "--hitl"])), "hitl");
    let waiting = scene.hub.json(&["run", "--ticket", "#3", "--detach"]);
    assert_eq!((&waiting["state"], &waiting["after"][0]), (&"DISPATCHED".into(), &"t1".into()));
    scene.hub.ok(&["approve", "t1"]);

    scene.until_closed(second);
    assert_eq!(scene.on_main("b").as_deref(), Some(""));
}

#[test]
fn what_is_no_open_issue_of_the_project_starts_no_task() {
    let scene = Scene::new(Kind::Github, BY_PULL_REQUEST);
    scene.begin("touch a", &["--hitl"]);
    let [closed, deleted] = ["a", "b"].map(|name| scene.issue(name));
    scene.forge().touch(closed).is_closed = true;
    scene.forge().items.remove(&deleted);
    scene.forge().open_pull("theirs", "main", "Theirs", "");
    scene.issue("x\n- It works — check: presnt `a` in `b`");

    for (ticket, cause) in [
        ("#1", "t1 has this issue already"),
        ("#2", "is closed"),
        ("#3", "was deleted"),
        ("#4", "is a pull request"),
        ("#5", "issue #5:5: the check"),
        ("#99", "has no such thing"),
        ("#one", "is not an issue of"),
        ("https://example.com/acme/shop/issues/1", "is not an issue of"),
    ] {
        scene.hub.cli(&["run", "--repo", "shop", "--ticket", ticket]).refused(&[cause]);
    }
    assert_eq!(scene.hub.json(&["list"]).as_array().unwrap().len(), 1);
}

#[test]
fn a_command_past_the_first_page_is_found_and_a_strangers_is_a_dead_letter() {
    let scene = Scene::new(Kind::Github, BY_PULL_REQUEST);
    let issue = scene.issue("touch a");
    scene.forge().comment(issue, "maintainer", "/metacore cancel");
    (0..120).for_each(|_| _ = scene.forge().comment(issue, "visitor", "+1"));
    scene.hub.ok(&["run", "--ticket", "#1", "--hitl", "--detach"]);
    assert_says(
        &scene.until_reported(issue, "Waiting for a ruling"),
        &["`hitl`", "`/metacore approve`", "`metacore/t1-"],
    );

    scene.forge().comment(issue, "visitor", "/metacore approve");
    scene.forge().comment(issue, "maintainer", "/metacore rework\r\ndo: touch b");
    scene.hub.until_task("t1", |task| task["path"].as_array().unwrap().len() == 2 && task["hold"].is_object());

    assert_says(&scene.hub.ok(&["diff", "t1"]), &["b/a", "b/b"]);
    let letters = scene.hub.json(&["dlq", "list"]);
    assert_eq!(letters.as_array().unwrap().len(), 1, "{letters:#}");
    assert_says(&word(&letters[0]["errors"][0]), &["`visitor` has no write access"]);
}
