//! How well the stated confidence matches the outcomes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::certify;
use super::platt::Platt;
use super::tally::{Cell, Tally, outcomes};

const BINS: u32 = 10;

/// The scores and the fit are null when there are no labels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub count: u64,
    /// The mean squared distance between confidence and outcome. 0 is perfect.
    pub brier: Option<f64>,
    /// The distance between each bin's confidence and its accuracy, averaged over the labels.
    pub calibration_error: Option<f64>,
    /// The reliability diagram: each tenth of the range that has labels.
    pub bins: Vec<Bin>,
    pub platt: Option<Platt>,
    /// The lowest threshold that is certified for the error rate asked about.
    pub certified_threshold: Option<f64>,
    /// How many more labels, none of them bad, would certify a threshold. Null when no error rate was asked about.
    pub labels_needed: Option<u64>,
}

/// The labels with a confidence of at least `low` and below `high`. The last bin includes 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Bin {
    pub low: f64,
    pub high: f64,
    pub count: u64,
    /// Their mean confidence.
    pub confidence: f64,
    /// The share of them that proved correct.
    pub accuracy: f64,
}

impl Tally {
    /// Describes the labels and, given `max_error`, certifies a threshold for that rate.
    pub fn report(&self, max_error: Option<f64>) -> Report {
        let count = self.count();
        let mean = |total: f64| (count > 0).then(|| total / count as f64);
        let bins: Vec<_> = self.cells().chunk_by(|a, b| a.bin(BINS) == b.bin(BINS)).map(Bin::of).collect();
        let squared_error = |cell: &Cell| (cell.mean() - f64::from(cell.correct)).powi(2) + cell.variance();
        let rungs: Vec<_> = max_error.into_iter().flat_map(|rate| certify::rungs(self, rate)).collect();
        // A threshold that the arbiter never reaches would get no labels, however few it needs.
        let nearest = rungs.iter().min_by_key(|rung| (!rung.is_used, rung.labels_needed));
        Report {
            count,
            brier: mean(self.cells().iter().map(|cell| cell.count as f64 * squared_error(cell)).sum()),
            calibration_error: mean(
                bins.iter().map(|bin| bin.count as f64 * (bin.confidence - bin.accuracy).abs()).sum(),
            ),
            bins,
            platt: Platt::fit(self),
            certified_threshold: nearest.filter(|rung| rung.labels_needed == 0).map(|rung| rung.threshold),
            labels_needed: nearest.map(|rung| rung.labels_needed),
        }
    }
}

impl Bin {
    fn of(cells: &[Cell]) -> Self {
        let index = cells[0].bin(BINS);
        let (correct, wrong) = outcomes(cells);
        let count = correct + wrong;
        Self {
            low: f64::from(index) / f64::from(BINS),
            high: f64::from(index + 1) / f64::from(BINS),
            count,
            confidence: cells.iter().map(|cell| cell.count as f64 * cell.mean()).sum::<f64>() / count as f64,
            accuracy: correct as f64 / count as f64,
        }
    }
}
