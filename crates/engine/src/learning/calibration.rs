//! Reporting how far each arbiter's confidence has held.

use metacore_core::calibration::{Report, Tally};
use metacore_core::{Action, Caller};

use crate::api::{CalibrationGroup, CalibrationQuery, CalibrationView};
use crate::{Engine, Error, Result};

impl CalibrationQuery {
    pub fn check(self) -> Result<Option<f64>> {
        match self.max_error {
            Some(rate) if !(rate > 0.0 && rate < 1.0) => {
                Err(Error::invalid(format!("{rate} is not an error rate")).hint("write 5% as 0.05"))
            }
            rate => Ok(rate),
        }
    }
}

/// Every label describes; only those that were not chosen by their outcome certify.
fn report(all: &Tally, unbiased: &Tally, max_error: Option<f64>) -> Report {
    let Report { certified_threshold, labels_needed, .. } = unbiased.report(max_error);
    Report { certified_threshold, labels_needed, ..all.report(None) }
}

impl Engine {
    pub fn calibration(&self, caller: Caller, query: CalibrationQuery) -> Result<CalibrationView> {
        caller.may(Action::Browse)?;
        let (max_error, known) = (query.check()?, self.known_repos());
        let (mut all, mut unbiased, mut groups, mut to_review) =
            (Tally::default(), Tally::default(), Vec::new(), Vec::new());
        for (source, lessons) in &self.supervisor.learning().repos {
            let repo = known.iter().find(|repo| repo.1 == *source).map_or(source, |repo| &repo.0);
            to_review.extend(&lessons.to_review);
            for labels in &lessons.labels {
                all.absorb(&labels.all);
                unbiased.absorb(&labels.unbiased);
                let report = report(&labels.all, &labels.unbiased, max_error);
                groups.push(CalibrationGroup { repo: repo.clone(), judge: labels.judge.clone(), report });
            }
        }
        Ok(CalibrationView { overall: report(&all, &unbiased, max_error), groups, to_review })
    }
}
