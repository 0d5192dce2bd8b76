//! What a target branch says about its changes: the rules, the maps and the agents.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use metacore_contracts::document::{Document, MAX_DOCUMENT_BYTES, Problem};
use metacore_contracts::evidence::gate;
use metacore_contracts::rules::Rules;
use serde::{Deserialize, Serialize};

use crate::agent::{self, AGENTS_FOLDER, Agent};
use crate::map::{self, Known, MAPS_FOLDER, Map, Node};
use crate::task::{Spec, is_default};
use crate::{Digest, Refusal};

static AGENTS: LazyLock<BTreeMap<&str, Agent>> = LazyLock::new(|| {
    let read = |(name, text)| (name, Agent::read(name, text).expect("the built-in agents are valid"));
    agent::BUILT_IN.map(read).into()
});

static MAPS: LazyLock<BTreeMap<&str, Map>> = LazyLock::new(|| {
    let known = Known { agents: AGENTS.keys().copied().collect(), gates: Vec::new() };
    map::BUILT_IN.map(|(name, text)| (name, Map::read(name, text, &known).expect("the built-in maps are valid"))).into()
});

/// The target's own files, read. A broken map or agent stands as its problems, and harms only tasks that need it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rulebook {
    pub id: Digest,
    pub rules: Arc<Rules>,
    #[serde(default, skip_serializing_if = "is_default")]
    maps: BTreeMap<String, Result<Map, Vec<Problem>>>,
    #[serde(default, skip_serializing_if = "is_default")]
    agents: BTreeMap<String, Result<Agent, Problem>>,
}

/// A file's name without its folder and extension.
pub(crate) fn stem(file: &str) -> &str {
    std::path::Path::new(file).file_stem().and_then(|stem| stem.to_str()).unwrap_or(file)
}

fn is_in(file: &str, folder: &str, extensions: &[&str]) -> bool {
    let path = std::path::Path::new(file);
    path.parent().is_some_and(|parent| parent.as_os_str() == folder)
        && path.extension().is_some_and(|found| extensions.iter().any(|known| found.eq_ignore_ascii_case(known)))
}

impl Rulebook {
    /// Whether `file` is a map or an agent.
    pub fn reads(file: &str) -> bool {
        is_in(file, MAPS_FOLDER, &["yaml", "yml"]) || is_in(file, AGENTS_FOLDER, &["md"])
    }

    /// `files` are the target's maps and agents, by their paths.
    pub fn new(rules: Rules, files: &[(String, Vec<u8>)]) -> Self {
        let mut book = Self { id: Digest::of(""), rules: rules.into(), maps: BTreeMap::new(), agents: BTreeMap::new() };
        let files = files.iter().filter(|(file, _)| Self::reads(file));
        let (agents, maps): (Vec<_>, Vec<_>) = files.partition(|(file, _)| file.starts_with(AGENTS_FOLDER));
        for (file, bytes) in agents {
            let agent = Problem::text(file, bytes).and_then(|text| Agent::read(file, text));
            book.agents.insert(stem(file).to_owned(), agent);
        }
        for (file, bytes) in maps {
            let mut map = book.read_map(file, bytes);
            // A broken map keeps its name, or a built-in that it replaces would be used in silence.
            let written = || {
                let document = Document::yaml(file, Problem::text(file, bytes).ok()?, MAX_DOCUMENT_BYTES).ok()?;
                document.value["name"].as_str().map(str::to_owned)
            };
            let name = map
                .as_ref()
                .map_or_else(|_| written().unwrap_or_else(|| stem(file).to_owned()), |map| map.name.clone());
            if book.maps.contains_key(&name) {
                map = Err(vec![Problem::new(file, None, format!("another map is called `{name}`"), "rename one")]);
            }
            book.maps.insert(name, map);
        }
        book.id = Digest::of(serde_json::to_vec(&book).expect("a rulebook is plain data"));
        book
    }

    /// Reads a map that may use this book's agents and gates.
    pub fn read_map(&self, file: &str, bytes: &[u8]) -> Result<Map, Vec<Problem>> {
        let known = Known { agents: self.agent_names(), gates: self.own_gates().map(|(name, _)| name).collect() };
        let map = Map::read(file, Problem::text(file, bytes).map_err(|problem| vec![problem])?, &known)?;
        match map.nodes.values().find_map(|node| self.agents.get(&node.agent)?.as_ref().err()) {
            Some(broken) => Err(vec![broken.clone()]),
            None => Ok(map),
        }
    }

    pub fn map(&self, name: &str) -> Result<&Map, Refusal> {
        match (self.maps.get(name), name) {
            (Some(Ok(map)), _) => Ok(map),
            (Some(Err(problems)), _) => Err(Refusal::BrokenMap { map: name.to_owned(), problems: problems.clone() }),
            (None, _) => MAPS.get(name).ok_or_else(|| Refusal::UnknownMap {
                map: name.to_owned(),
                known: self.map_names().into_iter().map(str::to_owned).collect(),
            }),
        }
    }

    pub fn node(&self, map: &str, node: &str) -> Result<&Node, Refusal> {
        self.map(map)?.nodes.get(node).ok_or_else(|| Refusal::UnknownNode { map: map.into(), node: node.into() })
    }

    pub fn agent(&self, name: &str) -> Result<&Agent, Refusal> {
        match self.agents.get(name) {
            Some(agent) => agent.as_ref().map_err(|problem| Refusal::BadFile(problem.clone())),
            None => AGENTS.get(name).ok_or_else(|| Refusal::UnknownAgent(name.to_owned())),
        }
    }

    pub fn map_names(&self) -> Vec<&str> {
        names(&self.maps, &map::BUILT_IN)
    }

    pub fn agent_names(&self) -> Vec<&str> {
        names(&self.agents, &agent::BUILT_IN)
    }

    pub fn is_own_map(&self, name: &str) -> bool {
        self.maps.contains_key(name)
    }

    /// The repo's gates other than `tests`, and whether each is a merge gate.
    fn own_gates(&self) -> impl Iterator<Item = (&str, bool)> {
        let gates = self.rules.gates.iter().map(|(name, spec)| (name.as_str(), spec.merge));
        gates.filter(|(name, _)| *name != gate::TESTS)
    }

    /// The gates that a task's patch must pass.
    pub fn merge_gates(&self, spec: &Spec) -> Vec<String> {
        let mut gates = vec![gate::SCOPE.to_owned()];
        gates.extend(self.queue_gates(spec));
        gates.extend((!spec.checks.is_empty()).then(|| gate::REQUIRED_WORK.to_owned()));
        gates
    }

    /// The merge gates whose result can change when the work moves onto a newer tip.
    pub fn queue_gates(&self, spec: &Spec) -> Vec<String> {
        let tests = [gate::TESTS, gate::TEST_INTEGRITY].into_iter().filter(|_| !spec.without_tests);
        let own = self.own_gates().filter(|(_, merge)| *merge).map(|(name, _)| name);
        [gate::PROTECTED].into_iter().chain(tests).chain(own).map(str::to_owned).collect()
    }
}

fn names<'a, T>(own: &'a BTreeMap<String, T>, built_in: &[(&'a str, &str)]) -> Vec<&'a str> {
    let names = own.keys().map(String::as_str).chain(built_in.iter().map(|(name, _)| *name));
    names.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}
