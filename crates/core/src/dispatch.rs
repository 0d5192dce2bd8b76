//! One agent's turn at one node.

use metacore_contracts::evidence::GateResult;
use metacore_contracts::messages::{Handoff, Role};
use metacore_contracts::{DispatchId, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Digest;
use crate::task::{Snapshot, is_default};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dispatch {
    pub id: DispatchId,
    pub seat: Seat,
    pub agent: String,
    pub worker: String,
    pub cause: Cause,
    /// The work as this visit to the node found it. The node's `files` limit what differs from it, so a repeat
    /// inherits it: otherwise a forbidden edit would pass the second time.
    #[serde(default, skip_serializing_if = "is_default")]
    pub found: Option<Snapshot>,
    /// The handoff that briefs this dispatch.
    #[serde(default, skip_serializing_if = "is_default")]
    pub briefing: Option<Briefing>,
    /// The REROUTE block, when a reroute led here.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reroute: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stage: Stage,
    /// Its worker has started.
    #[serde(default, skip_serializing_if = "is_default")]
    pub started: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub heartbeats: u32,
    /// Its own handoff, or why that could not be read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub handoff: Option<Result<Handoff, String>>,
}

impl Dispatch {
    /// Dispatches with the same key continue one conversation.
    pub fn conversation_key(&self) -> String {
        format!("{} {}", self.seat.key(), self.worker)
    }

    /// Its agent is done, and it has not landed yet.
    pub fn is_finished(&self) -> bool {
        self.stage == Stage::Landing || (self.stage == Stage::Pending && self.handoff.is_some())
    }

    pub(crate) fn author(&self) -> Author {
        Author { agent: self.agent.clone(), dispatch: self.id }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Seat {
    Node {
        map: String,
        node: String,
        writes: bool,
    },
    /// The router's dispatch, outside any map.
    Router(RerouteRequest),
}

impl Seat {
    /// Names the seat in visit counts and in a task's story.
    pub fn key(&self) -> String {
        match self {
            Self::Node { map, node, .. } => format!("{map}/{node}"),
            Self::Router(_) => crate::agent::ROUTER.to_owned(),
        }
    }

    pub fn node(&self) -> Option<&str> {
        if let Self::Node { node, .. } = self { Some(node) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RerouteRequest {
    pub situation: String,
    pub misfit: String,
    /// The agent that asked, or none when the orchestrator did.
    pub by: Option<Author>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Author {
    pub agent: String,
    pub dispatch: DispatchId,
}

/// A handoff, with who wrote it and whom it is for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Briefing {
    pub from: Author,
    pub to: String,
    #[serde(flatten)]
    pub handoff: Handoff,
}

/// Why a dispatch was opened.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The map led here.
    Arrived,
    RedGates(Vec<GateResult>),
    /// The gates were red once the work stood on the target's new tip.
    RedOnTip(Vec<GateResult>),
    Verdict {
        instructions: String,
        red: Vec<GateResult>,
    },
    Conflict,
    /// The pull request's red checks, and what its reviewers ask for.
    Objections(String),
    /// Someone else pushed to the pull request.
    Pushed,
    BadHandoff(String),
    Instructed {
        by: Role,
        instructions: String,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    #[default]
    Pending,
    /// The turn is over; its work is being saved and judged.
    Landing,
    Landed(Ending),
}

/// Where a landing took the task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// Along an edge, to this node or exit.
    Moved(String),
    /// These gates were red.
    Red(Vec<String>),
    BadHandoff,
    Blocked,
    AskedForReroute,
    /// A reroute was applied, with this block.
    Rerouted(String),
}

/// A dispatch, as a task's story tells it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    pub dispatch: DispatchId,
    pub at: Timestamp,
    /// `map/node`, or `map-router`.
    pub seat: String,
    pub agent: String,
    /// Why it was opened, unless the map simply led here.
    #[serde(default, skip_serializing_if = "is_default")]
    pub because: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub prompt_version: Option<Digest>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cost_usd: f64,
    /// The agent's own account, which is a claim.
    #[serde(default, skip_serializing_if = "is_default")]
    pub summary: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ending: Option<Ending>,
}

impl Cause {
    /// The cause in a few words.
    pub(crate) fn brief(&self) -> Option<String> {
        let names = |red: &[GateResult]| metacore_contracts::text::list(red.iter().map(|gate| &gate.name), 10);
        Some(match self {
            Self::Arrived => return None,
            Self::Verdict { red, .. } if red.is_empty() => "the arbiter asked for a rework".into(),
            Self::RedGates(red) | Self::Verdict { red, .. } => format!("{} failed", names(red)),
            Self::RedOnTip(red) => format!("{} failed on the target's new tip", names(red)),
            Self::Conflict => "it conflicts with the target's new tip".into(),
            Self::Objections(_) => "its pull request has a red check or a request for changes".into(),
            Self::Pushed => "someone pushed to its pull request".into(),
            Self::BadHandoff(_) => "the handoff was not valid".into(),
            Self::Instructed { by, .. } => format!("the {by} asked for a rework"),
        })
    }
}
