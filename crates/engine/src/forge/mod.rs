//! The hub at its forges: a watcher for each repo, which asks what has changed, and an attendant for each task.
//!
//! Both keep nothing that they cannot find out again, from the log or from the forge. A webhook only makes the
//! watcher ask sooner, so a delivery that is lost, late or repeated changes no outcome.

mod attendant;
mod connection;
mod labels;
mod pull_request;
mod watcher;
mod webhook;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use metacore_contracts::TaskId;
use metacore_contracts::forge::Thread;
use metacore_core::Task;
use metacore_core::command::Command;
use metacore_core::forge::News;
use tokio_util::task::AbortOnDropHandle;

pub use self::connection::default_target;
pub(crate) use self::connection::{Connection, Forges, remote_of};
pub use self::webhook::MAX_DELIVERY_BYTES;
use crate::effects::BACKOFF;
use crate::repo::public;
use crate::{Engine, Result};

/// A request whose answer was lost may still be at work on the forge. It gets this long before its result is looked for.
pub(crate) const IN_FLIGHT: Duration = Duration::from_secs(3);
/// Among several nodes, one attends to all forges.
const DUTY: &str = "forges";
/// How far a forge's clock may be behind the hub's.
const SKEW: Duration = Duration::from_secs(60 * 60);

impl Engine {
    pub(crate) fn attend_forges(&self) {
        self.hear_other_nodes();
        self.spawn_duty(DUTY, |engine| async move { _ = engine.shutdown.run_until_cancelled(engine.staff()).await });
    }

    /// Keeps an attendant on each task that has business on a forge, and a watcher on each repo that needs one.
    async fn staff(&self) {
        let (mut board, mut reloaded) = (self.supervisor.board.subscribe(), self.site.reloaded.subscribe());
        let mut attendants = BTreeMap::<TaskId, (String, AbortOnDropHandle<()>)>::new();
        let mut watchers = BTreeMap::<String, AbortOnDropHandle<()>>::new();
        loop {
            let now = board.borrow_and_update().clone();
            attendants.retain(|id, _| now.on_forges.contains_key(id));
            for id in now.on_forges.keys().filter(|id| !attendants.contains_key(id)).copied().collect::<Vec<_>>() {
                match self.follow(id) {
                    Ok(mut following) => {
                        let source = following.current().spec.lane.source.clone();
                        let attendant = self.spawn(Box::pin(attendant::attend(self.clone(), following)));
                        attendants.insert(id, (source, AbortOnDropHandle::new(attendant)));
                    }
                    Err(error) => tracing::error!(%id, "a task cannot be followed on its forge: {error}"),
                }
            }
            let settings = self.site.settings();
            let labelled = settings.repos.values().filter(|repo| repo.forge.label.is_some());
            let labelled = labelled.map(|repo| public(&repo.source).into_owned());
            let sources: BTreeSet<_> = labelled.chain(attendants.values().map(|(source, _)| source.clone())).collect();
            watchers.retain(|source, _| sources.contains(source));
            for source in sources {
                let watch = || self.spawn(Box::pin(watcher::watch(self.clone(), source.clone())));
                watchers.entry(source.clone()).or_insert_with(|| AbortOnDropHandle::new(watch()));
            }
            tokio::select! {
                biased;
                _ = board.changed() => {}
                _ = reloaded.changed() => {}
            }
        }
    }

    /// Gives the core news of a task, and returns the task as that left it.
    pub(crate) async fn news(&self, task: TaskId, news: News) -> Result<Arc<Task>> {
        self.tell(Command::Forge(task, news.into())).await?.map_or_else(|| self.task(task), Ok)
    }

    /// Comments on `thread`, unless it has this hub's comment about `subject` already. Returns the comment's id.
    async fn say_once(&self, forge: &Connection, thread: Thread, subject: &str, text: &str) -> Result<u64> {
        match forge.said(thread, subject).await? {
            Some(comment) => Ok(comment),
            None => Ok(forge.comment(thread, &self.marked(forge, text, subject)).await?),
        }
    }

    fn marked(&self, forge: &Connection, text: &str, subject: &str) -> String {
        format!("{}\n\n{}", self.site.redact(text), forge.mark(subject))
    }

    /// How long to leave the forge of `source` alone after so many failures in a row.
    fn rest_after(&self, source: &str, failures: usize) -> Duration {
        self.site.forges.resting(source).unwrap_or(BACKOFF[failures.min(BACKOFF.len() - 1)].max(IN_FLIGHT))
    }
}
