//! Tasks from submission to merge, against the same work in plain git.

use std::time::Duration;

use serde_json::Value;

use crate::row;
use crate::scene::{Daemon, hub_with, noise, show, spread_out, succeed, time, versus, wait_for_merges};
use crate::support::{Hub, finish, text, until};

/// A fresh work tree for the task and another for its merge, as a script would do it.
fn plain_task(hub: &Hub, n: u32) {
    let (work, trial, branch) = (text(&hub.out.join("work")), text(&hub.out.join("trial")), format!("plain{n}"));
    hub.git(&["worktree", "add", "-qb", &branch, &work, "main"]);
    std::fs::write(format!("{work}/{branch}.py"), "X = 1\n").unwrap();
    hub.git(&["-C", &work, "add", "-A"]);
    hub.git(&["-C", &work, "commit", "-qm", "x"]);
    hub.git(&["worktree", "add", "-q", "--detach", &trial, "main"]);
    hub.git(&["-C", &trial, "merge", "-q", "--no-ff", "-m", "x", &branch]);
    hub.git(&["merge", "-q", "--ff-only", &hub.git(&["-C", &trial, "rev-parse", "HEAD"])]);
    [work, trial].iter().for_each(|tree| _ = hub.git(&["worktree", "remove", "--force", tree]));
}

/// From a cold hub. The baseline is scaled up from `samples` plain tasks.
fn compare(work: &str, goal: &str, hub: &Hub, tasks: u32, samples: u32) {
    let ours = time(|| wait_for_merges(hub, &Daemon::of(hub).submit(hub, tasks as usize, &Value::Null)));
    let plain = time(|| (0..samples).for_each(|n| plain_task(hub, n))) * tasks / samples;
    row(work, versus(ours, plain), goal, format!("Plain git: {}", show(plain)));
}

pub fn tasks() {
    compare("20 tasks on 1,000 files", "4x", &hub_with(1000, spread_out), 20, 20);
}

pub fn large() {
    compare("20 tasks on 50,000 files", "10x", &hub_with(50_000, spread_out), 20, 2);
}

pub fn shapes() {
    compare("200 tasks on 1,000 files", "", &hub_with(1000, spread_out), 200, 10);
    compare("20 tasks on 5,000 files in one folder", "", &hub_with(5000, |n| format!("f{n}.txt")), 20, 4);
    let deep = |n: usize| {
        format!("{}/f{n}.txt", (0..8).map(|level| format!("d{}", (n >> level) & 1)).collect::<Vec<_>>().join("/"))
    };
    compare("20 tasks on 5,000 files, 8 folders deep", "", &hub_with(5000, deep), 20, 4);

    let hub = hub_with(1000, spread_out);
    (0..10).for_each(|n| hub.write(&[(&format!("assets/{n}.bin"), &noise(10_000_000))]));
    hub.commit(&[]);
    compare("20 tasks on 1,000 files and ten of 10 MB", "", &hub, 20, 4);

    let hub = hub_with(1000, spread_out);
    let commit = |n: u32| {
        let from = if n == 0 { "from refs/heads/main^0\n" } else { "" };
        format!(
            "commit refs/heads/main\ncommitter T <t@example.com> {n} +0000\ndata 1\nx\n{from}M 644 inline count\ndata <<E\n{n}\nE\n\n"
        )
    };
    assert_eq!(
        finish(hub.command("git", &["fast-import", "--quiet"]), &(0..100_000).map(commit).collect::<String>()).code,
        0
    );
    hub.git(&["reset", "-q", "--hard"]);
    compare("20 tasks on 1,000 files and 100,000 commits", "", &hub, 20, 10);
}

fn fill_queue(hub: &Hub, tasks: usize) -> Vec<String> {
    succeed(hub, &["queue", "pause"]);
    let ids = Daemon::of(hub).submit(hub, tasks, &Value::Null);
    until(|| {
        std::thread::sleep(Duration::from_millis(500));
        hub.json(&["queue"])["entries"].as_array().unwrap().len() == tasks
    });
    ids
}

pub fn queue() {
    const SAMPLES: u32 = 64;
    let hub = hub_with(2000, spread_out);
    let ids = fill_queue(&hub, 512);
    let ours = time(|| {
        succeed(&hub, &["queue", "resume"]);
        wait_for_merges(&hub, &ids);
    });
    for n in 0..SAMPLES {
        hub.git(&["switch", "-qc", &format!("plain{n}"), "main"]);
        hub.commit(&[(&format!("plain{n}.py"), "X = 1\n")]);
    }
    hub.git(&["switch", "-q", "main"]);
    let plain =
        time(|| (0..SAMPLES).for_each(|n| _ = hub.git(&["merge", "-q", "--no-ff", "-m", "x", &format!("plain{n}")])))
            * 512
            / SAMPLES;
    row("512 approved changes merged", versus(ours, plain), "70x", format!("`git merge`: {}", show(plain)));

    for (work, bad, goal) in [("", "none", 2), (", 3 of them bad", "t9.py t30.py t55.py", 28)] {
        let hub = hub_with(10, spread_out);
        let runs = hub.out.join("runs");
        let suite = format!("echo >>{}; for bad in $(cat trap); do test ! -e $bad || exit 1; done", runs.display());
        hub.commit(&[
            (".metacore/config.toml", &format!("[gates.tests]\nrun = '{suite}'\n[policy]\nmax_rework = 0\n")),
            ("trap", ""),
        ]);
        let ids = fill_queue(&hub, 64);
        hub.commit(&[("trap", bad)]);
        std::fs::write(&runs, "").unwrap();
        succeed(&hub, &["queue", "resume"]);
        hub.cli(&["wait"].into_iter().chain(ids.iter().map(String::as_str)).collect::<Vec<_>>());
        let merged = hub.json(&["list", "--state", "MERGED"]).as_array().unwrap().len();
        assert_eq!(merged, 64 - bad.matches(".py").count());
        row(
            format!("Suite runs for 64 queued changes{work}"),
            std::fs::read(&runs).unwrap().len(),
            goal,
            "One at a time: 64",
        );
    }
}
