//! One task: all that is needed to judge it, and the ways to move it on.

mod decide;
mod evidence;
mod timeline;
pub mod transcript;

use axum::extract::Path;
use maud::{Html, ToHtml, html};
use metacore_contracts::{TaskId, text};
use metacore_core::view::{Move, TaskView};
use metacore_core::{Fault, Rulebook};
use metacore_engine::{Error, MAX_HELD_SHOWN};
use serde::Deserialize;

use crate::draw::{diff, graph};
use crate::frame::{Refresh, Shown};
use crate::parts::{self, ago, commit, dollars, look, number, prose, standing, task_link, task_url, trouble};
use crate::session::Visit;

const MAX_REQUEST_BYTES: usize = 256 << 10;
const MAX_SCOPE_SHOWN: usize = 20;
const PARTS: [(&str, &str); 4] =
    [("main", "Overview"), ("changes", "Changes"), ("timeline", "Timeline"), ("transcript", "Transcript")];

/// What a page that asks for itself again has on the screen.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Screen {
    /// The commit whose diff it shows, or `none`.
    shown: Option<String>,
    /// It has offered to approve that commit, so a person may have read it.
    offered: bool,
}

fn task_id(text: &str) -> Result<TaskId, Error> {
    text.parse().map_err(|bad| Error::new(Fault::NotFound, bad))
}

pub async fn page(visit: Visit, Path(id): Path<String>) -> Shown {
    let (id, screen, engine, caller) = (task_id(&id)?, visit.query::<Screen>()?, &visit.engine, visit.caller);
    let (task, rulebook) = engine.show_with_rules(caller, id)?;
    let current = task.commit.map_or("none".into(), |commit| commit.to_string());
    let has_the_diff = screen.shown.as_ref() == Some(&current);
    // A newer commit must not slip under the button of someone who has read the older one.
    let is_stale = screen.offered && !has_the_diff;
    let shown = screen.shown.as_ref().filter(|_| is_stale).unwrap_or(&current);
    let offered = screen.offered || task.moves.contains(&Move::Approve);
    let refresh = parts::link(&task_url(id), [("shown", shown), ("offered", &offered.to_string())]);

    let next = next_after(id, &engine.held(caller, MAX_HELD_SHOWN).await?.tasks);
    let content = html! {
        (head(&task, next, is_stale))
        @if is_stale {
            p .banner .warn #stale role="alert" {
                strong { "The work has changed since you opened this page. " }
                "What you see below is the earlier commit. " a href=(task_url(id)) { "Show the new one" }
            }
            div #work data-keep {}
        } @else {
            (banner(&task))
            div .work #work {
                div .stack .first { (request(&task)) (evidence::gates(&task)) }
                aside .stack aria-label="About the task" {
                    (evidence::verdict(&task, &rulebook)) (maps(&task, &rulebook)) (facts(&task))
                }
                div .stack .then {
                    @if has_the_diff { section #changes data-keep {} } @else { (changes(&visit, &task).await) }
                    (timeline::draw(&task, &engine.history(caller, id).await?))
                    @if screen.shown.is_some() {
                        section #transcript data-keep {}
                    } @else {
                        (transcript::tail(&visit, id).await?)
                    }
                }
            }
            (decide::dialogs(&task))
        }
    };
    visit.page(&format!("{id} {}", task.title), Refresh::From(refresh), content).await
}

/// The held task that follows `id` in the inbox, or else the first.
fn next_after(id: TaskId, held: &[TaskView]) -> Option<TaskId> {
    let ids = || held.iter().map(|task| task.id);
    ids().skip_while(|held| *held != id).chain(ids()).find(|held| *held != id)
}

fn head(task: &TaskView, next: Option<TaskId>, is_stale: bool) -> Html {
    let (state, icon, tone) = look(task.state);
    html! {
        div .task-head #head {
            div .named {
                span .state .(tone) #state { (icon) (state) }
                h1 { (task.title) " " span .muted { (task.id) } }
            }
            div .buttons { @if !is_stale { (decide::buttons(task)) } }
            nav aria-label="This task" {
                @for (part, name) in PARTS { a href={ "#" (part) } { (name) } }
                @if let Some(next) = next {
                    a .aside #next href=(task_url(next)) data-keys="n" {
                        "Next" span .wide { " in the inbox" } kbd { "n" }
                    }
                }
            }
        }
    }
}

