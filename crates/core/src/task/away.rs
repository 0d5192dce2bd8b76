//! What a task has open with a remote worker.

use metacore_contracts::DispatchId;
use serde::{Deserialize, Serialize};

use super::{Task, is_default};

/// A turn that a remote worker has, or may have. It is logged before anything is sent, and outlives the daemon.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Away {
    pub dispatch: DispatchId,
    pub worker: String,
    /// The key of its conversation.
    pub seat: String,
    /// The worker has asked a question, and keeps its side open for the answer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub asks: bool,
}

impl Task {
    /// The pending dispatch is with a remote worker.
    pub fn is_away(&self) -> bool {
        self.away.as_ref().zip(self.pending()).is_some_and(|(away, pending)| away.dispatch == pending.id)
    }

    /// A remote worker may still work, or wait, for a turn that the task has no more use for.
    pub(crate) fn has_abandoned_a_turn(&self) -> bool {
        match &self.away {
            Some(away) if away.asks => self.dispatch().is_none_or(|latest| latest.conversation_key() != away.seat),
            Some(_) => !self.is_away(),
            None => false,
        }
    }
}
