//! Any agent that speaks A2A: handing it a turn, once.

mod job;
mod parts;

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use metacore_a2a::{ADK_EXTENSION, Code, Content, Error, Message, Peer, Role, Sent, State, Status, Task};
use metacore_contracts::Span;
use metacore_contracts::settings::{AllowedHost, RemoteSettings};
use metacore_http::Guard;
use serde::{Deserialize, Serialize};
use serde_json::{Map, json};

use self::job::Following;
use super::patience::{OUTAGE, POLL, TO_BEGIN, persist};
use super::{Job, Remote, RemoteTurn, Thread, brief, read_bookmark, secret};
use crate::Failure;

/// The hub sees neither the processes nor the tool calls of such an agent, and many say nothing until they are done.
const STALL_FACTOR: u32 = 5;
const MAX_BOOKMARK_BYTES: usize = 4 << 10;

pub struct A2a {
    guard: Guard,
    secret: Option<String>,
    extensions: Vec<String>,
    poll: Duration,
    repos: BTreeMap<String, String>,
}

/// What the log keeps of a turn.
#[derive(Clone, Serialize, Deserialize)]
struct Bookmark {
    tag: String,
    task: Option<String>,
    context: Option<String>,
    /// The question that this turn answers. The task may go on showing it for a moment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    answers: Option<Question>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Question {
    at: Option<String>,
    id: Option<String>,
}

impl Question {
    fn of(status: &Status) -> Option<Self> {
        let id = status.message.as_ref().map(|message| message.message_id.clone());
        (status.state == State::InputRequired).then(|| Self { at: status.timestamp.clone(), id })
    }

    /// Some servers move the question's message to the history when its answer comes.
    fn is_shown_by(&self, status: &Status) -> bool {
        Self::of(status).is_some_and(|shown| shown.at == self.at && (shown.id.is_none() || shown.id == self.id))
    }
}

impl A2a {
    pub fn new(settings: &RemoteSettings, allowed: &[AllowedHost]) -> Result<Self, Failure> {
        let by_default = || settings.adk.then(|| ADK_EXTENSION.to_owned()).into_iter().collect();
        Ok(Self {
            guard: Guard::new(settings.url.as_deref().unwrap_or_default(), allowed)?,
            secret: settings.api_key_env.as_deref().map(secret).transpose()?,
            extensions: settings.extensions.clone().unwrap_or_else(by_default),
            poll: settings.poll.map_or(POLL, |poll| poll.0),
            repos: settings.repos.clone(),
        })
    }

    async fn discover(&self, patience: Duration) -> Result<Peer, Error> {
        persist(patience, |_| Peer::discover(&self.guard, self.secret.as_deref(), &self.extensions)).await
    }

    fn message(&self, turn: &RemoteTurn) -> Message {
        let code = &turn.code;
        let address = self.repos.get(&code.repo).unwrap_or(&code.address);
        let prompt = format!("{}\n{}", turn.prompt, brief::to_fetch(code, address));
        let facts = json!({
            "dispatch": turn.dispatch, "node": turn.node, "agent": turn.agent,
            "repository": address, "branch": code.target, "base": code.base, "files": code.files,
        });
        Message {
            message_id: turn.thread.tag.clone(),
            role: Role::User,
            // Text is the one mode that every agent takes.
            parts: [prompt].into_iter().chain(code.work.clone()).map(|text| Content::Text(text).into()).collect(),
            metadata: Some(Map::from_iter([("metacore".to_owned(), facts)])),
            ..Message::default()
        }
    }

