//! Calling an agent, in the version that it speaks.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::stream::{self, BoxStream, StreamExt};
use metacore_contracts::messages::MAX_MESSAGE_BYTES;
use metacore_contracts::text::clip;
use metacore_http::{Credential, Guard, Reply, Request};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sse_stream::SseStream;

use crate::wire::lean;
use crate::{ADK_EXTENSION, Card, Code, Event, Message, Method, RpcError, Task, Version};

/// For a reply, or one event of a stream. It has room for the largest diff in base64.
const MAX_REPLY_BYTES: usize = 2 * MAX_MESSAGE_BYTES;
/// An agent that makes no task answers only when it is done. The caller's own bound on silence comes first.
const TO_TAKE_A_MESSAGE: Duration = Duration::from_secs(24 * 3600);
const PAGE_SIZE: usize = 50;
/// How far down a peer's list, which has the newest first, a message is looked for.
const MAX_PAGES: usize = 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Http(#[from] metacore_http::Error),
    #[error(transparent)]
    Rpc(#[from] RpcError),
    #[error("its agent card cannot be used: {0}")]
    NoCard(metacore_http::Error),
    #[error("its agent card is malformed: {}", clip(.0, 500))]
    BadCard(String),
    #[error("its agent card offers only {}, and the hub speaks JSONRPC 1.0 and 0.3", clip(.0, 500))]
    NoInterface(String),
    #[error("it requires the extension {}; if it needs no more than to be named, add it to `extensions`", clip(.0, 500))]
    NeedsExtension(String),
    #[error(
        "it did not confirm the extension {uri}. A proxy may have stripped the `{header}` header, or the agent does \
         not support the extension; let the header through, or change this worker's `extensions`"
    )]
    Unconfirmed { uri: String, header: &'static str },
    #[error("its credential cannot be sent in the header `{}`", clip(.0, 80))]
    BadCredential(String),
}

impl Error {
    pub fn http(&self) -> Option<&metacore_http::Error> {
        if let Self::Http(error) | Self::NoCard(error) = self { Some(error) } else { None }
    }

    pub fn is(&self, code: Code) -> bool {
        matches!(self, Self::Rpc(error) if error.is(code))
    }
}

fn malformed(cause: impl ToString) -> Error {
    metacore_http::Error::Malformed(cause.to_string()).into()
}

fn cut(cause: impl std::fmt::Display) -> Error {
    metacore_http::Error::Unreachable(format!("its stream was cut ({cause})")).into()
}

/// It sets no bound on time: how long an agent may be silent is the caller's to say.
pub type Events = BoxStream<'static, Result<Event, Error>>;

/// What a peer made of a message.
pub struct Sent {
    /// It has no id if the peer answered with a message alone.
    pub task: Task,
    pub events: Option<Events>,
    /// The extensions that it did not confirm, as the error that this is. The task exists all the same.
    pub confirmation: Result<(), Error>,
}

#[derive(Deserialize)]
struct Envelope {
    #[serde(default)]
    result: Value,
    error: Option<RpcError>,
}

impl Envelope {
    fn result(self) -> Result<Value, Error> {
        self.error.map_or(Ok(self.result), |error| Err(error.into()))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    #[serde(default)]
    tasks: Vec<Task>,
    next_page_token: Option<String>,
}

pub struct Peer {
    pub name: String,
    pub version: Version,
    pub streams: bool,
    guard: Guard,
    url: String,
    tenant: Option<String>,
    credential: Option<Credential>,
    extensions: Vec<String>,
}

impl Peer {
    /// Reads the card at the guard's own URL. Every later call asks for `extensions`.
    pub async fn discover(guard: &Guard, secret: Option<&str>, extensions: &[String]) -> Result<Self, Error> {
        let credential = |header: Option<&str>| {
            let (header, scheme) = header.map_or(("Authorization", "Bearer "), |header| (header, ""));
            let make = |secret| Credential::new(header, &format!("{scheme}{secret}"));
            secret.map(|secret| make(secret).ok_or_else(|| Error::BadCredential(header.into()))).transpose()
        };
        let card = Card::fetch(guard, credential(None)?.as_ref()).await?;
        let (interface, version) = card.interface()?;
        guard.check(&interface.url).map_err(|refused| Error::NoCard(refused.into()))?;
        if let Some(uri) = card.required_extensions().find(|uri| !extensions.iter().any(|own| own == uri)) {
            return Err(Error::NeedsExtension(uri.into()));
        }
        Ok(Self {
            name: card.name.clone(),
            version,
            streams: card.streams(),
            guard: guard.clone(),
            url: interface.url.clone(),
            tenant: interface.tenant.clone().filter(|tenant| !tenant.is_empty()),
            credential: credential(card.key_header())?,
            extensions: extensions.to_vec(),
        })
    }

