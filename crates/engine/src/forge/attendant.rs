//! One task at its forge: saying what is due, taking commands, and looking at its pull request.
//!
//! This is beside the task's actor, so that a forge that is down or slow keeps no agent and no gate waiting.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::{Discriminant, discriminant};
use std::time::Duration;

use metacore_contracts::CommitId;
use metacore_contracts::forge::{Comment, PullState, Thread};
use metacore_core::forge::notice::{Notice, Untold};
use metacore_core::forge::order::Order;
use metacore_core::forge::pull::PATIENCE;
use metacore_core::forge::{News, Standing};
use metacore_core::{Fault, State, Task};
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until};

use super::Connection;
use super::webhook::Nudge;
use crate::supervisor::Following;
use crate::{Address, Engine, Error, Input, Result};

const SHORTEST_WAIT: Duration = Duration::from_secs(1);
/// How often a pull request is looked at when nothing says that it has changed.
const LONGEST_WAIT: Duration = Duration::from_secs(60 * 60);
/// How long the end of a task is reported again and again to a forge that will not take it.
const GIVE_UP: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// An attempt, a head, and the kind of standing that it has.
type Situation = (u32, CommitId, Discriminant<Standing>);

struct Attendant {
    engine: Engine,
    following: Following,
    /// The threads whose comments have been read since they last changed.
    read: BTreeSet<Thread>,
    /// The pull request's situation at the last look, and since when it has been so.
    situation: Option<(Situation, Instant)>,
    next_look: Instant,
}

pub(super) async fn attend(engine: Engine, mut following: Following) {
    let source = following.current().spec.lane.source.clone();
    let mut nudges = engine.site.forges.bells.of(&source).nudges.subscribe();
    let mut attendant =
        Attendant { engine, following, read: BTreeSet::new(), situation: None, next_look: Instant::now() };
    let mut failures = 0;
    loop {
        let outcome = attendant.work(&source).await;
        let Attendant { engine, following, .. } = &mut attendant;
        let task = following.current();
        match outcome {
            Err(error) if error.is_superseded() => {}
            Err(error) => {
                let cause = engine.site.redact(&error.in_full());
                if task.state().has_ended() && crate::now().since(task.updated) > GIVE_UP {
                    tracing::error!(task = %task.id, "its end was never reported on its forge: {cause}");
                    _ = engine.news(task.id, News::Told { notice: Notice::Ended, comment: 0 }).await;
                } else if error.fault != Fault::Unavailable || failures > 0 {
                    _ = engine.news(task.id, News::Trouble(Some(cause))).await;
                }
                sleep(engine.rest_after(&source, failures)).await;
                failures += 1;
                continue;
            }
            Ok(()) if task.forge.as_ref().is_some_and(|forge| forge.trouble.is_some()) => {
                _ = engine.news(task.id, News::Trouble(None)).await;
            }
            Ok(()) => {}
        }
        failures = 0;
        if attendant.has_work(&task) {
            continue;
        }
        tokio::select! {
            biased;
            nudge = nudges.recv() => attendant.heed(nudge.unwrap_or(Nudge::Everything), &task),
            () = attendant.following.changed() => {}
            () = sleep_until(attendant.next_look), if situation(&task).is_some() => {}
        }
    }
}

/// None unless it has a pull request to look at.
fn situation(task: &Task) -> Option<Situation> {
    let proposal = task.proposal().filter(|_| task.pull_request().is_some() && !task.state().has_ended())?;
    task.intent().is_none().then(|| (task.attempt, proposal.head, discriminant(&proposal.standing)))
}

/// Only a queued task can do anything about its checks.
fn awaits_checks(task: &Task) -> bool {
    task.queued()
        .and(task.current_proposal())
        .is_some_and(|proposal| matches!(proposal.standing, Standing::Checking(_)))
}

impl Attendant {
    fn heed(&mut self, nudge: Nudge, task: &Task) {
        let own = task.pull_request().map(|pull| Thread::PullRequest(pull.link.number));
        let must_look = match nudge {
            Nudge::Changed(thread) => {
                self.read.remove(&thread);
                own == Some(thread)
            }
            Nudge::Checks => awaits_checks(task),
            Nudge::Everything => {
                self.read.clear();
                true
            }
        };
        if must_look {
            self.next_look = Instant::now();
        }
    }

    fn unread(&self, task: &Task) -> Option<(Thread, u64)> {
        task.threads().find(|(thread, _)| !self.read.contains(thread) && !task.state().has_ended())
    }

    fn must_look(&self, task: &Task) -> bool {
        let is_new = |now| awaits_checks(task) && self.situation.is_none_or(|(known, _)| known != now);
        situation(task).is_some_and(|now| is_new(now) || self.next_look <= Instant::now())
    }

    fn has_work(&self, task: &Task) -> bool {
        task.untold().is_some() || self.unread(task).is_some() || self.must_look(task)
    }

