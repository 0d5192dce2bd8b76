//! Reading a map, and everything that can be wrong with one.

use std::collections::{BTreeMap, BTreeSet};

use metacore_contracts::document::{Document, MAX_DOCUMENT_BYTES, Problem};
use metacore_contracts::evidence::gate;
use metacore_contracts::{Scope, text};

use super::{BLOCKED, Map, NEEDS_ORCHESTRATOR, Node, REROUTE, REVIEW};
use crate::agent::{AGENTS_FOLDER, ROUTER};

const MAX_PROBLEMS: usize = 20;
const EXITS: [&str; 2] = [REVIEW, NEEDS_ORCHESTRATOR];
const NODE_GATES: [&str; 6] =
    [gate::TESTS, gate::TESTS_FAIL, gate::TEST_INTEGRITY, gate::SCOPE, gate::PROTECTED, gate::REQUIRED_WORK];

/// What a map may refer to, beside the built-in gates.
pub struct Known<'a> {
    pub agents: Vec<&'a str>,
    pub gates: Vec<&'a str>,
}

impl Map {
    /// Reads and validates the map in `file`.
    pub fn read(file: &str, text: &str, known: &Known<'_>) -> Result<Self, Vec<Problem>> {
        let mut document = Document::yaml(file, text, MAX_DOCUMENT_BYTES).map_err(|problem| vec![problem])?;
        let read = document.conform::<Self>().and_then(|()| document.decode::<Self>());
        let mut map = read.map_err(|problem| vec![problem])?;
        if map.name.is_empty() {
            map.name = crate::rulebook::stem(file).to_owned();
        }
        let mut checker = Checker { map: &map, document: &document, problems: Vec::new() };
        checker.names();
        for (name, node) in &map.nodes {
            checker.node(name, node, known);
        }
        // With an edge astray, every later node would be reported too.
        if checker.problems.is_empty() {
            checker.routes();
        }
        let mut problems = checker.problems;
        problems.sort_by_key(|problem| problem.line);
        if problems.is_empty() { Ok(map) } else { Err(problems) }
    }
}

struct Checker<'a> {
    map: &'a Map,
    document: &'a Document,
    problems: Vec<Problem>,
}

impl Checker<'_> {
    fn report(&mut self, at: &[&str], message: String, hint: impl FnOnce() -> String) {
        if self.problems.len() < MAX_PROBLEMS {
            self.problems.push(self.document.problem(at, message, hint()));
        }
    }

    fn require_node(&mut self, at: &[&str], name: &str, exits: &[&str]) {
        let map = self.map;
        if !map.nodes.contains_key(name) && !exits.contains(&name) {
            let names = map.nodes.keys().map(String::as_str).chain(exits.iter().copied());
            self.report(at, format!("`{}` names `{name}`, which is not a node", at.join(".")), || {
                text::suggest(name, names)
            });
        }
    }

    fn names(&mut self) {
        let map = self.map;
        self.require_node(&["start"], &map.start, &[]);
        for entry in &map.entries {
            self.require_node(&["entries"], entry, &[]);
            if map.nodes.get(entry).is_some_and(|node| node.gates.is_empty() && !node.leads_to_review()) {
                let message = format!("entry `{entry}` neither has a gate nor leads to `review`");
                self.report(&["entries"], message, || "give it `gates`, or take it out of `entries`".into());
            }
        }
        if let Some(rework) = &map.rework {
            self.require_node(&["rework"], rework, &[]);
            if map.nodes.get(rework).is_some_and(|node| !node.writes()) {
                let message = format!("the rework node `{rework}` may change no file");
                self.report(&["rework"], message, || "name a node that can write".into());
            }
        }
    }

    fn node(&mut self, name: &str, node: &Node, known: &Known<'_>) {
        if EXITS.contains(&name) {
            self.report(&["nodes", name], format!("`{name}` is an exit, not a node"), || "rename the node".into());
        }
        let agent = node.agent.as_str();
        let agents = known.agents.iter().copied().filter(|agent| *agent != ROUTER);
        if agent == ROUTER {
            let message = format!("`{ROUTER}` works outside any map");
            self.report(&["nodes", name, "agent"], message, || "name another agent".into());
        } else if !known.agents.contains(&agent) {
            self.report(&["nodes", name, "agent"], format!("unknown agent `{agent}`"), || {
                format!("{} Or add {AGENTS_FOLDER}/{agent}.md", sentence(text::suggest(agent, agents)))
            });
        }
        let gates = NODE_GATES.iter().chain(&known.gates).copied();
        for wanted in &node.gates {
            if wanted == gate::REROUTE {
                let message = format!("the gate `{wanted}` is the router's alone");
                self.report(&["nodes", name, "gates"], message, || "remove it".into());
            } else if !gates.clone().any(|gate| gate == wanted) {
                self.report(&["nodes", name, "gates"], format!("unknown gate `{wanted}`"), || {
                    format!("{} Or add [gates.{wanted}] to the config", sentence(text::suggest(wanted, gates.clone())))
                });
            }
        }
        if let Some(Err(bad)) = node.files.as_deref().map(Scope::new) {
            self.report(&["nodes", name, "files"], bad.to_string(), || "correct that entry".into());
        }
        let edges = node.edges();
        if edges.is_empty() {
            self.report(&["nodes", name, "next"], format!("node `{name}` has no edge"), || "add one".into());
        }
        let mut decisions = BTreeSet::from([BLOCKED.to_owned(), REROUTE.to_owned()]);
        for (decision, to) in &edges {
            let at = ["nodes", name, "next", decision];
            self.require_node(&at[..if edges.len() == 1 { 3 } else { 4 }], to, &EXITS);
            if !decisions.insert(decision.to_lowercase()) {
                let message = format!("the decision `{decision}` already has a meaning here");
                self.report(&at, message, || "give the edge another name".into());
            }
        }
    }

    fn routes(&mut self) {
        let map = self.map;
        let reachable: BTreeSet<&str> = map.walk().into_iter().map(|(name, _)| name).collect();
        let (reaches_review, reaches_exit) = (leading_to(map, &[REVIEW]), leading_to(map, &EXITS));
        for name in map.nodes.keys().map(String::as_str) {
            let is_root = map.roots().any(|root| root == name);
            if !reachable.contains(name) {
                let message = format!("node `{name}` is unreachable");
                self.report(&["nodes", name], message, || "lead an edge to it, or remove it".into());
            } else if !(if is_root { &reaches_review } else { &reaches_exit }).contains(name) {
                let message = format!("there is no way from node `{name}` to `review`");
                self.report(&["nodes", name, "next"], message, || "end a path from it with `next: review`".into());
            }
        }
    }
}

fn sentence(hint: String) -> String {
    if hint.ends_with('?') { hint } else { hint + "." }
}

/// The nodes from which some path ends at one of `exits`.
fn leading_to<'a>(map: &'a Map, exits: &[&'a str]) -> BTreeSet<&'a str> {
    let mut sources = BTreeMap::<&str, Vec<&str>>::new();
    for (name, node) in &map.nodes {
        for (_, to) in node.edges() {
            sources.entry(to).or_default().push(name);
        }
    }
    let (mut found, mut queue) = (BTreeSet::new(), exits.to_vec());
    while let Some(to) = queue.pop() {
        queue.extend(sources.remove(to).into_iter().flatten().filter(|name| found.insert(*name)));
    }
    found
}
