//! The log, newest first, and its verification.

use maud::{Html, html};
use metacore_contracts::text::{self, count};
use metacore_contracts::{TaskId, Timestamp};
use metacore_engine::api::{AuditQuery, AuditReport, Row};
use serde::Deserialize;
use serde_json::Value;

use crate::frame::{Refresh, Shown};
use crate::parts::{Icon, ago, empty, heading, number, pager, prose, sentence, task_link};
use crate::session::Visit;

const PAGE: u64 = 50;
const MAX_ENTRY_BYTES: usize = 8 << 10;
const MAX_PROBLEMS_SHOWN: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Asked {
    before: Option<u64>,
    task: Option<TaskId>,
    verify: bool,
}

pub async fn page(visit: Visit) -> Shown {
    let (Asked { before, task, verify }, engine, caller) = (visit.query()?, &visit.engine, visit.caller);
    let report = if verify { Some(engine.verify(caller, AuditQuery::default()).await?) } else { None };
    let rows = match task {
        Some(task) => engine.history(caller, task).await?,
        None => engine.entries_before(caller, before.unwrap_or(u64::MAX), PAGE).await?,
    };
    let older = rows.first().filter(|oldest| task.is_none() && oldest.seq > 1);
    let title = task.map_or("Audit log".into(), |task| format!("Audit log of {task}"));
    let content = html! {
        (heading(&title, "Each entry's hash covers all before it. `metacore audit export` gives the whole log.", html! {
            a .button href="/audit?verify=true" { (Icon::Shield) "Verify" }
        }))
        @if let Some(report) = &report { (verdict(report)) }
        div .card .log #entries {
            @if rows.is_empty() {
                (empty(Icon::Shield, "No entries", html! {
                    a href="/tasks/new" { "Start a task" } ", and each of its steps is recorded here."
                }))
            }
            @for row in rows.iter().rev() { (entry(row)) }
        }
        (pager(
            (before.is_some() || task.is_some()).then(|| "/audit".into()),
            older.map(|oldest| format!("/audit?before={}", oldest.seq)),
        ))
    };
    // A verification reads the whole log, so it is not repeated at each change.
    visit.page(&title, if verify { Refresh::Never } else { Refresh::Live }, content).await
}

fn verdict(report: &AuditReport) -> Html {
    let is_sound = report.problems.is_empty();
    html! {
        div .banner .good[is_sound] .bad[!is_sound] #verified {
            @if is_sound {
                strong { "The log verifies. " }
                (number(report.entries)) " entries form one chain, which agrees with "
                (count(report.checkpoints, "signed checkpoint"))
                " and " (count(report.trailers, "commit")) " on the targets. "
                @if report.replayed {
                    "Replaying it gives the stored state."
                } @else {
                    (prose("`metacore audit verify --replay` also compares it with the stored state."))
                }
            } @else {
                strong { "The log does not verify." }
                ul {
                    @for problem in report.problems.iter().take(MAX_PROBLEMS_SHOWN) {
                        li { (prose(&sentence(problem))) }
                    }
                }
            }
            @for target in &report.unchecked { p { "Not checked: " (prose(target)) } }
        }
    }
}

/// Read as plain JSON, so that an entry that was tampered with is shown too.
fn entry(row: &Row) -> Html {
    let json: Value = serde_json::from_str(&row.entry).unwrap_or_else(|_| row.entry.as_str().into());
    let task = json["task"].as_str().and_then(|id| id.parse::<TaskId>().ok());
    html! {
        details .entry id={ "e" (row.seq) } {
            summary data-item {
                span .seq { (row.seq) }
                span .title { (json["event"]["type"].as_str().unwrap_or("unreadable").replace('_', " ")) }
                span .id { @if let Some(task) = task { (task) } }
                span .muted .wide { (json["by"].as_str().unwrap_or("hub")) }
                span .muted .mono .wide { (text::clip(&row.hash, 12)) }
                span .meta { @if let Some(at) = json["at"].as_u64() { (ago(Timestamp(at))) } }
            }
            div .padded {
                pre { (text::clip(&format!("{json:#}"), MAX_ENTRY_BYTES)) }
                p .muted { @if let Some(task) = task { "Task " (task_link(task)) " · " } "Hash " code { (row.hash) } }
            }
        }
    }
}
