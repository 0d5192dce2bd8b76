//! Taking a turn from outside, and running its gates.

use metacore_contracts::evidence::GateResult;
use metacore_contracts::{DispatchId, TaskId};
use metacore_core::State;
use metacore_core::dispatch::{Briefing, Ending};
use metacore_core::view::HoldView;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct NextReply {
    pub id: TaskId,
    pub state: State,
    pub hold: Option<HoldView>,
    pub waiting: Option<String>,
    /// The landing that this call made.
    pub landing: Option<Landing>,
    /// The pending dispatch.
    pub dispatch: Option<Payload>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Landing {
    pub dispatch: DispatchId,
    /// None when a gate could not run.
    pub ending: Option<Ending>,
    pub gates: Vec<GateResult>,
    /// The REROUTE block, if it applied a reroute.
    pub reroute: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Payload {
    pub id: DispatchId,
    pub map: String,
    pub node: String,
    pub agent: String,
    pub prompt: String,
    /// The folder in which to do the turn.
    pub workspace: PathBuf,
    /// Good for this dispatch alone.
    pub token: String,
    pub decisions: Vec<String>,
    /// The handoff that briefs it.
    pub handoff: Option<Briefing>,
    /// The REROUTE block, if a reroute led here.
    pub reroute: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum GateMode {
    #[default]
    All,
    /// For an agent program's stop hook, which keeps the agent working only a few times.
    Hook,
    /// The `reroute` gate alone.
    Reroute,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GateQuery {
    pub mode: GateMode,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GateReply {
    pub passed: bool,
    pub gates: Vec<GateResult>,
}
