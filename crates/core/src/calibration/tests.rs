use fastrand::Rng;

use super::*;

/// Groups of labels: a confidence, how many proved correct and how many wrong.
fn labels(groups: &[(f64, u32, u32)]) -> Tally {
    let mut tally = Tally::default();
    for &(confidence, correct, wrong) in groups {
        (0..correct + wrong).for_each(|index| tally.add(confidence, index < correct));
    }
    tally
}

fn with_max_error(max_error: f64) -> Policy {
    Policy { max_error: Some(max_error), ..Policy::default() }
}

#[track_caller]
fn assert_near(actual: f64, expected: f64) {
    assert!((actual - expected).abs() < 1e-6, "{actual} is not {expected}");
}

#[test]
fn the_scores_match_a_sum_over_the_labels() {
    let mut rng = Rng::with_seed(1);
    let (mut tally, mut squared_error) = (Tally::default(), 0.0);
    for _ in 0..5000 {
        let (confidence, correct) = (rng.f64(), rng.bool());
        tally.add(confidence, correct);
        squared_error += (confidence - f64::from(correct)).powi(2);
    }
    assert_near(tally.report(None).brier.unwrap(), squared_error / 5000.0);

    let report = labels(&[(0.3, 1, 1), (0.9, 2, 2), (1.0, 4, 0)]).report(None);
    let bins: Vec<_> = report.bins.iter().map(|bin| (bin.low, bin.high, bin.count, bin.accuracy)).collect();
    assert_eq!(bins, [(0.3, 0.4, 2, 0.5), (0.9, 1.0, 8, 0.75)]);
    assert_near(report.calibration_error.unwrap(), 0.2);
}

#[test]
fn no_labels_give_no_scores() {
    let report = Tally::default().report(None);
    assert_eq!((report.count, report.brier, report.platt, report.labels_needed), (0, None, None, None));
}

#[test]
fn a_changed_label_leaves_no_trace_and_the_size_is_bounded() {
    let mut rng = Rng::with_seed(2);
    let added: Vec<_> = (0..30_000).map(|_| (rng.f64(), rng.bool())).collect();
    let before = labels(&[(0.95, 3, 1)]);
    let mut tally = before.clone();

    added.iter().for_each(|&(confidence, correct)| tally.add(confidence, correct));
    assert!(tally.cells().len() <= 2002);
    assert_eq!(serde_json::from_str::<Tally>(&serde_json::to_string(&tally).unwrap()).unwrap(), tally);

    added.iter().for_each(|&(confidence, correct)| tally.remove(confidence, correct));
    tally.remove(0.5, true);
    assert_eq!(tally, before);
}

#[test]
fn the_fit_passes_through_platts_targets_even_when_the_outcomes_never_overlap() {
    let platt = labels(&[(0.2, 0, 8), (0.9, 18, 0)]).report(None).platt.unwrap();
    assert_near(platt.scale(0.2), 1.0 / 10.0);
    assert_near(platt.scale(0.9), 19.0 / 20.0);
}

#[test]
fn an_arbiter_that_always_says_the_same_is_scaled_to_its_record() {
    let tally = labels(&[(0.95, 20, 20)]);
    let standing = judge(&tally, &Tally::default(), 0.95, &Policy::default());
    assert_near(standing.calibrated.unwrap(), 0.5);
    assert!(standing.doubt.unwrap().starts_with("by 40 labels, a confidence of 0.95 is worth 0."));
}

#[test]
fn few_labels_or_good_ones_raise_no_doubt() {
    let few = labels(&[(0.95, 0, 29)]);
    assert_eq!(judge(&few, &few, 0.95, &Policy::default()), Standing::default());
    let good = labels(&[(0.95, 30, 0)]);
    assert_eq!(judge(&good, &good, 0.95, &Policy::default()).doubt, None);
}

#[test]
fn exactly_as_many_clean_labels_as_were_said_to_be_needed_certify_a_threshold() {
    for wrong in [0, 3] {
        let needed = labels(&[(0.95, 10, wrong)]).report(Some(0.05)).labels_needed.unwrap() as u32;
        let (short, enough) = (labels(&[(0.95, 9 + needed, wrong)]), labels(&[(0.95, 10 + needed, wrong)]));

        assert_eq!(short.report(Some(0.05)).certified_threshold, None);
        assert!(judge(&enough, &short, 0.95, &with_max_error(0.05)).doubt.unwrap().contains("takes 1 more label at"));
        assert_eq!(enough.report(Some(0.05)).certified_threshold, Some(0.95));
        assert_eq!(judge(&enough, &enough, 0.95, &with_max_error(0.05)).doubt, None);
    }
}

