//! Which node does what, when several share one log.
//!
//! A node's lease is its place in [`Nodes`]. Only the log gives and takes it, and each result is checked against it in
//! the same order, so a node that has lost its lease changes nothing, whatever it believes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use metacore_contracts::NodeId;
use serde::{Deserialize, Serialize};

use crate::task::Lane;
use crate::{Digest, State, Task, Want};

/// How often a node renews its lease, and looks at the others'.
pub const BEAT: Duration = Duration::from_millis(1000);
/// A node that another has seen stand still this many times in a row loses its lease.
pub const MISSED_BEATS: u32 = 8;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Nodes {
    /// Those that hold a lease, each with its machine's name.
    pub live: BTreeMap<NodeId, String>,
    /// The hub ids that any node has ever put in trailers.
    pub hub_ids: BTreeSet<String>,
}

impl Nodes {
    pub fn has(&self, node: NodeId) -> bool {
        self.live.contains_key(&node)
    }

    /// The node that does `duty`. It moves only to a node that joins, or from one that leaves.
    pub fn for_duty(&self, duty: &str) -> Option<NodeId> {
        self.live.keys().copied().max_by_key(|node| Digest::of(format!("{node} {duty}")))
    }

    /// The node that runs a merge queue.
    pub fn for_lane(&self, lane: &Lane) -> Option<NodeId> {
        self.for_duty(&format!("{} {}", lane.source, lane.target))
    }

    /// The node that does what `task` wants. With none, any may claim it.
    pub fn for_task(&self, task: &Task) -> Option<NodeId> {
        // A mere wait ties a task to no node: it goes to whichever has a free agent when the wait is over.
        let only_waits = matches!(task.want(), Some(Want::Dependencies | Want::Watch));
        let holder = task.runs_on.filter(|node| self.has(*node));
        holder.or_else(|| only_waits.then(|| self.for_lane(&task.spec.lane))?)
    }

    /// A path means the same repository only to nodes on one machine.
    pub fn share_a_machine(&self) -> bool {
        self.live.values().collect::<BTreeSet<_>>().len() <= 1
    }
}

impl Task {
    /// Whether the node that claims it will need one of its agents for it.
    pub fn needs_an_agent(&self) -> bool {
        matches!(self.state(), State::Dispatched | State::InProgress) && !self.is_external()
    }
}

/// One node's view of the others' beats. It counts its own looks and compares no clocks, so an outage of the store, or
/// a pause of its own, costs nobody a lease.
#[derive(Debug, Default)]
pub struct Vigil(BTreeMap<NodeId, (Option<String>, u32)>);

impl Vigil {
    /// Takes one look at each live node's last beat, and returns those that have missed too many.
    pub fn look(&mut self, nodes: &Nodes, beat_of: impl Fn(NodeId) -> Option<String>) -> Vec<NodeId> {
        let seen = |node: &NodeId| {
            let (beat, before) = (beat_of(*node), self.0.get(node));
            let missed = before.filter(|(last, _)| *last == beat).map_or(0, |(_, missed)| missed + 1);
            (*node, (beat, missed))
        };
        self.0 = nodes.live.keys().map(seen).collect();
        self.0.iter().filter(|(_, (_, missed))| *missed >= MISSED_BEATS).map(|(node, _)| *node).collect()
    }
}
