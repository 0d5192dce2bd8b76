//! One module for each page.

pub mod audit;
pub mod calibration;
pub mod canaries;
pub mod dlq;
pub mod inbox;
pub mod maps;
pub mod new_task;
pub mod queue;
pub mod task;
pub mod tasks;

use maud::{Html, html};
use metacore_engine::Error;
use metacore_engine::api::RepoQuery;
use serde::Deserialize;

use crate::parts::link;
use crate::session::Visit;

#[derive(Deserialize)]
struct Chosen {
    repo: Option<String>,
}

/// For a page about one repo: the one that was asked for or else the first, and links to the others.
fn choose_repo(visit: &Visit) -> Result<(Option<RepoQuery>, Html), Error> {
    let (names, Chosen { repo }) = (visit.engine.repo_names(visit.caller)?, visit.query()?);
    // Only a known one: a link must not make the hub open a path.
    let chosen = names.iter().find(|name| Some(*name) == repo.as_ref()).or(names.first());
    let links = html! {
        @if chosen.is_some() {
            nav .chips aria-label="Repositories" {
                @for name in &names {
                    a href=(link(visit.uri.path(), [("repo", name)]))
                        aria-current=[(Some(name) == chosen).then_some("true")] {
                        (name)
                    }
                }
            }
        }
    };
    Ok((chosen.map(|repo| RepoQuery { repo: repo.clone(), target: None }), links))
}
