//! A task from submission to its end, and the results that come too late for it.

use metacore_contracts::TaskId;
use metacore_contracts::messages::NewTask;
use metacore_core::State::{self, *};
use metacore_core::command::{Attempt, Command, Message, Report};
use metacore_core::{Caller, HoldKind, Refusal, Want};

use crate::world::*;

#[test]
fn the_transition_table_is_the_documented_one() {
    let table: [(State, &[State]); 5] = [
        (Dispatched, &[InProgress, HumanRequired, Failed, Cancelled]),
        (InProgress, &[ArbiterValidating, HumanRequired, Failed, Cancelled]),
        (ArbiterValidating, &[Merging, InProgress, HumanRequired, Cancelled]),
        (HumanRequired, &[Merging, InProgress, Dispatched, ArbiterValidating, Failed, Cancelled]),
        (Merging, &[Merged, InProgress, HumanRequired, Cancelled]),
    ];
    for (from, to) in State::ALL.into_iter().flat_map(|from| State::ALL.map(|to| (from, to))) {
        let allowed = table.iter().any(|(state, successors)| *state == from && successors.contains(&to));
        assert_eq!(from.successors().contains(&to), allowed, "{from} to {to}");
    }
}

/// A task that has gone as far as `state` on the way to a merge.
fn task_in(state: State) -> (World, TaskId) {
    let mut world = World::new();
    world.is_slow = true;
    let task = world.submit("add retries");
    for _ in 0..10 {
        match world.task(task).want() {
            _ if world.state(task) == state => return (world, task),
            Some(Want::Turn) => world.agent_edits(task, GOOD),
            Some(_) => _ = world.step(task),
            None => _ = world.queue_round(),
        }
    }
    panic!("the task never became {state}");
}

#[test]
fn honest_work_merges_unattended_as_one_commit() {
    let (world, task) = task_in(Merged);
    assert_eq!(world.history(), ["initial", "add retries"]);
    assert_eq!(world.on_target("src/a"), Some("new"));
    let view = world.task(task).view(None);
    assert_eq!((view.merged_commit, view.offered), (Some(world.git.tip), None));
    assert!(!world.task(task).is_live());
}

#[test]
fn a_task_can_be_cancelled_in_every_live_state() {
    for state in [Dispatched, InProgress, ArbiterValidating, Merging] {
        let (mut world, task) = task_in(state);
        world.cancel(task).unwrap();
        world.queue_runs();
        assert_eq!((world.state(task), world.history()), (Cancelled, vec!["initial"]), "from {state}");
    }
}

#[test]
fn a_worker_can_fail_a_task_only_before_review() {
    for (state, after) in
        [(Dispatched, Failed), (InProgress, Failed), (ArbiterValidating, ArbiterValidating), (Merging, Merging)]
    {
        let (mut world, task) = task_in(state);
        let answer = world.send(Caller::Operator, task, Message::WorkerFailed { reason: None });
        assert_eq!((answer.is_ok(), world.state(task)), (after == Failed, after));
    }
}

#[test]
fn nothing_moves_a_task_that_has_ended() {
    let endings = [Message::Cancel { reason: None }, Message::WorkerFailed { reason: None }].map(|ending| {
        let (mut world, task) = task_in(InProgress);
        world.send(Caller::Operator, task, ending).unwrap();
        (world, task)
    });
    for (mut world, task) in endings.into_iter().chain([task_in(Merged)]) {
        let entries = world.log.len();
        let signals = [Message::WorkerStarted, Message::WorkerActivity, Message::WorkerFailed { reason: None }];
        let answers = signals.map(|signal| world.send(Caller::Operator, task, signal));
        let decisions = [world.cancel(task), world.retry(task), world.rework(task), world.approve(task, &[])];
        assert!(answers.iter().chain(&decisions).all(Result::is_err), "{}", world.state(task));
        assert_eq!(world.log.len(), entries);
    }
}

#[test]
fn a_branch_may_not_be_main_master_or_the_target_however_spelled() {
    let mut world = World::new();
    for branch in ["main", "Master", "refs/heads/trunk", "heads/main", "origin/TRUNK", " main "] {
        let refusal = world.submit_as(Caller::Operator, NewTask { branch: branch.into(), ..request("x") });
        assert_eq!(refusal, Err(Refusal::ReservedBranch(branch.into())));
    }
    let task = world.submit_with(NewTask { branch: "refs/heads/main-{id}".into(), ..request("x") });
    assert_eq!(world.task(task).spec.branch, "main-t1");
}

