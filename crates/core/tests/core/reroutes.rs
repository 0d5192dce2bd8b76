//! Moving a live task to another map.

use std::assert_matches;

use metacore_contracts::TaskId;
use metacore_contracts::evidence::Outcome;
use metacore_core::command::Message;
use metacore_core::dispatch::Ending;
use metacore_core::reroute::{self, Draft, Misfit, Reroute};
use metacore_core::{Caller, HoldKind, Refusal};

use crate::world::*;

const ASK: &str = "{decision: reroute, situation: It works already., misfit: No test can fail.}";
const BLOCK: &str = "\
REROUTE  by orchestrator
  situation: It works already.
  map:       guard (selected)
  why:       No test can fail. Behaviour that already works and needs tests to pin it.
  resume at: test-writer";

/// A task on `tdd` for which an orchestrator has asked for a reroute. The map `own` has no entries.
fn at_the_router() -> (World, TaskId) {
    let mut world = World::with_map("start: only\nnodes:\n  only: {agent: implementer, next: review}");
    let task = world.submit_on("tdd");
    world.agent_hands_off(task, &[("tests/new", "test")], "decision: blocked");
    world.request_reroute(task).unwrap();
    assert_eq!(world.seat(task), "map-router");
    (world, task)
}

fn reroute_to_guard(world: &mut World, task: TaskId) {
    world.router_drafts(task, "guard", "test-writer").unwrap();
    world.agent_hands_off(task, &[], "summary: Pin it with tests.");
}

fn at_the_cap() -> (World, TaskId) {
    let (mut world, task) = at_the_router();
    for _ in 0..3 {
        reroute_to_guard(&mut world, task);
        world.agent_hands_off(task, &[], ASK);
    }
    (world, task)
}

/// Why `draft` is refused. It must store nothing.
fn refusal(world: &mut World, task: TaskId, map: &str, node: &str, why: Misfit) -> Refusal {
    let (dispatch, before, entries) = (world.dispatch(task), world.task(task), world.log.len());
    let draft = Message::Draft(dispatch, Draft { map: map.into(), node: node.into(), why });
    let refusal = world.send(Caller::Worker(dispatch), task, draft).unwrap_err();
    assert_eq!((world.task(task), world.log.len()), (before, entries));
    refusal
}

#[test]
fn an_orchestrators_request_a_draft_and_a_passed_gate_apply_one_reroute() {
    let (mut world, task) = at_the_router();
    world.router_drafts(task, "guard", "test-writer").unwrap();
    assert!(reroute::gate(&world.task(task), world.dispatch(task)).passed());

    world.agent_edits(task, &[]);

    let applied = Reroute {
        map: "guard".into(),
        node: "test-writer".into(),
        situation: "It works already.".into(),
        misfit: "No test can fail.".into(),
        draft: false,
        dispatch_id: None,
    };
    assert_eq!(world.task(task).reroutes, [applied]);
    assert_eq!(world.task(task).path[1].ending, Some(Ending::Rerouted(BLOCK.into())));
}

#[test]
fn the_task_resumes_at_that_node_whose_agent_gets_the_block() {
    let (mut world, task) = at_the_router();
    reroute_to_guard(&mut world, task);
    let now = world.task(task);
    let dispatch = now.pending().unwrap();
    assert_eq!((now.map(), now.node.as_str()), ("guard", "test-writer"));
    assert_eq!((dispatch.agent.as_str(), dispatch.reroute.as_deref()), ("test-writer", Some(BLOCK)));
    assert_says(world.prompt(task), &[BLOCK, "from map-router (dispatch t1.2) to test-writer", "Pin it with tests."]);
}

#[test]
fn two_drafts_in_one_dispatch_leave_one() {
    let (mut world, task) = at_the_router();
    world.router_drafts(task, "direct", "implementer").unwrap();
    world.router_drafts(task, "guard", "test-writer").unwrap();
    assert_matches!(&world.task(task).reroutes[..], [Reroute { map, draft: true, .. }] if map == "guard");
}

#[test]
fn a_node_that_is_no_entry_is_refused_with_the_node_and_the_entries() {
    let (mut world, task) = at_the_router();
    let refusal = refusal(&mut world, task, "bugfix", "diagnostician", misfit());
    assert_says(refusal, &["`diagnostician` is not an entry", "test-writer, implementer"]);
}

#[test]
fn a_map_without_entries_is_refused() {
    let (mut world, task) = at_the_router();
    assert_eq!(refusal(&mut world, task, "own", "only", misfit()), Refusal::NoEntries { map: "own".into() });
}

