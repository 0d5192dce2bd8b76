//! The form for a new task.

use maud::{Html, html};
use metacore_core::map;
use serde::Deserialize;

use crate::frame::{Refresh, Shown};
use crate::parts::{field, heading};
use crate::session::Visit;

const ON_THE_REQUEST: &str = "The first line is the title. A ticket's front matter and `check:` items work here too.";
const ON_THE_SCOPE: &str = "One path, directory or glob to a line. With none it may change any, and waits for you.";

#[derive(Deserialize)]
struct Prefilled {
    repo: Option<String>,
    map: Option<String>,
}

pub async fn page(visit: Visit) -> Shown {
    let (engine, caller, Prefilled { repo, map }) = (&visit.engine, visit.caller, visit.query()?);
    let repos = engine.repo_names(caller)?;
    let repo = repo.or_else(|| repos.first().filter(|_| repos.len() == 1).cloned());
    let content = html! {
        (heading(
            "New task",
            "An agent does the work. The hub measures it, and merges only what it has tested.",
            html! {},
        ))
        form .card .form method="post" action="/tasks" {
            (field("Request", ON_THE_REQUEST, html! {
                textarea name="prompt" rows="8" required autofocus {}
            }))
            (field("Files that it may change", ON_THE_SCOPE, html! {
                textarea .mono name="files" rows="3" spellcheck="false" placeholder="src/client.py\ntests" {}
            }))
            div .fields {
                (field("Repository", "A name, or an absolute path.", html! {
                    input name="repo" list="repos" value=[repo] required;
                }))
                (field("Map", "", html! { input name="map" list="maps" value=[map] placeholder=(map::DEFAULT); }))
                (field("Worker", "", html! {
                    select name="worker" {
                        option value="" { "The default" }
                        @for name in engine.worker_names(caller)? { option value=(name) { (name) } }
                    }
                }))
            }
            label .check { input type="checkbox" name="hitl"; "Wait for my approval before merging" }
            details {
                summary { "More" }
                div .fields {
                    (field("Target branch", "", html! { input name="target" placeholder="The repository's own"; }))
                    (field("Branch for unmerged work", "", html! {
                        input name="branch" placeholder="metacore/ID-TITLE";
                    }))
                    (field("Start after", "", html! { input name="after" placeholder="t12, t13"; }))
                }
                (field("Existing tests that it may edit", "One glob to a line.", html! {
                    textarea .mono name="changes_tests" rows="2" spellcheck="false" {}
                }))
            }
            p .refusal role="alert" {}
            footer { button .button .primary { "Submit" } }
            (suggestions("repos", repos.iter().map(String::as_str)))
            (suggestions("maps", map::BUILT_IN.map(|(name, _)| name)))
        }
    };
    visit.page("New task", Refresh::Never, content).await
}

fn suggestions<'a>(id: &str, values: impl IntoIterator<Item = &'a str>) -> Html {
    html! { datalist id=(id) { @for value in values { option value=(value) {} } } }
}
