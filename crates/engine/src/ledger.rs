//! The one writer: decide, append with group commit, apply. Nothing leaves here before it is durable.

use std::collections::BTreeSet;
use std::sync::Arc;

use metacore_contracts::TaskId;
use metacore_core::command::{Command, Context};
use metacore_core::{Digest, Entry, EntryRef, Fault, Hub, HubEvent, Record, Task};
use metacore_store::{Batch, Head, KeyUse, Store, TaskRow};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

const BOARD: &str = "board";
const RULEBOOK: &str = "rulebook";
const LESSONS: &str = "lessons";
const PROMPT: &str = "prompt";

/// How many tasks that need nothing are kept in memory, in case the next command names them.
const SPARE_TASKS: usize = 2048;
/// How often a group is decided again after another writer got in first.
const MAX_RACES: usize = 8;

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

pub(crate) struct Committed {
    pub outcomes: Vec<Outcome>,
    pub changed: Vec<Arc<Task>>,
}

pub(crate) struct Ledger {
    store: Arc<dyn Store>,
    pub hub: Hub,
    pub head: Head,
    /// A write failed, so `hub` holds what the store does not.
    stale: bool,
    sweep_above: usize,
}

fn encode(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("the core's state is plain data")
}

fn record(kind: &'static str, key: &str, value: &impl Serialize) -> metacore_store::Record {
    metacore_store::Record { kind, key: key.to_owned(), json: encode(value) }
}

pub(crate) fn decode<T: DeserializeOwned>(what: impl std::fmt::Display, json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| {
        Error::invalid(format!("{what} cannot be read from the store: {error}"))
            .hint("`metacore audit verify` checks the store")
    })
}

pub(crate) fn task_row(task: &Task) -> TaskRow {
    TaskRow {
        id: task.id.0,
        state: task.state().name().into(),
        live: task.is_live(),
        active: task.is_active(),
        json: encode(task),
    }
}

pub(crate) fn load_task(store: &dyn Store, id: TaskId) -> Result<Option<Arc<Task>>> {
    store.task(id.0)?.map(|row| decode(format_args!("task {id}"), &row.json)).transpose()
}

/// One task that cannot be read is set aside, so that the others go on.
pub(crate) fn readable(rows: Vec<(u32, String)>) -> impl Iterator<Item = Arc<Task>> {
    let read = |(id, json): (u32, String)| decode(format_args!("task {}", TaskId(id)), &json);
    rows.into_iter().map(read).filter_map(|task| task.inspect_err(|error| tracing::error!("{error}")).ok())
}

impl Ledger {
    /// Loads the tasks that need something now. The others are read when a command names them.
    pub fn load(store: Arc<dyn Store>) -> Result<Self> {
        let head = store.head()?;
        let mut hub = Hub { last_task: store.last_task()?, ..Hub::default() };
        hub.tasks.extend(readable(store.active_tasks()?).map(|task| (task.id, task)));
        for (id, json) in store.records(RULEBOOK)? {
            let rulebook: Arc<metacore_core::Rulebook> = decode(format_args!("rulebook {id}"), &json)?;
            hub.rulebooks.insert(rulebook.id.clone(), rulebook);
        }
        if let Some((_, json)) = store.records(BOARD)?.first() {
            hub.board = decode("the hub's own state", json)?;
        }
        let learning = Arc::make_mut(&mut hub.learning);
        for (source, json) in store.records(LESSONS)? {
            learning.repos.insert(source, decode("what the hub has learnt", &json)?);
        }
        for (version, json) in store.records(PROMPT)? {
            let text: Arc<str> = decode(format_args!("prompt {version}"), &json)?;
            learning.prompts.insert(Digest::of(&*text), text);
        }
        Ok(Self { sweep_above: hub.tasks.len() + SPARE_TASKS, store, hub, head, stale: false })
    }

