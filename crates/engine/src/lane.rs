//! One target's merge queue at work: build a candidate, test it, and move the target or find whom to blame.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use metacore_contracts::evidence::GateResult;
use metacore_contracts::{CommitId, RepoPath, text};
use metacore_core::command::{Candidate, Command, Report};
use metacore_core::queue::{self, Planner, Ticket};
use metacore_core::task::{Intent, Lane};
use metacore_core::{Board, Fault, Hold, HoldKind, Mergeable, Refusal, Rulebook, Task, policy};
use metacore_gates::{Request, Reuse};
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::effects::BACKOFF;
use crate::repo::{Advanced, Obstacles, Placed, Repo};
use crate::supervisor::Queue;
use crate::{Engine, Error, Result};

/// How often a red target is looked at, at most, to see whether it has moved.
const LOOK: Duration = Duration::from_millis(500);
/// A target may be red for a reason outside its tree, so it is tested again after this long.
const RETEST: Duration = Duration::from_secs(10 * 60);

pub(crate) async fn run(engine: Engine, lane: Lane, queue: watch::Receiver<Queue>) {
    let board = engine.supervisor.board.subscribe();
    let mut runner = Runner { engine, lane, queue, board, planner: Planner::default(), red: None, ahead: None };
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
}

/// A batch, built on a tip.
#[derive(Clone)]
struct Built {
    tip: CommitId,
    rulebook: Arc<Rulebook>,
    tasks: Vec<Arc<Task>>,
    placed: Vec<Placed>,
}

impl Built {
    async fn new(
        engine: &Engine,
        repo: &dyn Repo,
        tip: CommitId,
        rulebook: Arc<Rulebook>,
        tasks: Vec<Arc<Task>>,
    ) -> Result<Self> {
        let hub = engine.hub_id();
        let pick = |task: &Arc<Task>| Some((task.snapshot?, queue::commit_message(task, task.queued()?, &hub)));
        let picks = tasks.iter().map(pick).collect::<Option<_>>().ok_or(Refusal::Superseded)?;
        Ok(Self { placed: repo.candidate(tip, picks).await?, tip, rulebook, tasks })
    }

    fn commits(&self) -> impl Iterator<Item = (&Arc<Task>, CommitId)> {
        let placed = self.tasks.iter().zip(&self.placed);
        placed
            .filter_map(|(task, placed)| if let Placed::Commit(commit) = placed { Some((task, *commit)) } else { None })
    }

    fn head(&self) -> CommitId {
        self.commits().last().map_or(self.tip, |(_, commit)| commit)
    }

    /// The entries that gave no commit, each with what the core should hear of it.
    fn skipped(&self, among_first: usize) -> Vec<(Arc<Task>, Report)> {
        let report = |placed: &Placed| match placed {
            Placed::Commit(_) => None,
            Placed::Conflict(_) => Some(Report::Conflicts),
            Placed::Empty => Some(Report::Trouble(Hold::new(HoldKind::NoChange, "The target has this change already"))),
        };
        let placed = self.tasks.iter().zip(&self.placed).take(among_first);
        placed.filter_map(|(task, placed)| Some((task.clone(), report(placed)?))).collect()
    }

    /// Entries in one batch share a toolchain and have no permissions of their own, so the first speaks for all.
    fn request(&self, engine: &Engine) -> Result<Request> {
        let first = &self.tasks[0];
        let request =
            engine.errand(first.clone()).request(self.tip, self.head(), self.rulebook.queue_gates(&first.spec))?;
        // A failure is run again only where someone would be blamed for it.
        let reuse = if self.tasks.len() == 1 { Reuse::ConfirmFailures } else { Reuse::Any };
        Ok(Request { rules: self.rulebook.rules.clone(), reuse, ..request })
    }
}

fn tickets<'a>(tasks: impl IntoIterator<Item = &'a Arc<Task>>) -> Vec<Ticket> {
    tasks.into_iter().map(|task| Ticket::from(&**task)).collect()
}

