//! Workers on other machines. They get a prompt and an address, and hand back a diff or a commit.

mod a2a;
mod answer;
mod brief;
mod jules;
mod patience;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use metacore_contracts::settings::{AllowedHost, WorkerKind, WorkerSettings};
use metacore_contracts::{CommitId, DispatchId, Span};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use answer::{Delivery, Work};

use crate::{Conversation, Failure, Line, LineKind, Transcript, Vitals};

/// Unlike a [`Worker`](crate::Worker)'s, its turn needs no workspace, and goes on when the hub stops.
#[async_trait]
pub trait Remote: Send + Sync {
    /// The silence that it is allowed by default, where that of a local agent is `local`.
    fn stall(&self, local: Span) -> Span;

    /// How many turns it takes at once by default.
    fn at_once(&self) -> Option<usize> {
        None
    }

    /// Hands the turn over or, if the worker has it already, attaches to it.
    async fn open(&self, turn: &RemoteTurn) -> Result<Box<dyn Job>, Failure>;

    /// Whether the worker could be given the message in the middle of its turn.
    async fn nudge(&self, _thread: &Thread, _text: &str) -> Result<bool, Failure> {
        Ok(false)
    }

    /// Stops the turn, if the worker has it.
    async fn recall(&self, thread: &Thread) -> Result<(), Failure>;

    /// What it is, found out without giving it work.
    async fn check(&self) -> Result<String, Failure>;
}

/// A turn that a remote worker has. Dropping it stops nothing there.
#[async_trait]
pub trait Job: Send {
    /// With this, `open` attaches to the turn, and the next turn continues from it.
    fn conversation(&self) -> Conversation;

    async fn outcome(self: Box<Self>, turn: &RemoteTurn) -> Result<Delivery, Failure>;
}

/// What finds a turn at the other end.
#[derive(Clone, Debug)]
pub struct Thread {
    /// Unique to the hub and the dispatch. It is sent along, so that a request whose reply was lost can be found.
    pub tag: String,
    /// From this turn if the worker has acknowledged it, and otherwise from the last one at the same node.
    pub conversation: Option<Conversation>,
}

pub struct RemoteTurn {
    pub thread: Thread,
    /// An earlier try may have reached the worker.
    pub may_be_sent: bool,
    pub dispatch: DispatchId,
    pub node: String,
    pub agent: String,
    pub title: String,
    pub prompt: String,
    /// The words with which a person or an orchestrator sent the task back, if one did.
    pub instructions: Option<String>,
    pub code: Code,
    pub signs: Signs,
}

/// How a remote agent gets the code.
pub struct Code {
    /// The repo's name in the hub.
    pub repo: String,
    /// Its URL, or its path if it has none.
    pub address: String,
    pub target: String,
    pub base: CommitId,
    pub files: Vec<String>,
    /// The work so far, as a diff against `base`.
    pub work: Option<String>,
}

/// Where a remote turn shows that it is alive.
pub struct Signs {
    pub transcript: Transcript,
    beats: AtomicU64,
}

impl Signs {
    pub fn new(transcript: Transcript) -> Self {
        Self { transcript, beats: AtomicU64::new(0) }
    }

    pub fn vitals(&self) -> Vitals {
        Vitals { output_bytes: self.beats.load(Ordering::Relaxed), ..Vitals::default() }
    }

    pub fn note(&self, text: impl Into<String>) {
        self.write(LineKind::Hub, text);
    }

    fn beat(&self) {
        self.beats.fetch_add(1, Ordering::Relaxed);
    }

    fn write(&self, kind: LineKind, text: impl Into<String>) {
        let line = Line::now(kind, text);
        if !line.text.trim().is_empty() {
            self.transcript.write(line);
        }
    }
}

/// The worker holds its connections, so it is worth keeping.
pub fn from_settings(settings: &WorkerSettings, allowed: &[AllowedHost]) -> Result<Arc<dyn Remote>, Failure> {
    match settings.kind {
        WorkerKind::A2a => Ok(Arc::new(a2a::A2a::new(&settings.remote, allowed)?)),
        WorkerKind::Jules => Ok(Arc::new(jules::Jules::new(&settings.remote)?)),
        _ => Err(Failure::crash("it is not a remote worker")),
    }
}

fn secret(variable: &str) -> Result<String, Failure> {
    let value = std::env::var(variable).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
    value.ok_or_else(|| Failure::Login {
        message: format!("{variable} is not set for the daemon. Set it, and run `metacore stop`"),
    })
}

/// A conversation that cannot be read is another kind of worker's, from before the settings changed.
fn read_bookmark<T: DeserializeOwned>(thread: &Thread) -> Option<T> {
    serde_json::from_str(&thread.conversation.as_ref()?.0).ok()
}

fn write_bookmark(bookmark: &impl Serialize) -> Conversation {
    Conversation(serde_json::to_string(bookmark).expect("a bookmark is plain data"))
}
