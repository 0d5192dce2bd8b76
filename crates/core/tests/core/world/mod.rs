//! The real core in a fake world: a clock, agents, gates and git that do as a story says.

mod effects;
mod gates;
pub mod git;
mod verbs;

use std::collections::BTreeMap;
use std::sync::Arc;

use metacore_contracts::rules::{RULES_FILE, Rules};
use metacore_contracts::{DispatchId, TaskId, Timestamp};
use metacore_core::command::{Attempt, Command, Context, Report, Reviewer};
use metacore_core::queue::{InLine, Planner};
use metacore_core::task::Lane;
use metacore_core::{Entry, EntryRef, HoldKind, Hub, Refusal, Rulebook, State, Task, decide};

pub use effects::trouble;
use git::{Edits, Git, Tree};
pub use verbs::{approval, misfit, request, verdict};

pub const GOOD: Edits<'static> = &[("src/a", "new")];
pub const BUGGY: Edits<'static> = &[("src/a", "bug")];
pub const TEST_COMMAND: &str = "[gates.tests]\nrun = 'test'\n";

pub struct World {
    pub hub: Hub,
    pub log: Vec<Entry>,
    pub context: Context,
    pub git: Git,
    /// The target's, now.
    pub rulebook: Arc<Rulebook>,
    pub workspaces: BTreeMap<DispatchId, Tree>,
    /// Every report that the hub has sent, so that a story can send one again.
    pub reports: Vec<(Attempt, Report)>,
    pub broken_gate: Option<&'static str>,
    pub disk_full: bool,
    pub checkout_is_dirty: bool,
    /// The hub does nothing by itself until `catch_up`.
    pub is_slow: bool,
    planner: Planner,
    merging: Vec<InLine>,
}

pub fn lane() -> Lane {
    Lane { source: "/repo".into(), target: "trunk".into() }
}

pub fn place(seq: usize) -> EntryRef {
    EntryRef { seq: seq as u64, hash: format!("hash{seq}") }
}

impl World {
    /// A repo with a test command and the default rules.
    pub fn new() -> Self {
        Self::with_rules("")
    }

    pub fn with_rules(rules: &str) -> Self {
        Self::with_files(&[(RULES_FILE, &format!("{TEST_COMMAND}{rules}"))])
    }

    /// The map is called `own`.
    pub fn with_map(map: &str) -> Self {
        Self::with_files(&[(RULES_FILE, TEST_COMMAND), (".metacore/maps/own.yaml", map)])
    }

    pub fn with_files(files: Edits<'_>) -> Self {
        let mut git = Git::new();
        git.tip = git.commit(None, git::edited(git.tree(git.tip).clone(), files), "initial");
        Self {
            hub: Hub::default(),
            log: Vec::new(),
            context: Context {
                now: Timestamp(1_000_000),
                reviewer: Reviewer::Rules,
                daily_cost_usd: 100.0,
                daily_tokens: u64::MAX,
                node: None,
            },
            rulebook: read_rulebook(git.tree(git.tip)),
            git,
            workspaces: BTreeMap::new(),
            reports: Vec::new(),
            broken_gate: None,
            disk_full: false,
            checkout_is_dirty: false,
            is_slow: false,
            planner: Planner::default(),
            merging: Vec::new(),
        }
    }

    pub fn reviewed_by(mut self, reviewer: Reviewer) -> Self {
        self.context.reviewer = reviewer;
        self
    }

    pub fn someone_pushes(&mut self, edits: Edits<'_>) {
        self.git.push(edits);
        if edits.iter().any(|(path, _)| path.starts_with(".metacore/")) {
            self.rulebook = read_rulebook(self.git.tree(self.git.tip));
        }
    }

    pub fn rules_become(&mut self, rules: &str) {
        self.someone_pushes(&[(RULES_FILE, &format!("{TEST_COMMAND}{rules}"))]);
    }

    /// Decides, logs and applies one command.
    pub fn decide(&mut self, command: Command) -> Result<(), Refusal> {
        self.context.now.0 += 1000;
        for entry in decide(&self.hub, command, &self.context)? {
            self.hub.apply(&entry, &place(self.log.len() + 1));
            self.log.push(entry);
        }
        Ok(())
    }

    /// The hub as a new daemon would read it from the log.
    pub fn replayed(&self) -> Hub {
        let mut hub = Hub::default();
        for (seq, entry) in (1..).zip(&self.log) {
            let json = serde_json::to_string(entry).unwrap();
            hub.apply(&serde_json::from_str(&json).unwrap_or_else(|error| panic!("{error}: {json}")), &place(seq));
        }
        hub
    }

    pub fn restart(&mut self) {
        (self.hub, self.planner) = (self.replayed(), Planner::default());
    }

    pub fn task(&self, id: TaskId) -> Arc<Task> {
        self.hub.tasks[&id].clone()
    }

    pub fn state(&self, id: TaskId) -> State {
        self.task(id).state()
    }

    pub fn hold(&self, id: TaskId) -> Option<HoldKind> {
        self.task(id).hold.as_ref().map(|hold| hold.kind)
    }

    pub fn why_held(&self, id: TaskId) -> String {
        self.task(id).hold.clone().expect("the task is held").cause
    }

    pub fn reworks(&self, id: TaskId) -> u32 {
        self.task(id).counts.reworks
    }

    pub fn dispatch(&self, id: TaskId) -> DispatchId {
        self.task(id).pending().unwrap_or_else(|| panic!("no dispatch is pending: {:#?}", self.task(id))).id
    }

    /// The pending dispatch's `map/node`.
    pub fn seat(&self, id: TaskId) -> String {
        self.task(id).pending().map_or_else(|| format!("none: {:?}", self.task(id).hold), |d| d.seat.key())
    }

    pub fn prompt(&self, id: TaskId) -> String {
        let task = self.task(id);
        let (dispatch, book) = (task.pending().expect("a dispatch is pending"), self.hub.rulebook(&task));
        metacore_core::prompt::render(&task, dispatch, book, &book.agent(&dispatch.agent).unwrap().prompt).unwrap()
    }

    /// A file of the task's work so far.
    pub fn work(&self, id: TaskId, path: &str) -> Option<&str> {
        self.git.tree(self.task(id).head()).get(path).map(String::as_str)
    }

    pub fn on_target(&self, path: &str) -> Option<&str> {
        self.git.tree(self.git.tip).get(path).map(String::as_str)
    }

    /// The subjects of the target's commits, oldest first.
    pub fn history(&self) -> Vec<&str> {
        self.git.history().into_iter().filter_map(|(_, message)| message.lines().next()).collect()
    }
}

fn read_rulebook(tree: &Tree) -> Arc<Rulebook> {
    let rules = Rules::read(tree.get(RULES_FILE).map(String::as_str), &Default::default()).unwrap();
    let files: Vec<_> = tree.iter().map(|(path, text)| (path.clone(), text.clone().into_bytes())).collect();
    Rulebook::new(rules, &files).into()
}

#[track_caller]
pub fn assert_says(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "`{part}` is missing from:\n{text}");
    }
}
