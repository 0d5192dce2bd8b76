//! The rules arbiter, and what it takes for an approval to merge unattended.

use metacore_contracts::evidence::{GateResult, Outcome, gate};
use metacore_contracts::messages::{Role, Ruling, Verdict};
use metacore_contracts::rules::Policy;
use metacore_contracts::text;

use crate::judge::NO_TEST_COMMAND;
use crate::task::Judgement;
use crate::{Hold, HoldKind, Task};

/// The name under which the rules arbiter's verdicts are logged.
pub const RULES: &str = "rules";

const SURE: f64 = 0.95;
/// For a large change, and the most that the rules claim when they stand in for a model.
pub(crate) const UNSURE: f64 = 0.8;

pub(crate) fn lacks_a_command(result: &GateResult) -> bool {
    result.outcome == Outcome::Fail && result.findings.iter().any(|finding| finding.subject == NO_TEST_COMMAND)
}

/// An agent can mend this failure. The others are for a person to judge.
pub(crate) fn is_for_the_agent(result: &GateResult) -> bool {
    !lacks_a_command(result) && ![gate::PROTECTED, gate::TEST_INTEGRITY].contains(&result.name.as_str())
}

/// The rules arbiter's verdict.
pub fn rules_verdict(gates: &[GateResult], changed_lines: u64, max_auto_lines: u64) -> Verdict {
    let red: Vec<&GateResult> = gates.iter().filter(|result| !result.passed() && !lacks_a_command(result)).collect();
    let mut reasons: Vec<String> = red.iter().map(|result| format!("{}: {}", result.name, result.summary)).collect();
    let (verdict, confidence, rework_instructions) = if red.iter().any(|result| is_for_the_agent(result)) {
        (Ruling::Rework, 1.0, Some("Make the failing gates pass.".to_owned()))
    } else if !red.is_empty() {
        (Ruling::EscalateHuman, 1.0, None)
    } else if changed_lines <= max_auto_lines {
        reasons.push(text::count(changed_lines as usize, "changed line"));
        (Ruling::Approve, SURE, None)
    } else {
        reasons.push(format!("{changed_lines} changed lines are more than `max_auto_lines` ({max_auto_lines})"));
        (Ruling::Approve, UNSURE, None)
    };
    Verdict { verdict, confidence, reasons, rework_instructions }
}

/// The hold that keeps an `APPROVE` out of the queue, if any does.
pub(crate) fn doubt(task: &Task, policy: &Policy, judgement: &Judgement) -> Option<Hold> {
    let (confidence, threshold) = (judgement.verdict.confidence, policy.auto_merge_threshold);
    if task.red_gates().next().is_some() {
        Some(Hold::new(HoldKind::Gate, describe(task.red_gates())))
    } else if let Some(doubt) = &judgement.doubt {
        Some(Hold::new(HoldKind::Confidence, doubt))
    } else if confidence >= threshold {
        (task.spec.hitl || policy.hitl).then(hitl)
    } else {
        let below = format!("The arbiter approved with confidence {confidence}, below the threshold of {threshold}");
        let reasons = judgement.verdict.reasons.join("; ");
        Some(Hold::new(HoldKind::Confidence, if reasons.is_empty() { below } else { format!("{below}: {reasons}") }))
    }
}

/// The hold for a queued task that no person approved, when the target's rules have become stricter since.
pub fn doubt_in_queue(task: &Task, policy: &Policy) -> Option<Hold> {
    let judgement = task.judgement.as_ref().filter(|_| task.approver != Some(Role::Operator))?;
    if policy.hitl {
        return Some(hitl());
    }
    let cause = format!("The target now asks for a confidence of {}", policy.auto_merge_threshold);
    (judgement.verdict.confidence < policy.auto_merge_threshold).then(|| Hold::new(HoldKind::Confidence, cause))
}

fn hitl() -> Hold {
    Hold::new(HoldKind::Hitl, "Every gate passed, and human-in-the-loop mode asks for a person's approval")
}

/// Gates that did not pass, in one sentence.
pub(crate) fn describe<'a>(red: impl IntoIterator<Item = &'a GateResult>) -> String {
    let one = |result: &GateResult| match result.outcome {
        Outcome::Error => format!("`{}` could not run: {}", result.name, result.summary),
        _ if lacks_a_command(result) => format!("`{}` failed: {}", result.name, result.summary),
        _ => format!("`{}` failed on {}", result.name, text::list(result.findings.iter().map(|f| &f.subject), 5)),
    };
    red.into_iter().map(one).collect::<Vec<_>>().join("; ")
}