fn tasks_of(batch: &[Ticket], queue: &Queue) -> Vec<Arc<Task>> {
    let mut wanted = batch.iter().map(|ticket| ticket.attempt.task).peekable();
    queue.values().filter(|task| wanted.next_if_eq(&task.id).is_some()).cloned().collect()
}

impl Runner {
    async fn round(&mut self) -> Result<()> {
        let queue = self.queue.borrow_and_update().clone();
        let is_paused = self.board.borrow_and_update().queue_paused;
        if let Some(intent) = queue.values().find_map(|task| task.intent()) {
            return self.settle(intent).await.map(drop);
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
        let batch = self.planner.next(tip, &tickets(queue.values()));
        if batch.is_empty() {
            return self.await_a_fix(&queue, LOOK.max(began.elapsed() * 50)).await;
        }

        let built = Built::new(&self.engine, &*repo, tip, rulebook, tasks_of(&batch, &queue)).await?;
        // An entry that conflicts only with one ahead of it waits until that one has merged: it may yet be red.
        let on_the_tip = built.placed.iter().take_while(|placed| !matches!(placed, Placed::Commit(_))).count();
        if on_the_tip > 0 {
            return self.report(built.skipped(on_the_tip)).await;
        }
        let results = self.test(&repo, &built, &batch).await?;
        let red: Vec<GateResult> = results.iter().filter(|result| !built.tasks[0].accepts(result)).cloned().collect();
        if red.is_empty() {
            return self.merge(&*repo, &built, &batch, results).await;
        }
        self.ahead = None;
        self.planner.red(&batch);
        if let [entry] = batch.as_slice() { self.blame(&*repo, &built, entry, &red, results).await } else { Ok(()) }
    }

    /// Waits until the queue or the hub's own state changes.
    async fn change(&mut self) -> Result<()> {
        tokio::select! {
            _ = self.queue.changed() => Ok(()),
            _ = self.board.changed() => Ok(()),
            () = self.engine.shutdown.cancelled() => Err(Error::stopping()),
        }
    }

    /// Measures a batch, and gives up when one of its entries leaves or the queue is paused.
    async fn test(&mut self, repo: &Arc<dyn Repo>, built: &Built, batch: &[Ticket]) -> Result<Vec<GateResult>> {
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
                results = &mut measuring => return Ok(results),
                () = &mut may_speculate, if !is_slow => is_slow = true,
                changed = self.change() => changed?,
            }
            let queue = self.queue.borrow().clone();
            if self.board.borrow().queue_paused || tickets(&tasks_of(batch, &queue)) != batch {
                return Err(Refusal::Superseded.into());
            }
            if is_slow && self.ahead.is_none() && engine.site.gate_slots.available_permits() > 0 {
                self.speculate(repo, built, batch, &queue);
            }
        }
    }

    fn speculate(&mut self, repo: &Arc<dyn Repo>, built: &Built, batch: &[Ticket], queue: &Queue) {
        let Some(following) = self.planner.speculate(batch, &tickets(queue.values())) else { return };
        let (engine, repo, tasks) = (self.engine.clone(), repo.clone(), tasks_of(&following, queue));
        let (base, tip, rulebook) = (built.tip, built.head(), built.rulebook.clone());
        let early_test = async move {
            let _waiting =
                engine.supervisor.waiting(tasks.iter().map(|task| task.id), "an early test, on top of the batch ahead");
            if let Ok(request) =
                Built::new(&engine, &*repo, tip, rulebook, tasks).await.and_then(|built| built.request(&engine))
            {
                // Gates trust what runs on a base, and the batch ahead has not earned that yet.
                repo.measure(&Request { base, reuse: Reuse::Any, ..request }).await;
            }
        };
        self.ahead = Some(AbortOnDropHandle::new(self.engine.spawn(early_test)));
    }

    /// Sends a lone red entry back, unless the target is red in the same way.
    async fn blame(
        &mut self,
        repo: &dyn Repo,
        built: &Built,
        entry: &Ticket,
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

    async fn merge(
        &mut self,
        repo: &dyn Repo,
        built: &Built,
        batch: &[Ticket],
        results: Vec<GateResult>,
    ) -> Result<()> {
        let commits = built.commits().map(|(task, commit)| ((&**task).into(), commit)).collect();
        let candidate =
            Candidate { lane: self.lane.clone(), tip: built.tip, commits, rulebook: built.rulebook.clone(), results };
        // Intent goes first: after a crash, recovery needs it to recognise the move as ours.
        let task = self.engine.tell(Command::BeginMerge(candidate.into())).await?.ok_or(Refusal::Superseded)?;
        let (Some(permission), Some(intent)) = (Mergeable::of(&task), task.intent()) else {
            return Err(Refusal::Superseded.into());
        };
        match repo.advance(permission).await {
            Ok(Advanced::Moved) => self.end(true).await?,
            Ok(Advanced::TipChanged) => return self.end(false).await,
            Ok(Advanced::Blocked(obstacles)) => {
                self.end(false).await?;
                return self.hold_blocked(repo, built, &obstacles).await;
            }
            Err(error) if !self.settle(intent).await? => return Err(error),
            Err(_) => {}
        }
        self.planner.merged(batch, built.head());
        self.report(built.skipped(batch.len())).await
    }

    /// Finds out, by ancestry, whether a merge whose result is unknown took place.
    async fn settle(&self, Intent { from, to, .. }: Intent) -> Result<bool> {
        let moved = self.engine.site.repo(&self.lane.source).await?.settle(&self.lane.target, from, to).await?;
        self.end(moved).await?;
        Ok(moved)
    }

    async fn end(&self, moved: bool) -> Result<()> {
        let tasks = self.queue.borrow().values().filter(|task| task.intent().is_some()).map(|task| task.id).collect();
        self.engine.tell(Command::EndMerge { tasks, moved }).await.map(drop)
    }

    /// Holds the entries that the user's files are in the way of. The others go on.
    async fn hold_blocked(&self, repo: &dyn Repo, built: &Built, obstacles: &Obstacles) -> Result<()> {
        let hold = |task: &Arc<Task>, paths: Vec<&RepoPath>| {
            let (checkout, paths) = (obstacles.checkout.display(), text::list(paths, 20));
            let cause = match &obstacles.busy {
                Some(busy) => {
                    format!("The checkout {checkout} is busy: {busy}. The merge goes on by itself once that is over")
                }
                None => format!(
                    "Your own changes in {checkout} are in the way: {paths}. Commit, stash or move them, and the merge goes on by itself"
                ),
            };
            (task.clone(), Report::Trouble(Hold::new(HoldKind::Checkout, cause)))
        };
        let (mut held, mut parent) = (Vec::new(), built.tip);
        for (task, commit) in built.commits().filter(|_| obstacles.busy.is_none()) {
            let changed = repo.changed_paths(std::mem::replace(&mut parent, commit), commit).await?;
            let overlaps = |a: &RepoPath, b: &RepoPath| {
                a.as_path().starts_with(b.as_path()) || b.as_path().starts_with(a.as_path())
            };
            let paths: Vec<_> =
                obstacles.paths.iter().filter(|path| changed.iter().any(|own| overlaps(own, path))).collect();
            held.extend((!paths.is_empty()).then(|| hold(task, paths)));
        }
        if held.is_empty() {
            held.extend(built.commits().map(|(task, _)| hold(task, obstacles.paths.iter().collect())));
        }
        self.report(held).await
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
            let hold = Report::Trouble(Hold::new(HoldKind::GateError, format!("The merge could not be made: {cause}")));
            if self.report(queue.values().take(1).map(|task| (task.clone(), hold.clone())).collect()).await.is_ok() {
                return failures;
            }
        }
        let _waiting =
            self.engine.supervisor.waiting(queue.values().map(|task| task.id), format!("another try after: {cause}"));
        _ = self.engine.sleep(BACKOFF[failures.min(BACKOFF.len() - 1)]).await;
        failures + 1
    }
}
