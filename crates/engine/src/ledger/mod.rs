//! The one writer: decide, append with group commit, apply. Nothing leaves here before it is durable.

mod rows;
mod writer;

use std::collections::BTreeMap;
use std::sync::Arc;

use metacore_contracts::TaskId;
use metacore_core::command::{Command, Context};
use metacore_core::learning::Learning;
use metacore_core::{Board, Digest, EntryRef, Fault, Hub, HubEvent, Record, Task};
use metacore_store::{Batch, Changes, Head, KeyUse, Store};

pub(crate) use self::rows::{decode, live, load_hub, load_task, newer_than_known, readable, task_row};
pub(crate) use self::writer::ToWriter;
use crate::{Error, Result};

/// How many tasks that need nothing are kept in memory, in case the next command names them.
const SPARE_TASKS: usize = 2048;

#[derive(Clone, Debug)]
pub(crate) struct Job {
    pub command: Command,
    pub key: Option<IdempotencyKey>,
}

#[derive(Clone, Debug)]
pub(crate) struct IdempotencyKey {
    pub key: String,
    pub fingerprint: String,
}

impl IdempotencyKey {
    /// The task of the request that `earlier` was, if this is that request again.
    pub fn repeats(&self, earlier: &KeyUse) -> Result<TaskId> {
        if earlier.fingerprint == self.fingerprint {
            return Ok(TaskId(earlier.task));
        }
        Err(Error::new(Fault::Conflict, "this Idempotency-Key was used for another request")
            .hint("use a new key for each"))
    }
}

/// The task that a command was about, as the command left it.
pub(crate) type Outcome = Result<Option<Arc<Task>>>;

/// A group of jobs that is durable.
pub(crate) struct Committed {
    /// One for each job.
    pub outcomes: Vec<Outcome>,
    changed: Vec<Arc<Task>>,
}

/// What a group changed of the hub, as it was, for when the group cannot be stored.
struct Before {
    /// None for a task that the group created.
    tasks: BTreeMap<TaskId, Option<Arc<Task>>>,
    new_rulebooks: Vec<Digest>,
    last_task: u32,
    board: Arc<Board>,
    learning: Arc<Learning>,
}

impl Before {
    fn of(hub: &Hub) -> Self {
        let (board, learning) = (hub.board.clone(), hub.learning.clone());
        Self { tasks: BTreeMap::new(), new_rulebooks: Vec::new(), last_task: hub.last_task, board, learning }
    }

    fn restore(self, hub: &mut Hub) {
        for (id, task) in self.tasks {
            hub.tasks.remove(&id);
            hub.tasks.extend(task.map(|task| (id, task)));
        }
        hub.rulebooks.retain(|id, _| !self.new_rulebooks.contains(id));
        (hub.last_task, hub.board, hub.learning) = (self.last_task, self.board, self.learning);
    }
}

pub(crate) struct Ledger {
    store: Arc<dyn Store>,
    pub hub: Hub,
    pub head: Head,
    /// The tasks of a write that failed, and may have been stored all the same.
    unsure: Option<Vec<TaskId>>,
    sweep_above: usize,
}

impl Ledger {
    pub fn load(store: Arc<dyn Store>) -> Result<Self> {
        let (head, hub) = (store.head()?, load_hub(&*store)?);
        Ok(Self { sweep_above: hub.tasks.len() + SPARE_TASKS, store, hub, head, unsure: None })
    }

    /// Takes in what others have written, and returns the tasks that it changed. A refusal appends nothing, so only
    /// this keeps it from resting on old news.
    pub fn catch_up(&mut self) -> Result<Vec<Arc<Task>>> {
        let changes = match self.store.shared() {
            Some(shared) => shared.changes(&self.head)?,
            None if self.unsure.is_some() => None,
            None => return Ok(Vec::new()),
        };
        let Some(Changes { head, tasks, records }) = changes else {
            let mut fresh = Self::load(self.store.clone())?;
            // One that the write ended is not among the active, and its actor or lane must still hear of it.
            self.unsure.iter().flatten().try_for_each(|id| fresh.fetch(*id).map(drop))?;
            *self = fresh;
            return Ok(self.hub.tasks.values().cloned().collect());
        };
        records.into_iter().try_for_each(|(kind, key, json)| rows::take_record(&mut self.hub, &kind, key, &json))?;
        for (id, _) in &tasks {
            // If the new state cannot be read, the old one must not be decided on.
            self.hub.tasks.remove(&TaskId(*id));
            self.hub.last_task = self.hub.last_task.max(*id);
        }
        let changed: Vec<_> = readable(tasks).collect();
        self.hub.tasks.extend(changed.iter().map(|task| (task.id, task.clone())));
        (self.head, self.unsure) = (head, None);
        Ok(changed)
    }

