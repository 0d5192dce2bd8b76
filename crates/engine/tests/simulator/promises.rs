//! The nine promises, held against what really happened in the world and never against the engine's word.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use metacore_contracts::evidence::{GateResult, Outcome, gate};
use metacore_contracts::messages::Role;
use metacore_contracts::{CommitId, DispatchId, NodeId, TaskId};
use metacore_core::commit::TASK_TRAILER;
use metacore_core::task::Phase;
use metacore_core::{Entry, EntryRef, Event, Fault, Hub, HubEvent, Record, Rulebook, State, Task};
use metacore_engine::Error;
use metacore_engine::repo::Request;
use metacore_store::{Batch, Verifier};
use metacore_workers::Turn;

use crate::project;
use crate::repo::Workspace;
use crate::world::{Life, World};

pub const ONE_WRITER: &str = "1, one writer";
const MEASURED: &str = "2, measured and never reported";
const TESTED_TREE: &str = "3, the target moves only to a tested tree, once for each task";
const NAMED_SNAPSHOT: &str = "4, approvals name the snapshot";
const TARGET_RULES: &str = "5, rules come from the target";
const DOUBT: &str = "6, doubt never merges";
const NOTHING_LOST: &str = "7, nothing is lost";
pub const BOUNDED: &str = "8, everything is bounded";
pub const LOG_IS_STATE: &str = "9, the log is the state";

/// How many agents a node may run at once.
pub const AGENTS: usize = 2;

macro_rules! keep {
    ($promise:expr, $holds:expr, $($how:tt)+) => {
        assert!($holds, "promise {} is broken: {}", $promise, format_args!($($how)+))
    };
}
pub(crate) use keep;

#[derive(Default)]
pub struct Witness {
    /// The durable log, replayed.
    pub hub: Hub,
    chain: Verifier,
    /// Every state that each task has had.
    pub versions: BTreeMap<TaskId, Vec<Arc<Task>>>,
    /// All that the gates have said of each commit.
    evidence: BTreeMap<CommitId, Vec<GateResult>>,
    /// The tasks whose last event was a gate's error.
    unjudged: BTreeSet<TaskId>,
    pub approved_by_arbiter: BTreeSet<CommitId>,
    pub approved_by_operator: BTreeSet<(TaskId, CommitId)>,
    pub finished_turns: BTreeSet<DispatchId>,
    pub running: BTreeSet<(Life, TaskId)>,
    /// The commit that the hub put on the target for each task.
    merged: BTreeMap<TaskId, CommitId>,
    node_ids: BTreeMap<usize, NodeId>,
    pub has_model_arbiter: bool,
}

impl World {
    /// What must hold between any two steps.
    pub fn check(&self) {
        for (id, task) in &self.witness.hub.tasks {
            let logged = match task.phase {
                Phase::Merged(commit) => Some(commit),
                _ => task.intent().map(|intent| intent.commit).filter(|_| self.witness.merged.contains_key(id)),
            };
            let merged = self.witness.merged.get(id).copied();
            keep!(TESTED_TREE, logged == merged, "{id} is {}, and the target has it as {merged:?}", task.state());
        }
    }

    pub fn appended(&mut self, writer: Life, batch: &Batch) {
        let mut touched = BTreeSet::new();
        for row in &batch.rows {
            self.note(format_args!("node {}: #{} {}", writer.node, row.seq, row.entry));
            let linked = self.witness.chain.check(row.seq, &row.entry, &row.hash);
            keep!(LOG_IS_STATE, linked.is_ok(), "{linked:?}");
            let entry: Entry = serde_json::from_str(&row.entry).unwrap();
            self.witness.hub.apply(&entry, &EntryRef { seq: row.seq, hash: row.hash.clone() });
            if let Record::Hub { event: HubEvent::NodeJoined { node, .. } } = &entry.record {
                self.witness.node_ids.insert(writer.node, *node);
            } else if let Record::Task { task, event } = &entry.record {
                let task = self.witness.hub.tasks[task].clone();
                if self.nodes > 1 {
                    self.check_among_nodes(writer, event);
                }
                self.check_event(&task, event, entry.by);
                touched.insert(task.id.0);
                self.witness.versions.entry(task.id).or_default().push(task);
            }
        }
        for id in touched.into_iter().chain(batch.tasks.iter().map(|row| row.id)).collect::<BTreeSet<_>>() {
            let (stored, task) = (&self.tables.tasks[&id], &self.witness.hub.tasks[&TaskId(id)]);
            let is_same = stored.json == serde_json::to_string(task).unwrap() && stored.active == task.is_active();
            keep!(LOG_IS_STATE, is_same, "the store has {stored:?}, and the log gives {task:?}");
        }
    }

