//! Walking a map: edges, handoffs, a node's gates and its `files`.

use metacore_contracts::TaskId;
use metacore_contracts::messages::{Handoff, NewTask};
use metacore_core::command::Message;
use metacore_core::{Caller, HoldKind, State};

use crate::world::*;

const NEW_TEST: git::Edits<'static> = &[("tests/new", "test")];

fn at_the_auditor() -> (World, TaskId) {
    let mut world = World::new();
    let task = world.submit_on("guard");
    world.agent_edits(task, NEW_TEST);
    assert_eq!(world.seat(task), "guard/change-auditor");
    (world, task)
}

#[test]
fn a_task_walks_its_map_and_each_handoff_briefs_the_next_agent() {
    let mut world = World::new();
    let task = world.submit_on("bugfix");
    world.agent_hands_off(task, &[], "summary: The delay is never reset.");
    assert_says(world.prompt(task), &["from diagnostician (dispatch t1.1) to test-writer", "never reset"]);
    world.agent_hands_off(task, &[("tests/new", "todo")], r#"{"summary": "One test fails."}"#);
    assert_says(world.prompt(task), &["from test-writer (dispatch t1.2) to implementer", "One test fails."]);
    world.agent_edits(task, &[("src/a", "done")]);
    world.queue_runs();
    assert_eq!((world.state(task), world.reworks(task)), (State::Merged, 0));
}

#[test]
fn the_decision_chooses_the_edge_in_any_letter_case() {
    for (decision, state) in [("pass", State::Merging), ("PASS", State::Merging), ("fail", State::HumanRequired)] {
        let (mut world, task) = at_the_auditor();
        world.agent_decides(task, decision);
        assert_eq!(world.state(task), state);
    }
}

#[test]
fn a_red_landing_repeats_the_node_with_the_output() {
    let mut world = World::new();
    let task = world.submit_on("guard");
    world.agent_edits(task, &[("tests/new", "bug")]);
    assert_eq!((world.seat(task).as_str(), world.reworks(task)), ("guard/test-writer", 1));
    assert_says(world.prompt(task), &["- tests/new: failed"]);
}

#[test]
fn a_gate_that_cannot_run_at_a_landing_costs_the_agent_nothing() {
    let mut world = World::new();
    let task = world.submit_on("guard");
    world.broken_gate = Some("tests");
    world.agent_edits(task, NEW_TEST);
    assert_eq!(world.hold(task), Some(HoldKind::GateError));

    world.broken_gate = None;
    world.retry(task).unwrap();

    assert_eq!((world.seat(task).as_str(), world.reworks(task)), ("guard/change-auditor", 0));
}

#[test]
fn gate_runs_the_merge_gates_only_where_the_node_leads_to_review_and_a_landing_never_does() {
    let mut world = World::new();
    let task = world.submit_on("tdd");
    let gates = |world: &World| {
        let (task, book) = (world.task(task), &world.rulebook);
        let dispatch = task.pending().unwrap();
        [task.turn_checks(dispatch, book), task.landing_checks(dispatch, book)].map(|c| c.unwrap().gates.join(" "))
    };
    assert_eq!(gates(&world), ["tests-fail", "tests-fail"]);
    world.agent_edits(task, &[("tests/new", "todo")]);
    assert_eq!(gates(&world), ["tests scope protected test-integrity", "tests"]);
}

#[test]
fn a_nodes_files_are_checked_whatever_the_decision() {
    let reroute = "{decision: reroute, situation: here, misfit: there}";
    for handoff in ["decision: pass", "decision: fail", "decision: blocked", reroute, "decision: maybe", "[nonsense"] {
        let (mut world, task) = at_the_auditor();
        world.agent_hands_off(task, GOOD, handoff);
        assert_eq!((world.seat(task).as_str(), world.reworks(task)), ("guard/change-auditor", 1), "{handoff}");
        assert_says(world.prompt(task), &["files: not fine", "- src/a"]);
    }
}

#[test]
fn a_forbidden_edit_stays_forbidden_across_repeats_retries_and_reworks() {
    let (mut world, task) = at_the_auditor();
    world.agent_begins(task, GOOD);
    world.report(task, trouble(HoldKind::WorkerError));
    world.someone_pushes(&[("docs/news", "new")]);
    world.retry(task).unwrap();
    (0..4).for_each(|_| world.agent_decides(task, "pass"));
    assert_eq!(world.hold(task), Some(HoldKind::ReworkLimit));
    world.rework(task).unwrap();
    world.agent_decides(task, "pass");
    assert_eq!(world.seat(task), "guard/change-auditor");

    world.agent_hands_off(task, &[("src/a", "old")], "decision: pass");

    assert_eq!(world.state(task), State::Merging);
}

#[test]
fn a_nodes_files_never_widen_the_scope() {
    let mut world = World::new();
    let task = world.submit_with(NewTask { map: Some("guard".into()), files: vec!["src".into()], ..request("pin it") });
    world.agent_edits(task, NEW_TEST);
    world.agent_decides(task, "pass");
    assert_says(world.prompt(task), &["scope: not fine", "- tests/new"]);
}

#[test]
fn a_bad_handoff_is_sent_back_with_the_allowed_decisions_at_no_rework() {
    for (handoff, problem) in [
        ("", "it has no `decision`"),
        ("decision: maybe", "`maybe` is not a decision here"),
        ("decison: pass", "did you mean `decision`?"),
        ("[nonsense", "not valid YAML"),
        ("{decision: reroute, situation: here}", "`misfit`"),
    ] {
        let (mut world, task) = at_the_auditor();
        world.agent_hands_off(task, &[], handoff);
        assert_eq!((world.seat(task).as_str(), world.reworks(task)), ("guard/change-auditor", 0));
        assert_says(world.prompt(task), &[problem, "- `pass`", "- `fail`", "- `blocked`", "- `reroute`"]);
    }
}

#[test]
fn bad_handoffs_end_at_node_visits() {
    let (mut world, task) = at_the_auditor();
    (0..10).for_each(|_| world.agent_decides(task, "maybe"));
    assert_eq!(world.hold(task), Some(HoldKind::Budget));
    assert!(world.task(task).hold.as_ref().unwrap().cause.ends_with("`maybe` is not a decision here"));
}

#[test]
fn a_handoff_recorded_during_the_turn_stands_unless_the_turn_ends_with_another() {
    for (last_word, state) in [("", State::Merging), ("decision: fail", State::HumanRequired)] {
        let (mut world, task) = at_the_auditor();
        let (dispatch, handoff) = (world.dispatch(task), Handoff::read("decision: pass").unwrap());
        world.send(Caller::Worker(dispatch), task, Message::Handoff(dispatch, handoff)).unwrap();
        world.agent_hands_off(task, &[], last_word);
        assert_eq!(world.state(task), state);
    }
}

#[test]
fn blocked_holds_the_task_at_no_cost_even_with_red_gates() {
    let mut world = World::new();
    let task = world.submit_on("guard");
    world.agent_hands_off(task, &[("tests/new", "bug")], "{decision: blocked, summary: It needs a database.}");
    assert_eq!((world.hold(task), world.reworks(task)), (Some(HoldKind::NeedsOrchestrator), 0));
    assert_says(world.why_held(task), &["`test-writer`", "It needs a database."]);

    world.rework_as(Caller::Orchestrator, task, &[]).unwrap();

    assert_eq!(world.seat(task), "guard/test-writer");
}

#[test]
fn a_rework_resumes_at_the_rework_node_or_else_the_last_that_could_write() {
    let nodes = "
start: first
nodes:
  first: {agent: implementer, next: second}
  second: {agent: implementer, next: audit}
  audit: {agent: change-auditor, files: [], next: review}
";
    for (rework, seat) in [("", "own/second"), ("rework: first", "own/first")] {
        let mut world = World::with_map(&format!("{rework}{nodes}"));
        let task = world.submit_on("own");
        for edits in [BUGGY, &[], &[]] {
            world.agent_edits(task, edits);
        }
        assert_eq!(world.seat(task), seat);
    }
}

#[test]
fn a_rework_after_a_failed_audit_goes_to_an_agent_that_can_write() {
    let (mut world, task) = at_the_auditor();
    world.agent_hands_off(task, &[], "{decision: fail, summary: The test asserts nothing.}");
    world.rework_as(Caller::Orchestrator, task, &[]).unwrap();
    assert_eq!(world.seat(task), "guard/test-writer");
    assert_says(world.prompt(task), &["The test asserts nothing.", "Try the other way."]);
}

#[test]
fn a_task_whose_node_has_left_the_map_is_moved_on_by_a_rework() {
    let map = |node| format!("start: {node}\nnodes:\n  {node}: {{agent: implementer, next: review}}");
    let mut world = World::with_map(&map("old"));
    let task = world.submit_on("own");
    world.report(task, trouble(HoldKind::WorkerError));
    world.someone_pushes(&[(".metacore/maps/own.yaml", &map("new"))]);

    assert_says(world.retry(task).unwrap_err().hint().unwrap(), &["metacore rework"]);
    world.rework(task).unwrap();

    assert_eq!(world.seat(task), "own/new");
}

#[test]
fn an_agents_file_wins_over_the_built_in_and_may_choose_its_worker() {
    let mut world = World::with_files(&[(".metacore/agents/implementer.md", "---\nworker: codex\n---\nBe brief.")]);
    let (own, outside) = (world.submit("add retries"), world.submit_external("direct"));
    world.send(Caller::Orchestrator, outside, Message::Next).unwrap();
    assert!(world.prompt(own).starts_with("Be brief."));
    assert_eq!([own, outside].map(|task| world.task(task).pending().unwrap().worker.clone()), ["codex", "external"]);
}
