//! Trying a candidate prompt on a share of the tasks, and telling from their first passes how it compares.
//!
//! Results are gathered into rounds, each of which ends once both arms have one. The difference between the arms'
//! pass rates in a round is a fair estimate of the true one, whatever the split. Bettors stake on that difference,
//! and a claim is accepted when the bets on it have grown fortyfold. If the claim is false, Ville's inequality
//! puts the chance that they ever do at 2.5% or less, so a trial may be read after every task.

use metacore_contracts::TaskId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The chance of ever calling a candidate worse that is not, and likewise of ever calling one safe that is not.
const DELTA: f64 = 0.025;
/// A candidate is safe when its first-pass rate is less than this below the current one. No test can show "equal".
pub const MARGIN: f64 = 0.1;
const STAKES: [f64; 5] = [0.15, 0.3, 0.5, 0.7, 0.9];
/// Wealth is kept as its logarithm in whole millionths, so a stored trial equals a replayed one.
const LOG_UNITS: f64 = 1e6;

/// Whether `task` goes to the candidate `version`. Raising `percent` only ever adds tasks.
pub fn takes(task: TaskId, version: &str, percent: u8) -> bool {
    let hash = Sha256::new().chain_update(task.0.to_be_bytes()).chain_update(version).finalize();
    u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]) % 100 < u32::from(percent)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Arm {
    Current,
    Candidate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Standing {
    Undecided,
    Worse,
    SafeToPromote,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Score {
    pub tasks: u64,
    pub first_passes: u64,
}

impl Score {
    /// The first-pass rate, once there is a task.
    pub fn rate(self) -> Option<f64> {
        (self.tasks > 0).then(|| self.first_passes as f64 / self.tasks as f64)
    }
}

/// A sequential comparison of two prompts, in a fixed size.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trial {
    /// This and `round` are indexed by `Arm`.
    totals: [Score; 2],
    round: [Score; 2],
    on_worse: Bets,
    on_safe: Bets,
}

impl Trial {
    /// Call it once for each task.
    pub fn record(&mut self, arm: Arm, first_pass: bool) {
        for score in [&mut self.totals[arm as usize], &mut self.round[arm as usize]] {
            score.tasks += 1;
            score.first_passes += u64::from(first_pass);
        }
        if let [Some(current), Some(candidate)] = self.round.map(Score::rate) {
            self.on_worse.settle(current - candidate);
            self.on_safe.settle(candidate - current + MARGIN);
            self.round = Default::default();
        }
    }

    /// A candidate that is surely worse, though by less than the margin, is `Worse`.
    pub fn standing(&self) -> Standing {
        if self.on_worse.have_won() {
            Standing::Worse
        } else if self.on_safe.have_won() {
            Standing::SafeToPromote
        } else {
            Standing::Undecided
        }
    }

    pub fn score(&self, arm: Arm) -> Score {
        self.totals[arm as usize]
    }
}

/// The wealth of one bettor for each stake, who all bet that a gain is positive on average.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Bets([i64; STAKES.len()]);

impl Bets {
    /// `gain` is at least -1, so no bettor loses everything.
    fn settle(&mut self, gain: f64) {
        for (wealth, stake) in self.0.iter_mut().zip(STAKES) {
            *wealth += ((stake * gain).ln_1p() * LOG_UNITS).floor() as i64;
        }
    }

    fn have_won(&self) -> bool {
        let total: f64 = self.0.iter().map(|wealth| (*wealth as f64 / LOG_UNITS).exp()).sum();
        total / STAKES.len() as f64 >= 1.0 / DELTA
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STREAMS: u32 = 400;
    const TASKS: u32 = 2000;

    /// The share of seeded trials that ever reach `standing`, when it is read after every task.
    fn share_reaching(standing: Standing, percent: u8, current: f64, candidate: f64) -> f64 {
        let mut rng = fastrand::Rng::with_seed(percent.into());
        let reaches = |_: &u32| {
            let mut trial = Trial::default();
            (0..TASKS).any(|_| {
                let (arm, rate) =
                    if rng.u8(..100) < percent { (Arm::Candidate, candidate) } else { (Arm::Current, current) };
                trial.record(arm, rng.f64() < rate);
                trial.standing() == standing
            })
        };
        (0..STREAMS).filter(reaches).count() as f64 / f64::from(STREAMS)
    }

    #[test]
    fn an_equal_prompt_is_rolled_back_in_at_most_one_trial_in_twenty() {
        for (percent, rate) in [(10, 0.8), (50, 0.5), (90, 0.8)] {
            let share = share_reaching(Standing::Worse, percent, rate, rate);
            assert!(share <= 0.05, "{share} at {percent}%");
        }
    }

    #[test]
    fn a_prompt_with_half_the_pass_rate_is_rolled_back() {
        for (percent, rate) in [(10, 0.8), (50, 0.5), (90, 0.8)] {
            let share = share_reaching(Standing::Worse, percent, rate, rate / 2.0);
            assert!(share >= 0.95, "{share} at {percent}%");
        }
    }

    #[test]
    fn an_equal_prompt_is_found_safe_and_one_worse_by_the_margin_is_not() {
        let equal = share_reaching(Standing::SafeToPromote, 50, 0.8, 0.8);
        let worse = share_reaching(Standing::SafeToPromote, 50, 0.8, 0.8 - MARGIN);
        assert!(equal >= 0.9 && worse <= 0.05, "{equal} and {worse}");
    }

    #[test]
    fn one_arm_alone_decides_nothing() {
        let mut trial = Trial::default();
        (0..1000).for_each(|_| trial.record(Arm::Candidate, false));
        assert_eq!(trial.standing(), Standing::Undecided);
        assert_eq!(trial.score(Arm::Candidate), Score { tasks: 1000, first_passes: 0 });
        assert_eq!(serde_json::from_str::<Trial>(&serde_json::to_string(&trial).unwrap()).unwrap(), trial);
    }

    #[test]
    fn a_candidate_takes_its_share_and_keeps_its_tasks_as_the_share_grows() {
        let taken = |version, percent| (0..2000).filter(|id| takes(TaskId(*id), version, percent)).collect::<Vec<_>>();
        let (tenth, half) = (taken("v2", 10), taken("v2", 50));
        assert!((160..240).contains(&tenth.len()) && (930..1070).contains(&half.len()));
        assert!(tenth.iter().all(|id| half.contains(id)));
        assert_ne!(tenth, taken("v3", 10));
        assert_eq!((taken("v2", 0).len(), taken("v2", 100).len()), (0, 2000));
    }
}
