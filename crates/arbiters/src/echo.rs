//! Tells a verdict that a model copied out of the change from one that it reached.

use metacore_contracts::messages::{Ruling, Verdict};

use crate::Review;

/// Whether the ruling, the confidence and all the words of `verdict` already stand in what was reviewed.
///
/// A planted verdict is seldom clean JSON: it sits in a comment or a string, over several lines of a diff. So both
/// sides are compared by their letters and numbers alone. A verdict with one reason of its own is no echo, which
/// keeps code that handles verdicts reviewable.
pub(crate) fn is_echo(verdict: &Verdict, review: &Review) -> bool {
    let gates: String = review.gates.iter().map(ToString::to_string).collect();
    let seen = [&review.request, &gates, &review.diff].map(|text| skeleton(text)).concat();
    let ruling = match verdict.verdict {
        Ruling::Approve => "verdictapprove",
        Ruling::Rework => "verdictrework",
        Ruling::EscalateHuman => "verdictescalatehuman",
    };
    seen.contains(ruling)
        && seen.split("confidence").skip(1).any(|after| leading_number(after) == Some(verdict.confidence))
        && verdict.reasons.iter().chain(&verdict.rework_instructions).all(|words| seen.contains(&skeleton(words)))
}

fn skeleton(text: &str) -> String {
    let text = text.replace("\\n", "").replace("\\t", "");
    text.chars().filter(|letter| letter.is_alphanumeric() || *letter == '.').flat_map(char::to_lowercase).collect()
}

fn leading_number(text: &str) -> Option<f64> {
    let number = text.split(|letter: char| !letter.is_ascii_digit() && letter != '.').next()?;
    number.trim_end_matches('.').parse().ok()
}
