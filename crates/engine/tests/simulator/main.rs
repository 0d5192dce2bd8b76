//! The real core and the real engine loop, on fake time, workers, git and store, under faults that follow from a seed.
//!
//! `METACORE_SEEDS=FROM..TO` runs other seeds. A range of one seed prints all that happens in its run.

mod agents;
mod cluster;
mod faults;
#[path = "../../../core/tests/core/world/git.rs"]
mod git;
mod people;
mod project;
mod promises;
mod repo;
mod run;
mod scheduler;
mod store;
mod world;

use std::collections::BTreeSet;
use std::ops::Range;

use metacore_core::{State, Task};
use parking_lot::Mutex;

use crate::faults::{Fault, ODDS};
use crate::run::{Homes, Outcome, Plan, run};

const SEEDS: Range<u64> = 0..2000;
/// After so many failures the other seeds are not run.
const MOST_FAILURES: usize = 10;

fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("METACORE_SEEDS").ok()?;
    let range = text.split_once("..").and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
    Some(range.expect("METACORE_SEEDS is FROM..TO"))
}

/// The faults that struck in a run, and the states and holds that its tasks were in.
fn reached(outcome: &Outcome) -> BTreeSet<String> {
    let name = |task: &Task| task.hold.as_ref().map_or_else(|| task.state().to_string(), |hold| hold.kind.to_string());
    let states = outcome.states.iter().flatten().map(|task| name(task));
    states.chain(outcome.struck.iter().map(|fault| format!("{fault:?}"))).collect()
}

#[test]
fn every_promise_holds_under_faults_and_every_task_comes_to_rest_after_them() {
    let range = chosen_seeds().unwrap_or(SEEDS);
    let (seeds, failures, seen) = (Mutex::new(range.clone()), Mutex::new(Vec::new()), Mutex::new(BTreeSet::new()));
    let take_seeds = || {
        let homes = Homes::new();
        let next = || seeds.lock().next().filter(|_| failures.lock().len() < MOST_FAILURES);
        for seed in std::iter::from_fn(next) {
            let outcome = run(Plan::Storm(seed), &homes);
            if range.end - range.start == 1 {
                println!("{}", outcome.history.join("\n"));
            }
            seen.lock().extend(reached(&outcome));
            failures.lock().extend(outcome.failure.map(|why| format!("METACORE_SEEDS={seed}..{}: {why}", seed + 1)));
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(take_seeds);
        }
    });
    let (failures, seen) = (failures.into_inner(), seen.into_inner());
    assert!(failures.is_empty(), "these seeds fail, and do so again:\n{}", failures.join("\n"));

    let states = "MERGED CANCELLED confidence hitl arbiter rework-limit gate-error worker-error stalled budget \
                  no-change dependency checkout";
    let wanted = states.split(' ').map(String::from).chain(ODDS.map(|(fault, _)| format!("{fault:?}")));
    let missed: Vec<String> = wanted.filter(|name| range == SEEDS && !seen.contains(name)).collect();
    assert!(missed.is_empty(), "no run reached {missed:?}");
}

#[test]
fn a_crash_at_any_durable_step_still_merges_each_task_once() {
    let homes = Homes::new();
    for after in 0.. {
        let Outcome { failure, history, struck, states } = run(Plan::OneCrash(after), &homes);
        let ends: Vec<State> = states.iter().map(|versions| versions.last().unwrap().state()).collect();
        assert_eq!((failure, ends), (None, vec![State::Merged; 3]), "{}", history.join("\n"));
        if !struck.contains(&Fault::Crash) {
            return assert!(after > 50, "a run has only {after} durable steps");
        }
    }
}

#[test]
fn one_seed_gives_one_history() {
    let histories = |seeds: Vec<u64>| {
        let homes = Homes::new();
        seeds.into_iter().map(|seed| run(Plan::Storm(seed), &homes).history).collect::<Vec<_>>()
    };
    let first = histories((0..40).collect());
    // Another thread has other hash keys and other randomness in Tokio.
    let again = std::thread::spawn(move || histories((0..40).rev().collect())).join().unwrap();

    for (seed, (first, again)) in first.iter().zip(again.iter().rev()).enumerate() {
        assert_eq!(first.iter().zip(again).find(|(a, b)| a != b), None, "seed {seed}");
        assert_eq!(first.len(), again.len(), "seed {seed}");
    }
    assert_eq!(BTreeSet::from_iter(&first).len(), first.len(), "each seed has a history of its own");
}