#[test]
fn only_a_confidence_with_a_clean_record_of_its_own_merges() {
    let merges =
        |tally: &Tally, confidence| judge(&Tally::default(), tally, confidence, &with_max_error(0.05)).doubt.is_none();

    let good_at_the_top = labels(&[(0.85, 60, 40), (0.95, 300, 0)]);
    assert!(merges(&good_at_the_top, 0.97) && !merges(&good_at_the_top, 0.9) && !merges(&good_at_the_top, 0.5));

    let good_only_below_the_threshold = labels(&[(0.8, 2000, 0), (0.95, 80, 20)]);
    assert!(!merges(&good_only_below_the_threshold, 0.95));
}

#[test]
fn a_rate_that_is_no_rate_certifies_nothing() {
    for max_error in [0.0, 1.0, -1.0, 5.0, f64::NAN, 1e-300] {
        assert_eq!(labels(&[(0.95, 500, 0)]).report(Some(max_error)).certified_threshold, None, "{max_error}");
    }
}

/// The share of streams in which a threshold is ever certified for a 10% error rate, read after every 10 labels.
fn share_certified(streams: u32, true_error: f64) -> f64 {
    let mut rng = Rng::with_seed(3);
    let certifies = |_: &u32| {
        let mut tally = Tally::default();
        (0..100).any(|_| {
            for _ in 0..10 {
                tally.add([0.7, 0.8, 0.85, 0.9, 0.95, 1.0][usize::from(rng.u8(..6))], rng.f64() >= true_error);
            }
            certify::rungs(&tally, 0.1).any(|rung| rung.labels_needed == 0)
        })
    };
    (0..streams).filter(certifies).count() as f64 / f64::from(streams)
}

#[test]
fn a_bad_threshold_is_certified_in_at_most_one_stream_in_twenty() {
    let share = share_certified(400, 0.1);
    assert!(share <= 0.05, "{share}");
}

#[test]
fn a_good_threshold_is_certified_in_the_end() {
    let share = share_certified(100, 0.04);
    assert!(share >= 0.95, "{share}");
}

#[test]
fn a_csv_reads_the_same_however_it_was_saved() {
    for csv in [
        "confidence,correct\n0.9,1\n0.25,0\n",
        "0.9,1\n0.25,0",
        "\u{feff}Confidence,CORRECT\r\n\r\n0.9,TRUE\r\n  \r\n0.25,False\r\n,\r\n",
        "confidence,correct\r0.9,1\r0.25,0\r",
        "correct;task;confidence\n1;a;0,9\n0;b;0,25\n",
        "0,9;1\n0,25;0\n",
        "0.9\t1\n0.25\t0\n",
        ",note, correct ,\"confidence\"\n0,\"one, two\nthree\",1.0, 9e-1\n1,,0.0,\".25\"\n",
        "0.9,1,fine; merged\n0.25,0\n",
    ] {
        let tally = labels(&[(0.9, 1, 0), (0.25, 0, 1)]);
        assert_eq!(Tally::from_csv(csv), Ok(Imported { tally, skipped: 0 }), "{csv:?}");
    }
}

#[test]
fn rows_with_a_blank_are_skipped_and_counted() {
    assert_eq!(Tally::from_csv(",1\n0.9,1\n0.8,\n"), Ok(Imported { tally: labels(&[(0.9, 1, 0)]), skipped: 2 }));
}

#[test]
fn a_bad_row_is_named_by_its_line() {
    for (csv, message) in [
        ("confidence,correct\r\n0.9,1\r\n\r\n85,1\r\n", "line 4: the confidence `85` is not a number from 0 to 1"),
        ("NaN,1\n", "line 1: the confidence `NaN` is not a number from 0 to 1"),
        ("high,1\n", "line 1: the confidence `high` is not a number from 0 to 1"),
        ("0.9,1\n0.9,maybe\n", "line 2: `correct` is `maybe`; write 1, 0, true or false"),
        ("0.9,1\n0.9\n", "line 2: a column is missing; each row needs `confidence` and `correct`"),
        ("\nscore,correct\n0.9,1\n", "line 2: the header must name the columns `confidence` and `correct`"),
    ] {
        assert_eq!(Tally::from_csv(csv).unwrap_err().to_string(), message);
    }
}
