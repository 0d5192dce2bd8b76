//! A repository's catalog of maps.

use std::sync::Arc;

use maud::html;
use metacore_core::Rulebook;

use crate::draw::graph;
use crate::frame::{Refresh, Shown};
use crate::parts::{heading, link, trouble};
use crate::session::Visit;

pub async fn page(visit: Visit) -> Shown {
    let (repo, others) = super::choose_repo(&visit)?;
    let name = repo.as_ref().map_or(String::new(), |query| query.repo.clone());
    let rulebook = match repo {
        Some(repo) => visit.engine.repo(visit.caller, repo).await.map(|found| found.rulebook),
        None => Ok(Arc::new(Rulebook::new(Default::default(), &[]))),
    };
    let content = html! {
        (heading(
            "Maps",
            "The workflows that a task can walk. `metacore init --map NAME` copies one for editing.",
            others,
        ))
        @match &rulebook {
            Err(error) => (trouble(error)),
            Ok(rulebook) => div .gallery {
                @for map in rulebook.map_names() {
                    section .card .map {
                        h2 {
                            (map) span .tag .quiet { @if rulebook.is_own_map(map) { "own" } @else { "built in" } }
                            a .aside href=(link("/tasks/new", [("repo", &*name), ("map", map)])) data-item {
                                "Start a task"
                            }
                        }
                        @match rulebook.map(map) {
                            Ok(map) => { p .muted .padded { (map.fits) } (graph::draw(map, &graph::Walk::default())) },
                            Err(broken) => div .padded { (trouble(&broken.into())) },
                        }
                    }
                }
            },
        }
    };
    visit.page("Maps", Refresh::Slowly, content).await
}
