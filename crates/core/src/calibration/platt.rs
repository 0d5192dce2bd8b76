//! Platt scaling: a logistic curve from the stated confidence to the share that proved correct.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::tally::{Tally, outcomes};

const MAX_STEPS: usize = 100;
const MAX_HALVINGS: i32 = 30;
/// A Newton step that promises less than this drop in the mean loss is the last.
const SETTLED: f64 = 1e-12;
/// Confidences that vary less than this are all the same, and say nothing of a slope.
const MIN_VARIANCE: f64 = 1e-16;

/// The chance of being correct is `1 / (1 + exp(-(slope * confidence + intercept)))`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Platt {
    pub slope: f64,
    pub intercept: f64,
}

/// The weights of all points add up to 1.
struct Point {
    x: f64,
    target: f64,
    weight: f64,
}

impl Platt {
    pub fn scale(&self, confidence: f64) -> f64 {
        1.0 / (1.0 + (-self.logit(confidence)).exp())
    }

    /// The most likely curve, or `None` without labels.
    pub(super) fn fit(tally: &Tally) -> Option<Self> {
        let points = points(tally);
        if points.is_empty() {
            return None;
        }
        let mean = |of: &dyn Fn(&Point) -> f64| points.iter().map(|point| point.weight * of(point)).sum::<f64>();
        let (centre, rate) = (mean(&|point| point.x), mean(&|point| point.target));
        let mut curve = Self { slope: 0.0, intercept: (rate / (1.0 - rate)).ln() };
        if mean(&|point| (point.x - centre).powi(2)) < MIN_VARIANCE {
            return Some(curve);
        }
        // Confidences crowd near 1. Left uncentred, they make the slope and the intercept hard to tell apart.
        let points: Vec<_> = points.into_iter().map(|point| Point { x: point.x - centre, ..point }).collect();
        for _ in 0..MAX_STEPS {
            let (step, gain) = curve.newton_step(&points);
            if gain < SETTLED {
                curve = curve.moved(step, 1.0);
                break;
            }
            let loss = curve.loss(&points);
            let mut tries = (0..MAX_HALVINGS).map(|halvings| curve.moved(step, 0.5f64.powi(halvings)));
            let Some(better) = tries.find(|next| next.loss(&points) < loss) else { break };
            curve = better;
        }
        Some(Self { intercept: curve.intercept - curve.slope * centre, ..curve })
    }

    fn logit(&self, x: f64) -> f64 {
        self.slope * x + self.intercept
    }

    fn moved(self, step: Self, share: f64) -> Self {
        Self { slope: self.slope + share * step.slope, intercept: self.intercept + share * step.intercept }
    }

    /// The cross-entropy, in a form that does not overflow.
    fn loss(&self, points: &[Point]) -> f64 {
        let loss = |z: f64, target: f64| z.max(0.0) + (-z.abs()).exp().ln_1p() - target * z;
        points.iter().map(|point| point.weight * loss(self.logit(point.x), point.target)).sum()
    }

    /// The step to the minimum of the loss's quadratic model, and the drop in loss that it promises.
    fn newton_step(&self, points: &[Point]) -> (Self, f64) {
        let (mut pull_x, mut pull, mut bend_xx, mut bend_x, mut bend) = (0.0, 0.0, 0.0, 0.0, 0.0);
        for Point { x, target, weight } in points {
            let chance = self.scale(*x);
            let (miss, spread) = (weight * (target - chance), weight * chance * (1.0 - chance));
            pull_x += miss * x;
            pull += miss;
            bend_xx += spread * x * x;
            bend_x += spread * x;
            bend += spread;
        }
        let determinant = bend_xx * bend - bend_x * bend_x;
        let slope = (bend * pull_x - bend_x * pull) / determinant;
        let intercept = (bend_xx * pull - bend_x * pull_x) / determinant;
        (Self { slope, intercept }, (slope * pull_x + intercept * pull).abs() / 2.0)
    }
}

/// Each cell as two points with its mean and variance, which fit almost exactly as its labels would.
///
/// The targets are Platt's, a little short of 0 and 1, so the fit stays finite when no label is wrong.
fn points(tally: &Tally) -> Vec<Point> {
    let (correct, wrong) = outcomes(tally.cells());
    let (correct, wrong) = (correct as f64, wrong as f64);
    let pairs = tally.cells().iter().map(|cell| {
        let target = if cell.correct { (correct + 1.0) / (correct + 2.0) } else { 1.0 / (wrong + 2.0) };
        let weight = cell.count as f64 / (correct + wrong) / 2.0;
        [-1.0, 1.0].map(|side| Point { x: cell.mean() + side * cell.variance().sqrt(), target, weight })
    });
    pairs.flatten().collect()
}