    /// Sends the turn in the context of the `earlier` one: into its task if that waits for input, else as a new task.
    async fn hand_over(
        &self,
        peer: &Peer,
        turn: &RemoteTurn,
        earlier: Option<&Bookmark>,
        may_be_sent: bool,
    ) -> Result<(Sent, Option<Question>), Error> {
        let (tag, mut message) = (&turn.thread.tag, self.message(turn));
        message.context_id = earlier.and_then(|earlier| earlier.context.clone());
        let last = match earlier.and_then(|earlier| earlier.task.as_deref()) {
            Some(id) => peer.get(id).await.map(Some).or_else(|e| e.is(Code::TaskNotFound).then_some(None).ok_or(e))?,
            None => None,
        };
        let has_it = |task: &Task| task.history.iter().flatten().any(|message| message.message_id == *tag);
        let question = last.as_ref().and_then(|task| Question::of(&task.status));
        match last {
            // Its extensions were confirmed when the task began.
            Some(task) if has_it(&task) => return Ok((Sent { task, events: None, confirmation: Ok(()) }, None)),
            Some(task) if question.is_some() => message.task_id = Some(task.id),
            Some(task) => {
                // A recall that could not reach the peer has left it running.
                if !task.status.state.is_terminal() {
                    _ = peer.cancel(&task.id).await;
                }
                message.reference_task_ids = Some(vec![task.id]);
            }
            None => {}
        }
        if may_be_sent && let Some(found) = peer.find(tag, message.context_id.as_deref()).await? {
            return Ok((found, None));
        }
        Ok((peer.send(&message).await?, question))
    }
}

#[async_trait]
impl Remote for A2a {
    fn stall(&self, local: Span) -> Span {
        Span(local.0 * STALL_FACTOR)
    }

    async fn open(&self, turn: &RemoteTurn) -> Result<Box<dyn Job>, Failure> {
        let (tag, earlier) = (&turn.thread.tag, read_bookmark::<Bookmark>(&turn.thread));
        if let Some(own @ Bookmark { task: Some(id), .. }) = earlier.as_ref().filter(|earlier| earlier.tag == *tag) {
            turn.signs.note(format!("following the remote task {id} again"));
            let peer = self.discover(OUTAGE).await?;
            let task = persist(OUTAGE, |_| peer.get(id)).await?;
            return Ok(Box::new(Following::new(peer, own.clone(), task, None, self.poll)));
        }
        let peer = self.discover(TO_BEGIN).await?;
        let hand_over = |is_repeat| self.hand_over(&peer, turn, earlier.as_ref(), turn.may_be_sent || is_repeat);
        // A peer of 0.3 cannot be asked what it has, so each repeat may start a task that nobody can cancel. It gets one.
        let patience = peer.version.pick(TO_BEGIN, Duration::ZERO);
        let (Sent { task, events, confirmation }, answers) = persist(patience, hand_over).await?;
        let given = |id: &String| Some(id.clone()).filter(|id| !id.is_empty());
        let context = given(&task.context_id).or(earlier.and_then(|earlier| earlier.context));
        let bookmark = Bookmark { tag: tag.clone(), task: given(&task.id), context, answers };
        if let Err(unconfirmed) = confirmation {
            if let Some(id) = &bookmark.task
                && let Err(error) = peer.cancel(id).await
            {
                turn.signs.note(format!("the remote task {id} could not be cancelled: {error}"));
            }
            return Err(unconfirmed.into());
        } else if super::write_bookmark(&bookmark).0.len() > MAX_BOOKMARK_BYTES {
            return Err(Failure::crash(format!("the ids of its task are longer than {MAX_BOOKMARK_BYTES} bytes")));
        }
        let as_task = bookmark.task.as_ref().map_or(String::new(), |id| format!(" as its task {id}"));
        turn.signs.note(format!("{} took the turn{as_task}, over A2A {}", peer.name, peer.version.name()));
        Ok(Box::new(Following::new(peer, bookmark, task, events, self.poll)))
    }

    async fn recall(&self, thread: &Thread) -> Result<(), Failure> {
        let known = read_bookmark::<Bookmark>(thread);
        // A peer that has never answered is not waited for a second time.
        let peer = self.discover(if known.is_some() { TO_BEGIN } else { Duration::ZERO }).await?;
        let context = known.as_ref().and_then(|known| known.context.as_deref());
        let unacknowledged = match known.as_ref().filter(|known| known.tag == thread.tag) {
            Some(_) => None,
            None => peer.find(&thread.tag, context).await?.map(|found| found.task.id),
        };
        match unacknowledged.or(known.and_then(|known| known.task)) {
            Some(id) => Ok(persist(TO_BEGIN, |_| peer.cancel(&id)).await?),
            None => Ok(()),
        }
    }

    async fn check(&self) -> Result<String, Failure> {
        let peer = self.discover(Duration::ZERO).await?;
        Ok(format!(
            "{}, over A2A {}, {}",
            peer.name,
            peer.version.name(),
            if peer.streams { "streamed" } else { "polled" }
        ))
    }
}
