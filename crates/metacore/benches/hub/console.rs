//! The web console: its pages on a full hub, and in a real Chromium a large diff and a live update.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::time::Duration;

use crate::row;
use crate::scene::{Daemon, MANY_TASKS, fill, hub_with, median, show, spread_out};
use crate::support::{Hub, NO_OP_GATE, OBEDIENT, finish};

const RUNS: usize = 21;

const PAGES: [&str; 15] = [
    "/",
    "/tasks",
    "/tasks?state=FAILED",
    "/tasks?q=create",
    "/tasks?q=nowhere",
    "/tasks?q=create+file&state=MERGED&repo=repo",
    "/tasks?before=t60",
    "/tasks/t1",
    "/tasks/new",
    "/queue",
    "/maps",
    "/calibration",
    "/canaries",
    "/dlq",
    "/audit",
];

fn get(daemon: &Daemon, path: &str, headers: &str) -> String {
    let (mut connection, mut reply) = (TcpStream::connect(&daemon.address).unwrap(), String::new());
    let request = format!("GET {path} HTTP/1.0\r\nHost: localhost\r\n{headers}\r\n");
    connection.write_all(request.as_bytes()).unwrap();
    connection.read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with("HTTP/1.0 200"), "{path}: {reply}");
    reply
}

/// Each page's time on a hub with `more` tasks than a few.
fn page_times(more: usize) -> [Duration; PAGES.len()] {
    let hub = hub_with(20, spread_out);
    let daemon = Daemon::of(&hub);
    fill(&hub, &daemon, more);

    let link = hub.json(&["open"])["url"].as_str().unwrap().to_owned();
    let signed_in = get(&daemon, &link[link.find("/sign-in").unwrap()..], "");
    let cookie = signed_in.split("set-cookie: ").nth(1).unwrap().split(';').next().unwrap();
    let key = signed_in.split("data-key=\"").nth(1).unwrap().split('"').next().unwrap();
    let session = format!("Cookie: {cookie}\r\nMetacore-Console-Key: {key}\r\n");
    PAGES.map(|path| median(RUNS, || get(&daemon, path, &session)))
}

pub fn pages() {
    let (full, small) = (page_times(MANY_TASKS), page_times(50));
    for (page, (full, small)) in PAGES.iter().zip(full.into_iter().zip(small)) {
        row(format!("`{page}`, with {MANY_TASKS} tasks"), show(full), "50 ms", format!("With 56: {}", show(small)));
    }
}

pub fn browser() {
    let hub = Hub::new(&[(".metacore/config.toml", NO_OP_GATE)], OBEDIENT);
    let installed = std::env::var_os("METACORE_INTEROP").expect("run this with `cargo xtask bench`");
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/hub/console.mjs");
    let measured = finish(hub.browser_script(&script, installed.as_ref()), "").json();
    let time = |name: &str| show(Duration::from_secs_f64(measured[name].as_f64().unwrap() / 1e3));

    let small = format!("A diff of 20 lines: {}", time("smallDiff"));
    row("A diff of 20,000 lines, drawn and answering a key", time("largeDiff"), "1 s", small);
    row(
        "A change on the screen, from its request",
        time("onScreen"),
        "200 ms",
        format!("Its reply: {}", time("reply")),
    );
    let bytes = format!("{:.1} KB", measured["scriptBytes"].as_f64().unwrap() / 1e3);
    row("All the script that a page loads", bytes, "150 KB", "");
}
