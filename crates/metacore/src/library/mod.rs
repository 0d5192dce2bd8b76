//! The embedded engine. Whoever holds it is the operator.

mod builder;
mod mock;

use std::sync::Arc;

use async_trait::async_trait;
use metacore_arbiters::{Answer, Arbiter, Review, Unusable};
use metacore_contracts::TaskId;
use metacore_contracts::messages::NewTask;
use metacore_core::view::TaskView;
use metacore_core::{Caller, Task, policy};
use metacore_engine::api::{AuditQuery, AuditReport, DeadLetter};
use metacore_engine::{Address, Engine, Error, Result};
use serde::Serialize;

pub use builder::Builder;
pub use mock::{MockRepo, MockWorker};

/// A running engine. It needs a Tokio runtime, and stops when it is dropped.
pub struct CoreEngine {
    engine: Engine,
    runtime: tokio::runtime::Handle,
    /// The home, when none was named.
    _scratch: Option<tempfile::TempDir>,
}

impl CoreEngine {
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Submits a task. Unless it names a worker that was added to the builder, it waits for [`Self::handle_event`].
    pub async fn dispatch_task(&self, mut task: NewTask) -> Result<TaskView> {
        task.worker.get_or_insert_with(|| metacore_contracts::settings::EXTERNAL.to_owned());
        self.send(Address::NewTask, task).await
    }

    /// Takes a [`TaskEvent`](crate::TaskEvent), or its JSON. One that is refused changes no task and goes to the DLQ.
    pub async fn handle_event(&self, event: impl Serialize) -> Result<TaskView> {
        self.send(Address::Event, event).await
    }

    /// Waits for the task's patch to be measured, asks `arbiter`, and returns the task once the verdict has had its
    /// effect: it is merged, held, or back with its worker. The arbiter is asked only when every gate passed.
    pub async fn arbitrate(&self, task: TaskId, arbiter: &dyn Arbiter) -> Result<TaskView> {
        Ok(self.view(self.engine.arbitrate(task, arbiter).await?))
    }

    /// The task as it is now.
    pub fn task(&self, task: TaskId) -> Result<TaskView> {
        self.engine.show(Caller::Operator, task)
    }

    /// The task once it has ended or is held.
    pub async fn wait(&self, task: TaskId) -> Result<TaskView> {
        Ok(self.view(self.engine.wait_until(task, Task::is_settled).await?))
    }

    pub fn audit(&self) -> Audit<'_> {
        Audit(&self.engine)
    }

    pub fn dlq(&self) -> Dlq<'_> {
        Dlq(&self.engine)
    }

    /// Stops every worker, and returns once the store is closed. An engine on the same home goes on from here.
    pub async fn stop(self) {
        self.engine.stop().await;
    }

    async fn send(&self, to: Address, message: impl Serialize) -> Result<TaskView> {
        Ok(self.view(self.engine.send(Caller::Operator, to, &message).await?))
    }

    fn view(&self, task: Arc<Task>) -> TaskView {
        self.engine.view(&task)
    }
}

impl Drop for CoreEngine {
    fn drop(&mut self) {
        let engine = self.engine.clone();
        self.runtime.spawn(async move { engine.stop().await });
    }
}

/// The hash-chained log.
pub struct Audit<'a>(&'a Engine);

impl Audit<'_> {
    /// Fails with the first bad entry.
    pub async fn verify(&self) -> Result<AuditReport> {
        let report = self.0.verify(Caller::Operator, AuditQuery { replay: true, allow_lost: false }).await?;
        report.problems.first().map(Error::invalid).map_or(Ok(report), Err)
    }
}

/// Refused input.
pub struct Dlq<'a>(&'a Engine);

impl Dlq<'_> {
    /// Oldest first.
    pub async fn list(&self) -> Result<Vec<DeadLetter>> {
        self.0.dead_letters(Caller::Operator).await
    }

    /// Sends a letter again. It leaves the queue only if it is taken.
    pub async fn replay(&self, id: &str) -> Result<TaskView> {
        Ok(self.0.view(&*self.0.replay(Caller::Operator, id).await?))
    }
}

/// The default arbiter: it judges by the gates and the size of the change, and calls no model.
#[derive(Clone, Copy, Debug, Default)]
pub struct RuleBasedArbiter;

#[async_trait]
impl Arbiter for RuleBasedArbiter {
    async fn review(&self, review: &Review) -> Result<Answer, Unusable> {
        let verdict = policy::rules_verdict(&review.gates, review.changed_lines, review.max_auto_lines);
        Ok(Answer { verdict, model: policy::RULES.to_owned(), usage: Default::default() })
    }
}
