//! A merged commit's receipt says how it came to merge, and anyone with the public key can check it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::steps::{assert_says, each, parse, word};
use crate::support::{BUGGY, Done, FIX, Hub, assert_merged, held};

/// What a stranger learns, who has the two files and no hub.
fn check(receipt: &str, key: &str, flags: &[&str]) -> Done {
    let stranger = Hub::empty();
    stranger.write(&[("receipt.json", receipt), ("hub.pem", key)]);
    let done = stranger.cli(&[&["receipt", "verify", "receipt.json", "--key", "hub.pem"], flags].concat());
    assert!(!stranger.home.join("hub.db").exists());
    done
}

fn statement(hub: &Hub, commit: &str) -> Value {
    check(&hub.ok(&["receipt", commit]), &hub.ok(&["receipt", "key"]), &["--json"]).json()
}

#[test]
fn a_receipt_names_the_task_tree_gates_verdict_approver_and_prompts() {
    let hub = Hub::new(&BUGGY, FIX);
    let task = hub.run("Make add add", &["calc.sh"], &[]);

    let statement = statement(&hub, "HEAD");

    let (commit, said) = (hub.git(&["rev-parse", "main"]), &statement["predicate"]);
    assert_eq!(statement["subject"], json!([{"name": "repo:main", "digest": {"gitCommit": commit}}]));
    assert_eq!((&said["task"]["id"], &said["task"]["title"]), (&json!("t1"), &json!("Make add add")));
    assert_eq!(said["tree"], hub.git(&["rev-parse", "main^{tree}"]));
    assert_eq!((&said["patch"]["commit"], &said["tested"]["commit"]), (&task["commit"], &json!(commit)));
    assert_eq!(each(&said["patch"]["gates"], "name"), ["scope", "protected", "tests", "test-integrity"]);
    assert_eq!(said["tested"]["gates"][1]["tests"]["passed"], 2);
    assert_eq!(
        [&said["verdict"]["verdict"], &said["verdict"]["arbiter"], &said["approver"]],
        ["APPROVE", "rules", "arbiter"]
    );
    let version = &task["path"][0]["prompt_version"];
    assert_eq!(said["prompts"], json!([{"dispatch": "t1.1", "agent": "implementer", "version": version}]));
    let approval = format!("Metacore-Audit: {}:{}", said["approval"]["seq"], word(&said["approval"]["hash"]));
    assert_says(&hub.git(&["log", "-1"]), &[&approval]);
    for name in ["t1", "main", &commit, &commit[..7].to_uppercase()] {
        assert_eq!(hub.ok(&["receipt", name]), hub.ok(&["receipt", "HEAD"]));
    }
}

#[test]
fn a_receipt_shows_a_waiver_and_the_later_tree_on_which_a_batch_was_tested() {
    let hub = Hub::plain();
    hub.ok(&["queue", "pause"]);
    assert_eq!(held(&hub.implement("mkdir -p .github/workflows; touch .github/workflows/ci.yml", &[])), "arbiter");
    hub.ok(&["approve", "t1", "--waive", "protected", "--reason", "I asked for it"]);
    for commands in ["touch a", "touch b"] {
        hub.until_state(&hub.begin(commands, &[]), "MERGING");
    }
    hub.ok(&["queue", "resume"]);
    assert_merged(&hub.settled("t3"));

    let said = check(&hub.ok(&["receipt", "t1"]), &hub.ok(&["receipt", "key"]), &[]).stdout;
    assert_says(&said, &["protected fail", "ESCALATE_HUMAN", "approver  the operator", "protected: I asked for it"]);
    let inner = statement(&hub, "main~")["predicate"].take();
    assert_eq!([&inner["task"]["id"], &inner["tested"]["commit"]], ["t2", &hub.git(&["rev-parse", "main"])]);
}

#[test]
fn a_receipt_holds_however_it_was_saved_and_not_once_it_is_changed() {
    let (hub, other) = (Hub::plain(), Hub::plain());
    let commit = word(&hub.implement("touch a", &[])["merged_commit"]);
    let (receipt, key) = (hub.ok(&["receipt", "HEAD"]), hub.ok(&["receipt", "key"]));
    let with = |field: &str, value: Value| {
        let mut envelope = parse(&receipt);
        envelope[field] = value;
        envelope.to_string()
    };
    let payload = String::from_utf8(STANDARD.decode(word(&parse(&receipt)["payload"])).unwrap()).unwrap();
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));

    check(&windows(&receipt), &windows(&key), &["--commit", &commit[..8]]).accepted();
    let url_safe = base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(&payload);
    check(&with("payload", url_safe.into()), &key, &[]).accepted();

    let forged = STANDARD.encode(payload.replace(r#""approver":"arbiter""#, r#""approver":"operator""#));
    for changed in [with("payload", forged.into()), with("payloadType", "text".into()), with("signatures", json!([]))] {
        check(&changed, &key, &[]).refused(&["did not sign"]);
    }
    check(&receipt, &other.ok(&["receipt", "key"]), &[]).refused(&["another hub's"]);
    check(&receipt, &key, &["--commit", "0123456789"]).refused(&[&format!("is for commit {commit}")]);
    check(&receipt, "", &[]).refused(&["not an Ed25519 public key", "metacore receipt key"]);
    check(&key, &key, &[]).refused(&["is not a receipt"]);
}

#[test]
fn there_is_no_receipt_for_what_the_hub_did_not_merge_or_from_a_store_that_was_edited() {
    let hub = Hub::plain();
    hub.implement("touch a", &["--hitl"]);
    hub.cli(&["receipt", "t1"]).refused(&["HUMAN_REQUIRED"]);
    hub.cli(&["receipt", "HEAD"]).refused(&["merged no commit"]);
    hub.ok(&["approve", "t1"]);
    let (merged, own) = (word(&hub.settled("t1")["merged_commit"]), hub.commit(&[("b", "")]));

    hub.tamper(&format!("UPDATE tasks SET json = replace(json, '{merged}', '{own}')"));
    hub.cli(&["receipt", "HEAD"]).refused(&["no receipt is signed", "not what the log gives"]);

    hub.rewrite(&merged, &own);
    hub.cli(&["receipt", "HEAD"]).refused(&["no receipt is signed", "rewritten"]);
}
