//! Many events, and a hub that holds many.

use std::io::Write;
use std::time::{Duration, Instant};

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::row;
use crate::scene::{Daemon, hub_with, median, show, spread_out, succeed, time};
use crate::support::{Hub, text, until};

/// Each client takes tasks through three events, and sends the next once the last is acknowledged. Gives each wait.
pub fn drive(hub: &Hub, daemons: &[&Daemon], clients: usize, events_each: usize) -> Vec<Duration> {
    let task = json!({"repo": text(&hub.repo), "branch": "load/{id}", "prompt": "Add backoff", "files": ["a"], "worker": "external"});
    let client = async |daemon: &&Daemon| {
        let submit = daemon.request("/v1/tasks", &task.to_string());
        let mut connection = TcpStream::connect(&daemon.address).await.unwrap();
        let (mut waits, mut id, mut reply) = (Vec::new(), String::new(), Vec::new());
        for kind in ["submit", "worker_started", "cancel"].into_iter().cycle().take(events_each) {
            let event = || daemon.request("/v1/events", &format!(r#"{{"type":"{kind}","task_id":"{id}"}}"#));
            let (request, began) = (if kind == "submit" { submit.clone() } else { event() }, Instant::now());
            connection.write_all(request.as_bytes()).await.unwrap();
            reply.clear();
            while !reply.ends_with(b"}") {
                assert!(connection.read_buf(&mut reply).await.unwrap() > 0);
            }
            waits.push(began.elapsed());
            let reply = str::from_utf8(&reply).unwrap();
            id = reply
                .split(r#""id":""#)
                .nth(1)
                .and_then(|rest| rest.split('"').next())
                .unwrap_or_else(|| panic!("{reply}"))
                .into();
        }
        waits
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(futures_util::future::join_all(daemons.iter().cycle().take(clients).map(client))).concat()
}

pub fn rate_and_tail(load: impl FnOnce() -> Vec<Duration>) -> String {
    let (began, mut waits) = (Instant::now(), load());
    let rate = waits.len() as f64 / began.elapsed().as_secs_f64();
    waits.sort();
    format!("{rate:.0}/s, p99 {}", show(waits[waits.len() * 99 / 100]))
}

/// Appends of 300 bytes, each synced: what one commit for each event would allow.
fn syncs_per_second(hub: &Hub) -> String {
    const APPENDS: u32 = 3000;
    let mut file = std::fs::File::create(hub.out.join("floor")).unwrap();
    let took =
        time(|| (0..APPENDS).for_each(|_| file.write_all(&[b'x'; 300]).and_then(|()| file.sync_data()).unwrap()));
    format!("One sync for each: {:.0}/s", f64::from(APPENDS) / took.as_secs_f64())
}

pub fn events() {
    let hub = hub_with(2000, spread_out);
    let daemon = Daemon::of(&hub);
    drive(&hub, &[&daemon], 1, 3);
    for (clients, each, goal) in [(64, 1500, "15,600/s, p99 15 ms"), (1, 9000, "1,840/s")] {
        let measured = rate_and_tail(|| drive(&hub, &[&daemon], clients, each));
        row(format!("Durable events over HTTP, {clients} at once"), measured, goal, syncs_per_second(&hub));
    }
    row("Peak memory under that load", daemon.megabytes("VmHWM"), "100 MB", "");
}

pub fn history() {
    let (hub, empty) = (hub_with(10, spread_out), hub_with(10, spread_out));
    drive(&empty, &[&Daemon::of(&empty)], 1, 3);
    drive(&hub, &[&Daemon::of(&hub)], 64, 1_000_000_usize.div_ceil(64 * 3) * 3);
    let both = |work: &str, goal, measure: &dyn Fn(&Hub) -> Duration| {
        row(
            format!("{work}, after 1,000,000 events"),
            show(measure(&hub)),
            goal,
            format!("After 3: {}", show(measure(&empty))),
        );
    };
    both("Starting", "200 ms", &crate::commands::cold_start);
    both("`show`", "20 ms", &|hub| median(31, || succeed(hub, &["show", "t1"])));
    both("A page of `list`", "20 ms", &|hub| median(31, || succeed(hub, &["list"])));

    let entries = hub.json(&["status"])["log_entries"].as_f64().unwrap();
    let rate = |took: Duration| format!("{:.0} entries/s", entries / took.as_secs_f64());
    let plain = time(|| hub.command("sha256sum", &[&text(&hub.home.join("hub.db"))]).output().unwrap());
    let verify = median(3, || succeed(&hub, &["audit", "verify"]));
    row(
        "`audit verify` of that log",
        rate(verify),
        "500,000 entries/s",
        format!("`sha256sum` of the store: {}", rate(plain)),
    );
}

pub fn held() {
    const WATCHED: Duration = Duration::from_secs(10);
    let hub = hub_with(10, spread_out);
    let daemon = Daemon::of(&hub);
    let idle_share = || {
        // Long enough for spare threads to end, whose time would otherwise leave the sum.
        std::thread::sleep(WATCHED + Duration::from_secs(2));
        let before = daemon.cpu();
        std::thread::sleep(WATCHED);
        format!("{:.3}% of a core", daemon.cpu().saturating_sub(before).div_duration_f64(WATCHED) * 100.0)
    };
    let with_none = idle_share();
    let first = daemon.submit(&hub, 1, &json!({"worker": "external"}));
    succeed(&hub, &["cancel", &first[0]]);
    let ids = daemon.submit(&hub, 10_000, &json!({"worker": "external", "after": first}));
    until(|| hub.json(&["show", &ids[ids.len() - 1]])["state"] == "HUMAN_REQUIRED");
    row("An idle daemon with 10,000 held tasks", idle_share(), "0.1%", format!("With none: {with_none}"));
}
