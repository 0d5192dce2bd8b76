//! What can go wrong with a forge, and what to do about it.

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    /// The cause.
    pub message: String,
    /// The next step.
    pub hint: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The settings or the token are missing or wrong.
    Setup,
    Forbidden,
    /// It is not there, has moved, or is hidden from the token.
    Missing,
    /// The forge understood, and its rules say no.
    Refused,
    /// There is more than the hub reads.
    TooMuch,
    /// It may work later. A request that changes something may have been carried out.
    Unavailable,
    /// A webhook's delivery is not from the forge.
    BadSignature,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: hint.into() }
    }
}

/// None where the token may not see it, or the forge has no such feature.
pub(crate) fn if_shown<T>(result: Result<T>) -> Result<Option<T>> {
    unless(ErrorKind::Forbidden, unless(ErrorKind::Missing, result)).map(Option::flatten)
}

/// None where `result` is an error of this kind.
pub(crate) fn unless<T>(kind: ErrorKind, result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind == kind => Ok(None),
        result => result.map(Some),
    }
}
