//! Moving a live task to an entry of another map.

use metacore_contracts::DispatchId;
use metacore_contracts::evidence::{Finding, GateResult, gate};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::dispatch::{Author, Dispatch, Seat};
use crate::{Refusal, Rulebook, Task};

/// How many reroutes a task may have applied.
pub const MAX_REROUTES: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Reroute {
    pub map: String,
    pub node: String,
    pub situation: String,
    pub misfit: String,
    /// A draft changes nothing, and does not count toward the cap.
    pub draft: bool,
    /// The dispatch that asked, or null when the orchestrator did.
    pub dispatch_id: Option<DispatchId>,
}

/// Why a task should leave its map. Missing fields are refused by name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Misfit {
    /// Where the task stands.
    #[schemars(length(max = 8192))]
    pub situation: Option<String>,
    /// Why its map does not fit.
    #[schemars(length(max = 8192))]
    pub misfit: Option<String>,
}

/// The router's proposal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Draft {
    pub map: String,
    /// One of the map's entries.
    pub node: String,
    #[serde(flatten)]
    pub why: Misfit,
}

impl Misfit {
    /// The situation and the misfit, each on one line, so that neither can pose as another line of the block.
    pub(crate) fn require(&self) -> Result<(String, String), Refusal> {
        let [situation, misfit] = [&self.situation, &self.misfit].map(|text| one_line(text.as_deref().unwrap_or("")));
        match (situation.is_empty(), misfit.is_empty()) {
            (false, false) => Ok((situation, misfit)),
            (true, false) => Err(Refusal::Blank("`situation`")),
            (false, true) => Err(Refusal::Blank("`misfit`")),
            (true, true) => Err(Refusal::Blank("each of `situation` and `misfit`")),
        }
    }
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

impl Draft {
    pub(crate) fn check(self, task: &Task, dispatch: &Dispatch, rulebook: &Rulebook) -> Result<Reroute, Refusal> {
        let Seat::Router(request) = &dispatch.seat else {
            return Err(Refusal::NotTheRouter { dispatch: dispatch.id, agent: dispatch.agent.clone() });
        };
        let (situation, misfit) = self.why.require()?;
        let entries = &rulebook.map(&self.map)?.entries;
        if entries.is_empty() {
            Err(Refusal::NoEntries { map: self.map })
        } else if !entries.contains(&self.node) {
            Err(Refusal::NotAnEntry { map: self.map, node: self.node, entries: entries.clone() })
        } else if at_the_cap(task) {
            Err(Refusal::RerouteCap)
        } else {
            let dispatch_id = request.by.as_ref().map(|author| author.dispatch);
            Ok(Reroute { map: self.map, node: self.node, situation, misfit, draft: true, dispatch_id })
        }
    }
}

pub(crate) fn at_the_cap(task: &Task) -> bool {
    task.applied_reroutes().count() >= MAX_REROUTES
}

/// The `reroute` gate. It only confirms that the task's dispatch has a draft.
pub fn gate(task: &Task, dispatch: DispatchId) -> GateResult {
    match task.reroutes.iter().find(|reroute| reroute.draft) {
        Some(draft) => GateResult::pass(gate::REROUTE, format!("the draft is {} at {}", draft.map, draft.node)),
        None => GateResult::fail(
            gate::REROUTE,
            format!("dispatch {dispatch} has no reroute draft"),
            vec![Finding::new("draft", "run `metacore reroute draft --map M --node N --situation S --misfit M`")],
        ),
    }
}

impl Reroute {
    /// The block that tells the orchestrator and the next agent what happened.
    pub(crate) fn block(&self, by: Option<&Author>, fits: &str) -> String {
        let Self { situation, map, node, .. } = self;
        let by = by.map_or("orchestrator".into(), |author| format!("{} (dispatch {})", author.agent, author.dispatch));
        let why = one_line(&format!("{} {fits}", self.misfit));
        format!(
            "REROUTE  by {by}\n  situation: {situation}\n  map:       {map} (selected)\n  why:       {why}\n  resume at: {node}"
        )
    }
}
