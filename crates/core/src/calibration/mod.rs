//! What an arbiter's confidence is worth, measured against labelled outcomes.
//!
//! The Platt fit and the [`Report`] describe; only the certified threshold guarantees anything. Neither ever lets
//! through an approval that the plain threshold would hold.

mod certify;
mod import;
mod platt;
mod report;
mod tally;
#[cfg(test)]
mod tests;

use metacore_contracts::rules::Policy;
use metacore_contracts::text;

pub use import::{BadCsv, Imported};
pub use platt::Platt;
pub use report::{Bin, Report};
pub use tally::Tally;

/// With fewer labels, one unlucky change would hold every approval.
pub const MIN_LABELS_TO_SCALE: u64 = 30;

/// What the labels say of one approval.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standing {
    /// The Platt-scaled confidence, once there are enough labels.
    pub calibrated: Option<f64>,
    /// Why it may not merge unattended, whatever its own confidence.
    pub doubt: Option<String>,
}

/// Weighs an approval given with `confidence`. The caller still holds the raw confidence to the threshold.
///
/// `tally` has every label, and `unbiased` those that were not chosen by their outcome.
pub fn judge(tally: &Tally, unbiased: &Tally, confidence: f64, policy: &Policy) -> Standing {
    let threshold = policy.auto_merge_threshold;
    let platt = Platt::fit(tally).filter(|_| tally.count() >= MIN_LABELS_TO_SCALE);
    let calibrated = platt.map(|platt| platt.scale(confidence));
    let overconfident = calibrated.filter(|scaled| *scaled < threshold).map(|scaled| {
        // Rounded down, so that it never reads as equal to the threshold.
        let (scaled, labels) = ((scaled * 1000.0).floor() / 1000.0, tally.count());
        format!(
            "by {labels} labels, a confidence of {confidence} is worth {scaled}, below the threshold of {threshold}"
        )
    });
    let uncertified = policy.max_error.and_then(|max_error| uncertified(unbiased, confidence, threshold, max_error));
    let doubt = overconfident.into_iter().chain(uncertified).reduce(|first, second| format!("{first}; {second}"));
    Standing { calibrated, doubt }
}

fn uncertified(unbiased: &Tally, confidence: f64, threshold: f64, max_error: f64) -> Option<String> {
    // Good labels below the repo's threshold must not vouch for the changes above it, which alone can merge.
    let lowest = certify::threshold_under(threshold.min(confidence));
    let applicable = certify::rungs(unbiased, max_error).filter(|rung| (lowest..=confidence).contains(&rung.threshold));
    match applicable.min_by_key(|rung| rung.labels_needed) {
        None => Some(format!("a confidence of {confidence} cannot be certified for `policy.max_error` = {max_error}")),
        Some(rung) if rung.labels_needed == 0 => None,
        Some(rung) => Some(format!(
            "a confidence of {confidence} is not yet certified for `policy.max_error` = {max_error}: \
             that takes {} at {} or above, if none of them is bad",
            text::count(usize::try_from(rung.labels_needed).unwrap_or(usize::MAX), "more label"),
            rung.threshold,
        )),
    }
}
