//! The hub's tasks as A2A shows them.

use std::time::{Duration, UNIX_EPOCH};

use futures_util::stream::{self, BoxStream, StreamExt};
use metacore_a2a::{Artifact, Code, Content, Event, Message, Role, State, Status, Task, Version};
use metacore_contracts::TaskId;
use metacore_core::view::TaskView;
use metacore_engine::{Address, Input};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{CALLER, Call, Outcome, Refusal};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Named {
    id: String,
    history_length: Option<u32>,
}

pub fn task_id(text: &str) -> Outcome<TaskId> {
    text.parse().map_err(|bad| Refusal::new(Code::TaskNotFound, bad))
}

/// A task that was given no context is one of its own.
pub fn context(view: &TaskView) -> String {
    view.context.clone().unwrap_or_else(|| format!("context-{}", view.id))
}

pub fn state(view: &TaskView) -> State {
    use metacore_core::State::*;
    match view.state {
        Dispatched => State::Submitted,
        InProgress | ArbiterValidating | Merging => State::Working,
        HumanRequired => State::InputRequired,
        Merged => State::Completed,
        Failed => State::Failed,
        Cancelled => State::Canceled,
    }
}

fn message(view: &TaskView, role: Role, name: &str, text: String) -> Message {
    Message {
        message_id: format!("{}-{name}", view.id),
        role,
        parts: vec![Content::Text(text).into()],
        task_id: Some(view.id.to_string()),
        context_id: Some(context(view)),
        ..Message::default()
    }
}

/// Where it stands, in words. Those for a merged task are in its artifact.
fn words(view: &TaskView) -> Option<String> {
    let (id, state) = (view.id, view.state);
    Some(match (&view.hold, &view.reason, view.dispatch) {
        _ if view.merged_commit.is_some() => return None,
        (Some(hold), ..) => format!("{id} is held ({}). {}", hold.kind, hold.message),
        (_, Some(reason), _) => format!("{id} is {state}: {reason}"),
        (.., Some(dispatch)) => format!("{id} is {state}: dispatch {dispatch} at {}/{}", view.map, view.node),
        _ => format!("{id} is {state}"),
    })
}

fn status(view: &TaskView) -> Status {
    let at = humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(view.updated.0));
    let said =
        words(view).map(|words| message(view, Role::Agent, &format!("{}-{}", view.updated.0, view.state), words));
    Status { state: state(view), message: said, timestamp: Some(at.to_string()) }
}

fn metadata(view: &TaskView) -> Option<Map<String, Value>> {
    let own = json!({"state": view.state, "hold": view.hold, "repo": view.repo, "branch": view.offered});
    Some(Map::from_iter([("metacore".to_owned(), own)]))
}

fn artifact(view: &TaskView) -> Option<Artifact> {
    let commit = view.merged_commit?;
    let words = Content::Text(format!("{} is merged on {} as {commit}.", view.id, view.target));
    let data = Content::Data(json!({"commit": commit, "repo": view.repo, "target": view.target}));
    let name = "merged-commit".to_owned();
    Some(Artifact { artifact_id: name.clone(), name: Some(name), parts: vec![words.into(), data.into()] })
}

/// Its history is its request, unless a `history_length` of 0 asks for none.
pub fn task(view: &TaskView, history_length: Option<u32>) -> Task {
    let request = view.prompt.clone().filter(|_| history_length != Some(0));
    Task {
        id: view.id.to_string(),
        context_id: context(view),
        status: status(view),
        artifacts: artifact(view).map(|artifact| vec![artifact]),
        history: request.map(|prompt| vec![message(view, Role::User, "request", prompt)]),
        metadata: metadata(view),
    }
}

fn updates(view: &TaskView) -> Vec<Event> {
    let (task_id, context_id) = (view.id.to_string(), context(view));
    let merged = artifact(view).map(|artifact| Event::ArtifactUpdate {
        task_id: task_id.clone(),
        context_id: context_id.clone(),
        artifact,
        append: None,
    });
    let status = Event::StatusUpdate { task_id, context_id, status: status(view), metadata: metadata(view) };
    merged.into_iter().chain([status]).collect()
}

impl Call {
    pub(super) fn view(&self, id: &str) -> Outcome<TaskView> {
        Ok(self.engine.show(CALLER, task_id(id)?)?)
    }

    pub(super) fn get(&self, named: &Named) -> Outcome<Value> {
        Ok(task(&self.view(&named.id)?, named.history_length).json(self.version))
    }

    pub(super) async fn cancel(&self, named: &Named) -> Outcome<Value> {
        let event = json!({"type": "cancel", "task_id": task_id(&named.id)?}).to_string();
        let input = Input { to: Address::Event, body: event.as_bytes(), idempotency_key: None };
        self.engine.receive(Ok(CALLER), input).await.map_err(|error| Refusal::of(&error, Code::TaskNotCancelable))?;
        self.get(named)
    }

    /// A subscription to a held task waits for what follows the hold.
    pub(super) fn subscribe(&self, named: &Named) -> Outcome<BoxStream<'static, Event>> {
        let task = self.engine.task(task_id(&named.id)?)?;
        let view = self.engine.view(&task);
        if view.state.has_ended() {
            return Err(Refusal(Code::UnsupportedOperation, format!("task {} is {}", view.id, view.state)));
        }
        Ok(self.follow(&view, named.history_length, task.hold.as_ref().map(|_| task.attempt)))
    }

    /// The task, then its changes until it has ended or is held. The hold at attempt `held_at` is waited out.
    pub(super) fn follow(
        &self,
        first: &TaskView,
        history_length: Option<u32>,
        held_at: Option<u32>,
    ) -> BoxStream<'static, Event> {
        let (engine, id) = (self.engine.clone(), first.id);
        let views = stream::once(async move {
            if let Some(attempt) = held_at {
                engine.wait_until(id, |task| task.attempt != attempt).await?;
            }
            engine.watch(CALLER, &[id])
        });
        // A stream of 0.3 is over only when a status says so, even if the task that opened it said the same.
        let needs_a_last_word = self.version == Version::V0_3 && first.state.is_at_rest();
        let mut shown = (!needs_a_last_word).then(|| words(first));
        let changes = views.flat_map(stream::iter).flatten().flat_map(move |view| {
            let is_news = shown.replace(words(&view)) != Some(words(&view));
            stream::iter(if is_news { updates(&view) } else { Vec::new() })
        });
        stream::iter([Event::Task(task(first, history_length))]).chain(changes).boxed()
    }
}