    /// `task` is as `event` left it.
    fn check_event(&mut self, task: &Task, event: &Event, by: Option<Role>) {
        let (id, rules) = (task.id, self.witness.hub.rulebook(task).clone());
        if let Some(before) = self.witness.versions.get(&id).and_then(|versions| versions.last()) {
            let (from, to) = (before.state(), task.state());
            keep!(ONE_WRITER, from == to || from.successors().contains(&to), "{id} went from {from} to {to}");
            keep!(TARGET_RULES, before.rulebook == task.rulebook || by == Some(Role::Operator), "{id} got new rules");
        }
        if self.witness.unjudged.remove(&id) {
            keep!(DOUBT, matches!(event, Event::Held { .. }), "a gate of {id} could not run, and then came {event:?}");
        }
        let reworks = task.counts.reworks;
        match event {
            Event::Submitted { base, spec, .. } => {
                let is_the_targets = self.repo.is_on_target(*base) && self.rules_at(*base).id == rules.id;
                keep!(TARGET_RULES, is_the_targets, "{id} is pinned to {}", rules.id);
                let same = self.witness.hub.tasks.values().filter(|other| other.spec.prompt == spec.prompt);
                keep!(ONE_WRITER, same.count() == 1, "one request made {id} and another task");
            }
            Event::TurnEnded if !task.is_external() => {
                let dispatch = task.dispatch().unwrap().id;
                keep!(
                    ONE_WRITER,
                    self.witness.finished_turns.contains(&dispatch),
                    "{dispatch} was ended for its agent"
                );
            }
            Event::GatesMeasured { results, .. } if results.iter().any(|result| result.outcome == Outcome::Error) => {
                self.witness.unjudged.insert(id);
            }
            Event::ReworkCounted => keep!(BOUNDED, reworks <= rules.rules.policy.max_rework, "{id}: {reworks} reworks"),
            Event::Approved { commit, approver, .. } => {
                let is_wanted = match approver {
                    Role::Operator => self.witness.approved_by_operator.contains(&(id, *commit)),
                    _ => !self.witness.has_model_arbiter || self.witness.approved_by_arbiter.contains(commit),
                };
                keep!(NAMED_SNAPSHOT, is_wanted && *commit == task.head(), "the {approver} did not approve {commit}");
                let needs_a_person = rules.rules.policy.hitl || task.spec.hitl || !task.waivers.is_empty();
                keep!(DOUBT, *approver == Role::Operator || !needs_a_person, "no person approved {id}");
                for name in rules.merge_gates(&task.spec) {
                    self.require_green(MEASURED, task, *commit, &name);
                }
            }
            _ => {}
        }
    }

    fn check_among_nodes(&self, writer: Life, event: &Event) {
        let commit = match event {
            Event::SnapshotTaken { snapshot } => snapshot.commit,
            Event::MergeStarted { intent } => {
                let lease = self.witness.node_ids.get(&writer.node).filter(|id| self.witness.hub.board.nodes.has(**id));
                keep!(ONE_WRITER, lease.is_some(), "node {} began a merge without a lease", writer.node);
                intent.to
            }
            _ => return,
        };
        keep!(NOTHING_LOST, self.repo.shared.contains(&commit), "the log names {commit}, which only one node has");
    }

    fn rules_at(&self, commit: CommitId) -> Arc<Rulebook> {
        project::rulebook(self.repo.git.tree(commit))
    }

    /// The gate `name` has run on `commit`, and has passed or failed only as the task's waivers allow.
    fn require_green(&self, promise: &str, task: &Task, commit: CommitId, name: &str) {
        let waivers = task.waivers.iter().filter(|waiver| waiver.gate == name);
        let waived: BTreeSet<&str> = waivers.flat_map(|waiver| &waiver.subjects).map(String::as_str).collect();
        let runs: Vec<_> =
            self.witness.evidence.get(&commit).into_iter().flatten().filter(|r| r.name == name).collect();
        let has_run = runs.is_empty() || runs.iter().any(|run| run.outcome != Outcome::Error);
        keep!(DOUBT, has_run, "`{name}` could not run on {commit}, for {}", task.id);
        let is_green = runs.iter().any(|run| run.outcome != Outcome::Error && run.subjects().is_subset(&waived));
        keep!(promise, is_green, "`{name}` on {commit}, for {}, gave {runs:?}", task.id);
    }

    pub fn measured(&mut self, request: &Request, results: &[GateResult]) {
        let history = self.repo.git.history();
        let were_the_targets = history.iter().any(|(commit, _)| self.rules_at(*commit).rules == request.rules);
        keep!(TARGET_RULES, were_the_targets, "{} was measured by {:?}", request.commit, request.rules);
        self.witness.evidence.entry(request.commit).or_default().extend_from_slice(results);
    }

