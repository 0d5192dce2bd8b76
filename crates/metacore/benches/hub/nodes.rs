//! A hub on PostgreSQL, with one node and with three.

#[path = "../../tests/interop/nodes/cluster.rs"]
mod cluster;

use std::time::Instant;

use metacore_contracts::text;
use rustix::process::Signal;
use serde_json::json;

use self::cluster::{Cluster, Process, submit};
use crate::load::{drive, rate_and_tail};
use crate::row;
use crate::scene::{Daemon, show, time, versus, wait_for_merges};
use crate::support::{Hub, NO_OP_GATE};

fn cluster() -> Cluster {
    Cluster::new(&[(".metacore/config.toml", NO_OP_GATE)])
}

fn start(cluster: &Cluster, count: usize, agent: &str) -> Vec<Hub> {
    let nodes: Vec<Hub> = (0..count).map(|n| cluster.node(&n.to_string(), agent)).collect();
    nodes.iter().for_each(|node| _ = Process::of(node));
    nodes
}

pub fn events() {
    let cluster = cluster();
    std::fs::write(cluster.database.path("insert.sql"), "INSERT INTO floor VALUES (repeat('x', 300))").unwrap();
    cluster.database.sql("CREATE TABLE floor (entry text)");
    let pgbench =
        ["--no-vacuum", "--client=64", "--time=3", "--protocol=prepared", "--file=insert.sql", &cluster.database.url()];
    let report = cluster.database.run("pgbench", &pgbench);
    let plain = report.split("tps = ").nth(1).and_then(|rest| rest.split('.').next()).unwrap().to_owned();

    // A path, so that no `git ls-remote` is in the figure.
    let repo = &cluster.origin;
    for count in [1, 3] {
        let nodes = start(&cluster, count, "");
        let daemons: Vec<_> = nodes.iter().map(Daemon::of).collect();
        let daemons: Vec<_> = daemons.iter().collect();
        daemons.iter().for_each(|daemon| _ = drive(repo, &[daemon], 1, 3));
        let measured = rate_and_tail(|| drive(repo, &daemons, 64, 600));
        let work = format!("Durable events on PostgreSQL, 64 at once, through {}", text::count(count, "node"));
        row(work, measured, "5,000/s", format!("`pgbench`, one insert each: {plain}/s"));
    }
}

pub fn failover() {
    let cluster = cluster();
    let agent = r#": >"$OUT/on.$NODE"; [ "$NODE" = b ] || while [ -d "$OUT" ]; do sleep 0.1; done"#;
    let (a, b) = (cluster.node("a", agent), cluster.node("b", agent));
    let first_start = time(|| {
        submit(&a, "Wait", &[]);
        cluster.wait_for("on.a");
    });
    Process::of(&b);
    Process::of(&a).send(Signal::KILL);
    let resumed = time(|| cluster.wait_for("on.b"));
    row(
        "From a node's death to its task's agent on another",
        show(resumed),
        "15 s",
        format!("A first start: {}", show(first_start)),
    );
}

pub fn scaling() {
    const TASKS: usize = 48;
    let [one, three] = [1, 3].map(|count| {
        let cluster = cluster();
        let nodes = start(&cluster, count, r#"sleep 8; echo x >"$METACORE_TASK.txt""#);
        let (daemon, began) = (Daemon::of(&nodes[0]), Instant::now());
        wait_for_merges(&nodes[0], &daemon.submit(&nodes[0], TASKS, &json!({"repo": "service", "files": ["*.txt"]})));
        began.elapsed()
    });
    let work = format!("{TASKS} tasks whose agents sleep 8 s, on three nodes of four agents");
    row(work, versus(three, one), "2.7x", format!("One node: {}", show(one)));
}
