//! An A2A agent whose tasks stand still until the test moves them. They are `task-1`, `task-2` and so on.

use std::ops::Deref;
use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::{Heard, Service};
use crate::support::until;

#[derive(Clone, Copy, Debug)]
pub struct Manner {
    /// It speaks 0.3.
    pub legacy: bool,
    pub streams: bool,
}

pub const STREAMING: Manner = Manner { legacy: false, streams: true };
pub const POLLED: Manner = Manner { legacy: false, streams: false };
pub const MANNERS: [Manner; 4] =
    [STREAMING, POLLED, Manner { legacy: true, ..STREAMING }, Manner { legacy: true, ..POLLED }];

struct Task {
    json: Value,
    /// Each with the id of its request.
    streams: Vec<(Value, UnboundedSender<Value>)>,
}

struct State {
    manner: Manner,
    tasks: Vec<Task>,
    /// For each message: the index of its task.
    turns: Vec<(usize, Heard)>,
    ticks: usize,
}

pub struct Peer {
    service: Service,
    state: Arc<Mutex<State>>,
}

impl Deref for Peer {
    type Target = Service;

    fn deref(&self) -> &Service {
        &self.service
    }
}

/// A message that the peer was sent, with its task.
pub struct Turn<'a> {
    peer: &'a Peer,
    task: usize,
    pub request: Heard,
    pub message: Value,
}

impl Peer {
    pub fn start(manner: Manner) -> Self {
        let state = Arc::new(Mutex::new(State { manner, tasks: Vec::new(), turns: Vec::new(), ticks: 0 }));
        let shared = state.clone();
        Self { service: Service::start(move |heard| shared.lock().answer(heard)), state }
    }

    /// The section of a worker `peer` that calls it.
    pub fn worker(&self) -> String {
        format!("[workers.peer]\nkind = \"a2a\"\nurl = \"{}\"\n", self.url)
    }

    pub fn turns(&self) -> usize {
        self.state.lock().turns.len()
    }

    /// Its `number`th message, from 1, once that has come.
    #[track_caller]
    pub fn turn(&self, number: usize) -> Turn<'_> {
        until(|| self.turns() >= number);
        let (task, request) = self.state.lock().turns[number - 1].clone();
        Turn { peer: self, task, message: request.body["params"]["message"].clone(), request }
    }

    pub fn forget_all(&self) {
        self.state.lock().tasks.clear();
    }
}

impl Turn<'_> {
    pub fn text(&self) -> String {
        self.message["parts"].as_array().unwrap().iter().filter_map(|part| part["text"].as_str()).collect()
    }

    /// `state` is as 0.3 spells it.
    pub fn becomes(&self, state: &str, words: &str) {
        self.peer.state.lock().change(self.task, state, words);
    }

    /// Adds a part to the task's artifact.
    pub fn adds(&self, part: &Value) {
        self.peer.state.lock().add(self.task, part);
    }

    /// Returns `text` in two pieces, and completes.
    pub fn returns(&self, text: &str) {
        let (first, second) = text.split_at(text.len() / 2);
        [first, second].into_iter().for_each(|piece| self.adds(&json!({"kind": "text", "text": piece})));
        self.becomes("completed", "");
    }

    pub fn cuts_its_streams(&self) {
        self.peer.state.lock().tasks[self.task].streams.clear();
    }

    pub fn is(&self, state: &str) -> bool {
        let own = self.peer.state.lock();
        own.tasks[self.task].json["status"]["state"] == own.spell(state)
    }
}

impl State {
    fn spell(&self, state: &str) -> String {
        if self.manner.legacy { state.into() } else { format!("TASK_STATE_{}", state.to_uppercase().replace('-', "_")) }
    }

    /// 0.3 tags what 1.0 wraps.
    fn event(&self, kind: &str, key: &str, mut body: Value) -> Value {
        if self.manner.legacy {
            body["kind"] = kind.into();
            return body;
        }
        json!({key: body})
    }

    fn status(&mut self, state: &str, words: &str) -> Value {
        self.ticks += 1;
        let mut status =
            json!({"state": self.spell(state), "timestamp": format!("2027-01-01T00:00:00.{:06}Z", self.ticks)});
        if !words.is_empty() {
            let (role, part) = match self.manner.legacy {
                true => ("agent", json!({"kind": "text", "text": words})),
                false => ("ROLE_AGENT", json!({"text": words})),
            };
            status["message"] = json!({"messageId": format!("m{}", self.ticks), "role": role, "parts": [part]});
        }
        status
    }

    fn tell(&mut self, index: usize, kind: &str, key: &str, mut body: Value) {
        let task = &self.tasks[index];
        (body["taskId"], body["contextId"]) = (task.json["id"].clone(), task.json["contextId"].clone());
        let event = self.event(kind, key, body);
        task.streams
            .iter()
            .for_each(|(id, stream)| _ = stream.send(json!({"jsonrpc": "2.0", "id": id, "result": event})));
    }

