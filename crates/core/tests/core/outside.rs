//! Tasks whose turns something outside the hub takes.

use std::assert_matches;

use metacore_contracts::messages::{Handoff, NewTask};
use metacore_contracts::{DispatchId, TaskId};
use metacore_core::command::Message;
use metacore_core::{Caller, HoldKind, Refusal, State};

use crate::world::*;

fn next(world: &mut World, task: TaskId) {
    world.send(Caller::Orchestrator, task, Message::Next).unwrap();
}

fn hand_off(world: &mut World, dispatch: DispatchId) -> Result<(), Refusal> {
    world.send(Caller::Orchestrator, dispatch.task, Message::Handoff(dispatch, Handoff::default()))
}

#[test]
fn an_external_task_costs_nothing_until_next_worker_started_or_patch_ready() {
    let mut world = World::new();
    let [asked, started, patched] = ["direct"; 3].map(|map| world.submit_external(map));
    assert_eq!((world.state(asked), world.task(asked).want()), (State::Dispatched, None));

    next(&mut world, asked);
    world.send(Caller::Worker(DispatchId { task: started, number: 1 }), started, Message::WorkerStarted).unwrap();
    world.worker_sends_patch(patched, GOOD).unwrap();

    assert_eq!([asked, started].map(|task| world.task(task).pending().unwrap().started), [false, true]);
    assert_eq!(world.state(patched), State::Merging);
}

#[test]
fn handoff_only_records_and_next_lands() {
    let mut world = World::new();
    let task = world.submit_external("tdd");
    next(&mut world, task);
    let first = world.agent_begins(task, &[("tests/new", "todo")]);
    next(&mut world, task);
    assert_eq!(world.dispatch(task), first);

    hand_off(&mut world, first).unwrap();
    assert_eq!(world.dispatch(task), first);
    next(&mut world, task);

    assert_eq!(world.seat(task), "tdd/implementer");
    assert_eq!(hand_off(&mut world, first), Err(Refusal::NotPending(first)));
}

#[test]
fn what_a_worker_claims_of_its_patch_is_never_believed() {
    let mut world = World::new();
    let task = world.submit_external("direct");
    world.worker_sends_patch(task, &[("elsewhere", "bug")]).unwrap();
    assert_eq!(world.reworks(task), 1);
    assert_says(world.prompt(task), &["scope: not fine", "tests: not fine"]);
}

#[test]
fn a_patch_wins_over_the_files_of_a_lent_workspace() {
    let mut world = World::new();
    let task = world.submit_external("direct");
    next(&mut world, task);
    world.agent_begins(task, BUGGY);
    world.worker_sends_patch(task, GOOD).unwrap();
    assert_eq!((world.state(task), world.work(task, "src/a")), (State::Merging, Some("new")));
}

#[test]
fn a_patch_is_refused_while_the_task_waits_for_others_or_is_past_its_turn() {
    let mut world = World::new();
    let first = world.submit_external("direct");
    let second = world.submit_with(NewTask { after: vec![first], worker: Some("external".into()), ..request("x") });
    world.worker_sends_patch(first, GOOD).unwrap();
    assert_eq!(world.worker_sends_patch(second, GOOD), Err(Refusal::Blocked(second)));
    assert_matches!(world.worker_sends_patch(first, BUGGY), Err(Refusal::WrongState { .. }));
}

#[test]
fn a_workspace_that_a_rework_left_behind_never_replaces_later_work() {
    let mut world = World::new();
    let task = world.submit_external("direct");
    world.worker_sends_patch(task, &[("src/a", "new"), ("tests/old", "skip")]).unwrap();
    world.rework(task).unwrap();
    let unsaved = world.agent_begins(task, BUGGY);
    world.disk_full = true;
    hand_off(&mut world, unsaved).unwrap();
    next(&mut world, task);
    world.rework(task).unwrap();
    let dispatch = world.dispatch(task);
    hand_off(&mut world, dispatch).unwrap();
    next(&mut world, task);
    world.approve(task, &["test-integrity"]).unwrap();
    world.report(task, trouble(HoldKind::GateError));

    world.disk_full = false;
    world.retry(task).unwrap();

    assert_eq!(world.work(task, "src/a"), Some("new"));
    world.queue_runs();
    assert_eq!(world.state(task), State::Merged);
}
