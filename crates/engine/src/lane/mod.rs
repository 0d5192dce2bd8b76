//! One target's merge queue at work: build a candidate, test it, and move the target or find whom to blame.

mod batches;
mod built;
mod merge;
mod propose;
mod pull_merge;
mod pull_request;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use metacore_contracts::evidence::GateResult;
use metacore_contracts::text;
use metacore_core::command::{Attempt, Command, Report};
use metacore_core::queue::{self, InLine, Planner};
use metacore_core::task::Lane;
use metacore_core::{Board, Fault, Hold, HoldKind, Refusal, Task, policy};
use metacore_gates::{Confirm, Request};
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

pub(crate) use self::batches::Batches;
use self::batches::Trial;
use self::built::Built;
use self::pull_request::Pulling;
use crate::effects::BACKOFF;
use crate::repo::{Placed, Repo};
use crate::supervisor::Queue;
use crate::{Engine, Error, Result};

/// How often a red target is looked at, at most, to see whether it has moved.
const LOOK: Duration = Duration::from_millis(500);
/// A target may be red for a reason outside its tree, so it is tested again after this long.
const RETEST: Duration = Duration::from_secs(10 * 60);

pub(crate) async fn run(engine: Engine, lane: Lane, queue: watch::Receiver<Queue>) {
    let board = engine.supervisor.board.subscribe();
    let mut runner =
        Runner { engine, lane, queue, board, planner: Planner::default(), red: None, ahead: None, pulls: None };
    let mut failures = 0;
    while !runner.engine.shutdown.is_cancelled() {
        match runner.round().await {
            Err(error) if !error.is_superseded() && !runner.engine.shutdown.is_cancelled() => {
                failures = runner.fail(&error, failures).await;
            }
            _ => failures = 0,
        }
    }
}

struct Runner {
    engine: Engine,
    lane: Lane,
    queue: watch::Receiver<Queue>,
    board: watch::Receiver<Arc<Board>>,
    planner: Planner,
    /// Why the target is red, and since when that is known.
    red: Option<(String, Instant)>,
    /// The test of the following batch. It only warms the gates' cache, and decides nothing.
    ahead: Option<AbortOnDropHandle<()>>,
    /// In mode `pull-request`, the entry that is being taken further.
    pulls: Option<Pulling>,
}

fn in_line<'a>(tasks: impl IntoIterator<Item = &'a Arc<Task>>) -> Vec<InLine> {
    tasks.into_iter().map(|task| InLine::from(&**task)).collect()
}

fn attempts(batch: &[InLine]) -> impl Iterator<Item = Attempt> {
    batch.iter().map(|entry| entry.attempt)
}

fn tasks_of(batch: &[InLine], queue: &Queue) -> Vec<Arc<Task>> {
    let mut wanted = batch.iter().map(|entry| entry.attempt.task).peekable();
    queue.values().filter(|task| wanted.next_if_eq(&task.id).is_some()).cloned().collect()
}