    async fn post(&self, method: Method, mut params: Value) -> Result<Reply, Error> {
        params["tenant"] = json!(self.tenant);
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": method.name(self.version), "params": lean(params)});
        let is_stream = matches!(method, Method::Stream | Method::Subscribe);
        let mut headers = vec![
            (Version::HEADER, self.version.name().to_owned()),
            ("Accept", if is_stream { "text/event-stream" } else { "application/json" }.to_owned()),
        ];
        if !self.extensions.is_empty() {
            headers.push((self.version.extensions_header(), self.extensions.join(",")));
        }
        let patience = matches!(method, Method::Send | Method::Stream).then_some(TO_TAKE_A_MESSAGE);
        let request = Request { json: Some(&body), headers: &headers, credential: self.credential.as_ref(), patience };
        Ok(self.guard.send(&self.url, request).await?)
    }

    /// Returns as soon as the peer has taken the message.
    pub async fn send(&self, message: &Message) -> Result<Sent, Error> {
        let at_once = self.version.pick(json!({"returnImmediately": true}), json!({"blocking": false}));
        // A stream's headers leave before its agent has run, so they cannot echo what only an echo confirms.
        let streams = self.streams && self.extensions.iter().all(|uri| uri == ADK_EXTENSION);
        let (method, configuration) = if streams { (Method::Stream, None) } else { (Method::Send, Some(at_once)) };
        let params = json!({"message": message.json(self.version), "configuration": configuration});
        let reply = self.post(method, params).await?;
        let (echoed, mut events) = (self.echoed(&reply), events(reply));
        let mut task = Task { id: message.task_id.clone().unwrap_or_default(), ..Task::default() };
        task.absorb(events.next().await.ok_or_else(|| cut("before its first event"))??);
        Ok(Sent { confirmation: self.confirm(&echoed, &task), task, events: streams.then_some(events) })
    }

    /// The task that the message with this id began, if the peer can tell. One of 0.3 cannot.
    pub async fn find(&self, message_id: &str, context: Option<&str>) -> Result<Option<Sent>, Error> {
        let mut token = None;
        for _ in 0..self.version.pick(MAX_PAGES, 0) {
            let params =
                json!({"contextId": context, "pageSize": PAGE_SIZE, "pageToken": token, "historyLength": 1000});
            let reply = self.post(Method::List, params).await?;
            let echoed = self.echoed(&reply);
            let page: Page = match result(reply).await {
                Err(Error::Rpc(_)) => break,
                page => page?,
            };
            let has_it = |task: &Task| task.history.iter().flatten().any(|message| message.message_id == message_id);
            if let Some(task) = page.tasks.into_iter().find(has_it) {
                // A list leaves artifacts out.
                let task = self.get(&task.id).await?;
                return Ok(Some(Sent { confirmation: self.confirm(&echoed, &task), task, events: None }));
            }
            token = page.next_page_token.filter(|token| !token.is_empty());
            if token.is_none() {
                break;
            }
        }
        Ok(None)
    }

    pub async fn get(&self, task: &str) -> Result<Task, Error> {
        result(self.post(Method::Get, json!({"id": task})).await?).await
    }

    pub async fn subscribe(&self, task: &str) -> Result<Events, Error> {
        self.post(Method::Subscribe, json!({"id": task})).await.map(events)
    }

