//! A task's entries in the log, told as a story.

use maud::{Html, html};
use metacore_contracts::messages::Handoff;
use metacore_contracts::text;
use metacore_core::dispatch::{Cause, Dispatch, Ending};
use metacore_core::view::TaskView;
use metacore_core::{Entry, Event, Record};
use metacore_engine::MAX_HISTORY;
use metacore_engine::api::Row;

use super::evidence::ruling;
use crate::parts::{Icon, Tone, ago, commit, prose};

const MAX_QUOTE_BYTES: usize = 4 << 10;

struct Moment {
    icon: Icon,
    tone: Tone,
    what: Html,
    /// Someone's own words.
    quote: String,
}

fn moment(icon: Icon, tone: Tone, what: Html) -> Moment {
    Moment { icon, tone, what, quote: String::new() }
}

impl Moment {
    fn quoting(self, words: &str) -> Self {
        Self { quote: text::clip(words.trim(), MAX_QUOTE_BYTES).into(), ..self }
    }
}

pub fn draw(task: &TaskView, rows: &[Row]) -> Html {
    let mut agent = String::from("The agent");
    let moments = rows.iter().filter_map(|row| {
        let entry: Entry = serde_json::from_str(&row.entry).ok()?;
        let Record::Task { event, .. } = &entry.record else { return None };
        if let Event::DispatchOpened { dispatch } = event {
            agent.clone_from(&dispatch.agent);
        }
        let by = entry.by.map_or("hub".into(), |role| role.to_string());
        Some((row.seq, entry.at, tell(task, event, &by, &agent)?))
    });
    html! {
        section .card #timeline {
            h2 { "Timeline" a .aside href={ "/audit?task=" (task.id) } { "In the audit log" } }
            @if rows.len() == MAX_HISTORY { p .muted .padded { "Earlier steps are left out." } }
            ol .timeline {
                @for (seq, at, Moment { icon, tone, what, quote }) in moments {
                    li id={ "e" (seq) } {
                        span .sign .(tone) { (icon) }
                        div { (what) @if !quote.is_empty() { blockquote { (quote) } } }
                        span .meta { (ago(at)) }
                    }
                }
            }
        }
    }
}

/// None for the hub's bookkeeping.
fn tell(task: &TaskView, event: &Event, by: &str, agent: &str) -> Option<Moment> {
    let plain = |icon, tone, words: &str| moment(icon, tone, html! { (words) });
    Some(match event {
        Event::Submitted { .. } => plain(Icon::Plus, "quiet", &format!("The {by} submitted the task")),
        Event::Released { .. } => plain(Icon::Play, "quiet", "The tasks before it have merged"),
        Event::DispatchOpened { dispatch } => opened(task, dispatch),
        Event::HandoffRecorded { handoff: Ok(handoff) } if *handoff != Handoff::default() => {
            let said = [&handoff.summary, &handoff.situation, &handoff.misfit].into_iter().flatten().cloned();
            let what = html! {
                strong { (agent) } " handed off"
                @if let Some(word) = handoff.decision() { " with " code { (text::clip(word, 80)) } }
            };
            moment(Icon::Letter, "quiet", what).quoting(&said.collect::<Vec<_>>().join("\n"))
        }
        Event::HandoffRecorded { handoff: Err(why) } => {
            plain(Icon::Cross, "bad", "The handoff was not valid").quoting(why)
        }
        Event::Claimed { tests, .. } => {
            let claim =
                format!("The worker sent a patch, and claims {} passed and {} failed", tests.passed, tests.failed);
            plain(Icon::Letter, "quiet", &claim)
        }
        Event::Nudged => plain(Icon::Clock, "warn", "The worker showed no sign of life, and was nudged"),
        Event::RateLimited { until } => {
            plain(Icon::Clock, "warn", &format!("The provider's rate limit holds until {until}"))
        }
        Event::GatesMeasured { commit: measured, results } if !results.is_empty() => {
            let red: Vec<_> = results.iter().filter(|result| !result.passed()).map(|result| &result.name).collect();
            if red.is_empty() {
                moment(
                    Icon::Check,
                    "good",
                    html! { (text::count(results.len(), "gate")) " passed on " (commit(*measured)) },
                )
            } else {
                moment(
                    Icon::Cross,
                    "bad",
                    html! { strong { (text::list(red, 10)) } " did not pass on " (commit(*measured)) },
                )
            }
        }
        Event::Landed { ending: Ending::Rerouted(block) } => {
            moment(Icon::Map, "busy", html! { "The task was rerouted" blockquote .mono { (block) } })
        }
        Event::Judged { judgement, .. } => {
            let (ruling, tone) = ruling(judgement);
            let what = html! {
                "Verdict of " (judgement.arbiter) ": " strong { (ruling) } ", at " (judgement.verdict.confidence)
            };
            moment(Icon::Eye, tone, what)
        }
        Event::Conflicted => plain(Icon::Alert, "warn", "It conflicts with the target's new tip"),
        Event::Approved { commit: approved, approver, waivers } => {
            let what = html! {
                "The " (approver) " approved " (commit(*approved))
                @if !waivers.is_empty() { ", waiving " strong { (text::list(waivers.iter().map(|it| &it.gate), 10)) } }
            };
            moment(Icon::Check, "good", what).quoting(waivers.first().map_or("", |waiver| &waiver.reason))
        }
        Event::Merged { commit: merged } => {
            moment(Icon::Merge, "good", html! { "Merged into " (task.target) " as " (commit(*merged)) })
        }
        Event::Held { hold } => {
            moment(Icon::Alert, "warn", html! { strong { "Held: " (hold.kind) ". " } (prose(&hold.cause)) })
        }
        Event::Retried => plain(Icon::Return, "busy", &format!("The {by} retried it")),
        Event::Unblocked => plain(Icon::Play, "quiet", "Nothing is in its way any more"),
        Event::Cancelled { reason } => plain(Icon::Ban, "quiet", "Cancelled").quoting(reason),
        Event::Failed { reason } => plain(Icon::Cross, "bad", "The worker gave up").quoting(reason),
        Event::Labelled { label } => plain(
            Icon::Flag,
            "quiet",
            &format!("The approval was labelled {}", if label.good { "right" } else { "wrong" }),
        ),
        _ => return None,
    })
}

fn opened(task: &TaskView, dispatch: &Dispatch) -> Moment {
    let because = task.path.iter().find(|step| step.dispatch == dispatch.id).and_then(|step| step.because.as_ref());
    let what = html! {
        strong { (dispatch.agent) } " got dispatch " (dispatch.id)
        @if dispatch.seat.node().is_some() { " at " code { (dispatch.seat.key()) } }
        @if let Some(because) = because { ", because " (because) }
    };
    let instructions = match &dispatch.cause {
        Cause::Instructed { instructions, .. } | Cause::Verdict { instructions, .. } => instructions,
        _ => "",
    };
    moment(if because.is_some() { Icon::Return } else { Icon::Play }, "busy", what).quoting(instructions)
}
