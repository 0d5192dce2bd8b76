//! Maps: workflow graphs in which each node has an agent, gates and edges.

mod check;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use check::Known;

pub const MAPS_FOLDER: &str = ".metacore/maps";
pub const DEFAULT: &str = "direct";

/// The exit on to the merge gates and the verdict.
pub const REVIEW: &str = "review";
/// The exit to a hold.
pub const NEEDS_ORCHESTRATOR: &str = "needs-orchestrator";

/// The decisions that every node allows.
pub const BLOCKED: &str = "blocked";
pub const REROUTE: &str = "reroute";
/// The name of a node's only edge.
pub const DONE: &str = "done";

/// The built-in maps' names and files.
pub const BUILT_IN: [(&str, &str); 4] = [
    ("bugfix", include_str!("../../builtin/maps/bugfix.yaml")),
    (DEFAULT, include_str!("../../builtin/maps/direct.yaml")),
    ("guard", include_str!("../../builtin/maps/guard.yaml")),
    ("tdd", include_str!("../../builtin/maps/tdd.yaml")),
];

/// A workflow map.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Map {
    /// What tasks call it. By default, the file's name.
    #[serde(default)]
    pub name: String,
    /// The kind of task that this map suits. The router chooses by it.
    #[serde(default)]
    pub fits: String,
    pub start: String,
    /// Where a reroute may resume. Each has a gate or leads to `review`.
    #[serde(default)]
    pub entries: Vec<String>,
    /// Where a rework from review resumes. By default, the last node that could write.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rework: Option<String>,
    pub nodes: BTreeMap<String, Node>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Node {
    pub agent: String,
    /// Narrows the task's scope for this turn. With `[]` the agent may change nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<Vec<String>>,
    /// What the turn's work must pass before the task moves on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gates: Vec<String>,
    pub next: Next,
}

/// A node, `review` or `needs-orchestrator`; or one of those for each decision.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Next {
    Always(String),
    ByDecision(BTreeMap<String, String>),
}

impl Node {
    /// Each decision, and where it leads.
    pub fn edges(&self) -> Vec<(&str, &str)> {
        match &self.next {
            Next::Always(to) => vec![(DONE, to)],
            Next::ByDecision(edges) => edges.iter().map(|(decision, to)| (decision.as_str(), to.as_str())).collect(),
        }
    }

    /// Where `decision` leads. A node with one edge needs none.
    pub fn follow(&self, decision: Option<&str>) -> Option<&str> {
        match (decision, &self.next, self.edges().as_slice()) {
            (None, _, [(_, to)]) => Some(to),
            (None, ..) => None,
            (Some(word), Next::Always(to), _) if word.eq_ignore_ascii_case("pass") => Some(to),
            (Some(word), _, edges) => edges.iter().find(|edge| edge.0.eq_ignore_ascii_case(word)).map(|edge| edge.1),
        }
    }

    pub fn leads_to_review(&self) -> bool {
        self.edges().iter().any(|(_, to)| *to == REVIEW)
    }

    pub fn writes(&self) -> bool {
        self.files.as_ref().is_none_or(|files| !files.is_empty())
    }
}

impl Map {
    /// The nodes at which a task can arrive by no edge.
    fn roots(&self) -> impl Iterator<Item = &str> {
        [&self.start].into_iter().chain(&self.entries).chain(&self.rework).map(String::as_str)
    }

    /// The nodes that a task can reach from the start, an entry or the `rework` node, nearest first.
    pub fn walk(&self) -> Vec<(&str, &Node)> {
        let (mut order, mut seen) = (Vec::new(), BTreeSet::new());
        for root in self.roots() {
            let mut queue = VecDeque::from([root]);
            while let Some(name) = queue.pop_front() {
                if let Some(node) = self.nodes.get(name).filter(|_| seen.insert(name)) {
                    order.push((name, node));
                    queue.extend(node.edges().into_iter().map(|(_, to)| to));
                }
            }
        }
        order
    }
}
