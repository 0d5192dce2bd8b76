//! Refused input, with its cause.

use maud::{Html, html};
use metacore_contracts::text;
use metacore_engine::api::DeadLetter;
use serde::Deserialize;

use crate::frame::{Refresh, Shown};
use crate::parts::{Icon, ago, empty, heading, pager, prose, sentence, sign};
use crate::session::Visit;

const PAGE: usize = 25;
const MAX_TAG_BYTES: usize = 16;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Paging {
    skip: usize,
}

pub async fn page(visit: Visit) -> Shown {
    let (Paging { skip }, letters) = (visit.query()?, visit.engine.dead_letters(visit.caller).await?);
    let next = skip.saturating_add(PAGE);
    let content = html! {
        (heading(
            "Dead letters",
            "Input that was refused and changed nothing, newest first. A replay sends it again as its own sender.",
            html! {},
        ))
        div .card #letters {
            @if letters.is_empty() {
                (empty(Icon::Letter, "Nothing was refused", html! {
                    "A bad, late or unauthorised message would be kept here. " code { "metacore schema" }
                    " lists what the hub takes."
                }))
            }
            @for refused in letters.iter().rev().skip(skip).take(PAGE) { (letter(refused)) }
        }
        (pager((skip > 0).then(|| "/dlq".into()), (letters.len() > next).then(|| format!("/dlq?skip={next}"))))
    };
    visit.page("Dead letters", Refresh::Live, content).await
}

fn letter(letter: &DeadLetter) -> Html {
    html! {
        details .entry id=(letter.id) {
            summary .row data-item {
                (sign(Icon::Letter, "bad", "Refused"))
                span .title {
                    (sentence(&letter.to.to_string()).trim_end_matches('.')) " from "
                    @if let Some(role) = letter.from { "the " (role) } @else { "a stranger" }
                }
                span .tags {
                    @for word in ["type", "task_id"].into_iter().filter_map(|field| letter.event[field].as_str()) {
                        span .tag .quiet { (text::clip(word, MAX_TAG_BYTES)) } " "
                    }
                }
                span .reason { (prose(&letter.errors.join("; "))) }
                span .meta { (letter.id) " · " (ago(letter.at)) }
            }
            div .padded {
                pre { @if let Some(raw) = letter.event.as_str() { (raw) } @else { (format!("{:#}", letter.event)) } }
                @if let Some(obstacle) = letter.obstacle() {
                    p .muted { "It cannot be replayed: " (obstacle) "." }
                } @else {
                    form method="post" action="/dlq" {
                        p .refusal role="alert" data-keep {}
                        button .button name="letter" value=(letter.id) { "Replay" }
                    }
                }
            }
        }
    }
}