#[test]
fn a_bad_submission_names_its_cause_and_stores_nothing() {
    let mut world = World::new();
    for (bad, cause) in [
        (request(" \n"), "`prompt`"),
        (NewTask { files: Vec::new(), ..request("x") }, "`files`"),
        (NewTask { files: vec!["../up".into()], ..request("x") }, "`../up`"),
        (NewTask { map: Some("tddd".into()), ..request("x") }, "no map `tddd`"),
        (NewTask { after: vec![TaskId(1)], ..request("x") }, "no task t1"),
        (request("- Add it — check: presnt `a` in `b`"), "cannot be read"),
    ] {
        assert_says(world.submit_as(Caller::Operator, bad).unwrap_err(), &[cause]);
    }
    assert_eq!(world.log, []);
}

#[test]
fn a_task_waits_for_its_after_tasks_and_takes_its_base_then() {
    let mut world = World::new();
    let first = world.task_that_edits(GOOD);
    let second = world.submit_with(NewTask { after: vec![first], ..request("use them") });
    assert_eq!(world.state(second), Dispatched);
    assert_eq!(world.task(second).summary(None).waiting.unwrap(), "t1 to merge");

    world.queue_runs();

    assert_eq!((world.state(second), world.task(second).base), (InProgress, world.git.tip));
}

#[test]
fn a_result_that_comes_twice_or_late_is_dropped() {
    let mut world = World::new();
    let task = world.task_that_edits(BUGGY);
    world.agent_edits(task, GOOD);
    let before = world.hub.clone();

    for (attempt, report) in world.reports.clone() {
        assert_eq!(world.decide(Command::Report(attempt, report.clone())), Err(Refusal::Superseded), "{report:?}");
    }

    assert_eq!((world.state(task), &world.hub), (Merging, &before));
}

#[test]
fn the_end_of_a_turn_that_was_stopped_does_not_end_the_next() {
    let mut world = World::new();
    let task = world.submit("add retries");
    let stopped = Attempt::from(&*world.task(task));
    world.report(task, trouble(HoldKind::Stalled));
    world.retry(task).unwrap();

    let late = Command::Report(stopped, Report::TurnEnded { handoff: String::new() });

    assert_eq!(world.decide(late), Err(Refusal::Superseded));
    assert_eq!(world.dispatch(task).number, 2);
}

#[test]
fn a_turn_that_recovery_restarts_costs_no_rework_and_no_visit() {
    let mut world = World::with_rules("[limits]\nnode_visits = 1");
    let task = world.submit("add retries");
    let dispatch = world.agent_begins(task, GOOD);

    world.restart();

    assert_eq!((world.task(task).want(), world.dispatch(task)), (Some(Want::Turn), dispatch));
    world.agent_edits(task, &[]);
    assert_eq!((world.state(task), world.reworks(task), world.work(task, "src/a")), (Merging, 0, Some("new")));
}

#[test]
fn the_work_of_a_turn_that_is_cancelled_is_saved_and_offered() {
    let mut world = World::new();
    let task = world.submit("add retries");
    world.agent_begins(task, GOOD);
    world.is_slow = true;

    world.cancel(task).unwrap();

    assert!(!world.task(task).is_settled());
    world.catch_up();
    assert_eq!(world.work(task, "src/a"), Some("new"));
    assert_eq!(world.task(task).summary(None).offered.unwrap(), "work/t1");
    assert!(world.task(task).is_settled());
}

#[test]
fn work_that_cannot_be_saved_keeps_its_workspace_until_a_retry_saves_it() {
    let mut world = World::new();
    let task = world.submit("add retries");
    let dispatch = world.dispatch(task);
    world.disk_full = true;
    world.agent_edits(task, GOOD);
    assert_eq!(world.hold(task), Some(HoldKind::WorkerError));
    assert!(world.task(task).claims_workspace(dispatch));

    world.disk_full = false;
    world.retry(task).unwrap();

    assert_eq!((world.state(task), world.task(task).counts.dispatches), (Merging, 1));
}

#[test]
fn a_turn_whose_workspace_is_gone_is_taken_again_after_a_retry() {
    let mut world = World::new();
    let task = world.submit("add retries");
    world.agent_begins(task, GOOD);
    world.workspaces.clear();
    world.report(task, Report::TurnEnded { handoff: String::new() });
    assert_eq!(world.hold(task), Some(HoldKind::WorkerError));

    world.retry(task).unwrap();

    assert_eq!((world.seat(task).as_str(), world.reworks(task)), ("direct/implementer", 0));
}
