//! What remote workers cost the daemon, and how soon it acts on their work.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};

use crate::fakes::adding;
use crate::fakes::peer::{Peer, STREAMING, Turn};
use crate::row;
use crate::scene::{Daemon, hub_with, median, middle, show, spread_out, wait_for_merges};
use crate::support::{Hub, finish, text};

/// Creates the file that the prompt names.
fn do_as_asked(turn: &Turn<'_>) {
    let prompt = turn.text();
    turn.returns(&adding(prompt.split("file=").nth(1).unwrap().split_whitespace().next().unwrap(), "X = 1"));
}

pub fn many() {
    const TASKS: usize = 1000;
    const WATCHED: Duration = Duration::from_secs(10);
    // The peer has a connection open for each.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let (hub, peer) = (hub_with(100, spread_out), Peer::start(STREAMING));
    hub.configure(&peer.worker());
    let daemon = Daemon::of(&hub);
    let idle = daemon.megabytes("VmRSS");

    let ids = daemon.submit(&hub, TASKS, &Value::Null);
    (1..=TASKS).for_each(|number| peer.turn(number).becomes("working", "Thinking"));
    // Long enough for spare threads to end, whose time would otherwise leave the sum.
    std::thread::sleep(WATCHED + Duration::from_secs(2));
    let before = daemon.cpu();
    std::thread::sleep(WATCHED);
    let share = daemon.cpu().saturating_sub(before).div_duration_f64(WATCHED) * 100.0;
    let measured = format!("{}, {share:.1}% of a core", daemon.megabytes("VmHWM"));
    row("Peak memory with 1,000 remote tasks followed at once", measured, "150 MB", format!("Idle: {idle}"));

    (1..=TASKS).for_each(|number| do_as_asked(&peer.turn(number)));
    wait_for_merges(&hub, &ids);
    row("Peak memory once they all complete together and merge", daemon.megabytes("VmHWM"), "", "");
}

/// From the peer's completion: until the hub is seen to measure the patch, and until the test command runs.
fn one_completion(hub: &Hub, daemon: &Daemon, peer: &Peer, number: usize) -> (Duration, Duration) {
    let file = format!("new{number}.py");
    let ids = daemon.submit(hub, 1, &json!({"prompt": format!("Create file={file}"), "files": [file]}));
    let (turn, mut watch) = (peer.turn(number), TcpStream::connect(&daemon.address).unwrap());
    watch.write_all(daemon.request("/v1/watch", &json!(ids).to_string()).as_bytes()).unwrap();
    let mut views = BufReader::new(watch).lines().map(Result::unwrap).filter(|line| line.starts_with('{'));
    views.next();
    // A real turn takes minutes, so nothing of its beginning is left to do.
    std::thread::sleep(Duration::from_millis(200));
    std::fs::write(hub.out.join("runs"), "").unwrap();

    let (began, wall) = (Instant::now(), SystemTime::now());
    do_as_asked(&turn);
    views.find(|view| !view.contains(r#""state":"IN_PROGRESS""#));
    let measuring = began.elapsed();

    wait_for_merges(hub, &ids);
    let first_run = std::fs::read_to_string(hub.out.join("runs")).unwrap().lines().next().unwrap().parse().unwrap();
    (measuring, (UNIX_EPOCH + Duration::from_nanos(first_run)).duration_since(wall).unwrap())
}

pub fn completion() {
    const RUNS: usize = 21;
    let (hub, peer) = (hub_with(1000, spread_out), Peer::start(STREAMING));
    let gate = format!("[gates.tests]\nrun = 'date +%s%N >>\"{}/runs\"'\n", text(&hub.out));
    hub.commit(&[(".metacore/config.toml", &gate)]);
    hub.configure(&peer.worker());
    let daemon = Daemon::of(&hub);
    let (measuring, running) = (1..=RUNS).map(|number| one_completion(&hub, &daemon, &peer, number)).unzip();

    let mut number = 0;
    let plain = median(RUNS, || {
        number += 1;
        let apply = hub.command("sh", &["-c", "git apply --index && git commit -qm patch"]);
        assert_eq!(finish(apply, &adding(&format!("plain{number}.py"), "X = 1")).code, 0);
    });
    let baseline = format!("`git apply` and `git commit`: {}", show(plain));
    row(
        "From a peer's completion to the start of the gates, on 1,000 files",
        show(middle(measuring)),
        "20 ms",
        baseline,
    );
    row("From that completion until the test command runs", show(middle(running)), "", "");
}
