//! Whoever changes the store behind the hub's back is found out, at the first entry that is wrong.

use metacore_store::Head;
use rusqlite::Connection;

use crate::steps::{assert_says, each, word};
use crate::support::{Hub, assert_merged};

impl Hub {
    /// The database, with the daemon stopped.
    pub fn database(&self) -> Connection {
        self.ok(&["stop"]);
        Connection::open(self.home.join("hub.db")).unwrap()
    }

    pub fn tamper(&self, sql: &str) {
        self.database().execute_batch(sql).unwrap();
    }

    fn entries(&self) -> u64 {
        self.json(&["audit", "verify"])["entries"].as_u64().unwrap()
    }

    /// The entry that the trailer of `commit` names.
    fn approval_of(&self, commit: &str) -> u64 {
        let trailer = self.git(&["log", "-1", "--format=%(trailers:key=Metacore-Audit,valueonly)", commit]);
        trailer.split_once(':').unwrap().0.parse().unwrap()
    }

    /// `audit verify` fails, and this is the first thing that it says.
    #[track_caller]
    fn finds_first(&self, parts: &[&str]) {
        let done = self.cli(&["audit", "verify", "--json"]);
        done.refused(parts);
        assert_says(&word(&done.json()["problems"][0]), parts);
    }

    /// Replaces `old` wherever the log has it, and makes every hash fit again.
    pub fn rewrite(&self, old: &str, new: &str) {
        let (database, mut head) = (self.database(), Head::default());
        let mut select = database.prepare("SELECT entry FROM log ORDER BY seq").unwrap();
        let entries: Vec<String> = select.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect();
        for row in entries.iter().map(|entry| head.link(entry.replace(old, new))) {
            database.execute("REPLACE INTO log VALUES (?, ?, ?)", (row.seq, row.entry, row.hash)).unwrap();
        }
        database.execute("UPDATE tasks SET json = replace(json, ?, ?)", [old, new]).unwrap();
    }
}

/// A hub that has merged `a` and then `b`.
fn two_merges() -> Hub {
    let hub = Hub::plain();
    ["touch a", "touch b"].iter().for_each(|commands| assert_merged(&hub.implement(commands, &[])));
    hub
}

#[test]
fn an_honest_log_agrees_with_its_commits_its_checkpoints_and_the_stored_state() {
    let hub = two_merges();
    hub.ok(&["stop"]);
    let said = hub.ok(&["audit", "verify"]);
    assert_says(&said, &["The log verifies", "2 merged commits", "1 signed checkpoint", "the stored state"]);
}

#[test]
fn an_edit_a_reordering_and_a_removal_are_found_at_their_entry() {
    let swap = "UPDATE log SET seq = 0 WHERE seq = 5; UPDATE log SET seq = 5 WHERE seq = 6;
                UPDATE log SET seq = 6 WHERE seq = 0";
    for (tampering, first) in [
        ("UPDATE log SET entry = entry || ' ' WHERE seq IN (4, 9)", "entry 4 does not match its hash"),
        (swap, "entry 5 does not match its hash"),
        ("DELETE FROM log WHERE seq = 7", "entry 7 is missing"),
    ] {
        let hub = Hub::plain();
        assert_merged(&hub.implement("touch a", &[]));
        hub.tamper(tampering);
        hub.finds_first(&[first]);
    }
}

#[test]
fn a_cut_tail_is_found_by_a_checkpoint_even_after_the_hub_has_gone_on() {
    let hub = two_merges();
    hub.ok(&["queue", "pause"]);
    let last = hub.entries();

    hub.tamper(&format!("DELETE FROM log WHERE seq = {last}"));

    hub.finds_first(&[&format!("entry {last} is missing"), "a signed checkpoint", "cut or rolled back"]);
    hub.ok(&["queue", "resume"]);
    hub.ok(&["stop"]);
    hub.finds_first(&[&format!("entry {last} is not the one that a signed checkpoint names")]);
}

