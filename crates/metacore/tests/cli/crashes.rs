//! The real daemon under `kill -9`, and on a full disk. `cargo xtask interop crashes` runs the long ones.

use std::collections::BTreeSet;
use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

use fastrand::Rng;
use rustix::process::Signal;

use crate::remotes::bare_copy;
use crate::steps::{each, install, is_running, signal, word};
use crate::support::{Done, Hub, PROGRAM, assert_merged, text, until};

/// A git that kills the daemon, once, as it is called with the word in `$OUT/trap` or just after.
const TRAPPED_GIT: &str = r#"spring() { [ -e "$OUT/trap" ] && mv "$OUT/trap" "$OUT/sprung" && kill -9 "$daemon"; } 2>/dev/null
[ -e "$OUT/trap" ] && read -r when word daemon <"$OUT/trap" && case "$when $* " in
    "before"*" $word "*) spring ;;
    "after"*" $word "*) "$GIT" "$@"; status=$?; spring; exit $status ;;
esac
exec "$GIT" "$@""#;

struct Storm {
    hub: Hub,
    dice: Rng,
    /// The repository that tasks merge into, and the git commands that move its branch.
    target: String,
    moves: &'static [&'static str],
    acknowledged: BTreeSet<String>,
    submitted: usize,
}

impl Storm {
    fn new(seed: u64, pushes: bool) -> Self {
        let mut hub = Hub::plain();
        let git = metacore_sandbox::find_program("git", &hub.env["PATH"]).unwrap();
        install(&hub.user.join("bin/git"), &format!("OUT={:?} GIT={git:?}\n{TRAPPED_GIT}", hub.out));
        hub.env.insert("PATH".into(), format!("{}:{}", text(&hub.user.join("bin")), hub.env["PATH"]));
        let (target, moves): (_, &[_]) =
            if pushes { (bare_copy(&hub), &["push"]) } else { (text(&hub.repo), &["update-ref", "read-tree"]) };
        hub.ok(&["repo", "add", "project", &if pushes { format!("file://{target}") } else { target.clone() }]);
        hub.write(&[("notes.txt", "not committed\n"), ("untracked", "mine\n")]);
        Self { hub, dice: Rng::with_seed(seed), target, moves, acknowledged: BTreeSet::new(), submitted: 0 }
    }

    fn submit(&mut self) -> std::process::Child {
        self.submitted += 1;
        let prompt = format!("implementer: echo {0} >file{0}", self.submitted);
        let mut run =
            self.hub.command(PROGRAM, &["run", &prompt, "--repo", "project", "--files", "**", "--detach", "--json"]);
        run.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    fn hear(&mut self, submission: std::process::Child) {
        let done = Done::from(submission);
        self.acknowledged.extend((done.code == 0).then(|| word(&done.json()["id"])));
    }

    fn pause(&mut self, most_ms: u64) {
        std::thread::sleep(Duration::from_micros(self.dice.u64(..most_ms * 1000)));
    }

    fn kill_at_any_moment(&mut self) {
        self.hub.ok(&["queue"]);
        let (daemon, submission) = (self.hub.daemon(), self.submit());
        self.pause(250);
        signal(daemon, Signal::KILL);
        until(|| !is_running(daemon));
        self.hear(submission);
    }

    fn kill_in_a_merge(&mut self) {
        self.hub.ok(&["queue"]);
        let (daemon, when) = (self.hub.daemon(), if self.dice.bool() { "before" } else { "after" });
        let trap = format!("{when} {} {}\n", self.dice.choice(self.moves).unwrap(), daemon.as_raw_pid());
        std::fs::write(self.hub.out.join("laid"), trap).unwrap();
        std::fs::rename(self.hub.out.join("laid"), self.hub.out.join("trap")).unwrap();
        let submission = self.submit();
        until(|| !is_running(daemon));
        self.hear(submission);
    }

    /// Follows a kill, so that this one falls in the start and the recovery.
    fn kill_as_it_starts(&mut self) {
        let mut serve = self.hub.command(PROGRAM, &["serve"]).stderr(Stdio::null()).spawn().unwrap();
        self.pause(80);
        serve.kill().and_then(|()| serve.wait()).unwrap();
    }

    fn rage(mut self, kills: usize) {
        for kill in 0..kills {
            match kill % 4 {
                1 => self.kill_in_a_merge(),
                2 => self.kill_as_it_starts(),
                _ => self.kill_at_any_moment(),
            }
        }

        let (hub, target) = (&self.hub, ["-C", &self.target]);
        let stored: BTreeSet<String> = each(&hub.json(&["list", "--all"]), "id").iter().map(word).collect();
        assert!(stored.is_superset(&self.acknowledged), "lost: {:?}", &self.acknowledged - &stored);
        let wait: Vec<&str> = ["wait"].into_iter().chain(stored.iter().map(String::as_str)).collect();
        for task in hub.json(&wait).as_array().unwrap() {
            assert_merged(task);
            assert_eq!(task["rework_count"], 0, "{task:#}");
        }
        let git = |arguments: &[&str]| hub.git(&[&target, arguments].concat());
        let trailers = git(&["log", "--format=%(trailers:key=Metacore-Task,valueonly)", "main"]);
        let mut merged: Vec<&str> = trailers.split_whitespace().collect();
        merged.sort_unstable();
        assert_eq!(merged, wait[1..]);
        assert_eq!(git(&["ls-tree", "--name-only", "main"]).matches("file").count(), stored.len());
        git(&["fsck", "--strict"]);
        assert_eq!(hub.git(&["status", "--porcelain"]), "M notes.txt\n?? untracked");
        assert_eq!(hub.json(&["audit", "verify"])["problems"], serde_json::json!([]));
    }
}

#[test]
fn every_task_merges_once_into_a_checkout_however_the_daemon_is_killed() {
    Storm::new(1, false).rage(24);
}

#[test]
fn every_task_is_pushed_once_however_the_daemon_is_killed() {
    Storm::new(2, true).rage(12);
}

#[test]
#[ignore = "takes minutes"]
fn five_hundred_kills_lose_nothing_and_merge_nothing_twice() {
    std::thread::scope(|scope| {
        scope.spawn(|| Storm::new(3, false).rage(300));
        scope.spawn(|| Storm::new(4, true).rage(200));
    });
}

impl Hub {
    /// Fills the disk until only `room` bytes are free. Dropping the result frees it again.
    fn fill_the_disk(&self, room: u64) -> tempfile::NamedTempFile {
        let disk = rustix::fs::statvfs(&self.out).unwrap();
        assert!(disk.f_blocks * disk.f_frsize < 100 << 20, "TMPDIR must be on a small file system of its own");
        let mut ballast = tempfile::NamedTempFile::new_in(&self.out).unwrap();
        while ballast.write_all(&[1; 4096]).is_ok() {}
        let size = ballast.as_file().metadata().unwrap().len();
        ballast.as_file().set_len(size.saturating_sub(room)).unwrap();
        ballast
    }

