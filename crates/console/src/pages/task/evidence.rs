//! What the hub measured, and what the arbiter made of it.

use maud::{Html, html};
use metacore_contracts::evidence::GateResult;
use metacore_contracts::messages::Ruling;
use metacore_contracts::text;
use metacore_core::Rulebook;
use metacore_core::task::Judgement;
use metacore_core::view::TaskView;

use crate::draw::charts;
use crate::parts::{Tone, outcome_look, prose, sentence, sign, task_url};

const MAX_FINDINGS_SHOWN: usize = 100;

pub fn gates(task: &TaskView) -> Html {
    let (passed, red): (Vec<_>, Vec<_>) = task.gates.iter().partition(|result| result.passed());
    html! {
        section .card #gates {
            h2 {
                "Gates"
                @if !task.gates.is_empty() {
                    span .muted { (passed.len()) " of " (task.gates.len()) " passed" }
                    a .aside href={ (task_url(task.id)) "/log?gates=true" } { "Output" }
                }
            }
            @if task.gates.is_empty() { p .muted .padded { "None has run on the current work." } }
            @for result in red.into_iter().chain(passed) { (gate(task, result)) }
        }
    }
}

fn gate(task: &TaskView, result: &GateResult) -> Html {
    let (icon, tone) = outcome_look(result.outcome);
    html! {
        div .gate {
            (sign(icon, tone, result.outcome.to_string()))
            strong { (result.name) }
            span .muted { (prose(&result.summary)) }
            @if !result.findings.is_empty() {
                ul .findings {
                    @for finding in result.findings.iter().take(MAX_FINDINGS_SHOWN) {
                        li {
                            code { (finding.subject) } " "
                            @if finding.on_base { span .tag .quiet { "fails on the base too" } " " }
                            @if finding.message.trim().contains('\n') {
                                pre { (finding.message.trim_end()) }
                            } @else {
                                (finding.message)
                            }
                        }
                    }
                    @if result.findings.len() > MAX_FINDINGS_SHOWN {
                        li { "and " (result.findings.len() - MAX_FINDINGS_SHOWN) " more" }
                    }
                }
            }
            @if !result.flaky.is_empty() { p { span .tag .warn { "flaky" } " " (text::list(&result.flaky, 20)) } }
            @for waiver in task.waivers.iter().filter(|waiver| waiver.gate == result.name) {
                p { span .tag .warn { "waived" } " " (waiver.reason) }
            }
        }
    }
}

pub fn ruling(judgement: &Judgement) -> (&'static str, Tone) {
    match judgement.verdict.verdict {
        Ruling::Approve => ("approve", "good"),
        Ruling::Rework => ("rework", "bad"),
        Ruling::EscalateHuman => ("ask a person", "warn"),
    }
}

pub fn verdict(task: &TaskView, rulebook: &Rulebook) -> Html {
    let Some(judgement) = &task.verdict else { return html! {} };
    let ((ruling, tone), threshold) = (ruling(judgement), rulebook.rules.policy.auto_merge_threshold);
    let gauge = |value: f64| html! { div .gauged { (charts::bar(value, "busy")) span { (format!("{value:.2}")) } } };
    html! {
        section .card #verdict {
            h2 { "Verdict" span .tag .(tone) { (ruling) } }
            dl .facts {
                dt { "Arbiter" } dd { (judgement.arbiter) }
                dt { "Raw" } dd { (gauge(judgement.verdict.confidence)) }
                @if judgement.verdict.verdict == Ruling::Approve {
                    dt { "Calibrated" }
                    dd {
                        @if let Some(calibrated) = judgement.calibrated { (gauge(calibrated)) }
                        @else { a href="/calibration" { "Too few labels" } }
                    }
                    dt { "Threshold" } dd { (threshold) }
                }
                @if let Some(label) = &task.label {
                    dt { "Your label" } dd { @if label.good { "Right" } @else { "Wrong" } }
                }
            }
            @if judgement.doubt.is_some() || !judgement.verdict.reasons.is_empty() {
                ul .reasons {
                    @if let Some(doubt) = &judgement.doubt { li { (prose(&sentence(doubt))) } }
                    @for reason in &judgement.verdict.reasons { li { (prose(reason)) } }
                }
            }
        }
    }
}