    fn change(&mut self, index: usize, state: &str, words: &str) {
        let mut update = json!({"status": self.status(state, words)});
        if self.manner.legacy {
            update["final"] = (state != "working").into();
        }
        self.tasks[index].json["status"] = update["status"].clone();
        self.tell(index, "status-update", "statusUpdate", update);
        self.tasks[index].streams.retain(|_| state == "working");
    }

    fn add(&mut self, index: usize, part: &Value) {
        let mut part = part.clone();
        if !self.manner.legacy {
            part.as_object_mut().unwrap().remove("kind");
        }
        let (artifact, task) = (json!({"artifactId": "result", "parts": [part]}), &mut self.tasks[index].json);
        let append =
            task.pointer_mut("/artifacts/0/parts").map(|parts| parts.as_array_mut().unwrap().push(part)).is_some();
        if !append {
            task["artifacts"] = json!([artifact]);
        }
        self.tell(index, "artifact-update", "artifactUpdate", json!({"artifact": artifact, "append": append}));
    }

    fn card(&self, heard: &Heard) -> Value {
        let url = format!("http://{}/rpc", heard.header("host").unwrap());
        let mut card = json!({
            "name": "Scripted", "description": "", "version": "1", "skills": [],
            "defaultInputModes": ["text/plain"], "defaultOutputModes": ["text/plain"],
            "capabilities": {"streaming": self.manner.streams},
        });
        match self.manner.legacy {
            true => card["url"] = url.into(),
            false => {
                card["supportedInterfaces"] =
                    json!([{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}])
            }
        }
        card
    }

    fn find(&self, id: &Value) -> Option<usize> {
        self.tasks.iter().position(|task| task.json["id"] == *id)
    }

    /// A task that is sent an answer goes on showing its question until the test moves it.
    fn take(&mut self, heard: &Heard) -> usize {
        let message = &heard.body["params"]["message"];
        let index = self.find(&message["taskId"]).unwrap_or_else(|| {
            let (number, status) = (self.turns.len() + 1, self.status("working", ""));
            let context = message.get("contextId").cloned().unwrap_or(format!("context-{number}").into());
            let json = json!({"id": format!("task-{number}"), "contextId": context, "status": status, "history": []});
            self.tasks.push(Task { json, streams: Vec::new() });
            self.tasks.len() - 1
        });
        self.tasks[index].json["history"].as_array_mut().unwrap().push(message.clone());
        self.turns.push((index, heard.clone()));
        index
    }

    fn stream(&mut self, index: usize, id: &Value, opens_with_the_task: bool) -> Response {
        let (sender, mut receiver) = unbounded_channel();
        if opens_with_the_task {
            let task = self.event("task", "task", self.tasks[index].json.clone());
            sender.send(json!({"jsonrpc": "2.0", "id": id, "result": task})).unwrap();
        }
        self.tasks[index].streams.push((id.clone(), sender));
        let events = futures_util::stream::poll_fn(move |context| {
            receiver
                .poll_recv(context)
                .map(|item| item.map(|json| Ok::<_, String>(Event::default().data(json.to_string()))))
        });
        Sse::new(events).into_response()
    }

    fn answer(&mut self, heard: &Heard) -> Response {
        let (id, is_legacy) = (&heard.body["id"], self.manner.legacy);
        let result = |result: &Value| super::json(&json!({"jsonrpc": "2.0", "id": id, "result": result}));
        let error =
            |code: i32| super::json(&json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": "no"}}));
        let named = self.find(&heard.body["params"]["id"]);
        let is_open = |index: usize| {
            let state = &self.tasks[index].json["status"]["state"];
            !["completed", "failed", "canceled", "rejected"].iter().any(|over| *state == self.spell(over))
        };
        match (heard.call.as_str(), named) {
            ("GET /.well-known/agent-card.json", _) => super::json(&self.card(heard)),
            (call, _) if call.starts_with("GET ") => StatusCode::NOT_FOUND.into_response(),
            (call, _) if call.contains('/') != is_legacy => error(-32601),
            _ if !is_legacy && heard.header("a2a-version") != Some("1.0") => error(-32009),
            ("SendMessage" | "message/send", _) => {
                let index = self.take(heard);
                result(&self.event("task", "task", self.tasks[index].json.clone()))
            }
            ("SendStreamingMessage" | "message/stream", _) => {
                let index = self.take(heard);
                self.stream(index, id, true)
            }
            ("ListTasks", _) => result(&json!({"tasks": self.tasks.iter().map(|task| &task.json).collect::<Vec<_>>()})),
            (_, None) => error(-32001),
            ("GetTask" | "tasks/get", Some(index)) => result(&self.tasks[index].json),
            ("SubscribeToTask" | "tasks/resubscribe", Some(index)) if is_open(index) => {
                self.stream(index, id, !is_legacy)
            }
            ("CancelTask" | "tasks/cancel", Some(index)) if is_open(index) => {
                self.change(index, "canceled", "");
                result(&self.tasks[index].json)
            }
            ("CancelTask" | "tasks/cancel", _) => error(-32002),
            _ => error(-32004),
        }
    }
}
