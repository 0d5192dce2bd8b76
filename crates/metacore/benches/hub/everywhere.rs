//! Every command and MCP tool, on a new hub, a full one and a large repository. A command's time includes its route's.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::row;
use crate::scene::{Daemon, MANY_TASKS, WRITE_NAMED, fill, hub_with, middle, show, spread_out};
use crate::support::Hub;

const ROUNDS: usize = 5;
const MANY_FILES: usize = if cfg!(debug_assertions) { 500 } else { 50_000 };

/// They need no task in any particular state.
const ALONE: &str = "status, list, list --state FAILED, list --all, queue, queue pause, queue resume, map list, \
    map show tdd, calibration, prompt list, repo list, token create --role arbiter, dlq list, schema config, open, \
    doctor, audit verify, audit export, receipt key, completions bash, prune";

struct Timed {
    hub: Hub,
    /// In the order in which each was first called.
    times: Vec<(String, Vec<Duration>)>,
}

impl Timed {
    fn run(&mut self, name: &str, line: &str, stdin: &str) -> String {
        let began = Instant::now();
        let done = self.hub.pipe(&line.split(' ').collect::<Vec<_>>(), stdin);
        let took = began.elapsed();
        assert!(matches!(done.code, 0 | 3), "{line}: {done:#?}");
        match self.times.iter_mut().find(|(known, _)| known == name) {
            Some((_, times)) => times.push(took),
            None => self.times.push((name.to_owned(), vec![took])),
        }
        done.stdout
    }

    /// `metacore COMMAND REST`.
    fn command(&mut self, command: &str, rest: &str, stdin: &str) -> Value {
        let reply = self.run(&format!("`{command}`"), &format!("{command} --json {rest}"), stdin);
        serde_json::from_str(&reply).unwrap()
    }

    /// The time includes the server's start and its handshake.
    fn tool(&mut self, tool: &str, arguments: Value) -> Value {
        let hello =
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "b", "version": "1"}});
        let lines = [
            json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}),
            json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
            json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}),
        ];
        let replies = self.run(&format!("MCP `{tool}`"), "mcp", &lines.map(|line| format!("{line}\n")).concat());
        let reply: Value = serde_json::from_str(replies.lines().last().unwrap()).unwrap();
        assert!(reply["id"] == 2 && reply["result"]["isError"] != true, "{tool}: {reply}");
        reply["result"]["structuredContent"].clone()
    }

    fn a_task_by_commands(&mut self, file: &str) {
        let task = id(&self.command("run --detach", &format!("Create --files {file} --worker external --hitl"), ""));
        let turn = self.command("next", &task, "")["dispatch"].clone();
        std::fs::write(format!("{}/{file}", turn["workspace"].as_str().unwrap()), "X = 1\n").unwrap();
        self.command("gate", &id(&turn), "");
        self.command(
            "event",
            &format!("--idempotency-key {file}"),
            &json!({"type": "worker_started", "task_id": task}).to_string(),
        );
        self.end_turn(&task, "decision: blocked");
        self.command("reroute request", &format!("{task} --situation here --misfit why"), "");
        let router = id(&self.command("next", &task, "")["dispatch"]);
        self.command(
            "reroute draft",
            &format!("{router} --map direct --node implementer --situation here --misfit why"),
            "",
        );
        self.command("reroute check", &router, "");
        self.end_turn(&task, "summary: Routed");
        self.end_turn(&task, "summary: Done");
        self.command("wait", &task, "");
        self.command("rework", &format!("{task} Again"), "");
        self.end_turn(&task, "summary: Done");
        for command in ["wait", "show", "logs", "diff", "approve", "wait"] {
            self.command(command, &task, "");
        }
        self.command("label", &format!("{task} good"), "");
        let merged = self.command("show", &task, "")["merged_commit"].as_str().unwrap().to_owned();
        self.command("receipt", &merged, "");
        self.command("revert", &task, "");

        let crashed = id(&self.hub.run("Crash", &[file], &["--worker", "crash"]));
        self.command("retry", &crashed, "");
        self.command("cancel", &crashed, "");
        self.command("run", &format!("file=own_{file} --files own_{file} --worker script"), "");
    }

    fn end_turn(&mut self, task: &str, handoff: &str) {
        let dispatch = id(&self.command("next", task, "")["dispatch"]);
        self.command("handoff", &dispatch, handoff);
        self.run("`next`, landing a turn", &format!("next {task}"), "");
    }

    fn a_task_by_tools(&mut self) {
        let task = id(&self.tool("submit", json!({"prompt": "Create", "files": ["a"], "worker": "external"})));
        let (of_task, why) = (json!({"task_id": task}), json!({"task_id": task, "situation": "here", "misfit": "why"}));
        for (tool, exit) in [("rework", json!({"task_id": task, "instructions": "Again"})), ("reroute_request", why)] {
            let dispatch = id(&self.tool("next", of_task.clone())["dispatch"]);
            self.tool("gate", json!({"dispatch": dispatch}));
            self.tool("handoff", json!({"dispatch": dispatch, "decision": "blocked"}));
            self.tool("next", of_task.clone());
            self.tool(tool, exit);
        }
        let router = id(&self.tool("next", of_task.clone())["dispatch"]);
        let draft =
            json!({"dispatch": router, "map": "direct", "node": "implementer", "situation": "here", "misfit": "why"});
        self.tool("reroute_draft", draft);
        self.tool("list", json!({}));
        self.tool("show", of_task.clone());
        self.tool("cancel", of_task);
    }
}

fn id(thing: &Value) -> String {
    thing["id"].as_str().unwrap_or_else(|| panic!("{thing}")).to_owned()
}

fn times(files: usize, tasks: usize) -> Vec<(String, Duration)> {
    let hub = hub_with(files, spread_out);
    hub.configure(&(hub.worker("script", WRITE_NAMED) + &hub.worker("crash", "exit 1")));
    fill(&hub, &Daemon::of(&hub), tasks);
    let mut timed = Timed { hub, times: Vec::new() };
    for round in 0..ROUNDS {
        timed.a_task_by_commands(&format!("f{round}.py"));
        timed.a_task_by_tools();
    }
    for line in ALONE.split(", ").flat_map(|line| [line; ROUNDS]) {
        timed.run(&format!("`{line}`"), line, "");
    }
    let file = timed.hub.out.join("backup");
    timed.run("`backup`", &format!("backup {}", file.display()), "");
    timed.times.into_iter().map(|(name, times)| (name, middle(times))).collect()
}

pub fn calls() {
    let (new, full, large) = (times(20, 0), times(20, MANY_TASKS), times(MANY_FILES, 0));
    for (((name, new), (_, full)), (_, large)) in new.into_iter().zip(full).zip(large) {
        let measured = format!("{} with {MANY_TASKS} tasks; {} on {MANY_FILES} files", show(full), show(large));
        row(name, measured, "", format!("A new hub on 20 files: {}", show(new)));
    }
}
