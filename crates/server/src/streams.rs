//! The replies that come piece by piece.

use std::convert::Infallible;

use axum::body::Body;
use axum::http::{HeaderMap, header};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, TryStreamExt, stream};
use metacore_contracts::TaskId;
use metacore_engine::Error;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::extract::{Call, Json, Query, Reply};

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

pub async fn feed(Call(engine, caller): Call, headers: HeaderMap, Query(query): Query<After>) -> Reply<Response> {
    let resumed = headers.get("last-event-id").map(|id| id.to_str().ok().and_then(|id| id.trim().parse().ok()));
    let after =
        resumed.unwrap_or(Some(query.after)).ok_or_else(|| Error::invalid("Last-Event-ID is not an entry's number"))?;
    let events = engine.rows(caller, after, true)?.map_ok(|rows| {
        let event = |row| serde_json::to_string(&row).map_err(Error::invalid);
        stream::iter(
            rows.into_iter().map(move |row| Ok::<_, Error>(Event::default().id(row.seq.to_string()).data(event(row)?))),
        )
    });
    Ok(Sse::new(events.try_flatten()).keep_alive(KeepAlive::default()).into_response())
}

pub async fn export(Call(engine, caller): Call) -> Reply<Response> {
    let body = Body::from_stream(engine.rows(caller, 0, false)?.map_ok(lines));
    Ok(([(header::CONTENT_TYPE, JSON_LINES)], body).into_response())
}

pub async fn watch(Call(engine, caller): Call, Json(tasks): Json<Vec<TaskId>>) -> Reply<Response> {
    let views = engine.watch(caller, &tasks)?.ready_chunks(LINES_PER_WRITE);
    let body = Body::from_stream(views.map(|views| Ok::<_, Infallible>(lines(views))));
    Ok(([(header::CONTENT_TYPE, JSON_LINES)], body).into_response())
}
