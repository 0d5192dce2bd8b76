//! Turns that a remote worker takes.

use std::assert_matches;

use metacore_contracts::TaskId;
use metacore_core::command::{Attempt, Command, Report};
use metacore_core::{Digest, HoldKind, Refusal, State, Want};

use crate::world::World;

fn send_away(world: &mut World, task: TaskId, at_once: Option<usize>) -> Result<(), Refusal> {
    let report = Report::ReadyToSend { prompt_version: Digest::of("prompt"), at_once };
    world.decide(Command::Report(Attempt::from(&*world.task(task)), report))
}

fn asks(world: &mut World, task: TaskId) {
    world.report(task, Report::CameBack { work: None, handoff: "decision: blocked".into(), asks: true });
}

#[test]
fn a_turn_stays_away_across_a_restart_and_is_recalled_only_once_its_task_is_cancelled() {
    let mut world = World::new();
    let task = world.submit("add retries");
    send_away(&mut world, task, None).unwrap();
    let sent = Attempt::from(&*world.task(task));
    world.restart();
    assert_eq!((world.task(task).is_away(), world.task(task).want()), (true, Some(Want::Turn)));

    world.is_slow = true;
    world.cancel(task).unwrap();
    world.decide(Command::Report(sent, Report::Acknowledged("late".into()))).unwrap();
    world.restart();

    assert_eq!(world.task(task).want(), Some(Want::Recall));
    assert_eq!(world.task(task).conversations.values().collect::<Vec<_>>(), ["late"]);
    let late = Report::CameBack { work: None, handoff: String::new(), asks: false };
    assert_eq!(world.decide(Command::Report(sent, late)), Err(Refusal::Superseded));
    world.catch_up();
    assert!(world.task(task).is_settled());
}

#[test]
fn a_worker_that_asks_is_left_waiting_for_its_answer_and_frees_its_place() {
    let mut world = World::new();
    let [first, second] = ["one", "two"].map(|prompt| world.submit(prompt));
    send_away(&mut world, first, Some(1)).unwrap();
    assert_matches!(send_away(&mut world, second, Some(1)), Err(Refusal::WorkerBusy(_)));

    asks(&mut world, first);

    assert_eq!(world.hold(first), Some(HoldKind::NeedsOrchestrator));
    send_away(&mut world, second, Some(1)).unwrap();
    world.rework(first).unwrap();
    assert_eq!((world.state(first), world.task(first).away.is_some()), (State::InProgress, true));
}

#[test]
fn a_worker_that_asks_is_recalled_when_the_task_goes_to_another_agent() {
    let mut world = World::new();
    let task = world.submit("add retries");
    send_away(&mut world, task, None).unwrap();
    asks(&mut world, task);

    world.is_slow = true;
    world.request_reroute(task).unwrap();

    assert_eq!(world.task(task).want(), Some(Want::Recall));
}
