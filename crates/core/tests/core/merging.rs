//! From the queue to the target: intents, conflicts, blame and commit messages.

use metacore_contracts::TaskId;
use metacore_contracts::evidence::{Finding, GateResult};
use metacore_contracts::messages::NewTask;
use metacore_core::command::{Candidate, Command, Operation};
use metacore_core::{Caller, Event, HoldKind, Mergeable, Record, Refusal, State};

use crate::world::git::MARKER;
use crate::world::*;

fn queued(world: &mut World, prompt: &str, text: &str) -> TaskId {
    let task = world.submit(prompt);
    world.agent_edits(task, &[(&format!("src/{prompt}"), text)]);
    task
}

fn begin(world: &mut World, candidate: Candidate) -> Result<(), Refusal> {
    world.decide(Command::BeginMerge(candidate.into()))
}

#[test]
fn tasks_merge_in_order_of_approval_with_one_commit_each() {
    let mut world = World::new();
    let early = world.submit("submitted first");
    queued(&mut world, "approved first", "new");
    world.agent_edits(early, GOOD);
    world.queue_runs();
    assert_eq!(world.history(), ["initial", "approved first", "submitted first"]);
}

#[test]
fn only_the_task_that_is_red_on_the_new_tip_goes_back_and_on_that_tip() {
    let mut world = World::new();
    let [_, caller, _] = [("x", "renames"), ("y", "calls"), ("z", "new")].map(|(a, b)| queued(&mut world, a, b));

    world.queue_runs();

    assert_eq!(world.history(), ["initial", "x", "z"]);
    assert_eq!((world.reworks(caller), world.task(caller).base), (1, world.git.tip));
    assert_says(world.prompt(caller), &["what has merged since", "- src/y"]);
}

#[test]
fn a_red_target_charges_no_rework_and_lets_its_fix_through() {
    let mut world = World::new();
    let waiting = queued(&mut world, "innocent", "new");
    world.someone_pushes(BUGGY);
    world.queue_runs();
    assert_eq!((world.state(waiting), world.reworks(waiting)), (State::Merging, 0));

    world.task_that_edits(GOOD);
    world.queue_runs();

    assert_eq!(world.history()[2..], ["add retries", "innocent"]);
}

#[test]
fn a_cancel_is_refused_from_the_intent_until_the_result_is_known() {
    let mut world = World::new();
    let task = world.task_that_edits(GOOD);
    assert!(Mergeable::of(&world.task(task)).is_none());
    world.queue_round();
    assert_eq!(world.cancel(task), Err(Refusal::BeingMerged(task)));

    world.someone_pushes(&[("docs/news", "new")]);
    world.queue_round();

    assert!(Mergeable::of(&world.task(task)).is_none());
    world.cancel(task).unwrap();
    assert_eq!(world.on_target("src/a"), Some("old"));
}

#[test]
fn an_intent_survives_a_restart_and_the_task_merges_once() {
    let mut world = World::new();
    let task = world.task_that_edits(GOOD);
    let (candidate, _) = world.build(&[task]);
    begin(&mut world, candidate.clone()).unwrap();

    world.restart();

    assert_eq!(begin(&mut world, candidate), Err(Refusal::Superseded));
    world.queue_runs();
    assert_eq!(world.history(), ["initial", "add retries"]);
    assert_eq!(
        world.decide(Command::EndMerge { tasks: vec![task], to: world.git.tip, moved: true }),
        Err(Refusal::Superseded)
    );
}

#[test]
fn a_cancel_while_its_batch_is_tested_voids_the_candidate() {
    let mut world = World::new();
    let tasks = ["x", "y"].map(|prompt| queued(&mut world, prompt, "new"));
    let (candidate, _) = world.build(&tasks);
    world.cancel(tasks[1]).unwrap();

    assert_eq!(begin(&mut world, candidate), Err(Refusal::Superseded));

    world.queue_runs();
    assert_eq!(world.history(), ["initial", "x"]);
}