impl Runner {
    async fn round(&mut self) -> Result<()> {
        let mut queue = self.queue.borrow_and_update().clone();
        let is_paused = self.board.borrow_and_update().queue_paused;
        let by_pull_request = self.engine.site.merges_by_pull_request(&self.lane.source);
        if by_pull_request && !queue.is_empty() {
            let Some(due) = Box::pin(self.follow_pull_requests(&queue)).await? else { return Ok(()) };
            queue = due;
        }
        if let Some(task) = queue.values().find(|task| task.intent().is_some()) {
            return self.recover(task).await;
        } else if is_paused || queue.is_empty() {
            (self.planner, self.red, self.ahead) = (Planner::default(), None, None);
            return self.change().await;
        }

        let repo = self.engine.site.repo(&self.lane.source).await?;
        let began = Instant::now();
        let (tip, rulebook) = self.engine.rules_now(&self.lane).await?;
        let doubt = |task: &Arc<Task>| {
            Some((task.clone(), Report::Trouble(policy::doubt_in_queue(task, &rulebook.rules.policy)?)))
        };
        let doubted: Vec<_> = queue.values().filter_map(doubt).collect();
        if !doubted.is_empty() {
            return self.report(doubted).await;
        }
        let mut line = in_line(queue.values());
        line.iter_mut().for_each(|entry| entry.alone |= by_pull_request);
        let batch = self.planner.next(tip, &line);
        if batch.is_empty() {
            return self.await_a_fix(&queue, LOOK.max(began.elapsed() * 50)).await;
        }

        if by_pull_request && !Box::pin(self.still_due(batch[0].attempt.task)).await? {
            return Ok(());
        }

        let built = Built::new(&self.engine, &*repo, tip, rulebook, tasks_of(&batch, &queue)).await?;
        // An entry that conflicts only with one ahead of it waits until that one has merged: it may yet be red.
        let on_the_tip = built.placed.iter().take_while(|placed| !matches!(placed, Placed::Commit(_))).count();
        if on_the_tip > 0 {
            return self.report(built.skipped(on_the_tip)).await;
        }
        let trial = Trial::begin(&self.engine, &built, self.planner.is_bisecting());
        let results = self.test(&repo, &built, &batch).await?;
        let red: Vec<GateResult> = results.iter().filter(|result| !built.tasks[0].accepts(result)).cloned().collect();
        trial.end(&red);
        if red.is_empty() && by_pull_request {
            return Box::pin(self.propose_or_merge(&*repo, &built, results)).await;
        } else if red.is_empty() {
            return self.merge(&*repo, &built, &batch, results).await;
        }
        self.ahead = None;
        self.planner.red(&batch);
        if let [entry] = batch.as_slice() { self.blame(&*repo, &built, entry, &red, results).await } else { Ok(()) }
    }

    /// Waits until the queue or the hub's own state changes.
    async fn change(&mut self) -> Result<()> {
        tokio::select! {
            biased;
            () = self.engine.shutdown.cancelled() => Err(Error::stopping()),
            _ = self.queue.changed() => Ok(()),
            _ = self.board.changed() => Ok(()),
        }
    }

    /// Measures a batch, and gives up when one of its entries leaves or the queue is paused.
    async fn test(&mut self, repo: &Arc<dyn Repo>, built: &Built, batch: &[InLine]) -> Result<Vec<GateResult>> {
        let (engine, request) = (self.engine.clone(), built.request(&self.engine)?);
        let size = text::count(batch.len(), "change");
        let doing = if self.planner.is_bisecting() {
            "the search for what made its batch red"
        } else {
            "the test of its batch"
        };
        let _waiting = engine.supervisor.waiting(built.tasks.iter().map(|task| task.id), format!("{doing} ({size})"));
        let mut measuring = std::pin::pin!(repo.measure(&request));
        // This batch's own early test, if it had one, must go on until its result is used.
        let _early = self.ahead.take();
        let mut may_speculate = std::pin::pin!(tokio::time::sleep(LOOK));
        let mut is_slow = false;
        loop {
            tokio::select! {
                biased;
                results = &mut measuring => return Ok(results),
                () = &mut may_speculate, if !is_slow => is_slow = true,
                changed = self.change() => changed?,
            }
            let queue = self.queue.borrow().clone();
            if self.board.borrow().queue_paused || !attempts(&in_line(&tasks_of(batch, &queue))).eq(attempts(batch)) {
                return Err(Refusal::Superseded.into());
            }
            if is_slow && self.ahead.is_none() && engine.site.gate_slots.available_permits() > 0 {
                self.speculate(repo, built, batch, &queue);
            }
        }
    }

