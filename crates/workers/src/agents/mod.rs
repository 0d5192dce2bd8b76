//! One adapter for each kind of agent program.

mod acp;
mod claude;
mod codex;
mod command;
mod gemini;
mod speech;

use std::io;

use metacore_contracts::settings::WorkerKind;
use serde_json::Value;

use crate::dialect::{Dialect, Link};
use crate::stage::{Stage, text};
use crate::{Conversation, Failure, Turn};

/// The name under which agents know the hub's MCP server.
const SERVER: &str = "metacore";
/// How long a program waits for the gate, as a tool or a hook. The hub bounds gates itself, and a hook that
/// times out lets the agent stop.
const GATE_SECONDS: u64 = 6 * 60 * 60;
/// The programs retry for minutes. A refusal that has come this often is reported at once.
const REFUSALS: u64 = 2;

pub trait Adapter: Send + Sync {
    /// What to run when the settings name nothing.
    fn program(&self) -> Option<&'static str> {
        None
    }

    /// How to log in, for a program that needs it.
    fn login_advice(&self) -> Option<&'static str> {
        None
    }

    /// Gives the program its key or login and a private place for its state. Returns which kind it found.
    fn furnish(&self, _stage: &mut Stage) -> io::Result<Option<&'static str>> {
        Ok(None)
    }

    /// Completes the launch and queues the program's input. It may block.
    fn prepare(
        &self,
        stage: &mut Stage,
        turn: &Turn,
        resume: Option<&Conversation>,
        link: Link,
    ) -> io::Result<Box<dyn Dialect>>;
}

pub fn adapter(kind: WorkerKind) -> Result<&'static dyn Adapter, Failure> {
    Ok(match kind {
        WorkerKind::Command => &command::Command,
        WorkerKind::Claude => &claude::Claude,
        WorkerKind::Codex => &codex::Codex,
        WorkerKind::GeminiCli => &gemini::Gemini,
        WorkerKind::Acp => &acp::Acp,
        WorkerKind::A2a | WorkerKind::Jules => {
            return Err(Failure::crash(
                "a remote worker only takes turns; name a local one as `worker` under [arbiter]",
            ));
        }
    })
}

/// The shell command of a stop hook.
fn hook_command(turn: &Turn) -> String {
    format!("'{}' gate --hook", text(&turn.hub.program).replace('\'', r"'\''"))
}

/// An id that a program gave, if it is fit to be an argument and part of a file name.
fn plain_id(id: &str) -> Option<&str> {
    let plain = id.len() <= 64 && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    (plain && id.starts_with(|first| first != '-')).then_some(id)
}

/// The text of a string, or of a list of content blocks.
fn words(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(blocks) => blocks.iter().filter_map(|it| it["text"].as_str()).collect::<Vec<_>>().join("\n"),
        other => other.to_string(),
    }
}

/// A tool call for the transcript: by its command or file where it has one.
fn call(tool: &str, input: &Value) -> String {
    let subject = ["command", "file_path"].iter().map(|key| &input[key]).find(|value| value.is_string());
    format!("{tool} {}", words(subject.unwrap_or(input)))
}

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}
