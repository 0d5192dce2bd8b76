//! How far each arbiter's confidence has held.

use maud::{Html, html};
use metacore_engine::api::{CalibrationGroup, CalibrationQuery};
use serde::Deserialize;

use crate::draw::charts;
use crate::frame::{Refresh, Shown};
use crate::parts::{Icon, empty, figure, heading, number, percent, task_rows};
use crate::session::Visit;

const ERROR_RATES: [f64; 4] = [0.01, 0.02, 0.05, 0.1];
const USUAL_ERROR_RATE: f64 = 0.05;
const MAX_TO_REVIEW_SHOWN: usize = 20;

#[derive(Deserialize)]
struct Asked {
    max_error: Option<f64>,
}

pub async fn page(visit: Visit) -> Shown {
    let rate = visit.query::<Asked>()?.max_error.unwrap_or(USUAL_ERROR_RATE);
    let view = visit.engine.calibration(visit.caller, CalibrationQuery { max_error: Some(rate) })?;
    let sampled = view.to_review.iter().take(MAX_TO_REVIEW_SHOWN);
    let sampled = sampled.map(|id| visit.engine.show(visit.caller, *id)).collect::<Result<Vec<_>, _>>()?;
    let content = html! {
        (heading("Calibration", "Whether an arbiter is right as often as it says, going by your labels.", html! {
            nav .chips aria-label="Error rate" {
                span .muted { "Error rate" }
                @for offered in ERROR_RATES {
                    a href={ "/calibration?max_error=" (offered) } aria-current=[(offered == rate).then_some("true")] {
                        (percent(offered))
                    }
                }
            }
        }))
        div .stack {
            @for judged in &view.groups { (group(judged, rate)) }
            @if view.groups.is_empty() {
                div .card {
                    (empty(Icon::Chart, "No labels yet", html! {
                        "Open a " a href="/tasks?state=MERGED" { "merged task" }
                        " and label its approval as right or wrong. "
                        "Your decision on a task that was held for its confidence counts too."
                    }))
                }
            }
            @if !sampled.is_empty() {
                section .card .dense #sampled {
                    h2 { "Sampled merges for you to label" span .muted { (view.to_review.len()) } }
                    (task_rows(&sampled))
                }
            }
        }
    };
    visit.page("Calibration", Refresh::Live, content).await
}

fn group(CalibrationGroup { repo, judge, report }: &CalibrationGroup, rate: f64) -> Html {
    let score = |score: Option<f64>| score.map_or("–".into(), |score| format!("{score:.3}"));
    html! {
        section .card {
            h2 {
                (judge.arbiter) " in " (repo)
                @if let Some(version) = &judge.prompt_version { span .muted { "prompt " code { (version.short()) } } }
            }
            div .charted {
                (charts::reliability(report))
                div {
                    dl .figures {
                        (figure("Labels", number(report.count)))
                        (figure("Brier score", score(report.brier)))
                        (figure("Calibration error", score(report.calibration_error)))
                    }
                    p .padded {
                        @if let Some(threshold) = report.certified_threshold {
                            "At a confidence of " strong { (threshold) }
                            " or more, the error rate is certified to be within " (percent(rate)) "."
                        } @else if let Some(needed) = report.labels_needed {
                            "No threshold is certified for an error rate of " (percent(rate)) ". That takes "
                            strong { (number(needed)) } " more labels, none of them bad."
                        }
                    }
                    table {
                        thead {
                            tr {
                                th { "Confidence" } th .number { "Labels" } th .number { "Said" } th .number { "Right" }
                            }
                        }
                        tbody {
                            @for bin in &report.bins {
                                tr {
                                    td { (format!("{:.1} to {:.1}", bin.low, bin.high)) }
                                    td .number { (number(bin.count)) }
                                    td .number { (percent(bin.confidence)) }
                                    td .number { (percent(bin.accuracy)) }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}