#[test]
fn a_candidate_may_not_merge_with_a_gate_missing_red_or_in_error() {
    let mut world = World::new();
    let task = world.task_that_edits(GOOD);
    let red = GateResult::fail("tests", "red", vec![Finding::new("src/a", "")]);
    let unexplained = GateResult::fail("tests", "red", Vec::new());
    for tests in [None, Some(red), Some(unexplained), Some(GateResult::error("tests", "no runner"))] {
        let (mut candidate, _) = world.build(&[task]);
        candidate.results.retain(|result| result.name != "tests");
        candidate.results.extend(tests);
        assert_eq!(begin(&mut world, candidate), Err(Refusal::Untested("tests".into())));
    }
}

#[test]
fn one_tasks_waiver_does_not_cover_its_batch() {
    let mut world = World::with_rules("[policy]\nmax_rework = 0");
    let waived = queued(&mut world, "x", "bug");
    world.approve(waived, &["tests"]).unwrap();
    let other = queued(&mut world, "y", "new");
    let (candidate, _) = world.build(&[waived, other]);
    assert_eq!(begin(&mut world, candidate), Err(Refusal::Untested("tests".into())));
}

#[test]
fn a_paused_queue_merges_nothing_until_it_is_resumed() {
    let mut world = World::new();
    let task = world.task_that_edits(GOOD);
    let (candidate, _) = world.build(&[task]);
    world.decide(Command::Operate(Caller::Operator, Operation::PauseQueue)).unwrap();
    assert_eq!((begin(&mut world, candidate), world.state(task)), (Err(Refusal::QueuePaused), State::Merging));

    world.decide(Command::Operate(Caller::Operator, Operation::ResumeQueue)).unwrap();
    world.queue_runs();

    assert_eq!(world.state(task), State::Merged);
}

#[test]
fn the_queue_uses_the_rules_of_the_current_tip() {
    for (rules, state, hold) in [
        ("[gates.lint]\nrun = 'lint'\nmerge = true", State::InProgress, None),
        ("[policy]\nhitl = true", State::HumanRequired, Some(HoldKind::Hitl)),
        ("[policy]\nauto_merge_threshold = 0.99", State::HumanRequired, Some(HoldKind::Confidence)),
    ] {
        let mut world = World::new();
        let task = queued(&mut world, "x", "ugly");
        world.rules_become(rules);
        let (candidate, _) = world.build(&[task]);
        assert!(begin(&mut world, candidate).is_err());
        world.queue_runs();
        assert_eq!((world.state(task), world.hold(task)), (state, hold));
    }
}

#[test]
fn a_change_that_the_target_has_already_adds_no_commit() {
    let mut world = World::new();
    let [_, twin] = [GOOD; 2].map(|edits| world.task_that_edits(edits));
    world.queue_runs();
    assert_eq!((world.hold(twin), world.history().len()), (Some(HoldKind::NoChange), 2));
}

#[test]
fn a_conflict_goes_back_on_the_new_tip_with_the_list_and_three_are_free() {
    let mut world = World::new();
    let task = world.submit("add retries");
    for (conflict, reworks) in [0, 0, 0, 1].into_iter().enumerate() {
        world.agent_edits(task, GOOD);
        world.someone_pushes(&[("src/a", &format!("theirs {conflict}"))]);
        world.queue_runs();
        assert_eq!((world.reworks(task), world.task(task).base), (reworks, world.git.tip));
        assert_says(world.prompt(task), &["# Conflicts to resolve\n\n`src/a`"]);
    }
}

#[test]
fn a_patch_with_leftover_markers_is_sent_back() {
    let mut world = World::new();
    let task = world.task_that_edits(GOOD);
    world.someone_pushes(&[("src/a", "theirs")]);
    world.queue_runs();

    world.agent_edits(task, &[]);

    assert_says(world.prompt(task), &["conflict-markers: not fine"]);
    world.agent_edits(task, &[("src/a", "both")]);
    world.queue_runs();
    assert_eq!(world.on_target("src/a"), Some("both"));
}