    /// The task merges, at most after the retry that its hold advises.
    #[track_caller]
    fn recovers(&self, id: &str) {
        if self.settled(id)["state"] != "MERGED" {
            self.ok(&["retry", id]);
        }
        assert_merged(&self.settled(id));
    }
}

#[test]
#[ignore = "needs TMPDIR on a small file system"]
fn a_full_disk_refuses_new_work_and_loses_none_wherever_it_strikes() {
    let hub = Hub::plain();
    hub.operate("[limits]\nfree_disk = 0\n");
    let mut taken = vec![hub.begin(r#"echo early >early; echo >"$OUT/began"; await go"#, &[])];
    hub.until_noted("began");

    let ballast = hub.fill_the_disk(0);
    hub.cli(&["run", "implementer: touch refused", "--files", "**", "--detach"]).refused(&["full", "check the disk"]);
    hub.allow("go");
    assert_eq!(each(&hub.json(&["list"]), "id"), ["t1"]);
    hub.crash();
    drop(ballast);
    hub.recovers("t1");

    // With a little more room each time, the disk runs out at each step of a task's life in turn.
    let mut troubled = 0;
    for room in (0..).step_by(20 << 10) {
        // A new daemon's write-ahead log is empty, so that each write needs room.
        hub.ok(&["stop"]);
        hub.ok(&["list"]);
        let ballast = hub.fill_the_disk(room);
        let run =
            hub.cli(&["run", &format!("implementer: echo {room} >file{room}"), "--files", "**", "--detach", "--json"]);
        let id = (run.code == 0).then(|| word(&run.json()["id"]));
        let is_merged = |id: &String| hub.task(id)["state"] == "MERGED";
        let is_full = || rustix::fs::statvfs(&hub.out).unwrap().f_bavail == 0;
        until(|| id.as_ref().is_none_or(|id| is_full() || is_merged(id) || !hub.task(id)["hold"].is_null()));
        std::thread::sleep(Duration::from_millis(200));
        let had_room = id.as_ref().is_some_and(is_merged);
        drop(ballast);
        if let Some(id) = id {
            hub.recovers(&id);
            assert_eq!(hub.git(&["show", &format!("main:file{room}")]), room.to_string());
            taken.push(id);
        }
        if had_room {
            break;
        }
        troubled += 1;
    }

    assert!(troubled > 5, "the disk ran out only {troubled} times");
    assert_eq!((hub.merged_tasks(), hub.git(&["show", "main:early"])), (taken, "early".into()));
    assert_eq!(hub.git(&["status", "--porcelain"]), "");
    hub.git(&["fsck", "--strict"]);
    hub.ok(&["audit", "verify"]);
}