    /// A pull request is followed even while its issue cannot be written to.
    async fn work(&mut self, source: &str) -> Result<()> {
        let task = self.following.current();
        if !self.has_work(&task) {
            return Ok(());
        }
        let forge = self.engine.site.forge(source).await?;
        let looked = if self.must_look(&task) { self.look(&forge, &task).await } else { Ok(()) };
        let task = self.following.current();
        // Reports go first, since an approval counts only once its hold is known to have been reported.
        let (thread, talked) = match (task.untold(), self.unread(&task)) {
            (Some(untold), _) => (untold.thread, self.report(&forge, &task, untold).await),
            (None, Some((thread, heard))) => (thread, self.listen(&forge, &task, thread, heard).await),
            (None, None) => return looked,
        };
        // Each forge fails in its own way on a deleted issue's comments.
        if talked.as_ref().is_err_and(|error| !error.is_superseded())
            && let Thread::Issue(number) = thread
            && let Ok(None) = forge.surviving_issue(number).await
        {
            return self.engine.news(task.id, News::IssueGone).await.map(drop);
        }
        talked.and(looked)
    }

    async fn look(&mut self, forge: &Connection, task: &Task) -> Result<()> {
        let task = self.engine.look_at_pull_request(forge, task).await?;
        let Some(now) = situation(&task) else { return Ok(()) };
        let since = self.situation.filter(|(known, _)| *known == now).map_or_else(Instant::now, |(_, since)| since);
        let wait = match awaits_checks(&task) && since.elapsed() < PATIENCE {
            true => (since.elapsed() / 2).max(SHORTEST_WAIT).min(self.engine.site.poll(&task.spec.lane.source)),
            false => LONGEST_WAIT,
        };
        (self.situation, self.next_look) = (Some((now, since)), Instant::now() + wait);
        Ok(())
    }

    async fn report(&self, forge: &Connection, task: &Task, Untold { notice, thread, text }: Untold) -> Result<()> {
        let issue = task.threads().find_map(|(thread, _)| matches!(thread, Thread::Issue(_)).then_some(thread));
        if notice == Notice::Ended {
            if let Some((issue, label)) = issue.zip(forge.settings.label.as_ref()) {
                forge.unlabel(issue.number(), label).await?;
            }
            // A forge marks a pull request as merged some time after its head was pushed, unless it is closed by then.
            if task.state() != State::Merged
                && let Some(number) = task.pull_request().map(|pull| pull.link.number)
                && let PullState::Open(_) = forge.pull_request(number).await?.state
            {
                forge.close(Thread::PullRequest(number)).await?;
            }
        }
        let subject = format!("{} {} {}", task.id, task.submitted.0, notice.key());
        let comment = self.engine.say_once(forge, thread, &subject, &text).await?;
        if let Some(issue) = issue.filter(|_| notice == Notice::Ended && task.resolves_its_issue())
            && forge.issue(issue.number()).await?.is_open
        {
            forge.close(issue).await?;
        }
        self.engine.news(task.id, News::Told { notice, comment }).await.map(drop)
    }

    async fn listen(&mut self, forge: &Connection, task: &Task, thread: Thread, heard: u64) -> Result<()> {
        let mut commands = forge.comments(thread).await?;
        commands.retain(|comment| comment.id > heard && Order::find(&comment.body).is_some());
        commands.sort_by_key(|comment| comment.id);
        let mut writers = BTreeMap::new();
        for mut comment in commands {
            let by_a_writer = match &comment.by {
                Some(user) if !writers.contains_key(&user.id) => {
                    *writers.entry(user.id).or_insert(forge.may_write(user).await?)
                }
                user => user.as_ref().is_some_and(|user| writers[&user.id]),
            };
            comment.body = self.engine.site.redact(&comment.body);
            let rulebook = match Order::find(&comment.body) {
                Some(Ok(Order::Rework(_) | Order::Retry)) if by_a_writer => {
                    self.engine.rules_now(&task.spec.lane).await?.1
                }
                _ => self.engine.supervisor.rulebook(task),
            };
            self.engine
                .news(task.id, News::Comment { thread, comment: comment.clone(), by_a_writer, rulebook })
                .await?;
            if !by_a_writer {
                self.dead_letter(task, comment).await;
            }
        }
        self.read.insert(thread);
        Ok(())
    }

    /// A stranger gets no answer on the forge, or anyone could make the hub post.
    async fn dead_letter(&self, task: &Task, Comment { id, by, body }: Comment) {
        let user = by.map_or_default(|user| user.name);
        let error =
            Error::new(Fault::Forbidden, format!("`{user}` has no write access, so their comment commands nothing"));
        let letter = json!({"task_id": task.id, "comment": id, "user": user, "text": body}).to_string();
        let input = Input { to: Address::Forge, body: letter.as_bytes(), idempotency_key: None };
        self.engine.refuse(None, input, error).await;
    }
}