    /// Decides `jobs` in order, and stores what they led to in one transaction.
    pub fn commit(&mut self, jobs: &[Job], context: &Context) -> Committed {
        let mut changed = Vec::new();
        let mut failure = Error::unavailable("other writers kept getting in first");
        for _ in 0..MAX_RACES {
            if self.stale {
                match Self::load(self.store.clone()) {
                    Ok(fresh) => *self = fresh,
                    Err(error) => return Committed { outcomes: vec![Err(error); jobs.len()], changed },
                }
                changed = self.hub.tasks.values().cloned().collect();
            }
            let (batch, mut committed) = self.decide_all(jobs, context);
            match if batch.rows.is_empty() && batch.keys.is_empty() { Ok(()) } else { self.store.append(&batch) } {
                Ok(()) => {
                    self.sweep();
                    committed.changed.splice(..0, changed);
                    return committed;
                }
                Err(metacore_store::Error::HeadMoved(_)) => self.stale = true,
                Err(error) => {
                    (self.stale, failure) = (true, error.into());
                    break;
                }
            }
        }
        Committed { outcomes: vec![Err(failure); jobs.len()], changed }
    }

    /// Whether `hub` is what the store holds.
    pub fn is_current(&self) -> bool {
        !self.stale
    }

    fn decide_all(&mut self, jobs: &[Job], context: &Context) -> (Batch, Committed) {
        let mut batch = Batch { expected: self.head.clone(), ..Batch::default() };
        let (board, learning, mut touched) = (self.hub.board.clone(), self.hub.learning.clone(), BTreeSet::new());
        let outcomes = jobs.iter().map(|job| self.decide_one(job, context, &mut batch, &mut touched)).collect();

        let changed: Vec<Arc<Task>> = touched.iter().map(|id| self.hub.tasks[id].clone()).collect();
        batch.tasks.extend(changed.iter().map(|task| task_row(task)));
        if !Arc::ptr_eq(&board, &self.hub.board) {
            batch.records.push(record(BOARD, "", &self.hub.board));
        }
        let is_new = |(source, now): &(&String, &Arc<_>)| {
            learning.repos.get(*source).is_none_or(|before| !Arc::ptr_eq(before, now))
        };
        batch.records.extend(
            self.hub.learning.repos.iter().filter(is_new).map(|(source, lessons)| record(LESSONS, source, lessons)),
        );
        (batch, Committed { outcomes, changed })
    }

    fn decide_one(
        &mut self,
        job: &Job,
        context: &Context,
        batch: &mut Batch,
        touched: &mut BTreeSet<TaskId>,
    ) -> Outcome {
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
            if let Record::Task { task, .. } = &entry.record {
                touched.insert(*task);
                subject = Some(*task);
            }
            self.append(&entry, batch);
        }
        if let (Some(IdempotencyKey { key, fingerprint }), Some(task)) = (job.key.clone(), subject) {
            batch.keys.push((key, KeyUse { fingerprint, task: task.0, at_ms: context.now.0 }));
        }
        Ok(subject.and_then(|id| self.hub.tasks.get(&id).cloned()))
    }

    fn append(&mut self, entry: &Entry, batch: &mut Batch) {
        let row = self.head.link(encode(entry));
        self.hub.apply(entry, &EntryRef { seq: row.seq, hash: row.hash.clone() });
        batch.records.extend(match &entry.record {
            Record::Hub { event: HubEvent::RulebookPinned { rulebook } } => {
                Some(record(RULEBOOK, rulebook.id.as_str(), rulebook))
            }
            Record::Hub { event: HubEvent::PromptRecorded { text } } => {
                Some(record(PROMPT, Digest::of(&**text).as_str(), text))
            }
            _ => None,
        });
        batch.rows.push(row);
    }

    fn fetch(&mut self, id: TaskId) -> Outcome {
        if !self.hub.tasks.contains_key(&id) {
            self.hub.tasks.extend(load_task(&*self.store, id)?.map(|task| (id, task)));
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
