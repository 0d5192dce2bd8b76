//! The small pieces that pages share.

use std::time::SystemTime;

use maud::{Html, ToHtml, html};
use metacore_contracts::evidence::Outcome;
use metacore_contracts::{CommitId, TaskId, Timestamp, text};
use metacore_core::State;
use metacore_core::view::TaskView;
use metacore_engine::Error;

pub use crate::icon::Icon;

pub fn task_url(id: TaskId) -> String {
    format!("/tasks/{id}")
}

/// `path` with a query of those `pairs` that have a value.
pub fn link<V: AsRef<str>>(path: &str, pairs: impl IntoIterator<Item = (&'static str, V)>) -> String {
    let pairs = pairs.into_iter().filter(|(_, value)| !value.as_ref().is_empty());
    let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
}

pub fn task_link(id: TaskId) -> Html {
    html! { a .id href=(task_url(id)) { (id) } }
}

pub fn commit(id: CommitId) -> Html {
    html! { code title=(id) { (id.short()) } }
}

/// One of the hub's own messages, in which backticks mark names and commands.
pub fn prose(message: &str) -> Html {
    html! {
        @for (number, part) in message.split('`').enumerate() {
            @if number % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

pub fn sentence(message: &str) -> String {
    let (first, rest) = message.split_at(message.ceil_char_boundary(1));
    format!("{}{}.", first.to_uppercase(), rest.trim_end_matches('.'))
}

/// An error that spoils one part of a page.
pub fn trouble(error: &Error) -> Html {
    html! { p .banner .bad { (prose(&sentence(&error.in_full()))) } }
}

pub fn ago(at: Timestamp) -> Html {
    let age = Timestamp::from(SystemTime::now()).since(at);
    html! { time datetime=(at) title=(at) { @if age.as_secs() < 60 { "just now" } @else { (text::age(age)) " ago" } } }
}

pub fn dollars(amount: f64) -> String {
    format!("${amount:.2}")
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// With a comma between thousands.
pub fn number(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", number(count / 1000), count % 1000) }
}

pub fn heading(title: &str, about: &str, tools: Html) -> Html {
    html! { div .heading { div { h1 { (title) } p .muted { (prose(about)) } } (tools) } }
}

/// What a page says when it has nothing to show: why, and what to do next.
pub fn empty(icon: Icon, title: &str, next: Html) -> Html {
    html! { div .empty { (icon) h2 { (title) } p { (next) } } }
}

pub fn figure(name: &str, value: impl ToHtml) -> Html {
    html! { div { dt { (name) } dd { (value) } } }
}

/// Links to the pages on either side of this one.
pub fn pager(newest: Option<String>, older: Option<String>) -> Html {
    html! {
        @if newest.is_some() || older.is_some() {
            nav .pager aria-label="Pages" {
                @if let Some(newest) = newest { a .button href=(newest) { "Newest" } }
                @if let Some(older) = older { a .button href=(older) rel="next" { "Older" } }
            }
        }
    }
}

/// The style sheet's name for a meaning.
pub type Tone = &'static str;

/// A state's name for people, its icon and its tone.
pub fn look(state: State) -> (&'static str, Icon, Tone) {
    match state {
        State::Dispatched => ("Waiting", Icon::Clock, "quiet"),
        State::InProgress => ("Running", Icon::Play, "busy"),
        State::ArbiterValidating => ("In review", Icon::Eye, "busy"),
        State::HumanRequired => ("Needs you", Icon::Alert, "warn"),
        State::Merging => ("Queued", Icon::List, "busy"),
        State::Merged => ("Merged", Icon::Merge, "good"),
        State::Failed => ("Failed", Icon::Cross, "bad"),
        State::Cancelled => ("Cancelled", Icon::Ban, "quiet"),
    }
}

pub fn outcome_look(outcome: Outcome) -> (Icon, Tone) {
    match outcome {
        Outcome::Pass => (Icon::Check, "good"),
        Outcome::Fail => (Icon::Cross, "bad"),
        Outcome::Error => (Icon::Alert, "warn"),
    }
}

/// An icon that says `label` to a screen reader.
pub fn sign(icon: Icon, tone: Tone, label: impl ToHtml) -> Html {
    html! { span .sign .(tone) role="img" aria-label=(label) title=(label) { (icon) } }
}

/// Where a task stands, in a line.
pub fn standing(task: &TaskView) -> Html {
    const MAX_BYTES: usize = 400;
    let words = task.hold.as_ref().map_or_else(|| sentence(&task.doing()), |hold| hold.cause.clone());
    prose(&text::clip(&words, MAX_BYTES))
}

pub fn task_rows<'a>(tasks: impl IntoIterator<Item = &'a TaskView>) -> Html {
    html! {
        ul .rows {
            @for task in tasks {
                @let (name, icon, tone) = look(task.state);
                li id=(task.id) {
                    a .row href=(task_url(task.id)) data-item {
                        (sign(icon, tone, name))
                        span .title { (task.title) }
                        span .tags { @if let Some(hold) = &task.hold { span .tag .warn { (hold.kind) } } }
                        span .reason { (standing(task)) }
                        span .meta {
                            span .repo { (task.repo) " · " } (task.id) span .age { " · " (ago(task.updated)) }
                        }
                    }
                }
            }
        }
    }
}

pub fn field(name: &str, help: &str, control: Html) -> Html {
    html! { label .field { span { (name) } (control) @if !help.is_empty() { small { (prose(help)) } } } }
}
