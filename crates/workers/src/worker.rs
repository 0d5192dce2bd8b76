//! What the engine asks of any worker.

use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use metacore_contracts::{DispatchId, Usage};
use metacore_sandbox::Confinement;
use serde::{Deserialize, Serialize};

use crate::Transcript;

#[async_trait]
pub trait Worker: Send + Sync {
    async fn start(&self, turn: Turn) -> Result<Box<dyn Running>, Failure>;

    /// Resumes the agent's own conversation, and starts afresh if that is gone. So the prompt must stand alone.
    async fn rework(&self, turn: Turn, _conversation: &Conversation) -> Result<Box<dyn Running>, Failure> {
        self.start(turn).await
    }
}

/// A turn under way. It advances only while [`next`](Self::next) is awaited, and dropping it ends its processes.
#[async_trait]
pub trait Running: Send {
    /// Cancel-safe.
    async fn next(&mut self) -> Progress;

    fn vitals(&self) -> Vitals;

    /// The version of the model that last answered, where the program says it.
    fn model(&self) -> Option<String> {
        None
    }

    async fn nudge(&mut self, text: &str) -> Nudged;

    /// Returns once every process is gone, with the usage that was not yet reported.
    async fn stop(&mut self) -> Usage;
}

/// Running totals, whose growth is a sign of life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Vitals {
    pub output_bytes: u64,
    pub cpu: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nudged {
    Delivered,
    /// Stop the turn and start it again with the nudge in its prompt.
    NeedsRestart,
}

/// What a worker needs to resume. Opaque to everyone else.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conversation(pub String);

#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    Conversation(Conversation),
    /// An increment, counted once across resumes.
    Spent(Usage),
    /// The last. Every process is gone.
    Ended(TurnEnd),
}

#[derive(Clone, Debug, PartialEq)]
pub enum TurnEnd {
    /// The handoff is YAML or JSON as the agent gave it, and may be empty.
    Done {
        handoff: String,
    },
    Failed(Failure),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("{message}")]
    RateLimited { retry_after: Option<Duration>, message: String },
    /// The message says how to log in.
    #[error("{message}")]
    Login { message: String },
    #[error("the agent reached the cost limit")]
    OverBudget,
    #[error("{message}")]
    Crash { message: String },
}

impl Failure {
    pub(crate) fn crash(message: impl ToString) -> Self {
        Self::Crash { message: message.to_string() }
    }

    pub(crate) fn message_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::RateLimited { message, .. } | Self::Login { message } | Self::Crash { message } => Some(message),
            Self::OverBudget => None,
        }
    }
}

#[derive(Clone)]
pub struct Turn {
    pub dispatch: DispatchId,
    pub node: String,
    pub agent: String,
    pub prompt: String,
    /// Wins over the worker's.
    pub model: Option<String>,
    /// All that are allowed, `blocked` and `reroute` included.
    pub decisions: Vec<String>,
    pub needs_decision: bool,
    /// Makes the turn a question: the agent gets no tools and no MCP server, and is asked for JSON of this schema.
    /// Its answer takes the handoff's place, unchecked and just as it was given.
    pub answer_schema: Option<String>,
    /// Whether to wire the stop hook.
    pub has_gates: bool,
    /// What is left.
    pub budget_usd: f64,
    /// Its `cwd` is the workspace.
    pub confinement: Confinement,
    /// Private to the task and kept between its turns. The worker makes it and grants what the agent needs of it.
    pub state_dir: PathBuf,
    pub hub: HubLink,
    pub transcript: Transcript,
}

impl Turn {
    pub fn workspace(&self) -> &Path {
        &self.confinement.cwd
    }

    pub(crate) fn has_tools(&self) -> bool {
        self.answer_schema.is_none()
    }
}

/// How the agent reaches the hub.
#[derive(Clone)]
pub struct HubLink {
    pub url: String,
    pub token: String,
    /// The `metacore` program.
    pub program: PathBuf,
}

/// A turn that is over already, for a worker that does its work in [`Worker::start`].
pub fn finished(end: TurnEnd) -> Box<dyn Running> {
    Box::new(Finished(end))
}

struct Finished(TurnEnd);

#[async_trait]
impl Running for Finished {
    async fn next(&mut self) -> Progress {
        Progress::Ended(self.0.clone())
    }

    fn vitals(&self) -> Vitals {
        Vitals::default()
    }

    async fn nudge(&mut self, _: &str) -> Nudged {
        Nudged::NeedsRestart
    }

    async fn stop(&mut self) -> Usage {
        Usage::default()
    }
}