    pub fn target_moved(&mut self, from: CommitId, to: CommitId) {
        let (history, rules) = (self.repo.git.history(), self.rules_at(from));
        keep!(TESTED_TREE, self.repo.is_on_target(from), "{to} does not descend from {from}");
        for (commit, message) in history.iter().skip_while(|(commit, _)| *commit != from).skip(1) {
            let named = message.lines().find_map(|line| line.strip_prefix(TASK_TRAILER)?.strip_prefix(": "));
            let task = &self.witness.hub.tasks[&named.unwrap().parse().unwrap()];
            let (id, intent) = (task.id, task.intent().map(|intent| (intent.from, intent.to, intent.commit)));
            keep!(TESTED_TREE, intent == Some((from, to, *commit)), "{id} is {} with intent {intent:?}", task.state());
            keep!(TESTED_TREE, !self.witness.merged.contains_key(&id), "{id} merged twice");
            keep!(NAMED_SNAPSHOT, task.snapshot == Some(self.repo.picks[commit]), "{id} merged as other work");
            let is_supervised = task.approver == Some(Role::Operator) || !rules.rules.policy.hitl;
            keep!(TARGET_RULES, is_supervised, "{id} merged unattended into a target that forbids it");
            let own = rules.rules.gates.keys().map(String::as_str);
            own.chain([gate::PROTECTED]).for_each(|name| self.require_green(TESTED_TREE, task, to, name));
            self.witness.merged.insert(id, *commit);
        }
    }

    pub fn workspace_removed(&self, life: Life, dispatch: DispatchId, workspace: &Workspace) {
        keep!(NOTHING_LOST, workspace.files == workspace.kept, "the files of {dispatch} are in no snapshot");
        let task = &self.witness.hub.tasks[&dispatch.task];
        let is_here = task.runs_on.as_ref() == self.witness.node_ids.get(&life.node);
        let is_awaited = is_here && task.unsaved.is_some_and(|unsaved| unsaved.dispatch == dispatch);
        keep!(NOTHING_LOST, !is_awaited, "the workspace of {dispatch} went before the log had its snapshot");
    }

    pub fn turn_began(&mut self, life: Life, turn: &Turn) {
        let dispatch = turn.dispatch;
        self.note(format_args!("node {}: the agent of {dispatch} starts", life.node));
        keep!(BOUNDED, self.witness.running.insert((life, dispatch.task)), "{} has two agents", dispatch.task);
        let running = self.witness.running.iter().filter(|(on, _)| *on == life).count();
        keep!(BOUNDED, running <= AGENTS, "{running} agents run at once");
        let versions = &self.witness.versions[&dispatch.task];
        let lent = versions.iter().find(|task| task.unsaved.is_some_and(|unsaved| unsaved.dispatch == dispatch));
        keep!(NOTHING_LOST, lent.is_some(), "the log does not know the workspace of {dispatch}");
        let task = lent.unwrap();
        let (limits, counts) = (&self.witness.hub.rulebook(task).rules.limits, &task.counts);
        let visits = counts.visits[&task.dispatch().unwrap().seat.key()];
        keep!(BOUNDED, visits <= limits.node_visits, "{dispatch} is visit {visits} of its node");
        let spent = counts.usage.since(&counts.forgiven).cost_usd;
        keep!(BOUNDED, spent < limits.cost_usd, "{dispatch} starts with ${spent} spent");
    }

    /// A client has its answer to a request, whose text has `mark` in it.
    pub fn answered(&self, mark: &str, answer: &Result<Arc<Task>, Error>) {
        match answer {
            Ok(task) => {
                let is_durable =
                    self.witness.versions.get(&task.id).is_some_and(|all| all.iter().rev().any(|v| v == task));
                keep!(NOTHING_LOST, is_durable, "{mark} was acknowledged, and the log does not give {task:?}");
            }
            Err(error) if error.fault == Fault::Unavailable => {}
            Err(error) => {
                let is_kept = self.tables.letters.values().any(|letter| letter.contains(mark));
                keep!(ONE_WRITER, is_kept || self.tables.lost_a_letter, "{mark} is no dead letter: {error}");
            }
        }
    }

    /// Every task has ended or is held with its work offered, or waits for one that is held.
    pub fn is_at_rest(&self) -> bool {
        let tasks = &self.witness.hub.tasks;
        let is_stuck = |id: &TaskId| tasks[id].state() == State::HumanRequired || tasks[id].phase == Phase::Blocked;
        let waits = |task: &Task| task.phase == Phase::Blocked && task.spec.after.iter().any(is_stuck);
        tasks.values().all(|task| task.state().is_at_rest() && task.want().is_none() || waits(task))
    }
}
