//! What a task's agents said and did, and what its gates printed.

use axum::extract::Path;
use maud::{Html, html};
use metacore_contracts::TaskId;
use metacore_engine::Error;
use metacore_engine::api::{Line, LogPage, LogQuery};

use crate::frame::{Refresh, Shown};
use crate::parts::{Icon, empty, heading, task_url};
use crate::session::Visit;

const TAIL_BYTES: u64 = 64 << 10;

/// A screenful from the query's cursor on, and whether more follows. Among several nodes each of the engine's pages
/// has only a moment's lines.
async fn read(visit: &Visit, id: TaskId, query: LogQuery) -> Result<(LogPage, bool), Error> {
    let mut read = LogPage { lines: Vec::new(), cursor: query.cursor, settled: false };
    loop {
        let next = visit.engine.logs(visit.caller, id, LogQuery { cursor: read.cursor, ..query }).await?;
        let goes_on = next.cursor > read.cursor;
        if !goes_on || read.cursor - query.cursor > TAIL_BYTES {
            return Ok((read, goes_on));
        }
        read.lines.extend(next.lines);
        read.cursor = next.cursor;
    }
}

/// The end of the transcript. The script adds what follows its cursor.
pub async fn tail(visit: &Visit, id: TaskId) -> Result<Html, Error> {
    let cursor = visit.engine.transcript_end(visit.caller, id).await?.saturating_sub(TAIL_BYTES);
    let (page, _) = read(visit, id, LogQuery { cursor, gates: false }).await?;
    Ok(html! {
        section .card #transcript {
            h2 { "Transcript" a .aside href={ (task_url(id)) "/log" } { "From the start" } }
            div .lines #lines tabindex="0" role="log" aria-live="off" aria-label="Transcript" data-task=(id)
                data-cursor=(page.cursor) {
                (lines(&page.lines))
            }
        }
    })
}

fn lines(lines: &[Line]) -> Html {
    html! { @for line in lines { div data-kind=[serde_json::json!(line.kind).as_str()] { (line.text) } } }
}

pub async fn page(visit: Visit, Path(id): Path<String>) -> Shown {
    let (id, LogQuery { cursor, gates }) = (super::task_id(&id)?, visit.query()?);
    let (page, goes_on) = read(&visit, id, LogQuery { cursor, gates }).await?;
    let title = format!("{} of {id}", if gates { "Gate output" } else { "Transcript" });
    let content = html! {
        (heading(&title, "Oldest first.", html! { a .button href=(task_url(id)) { "Back to the task" } }))
        div .card {
            @if page.lines.is_empty() {
                (empty(Icon::List, "No output", html! { "Whatever is printed for this task appears here." }))
            } @else {
                div .lines { (lines(&page.lines)) }
            }
        }
        @if goes_on {
            nav .pager aria-label="Pages" {
                a .button href={ (task_url(id)) "/log?gates=" (gates) "&cursor=" (page.cursor) } rel="next" { "Later" }
            }
        }
    };
    visit.page(&title, Refresh::Slowly, content).await
}
