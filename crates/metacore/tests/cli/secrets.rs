//! Secrets reach only the worker that names them, and nothing that the hub stores or shows.

use serde_json::json;

use crate::remotes::bare_copy;
use crate::steps::{OBEDIENT, adding, assert_says, patch_ready};
use crate::support::{Hub, assert_merged, held};

const SECRET: &str = "dummy-4f9c1e77";

fn hub_with_a_secret() -> Hub {
    let mut hub = Hub::plain();
    hub.env.extend([("SERVICE_LOGIN".into(), SECRET.into()), ("UNNAMED_TOKEN".into(), "dummy-unnamed".into())]);
    hub.configure(&(hub.worker("script", OBEDIENT) + "env = [\"SERVICE_LOGIN\"]\n"));
    hub
}

#[track_caller]
fn assert_kept_out(hub: &Hub, secret: &str) {
    let commands = [&["audit", "export"][..], &["dlq", "list"], &["list"], &["show", "t1"], &["logs", "t1"]];
    let mut kept = commands.map(|command| hub.ok(&[command, &["--json"]].concat())).to_vec();
    hub.ok(&["stop"]);
    kept.extend(
        ["hub.db", "daemon.log"].map(|file| String::from_utf8_lossy_owned(std::fs::read(hub.home.join(file)).unwrap())),
    );
    assert_eq!(kept.iter().position(|said| said.contains(secret)), None);
}

#[test]
fn what_an_agent_prints_or_hands_off_is_redacted() {
    let hub = hub_with_a_secret();
    let agent = r#"env | tee "$OUT/env"; echo "summary: it is $SERVICE_LOGIN" | metacore handoff; exit 1"#;

    assert_eq!(held(&hub.implement(agent, &[])), "worker-error");

    let given = hub.noted("env");
    assert!(given.contains(SECRET) && !given.contains("dummy-unnamed"), "{given}");
    assert_says(&hub.ok(&["logs", "t1"]), &["SERVICE_LOGIN=", "redacted"]);
    assert_kept_out(&hub, SECRET);
    assert_kept_out(&hub, given.lines().find_map(|line| line.strip_prefix("METACORE_TOKEN=")).unwrap());
}

#[test]
fn events_and_their_refusals_are_redacted() {
    let hub = hub_with_a_secret();
    let task = hub.external_task(&[]);
    let refused = [
        json!({"type": SECRET}).to_string(),
        json!({"type": "cancel", "task_id": task, SECRET: true}).to_string(),
        format!("not JSON, but {SECRET}"),
    ];
    for event in refused {
        let done = hub.pipe(&["event"], &event);
        assert!(done.code == 1 && !done.stderr.contains(SECRET), "{done:#?}");
    }
    hub.event(json!({"type": "worker_failed", "task_id": task, "reason": format!("{SECRET} expired")})).accepted();
    assert_kept_out(&hub, SECRET);
}

#[test]
fn a_patch_that_was_redacted_in_the_dlq_is_never_merged_in_that_form() {
    let hub = hub_with_a_secret();
    hub.event(patch_ready("t1", json!({"diff": adding("fixture", SECRET)}))).refused(&["no task t1"]);
    hub.external_task(&[]);
    hub.cli(&["dlq", "replay", "d1"]).refused(&["cannot be replayed", "send it again"]);
}

#[test]
fn the_password_in_a_repos_url_stays_out_of_the_log() {
    let hub = Hub::plain();
    let (remote, url) = (bare_copy(&hub), format!("https://bot:{SECRET}@git.invalid/own.git"));
    hub.git(&["config", "--global", &format!("url.{remote}.insteadOf"), &url]);
    hub.ok(&["repo", "add", "own", &url]);

    assert_merged(&hub.implement("touch a", &["--repo", "own"]));

    assert!(!hub.ok(&["repo", "list"]).contains(SECRET));
    hub.ok(&["audit", "verify"]);
    assert_kept_out(&hub, SECRET);
}
