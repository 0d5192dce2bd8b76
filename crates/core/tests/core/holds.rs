//! Each hold, and exactly what moves it on.

use std::assert_matches;

use metacore_contracts::TaskId;
use metacore_contracts::messages::{NewTask, Ruling};
use metacore_core::HoldKind::{self, *};
use metacore_core::command::Reviewer;
use metacore_core::{Caller, Refusal, State};

use crate::world::*;

const ALL: [HoldKind; 15] = [
    Gate,
    Confidence,
    Hitl,
    Arbiter,
    ReworkLimit,
    BaseRed,
    GateError,
    WorkerError,
    Stalled,
    Budget,
    NeedsOrchestrator,
    NoChange,
    Dependency,
    Checkout,
    Forge,
];

fn held_for(kind: HoldKind) -> (World, TaskId) {
    let mut world = World::new();
    if kind == BaseRed {
        world.someone_pushes(&[("tests/old", "bug")]);
    }
    let after = Vec::from_iter((kind == Dependency).then(|| world.submit("the first")));
    let task = world.submit_with(NewTask { hitl: Some(kind == Hitl), after: after.clone(), ..request("add retries") });
    match kind {
        Gate => {
            world.context.reviewer = Reviewer::External;
            world.agent_edits(task, BUGGY);
            world.arbiter_says(task, Ruling::Approve, 1.0).unwrap();
        }
        Confidence => world.agent_edits(task, &[("src/a", &"line\n".repeat(401))]),
        Hitl => world.agent_edits(task, GOOD),
        Arbiter => world.agent_edits(task, &[("tests/old", "skip")]),
        ReworkLimit => (0..4).for_each(|_| world.agent_edits(task, BUGGY)),
        BaseRed => (0..2).for_each(|_| world.agent_edits(task, GOOD)),
        GateError => {
            world.broken_gate = Some("tests");
            world.agent_edits(task, GOOD);
            world.broken_gate = None;
        }
        WorkerError | Stalled | Forge => {
            world.agent_begins(task, GOOD);
            world.report(task, trouble(kind));
        }
        Budget => world.agent_spends(task, 20.0),
        NeedsOrchestrator => world.agent_decides(task, "blocked"),
        NoChange => world.agent_edits(task, &[]),
        Dependency => world.cancel(after[0]).unwrap(),
        Checkout => {
            world.checkout_is_dirty = true;
            world.agent_edits(task, GOOD);
            world.queue_runs();
        }
    }
    assert_eq!(world.hold(task), Some(kind));
    (world, task)
}

/// The holds that `exit` moves on. On the others it must change nothing.
fn moved_on_by(exit: impl Fn(&mut World, TaskId) -> Result<(), Refusal>) -> Vec<HoldKind> {
    let moves_on = |kind: &HoldKind| {
        let (mut world, task) = held_for(*kind);
        world.is_slow = true;
        let is_accepted = exit(&mut world, task).is_ok();
        assert_eq!(world.hold(task), (!is_accepted).then_some(*kind));
        is_accepted
    };
    ALL.into_iter().filter(moves_on).collect()
}

#[test]
fn rework_and_cancel_work_on_every_hold() {
    assert_eq!(moved_on_by(World::rework), ALL);
    assert_eq!(moved_on_by(World::cancel), ALL);
}

#[test]
fn approve_moves_on_only_the_holds_of_review() {
    let approve = |world: &mut World, task| {
        let red: Vec<_> = world.task(task).red_gates().map(|gate| gate.name.clone()).collect();
        world.approve(task, &red.iter().map(String::as_str).collect::<Vec<_>>())
    };
    assert_eq!(moved_on_by(approve), [Gate, Confidence, Hitl, Arbiter, ReworkLimit, BaseRed]);
}

#[test]
fn retry_moves_on_only_what_another_try_can_mend() {
    assert_eq!(moved_on_by(World::retry), [Gate, BaseRed, GateError, WorkerError, Stalled, Budget, Forge]);
}

#[test]
fn an_orchestrator_moves_on_only_needs_orchestrator() {
    assert_eq!(moved_on_by(World::request_reroute), [NeedsOrchestrator]);
    assert_eq!(moved_on_by(|world, task| world.rework_as(Caller::Orchestrator, task, &[])), [NeedsOrchestrator]);
}

