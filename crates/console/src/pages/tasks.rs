//! Every task, newest first, with search and filters.

use maud::html;
use metacore_contracts::TaskId;
use metacore_core::State;
use metacore_engine::api::ListQuery;
use serde::Deserialize;

use crate::frame::{Refresh, Shown};
use crate::parts::{Icon, empty, heading, link, look, pager, task_rows, trouble};
use crate::session::Visit;

const PAGE: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Filter {
    q: String,
    state: String,
    repo: String,
    before: Option<TaskId>,
}

pub async fn page(visit: Visit) -> Shown {
    let (Filter { q, state, repo, before }, engine) = (visit.query()?, &visit.engine);
    let chosen = State::ALL.into_iter().find(|known| known.name().eq_ignore_ascii_case(&state));
    let query = ListQuery {
        state: chosen,
        repo: Some(repo.clone()).filter(|repo| !repo.is_empty()),
        search: Some(q.clone()),
        before,
        limit: Some(PAGE + 1),
    };
    let named = q.trim().parse().ok().and_then(|id| engine.show(visit.caller, id).ok());
    let found = if let Some(task) = named { Ok(vec![task]) } else { engine.list(visit.caller, query).await };
    let at = |before: &str| link("/tasks", [("q", &*q), ("state", &state), ("repo", &repo), ("before", before)]);
    let is_filtered = at("") != "/tasks";
    let content = html! {
        (heading("Tasks", "Newest first.", html! {}))
        form .filters #filters role="search" action="/tasks" data-instant {
            input #search type="search" name="q" value=(q) aria-label="Search" autocomplete="off"
                placeholder="Search requests, branches and ids";
            select name="state" aria-label="State" {
                option value="" { "Any state" }
                @for state in State::ALL {
                    option value=(state.name()) selected[Some(state) == chosen] { (look(state).0) }
                }
            }
            select name="repo" aria-label="Repository" {
                option value="" { "Any repository" }
                @for name in engine.repo_names(visit.caller)? { option value=(name) selected[name == repo] { (name) } }
            }
        }
        div #found {
            @match &found {
                Err(error) => (trouble(error)),
                Ok(tasks) if tasks.is_empty() && is_filtered => div .card {
                    (empty(Icon::List, "No task matches", html! {
                        "Try fewer words, or " a href="/tasks" { "clear the filters" } "."
                    }))
                },
                Ok(tasks) if tasks.is_empty() => div .card {
                    (empty(Icon::List, "No tasks yet", html! { a href="/tasks/new" { "Start the first one" } "." }))
                },
                Ok(tasks) => {
                    div .card .dense { (task_rows(tasks.iter().rev().take(PAGE))) }
                    (pager(before.map(|_| at("")), (tasks.len() > PAGE).then(|| at(&tasks[1].id.to_string()))))
                },
            }
        }
    };
    visit.page("Tasks", Refresh::Live, content).await
}
