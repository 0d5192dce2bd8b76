//! Reading the hub. Everything that is shown is durable, but for what a task is waiting for.

mod browse;
mod changes;
mod hub;
mod log;
mod metrics;
mod output;

use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{self, Stream, StreamExt};
use metacore_contracts::TaskId;
use metacore_core::view::TaskView;
use metacore_core::{Action, Caller, Fault, Task};
use metacore_store::Page;

pub(crate) use self::browse::words;
pub use self::browse::{MAX_HELD_SHOWN, MAX_HISTORY};
pub use self::metrics::{Metric, MetricKind};
use crate::api::{ListQuery, MAX_PAGE};
use crate::supervisor::Following;
use crate::{Engine, Error, Result, blocking, ledger};

const DEFAULT_PAGE: usize = 100;
const MAX_SEARCH_WORDS: usize = 16;
const MAX_DIFF_BYTES: usize = 64 << 20;
/// What a task waits for is not logged, so a watcher looks at it this often.
const NOTE_INTERVAL: Duration = Duration::from_millis(400);

impl Engine {
    fn note(&self, task: &Task) -> Option<String> {
        if self.node.is_some() && self.require_reachable(&task.spec.lane.source).is_err() {
            return Some("every node to be on one machine, since its repo is a path".into());
        }
        let is_paused =
            task.queued().is_some_and(|queued| queued.intent.is_none()) && self.supervisor.board.borrow().queue_paused;
        if is_paused { Some("the merge queue, which is paused".into()) } else { self.supervisor.note(task.id) }
    }

    pub fn view(&self, task: &Task) -> TaskView {
        task.view(self.note(task))
    }

    pub fn show(&self, caller: Caller, id: TaskId) -> Result<TaskView> {
        Ok(self.view(&*self.task_for(caller, Action::Read, id)?))
    }

    pub async fn list(&self, caller: Caller, query: ListQuery) -> Result<Vec<TaskView>> {
        caller.may(Action::Browse)?;
        let words = words(query.search.as_deref().unwrap_or_default());
        if words.len() > MAX_SEARCH_WORDS {
            return Err(Error::invalid(format!("a search has {MAX_SEARCH_WORDS} words at most")).hint("leave some out"));
        }
        let page = Page {
            state: query.state.map(|state| state.name()),
            repo: query.repo,
            words,
            before: query.before.map(|task| task.0),
            limit: query.limit.unwrap_or(DEFAULT_PAGE).min(MAX_PAGE),
            ..Page::default()
        };
        let engine = self.clone();
        Ok(blocking(move || engine.summaries(&page)).await?.into_iter().rev().collect())
    }

    pub(crate) fn summaries(&self, page: &Page) -> Result<Vec<TaskView>> {
        Ok(ledger::readable(self.store.tasks(page)?).map(|task| task.summary(self.note(&task))).collect())
    }

    /// The task once `holds` is true of it.
    pub async fn wait_until(&self, id: TaskId, holds: impl Fn(&Task) -> bool) -> Result<Arc<Task>> {
        self.follow(id)?.until(holds).await
    }

    /// Each task as it is now and after its changes, until it has ended or is held, or the hub stops.
    /// Changes that come close together may show as one.
    pub fn watch(&self, caller: Caller, ids: &[TaskId]) -> Result<impl Stream<Item = TaskView> + use<>> {
        let mut streams = Vec::new();
        for id in ids {
            self.task_for(caller, Action::Read, *id)?;
            let start = Some((self.clone(), self.follow(*id)?, None));
            streams.push(Box::pin(stream::unfold(start, async |state| {
                let (engine, mut following, shown) = state?;
                let (task, note) = engine.next_sight(&mut following, shown).await;
                let view = task.view(note.clone());
                Some((view, (!task.is_settled()).then_some((engine, following, Some((task, note))))))
            })));
        }
        Ok(stream::select_all(streams).take_until(self.shutdown.clone().cancelled_owned()))
    }

    async fn next_sight(&self, following: &mut Following, shown: Option<Sight>) -> Sight {
        loop {
            let task = following.current();
            let note = self.note(&task);
            // A task that has come to rest is shown once its work is saved, so that whoever waits finds it.
            let is_tidying = task.state().is_at_rest() && !task.is_settled();
            if !is_tidying && shown.as_ref().is_none_or(|shown| !Arc::ptr_eq(&shown.0, &task) || shown.1 != note) {
                return (task, note);
            }
            _ = tokio::time::timeout(NOTE_INTERVAL, following.changed()).await;
        }
    }

    /// The task's newest snapshot against its base.
    pub async fn diff(&self, caller: Caller, id: TaskId) -> Result<Vec<u8>> {
        let task = self.task_for(caller, Action::Read, id)?;
        let diff = self.diff_of(&task, MAX_DIFF_BYTES).await?;
        let too_large = || Error::new(Fault::TooLarge, format!("the diff is larger than {} MiB", MAX_DIFF_BYTES >> 20));
        if diff.len() < MAX_DIFF_BYTES { Ok(diff) } else { Err(too_large().hint("look at the task's branch with git")) }
    }

    pub(crate) async fn diff_of(&self, task: &Arc<Task>, max_bytes: usize) -> Result<Vec<u8>> {
        let none = || {
            let none = format!("task {} has no snapshot yet", task.id);
            Error::new(Fault::Conflict, none).hint("one is taken when a turn ends")
        };
        let repo = self.repo_of(task).await?;
        Ok(repo.diff(self.work_of(&*repo, task).await?.ok_or_else(none)?, max_bytes).await?.0)
    }
}

/// A task, and what it waited for.
type Sight = (Arc<Task>, Option<String>);
