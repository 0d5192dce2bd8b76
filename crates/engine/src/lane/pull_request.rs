//! A queue whose target moves only through pull requests: whose turn it is, and what others have done to them.

use std::sync::Arc;
use std::time::Duration;

use metacore_contracts::TaskId;
use metacore_core::forge::pull::{self, Step};

use super::Runner;
use crate::Result;
use crate::forge::Connection;
use crate::supervisor::Queue;

/// How often it is asked whether an entry may still keep its place.
const PLACE_CHECK: Duration = Duration::from_secs(60);

/// The entry that the lane is at work on, and so the one that a failure is about.
pub(super) struct Pulling {
    pub task: TaskId,
    /// How often the forge has refused to merge its present head.
    pub refusals: u32,
}

impl Runner {
    /// Follows what others have done to the pull requests of `queue`, or waits for them. Otherwise returns the entries
    /// that are due for a test.
    pub(super) async fn follow_pull_requests(&mut self, queue: &Queue) -> Result<Option<Queue>> {
        if let Some(rest) = self.engine.site.forges.resting(&self.lane.source) {
            let _waiting =
                self.engine.supervisor.waiting(queue.values().map(|task| task.id), "the forge's rate limit to end");
            return self.engine.sleep(rest).await.map(|()| None);
        }
        for task in queue.values() {
            match (task.intent(), task.pull_request_step()) {
                // It was begun in another mode, and is settled as in that one.
                (Some(_), _) if task.pull_request().is_none() => return Ok(Some(queue.clone())),
                (Some(_), _) => self.turn_to(task.id).settle_on_the_forge(task, true).await.map(drop)?,
                (None, Some(Step::Conclude { commit, head })) => {
                    self.turn_to(task.id).conclude(task, commit, head).await?
                }
                (None, Some(Step::Adopt)) => self.turn_to(task.id).adopt(task).await?,
                _ => continue,
            }
            return Ok(None);
        }
        let due = pull::due(queue.values(), crate::now());
        let Some(first) = due.first() else {
            return tokio::time::timeout(PLACE_CHECK, self.change()).await.unwrap_or(Ok(())).map(|()| None);
        };
        if self.pulls.as_ref().is_none_or(|pulling| !due.iter().any(|task| task.id == pulling.task)) {
            self.turn_to(first.id);
        }
        Ok(Some(due.into_iter().filter_map(|task| Some((task.queued()?.approval.seq, task.clone()))).collect()))
    }

    fn turn_to(&mut self, task: TaskId) -> &Self {
        self.pulls.take_if(|pulling| pulling.task != task);
        self.pulls.get_or_insert(Pulling { task, refusals: 0 });
        self
    }

    pub(super) async fn forge(&self) -> Result<Arc<Connection>> {
        self.engine.site.forge(&self.lane.source).await
    }

    /// Looks at the entry's pull request before new work is tested for it, or the work is blamed for conflicting with
    /// its own merge.
    pub(super) async fn still_due(&mut self, id: TaskId) -> Result<bool> {
        let mut task = self.turn_to(id).engine.task(id)?;
        if task.pull_request().is_some() {
            task = self.engine.look_at_pull_request(&*self.forge().await?, &task).await?;
        }
        Ok(task.queued().is_some() && matches!(task.pull_request_step(), Some(Step::Propose | Step::Merge)))
    }
}
