//! A task's actor: it does what the task wants, reports the result, and asks again.

mod measure;
mod pause;
mod remote;
mod review;
mod turn;
mod watch;
mod work;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use metacore_core::command::{Command, Report};
use metacore_core::task::Snapshot;
use metacore_core::{Fault, Hold, HoldKind, Refusal, Rulebook, State, Task, Want};
use metacore_sandbox::Env;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::CancellationToken;

pub(crate) use pause::Pauses;
pub(crate) use watch::Pulses;

use crate::repo::Repo;
use crate::supervisor::Following;
use crate::{Engine, Error, Result};

/// The waits before each further try of something that failed for a passing reason, such as the network.
pub(crate) const BACKOFF: [Duration; 9] = {
    const fn seconds(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }
    [
        Duration::from_millis(200),
        seconds(1),
        seconds(2),
        seconds(5),
        seconds(15),
        seconds(30),
        seconds(60),
        seconds(120),
        seconds(300),
    ]
};

/// One task as an effect found it, with what the effect needs.
pub(crate) struct Errand {
    pub engine: Engine,
    pub task: Arc<Task>,
    pub rulebook: Arc<Rulebook>,
}

/// A task keeps its place among the running agents while it walks its map.
pub(crate) type Slot = Option<OwnedSemaphorePermit>;

impl Engine {
    pub(crate) fn errand(&self, task: Arc<Task>) -> Errand {
        Errand { engine: self.clone(), rulebook: self.supervisor.rulebook(&task), task }
    }

    pub(crate) async fn act(self, mut following: Following) {
        let mut slot = None;
        while !self.shutdown.is_cancelled() {
            let task = following.current();
            slot.take_if(|_| !matches!(task.state(), State::Dispatched | State::InProgress));
            let Some(want) = task.want() else {
                if self.supervisor.dismiss(task.id) {
                    return;
                }
                continue;
            };
            let mut nodes = self.supervisor.nodes.subscribe();
            if !self.is_in_charge(&task) {
                Box::pin(self.stand_by(&mut following, task, &mut slot)).await;
                continue;
            }
            let has_moved_on =
                |now: &Task| (now.want(), now.attempt, now.runs_on) != (Some(want), task.attempt, task.runs_on);
            let stop = self.shutdown.child_token();
            let errand = self.errand(task.clone());
            let supersede = async {
                tokio::select! {
                    biased;
                    _ = following.until(has_moved_on) => {}
                    () = self.relieved_of(&task) => {}
                    () = stop.cancelled() => {}
                }
                stop.cancel();
            };
            let run = async {
                errand.run(want, &mut slot, &stop).await;
                // Its result may have been refused while this node was without its lease.
                stop.run_until_cancelled(nodes.changed()).await;
                stop.cancel();
            };
            tokio::join!(run, supersede);
        }
    }

    /// Gives the core a result. While the store cannot be written the result is kept, and nothing acts on it.
    pub(crate) async fn tell(&self, command: Command) -> Result<Option<Arc<Task>>> {
        self.ship_output(command.tasks()).await;
        loop {
            match self.decide(command.clone()).await {
                Err(error) if error.fault == Fault::Unavailable => {
                    tracing::warn!("a result cannot be stored yet: {error}");
                    self.sleep(BACKOFF[1]).await?;
                }
                outcome => return outcome,
            }
        }
    }
}

impl Errand {
    async fn run(&self, want: Want, slot: &mut Slot, stop: &CancellationToken) {
        let done = match want {
            // These end in their own time: processes must be gone and work saved before anything else happens.
            // Each is boxed, so that an actor that only waits stays small.
            Want::Turn if self.is_remote() => Box::pin(self.remote_turn(slot, stop)).await,
            Want::Turn => Box::pin(self.turn(slot, stop)).await,
            Want::SaveWork(dispatch) => Box::pin(self.save_work(dispatch)).await,
            Want::Offer => Box::pin(self.offer()).await,
            Want::Withdraw => Box::pin(self.withdraw()).await,

            Want::Dependencies => self.find_out(Box::pin(self.dependencies()), stop).await,
            Want::Start => self.find_out(Box::pin(self.start(slot)), stop).await,
            Want::Recall => self.find_out(Box::pin(self.recall()), stop).await,
            Want::Carry => self.find_out(Box::pin(self.carry()), stop).await,
            Want::Watch => self.find_out(Box::pin(self.watch_outside_turn()), stop).await,
            Want::Land => self.find_out(Box::pin(self.land()), stop).await,
            Want::Measure => self.find_out(Box::pin(self.measure_patch()), stop).await,
            Want::Review => self.find_out(Box::pin(self.review()), stop).await,
            Want::WatchCheckout => self.find_out(Box::pin(self.watch_checkout()), stop).await,
        };
        if let Err(error) = done
            && !error.is_superseded()
            && !stop.is_cancelled()
        {
            _ = self.hold(HoldKind::GateError, &error.in_full()).await;
        }
    }

    /// Reports what `effect` finds, unless the task moves on first.
    async fn find_out(&self, effect: BoxFuture<'_, Result<Report>>, stop: &CancellationToken) -> Result<()> {
        let report = stop.run_until_cancelled(effect).await.ok_or(Refusal::Superseded)??;
        self.report(report).await.map(drop)
    }

    /// Returns the task as the report left it.
    pub async fn report(&self, report: Report) -> Result<Arc<Task>> {
        let task = self.engine.tell(Command::Report((&*self.task).into(), report)).await?;
        Ok(task.unwrap_or_else(|| self.task.clone()))
    }

    pub async fn hold(&self, kind: HoldKind, cause: &str) -> Result<()> {
        self.report(Report::Trouble(Hold::new(kind, self.engine.site.redact(cause)))).await.map(drop)
    }

    pub async fn repo(&self) -> Result<Arc<dyn Repo>> {
        self.persist(|| self.engine.repo_of(&self.task)).await
    }

    /// Lets other nodes have `work`, before the log names it.
    pub async fn share(&self, work: Snapshot) -> Result<Snapshot> {
        self.persist(|| self.engine.share(&self.task, work.base, work.commit)).await.map(|()| work)
    }

    pub fn toolchain(&self) -> Result<Arc<Env>> {
        self.engine.site.toolchains.get(self.task.spec.toolchain.as_ref())
    }

    pub fn waiting(&self, what: impl Into<Arc<str>>) -> crate::supervisor::Waiting<'_> {
        self.engine.supervisor.waiting([self.task.id], what)
    }

    /// Tries again, a bounded number of times, after a failure that may pass.
    async fn persist<T, F: Future<Output = Result<T>>>(&self, attempt: impl Fn() -> F) -> Result<T> {
        for wait in BACKOFF {
            match attempt().await {
                Err(error @ Error { fault: Fault::Unavailable, .. }) => {
                    let _waiting = self.waiting(self.engine.site.redact(&format!("another try after: {error}")));
                    self.engine.sleep(wait).await?;
                }
                result => return result,
            }
        }
        attempt().await
    }

    async fn tip(&self) -> Result<metacore_contracts::CommitId> {
        let repo = self.repo().await?;
        self.persist(|| repo.tip(&self.task.spec.lane.target)).await
    }
}
