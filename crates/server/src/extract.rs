//! Reading requests and writing replies, so that every failure has the engine's one shape.

use std::fmt::Display;
use std::str::FromStr;

use axum::body::Body;
use axum::extract::{FromRequest, FromRequestParts, Path, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use metacore_contracts::messages::MAX_MESSAGE_BYTES;
use metacore_core::{Action, Caller, Fault};
use metacore_engine::{Engine, Error};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// With this header an operator's token has an orchestrator's rights alone.
pub const ACT_AS_ORCHESTRATOR: &str = "metacore-as-orchestrator";

/// Past the limit a body is read and dropped up to this size, so that its sender hears the refusal.
const MAX_DRAINED_BYTES: usize = 16 * MAX_MESSAGE_BYTES;
/// How much is kept of a body that came with no valid token.
const MAX_STRANGER_BYTES: usize = 4 << 10;

pub type Reply<T> = Result<T, Refused>;

pub struct Refused(pub Error);

impl<E: Into<Error>> From<E> for Refused {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

pub fn status_of(fault: Fault) -> StatusCode {
    match fault {
        Fault::Invalid => StatusCode::BAD_REQUEST,
        Fault::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Fault::Unauthenticated => StatusCode::UNAUTHORIZED,
        Fault::Forbidden => StatusCode::FORBIDDEN,
        Fault::NotFound => StatusCode::NOT_FOUND,
        Fault::Conflict => StatusCode::CONFLICT,
        Fault::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let status = status_of(self.0.fault);
        let challenge = (status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (status, challenge, Json(self.0)).into_response()
    }
}

pub struct Json<T>(pub T);

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        let body = serde_json::to_vec(&self.0).expect("replies are plain data");
        ([(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))], body).into_response()
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Json<T> {
    type Rejection = Refused;

    async fn from_request(request: Request, _: &S) -> Reply<Self> {
        let body = read(request.into_body(), MAX_MESSAGE_BYTES).await?;
        serde_json::from_slice(&body).map(Self).map_err(|error| Error::invalid(format!("the body: {error}")).into())
    }
}

/// At most one byte more than `keep`, which tells the reader that there was more.
pub async fn read(body: Body, keep: usize) -> Reply<Vec<u8>> {
    let (mut chunks, mut bytes, mut seen) = (body.into_data_stream(), Vec::new(), 0);
    while seen < MAX_DRAINED_BYTES
        && let Some(chunk) = chunks.next().await
    {
        let chunk = chunk.map_err(|error| Error::invalid(format!("the body was cut short: {error}")))?;
        seen += chunk.len();
        bytes.extend_from_slice(&chunk[..chunk.len().min(keep + 1 - bytes.len())]);
    }
    Ok(bytes)
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

fn authenticate(headers: &HeaderMap, engine: &Engine) -> Result<Caller, Error> {
    Ok(match engine.authenticate(bearer(headers))? {
        Caller::Operator if headers.contains_key(ACT_AS_ORCHESTRATOR) => Caller::Orchestrator,
        caller => caller,
    })
}

pub async fn require_role(
    State((engine, action)): State<(Engine, Action)>,
    request: Request,
    next: Next,
) -> Reply<Response> {
    authenticate(request.headers(), &engine)?.may(action)?;
    Ok(next.run(request).await)
}

/// The engine, and who is calling it. The engine checks what the caller may do.
pub struct Call(pub Engine, pub Caller);

impl FromRequestParts<Engine> for Call {
    type Rejection = Refused;

    async fn from_request_parts(parts: &mut Parts, engine: &Engine) -> Reply<Self> {
        Ok(Self(engine.clone(), authenticate(&parts.headers, engine)?))
    }
}

/// Input for the engine's one door. Even a stranger's goes through it, to be dead-lettered.
pub struct Posted {
    pub engine: Engine,
    pub sender: Result<Caller, Error>,
    pub body: Vec<u8>,
    pub idempotency_key: Option<String>,
}

impl FromRequest<Engine> for Posted {
    type Rejection = Refused;

    async fn from_request(request: Request, engine: &Engine) -> Reply<Self> {
        let (parts, body) = request.into_parts();
        let sender = authenticate(&parts.headers, engine);
        let key = parts.headers.get("idempotency-key").map(|key| String::from_utf8_lossy(key.as_bytes()).into_owned());
        let body = read(body, if sender.is_ok() { MAX_MESSAGE_BYTES } else { MAX_STRANGER_BYTES }).await?;
        Ok(Self { engine: engine.clone(), sender, body, idempotency_key: key })
    }
}

/// The `{id}` of a route. Its fault is told only to a caller who has a token.
pub struct Id<T>(pub Result<T, Error>);

impl<T: FromStr<Err: Display>, S: Send + Sync> FromRequestParts<S> for Id<T> {
    type Rejection = !;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, !> {
        let text = Path::<String>::from_request_parts(parts, state).await.map_err(Error::invalid);
        Ok(Self(text.and_then(|Path(text)| text.parse().map_err(|bad| Error::new(Fault::NotFound, bad)))))
    }
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Refused;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Reply<Self> {
        let query = axum::extract::Query::try_from_uri(&parts.uri).map_err(Error::invalid)?;
        Ok(Self(query.0))
    }
}
