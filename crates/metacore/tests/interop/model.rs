//! The scripted model, which is all that a real agent program can reach in these tests.

use std::io::{BufRead, BufReader, Lines, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::script;
use crate::support::Hub;

pub const KEY: &str = "dummy-key-for-the-scripted-model";
const TOKENS_A_REPLY: u64 = 120;

pub struct Model {
    server: Child,
    output: Lines<BufReader<ChildStdout>>,
    log: PathBuf,
}

#[derive(Deserialize)]
pub struct Request {
    /// The step that answered it.
    pub step: Value,
    pub tools: Vec<String>,
    pub body: Value,
}

impl Request {
    pub fn says(&self, text: &str) -> bool {
        self.body.to_string().contains(text)
    }
}

impl Model {
    /// Gives the hub a key and an address for each vendor. Call it before the daemon starts.
    pub fn serve(hub: &mut Hub, steps: &[Value]) -> Self {
        assert_offline();
        let log = hub.root.path().join("requests.jsonl");
        let mut python = Command::new("python3");
        python.arg(script("scripted_model.py")).arg(&log).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = python.spawn().unwrap();
        let mut model = Self { output: BufReader::new(server.stdout.take().unwrap()).lines(), server, log };
        let url = model.output.next().unwrap().unwrap();
        hub.env.extend(["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"].map(|name| (name.into(), KEY.into())));
        hub.env.extend(["ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"].map(|name| (name.into(), url.clone())));
        hub.env.insert("OPENAI_BASE_URL".into(), format!("{url}/v1"));
        model.follow(steps);
        model
    }

    /// Replaces what is left of the script.
    pub fn follow(&mut self, steps: &[Value]) {
        writeln!(self.server.stdin.as_mut().unwrap(), "{}", json!(steps)).unwrap();
        self.output.next().unwrap().unwrap();
    }

    pub fn requests(&self) -> Vec<Request> {
        let log = std::fs::read_to_string(&self.log).unwrap();
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// What its replies have reported, in all.
    pub fn tokens(&self) -> u64 {
        TOKENS_A_REPLY * self.requests().iter().filter(|request| request.step["status"].is_null()).count() as u64
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        _ = self.server.wait();
    }
}

pub fn assert_offline() {
    let routes = |file| std::fs::read_to_string(file).unwrap_or_default();
    let is_offline = routes("/proc/net/route").lines().skip(1).all(|route| route.starts_with("lo\t"))
        && routes("/proc/net/ipv6_route").lines().all(|route| route.ends_with(" lo"));
    assert!(is_offline, "agent programs run only with no network; use `cargo xtask interop`");
}

pub fn shell(command: &str) -> Value {
    json!({"shell": command})
}

pub fn tool(name: &str, arguments: Value) -> Value {
    json!({"tool": name, "args": arguments})
}

pub fn gate() -> Value {
    tool("gate", json!({}))
}

pub fn answer(fields: Value) -> Value {
    json!({"answer": fields})
}

pub fn hand_off(summary: &str) -> Value {
    answer(json!({"summary": summary}))
}
