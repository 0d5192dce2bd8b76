//! Roles, and a worker's token.

use std::assert_matches;

use metacore_contracts::messages::{Handoff, NewTask, Role, Ruling};
use metacore_core::command::{Command, Message, Operation, Submission};
use metacore_core::reroute::Draft;
use metacore_core::{Caller, Fault, HoldKind, Refusal, State, decide};

use crate::world::*;

#[test]
fn each_message_is_for_its_own_roles_and_the_operator() {
    use Role::*;
    let mut world = World::new();
    let task = world.submit_external("direct");
    world.send(Caller::Orchestrator, task, Message::Next).unwrap();
    let (dispatch, rulebook) = (world.dispatch(task), world.rulebook.clone());
    let draft = Draft { map: "tdd".into(), node: "implementer".into(), why: misfit() };
    let rework = Message::Rework { instructions: None, files: Vec::new(), commit: None, rulebook: rulebook.clone() };
    let table: [(Message, &[Role]); 13] = [
        (Message::WorkerStarted, &[Worker]),
        (Message::WorkerActivity, &[Worker]),
        (Message::WorkerFailed { reason: None }, &[Worker]),
        (world.patch(task, GOOD), &[Worker]),
        (Message::Cancel { reason: None }, &[Worker, Orchestrator]),
        (Message::Handoff(dispatch, Handoff::default()), &[Worker, Orchestrator]),
        (Message::Draft(dispatch, draft), &[Worker, Orchestrator]),
        (Message::Verdict { verdict: verdict(Ruling::Approve, 1.0), commit: None }, &[Arbiter]),
        (Message::Next, &[Orchestrator]),
        (Message::RequestReroute(misfit()), &[Orchestrator]),
        (rework, &[Orchestrator]),
        (approval(None, &[]), &[]),
        (Message::Retry { rulebook, toolchain: None }, &[]),
    ];
    for (message, roles) in table {
        for caller in [Caller::Operator, Caller::Orchestrator, Caller::Arbiter, Caller::Worker(dispatch)] {
            let answer = decide(&world.hub, Command::Send(caller, task, message.clone()), &world.context);
            let is_forbidden = answer.is_err_and(|refusal| refusal.fault() == Fault::Forbidden);
            let is_allowed = caller == Caller::Operator || roles.contains(&caller.role());
            assert_ne!(is_forbidden, is_allowed, "{caller:?} sends {message:?}");
        }
    }
}

#[test]
fn only_an_orchestrator_submits_and_only_an_operator_runs_the_hub() {
    let mut world = World::new();
    let task = world.submit_as(Caller::Orchestrator, request("add retries")).unwrap();
    let worker = Caller::Worker(world.dispatch(task));
    for caller in [Caller::Arbiter, worker] {
        assert_eq!(world.submit_as(caller, request("more")).unwrap_err().fault(), Fault::Forbidden);
    }
    for caller in [Caller::Orchestrator, Caller::Arbiter, worker] {
        assert_eq!(
            world.decide(Command::Operate(caller, Operation::PauseQueue)).unwrap_err().fault(),
            Fault::Forbidden
        );
    }
}

#[test]
fn only_an_operator_loosens_the_tests() {
    let mut world = World::new();
    for (loose, field) in [
        (NewTask { require_tests: Some(false), ..request("x") }, "`require_tests`"),
        (NewTask { changes_tests: vec!["tests".into()], ..request("x") }, "`changes_tests`"),
    ] {
        assert_says(world.submit_as(Caller::Orchestrator, loose.clone()).unwrap_err(), &["only an operator", field]);
        world.submit_as(Caller::Operator, loose).unwrap();
    }
}

#[test]
fn only_an_operator_registers_a_repo_by_using_its_path() {
    let mut world = World::new();
    let first_use = Box::new(Submission { registers: Some("trunk".into()), ..world.submission(request("x")) });
    assert_matches!(
        world.decide(Command::Submit(Caller::Orchestrator, first_use.clone())),
        Err(Refusal::OperatorOnly(_))
    );
    world.decide(Command::Submit(Caller::Operator, first_use)).unwrap();
    assert_eq!(world.hub.board.repos["repo"], lane());
}

#[test]
fn a_workers_token_is_good_for_one_dispatch_of_one_task() {
    let mut world = World::new();
    let (task, other) = (world.submit("add retries"), world.submit("another"));
    let first = world.dispatch(task);
    let cancel = Message::Cancel { reason: None };
    assert_eq!(world.send(Caller::Worker(first), other, cancel.clone()), Err(Refusal::OtherTask(first)));

    world.agent_edits(task, BUGGY);

    assert_eq!(world.send(Caller::Worker(first), task, cancel.clone()), Err(Refusal::TokenExpired(first)));
    world.send(Caller::Worker(world.dispatch(task)), task, cancel).unwrap();
    assert_eq!(world.state(task), State::Cancelled);
}

#[test]
fn the_token_of_a_stopped_turn_stays_dead_after_a_retry() {
    let mut world = World::new();
    let task = world.submit("add retries");
    let stopped = world.dispatch(task);
    world.report(task, trouble(HoldKind::Stalled));
    world.retry(task).unwrap();
    assert_eq!(world.send(Caller::Worker(stopped), task, Message::WorkerActivity), Err(Refusal::TokenExpired(stopped)));
}

#[test]
fn nothing_outside_takes_the_turn_of_a_worker_that_the_hub_runs() {
    let mut world = World::new();
    let task = world.submit("add retries");
    let handoff = Message::Handoff(world.dispatch(task), Handoff::default());
    for answer in [
        world.send(Caller::Orchestrator, task, handoff),
        world.send(Caller::Orchestrator, task, Message::Next),
        world.worker_sends_patch(task, GOOD),
    ] {
        assert_matches!(answer, Err(Refusal::NotExternal { .. }));
    }
}