#[test]
fn a_missing_misfit_is_refused_by_name() {
    let (mut world, task) = at_the_router();
    for blank in [None, Some(" \n".to_owned())] {
        let why = Misfit { misfit: blank, ..misfit() };
        assert_eq!(refusal(&mut world, task, "guard", "test-writer", why), Refusal::Blank("`misfit`"));
    }
}

#[test]
fn with_three_applied_reroutes_a_draft_is_refused_with_the_cap() {
    let (mut world, task) = at_the_cap();
    world.request_reroute(task).unwrap();
    assert_says(refusal(&mut world, task, "direct", "implementer", misfit()), &["3 reroutes", "cap"]);
}

#[test]
fn a_draft_alone_leaves_the_current_map_as_it_was() {
    let (mut world, task) = at_the_router();
    world.router_drafts(task, "guard", "test-writer").unwrap();
    assert_eq!((world.task(task).map(), world.task(task).applied_reroutes().count()), ("tdd", 0));
}

#[test]
fn the_gate_with_no_draft_fails_and_says_so() {
    let (mut world, task) = at_the_router();
    let gate = reroute::gate(&world.task(task), world.dispatch(task));
    assert_eq!((gate.outcome, gate.summary.as_str()), (Outcome::Fail, "dispatch t1.2 has no reroute draft"));

    world.agent_edits(task, &[]);

    assert_eq!(world.seat(task), "map-router");
    assert_says(world.prompt(task), &["has no reroute draft"]);
}

#[test]
fn a_draft_needs_a_situation_a_map_that_loads_and_the_routers_dispatch() {
    let (mut world, task) = at_the_router();
    let unsaid = Misfit { situation: None, ..misfit() };
    assert_eq!(refusal(&mut world, task, "guard", "test-writer", unsaid), Refusal::Blank("`situation`"));
    assert_says(refusal(&mut world, task, "gaurd", "test-writer", misfit()).hint().unwrap(), &["`guard`"]);
    reroute_to_guard(&mut world, task);
    assert_matches!(refusal(&mut world, task, "guard", "test-writer", misfit()), Refusal::NotTheRouter { .. });
}

#[test]
fn a_reroute_that_an_agent_asked_for_names_the_dispatch_that_asked() {
    let mut world = World::new();
    let task = world.submit_on("tdd");
    let asker = world.dispatch(task);
    world.agent_hands_off(task, &[], ASK);
    reroute_to_guard(&mut world, task);
    assert_eq!((world.task(task).reroutes[0].dispatch_id, world.reworks(task)), (Some(asker), 0));
    assert_says(world.prompt(task), &["REROUTE  by test-writer (dispatch t1.1)\n"]);
}

#[test]
fn an_agent_that_asks_past_the_cap_holds_the_task() {
    let (world, task) = at_the_cap();
    assert_eq!((world.hold(task), world.reworks(task)), (Some(HoldKind::NeedsOrchestrator), 0));
    assert_says(world.why_held(task), &["cap of 3"]);
}

#[test]
fn the_router_is_shown_what_each_map_fits_and_its_entries() {
    let (world, task) = at_the_router();
    for name in ["direct", "tdd", "bugfix", "guard"] {
        let map = world.rulebook.map(name).unwrap();
        assert_says(world.prompt(task), &[&format!("`{name}`\n  fits: {}\n  entries: `{}`", map.fits, map.entries[0])]);
    }
}

#[test]
fn the_router_may_change_no_file_and_its_draft_dies_with_its_dispatch() {
    let (mut world, task) = at_the_router();
    world.router_drafts(task, "guard", "test-writer").unwrap();
    world.agent_edits(task, GOOD);
    assert_eq!((world.seat(task).as_str(), world.task(task).reroutes.len()), ("map-router", 0));
}

#[test]
fn on_a_pass_the_landing_ignores_the_decision_and_keeps_the_work_and_the_scope() {
    for handoff in ["decision: fail", "decision: blocked", ASK] {
        let (mut world, task) = at_the_router();
        let scope = world.task(task).scope.clone();
        world.router_drafts(task, "direct", "implementer").unwrap();
        world.agent_hands_off(task, &[], handoff);
        assert_eq!(world.seat(task), "direct/implementer");
        assert_eq!((world.work(task, "tests/new"), &world.task(task).scope), (Some("test"), &scope));
    }
}

#[test]
fn a_router_with_no_draft_may_answer_blocked() {
    let (mut world, task) = at_the_router();
    world.agent_decides(task, "blocked");
    assert_eq!((world.hold(task), world.reworks(task)), (Some(HoldKind::NeedsOrchestrator), 0));
    world.rework_as(Caller::Orchestrator, task, &[]).unwrap();
    assert_eq!(world.seat(task), "tdd/test-writer");
}
