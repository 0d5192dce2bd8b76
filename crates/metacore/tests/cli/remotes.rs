//! Repositories that the hub pushes to.

use std::path::Path;

use crate::steps::{assert_says, install, word};
use crate::support::{Hub, assert_merged, held, text};

/// Makes a bare copy of the repository, and gives the user an identity for repositories that have none.
pub fn bare_copy(hub: &Hub) -> String {
    let remote = text(&hub.user.join("service.git"));
    hub.git(&["clone", "--quiet", "--bare", ".", &remote]);
    hub.git(&["config", "--global", "user.name", "Test"]);
    hub.git(&["config", "--global", "user.email", "test@example.com"]);
    remote
}

/// A hub that knows a bare copy of its repository as `service`, and the path of that copy.
fn hub_with_a_remote() -> (Hub, String) {
    let hub = Hub::plain();
    let remote = bare_copy(&hub);
    assert_says(&hub.ok(&["repo", "add", "service", &format!("file://{remote}")]), &["merges into `main`"]);
    (hub, remote)
}

#[test]
fn a_merge_is_pushed_on_top_of_what_others_pushed_meanwhile() {
    let (hub, remote) = hub_with_a_remote();
    let task = word(&hub.implement("touch a", &["--repo", "service", "--hitl", "--branch", "add-a"])["id"]);
    assert_eq!(hub.git(&["-C", &remote, "diff", "--name-only", "main", "add-a"]), "a");
    let theirs = hub.commit(&[("b", "theirs\n")]);
    hub.git(&["push", "--quiet", &remote, "main"]);

    hub.ok(&["approve", &task]);

    let merged = word(&hub.settled(&task)["merged_commit"]);
    assert_eq!(hub.git(&["-C", &remote, "rev-list", "-2", "main"]), format!("{merged}\n{theirs}"));
    assert_eq!(hub.git(&["rev-parse", "main"]), theirs);
    assert_eq!(hub.json(&["audit", "verify"])["trailers"], 1);
}

#[test]
fn a_refused_push_holds_the_task_with_the_remotes_words_until_a_retry() {
    let (hub, remote) = hub_with_a_remote();
    let hook = Path::new(&remote).join("hooks/update");
    install(&hook, "echo main is frozen; test $1 != refs/heads/main");

    let task = hub.implement("touch a", &["--repo", "service"]);
    assert_eq!(held(&task), "gate-error");
    assert_says(&word(&task["hold"]["message"]), &["main is frozen", "metacore retry t1"]);

    std::fs::remove_file(hook).unwrap();
    hub.ok(&["retry", "t1"]);
    assert_merged(&hub.settled("t1"));
}

#[test]
fn a_repo_that_cannot_be_added_leaves_the_config_as_it_was() {
    let (hub, remote) = hub_with_a_remote();
    let config = || std::fs::read_to_string(hub.home.join("config.toml")).unwrap();
    let before = config();
    hub.cli(&["repo", "add", "service", "."]).refused(&["`service` is there already"]);
    hub.cli(&["repo", "add", "a b", "."]).refused(&["cannot name a repo"]);
    hub.cli(&["repo", "add", "gone", &format!("file://{remote}.gone")]).refused(&["cannot reach"]);
    hub.cli(&["repo", "add", "plain", &text(&hub.out)]).refused(&["not in a git repository"]);
    assert_eq!(config(), before);

    hub.ok(&["repo", "add", "bare", &remote]);
    assert_merged(&hub.implement("touch a", &["--repo", "bare"]));
}