    fn speculate(&mut self, repo: &Arc<dyn Repo>, built: &Built, batch: &[InLine], queue: &Queue) {
        let Some(following) = self.planner.speculate(batch, &in_line(queue.values())) else { return };
        let (engine, repo, tasks) = (self.engine.clone(), repo.clone(), tasks_of(&following, queue));
        let (base, tip, rulebook) = (built.tip, built.head(), built.rulebook.clone());
        let early_test = async move {
            let _waiting =
                engine.supervisor.waiting(tasks.iter().map(|task| task.id), "an early test, on top of the batch ahead");
            if let Ok(request) =
                Built::new(&engine, &*repo, tip, rulebook, tasks).await.and_then(|built| built.request(&engine))
            {
                // Gates trust what runs on a base, and the batch ahead has not earned that yet.
                repo.measure(&Request { base, confirm: Confirm::Never, ..request }).await;
            }
        };
        self.ahead = Some(AbortOnDropHandle::new(self.engine.spawn(early_test)));
    }

    /// Sends a lone red entry back, unless the target is red in the same way.
    async fn blame(
        &mut self,
        repo: &dyn Repo,
        built: &Built,
        entry: &InLine,
        red: &[GateResult],
        results: Vec<GateResult>,
    ) -> Result<()> {
        let gates = red.iter().map(|result| result.name.clone()).collect();
        let request = Request { commit: built.tip, gates, ..built.request(&self.engine)? };
        let on_tip =
            self.engine.shutdown.run_until_cancelled(repo.measure(&request)).await.ok_or_else(Error::stopping)?;
        let Some(why) = queue::target_is_red(red, &on_tip) else {
            return self.report(vec![(built.tasks[0].clone(), Report::RedOnTip(results))]).await;
        };
        self.planner.park(entry.clone());
        self.red = Some((why, Instant::now()));
        Ok(())
    }

    async fn await_a_fix(&mut self, queue: &Queue, look: Duration) -> Result<()> {
        let Some((why, since)) = self.red.clone().filter(|(_, since)| since.elapsed() < RETEST) else {
            self.planner = Planner::default();
            return Ok(());
        };
        let (engine, target) = (self.engine.clone(), &self.lane.target);
        let note = format!("a fix to `{target}`, which is red without this change: {why}");
        let _waiting = engine.supervisor.waiting(queue.values().map(|task| task.id), note);
        let (repo, known) = (engine.site.repo(&self.lane.source).await?, self.planner.tip());
        while since.elapsed() < RETEST && Some(repo.tip(&self.lane.target).await?) == known {
            if let Ok(changed) = tokio::time::timeout(look, self.change()).await {
                return changed;
            }
        }
        Ok(())
    }

    /// Sent together, so that they share a commit.
    async fn report(&self, reports: Vec<(Arc<Task>, Report)>) -> Result<()> {
        let send = |(task, report): (Arc<Task>, Report)| self.engine.tell(Command::Report((&*task).into(), report));
        let outcomes = join_all(reports.into_iter().map(send)).await;
        outcomes.into_iter().filter_map(Result::err).find(|error| !error.is_superseded()).map_or(Ok(()), Err)
    }

    /// Waits out a failure that may pass, and otherwise holds the head of the queue. Returns the failures in a row.
    async fn fail(&mut self, error: &Error, failures: usize) -> usize {
        let (cause, queue) = (self.engine.site.redact(&error.in_full()), self.queue.borrow().clone());
        tracing::warn!(target = self.lane.target, "the queue failed: {cause}");
        // With an intent logged, only git can say what happened, so there is nothing to do but ask it again.
        let must_wait = queue.values().any(|task| task.intent().is_some());
        if !must_wait && (error.fault != Fault::Unavailable || failures >= BACKOFF.len()) {
            let pulled = self.pulls.take().map(|pulling| pulling.task);
            let kind = if pulled.is_some() { HoldKind::Forge } else { HoldKind::GateError };
            let hold = Report::Trouble(Hold::new(kind, format!("The merge could not be made: {cause}")));
            let head = queue.values().filter(|task| pulled.is_none_or(|id| id == task.id)).take(1);
            if self.report(head.map(|task| (task.clone(), hold.clone())).collect()).await.is_ok() {
                return failures;
            }
        }
        let _waiting =
            self.engine.supervisor.waiting(queue.values().map(|task| task.id), format!("another try after: {cause}"));
        _ = self.engine.sleep(BACKOFF[failures.min(BACKOFF.len() - 1)]).await;
        failures + 1
    }
}
