//! The one writer: decide, append with group commit, apply. Nothing leaves here before it is durable.

use std::collections::BTreeMap;
use std::sync::Arc;

use metacore_contracts::TaskId;
use metacore_core::command::{Command, Context};
use metacore_core::learning::Learning;
use metacore_core::{Board, Digest, Entry, EntryRef, Event, Fault, Hub, HubEvent, Record, Task};
use metacore_store::{Batch, Changes, Head, Heading, KeyUse, Page, Store, TaskRow};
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
const MAX_RACES: usize = 1000;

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

/// Has the store find a task by its request, and `entry` by its task.
fn index(entry: &Entry, seq: u64, batch: &mut Batch) {
    let Record::Task { task: TaskId(task), event } = &entry.record else { return };
    // Thousands of heartbeats would push everything else out of a history.
    batch.history.extend((!matches!(event, Event::Heartbeat)).then_some((*task, seq)));
    if let Event::Submitted { spec, .. } = event {
        let words = [&spec.branch, &spec.prompt].map(|text| crate::browse::words(text)).concat();
        batch.headings.push(Heading { task: *task, repo: spec.repo.clone(), words });
    }
}

pub(crate) fn load_task(store: &dyn Store, id: TaskId) -> Result<Option<Arc<Task>>> {
    store.task(id.0)?.map(|row| decode(format_args!("task {id}"), &row.json)).transpose()
}

/// Another node pinned the task to new rules between this one's last look at the log and its reading of the task.
pub(crate) fn newer_than_known(id: TaskId) -> Error {
    Error::unavailable(format!("the rules of task {id} have not reached this node yet")).hint("try again")
}

/// One task that cannot be read is set aside, so that the others go on.
pub(crate) fn readable(rows: Vec<(u32, String)>) -> impl Iterator<Item = Arc<Task>> {
    let read = |(id, json): (u32, String)| decode(format_args!("task {}", TaskId(id)), &json);
    rows.into_iter().map(read).filter_map(|task| task.inspect_err(|error| tracing::error!("{error}")).ok())
}

/// The tasks to which something may still happen.
pub(crate) fn live(store: &dyn Store) -> Result<impl Iterator<Item = Arc<Task>> + use<>> {
    Ok(readable(store.tasks(&Page { live_only: true, limit: u32::MAX as usize, ..Page::default() })?))
}

fn take_record(hub: &mut Hub, kind: &str, key: String, json: &str) -> Result<()> {
    match kind {
        RULEBOOK => {
            let rulebook: Arc<metacore_core::Rulebook> = decode(format_args!("rulebook {key}"), json)?;
            hub.rulebooks.insert(rulebook.id.clone(), rulebook);
        }
        BOARD => hub.board = decode("the hub's own state", json)?,
        LESSONS => _ = Arc::make_mut(&mut hub.learning).repos.insert(key, decode("what the hub has learnt", json)?),
        PROMPT => {
            let text: Arc<str> = decode(format_args!("prompt {key}"), json)?;
            Arc::make_mut(&mut hub.learning).prompts.insert(Digest::of(&*text), text);
        }
        _ => {}
    }
    Ok(())
}

impl Ledger {
    /// Loads the tasks that need something now. The others are read when a command names them.
    pub fn load(store: Arc<dyn Store>) -> Result<Self> {
        let head = store.head()?;
        let mut hub = Hub { last_task: store.last_task()?, ..Hub::default() };
        hub.tasks.extend(readable(store.active_tasks()?).map(|task| (task.id, task)));
        for kind in [RULEBOOK, BOARD, LESSONS, PROMPT] {
            store.records(kind)?.into_iter().try_for_each(|(key, json)| take_record(&mut hub, kind, key, &json))?;
        }
        Ok(Self { sweep_above: hub.tasks.len() + SPARE_TASKS, store, hub, head, unsure: None })
    }

    /// Decides `jobs` in order, and stores what they led to in one transaction. Whatever the result, `hub` is then a
    /// state that the store has held, and `changed` has the tasks that differ from before.
    pub fn commit(&mut self, jobs: &[Job], context: &Context, changed: &mut Vec<Arc<Task>>) -> Result<Vec<Outcome>> {
        for _ in 0..MAX_RACES {
            self.catch_up(changed)?;
            let (mut batch, mut before) = (
                Batch { expected: self.head.clone(), at_ms: context.now.0, ..Batch::default() },
                Before::of(&self.hub),
            );
            let outcomes = jobs.iter().map(|job| self.decide_one(job, context, &mut batch, &mut before)).collect();
            let touched = self.complete(&mut batch, &before);
            let Err(error) =
                (if batch.rows.is_empty() && batch.keys.is_empty() { Ok(()) } else { self.store.append(&batch) })
            else {
                changed.extend(touched);
                self.sweep();
                return Ok(outcomes);
            };
            before.restore(&mut self.hub);
            (self.head, self.unsure) = (batch.expected, Some(touched.iter().map(|task| task.id).collect()));
            if !matches!(error, metacore_store::Error::HeadMoved(_)) {
                return Err(error.into());
            }
        }
        Err(Error::unavailable("other writers kept getting in first"))
    }

    /// Takes in what others have written. A refusal appends nothing, so only this keeps it from resting on old news.
    fn catch_up(&mut self, changed: &mut Vec<Arc<Task>>) -> Result<()> {
        let changes = match self.store.shared() {
            Some(shared) => shared.changes(&self.head)?,
            None if self.is_unsure() => None,
            None => return Ok(()),
        };
        let Some(Changes { head, tasks, records }) = changes else {
            let mut fresh = Self::load(self.store.clone())?;
            // One that the write ended is not among the active, and its actor or lane must still hear of it.
            self.unsure.iter().flatten().try_for_each(|id| fresh.fetch(*id).map(drop))?;
            *self = fresh;
            changed.extend(self.hub.tasks.values().cloned());
            return Ok(());
        };
        records.into_iter().try_for_each(|(kind, key, json)| take_record(&mut self.hub, &kind, key, &json))?;
        for (id, _) in &tasks {
            // If the new state cannot be read, the old one must not be decided on.
            self.hub.tasks.remove(&TaskId(*id));
            self.hub.last_task = self.hub.last_task.max(*id);
        }
        for task in readable(tasks) {
            self.hub.tasks.insert(task.id, task.clone());
            changed.push(task);
        }
        (self.head, self.unsure) = (head, None);
        Ok(())
    }

    /// Whether the store may hold more than `hub` does, through a write of this ledger's own.
    pub fn is_unsure(&self) -> bool {
        self.unsure.is_some()
    }

    /// Adds the state that the batch's entries led to, and returns its tasks.
    fn complete(&self, batch: &mut Batch, before: &Before) -> Vec<Arc<Task>> {
        let touched: Vec<Arc<Task>> = before.tasks.keys().map(|id| self.hub.tasks[id].clone()).collect();
        batch.tasks.extend(touched.iter().map(|task| task_row(task)));
        if !Arc::ptr_eq(&before.board, &self.hub.board) {
            batch.records.push(record(BOARD, "", &self.hub.board));
        }
        let is_new = |(source, now): &(&String, &Arc<_>)| {
            before.learning.repos.get(*source).is_none_or(|earlier| !Arc::ptr_eq(earlier, now))
        };
        batch.records.extend(
            self.hub.learning.repos.iter().filter(is_new).map(|(source, lessons)| record(LESSONS, source, lessons)),
        );
        touched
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
        index(entry, row.seq, batch);
        batch.rows.push(row);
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
