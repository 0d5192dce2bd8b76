//! The one stream that a page listens to. It says when to fetch the page again, and carries a transcript's new lines.

use std::time::Duration;

use axum::response::sse::Event;
use futures_util::{StreamExt, stream};
use metacore_contracts::{TaskId, text};
use metacore_engine::api::LogQuery;
use serde::Deserialize;
use serde_json::json;

use crate::frame::Shown;
use crate::session::Visit;

/// Changes that come closer together than this are told as one.
const PACE: Duration = Duration::from_millis(25);
const TRANSCRIPT_POLL: Duration = Duration::from_millis(100);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Following {
    task: Option<TaskId>,
    cursor: u64,
}

pub async fn stream(visit: Visit) -> Shown {
    let (Following { task, cursor }, engine, caller) = (visit.query()?, visit.engine.clone(), visit.caller);
    let changes = engine.stirrings(caller)?.enumerate().then(async |(number, ())| {
        if number > 0 {
            tokio::time::sleep(PACE).await;
        }
        Event::default().event("change").data(crate::assets::VERSION.short())
    });
    let lines = stream::unfold((engine.clone(), cursor), move |(engine, cursor)| async move {
        for pause in std::iter::once(PACE).chain(std::iter::repeat(TRANSCRIPT_POLL)) {
            tokio::time::sleep(pause).await;
            let page = engine.logs(caller, task?, LogQuery { cursor, gates: false }).await.ok()?;
            if page.cursor != cursor {
                let lines =
                    page.lines.iter().map(|line| json!({"kind": line.kind, "text": text::printable(&line.text)}));
                let news = json!({"cursor": page.cursor, "lines": lines.collect::<Vec<_>>()});
                return Some((Event::default().event("lines").data(news.to_string()), (engine, page.cursor)));
            }
        }
        None
    });
    let events = stream::select(changes, lines)
        .take_while(move |_| std::future::ready(visit.is_still_signed_in()))
        .take_until(async move { engine.stopping().await });
    Ok(metacore_server::event_stream(events.map(Ok)))
}
