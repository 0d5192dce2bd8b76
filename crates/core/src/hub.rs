//! Everything that a decision may depend on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use metacore_contracts::messages::Role;
use metacore_contracts::{TaskId, Timestamp, Usage};
use serde::{Deserialize, Serialize};

use crate::learning::Learning;
use crate::nodes::Nodes;
use crate::sign_in::SignIns;
use crate::task::{Lane, is_default};
use crate::{Digest, Entry, EntryRef, Event, HubEvent, Record, Refusal, Rulebook, Task};

/// The hub's state as the log has left it. It need hold only the tasks that a command names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hub {
    pub tasks: BTreeMap<TaskId, Arc<Task>>,
    /// The number of the newest task.
    pub last_task: u32,
    pub rulebooks: BTreeMap<Digest, Arc<Rulebook>>,
    pub board: Arc<Board>,
    pub learning: Arc<Learning>,
}

/// What belongs to no single task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Board {
    /// The repos that were registered by being used, each with the branch that it had then.
    pub repos: BTreeMap<String, Lane>,
    /// The targets that the hub has merged into.
    pub targets: BTreeSet<Lane>,
    pub tokens: BTreeMap<Digest, Role>,
    pub queue_paused: bool,
    pub spend: DailySpend,
    /// Numbers up to this may belong to tasks that a restore lost, and are not given again.
    #[serde(skip_serializing_if = "is_default")]
    pub last_lost_task: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub nodes: Nodes,
    #[serde(skip_serializing_if = "is_default")]
    pub sign_ins: SignIns,
    /// The tasks that have business on a forge, each with the URL of its issue.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub on_forges: BTreeMap<TaskId, Option<String>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DailySpend {
    day: u64,
    usage: Usage,
    /// The usage when an operator last granted the day's allowance again.
    forgiven: Usage,
}

impl DailySpend {
    fn on(self, now: Timestamp) -> Self {
        if now.day() > self.day { Self { day: now.day(), ..Self::default() } } else { self }
    }

    fn add(&mut self, usage: Usage, now: Timestamp) {
        *self = self.on(now);
        self.usage += usage;
    }

    pub fn today(&self, now: Timestamp) -> Usage {
        self.on(now).usage
    }

    /// What counts against the daily limits.
    pub fn charged(&self, now: Timestamp) -> Usage {
        self.today(now).since(&self.on(now).forgiven)
    }
}

impl Hub {
    pub fn task(&self, id: TaskId) -> Result<&Arc<Task>, Refusal> {
        self.tasks.get(&id).ok_or(Refusal::UnknownTask(id))
    }

    /// The rulebook that `task` is pinned to.
    pub fn rulebook(&self, task: &Task) -> &Arc<Rulebook> {
        self.rulebooks.get(&task.rulebook).expect("a rulebook is logged before a task is pinned to it")
    }

    /// Applies `entry`, which stands at `place` in the chain.
    pub fn apply(&mut self, entry: &Entry, place: &EntryRef) {
        match &entry.record {
            Record::Task { task: id, event } => {
                if let Some(task) = Task::submitted(*id, event, entry.at) {
                    self.last_task = self.last_task.max(id.0);
                    self.tasks.insert(*id, task.into());
                } else if let Some(task) = self.tasks.get_mut(id) {
                    let label = task.label.clone();
                    Arc::make_mut(task).apply(event, entry.at, place);
                    Learning::apply(&mut self.learning, task, label.as_ref(), event);
                    Board::track(&mut self.board, task);
                }
                if let Event::Spent { usage, .. } = event {
                    Arc::make_mut(&mut self.board).spend.add(*usage, entry.at);
                }
            }
            Record::Hub { event } => self.apply_own(event, entry.at),
        }
    }

    fn apply_own(&mut self, event: &HubEvent, at: Timestamp) {
        let board = &mut self.board;
        match event {
            HubEvent::RepoRegistered { name, lane } => {
                _ = Arc::make_mut(board).repos.insert(name.clone(), lane.clone())
            }
            HubEvent::RulebookPinned { rulebook } => _ = self.rulebooks.insert(rulebook.id.clone(), rulebook.clone()),
            HubEvent::TokenCreated { digest, role } => _ = Arc::make_mut(board).tokens.insert(digest.clone(), *role),
            HubEvent::TokenRevoked { digest } => _ = Arc::make_mut(board).tokens.remove(digest),
            HubEvent::NodeJoined { node, host, hub_id } => {
                let nodes = &mut Arc::make_mut(board).nodes;
                nodes.live.insert(*node, host.clone());
                nodes.hub_ids.insert(hub_id.clone());
            }
            HubEvent::NodeLeft { node } => _ = Arc::make_mut(board).nodes.live.remove(node),
            HubEvent::Restored { last_task, .. } => {
                Arc::make_mut(board).last_lost_task = board.last_lost_task.max(*last_task)
            }
            HubEvent::SignedIn { link, expires } => Arc::make_mut(board).sign_ins.spend(link, *expires),
            HubEvent::SignedOut => Arc::make_mut(board).sign_ins.epoch += 1,
            HubEvent::QueuePaused => Arc::make_mut(board).queue_paused = true,
            HubEvent::QueueResumed => Arc::make_mut(board).queue_paused = false,
            HubEvent::CandidatePassed { lane, .. } if board.targets.contains(lane) => {}
            HubEvent::CandidatePassed { lane, .. } => _ = Arc::make_mut(board).targets.insert(lane.clone()),
            HubEvent::PromptRecorded { text } => {
                _ = Arc::make_mut(&mut self.learning).prompts.insert(Digest::of(&**text), text.clone())
            }
            HubEvent::PromptRolledOut { source, agent, step } => {
                Learning::roll_out(&mut self.learning, source, agent, step)
            }
            HubEvent::Charged { usage } => Arc::make_mut(board).spend.add(*usage, at),
            HubEvent::DailyAllowanceGranted => Arc::make_mut(board).spend.forgiven = board.spend.usage,
        }
    }
}