    /// Decides `jobs` in order, and stores what they led to in one transaction. None if another writer got in first.
    /// Whatever the result, `hub` is then a state that the store has held.
    pub fn commit(&mut self, jobs: &[Job], context: &Context) -> Result<Option<Committed>> {
        let mut batch = Batch { expected: self.head.clone(), at_ms: context.now.0, ..Batch::default() };
        let mut before = Before::of(&self.hub);
        let outcomes = jobs.iter().map(|job| self.decide_one(job, context, &mut batch, &mut before)).collect();
        let changed: Vec<_> = before.tasks.keys().map(|id| self.hub.tasks[id].clone()).collect();
        batch.tasks.extend(changed.iter().map(|task| task_row(task)));
        batch.records.extend(rows::changed_records(&self.hub, &before.board, &before.learning));

        let is_empty = batch.rows.is_empty() && batch.keys.is_empty();
        let Err(error) = (if is_empty { Ok(()) } else { self.store.append(&batch) }) else {
            self.sweep();
            return Ok(Some(Committed { outcomes, changed }));
        };
        before.restore(&mut self.hub);
        (self.head, self.unsure) = (batch.expected, Some(changed.iter().map(|task| task.id).collect()));
        if matches!(error, metacore_store::Error::HeadMoved(_)) { Ok(None) } else { Err(error.into()) }
    }

    fn decide_one(&mut self, job: &Job, context: &Context, batch: &mut Batch, before: &mut Before) -> Outcome {
        if let Some(key) = &job.key {
            let in_batch = batch.keys.iter().find(|(name, _)| *name == key.key).map(|(_, used)| used.clone());
            if let Some(earlier) = in_batch.map_or_else(|| self.store.key(&key.key), |used| Ok(Some(used)))? {
                return self.fetch(key.repeats(&earlier)?);
            }
        }
        let named = job.command.tasks();
        for id in &named {
            // A revert's merge labels the task that it undoes.
            if let Some(reverted) = self.fetch(*id)?.and_then(|task| task.spec.reverts) {
                _ = self.fetch(reverted.task);
            }
        }
        let mut subject = named.first().copied();
        for entry in metacore_core::decide(&self.hub, job.command.clone(), context)? {
            match &entry.record {
                Record::Task { task, .. } => {
                    before.tasks.entry(*task).or_insert_with(|| self.hub.tasks.get(task).cloned());
                    subject = Some(*task);
                }
                Record::Hub { event: HubEvent::RulebookPinned { rulebook } } => {
                    before.new_rulebooks.push(rulebook.id.clone())
                }
                Record::Hub { .. } => {}
            }
            let row = self.head.link(rows::encode(&entry));
            self.hub.apply(&entry, &EntryRef { seq: row.seq, hash: row.hash.clone() });
            rows::index(&entry, row.seq, batch);
            batch.rows.push(row);
        }
        if let (Some(IdempotencyKey { key, fingerprint }), Some(task)) = (job.key.clone(), subject) {
            batch.keys.push((key, KeyUse { fingerprint, task: task.0, at_ms: context.now.0 }));
        }
        Ok(subject.and_then(|id| self.hub.tasks.get(&id).cloned()))
    }

    fn fetch(&mut self, id: TaskId) -> Outcome {
        if !self.hub.tasks.contains_key(&id)
            && let Some(task) = load_task(&*self.store, id)?
        {
            if !self.hub.rulebooks.contains_key(&task.rulebook) {
                return Err(newer_than_known(id));
            }
            self.hub.tasks.insert(id, task);
        }
        Ok(self.hub.tasks.get(&id).cloned())
    }

    fn sweep(&mut self) {
        if self.hub.tasks.len() > self.sweep_above {
            self.hub.tasks.retain(|_, task| task.is_active());
            self.sweep_above = self.hub.tasks.len() + SPARE_TASKS;
        }
    }
}
