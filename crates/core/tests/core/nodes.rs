//! Several nodes on one log: leases, fences and moves.

use std::assert_matches;

use metacore_contracts::{NodeId, TaskId, Usage};
use metacore_core::command::{Command, Membership, Report};
use metacore_core::nodes::{MISSED_BEATS, Vigil};
use metacore_core::{HoldKind, Refusal, State};

use crate::world::{GOOD, World, lane};

const A: NodeId = NodeId([1; 6]);
const B: NodeId = NodeId([2; 6]);

impl World {
    fn on(&mut self, node: NodeId) -> &mut Self {
        self.context.node = Some(node);
        self
    }

    fn joins(&mut self, node: NodeId) {
        let join = Membership::Join { node, host: format!("host-{node}"), hub_id: "hub".into() };
        self.on(node).decide(Command::Membership(join)).unwrap();
    }

    fn evicts(&mut self, node: NodeId) -> Result<(), Refusal> {
        self.decide(Command::Membership(Membership::Leave(node)))
    }

    fn ends_turn(&mut self, task: TaskId) -> Result<(), Refusal> {
        self.decide(Command::Report((&*self.task(task)).into(), Report::TurnEnded { handoff: String::new() }))
    }
}

/// Two nodes, and a task whose agent is at work on the first.
fn working_on_a(rules: &str) -> (World, TaskId) {
    let mut world = World::with_rules(rules);
    let task = world.submit("add retries");
    [B, A].into_iter().for_each(|node| world.joins(node));
    world.decide(Command::Claim(task)).unwrap();
    world.agent_begins(task, GOOD);
    (world, task)
}

#[test]
fn a_live_nodes_task_is_nobody_elses_to_claim_or_report_on() {
    let (mut world, task) = working_on_a("");

    assert_matches!(world.on(B).decide(Command::Claim(task)), Err(Refusal::Elsewhere { .. }));
    assert_eq!(world.on(B).ends_turn(task), Err(Refusal::Superseded));
    assert_eq!(world.on(A).ends_turn(task), Ok(()));
}

#[test]
fn a_node_without_a_lease_can_report_claim_and_evict_nothing_but_its_spend_counts() {
    let (mut world, task) = working_on_a("");
    world.on(B).evicts(A).unwrap();

    world.on(A).is_slow = true;
    let tried = [world.ends_turn(task), world.decide(Command::Claim(task)), world.evicts(B)];
    world.report(task, Report::Spent { dispatch: None, usage: Usage { cost_usd: 1.5, ..Usage::default() } });

    assert!(tried.iter().all(|answer| *answer == Err(Refusal::Superseded)), "{tried:?}");
    assert_eq!(world.task(task).counts.usage.cost_usd, 1.5);
}

#[test]
fn a_lost_turn_is_taken_again_as_a_new_dispatch_that_costs_no_visit() {
    let (mut world, task) = working_on_a("[limits]\nnode_visits = 1\n");
    let lost = world.dispatch(task);

    world.on(B).evicts(A).unwrap();
    world.decide(Command::Claim(task)).unwrap();
    world.joins(A);

    assert_eq!(
        (world.dispatch(task).number, world.hold(task), world.task(task).unsaved),
        (lost.number + 1, None::<HoldKind>, None)
    );
    assert_eq!(world.on(A).ends_turn(task), Err(Refusal::Superseded));
    assert_eq!(world.replayed(), world.hub);
}

#[test]
fn a_node_that_comes_back_before_anyone_claims_its_task_keeps_the_workspace() {
    let (mut world, task) = working_on_a("");
    let dispatch = world.dispatch(task);

    world.on(B).evicts(A).unwrap();
    world.joins(A);

    assert_eq!((world.dispatch(task), world.ends_turn(task)), (dispatch, Ok(())));
}

#[test]
fn only_the_node_that_runs_a_queue_begins_and_ends_its_merges() {
    let mut world = World::new();
    let task = world.task_that_edits(GOOD);
    [A, B].into_iter().for_each(|node| world.joins(node));
    let runner = world.hub.board.nodes.for_lane(&lane()).unwrap();
    let other = if runner == A { B } else { A };
    let (candidate, _) = world.build(&[task]);
    let end = Command::EndMerge { tasks: vec![task], to: candidate.commits[0].1, moved: true };
    let begin = Command::BeginMerge(candidate.into());

    assert_eq!(world.on(other).decide(begin.clone()), Err(Refusal::Superseded));
    world.on(runner).decide(begin).unwrap();
    world.on(other).evicts(runner).unwrap();
    assert_eq!(world.on(runner).decide(end.clone()), Err(Refusal::Superseded));
    world.on(other).decide(end).unwrap();

    assert_eq!(world.state(task), State::Merged);
}

#[test]
fn a_lease_goes_only_after_beats_missed_in_a_row() {
    let (world, _) = working_on_a("");
    let mut vigil = Vigil::default();
    let mut look =
        |a: u32, b: u32| vigil.look(&world.hub.board.nodes, |node| Some(if node == A { a } else { b }.to_string()));

    for round in 0..2 * MISSED_BEATS {
        assert_eq!(look(round / MISSED_BEATS, round), []);
    }
    assert_eq!(look(1, u32::MAX), [A]);
}
