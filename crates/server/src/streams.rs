//! The replies that come piece by piece.

use axum::body::Body;
use axum::http::{HeaderMap, header};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use metacore_contracts::TaskId;
use metacore_engine::Error;
use metacore_engine::api::Row;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::extract::{Call, Json, Query, Reply, bearer};

pub const JSON_LINES: &str = "application/jsonl";
pub const EVENT_STREAM: &str = "text/event-stream";

const LINES_PER_WRITE: usize = 256;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct After {
    /// Start after this entry. `Last-Event-ID` wins over it.
    after: u64,
}

fn lines(items: Vec<impl Serialize>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for item in items {
        serde_json::to_writer(&mut bytes, &item).expect("replies are plain data");
        bytes.push(b'\n');
    }
    bytes
}

/// Server-sent events, which no proxy should hold back or take for a dead connection.
pub fn event_stream(events: impl Stream<Item = Result<Event, Error>> + Send + 'static) -> Response {
    ([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default())).into_response()
}

pub async fn feed(Call(engine, caller): Call, headers: HeaderMap, Query(query): Query<After>) -> Reply<Response> {
    let after = match headers.get("last-event-id").filter(|id| !id.is_empty()) {
        Some(id) => id.to_str().ok().and_then(|id| id.parse().ok()),
        None => Some(query.after),
    };
    let after = after.ok_or_else(|| Error::invalid("Last-Event-ID is not an entry's number"))?;
    engine.require_entry(after).await?;
    let pages = engine.rows(caller, after, true)?;
    // A feed can outlive the token that opened it.
    let pages = pages.take_while(move |_| std::future::ready(engine.authenticate(bearer(&headers)).is_ok()));
    let event = |row: Row| {
        Ok::<_, Error>(
            Event::default().id(row.seq.to_string()).data(serde_json::to_string(&row).map_err(Error::invalid)?),
        )
    };
    Ok(event_stream(pages.map_ok(move |rows| stream::iter(rows).map(event)).try_flatten()))
}

pub async fn export(Call(engine, caller): Call) -> Reply<Response> {
    let body = Body::from_stream(engine.rows(caller, 0, false)?.map_ok(lines));
    Ok(([(header::CONTENT_TYPE, JSON_LINES)], body).into_response())
}

pub async fn watch(Call(engine, caller): Call, Json(tasks): Json<Vec<TaskId>>) -> Reply<Response> {
    let views = engine.watch(caller, &tasks)?.ready_chunks(LINES_PER_WRITE);
    let body = Body::from_stream(views.map(|views| Ok::<_, !>(lines(views))));
    Ok(([(header::CONTENT_TYPE, JSON_LINES)], body).into_response())
}
