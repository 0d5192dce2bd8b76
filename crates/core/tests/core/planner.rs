//! What the merge queue tests next, and whom it blames.

use std::collections::BTreeSet;

use metacore_contracts::evidence::{Finding, GateResult};
use metacore_contracts::{CommitId, TaskId};
use metacore_core::command::Attempt;
use metacore_core::queue::{InLine, Planner, target_is_red};
use metacore_core::{Digest, judge};

fn entries(count: u32) -> Vec<InLine> {
    let entry = |n| InLine { attempt: Attempt { task: TaskId(n), number: 1 }, alone: false, toolchain: None };
    (0..count).map(entry).collect()
}

fn tip(number: u8) -> CommitId {
    CommitId([number; 20])
}

#[derive(Default)]
struct Drained {
    merged: Vec<u32>,
    blamed: Vec<u32>,
    runs: usize,
}

/// Works off 64 entries. A tree is the set of its entries; each is run once, and once more before it is blamed.
fn drain(is_red: impl Fn(u64) -> bool) -> Drained {
    let (mut planner, mut queue, mut drained) = (Planner::default(), entries(64), Drained::default());
    let (mut target, mut tested) = (0, BTreeSet::new());
    while !queue.is_empty() {
        let batch = planner.next(tip(drained.merged.len() as u8), &queue);
        assert!(!batch.is_empty() && queue.starts_with(&batch), "a batch is the head of the queue");
        let numbers = batch.iter().map(|entry| entry.attempt.task.0);
        let tree = numbers.clone().fold(target, |tree, number| tree | 1 << number);
        tested.insert(tree);
        if !is_red(tree) {
            target = tree;
            drained.merged.extend(numbers);
            planner.merged(&batch, tip(drained.merged.len() as u8));
            queue.drain(..batch.len());
            continue;
        }
        planner.red(&batch);
        if batch.len() == 1 {
            tested.insert(target);
            drained.blamed.push(queue.remove(0).attempt.task.0);
        }
    }
    Drained { runs: tested.len() + drained.blamed.len(), ..drained }
}

#[test]
fn a_green_queue_merges_first_in_first_out_in_one_run() {
    let drained = drain(|_| false);
    assert_eq!((drained.merged, drained.runs), ((0..64).collect(), 1));
}

#[test]
fn three_bad_entries_among_64_cost_at_most_28_runs() {
    let mut random = fastrand::Rng::with_seed(6);
    let edges = [[0, 1, 2], [61, 62, 63], [0, 31, 63], [31, 32, 33], [0, 2, 4]].map(Vec::from);
    for mut bad in edges.into_iter().chain((0..1000).map(|_| random.choose_multiple(0..64_u32, 3))) {
        bad.sort_unstable();
        let drained = drain(|tree| bad.iter().any(|number| tree & 1 << number != 0));
        assert!(drained.runs <= 28, "{} runs for {bad:?}", drained.runs);
        assert_eq!(drained.merged, (0..64).filter(|number| !bad.contains(number)).collect::<Vec<_>>());
        assert_eq!(drained.blamed, bad);
    }
}

#[test]
fn an_entry_is_blamed_only_when_all_ahead_of_it_passed() {
    let has = |tree: u64, number: u32| tree & 1 << number != 0;
    assert_eq!(drain(|tree| has(tree, 5) && has(tree, 40)).blamed, [40]);
    // Entry 40 clashes only with entry 5, which clashes with entry 2 and so never merges.
    assert_eq!(drain(|tree| has(tree, 5) && (has(tree, 2) || has(tree, 40))).blamed, [5]);
}

#[test]
fn entries_that_cannot_share_a_run_keep_their_places() {
    let mut queue = entries(6);
    queue[2].alone = true;
    queue[5].toolchain = Some(Digest::of("other"));
    for (from, to) in [(0, 2), (2, 3), (3, 5), (5, 6)] {
        assert_eq!(Planner::default().next(tip(0), &queue[from..]), queue[from..to]);
    }
}

#[test]
fn a_search_starts_again_when_the_target_moves_or_a_suspect_leaves() {
    let queue = entries(8);
    for (now, queue_now) in [(tip(1), &queue[..]), (tip(0), &queue[1..])] {
        let mut planner = Planner::default();
        let batch = planner.next(tip(0), &queue);
        planner.red(&batch);
        assert_eq!(planner.next(tip(0), &queue), queue[..4]);
        assert_eq!(planner.next(now, queue_now), queue_now);
    }
}

#[test]
fn a_parked_entry_lets_a_fix_pass_and_then_has_its_place_again() {
    let (mut planner, queue) = (Planner::default(), entries(3));
    let batch = planner.next(tip(0), &queue[..1]);
    planner.red(&batch);
    planner.park(queue[0].clone());
    assert_eq!(planner.next(tip(0), &queue[..1]), []);

    let fix = planner.next(tip(0), &queue[..2]);
    assert_eq!(fix, queue[1..2]);
    planner.merged(&fix, tip(1));

    let rest = [queue[0].clone(), queue[2].clone()];
    assert_eq!(planner.next(tip(1), &rest), rest);
}

#[test]
fn the_target_is_to_blame_only_for_what_fails_on_it_too() {
    let red = |tests: &[&str]| GateResult::fail("tests", "red", tests.iter().map(|t| Finding::new(t, "")).collect());
    assert!(target_is_red(&[red(&["a"])], &[red(&["a", "b"])]).is_some());
    let (broken, absent) = (GateResult::error("tests", "no runner"), judge::no_test_command("tests", &[]));
    for (entry, on_tip) in [
        (red(&["a", "c"]), red(&["a", "b"])),
        (red(&["a"]), GateResult::pass("tests", "")),
        (broken.clone(), broken),
        (absent.clone(), absent),
    ] {
        assert_eq!(target_is_red(&[entry], &[on_tip]), None);
    }
}

#[test]
fn the_batch_that_was_tested_ahead_is_next_even_when_the_queue_has_grown() {
    let (mut planner, queue) = (Planner::default(), entries(6));
    let batch = planner.next(tip(0), &queue[..2]);
    assert_eq!(planner.speculate(&batch, &queue[..2]), None);
    assert_eq!(planner.speculate(&batch, &queue[..4]).unwrap(), queue[2..4]);
    planner.merged(&batch, tip(1));
    assert_eq!(planner.next(tip(1), &queue[2..]), queue[2..4]);
}

#[test]
fn nothing_is_tested_ahead_while_a_failure_is_hunted() {
    let (mut planner, queue) = (Planner::default(), entries(6));
    let batch = planner.next(tip(0), &queue[..4]);
    planner.speculate(&batch, &queue).unwrap();
    planner.red(&batch);
    let half = planner.next(tip(0), &queue);
    assert_eq!((&half[..], planner.speculate(&half, &queue)), (&queue[..2], None));
}
