//! The operator hears when a task is held, merged or failed.

use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use crate::steps::{parse, word};
use crate::support::{Hub, until};
use crate::web::Server;

/// Has each notification appended to `$OUT/heard`, after `first` has run.
pub fn notify_by_command(hub: &Hub, first: &str) {
    let script = format!("cd '{}'; {first}\ncat >>heard", hub.out.display());
    hub.operate(&format!("[notify]\nrun = {}\n", json!(["sh", "-c", script])));
}

#[track_caller]
pub fn heard(hub: &Hub, count: usize) -> Value {
    until(|| hub.noted("heard").matches('\n').count() >= count);
    hub.noted("heard").lines().map(parse).collect()
}

#[test]
fn a_command_hears_of_what_happens_once_it_is_configured() {
    let hub = Hub::plain();
    hub.implement("touch a", &[]);
    notify_by_command(&hub, "");

    hub.implement("touch b", &["--hitl"]);
    hub.ok(&["approve", "t2"]);
    hub.settled("t2");
    hub.event(json!({"type": "worker_failed", "task_id": hub.external_task(&[])})).accepted();

    let about = |news: &Value| format!("{} {}", word(&news["task"]["id"]), word(&news["event"]));
    assert_eq!(
        heard(&hub, 3).as_array().unwrap().iter().map(about).collect::<Vec<_>>(),
        ["t2 held", "t2 merged", "t3 failed"]
    );
}

#[test]
fn a_notification_that_a_crash_interrupts_is_sent_after_it() {
    let hub = Hub::plain();
    notify_by_command(&hub, "echo >tried; test -e go || exit 1");
    hub.implement("touch a", &[]);
    hub.until_noted("tried");

    hub.crash();
    hub.allow("go");
    hub.ok(&["list"]);

    assert_eq!(heard(&hub, 1)[0]["event"], "merged");
}

#[test]
fn a_webhook_is_signed_and_tried_again_when_it_fails() {
    let mut hub = Hub::plain();
    let server = Server::start(|earlier| (if earlier == 0 { 503 } else { 200 }, json!({})));
    hub.env.insert("HOOK_SECRET".into(), "dummy-signing-key".into());
    hub.operate(&format!("[notify]\nurl = \"{}/hook\"\nsecret_env = \"HOOK_SECRET\"\n", server.url));

    hub.implement("touch a", &[]);

    until(|| server.heard().len() == 2);
    let [first, second] = server.heard().try_into().unwrap();
    assert_eq!((&first.body, &parse(&second.body)["event"]), (&second.body, &json!("merged")));
    let mac = Hmac::<sha2::Sha256>::new_from_slice(b"dummy-signing-key").unwrap().chain_update(&second.body);
    assert_eq!(
        second.headers["x-metacore-signature-256"],
        format!("sha256={}", hex::encode(mac.finalize().into_bytes()))
    );
}
