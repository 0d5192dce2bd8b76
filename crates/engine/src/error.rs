//! The engine's one error, which is also the body of every failed HTTP reply.

use std::fmt::Display;

use metacore_contracts::document::Problem;
use metacore_core::{Fault, Refusal};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    #[serde(rename = "error")]
    pub fault: Fault,
    /// The cause.
    pub message: String,
    /// The next step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// The core's own refusal, for the engine to branch on.
    #[serde(skip)]
    pub(crate) refusal: Option<Box<Refusal>>,
}

impl Error {
    pub fn new(fault: Fault, message: impl Display) -> Self {
        Self { fault, message: message.to_string(), hint: None, refusal: None }
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(Fault::Invalid, message)
    }

    pub fn unavailable(message: impl Display) -> Self {
        Self::new(Fault::Unavailable, message)
    }

    #[must_use]
    pub fn hint(self, hint: impl Display) -> Self {
        Self { hint: Some(hint.to_string()), ..self }
    }

    pub(crate) fn outraced() -> Self {
        Self::unavailable("other nodes kept writing first").hint("try again")
    }

    pub(crate) fn stopping() -> Self {
        Self::unavailable("the hub is stopping").hint("try again in a moment")
    }

    /// The task, or the queue, moved on while the work was being done. That is no fault.
    pub(crate) fn is_superseded(&self) -> bool {
        matches!(self.refusal.as_deref(), Some(Refusal::Superseded | Refusal::QueuePaused))
    }

    /// The cause and the next step in one sentence.
    pub fn in_full(&self) -> String {
        self.hint.as_ref().map_or_else(|| self.message.clone(), |hint| format!("{}; {hint}", self.message))
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::BadFile(problem) => problem.into(),
            _ => Self {
                fault: refusal.fault(),
                message: refusal.to_string(),
                hint: refusal.hint(),
                refusal: Some(refusal.into()),
            },
        }
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::invalid(format!("{}: {}", problem.place(), problem.message)).hint(problem.hint)
    }
}

impl From<metacore_git::Error> for Error {
    fn from(error: metacore_git::Error) -> Self {
        let fault = if error.is_transient() { Fault::Unavailable } else { Fault::Invalid };
        Self { hint: error.hint(), ..Self::new(fault, error) }
    }
}

impl From<metacore_forges::Error> for Error {
    fn from(error: metacore_forges::Error) -> Self {
        let fault = match error.kind {
            metacore_forges::ErrorKind::Unavailable => Fault::Unavailable,
            metacore_forges::ErrorKind::BadSignature => Fault::Unauthenticated,
            _ => Fault::Invalid,
        };
        Self::new(fault, error.message).hint(error.hint)
    }
}

impl From<metacore_gates::Error> for Error {
    fn from(error: metacore_gates::Error) -> Self {
        Self::invalid(error)
    }
}

impl From<metacore_store::Error> for Error {
    fn from(error: metacore_store::Error) -> Self {
        let hint = match error {
            metacore_store::Error::Unsure(_) => "it may have been stored; send it again with the same Idempotency-Key",
            metacore_store::Error::Postgres(_) | metacore_store::Error::Silent => "check the database, and try again",
            _ => "nothing was changed; check the disk that holds the hub's home",
        };
        Self::unavailable(error).hint(hint)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::unavailable(error)
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        if error.is_cancelled() { Self::stopping() } else { Self::invalid(format!("a bug in metacore: {error}")) }
    }
}
