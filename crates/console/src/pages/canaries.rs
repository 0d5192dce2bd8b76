//! Each agent's prompt versions, and how the tasks that used them went.

use maud::{Html, html};
use metacore_core::canary::Standing;
use metacore_engine::api::PromptVersion;

use crate::draw::charts;
use crate::frame::{Refresh, Shown};
use crate::parts::{Icon, dollars, empty, heading, number, percent, trouble};
use crate::session::Visit;

pub async fn page(visit: Visit) -> Shown {
    let (repo, others) = super::choose_repo(&visit)?;
    let name = repo.as_ref().map_or(String::new(), |query| query.repo.clone());
    let versions = if let Some(repo) = repo { visit.engine.prompts(visit.caller, repo).await } else { Ok(Vec::new()) };
    let is_telling = |all: &&[PromptVersion]| all.iter().any(|it| it.record.tasks > 0 || it.canary.is_some());
    let agents = versions.iter().flat_map(|all| all.chunk_by(|a, b| a.agent == b.agent));
    let mut agents: Vec<_> = agents.filter(is_telling).collect();
    agents.sort_by_key(|versions| versions.iter().all(|version| version.canary.is_none()));
    let content = html! {
        (heading(
            "Canaries",
            "How often each prompt passes at the first try. `metacore prompt canary AGENT FILE` tries a new one.",
            others,
        ))
        div .stack {
            @if let Err(error) = &versions {
                (trouble(error))
            } @else if agents.is_empty() {
                div .card {
                    (empty(Icon::Flag, "No prompt has a record yet", html! {
                        a href="/tasks/new" { "Run a task" } ", and its agents' prompts appear here."
                    }))
                }
            }
            @for versions in agents { (agent(&name, versions)) }
        }
    };
    visit.page("Canaries", Refresh::Slowly, content).await
}

fn agent(repo: &str, versions: &[PromptVersion]) -> Html {
    let name = &versions[0].agent;
    html! {
        section .card {
            h2 { (name) }
            @if let Some(canary) = versions.iter().find_map(|version| version.canary) {
                form .canary method="post" action="/canaries" {
                    input type="hidden" name="repo" value=(repo);
                    input type="hidden" name="agent" value=(name);
                    p {
                        "The canary takes " (canary.percent) "% of tasks. "
                        strong {
                            @match canary.standing {
                                Standing::Undecided => "It is too early to tell.",
                                Standing::Worse => "It is worse.",
                                Standing::SafeToPromote => "It is safe to promote.",
                            }
                        }
                    }
                    button .button name="verdict" value="rollback" { "Roll back" }
                    button .button .primary[canary.standing == Standing::SafeToPromote] name="verdict" value="promote" {
                        "Promote"
                    }
                }
            }
            table .versions {
                thead {
                    tr {
                        th { "Version" } th { "First passes" } th .number { "Tasks" }
                        th .number .wide { "Reworks" } th .number .wide { "Holds" }
                        th .number .wide { "Cost of a task" }
                    }
                }
                tbody { @for used in versions { (version(used)) } }
            }
        }
    }
}

fn version(PromptVersion { version, current, canary, record, .. }: &PromptVersion) -> Html {
    let each = |total: f64| (record.tasks > 0).then(|| total / record.tasks as f64);
    let (role, tone) = match (current, canary) {
        (true, _) => ("current", "good"),
        (_, Some(_)) => ("canary", "busy"),
        _ => ("earlier", "quiet"),
    };
    let rate = each(record.first_passes as f64);
    html! {
        tr {
            td { code { (version.short()) } " " span .tag .(tone) { (role) } }
            td {
                div .gauged {
                    (charts::bar(rate.unwrap_or_default(), tone)) span { (rate.map_or("–".into(), percent)) }
                }
            }
            td .number { (number(record.tasks)) }
            td .number .wide { (number(record.reworks)) }
            td .number .wide { (number(record.holds)) }
            td .number .wide { (each(record.cost_usd).map_or("–".into(), dollars)) }
        }
    }
}