    /// A task that is over or forgotten needs no more.
    pub async fn cancel(&self, task: &str) -> Result<(), Error> {
        match result::<Value>(self.post(Method::Cancel, json!({"id": task})).await?).await {
            Err(error) if error.is(Code::TaskNotFound) => Ok(()),
            Err(error @ Error::Rpc(_)) => self.get(task).await?.status.state.is_terminal().ok_or(error),
            cancelled => cancelled.map(drop),
        }
    }

    /// A file that one of its artifacts points at.
    pub async fn download(&self, url: &str) -> Result<Vec<u8>, Error> {
        let request = Request { credential: self.credential.as_ref(), ..Request::default() };
        Ok(self.guard.send(url, request).await?.bytes(MAX_MESSAGE_BYTES).await?)
    }

    pub fn check(&self, url: &str) -> Result<(), metacore_http::Refused> {
        self.guard.check(url).map(drop)
    }

    fn echoed(&self, reply: &Reply) -> Vec<String> {
        let values = Version::ALL.into_iter().flat_map(|version| reply.headers().get_all(version.extensions_header()));
        let uris = values.filter_map(|value| value.to_str().ok()).flat_map(|list| list.split(','));
        uris.map(|uri| uri.trim().to_owned()).collect()
    }

    /// An echo is optional, and ADK on the Python SDK 1.x gives none. It marks the task from its first event on.
    fn confirm(&self, echoed: &[String], task: &Task) -> Result<(), Error> {
        let metadata = [&task.metadata].into_iter().chain(task.status.message.as_ref().map(|said| &said.metadata));
        let mut markers = metadata.flatten().filter_map(|metadata| metadata.get(ADK_EXTENSION));
        let is_marked = markers.any(|marker| marker["adk_agent_executor_v2"] == true);
        let is_confirmed = |uri: &String| echoed.contains(uri) || (uri == ADK_EXTENSION && is_marked);
        match self.extensions.iter().find(|uri| !is_confirmed(uri)) {
            Some(uri) => Err(Error::Unconfirmed { uri: uri.clone(), header: self.version.extensions_header() }),
            None => Ok(()),
        }
    }
}

async fn result<T: DeserializeOwned>(reply: Reply) -> Result<T, Error> {
    serde_json::from_value(reply.json::<Envelope>(MAX_REPLY_BYTES).await?.result()?).map_err(malformed)
}

/// A request for a stream may be answered with plain JSON, above all when it is refused.
fn events(reply: Reply) -> Events {
    if !reply.header("content-type").is_some_and(|kind| kind.to_ascii_lowercase().starts_with("text/event-stream")) {
        return stream::once(Box::pin(async { Event::read(result(reply).await?).map_err(malformed) })).boxed();
    }
    // The parser would buffer an event of any size.
    let pending = Arc::new(AtomicUsize::new(0));
    let chunks = stream::try_unfold((reply.streamed(), pending.clone()), async |(mut response, pending)| {
        let Some(chunk) = response.chunk().await.map_err(metacore_http::Error::from)? else { return Ok(None) };
        if pending.fetch_add(chunk.len(), Ordering::Relaxed) + chunk.len() > MAX_REPLY_BYTES {
            return Err(metacore_http::Error::TooLarge(MAX_REPLY_BYTES));
        }
        Ok(Some((chunk, (response, pending))))
    });
    let read = |data: String| {
        Event::read(serde_json::from_str::<Envelope>(&data).map_err(malformed)?.result()?).map_err(malformed)
    };
    let events = SseStream::from_bytes_stream(chunks).filter_map(move |item| {
        pending.store(0, Ordering::Relaxed);
        std::future::ready(match item {
            Ok(item) => item.data.filter(|data| !data.trim().is_empty()).map(read),
            Err(sse_stream::Error::Body(cause)) => {
                Some(Err(cause.downcast::<metacore_http::Error>().map_or_else(cut, |error| (*error).into())))
            }
            Err(error) => Some(Err(cut(error))),
        })
    });
    events.boxed()
}
