//! Following an A2A task to its end: by its stream while there is one, and otherwise by asking.

use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;
use metacore_a2a::{Code, Error, Event, Events, Message, Peer, State, Task};
use metacore_contracts::text::clip;

use super::{Bookmark, parts};
use crate::remote::patience::{Backoff, OUTAGE, Trouble, persist};
use crate::remote::{Delivery, Job, RemoteTurn, Signs, write_bookmark};
use crate::{Conversation, Failure, LineKind};

/// A connection can die without a word, so a stream that is quiet for this long is checked by asking.
const QUIET: Duration = Duration::from_secs(30);
/// What one stream may add to a task's artifacts.
const MAX_STREAMED_BYTES: usize = 64 << 20;
const MAX_ARTIFACTS: usize = 10_000;

pub struct Following {
    peer: Peer,
    bookmark: Bookmark,
    task: Task,
    events: Option<Events>,
    /// `task` holds everything. It may not once a stream was joined late, since 0.3 does not say what came before.
    is_whole: bool,
    streamed_bytes: usize,
    backoff: Backoff,
}

impl Following {
    pub fn new(peer: Peer, bookmark: Bookmark, task: Task, events: Option<Events>, poll: Duration) -> Self {
        let task = Task { history: None, ..task };
        Self { peer, bookmark, task, events, is_whole: true, streamed_bytes: 0, backoff: Backoff::up_to(poll) }
    }

    fn is_under_way(&self, task: &Task) -> bool {
        let is_answered = self.bookmark.answers.as_ref().is_some_and(|question| question.is_shown_by(&task.status));
        task.status.state.is_under_way() || is_answered
    }

    async fn advance(&mut self, signs: &Signs) -> Result<(), Failure> {
        let Some(events) = &mut self.events else {
            self.backoff.wait().await;
            self.ask(signs).await?;
            if self.peer.streams && self.is_under_way(&self.task) {
                // A peer that will not stream again is asked instead.
                self.events = Box::pin(self.peer.subscribe(&self.task.id)).await.ok();
                self.is_whole = self.events.is_none();
            }
            return Ok(());
        };
        match tokio::time::timeout(QUIET, events.next()).await {
            Ok(Some(Ok(event))) => return self.take(event, signs),
            Ok(Some(Err(error))) if !error.is_passing() && !matches!(error, Error::Rpc(_)) => return Err(error.into()),
            Ok(_) => self.events = None,
            // The stream stays open, since some servers end the work with it.
            Err(_) => self.ask(signs).await?,
        }
        Ok(())
    }

    async fn ask(&mut self, signs: &Signs) -> Result<(), Failure> {
        let get = |is_repeat| {
            if is_repeat {
                signs.note("the agent cannot be reached; trying again");
            }
            self.peer.get(&self.task.id)
        };
        let task = match persist(OUTAGE, get).await {
            Err(error) if error.is(Code::TaskNotFound) => {
                return Err(Failure::crash("it no longer knows the task, as if it had been restarted"));
            }
            task => task?,
        };
        // An open stream may yet repeat what this answer holds.
        self.is_whole = self.events.is_none() || !self.is_under_way(&task);
        self.take(Event::Task(task), signs)
    }

    fn take(&mut self, event: Event, signs: &Signs) -> Result<(), Failure> {
        // That a task is still as it was shows that its server is up, not that its agent works.
        let is_news = match &event {
            Event::Task(task) => (&task.status, &task.artifacts) != (&self.task.status, &self.task.artifacts),
            Event::ArtifactUpdate { artifact, .. } => {
                self.streamed_bytes += parts::weight(artifact);
                true
            }
            Event::Message(_) | Event::StatusUpdate { .. } => true,
        };
        let said = self.said();
        self.task.absorb(event);
        (self.task.history, self.task.metadata) = (None, None);
        if Some(&self.task.id) != self.bookmark.task.as_ref() {
            return Err(Failure::crash(format!("it answered about another task, `{}`", clip(&self.task.id, 80))));
        } else if self.streamed_bytes > MAX_STREAMED_BYTES
            || self.task.artifacts.iter().flatten().count() > MAX_ARTIFACTS
        {
            let most = MAX_STREAMED_BYTES >> 20;
            return Err(Failure::crash(format!(
                "it sent more than {most} MiB of artifacts, or {MAX_ARTIFACTS} of them"
            )));
        }
        if is_news {
            signs.beat();
        }
        if self.said() != said && self.is_under_way(&self.task) {
            signs.write(LineKind::Say, self.said());
        }
        Ok(())
    }

    fn said(&self) -> String {
        self.task.status.message.as_ref().map_or_default(Message::text)
    }
}

#[async_trait]
impl Job for Following {
    fn conversation(&self) -> Conversation {
        write_bookmark(&self.bookmark)
    }

    async fn outcome(mut self: Box<Self>, turn: &RemoteTurn) -> Result<Delivery, Failure> {
        let signs = &turn.signs;
        while self.is_under_way(&self.task) || !self.is_whole {
            if self.is_under_way(&self.task) {
                self.advance(signs).await?;
            } else {
                self.events = None;
                self.ask(signs).await?;
            }
        }
        let said = self.said();
        let because = if said.trim().is_empty() { String::new() } else { format!(": {}", clip(said.trim(), 2 << 10)) };
        Err(match &self.task.status.state {
            State::Completed => return Box::pin(parts::read(&self.peer, &self.task, signs)).await,
            State::InputRequired => {
                signs.write(LineKind::Say, &said);
                return Ok(Delivery::question(if because.is_empty() {
                    "It needs input, and did not say what"
                } else {
                    &said
                }));
            }
            State::AuthRequired => Failure::Login { message: format!("it needs a further authorisation{because}") },
            State::Rejected => Failure::crash(format!("it rejected the task{because}")),
            State::Canceled => Failure::crash(format!("its task was cancelled there{because}")),
            State::Unknown(state) => Failure::crash(format!("its task is in an unknown state, `{state}`{because}")),
            State::Failed | State::Submitted | State::Working => Failure::crash(format!("its task failed{because}")),
        })
    }
}
