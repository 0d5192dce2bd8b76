//! The home page: what needs the operator, and beside it what does not.

use maud::{Html, html};
use metacore_core::State;
use metacore_engine::api::Shelf;

use crate::frame::{Refresh, Shown};
use crate::parts::{Icon, dollars, empty, figure, heading, link, look, number, task_rows};
use crate::session::Visit;

pub async fn page(visit: Visit) -> Shown {
    let (inbox, status) = (visit.engine.inbox(visit.caller).await?, visit.engine.status(visit.caller)?);
    let running = [
        (State::InProgress, &inbox.in_progress),
        (State::ArbiterValidating, &inbox.in_review),
        (State::Dispatched, &inbox.dispatched),
    ];
    let is_busy = running.iter().any(|(_, shelf)| shelf.count > 0);
    let content = html! {
        (heading("Inbox", "What needs you, oldest first.", html! {}))
        div .columns {
            section .card #held aria-label="Tasks that need you" {
                @if inbox.held.count > 0 {
                    (task_rows(&inbox.held.tasks)) (rest(State::HumanRequired, &inbox.held))
                } @else if is_busy {
                    (empty(Icon::Check, "Nothing needs you", html! {
                        "A task that cannot merge by itself will wait here."
                    }))
                } @else {
                    (empty(Icon::Check, "Nothing needs you", html! {
                        a href="/tasks/new" { "Start a task" } ", or run "
                        code { "metacore run \"WHAT TO DO\" --files PATH" } " in your repository."
                    }))
                }
            }
            aside .stack aria-label="The rest of the hub" {
                section .card #today {
                    h2 { "Today" span .muted { "since 00:00 UTC" } }
                    dl .figures {
                        (figure("Merged", number(inbox.merged_today.count)))
                        (figure("Spent", dollars(status.today_cost_usd)))
                        (figure("Tokens", number(status.today_tokens)))
                    }
                }
                (side("running", html! { "Running" }, &running, "No agent is at work."))
                (side("queued", html! {
                    a href="/queue" { "Queued to merge" } @if status.queue_paused { span .tag .warn { "paused" } }
                }, &[(State::Merging, &inbox.merging)], "No approved task is waiting."))
                (side("merged", html! { "Merged today" }, &[(State::Merged, &inbox.merged_today)], "Nothing yet."))
            }
        }
    };
    let title = if inbox.held.count > 0 { format!("Inbox ({})", inbox.held.count) } else { "Inbox".into() };
    visit.page(&title, Refresh::Live, content).await
}

fn side(id: &str, title: Html, shelves: &[(State, &Shelf)], when_empty: &str) -> Html {
    let count: u64 = shelves.iter().map(|(_, shelf)| shelf.count).sum();
    html! {
        section .card .compact id=(id) {
            h2 { (title) span .muted { (number(count)) } }
            @if count == 0 {
                p .muted .padded { (when_empty) }
            } @else {
                (task_rows(shelves.iter().flat_map(|(_, shelf)| &shelf.tasks)))
                @for (state, shelf) in shelves { (rest(*state, shelf)) }
            }
        }
    }
}

/// A link to the tasks that the shelf has no room for.
fn rest(state: State, shelf: &Shelf) -> Html {
    let more = shelf.count.saturating_sub(shelf.tasks.len() as u64);
    html! {
        @if more > 0 {
            a .more href=(link("/tasks", [("state", state.name())])) { (look(state).0) ": " (number(more)) " more" }
        }
    }
}