fn banner(task: &TaskView) -> Html {
    html! {
        p .banner .(look(task.state).2) #standing {
            @if let Some(hold) = &task.hold {
                strong { "Held: " (hold.kind) ". " } (prose(&hold.cause))
            } @else {
                (standing(task))
            }
        }
    }
}

/// As plain text, so that a comment or an instruction that Markdown would hide is seen.
fn request(task: &TaskView) -> Html {
    let prompt = task.prompt.as_deref().unwrap_or_default().trim();
    html! {
        section .card #request {
            h2 { "Request" span .muted { (ago(task.submitted)) } }
            div .request tabindex="0" role="group" aria-label="The request's text" {
                (text::clip(prompt, MAX_REQUEST_BYTES))
            }
            @if prompt.len() > MAX_REQUEST_BYTES {
                p .muted .padded { (prose(&format!("It goes on: `metacore show {} --json` has all of it.", task.id))) }
            }
        }
    }
}

async fn changes(visit: &Visit, task: &TaskView) -> Html {
    let changes = if task.commit.is_some() { Some(visit.engine.changes(visit.caller, task.id).await) } else { None };
    html! {
        section #changes {
            @match changes {
                // The work moved on between two reads. No other commit's diff may stand under this one's buttons.
                Some(Ok(changes)) if Some(changes.commit) != task.commit => {},
                Some(Ok(changes)) => (diff::draw(task.id, &changes)),
                Some(Err(error)) => div .card { h2 { "Changes" } div .padded { (trouble(&error)) } },
                None => div .card { h2 { "Changes" } p .muted .padded { "They appear when the agent's turn ends." } },
            }
        }
    }
}

/// Each map that the task has been on, with the reroute that led to it.
fn maps(task: &TaskView, rulebook: &Rulebook) -> Html {
    html! {
        section .card .map #map {
            h2 { "Map" }
            @for leg in graph::legs(task) {
                @if let Some(reroute) = leg.reroute {
                    p .reroute { strong { "Rerouted" } br; (reroute.situation) br; (reroute.misfit) }
                }
                h3 { (leg.map) }
                @match rulebook.map(leg.map) {
                    Ok(map) => (graph::draw(map, &leg.walk)),
                    Err(refusal) => div .padded { (trouble(&refusal.into())) },
                }
            }
        }
    }
}

fn facts(task: &TaskView) -> Html {
    let fact = |name: &str, value: &dyn ToHtml| html! { dt { (name) } dd { (value) } };
    html! {
        section .card #facts {
            h2 { "Details" }
            dl .facts {
                (fact("Into", &html! { (task.target) " of " (task.repo) }))
                (fact("Scope", &html! {
                    @for entry in task.files.iter().take(MAX_SCOPE_SHOWN) { code { (entry) } " " }
                    @if task.files.len() > MAX_SCOPE_SHOWN { "and " (task.files.len() - MAX_SCOPE_SHOWN) " more" }
                }))
                (fact("Worker", &task.worker))
                @if let Some(node) = task.runs_on { (fact("Node", &node.to_string())) }
                (fact("Base", &commit(task.base)))
                @if let Some(work) = task.commit { (fact("Commit", &commit(work))) }
                @if let Some(branch) = &task.offered { (fact("Branch", &html! { code { (branch) } })) }
                @if let Some(why) = &task.not_offered { (fact("No branch", &prose(why))) }
                @for (name, url) in [("Issue", &task.issue), ("Pull request", &task.pull_request)] {
                    @if let Some(url) = url.as_ref().filter(|url| url.starts_with("https://") || url.starts_with("http://")) {
                        (fact(name, &html! { a href=(url) rel="noreferrer" { (url) } }))
                    }
                }
                @if let Some(why) = &task.forge_error { (fact("Forge", &prose(why))) }
                @if !task.after.is_empty() {
                    (fact("After", &html! { @for id in &task.after { (task_link(*id)) " " } }))
                }
                (fact("Reworks", &task.rework_count))
                @if task.nudges > 0 { (fact("Nudges", &task.nudges)) }
                @if task.tokens > 0 || task.cost_usd > 0.0 {
                    (fact("Spent", &html! { (dollars(task.cost_usd)) ", " (number(task.tokens)) " tokens" }))
                }
            }
        }
    }
}
