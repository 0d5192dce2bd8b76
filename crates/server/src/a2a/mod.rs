//! The hub as an A2A agent: JSON-RPC in versions 1.0 and 0.3, with an orchestrator's rights.

mod card;
mod list;
mod send;
mod tasks;

use std::fmt::Display;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, Uri, header};
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use metacore_a2a::{CARD_PATH, Code, Event, Method, OLDER_CARD_PATH, Version};
use metacore_contracts::messages::MAX_MESSAGE_BYTES;
use metacore_contracts::{schema, text};
use metacore_core::{Action, Caller, Fault};
use metacore_engine::{Engine, Error};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::extract::{Json, Posted, Reply};

const PATH: &str = "/a2a";
/// An operator's token has no more rights here: whatever is at the other end may be a model.
const CALLER: Caller = Caller::Orchestrator;

pub fn routes() -> Router<Engine> {
    let card = get(async |State(engine): State<Engine>, headers: HeaderMap| {
        card::reply(&engine.url_for(headers.get(header::HOST).and_then(|host| host.to_str().ok())))
    });
    Router::new().route(CARD_PATH, card.clone()).route(OLDER_CARD_PATH, card).route(PATH, post(answer))
}

struct Refusal(Code, String);

type Outcome<T> = Result<T, Refusal>;

impl Refusal {
    fn new(code: Code, message: impl Display) -> Self {
        Self(code, message.to_string())
    }

    /// `too_late` is the code for what the task's state does not allow.
    fn of(error: &Error, too_late: Code) -> Self {
        let code = match error.fault {
            Fault::Invalid | Fault::TooLarge => Code::InvalidParams,
            Fault::NotFound => Code::TaskNotFound,
            Fault::Conflict => too_late,
            Fault::Forbidden | Fault::Unauthenticated => Code::UnsupportedOperation,
            Fault::Unavailable => Code::Internal,
        };
        Self(code, error.in_full())
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::of(&error, Code::UnsupportedOperation)
    }
}

enum Answer {
    Result(Value),
    Stream(BoxStream<'static, Event>, Version),
}

/// One request, in the version that it was made in.
struct Call {
    engine: Engine,
    version: Version,
}

/// A token's faults are HTTP's to report, and all others JSON-RPC's.
async fn answer(headers: HeaderMap, uri: Uri, Posted { engine, sender, body, .. }: Posted) -> Reply<Response> {
    sender?.may(Action::Drive)?;
    let mut id = Value::Null;
    let outcome = async {
        if body.len() > MAX_MESSAGE_BYTES {
            let too_large = format!("the request is larger than {} MiB", MAX_MESSAGE_BYTES >> 20);
            return Err(Refusal(Code::InvalidRequest, too_large));
        }
        let request = schema::parse(&body).map_err(|errors| Refusal(Code::Parse, errors.join("; ")))?;
        id = Some(&request["id"]).filter(|id| id.is_string() || id.is_number()).cloned().unwrap_or_default();
        let (method, version) = method(&request, asked_version(&headers, &uri))?;
        Call { engine, version }.serve(method, request.get("params").unwrap_or(&json!({}))).await
    };
    let outcome = outcome.await;
    let envelope = move |key: &str, value: Value| json!({"jsonrpc": "2.0", "id": id, key: value});
    Ok(match outcome {
        Err(Refusal(code, message)) => Json(envelope("error", code.json(message))).into_response(),
        Ok(Answer::Result(result)) => Json(envelope("result", result)).into_response(),
        Ok(Answer::Stream(events, version)) => {
            let item =
                move |event: Event| sse::Event::default().data(envelope("result", event.json(version)).to_string());
            Sse::new(events.map(item).map(Ok::<_, Error>)).keep_alive(KeepAlive::default()).into_response()
        }
    })
}

fn asked_version<'a>(headers: &'a HeaderMap, uri: &'a Uri) -> &'a str {
    let in_header = headers.get(Version::HEADER).map(|value| value.to_str().unwrap_or("?"));
    let pairs = uri.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
    let in_query = pairs.filter(|(name, _)| name.eq_ignore_ascii_case(Version::HEADER)).map(|(_, value)| value);
    in_header.into_iter().chain(in_query).find(|asked| !asked.is_empty()).unwrap_or(Version::V0_3.name())
}

fn method(request: &Value, asked: &str) -> Outcome<(Method, Version)> {
    let name = request["method"].as_str().filter(|_| request["jsonrpc"] == "2.0");
    let name =
        name.ok_or_else(|| Refusal::new(Code::InvalidRequest, "send one JSON-RPC 2.0 request with a `method`"))?;
    let unknown = || Refusal(Code::MethodNotFound, format!("there is no method `{}`", text::clip(name, 80)));
    let (method, version) = Method::read(name).ok_or_else(unknown)?;
    if Version::read(asked) == Some(version) {
        return Ok((method, version));
    }
    let (asked, own) = (text::clip(asked, 20), version.name());
    let advice = format!("`{name}` is not a method of version {asked}; send `{}: {own}`", Version::HEADER);
    Err(Refusal(Code::VersionNotSupported, advice))
}

fn read<T: DeserializeOwned>(params: &Value) -> Outcome<T> {
    T::deserialize(params).map_err(|error| Refusal(Code::InvalidParams, format!("`params`: {error}")))
}

fn no_push() -> Refusal {
    Refusal::new(Code::PushNotSupported, "the hub sends no push notifications; subscribe to the task")
}

impl Call {
    async fn serve(self, method: Method, params: &Value) -> Outcome<Answer> {
        Ok(match method {
            Method::Send => Answer::Result(self.send(read(params)?).await?),
            Method::Stream => Answer::Stream(self.send_and_stream(read(params)?).await?, self.version),
            Method::Get => Answer::Result(self.get(&read(params)?)?),
            Method::List => Answer::Result(self.list(read(params)?).await?),
            Method::Cancel => Answer::Result(self.cancel(&read(params)?).await?),
            Method::Subscribe => Answer::Stream(self.subscribe(&read(params)?)?, self.version),
            Method::Push => return Err(no_push()),
            Method::ExtendedCard => {
                let code = self.version.pick(Code::UnsupportedOperation, Code::NoExtendedCard);
                return Err(Refusal::new(code, "the hub has only its public card"));
            }
        })
    }
}