#[test]
fn a_rollback_of_the_whole_home_is_found_by_the_targets_commits() {
    let (hub, earlier) = (Hub::plain(), tempfile::tempdir().unwrap());
    assert_merged(&hub.implement("touch a", &[]));
    let (kept, copy) = (hub.entries(), earlier.path().join("hub.db"));
    hub.database().execute("VACUUM INTO ?", [copy.to_str()]).unwrap();
    assert_merged(&hub.implement("touch b", &[]));

    hub.ok(&["stop"]);
    std::fs::copy(copy, hub.home.join("hub.db")).unwrap();
    std::fs::remove_dir_all(hub.home.join("checkpoints")).unwrap();

    let commit = format!("commit {} on `main`", hub.git(&["rev-parse", "--short=10", "main"]));
    hub.finds_first(&[&format!("entry {} is missing", kept + 1), &commit, "cut or rolled back"]);
    hub.cli(&["audit", "verify", "--allow-lost"]).refused(&["is missing"]);
}

#[test]
fn a_full_rewrite_is_found_between_the_last_witness_that_holds_and_the_first_that_does_not() {
    let hub = two_merges();
    let (sound, bad) = (hub.approval_of("main~"), hub.approval_of("main"));

    hub.rewrite("touch b", "touch c");

    hub.finds_first(&[&format!("entry {bad} is not the one"), &format!("within entries {} to {bad}", sound + 1)]);
}

#[test]
fn a_rewrite_of_what_never_merged_is_found_by_a_checkpoint_that_cannot_be_forged() {
    let hub = Hub::plain();
    hub.external_task(&[]);
    let last = hub.entries();
    hub.rewrite("done outside", "done inside");
    hub.finds_first(&[&format!("entry {last} is not the one that a signed checkpoint names")]);

    let file = std::fs::read_dir(hub.home.join("checkpoints")).unwrap().next().unwrap().unwrap().path();
    let mut checkpoint = crate::steps::parse(&std::fs::read_to_string(&file).unwrap());
    checkpoint["hash"] = hub.json(&["audit", "verify"])["head"].take();
    std::fs::write(file, checkpoint.to_string()).unwrap();
    hub.finds_first(&["is not a checkpoint that this hub signed"]);
}

#[test]
fn a_stored_state_that_the_log_does_not_give_is_found_by_the_replay() {
    for (tampering, first) in [
        ("UPDATE tasks SET json = replace(json, 'outside', 'inside') WHERE id = 1", "the stored task t1"),
        ("INSERT INTO tasks SELECT 2, state, live, active, json FROM tasks", "the stored task t2"),
        ("UPDATE records SET json = replace(json, '\"queue_paused\":false', '\"queue_paused\":true')", "tokens, rules"),
    ] {
        let hub = Hub::plain();
        hub.external_task(&[]);
        hub.tamper(tampering);
        hub.finds_first(&[first, "not what the log gives"]);
    }
}

#[test]
fn a_task_that_cannot_be_read_is_set_aside_and_the_others_go_on() {
    let hub = Hub::plain();
    ["await go; touch a", "await go; touch b"].iter().for_each(|commands| _ = hub.begin(commands, &[]));

    hub.tamper("UPDATE tasks SET json = '{\"id\":' WHERE id = 1");
    hub.allow("go");

    assert_merged(&hub.settled("t2"));
    assert_merged(&hub.implement("touch c", &[]));
    assert_eq!(each(&hub.json(&["list"]), "id"), ["t2", "t3"]);
    hub.cli(&["show", "t1"]).refused(&["task t1 cannot be read", "metacore audit verify"]);
    hub.finds_first(&["the stored task t1"]);
}

#[test]
fn a_store_from_a_newer_version_is_refused_untouched() {
    let hub = Hub::plain();
    hub.external_task(&[]);
    hub.tamper(&format!("PRAGMA user_version = {}", metacore_store::FORMAT + 1));
    let before = std::fs::read(hub.home.join("hub.db")).unwrap();

    hub.cli(&["list"]).refused(&["upgrade metacore"]);

    assert!(std::fs::read(hub.home.join("hub.db")).unwrap() == before);
}
