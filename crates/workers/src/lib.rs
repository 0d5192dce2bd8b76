//! Runs one agent's turn and says how it went. It knows no store and no git, and judges no work.
//!
//! Each kind of agent is one adapter, which says how to start its program and what its output means. One driver
//! does the rest for all of them: the sandbox, the pipes, the bounds and the transcript.
//! Agents on other machines are in [`remote`].

mod agents;
mod check;
mod dialect;
mod driver;
mod handoff;
mod local;
mod login;
mod output;
mod pipes;
#[cfg(any(test, feature = "fuzzing"))]
mod recorded;
pub mod remote;
mod spending;
mod stage;
mod transcript;
mod trouble;
mod worker;

pub use check::check;
pub use local::{BUILT_IN, built_in, from_settings, from_settings_in, installed};
#[cfg(any(test, feature = "fuzzing"))]
pub use recorded::interpret;
pub use transcript::{Line, LineKind, Transcript, read_transcript, transcript_end};
pub use worker::{Conversation, Failure, HubLink, Nudged, Progress, Running, Turn, TurnEnd, Vitals, Worker, finished};
