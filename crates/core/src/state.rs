//! A task's states, and the moves between them.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum State {
    Dispatched,
    InProgress,
    ArbiterValidating,
    HumanRequired,
    Merging,
    Merged,
    Failed,
    Cancelled,
}

impl State {
    pub const ALL: [Self; 8] = {
        use State::*;
        [Dispatched, InProgress, ArbiterValidating, HumanRequired, Merging, Merged, Failed, Cancelled]
    };

    /// The transition table. Every decision is checked against it, event by event.
    pub fn successors(self) -> &'static [Self] {
        use State::*;
        match self {
            Dispatched => &[InProgress, HumanRequired, Failed, Cancelled],
            InProgress => &[ArbiterValidating, HumanRequired, Failed, Cancelled],
            ArbiterValidating => &[Merging, InProgress, HumanRequired, Cancelled],
            HumanRequired => &[Merging, InProgress, Dispatched, ArbiterValidating, Failed, Cancelled],
            Merging => &[Merged, InProgress, HumanRequired, Cancelled],
            Merged | Failed | Cancelled => &[],
        }
    }

    pub fn has_ended(self) -> bool {
        self.successors().is_empty()
    }

    /// Ended or held: there is nothing to wait for.
    pub fn is_at_rest(self) -> bool {
        self.has_ended() || self == Self::HumanRequired
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Dispatched => "DISPATCHED",
            Self::InProgress => "IN_PROGRESS",
            Self::ArbiterValidating => "ARBITER_VALIDATING",
            Self::HumanRequired => "HUMAN_REQUIRED",
            Self::Merging => "MERGING",
            Self::Merged => "MERGED",
            Self::Failed => "FAILED",
            Self::Cancelled => "CANCELLED",
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
