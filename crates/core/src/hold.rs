//! Why a task waits in `HUMAN_REQUIRED`, and what moves it on.

use std::fmt;

use metacore_contracts::text;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum HoldKind {
    Gate,
    Confidence,
    Hitl,
    Arbiter,
    ReworkLimit,
    BaseRed,
    GateError,
    WorkerError,
    Stalled,
    Budget,
    NeedsOrchestrator,
    NoChange,
    Dependency,
    Checkout,
    Forge,
}

/// A way out of a hold, beside `rework` and `cancel`, which work on all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Approve,
    Retry,
    Reroute,
}

impl HoldKind {
    pub fn exits(self) -> &'static [Exit] {
        match self {
            Self::Confidence | Self::Hitl | Self::Arbiter | Self::ReworkLimit => &[Exit::Approve],
            // Mending the target's rules, then measuring again, must not cost another turn.
            Self::Gate | Self::BaseRed => &[Exit::Approve, Exit::Retry],
            Self::GateError | Self::WorkerError | Self::Stalled | Self::Budget | Self::Forge => &[Exit::Retry],
            Self::NeedsOrchestrator => &[Exit::Reroute],
            Self::NoChange | Self::Dependency | Self::Checkout => &[],
        }
    }
}

impl fmt::Display for HoldKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    pub kind: HoldKind,
    /// What happened.
    pub cause: String,
}

impl Hold {
    pub fn new(kind: HoldKind, cause: impl AsRef<str>) -> Self {
        const MAX_CAUSE_BYTES: usize = 8 << 10;
        Self { kind, cause: text::clip(cause.as_ref().trim(), MAX_CAUSE_BYTES).into_owned() }
    }
}