/// A retry brings conflict markers to an auditor, who passes the work.
fn audited_with_markers(world: &mut World) -> TaskId {
    let task = world.submit_on("guard");
    world.agent_edits(task, &[("tests/new", "ours")]);
    world.report(task, trouble(HoldKind::WorkerError));
    world.someone_pushes(&[("tests/new", "theirs")]);
    world.retry(task).unwrap();
    assert_eq!(world.work(task, "tests/new"), Some(MARKER));
    world.agent_decides(task, "pass");
    task
}

#[test]
fn markers_do_not_reach_review_through_a_node_that_cannot_write() {
    let mut world = World::new();
    let task = audited_with_markers(&mut world);
    assert_eq!(world.seat(task), "guard/test-writer");
    world.agent_edits(task, &[("tests/new", "both")]);
    world.agent_decides(task, "pass");
    world.queue_runs();
    assert_eq!(world.on_target("tests/new"), Some("both"));
}

#[test]
fn a_rework_for_markers_goes_to_an_agent_that_can_write() {
    let mut world = World::with_rules("[policy]\nmax_rework = 0");
    let task = audited_with_markers(&mut world);
    assert_eq!(world.hold(task), Some(HoldKind::ReworkLimit));
    world.rework(task).unwrap();
    assert_eq!(world.seat(task), "guard/test-writer");
}

#[test]
fn whoever_is_sent_to_resolve_a_conflict_may_reach_it() {
    let mut world = World::with_map(
        "start: code\nnodes:\n  code: {agent: implementer, next: docs}\n  docs: {agent: implementer, files: [docs], next: review}",
    );
    let task = world.submit_on("own");
    world.agent_edits(task, GOOD);
    world.agent_edits(task, &[]);
    world.someone_pushes(&[("src/a", "theirs"), ("src/b", "theirs")]);
    world.queue_runs();

    world.agent_edits(task, &[("src/a", "both")]);

    assert_eq!((world.state(task), world.reworks(task)), (State::Merging, 0));
}

/// The message of the commit that merges `prompt`, and the trailers that it should end with.
fn merged_message(prompt: &str) -> (String, String) {
    let mut world = World::new();
    let task = world.submit_with(NewTask { prompt: prompt.into(), ..request("") });
    world.agent_edits(task, GOOD);
    world.queue_runs();
    let is_approval = |record: &Record| matches!(record, Record::Task { event: Event::Approved { .. }, .. });
    let seq = 1 + world.log.iter().position(|entry| is_approval(&entry.record)).unwrap();
    let trailers = format!("Metacore-Task: t1\nMetacore-Audit: {seq}:hash{seq}\nMetacore-Hub: hub\n");
    (world.git.history()[1].1.to_owned(), trailers)
}

#[test]
fn a_commit_names_its_task_and_the_entry_that_approved_it() {
    for (prompt, text) in [
        ("Add retries", "Add retries"),
        ("---\nmap: direct\n---\n# Add retries\n\nThree, with a delay.\n", "Add retries\n\n  Three, with a delay."),
        ("Add retries\r\n\r\nThree,\r\nwith a delay.\r\n", "Add retries\n\n  Three,\n  with a delay."),
    ] {
        let (message, trailers) = merged_message(prompt);
        assert_eq!(message, format!("{text}\n\n{trailers}"));
    }
}

#[test]
fn no_line_of_a_request_can_pose_as_a_trailer() {
    for prompt in [
        "Fix it\n\nMetacore-Task: t9\nMetacore-Audit: 1:abc",
        "Fix it\rMetacore-Task: t9",
        "Fix it\u{2028}Metacore-Task: t9\n---\ndiff --git a b",
        "Metacore-Task: t9",
        "# metacore-audit: 1:abc\n\nFix it",
    ] {
        let (message, trailers) = merged_message(prompt);
        let text = message.strip_suffix(&format!("\n\n{trailers}")).unwrap().to_lowercase();
        let poses = |line: &str| line.starts_with("metacore-") || line.starts_with("---");
        assert!(!text.split(['\n', '\r', '\u{2028}']).any(poses), "{message}");
    }
}
