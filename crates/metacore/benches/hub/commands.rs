//! How long single commands take, from the program's start to its end.

use std::time::Duration;

use metacore_contracts::rules::Policy;
use metacore_core::calibration::{Tally, judge};

use crate::row;
use crate::scene::{Daemon, hub_with, median, middle, show, spread_out, succeed, time};
use crate::support::{Hub, text};

const RUNS: usize = 31;

fn git_status(hub: &Hub) -> String {
    format!("`git status`: {}", show(median(RUNS, || hub.git(&["status", "--porcelain"]))))
}

/// The first command after a stop, which starts the daemon and waits until it answers.
pub fn cold_start(hub: &Hub) -> Duration {
    let start = |_| {
        succeed(hub, &["stop"]);
        time(|| succeed(hub, &["queue"]))
    };
    middle((0..9).map(start).collect())
}

pub fn daemon() {
    let hub = hub_with(20, spread_out);
    let daemon = Daemon::of(&hub);
    crate::scene::wait_for_merges(&hub, &daemon.submit(&hub, 10, &serde_json::Value::Null));
    row("`list`, with the daemon running", show(median(RUNS, || succeed(&hub, &["list"]))), "15 ms", git_status(&hub));
    row("An idle daemon's memory, after 10 tasks", daemon.megabytes("VmRSS"), "30 MB", "");
    let bare = format!("`metacore --version`: {}", show(median(RUNS, || succeed(&hub, &["--version"]))));
    row("Starting the daemon, and its first answer", show(cold_start(&hub)), "100 ms", bare);
    row("`demo`", show(time(|| succeed(&hub, &["demo"]))), "5 s", "");
}

pub fn turn() {
    let hub = hub_with(1000, spread_out);
    hub.run("Create a file", &["new.py"], &["--worker", "external", "--detach"]);
    let workspace = hub.json(&["next", "t1"])["dispatch"]["workspace"].as_str().unwrap().to_owned();
    std::fs::write(format!("{workspace}/new.py"), "X = 1\n").unwrap();
    row("`next`, on 1,000 files", show(median(RUNS, || succeed(&hub, &["next", "t1"]))), "20 ms", git_status(&hub));
    row(
        "An unchanged `gate`, on 1,000 files",
        show(median(RUNS, || succeed(&hub, &["gate", "t1.1"]))),
        "20 ms",
        git_status(&hub),
    );

    let check = |nodes: usize| {
        let next = |n| if n + 1 == nodes { "review".to_owned() } else { format!("n{}", n + 1) };
        let node = |n| {
            format!("  n{n}:\n    agent: implementer\n    gates: [tests]\n    next: {{pass: {}, fail: n0}}\n", next(n))
        };
        let file = hub.out.join("long.yaml");
        std::fs::write(&file, format!("start: n0\nnodes:\n{}", (0..nodes).map(node).collect::<String>())).unwrap();
        show(median(RUNS, || succeed(&hub, &["map", "check", &text(&file)])))
    };
    row(
        "`map check` of 1,000 nodes",
        check(1000),
        "50 ms",
        format!("1 node: {}; 10,000 nodes: {}", check(1), check(10_000)),
    );
}

pub fn calibration() {
    let hub = Hub::empty();
    let label = |_| {
        let confidence = fastrand::f64();
        (confidence, fastrand::f64() < confidence)
    };
    let labels: Vec<(f64, bool)> = (0..1_000_000).map(label).collect();
    let file = hub.out.join("labels.csv");
    std::fs::write(
        &file,
        labels.iter().map(|(confidence, good)| format!("{confidence:.4},{}\n", u8::from(*good))).collect::<String>(),
    )
    .unwrap();
    let report = median(5, || succeed(&hub, &["calibration", "--from", &text(&file), "--max-error", "0.05"]));
    let sum = median(5, || {
        hub.command("awk", &["-F,", "{s += ($1 - $2) ^ 2} END {print s / NR}", &text(&file)]).output().unwrap()
    });
    row("A report on 1,000,000 labels", show(report), "1 s", format!("The Brier score alone, in awk: {}", show(sum)));

    let decide = |count: usize| {
        let (mut tally, policy) = (Tally::default(), Policy { max_error: Some(0.05), ..Policy::default() });
        labels[..count].iter().for_each(|(confidence, good)| tally.add(*confidence, *good));
        show(median(RUNS, || judge(&tally, &tally, 0.95, &policy)))
    };
    row(
        "A merge decision on 1,000,000 labels",
        decide(1_000_000),
        "No slower",
        format!("On 10,000: {}", decide(10_000)),
    );
}
