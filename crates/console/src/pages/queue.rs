//! The merge queues: who is in line, and the batches that were tested.

use std::time::Duration;

use maud::{Html, html};
use metacore_contracts::text;
use metacore_engine::api::{BatchOutcome, BatchView, QueueEntry};

use crate::frame::{Refresh, Shown};
use crate::parts::{Icon, ago, commit, empty, heading, number, prose, sign, task_link, task_url};
use crate::session::Visit;

const MAX_ENTRIES_SHOWN: usize = 200;
const MAX_MEMBERS_SHOWN: usize = 24;

pub async fn page(visit: Visit) -> Shown {
    let queue = visit.engine.queue(visit.caller)?;
    let (switch, label) = if queue.paused { ("resume", "Resume") } else { ("pause", "Pause") };
    let about = "Approved tasks are tested together on the target's tip. A red batch is halved to find the cause.";
    let content = html! {
        (heading("Queue", about, html! {
            form method="post" action="/queue" {
                button .button .primary[queue.paused] name="switch" value=(switch) { (label) }
            }
        }))
        @if queue.paused {
            p .banner .warn #paused { "The queue is paused. Approved tasks wait, and nothing is tested." }
        }
        div .stack #lanes {
            @for lane in queue.entries.chunk_by(|a, b| (&a.repo, &a.target) == (&b.repo, &b.target)) { (line(lane)) }
            @if queue.entries.is_empty() {
                div .card {
                    (empty(Icon::Merge, "Nothing is waiting to merge", html! {
                        "A task comes here once it is approved. " a href="/" { "See what needs you" } "."
                    }))
                }
            }
            @for lane in queue.batches.chunk_by(|a, b| (&a.repo, &a.target) == (&b.repo, &b.target)) {
                section .card .batches {
                    h2 { "Batches for " (lane[0].target) " of " (lane[0].repo) span .muted { "newest first" } }
                    ul .rows { @for tested in lane { (batch(tested)) } }
                }
            }
        }
    };
    visit.page("Queue", Refresh::Live, content).await
}

fn line(lane: &[QueueEntry]) -> Html {
    html! {
        section .card .dense {
            h2 { "In line for " (lane[0].target) " of " (lane[0].repo) span .muted { (number(lane.len() as u64)) } }
            ol .rows {
                @for entry in lane.iter().take(MAX_ENTRIES_SHOWN) {
                    li id=(entry.id) {
                        a .row href=(task_url(entry.id)) data-item {
                            span .sign .quiet { (entry.place) }
                            span .title { (entry.title) }
                            span .reason { "Waiting for " (prose(&entry.state)) }
                            span .meta { (entry.id) " · " (text::age(Duration::from_secs(entry.age_seconds))) }
                        }
                    }
                }
            }
            @if lane.len() > MAX_ENTRIES_SHOWN {
                a .more href="/tasks?state=MERGING" { (lane.len() - MAX_ENTRIES_SHOWN) " more" }
            }
        }
    }
}

fn batch(batch: &BatchView) -> Html {
    let (icon, tone, result) = match &batch.outcome {
        BatchOutcome::Testing => (Icon::Play, "busy", "being tested".to_owned()),
        BatchOutcome::Green => (Icon::Check, "good", "green".to_owned()),
        BatchOutcome::Red(gates) => (Icon::Cross, "bad", format!("red on {}", text::list(gates, 5))),
        BatchOutcome::GivenUp => (Icon::Ban, "quiet", "given up".to_owned()),
    };
    let took = batch.ended.map(|ended| ended.since(batch.began)).filter(|took| took.as_secs() > 0);
    html! {
        li .row {
            (sign(icon, tone, &result))
            span .title { (text::count(batch.tasks.len(), "change")) ", " (result) }
            span .tags { @if batch.bisecting { span .tag .busy { "bisection" } } }
            span .reason .members .(tone) {
                @for id in batch.tasks.iter().take(MAX_MEMBERS_SHOWN) { (task_link(*id)) }
                @if batch.tasks.len() > MAX_MEMBERS_SHOWN { "and " (batch.tasks.len() - MAX_MEMBERS_SHOWN) " more" }
            }
            span .meta {
                "on " (commit(batch.tip))
                @if let Some(took) = took { " · took " (text::age(took)) }
                " · " (ago(batch.began))
            }
        }
    }
}
