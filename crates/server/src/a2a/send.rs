//! A message: a new task, or the answer for which one is held.

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use metacore_a2a::{Code, Content, Event, Message, Role};
use metacore_contracts::messages::NewTask;
use metacore_core::Digest;
use metacore_core::task::OWN_BRANCHES;
use metacore_core::ticket::Ticket;
use metacore_core::view::TaskView;
use metacore_engine::{Address, Error, Input};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{CALLER, Call, Outcome, Refusal, no_push, tasks};

#[derive(Deserialize)]
pub struct Send {
    message: Message,
    configuration: Option<Configuration>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Configuration {
    history_length: Option<u32>,
    return_immediately: Option<bool>,
    /// The same in 0.3, the other way round.
    blocking: Option<bool>,
    #[serde(alias = "pushNotificationConfig")]
    task_push_notification_config: Option<Value>,
}

/// Clients built on protobuf send an empty string for an id that is not set.
fn given(id: &Option<String>) -> Option<&str> {
    id.as_deref().filter(|id| !id.is_empty())
}

impl Call {
    pub(super) async fn send(&self, request: Send) -> Outcome<Value> {
        let (mut view, configuration) = self.take(request).await?;
        if configuration.return_immediately != Some(true) && configuration.blocking != Some(false) {
            view = self.engine.watch(CALLER, &[view.id])?.fold(view, async |_, newer| newer).await;
        }
        Ok(Event::Task(tasks::task(&view, configuration.history_length)).json(self.version))
    }

    pub(super) async fn send_and_stream(&self, request: Send) -> Outcome<BoxStream<'static, Event>> {
        let (view, configuration) = self.take(request).await?;
        Ok(self.follow(&view, configuration.history_length, None))
    }

    async fn take(&self, Send { message, configuration }: Send) -> Outcome<(TaskView, Configuration)> {
        let configuration = configuration.unwrap_or_default();
        if configuration.task_push_notification_config.is_some() {
            return Err(no_push());
        } else if message.message_id.is_empty() || message.role != Role::User || message.parts.is_empty() {
            return Err(Refusal::new(
                Code::InvalidParams,
                "a message needs a `messageId`, the user's `role`, and `parts`",
            ));
        } else if message.parts.iter().any(|part| matches!(part.content, Content::Raw(_) | Content::Url(_))) {
            return Err(Refusal::new(Code::ContentTypeNotSupported, "the hub takes text and data, and no files"));
        }
        let (to, body) = match given(&message.task_id) {
            Some(id) => self.answer(id, &message)?,
            None => (Address::NewTask, self.new_task(&message)?),
        };
        // A message that is sent again changes nothing. Ids are the sender's own, so its content counts too.
        let (body, id) = (body.to_string(), &message.message_id);
        let key = format!("a2a {}", Digest::of(format!("{to} {body} {id}")));
        let task =
            self.engine.receive(Ok(CALLER), Input { to, body: body.as_bytes(), idempotency_key: Some(&key) }).await?;
        Ok((self.engine.view(&task), configuration))
    }

    fn answer(&self, id: &str, message: &Message) -> Outcome<(Address, Value)> {
        let view = self.view(id)?;
        if given(&message.context_id).is_some_and(|context| context != tasks::context(&view)) {
            return Err(Refusal(Code::InvalidParams, format!("task {} is of another context", view.id)));
        }
        // ADK sends a person's answer as a function's result.
        let data = data(message).map(|fields| Value::Object(fields.clone()).to_string());
        let words: Vec<_> = [message.text()].into_iter().chain(data).filter(|words| !words.trim().is_empty()).collect();
        if words.is_empty() {
            return Err(Refusal::new(Code::InvalidParams, "the message says nothing"));
        }
        Ok((Address::Rework(view.id), json!({"instructions": words.join("\n\n")})))
    }

    /// The settings, under the ticket's front matter, under the fields that the message gives.
    fn new_task(&self, message: &Message) -> Outcome<Value> {
        let settings = self.engine.a2a_settings(CALLER)?;
        let ticket = Ticket::read("the message", &message.text()).map_err(Error::from)?;
        let files = [ticket.files, settings.files].into_iter().find(|files| !files.is_empty());
        let mut task = json!({
            "repo": settings.repo,
            "branch": format!("{OWN_BRANCHES}{{id}}"),
            "prompt": ticket.prompt,
            "files": files,
            "map": ticket.map.or(settings.map),
            "worker": settings.worker,
            "context": given(&message.context_id),
        });
        let in_metadata = message.metadata.as_ref().and_then(|metadata| metadata.get("metacore")?.as_object());
        for (key, value) in data(message).chain(in_metadata).flatten() {
            task[key] = value.clone();
        }
        if task["repo"].is_null() {
            let advice = "the message names no repo; set `repo` under [a2a], or send it in a data part";
            return Err(Refusal::new(Code::InvalidParams, advice));
        } else if task["files"].is_null() {
            let mut unscoped = NewTask::default();
            unscoped.open_an_empty_scope();
            (task["files"], task["hitl"]) = (json!(unscoped.files), json!(unscoped.hitl));
        }
        Ok(task)
    }
}

fn data(message: &Message) -> impl Iterator<Item = &Map<String, Value>> {
    message
        .parts
        .iter()
        .filter_map(|part| if let Content::Data(data) = &part.content { data.as_object() } else { None })
}
