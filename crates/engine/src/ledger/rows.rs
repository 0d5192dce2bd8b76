//! The core's state as the store's rows, and back.

use std::sync::Arc;

use metacore_contracts::TaskId;
use metacore_core::learning::Learning;
use metacore_core::{Board, Digest, Entry, Event, Hub, HubEvent, Record, Task};
use metacore_store::{Batch, Heading, Page, Store, TaskRow};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

const BOARD: &str = "board";
const RULEBOOK: &str = "rulebook";
const LESSONS: &str = "lessons";
const PROMPT: &str = "prompt";

pub(super) fn encode(value: &impl Serialize) -> String {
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

/// Adds what is kept beside `entry`, so that nothing has to search the log for it.
pub(super) fn index(entry: &Entry, seq: u64, batch: &mut Batch) {
    match &entry.record {
        // Thousands of heartbeats would push everything else out of a history.
        Record::Task { event: Event::Heartbeat, .. } => {}
        Record::Task { task: TaskId(task), event } => {
            batch.history.push((*task, seq));
            if let Event::Submitted { spec, .. } = event {
                let words = [&spec.branch, &spec.prompt].map(|text| crate::query::words(text)).concat();
                batch.headings.push(Heading { task: *task, repo: spec.repo.clone(), words });
            }
        }
        Record::Hub { event: HubEvent::RulebookPinned { rulebook } } => {
            batch.records.push(record(RULEBOOK, rulebook.id.as_str(), rulebook));
        }
        Record::Hub { event: HubEvent::PromptRecorded { text } } => {
            batch.records.push(record(PROMPT, Digest::of(&**text).as_str(), text));
        }
        Record::Hub { .. } => {}
    }
}

/// The hub's own state, where it is no longer `board` and `learning`.
pub(super) fn changed_records(hub: &Hub, board: &Arc<Board>, learning: &Learning) -> Vec<metacore_store::Record> {
    let is_new = |(source, now): &(&String, &Arc<_>)| {
        learning.repos.get(*source).is_none_or(|earlier| !Arc::ptr_eq(earlier, now))
    };
    let lessons = hub.learning.repos.iter().filter(is_new).map(|(source, lessons)| record(LESSONS, source, lessons));
    lessons.chain((!Arc::ptr_eq(board, &hub.board)).then(|| record(BOARD, "", &hub.board))).collect()
}

/// The hub with the tasks that need something now. The others are read when a command names them.
pub(crate) fn load_hub(store: &dyn Store) -> Result<Hub> {
    let mut hub = Hub { last_task: store.last_task()?, ..Hub::default() };
    hub.tasks.extend(readable(store.active_tasks()?).map(|task| (task.id, task)));
    for kind in [RULEBOOK, BOARD, LESSONS, PROMPT] {
        store.records(kind)?.into_iter().try_for_each(|(key, json)| take_record(&mut hub, kind, key, &json))?;
    }
    Ok(hub)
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

pub(super) fn take_record(hub: &mut Hub, kind: &str, key: String, json: &str) -> Result<()> {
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