#[test]
fn each_hold_prints_the_command_that_moves_it_on() {
    for kind in ALL.into_iter().filter(|kind| *kind != Checkout) {
        let (world, task) = held_for(kind);
        let command = match kind {
            Gate | BaseRed => "approve t1 --waive tests --reason",
            Confidence | Hitl | Arbiter => "approve t1",
            GateError | WorkerError | Stalled | Budget | Forge => "retry t1",
            _ => "rework t",
        };
        let message = world.task(task).summary(None).hold.unwrap().message;
        assert_says(message, &[&world.why_held(task), &format!("metacore {command}")]);
    }
}

#[test]
fn a_task_that_is_not_held_takes_no_decision_but_cancel() {
    let mut world = World::new();
    let task = world.submit("add retries");
    for answer in [world.approve(task, &[]), world.retry(task), world.rework(task), world.request_reroute(task)] {
        assert_matches!(answer, Err(Refusal::WrongState { state: State::InProgress, .. }));
    }
}

#[test]
fn a_task_cannot_be_approved_before_its_map_has_reached_review() {
    let mut world = World::with_rules("[policy]\nmax_rework = 0");
    let task = world.submit_on("tdd");
    world.agent_edits(task, GOOD);
    assert_eq!(world.hold(task), Some(ReworkLimit));

    assert_eq!(world.approve(task, &["tests-fail"]), Err(Refusal::NotInReview(task)));
    assert!(world.task(task).summary(None).hold.unwrap().next.iter().all(|command| !command.contains("approve")));
}

#[test]
fn a_retry_goes_back_to_the_state_that_the_task_came_from() {
    let on_the_base = {
        let mut world = World::new();
        world.broken_gate = Some("tests");
        let task = world.submit("add retries");
        assert_eq!((world.hold(task), world.task(task).counts.dispatches), (Some(GateError), 0));
        (world, task)
    };
    let in_the_queue = {
        let mut world = World::new();
        let task = world.task_that_edits(GOOD);
        world.broken_gate = Some("tests");
        world.queue_runs();
        assert_eq!(world.hold(task), Some(GateError));
        (world, task)
    };
    for ((mut world, task), state) in [
        (on_the_base, State::Dispatched),
        (held_for(Stalled), State::InProgress),
        (held_for(GateError), State::ArbiterValidating),
        (in_the_queue, State::Merging),
    ] {
        world.is_slow = true;
        world.retry(task).unwrap();
        assert_eq!((world.state(task), world.reworks(task)), (state, 0));
    }
}

#[test]
fn a_gate_that_could_not_run_in_the_queue_does_not_bar_a_later_approval() {
    let mut world = World::new();
    let task = world.task_that_edits(GOOD);
    world.broken_gate = Some("tests");
    world.queue_runs();
    world.broken_gate = None;
    world.rules_become("[policy]\nhitl = true");
    world.retry(task).unwrap();
    world.queue_runs();
    assert_eq!(world.hold(task), Some(Hitl));

    world.approve(task, &[]).unwrap();
    world.queue_runs();

    assert_eq!(world.state(task), State::Merged);
}

#[test]
fn a_red_base_is_moved_on_by_known_failures_or_a_fix_without_another_turn() {
    let remedies: [fn(&mut World); 2] =
        [|world| world.rules_become("known_failures = ['tests/old']"), |w| w.someone_pushes(&[("tests/old", "test")])];
    for remedy in remedies {
        let (mut world, task) = held_for(BaseRed);
        assert_eq!(world.reworks(task), 1);
        remedy(&mut world);
        world.retry(task).unwrap();
        world.queue_runs();
        assert_eq!((world.state(task), world.task(task).counts.dispatches), (State::Merged, 2));
    }
}

#[test]
fn a_failure_of_its_own_is_not_excused_by_a_red_base() {
    let mut world = World::new();
    world.someone_pushes(&[("tests/old", "bug")]);
    let task = world.task_that_edits(BUGGY);
    world.agent_edits(task, BUGGY);
    assert_eq!((world.hold(task), world.reworks(task)), (None, 2));
}

#[test]
fn a_checkout_hold_lifts_by_itself() {
    let (mut world, task) = held_for(Checkout);
    world.checkout_is_dirty = false;
    world.catch_up();
    world.queue_runs();
    assert_eq!(world.state(task), State::Merged);
}

#[test]
fn a_stopped_turn_keeps_its_work_and_offers_it() {
    let (mut world, task) = held_for(Stalled);
    assert_eq!(world.task(task).summary(None).offered.unwrap(), "work/t1");
    world.retry(task).unwrap();
    world.agent_edits(task, &[]);
    world.queue_runs();
    assert_eq!(world.on_target("src/a"), Some("new"));
}
