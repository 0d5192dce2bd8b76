//! A backup of a running hub brings back all that it had, and a restore destroys nothing.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;

use crate::steps::{assert_says, each, word};
use crate::support::{Hub, assert_merged, held, text};

impl Hub {
    fn back_up(&self, name: &str) -> String {
        let file = text(&self.user.join(name));
        self.ok(&["backup", &file]);
        file
    }

    fn lose_the_home(&self) {
        self.ok(&["stop"]);
        std::fs::remove_dir_all(&self.home).unwrap();
    }
}

fn mode(path: impl AsRef<Path>) -> u32 {
    path.as_ref().metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn a_lost_home_comes_back_with_its_log_tokens_keys_transcripts_and_unmerged_work() {
    let hub = Hub::plain();
    assert_merged(&hub.implement("echo said so; touch a", &[]));
    let offered = word(&hub.implement("echo unmerged >b", &["--hitl"])["offered"]);
    hub.git(&["branch", "--delete", "--force", &offered]);
    hub.git(&["gc", "--quiet", "--prune=now"]);
    hub.event(json!({"type": "nonsense"})).refused(&["nonsense"]);
    let token = hub.token("orchestrator");
    let shown = || {
        let commands = ["audit export", "list --json", "dlq list", "logs t1", "diff t2", "receipt t1", "receipt key"];
        commands.map(|command| hub.ok(&command.split(' ').collect::<Vec<_>>()))
    };
    let (before, daemon) = (shown(), hub.daemon());

    let file = hub.back_up("hub.tar");
    assert_eq!(hub.daemon(), daemon);
    hub.lose_the_home();
    hub.ok(&["restore", &file]);

    assert_eq!([Path::new(&file), &hub.home.join("secret"), &hub.home.join("config.toml")].map(mode), [0o600; 3]);
    assert_eq!(mode(&hub.home), 0o700);
    assert_eq!(shown(), before);
    hub.with_token(&token, &["list"], "").accepted();
    hub.ok(&["approve", "t2"]);
    assert_merged(&hub.settled("t2"));
    assert_eq!(hub.git(&["show", "main:b"]), "unmerged");
    assert_merged(&hub.implement("touch c", &[]));
    assert_eq!(hub.json(&["audit", "verify"])["problems"], json!([]));
}

#[test]
fn a_turn_that_is_under_way_goes_on_from_its_files() {
    let hub = Hub::plain();
    let task = hub.begin(r#"echo turn >>turns; echo >"$OUT/began"; await go"#, &[]);
    hub.until_noted("began");

    let file = hub.back_up("hub.tar");
    hub.lose_the_home();
    hub.ok(&["restore", &file]);
    hub.allow("go");

    assert_merged(&hub.settled(&task));
    assert_eq!(hub.git(&["show", "main:turns"]), "turn\nturn");
    hub.ok(&["audit", "verify"]);
}

#[test]
fn every_backup_of_a_busy_hub_is_whole() {
    let hub = Hub::plain();
    let submit_and_back_up = |n: usize| {
        hub.begin(&format!("echo {n} >file{n}"), &["--hitl"]);
        hub.back_up(&format!("{n}.tar"))
    };
    let files: Vec<String> = (1..=4).map(submit_and_back_up).collect();

    for (file, tasks) in files.iter().zip(1..) {
        hub.lose_the_home();
        hub.ok(&["restore", file]);
        for (id, n) in (1..=tasks).map(|n| (format!("t{n}"), n)) {
            // Its turn ended, and its workspace went, between the copy of the database and the snapshot.
            if held(&hub.settled(&id)) == "worker-error" {
                hub.ok(&["retry", &id]);
                hub.settled(&id);
            }
            assert_says(&hub.ok(&["diff", &id]), &[&format!("+++ b/file{n}")]);
        }
        hub.ok(&["audit", "verify"]);
    }
}

#[test]
fn after_an_older_backup_nothing_merges_twice_and_the_audit_says_what_was_lost() {
    let hub = Hub::plain();
    hub.begin("await go; echo once >>a", &[]);
    hub.begin("await later; touch unwanted", &[]);
    let file = hub.back_up("hub.tar");
    hub.ok(&["cancel", "t2"]);
    hub.allow("go");
    assert_merged(&hub.settled("t1"));
    assert_merged(&hub.implement("touch b", &[]));
    hub.lose_the_home();

    let said = hub.ok(&["restore", &file]);

    assert_says(&said, &["merged after the backup: t1", "queue is paused", "--allow-lost"]);
    hub.allow("later");
    hub.until_waiting_for("t2", "paused");
    hub.ok(&["cancel", "t2"]);
    hub.ok(&["queue", "resume"]);
    assert_merged(&hub.implement("touch c", &[]));
    assert_eq!(hub.merged_tasks(), ["t1", "t3", "t4"]);
    assert_eq!(each(&hub.json(&["list"]), "state"), ["CANCELLED", "CANCELLED", "MERGED"]);

    let commit = hub.git(&["rev-parse", "--short=10", "main~"]);
    hub.cli(&["audit", "verify"]).refused(&[&commit, "lost when the hub was rolled back"]);
    assert_says(&hub.ok(&["audit", "verify", "--allow-lost"]), &["The log verifies", "the stored state", &commit]);
    hub.ok(&["receipt", "t4"]);
    hub.rewrite("touch c", "touch d");
    hub.cli(&["audit", "verify", "--allow-lost"]).refused(&["rewritten"]);
}

#[test]
fn nothing_is_overwritten_unasked_and_what_is_replaced_is_kept() {
    let hub = Hub::plain();
    hub.cli(&["backup", &text(&hub.user.join("none.tar"))]).refused(&["there is no hub"]);
    hub.external_task(&[]);
    let file = hub.back_up("hub.tar");
    hub.cli(&["backup", &file]).refused(&["exists"]);
    hub.cli(&["backup", &text(&hub.home.join("hub.tar"))]).refused(&["lost with it"]);
    hub.with_token(&hub.token("orchestrator"), &["backup", "stolen.tar"], "").refused(&["only the operator"]);
    hub.external_task(&[]);
    hub.operate("[limits]\ncheckouts = 3\n");

    hub.cli(&["restore", &file, "--replace"]).refused(&["metacore stop"]);
    hub.ok(&["stop"]);
    hub.cli(&["restore", &file]).refused(&["holds a hub already", "--replace"]);
    let report = hub.json(&["restore", &file, "--replace"]);

    assert_eq!(each(&hub.json(&["list"]), "id"), ["t1"]);
    hub.cli(&["audit", "verify"]).refused(&["a signed checkpoint", "lost when"]);
    let has_the_edit = |file: &Path| std::fs::read_to_string(file).unwrap().contains("checkouts");
    assert!(has_the_edit(&hub.home.join("config.toml")) && !has_the_edit(Path::new(&word(&report["other_config"]))));
    let mut replaced = Hub::plain();
    replaced.env.insert("METACORE_HOME".into(), word(&report["set_aside"]));
    std::fs::copy(hub.home.join("config.toml"), Path::new(&word(&report["set_aside"])).join("config.toml")).unwrap();
    assert_eq!(each(&replaced.json(&["list"]), "id"), ["t1", "t2"]);
}

#[test]
fn a_damaged_backup_changes_nothing_and_half_a_restore_starts_no_hub() {
    let hub = Hub::plain();
    hub.external_task(&[]);
    hub.ok(&["stop"]);
    let file = hub.back_up("hub.tar");
    let (whole, damaged) = (std::fs::read(&file).unwrap(), text(&hub.user.join("damaged.tar")));
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    let home = || std::fs::read_dir(&hub.home).unwrap().map(|entry| entry.unwrap().path()).collect::<Vec<_>>();
    let before = home();

    for bytes in [&flipped, &whole[..whole.len() - 1024], b""] {
        std::fs::write(&damaged, bytes).unwrap();
        hub.cli(&["restore", &damaged, "--replace"]).refused(&["damaged.tar cannot be restored", "damaged, cut short"]);
        assert_eq!(home(), before);
    }

    std::fs::write(hub.home.join("restore-unfinished"), "").unwrap();
    hub.cli(&["list"]).refused(&["was cut short", "--replace"]);
    hub.ok(&["restore", &file, "--replace"]);
    hub.ok(&["audit", "verify"]);
}

#[test]
fn a_backup_with_no_database_says_whose_job_that_is() {
    let hub = Hub::plain();
    let key = hub.ok(&["receipt", "key"]);
    hub.ok(&["stop"]);
    std::fs::remove_file(hub.home.join("hub.db")).unwrap();
    let file = text(&hub.user.join("node.tar"));

    assert_says(&hub.ok(&["backup", &file]), &["pg_dump"]);
    hub.lose_the_home();
    assert_says(&hub.ok(&["restore", &file]), &["pg_restore"]);

    assert_eq!(hub.ok(&["receipt", "key"]), key);
}
