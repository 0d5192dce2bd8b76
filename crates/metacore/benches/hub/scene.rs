//! Repositories to measure on, and ways to measure.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{Hub, NO_OP_GATE, text};

/// Creates the file that the prompt names as `file=NAME`.
pub const WRITE_NAMED: &str =
    r#"name=$(grep -o 'file=[a-z0-9_.]*' "$PROMPT" | head -1); echo 'X = 1' >"${name#file=}""#;

/// Ten files to a folder at 10,000 files, in two levels.
pub fn spread_out(n: usize) -> String {
    format!("src/d{}/e{}/f{n}.txt", n % 50, n / 50 % 20)
}

/// Text that compresses about as well as source code does.
pub fn noise(bytes: usize) -> String {
    std::iter::repeat_with(|| format!("{:016x}", fastrand::u64(..))).take(bytes / 16).collect()
}

/// A hub with an instant agent and a suite that does nothing, on a packed repository of files of 2 to 8 KB.
pub fn hub_with(files: usize, path: impl Fn(usize) -> String) -> Hub {
    let hub = Hub::empty();
    hub.configure(&hub.worker("script", WRITE_NAMED));
    hub.git(&["config", "gc.auto", "0"]);
    (0..files).for_each(|n| hub.write(&[(&path(n), &noise(fastrand::usize(2000..8000)))]));
    hub.commit(&[(".metacore/config.toml", NO_OP_GATE)]);
    hub.git(&["repack", "-adq"]);
    hub
}

pub fn time<T>(work: impl FnOnce() -> T) -> Duration {
    let began = Instant::now();
    work();
    began.elapsed()
}

pub fn median<T>(runs: usize, mut work: impl FnMut() -> T) -> Duration {
    middle((0..runs).map(|_| time(&mut work)).collect())
}

pub fn middle(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

pub fn show(length: Duration) -> String {
    match length.as_secs_f64() {
        seconds if seconds < 0.1 => format!("{:.1} ms", seconds * 1e3),
        seconds => format!("{seconds:.2} s"),
    }
}

/// Ours, and how many times faster than `plain` that is.
pub fn versus(ours: Duration, plain: Duration) -> String {
    format!("{} ({:.1}x)", show(ours), plain.div_duration_f64(ours))
}

#[track_caller]
pub fn succeed(hub: &Hub, arguments: &[&str]) {
    let done = hub.cli(arguments);
    assert_eq!(done.code, 0, "{done:#?}");
}

/// A running daemon, seen from outside.
pub struct Daemon {
    pub address: String,
    pub token: String,
    pid: u64,
}

impl Daemon {
    pub fn of(hub: &Hub) -> Self {
        let token = hub.json(&["token", "create", "--role", "operator"])["token"].as_str().unwrap().to_owned();
        let status = hub.json(&["status"]);
        Self {
            address: status["url"].as_str().unwrap().replace("http://", ""),
            token,
            pid: status["pid"].as_u64().unwrap(),
        }
    }

    /// `VmRSS` for now, or `VmHWM` for the peak.
    pub fn megabytes(&self, field: &str) -> String {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid)).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        format!("{} MB", line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() * 1024 / 1_000_000)
    }

    pub fn cpu(&self) -> Duration {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.pid)).unwrap();
        let stats = threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
        stats.map(|stat| Duration::from_nanos(stat.split(' ').next().unwrap().parse().unwrap())).sum()
    }

    pub fn request(&self, path: &str, body: &str) -> String {
        let (token, length) = (&self.token, body.len());
        format!(
            "POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\nContent-Length: {length}\r\n\r\n{body}"
        )
    }

    /// Submits `count` tasks, one after the other, that each create one file. `more` is added to each.
    pub fn submit(&self, hub: &Hub, count: usize, more: &Value) -> Vec<String> {
        let mut connection = BufReader::new(TcpStream::connect(&self.address).unwrap());
        let submit = |n| {
            let file = format!("t{n}.py");
            let mut task = json!({"repo": text(&hub.repo), "branch": "t/{id}", "prompt": format!("Create file={file}"), "files": [file]});
            task.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
            connection.get_mut().write_all(self.request("/v1/tasks", &task.to_string()).as_bytes()).unwrap();
            let head: Vec<String> =
                (&mut connection).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap().parse().unwrap();
            let reply: Value = serde_json::from_reader((&mut connection).take(length)).unwrap();
            reply["id"].as_str().unwrap_or_else(|| panic!("{reply}")).to_owned()
        };
        (0..count).map(submit).collect()
    }
}

pub fn wait_for_merges(hub: &Hub, ids: &[String]) {
    succeed(hub, &["wait"].into_iter().chain(ids.iter().map(String::as_str)).collect::<Vec<_>>());
}

/// A debug build only shows that a benchmark runs.
pub const MANY_TASKS: usize = if cfg!(debug_assertions) { 1000 } else { 100_000 };

/// Adds five merged tasks, a cancelled one, and `more` of which a tenth are held and the rest wait.
pub fn fill(hub: &Hub, daemon: &Daemon, more: usize) {
    const CLIENTS: usize = 50;
    wait_for_merges(hub, &daemon.submit(hub, 5, &json!({"worker": "script"})));
    let cancelled = daemon.submit(hub, 1, &json!({"worker": "external"}));
    hub.cli(&["cancel", &cancelled[0]]);
    std::thread::scope(|clients| {
        for client in 0..CLIENTS {
            let task = json!({"worker": "external", "after": if client % 10 == 0 { &cancelled[..] } else { &[] }});
            clients.spawn(move || daemon.submit(hub, more / CLIENTS, &task));
        }
    });
}
