//! Asking one repo's forge what has changed, in one request however many tasks there are.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use metacore_contracts::Timestamp;
use metacore_contracts::forge::{Issue, Thread};
use metacore_forges::ErrorKind;
use tokio::time::{Instant, sleep_until};

use super::labels::Labels;
use super::webhook::{Bell, Nudge};
use super::{IN_FLIGHT, SKEW};
use crate::{Engine, Result};

/// How far each question overlaps the last. GitLab stamps an issue at most once a minute, and replicas lag.
const OVERLAP: Duration = Duration::from_secs(150);
/// Forges stamp to the second, so a second change within it looks like the first.
const GRAIN: Duration = Duration::from_secs(1);

struct Watcher {
    engine: Engine,
    source: String,
    bell: Arc<Bell>,
    since: Timestamp,
    /// The newest stamp that the forge has shown, and when it first did.
    newest: Option<(Timestamp, Instant)>,
    seen: BTreeMap<Thread, Sighting>,
    labels: Option<Labels>,
}

struct Sighting {
    stamp: (Timestamp, u64),
    /// When it was first seen, until it has been seen again after its second was over.
    unsure_since: Option<Instant>,
}

pub(super) async fn watch(engine: Engine, source: String) {
    let (bell, since) = (engine.site.forges.bells.of(&source), crate::now().minus(SKEW));
    let (mut board, mut reloaded) = (engine.supervisor.board.subscribe(), engine.site.reloaded.subscribe());
    let mut watcher = Watcher { engine, source, bell, since, newest: None, seen: BTreeMap::new(), labels: None };
    let (mut failures, mut trouble) = (0, None);
    loop {
        let outcome = watcher.sweep().await;
        let (Watcher { engine, source, .. }, swept) = (&watcher, Instant::now());
        let cause = outcome.err().map(|error| engine.site.redact(&error.in_full()));
        if let Some(cause) = cause.as_ref().filter(|_| cause != trouble) {
            tracing::warn!(source, "the forge cannot be watched: {cause}");
        }
        // One issue that cannot be taken must not slow the others down, so a failure never stretches the poll.
        let (poll, rest) = (engine.site.poll(source), engine.rest_after(source, failures));
        let wait = if cause.is_some() { poll.max(IN_FLIGHT).min(rest) } else { poll };
        (failures, trouble) = (if cause.is_some() { failures + 1 } else { 0 }, cause);
        loop {
            tokio::select! {
                biased;
                () = watcher.bell.rung.notified() => {
                    // Deliveries come in bursts, and the hub's own comments and statuses cause some.
                    sleep_until(swept + GRAIN).await;
                    _ = watcher.bell.nudges.send(Nudge::Checks);
                    break;
                }
                _ = reloaded.changed() => break,
                _ = board.changed() => {
                    if watcher.labels.as_mut().is_some_and(|labels| labels.release(&board.borrow())) {
                        break;
                    }
                }
                () = sleep_until(swept + wait) => break,
            }
        }
    }
}

impl Watcher {
    async fn sweep(&mut self) -> Result<()> {
        let (engine, asked) = (self.engine.clone(), Instant::now());
        let forge = engine.site.forge(&self.source).await?;
        if self.labels.as_ref().map(|labels| &labels.label) != forge.settings.label.as_ref() {
            self.labels = Labels::list(&forge, &self.source).await?;
        }
        let changed = match forge.changed(self.since, self.has_pull_requests()).await {
            Err(error) if error.kind == ErrorKind::TooMuch => {
                (self.since, self.labels) = (crate::now().minus(OVERLAP), None);
                _ = self.bell.nudges.send(Nudge::Everything);
                return Err(error.into());
            }
            changed => changed?,
        };
        for issue in &changed {
            if self.is_news(issue, asked) {
                _ = self.bell.nudges.send(Nudge::Changed(issue.thread));
                self.labels.iter_mut().for_each(|labels| labels.notice(issue));
            }
        }
        self.move_on(changed.iter().map(|issue| issue.updated).max(), asked);
        match &mut self.labels {
            Some(labels) => labels.take_all(&engine, &forge, &self.bell).await,
            None => Ok(()),
        }
    }

    fn has_pull_requests(&self) -> bool {
        let board = self.engine.supervisor.board();
        let mut tasks = board.on_forges.keys().filter_map(|id| self.engine.task(*id).ok());
        tasks.any(|task| task.spec.lane.source == self.source && task.pull_request().is_some())
    }

    fn is_news(&mut self, issue: &Issue, asked: Instant) -> bool {
        let stamp = (issue.updated, issue.comments);
        let Some(known) = self.seen.get_mut(&issue.thread).filter(|known| known.stamp == stamp) else {
            self.seen.insert(issue.thread, Sighting { stamp, unsure_since: Some(Instant::now()) });
            return true;
        };
        let was_unsure = known.unsure_since.is_some();
        known.unsure_since.take_if(|first| asked.duration_since(*first) >= GRAIN);
        was_unsure
    }

    /// While nothing changes the question stays the same, so that it can be conditional, and its answer becomes empty.
    fn move_on(&mut self, newest: Option<Timestamp>, asked: Instant) {
        if newest > self.newest.map(|(stamp, _)| stamp) {
            self.newest = newest.map(|stamp| (stamp, Instant::now()));
        }
        if let Some((stamp, shown)) = self.newest {
            self.since = if asked.duration_since(shown) > OVERLAP { stamp.plus(GRAIN) } else { stamp.minus(OVERLAP) };
            self.seen.retain(|_, sighting| sighting.stamp.0 >= self.since.minus(GRAIN));
        }
    }
}
