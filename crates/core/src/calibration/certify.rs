//! Certifies a threshold by betting that fewer than `max_error` of the changes above it are wrong.
//!
//! While the true error rate is `max_error` or more, no bet is expected to gain, so by Ville's inequality the chance
//! that the wealth ever grows k-fold is at most 1/k. The test may therefore be read after every label.

use super::tally::{Tally, outcomes};

/// Fixed in advance: thresholds picked from the data would void the guarantee.
const THRESHOLDS: [f64; 6] = [0.7, 0.8, 0.85, 0.9, 0.95, 0.99];
/// The chance that any threshold is ever certified wrongly.
const DELTA: f64 = 0.05;
/// The share of its wealth that each bettor loses on a wrong change. Bold ones win sooner, timid ones more surely.
const STAKES: [f64; 5] = [0.1, 0.25, 0.5, 0.75, 0.95];
const MAX_LABELS_NEEDED: u64 = 1 << 53;

/// How near one threshold is to being certified.
pub(super) struct Rung {
    pub threshold: f64,
    /// Whether any label lies between this threshold and the next.
    pub is_used: bool,
    /// Further correct labels at this threshold. Zero when it is certified.
    pub labels_needed: u64,
}

/// Every threshold, lowest first; none for a `max_error` that is no rate.
pub(super) fn rungs(tally: &Tally, max_error: f64) -> impl Iterator<Item = Rung> {
    let is_rate = max_error > 0.0 && max_error < 1.0;
    THRESHOLDS.into_iter().enumerate().filter(move |_| is_rate).map(move |(index, threshold)| {
        let cells = tally.cells_from(threshold);
        let is_used = cells.len() > THRESHOLDS.get(index + 1).map_or(0, |next| tally.cells_from(*next).len());
        let (correct, wrong) = outcomes(cells);
        // Labels that all lie at 0.95 say nothing of an approval at 0.7.
        let labels_needed = labels_needed(correct, wrong, max_error).max(u64::from(!is_used));
        Rung { threshold, is_used, labels_needed }
    })
}

/// The highest threshold that `confidence` reaches, or 0.
pub(super) fn threshold_under(confidence: f64) -> f64 {
    THRESHOLDS.into_iter().rfind(|threshold| *threshold <= confidence).unwrap_or(0.0)
}

fn is_certified(correct: u64, wrong: u64, max_error: f64) -> bool {
    let odds = max_error / (1.0 - max_error);
    let wealth = |stake: f64| (correct as f64 * (stake * odds).ln_1p() + wrong as f64 * (-stake).ln_1p()).exp();
    STAKES.into_iter().map(wealth).sum::<f64>() / STAKES.len() as f64 >= THRESHOLDS.len() as f64 / DELTA
}

fn labels_needed(correct: u64, wrong: u64, max_error: f64) -> u64 {
    let suffices = |more: u64| is_certified(correct.saturating_add(more), wrong, max_error);
    let (mut least, mut enough) = (0, 1);
    while enough < MAX_LABELS_NEEDED && !suffices(enough) {
        (least, enough) = (enough + 1, enough * 2);
    }
    while least < enough {
        let middle = least.midpoint(enough);
        if suffices(middle) { enough = middle } else { least = middle + 1 }
    }
    enough
}
