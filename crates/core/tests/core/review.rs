//! The merge gates, verdicts, the policy, approvals and waivers.

use std::assert_matches;

use metacore_contracts::TaskId;
use metacore_contracts::messages::{NewTask, Ruling};
use metacore_core::command::{Command, Message, Report, Reviewer};
use metacore_core::task::Judgement;
use metacore_core::{Caller, HoldKind, Refusal, State, Want};

use crate::world::*;

const STRAY: git::Edits<'static> = &[("src/a", "new"), ("elsewhere", "new")];

fn awaiting_a_verdict(rules: &str, edits: git::Edits<'_>) -> (World, TaskId) {
    let mut world = World::with_rules(rules).reviewed_by(Reviewer::External);
    let task = world.task_that_edits(edits);
    (world, task)
}

#[test]
fn an_approval_is_held_for_the_first_of_gate_confidence_and_hitl() {
    let hitl = "[policy]\nhitl = true";
    for (rules, edits, confidence, hold) in [
        ("", GOOD, 0.85, None),
        ("", GOOD, 0.849, Some(HoldKind::Confidence)),
        ("[policy]\nauto_merge_threshold = 0.5", GOOD, 0.5, None),
        (hitl, GOOD, 1.0, Some(HoldKind::Hitl)),
        (hitl, GOOD, 0.1, Some(HoldKind::Confidence)),
        (hitl, BUGGY, 0.1, Some(HoldKind::Gate)),
        ("", STRAY, 0.99, Some(HoldKind::Gate)),
    ] {
        let (mut world, task) = awaiting_a_verdict(rules, edits);
        world.arbiter_says(task, Ruling::Approve, confidence).unwrap();
        assert_eq!((world.hold(task), world.state(task) == State::Merging), (hold, hold.is_none()), "{confidence}");
    }
}

#[test]
fn a_task_can_turn_hitl_on_but_not_off() {
    for (rules, hitl) in [("", true), ("[policy]\nhitl = true", false)] {
        let mut world = World::with_rules(rules);
        let task = world.submit_with(NewTask { hitl: Some(hitl), ..request("add retries") });
        world.agent_edits(task, GOOD);
        assert_eq!(world.hold(task), Some(HoldKind::Hitl));
    }
}

#[test]
fn the_rules_send_back_with_the_evidence_what_an_agent_can_mend() {
    for (edits, evidence) in [
        (STRAY, ["scope:", "- elsewhere"]),
        (&[("src/a", "new"), ("src/b", "bug"), ("tests/old", "skip")], ["tests:", "- src/b"]),
        (&[("src/a", "new"), ("src/b", "ugly")], ["lint:", "- src/b"]),
        (&[("src/a", "other")], ["required-work:", "- present `new` in `src/a`"]),
    ] {
        let mut world = World::with_rules("[gates.lint]\nrun = 'lint'\nmerge = true");
        let task = world.submit("- Renew it — check: present `new` in `src/a`");
        world.agent_edits(task, edits);
        assert_eq!((world.state(task), world.reworks(task)), (State::InProgress, 1));
        assert_says(world.prompt(task), &evidence);
    }
}

#[test]
fn the_rules_ask_a_person_when_only_protected_or_test_integrity_fails() {
    for edit in [(".metacore/config.toml", "mine"), ("tests/old", "skip")] {
        let mut world = World::new();
        let task = world.submit_with(NewTask { files: vec!["**".into()], ..request("add retries") });
        world.agent_edits(task, &[edit]);
        assert_eq!((world.hold(task), world.reworks(task)), (Some(HoldKind::Arbiter), 0));
        assert_says(world.why_held(task), &[edit.0]);
    }
}

#[test]
fn the_rules_are_sure_only_up_to_max_auto_lines() {
    for (lines, confidence, hold) in [(400, 0.95, None), (401, 0.8, Some(HoldKind::Confidence))] {
        let mut world = World::new();
        let task = world.task_that_edits(&[("src/a", &"line\n".repeat(lines))]);
        let given = world.task(task).judgement.clone().unwrap().verdict;
        assert_eq!((given.verdict, given.confidence, world.hold(task)), (Ruling::Approve, confidence, hold));
    }
}

#[test]
fn a_gate_that_is_no_merge_gate_does_not_stand_in_the_way() {
    let mut world = World::with_rules("[gates.lint]\nrun = 'lint'");
    let task = world.task_that_edits(&[("src/a", "ugly")]);
    assert_eq!(world.state(task), State::Merging);
}

#[test]
fn with_no_test_command_only_a_waiver_merges() {
    let mut world = World::with_files(&[]);
    let task = world.task_that_edits(GOOD);
    assert_eq!((world.hold(task), world.reworks(task)), (Some(HoldKind::Gate), 0));

    world.approve(task, &["tests"]).unwrap();
    world.queue_runs();

    assert_eq!(world.state(task), State::Merged);
}

#[test]
fn require_tests_false_waives_tests_and_their_integrity_and_nothing_else() {
    let mut world = World::new();
    let task = world.submit_with(NewTask { require_tests: Some(false), ..request("add retries") });
    world.agent_edits(task, &[("src/a", "bug"), ("tests/old", "skip"), ("elsewhere", "new")]);
    assert_eq!(world.reworks(task), 1);
    world.agent_edits(task, &[("elsewhere", "")]);
    world.queue_runs();
    assert_eq!(world.state(task), State::Merged);
}

#[test]
fn a_gate_that_was_not_measured_has_not_passed() {
    let mut world = World::new();
    let task = world.submit("add retries");
    world.is_slow = true;
    world.agent_edits(task, GOOD);
    world.step(task);
    let Some(Report::PatchMeasured { mut results, changed_lines }) = world.answer(task) else {
        panic!("not measuring")
    };
    results.retain(|result| result.name != "tests");

    let partial = Command::Report((&*world.task(task)).into(), Report::PatchMeasured { results, changed_lines });

    assert_eq!(world.decide(partial), Err(Refusal::Untested("tests".into())));
}

#[test]
fn a_model_is_asked_only_when_all_gates_passed() {
    let mut world = World::new().reviewed_by(Reviewer::Model);
    let task = world.task_that_edits(BUGGY);
    assert_eq!(world.task(task).want(), Some(Want::Turn));
    world.agent_edits(task, GOOD);
    assert_eq!(world.task(task).want(), Some(Want::Review));

    let judgement = Judgement::new(verdict(Ruling::Approve, 0.9), "model");
    world.report(task, Report::Reviewed { judgement, saw_all: true });

    assert_eq!(world.state(task), State::Merging);
}

#[test]
fn an_unusable_or_partial_review_is_held_whatever_the_threshold() {
    let partial =
        Report::Reviewed { judgement: Judgement::new(verdict(Ruling::Approve, 1.0), "model"), saw_all: false };
    for (review, confidence) in [(Report::ReviewFailed { cause: "no JSON".into() }, 0.8), (partial, 1.0)] {
        let mut world = World::with_rules("[policy]\nauto_merge_threshold = 0.0").reviewed_by(Reviewer::Model);
        let task = world.task_that_edits(GOOD);
        world.report(task, review);
        assert_eq!(world.hold(task), Some(HoldKind::Confidence));
        assert_eq!(world.task(task).judgement.as_ref().unwrap().verdict.confidence, confidence);
    }
}

#[test]
fn a_verdict_from_outside_needs_an_external_arbiter_and_a_patch() {
    let mut world = World::new().reviewed_by(Reviewer::Model);
    let task = world.submit("add retries");
    assert_matches!(world.arbiter_says(task, Ruling::Approve, 1.0), Err(Refusal::WrongState { .. }));
    world.agent_edits(task, GOOD);
    assert_eq!(world.arbiter_says(task, Ruling::Approve, 1.0), Err(Refusal::ArbiterNotExternal));
}

#[test]
fn a_verdict_that_comes_before_the_gates_end_waits_for_them() {
    for (edits, state) in [(GOOD, State::Merging), (BUGGY, State::HumanRequired)] {
        let mut world = World::new().reviewed_by(Reviewer::External);
        let task = world.submit_external("direct");
        world.is_slow = true;
        world.worker_sends_patch(task, edits).unwrap();

        world.arbiter_says(task, Ruling::Approve, 0.99).unwrap();

        assert_eq!(world.state(task), State::ArbiterValidating);
        assert_eq!(world.arbiter_says(task, Ruling::Approve, 1.0), Err(Refusal::AlreadyJudged(task)));
        world.catch_up();
        assert_eq!(world.state(task), state);
    }
}

#[test]
fn verdicts_and_approvals_must_name_the_patch_once_there_have_been_two() {
    let (mut world, task) = awaiting_a_verdict("", GOOD);
    let says = |ruling, commit| Message::Verdict { verdict: verdict(ruling, 0.5), commit };
    let first = world.commit(task);
    world.send(Caller::Arbiter, task, says(Ruling::Rework, None)).unwrap();
    assert_says(world.prompt(task), &["Name it better."]);
    world.agent_edits(task, &[("src/a", "better")]);
    let second = Some(world.task(task).head().short());

    for message in [|commit| Message::Verdict { verdict: verdict(Ruling::Approve, 0.5), commit }, |c| approval(c, &[])]
    {
        assert_eq!(world.send(Caller::Operator, task, message(None)), Err(Refusal::CommitNeeded));
        let stale = world.send(Caller::Operator, task, message(first.clone()));
        assert_matches!(stale, Err(Refusal::StaleCommit { .. }));
        world.send(Caller::Operator, task, message(second.clone())).unwrap();
    }

    assert_eq!(world.state(task), State::Merging);
}

#[test]
fn each_failed_gate_must_be_waived_by_name_with_a_reason() {
    let (mut world, task) = awaiting_a_verdict("", &[("src/a", "bug"), ("elsewhere", "new")]);
    world.arbiter_says(task, Ruling::Approve, 1.0).unwrap();
    let unexplained = Message::Approve { commit: None, waive: vec!["scope".into(), "tests".into()], reason: None };

    assert_says(world.approve(task, &["scope"]).unwrap_err().hint().unwrap(), &["--waive scope --waive tests"]);
    assert_says(world.approve(task, &["scope", "test"]).unwrap_err().hint().unwrap(), &["did you mean `tests`?"]);
    assert_says(world.send(Caller::Operator, task, unexplained).unwrap_err(), &["`reason`"]);
    world.approve(task, &["scope", "tests"]).unwrap();

    world.queue_runs();
    assert_eq!(world.state(task), State::Merged);
}

#[test]
fn a_waiver_covers_only_what_failed_then_and_dies_with_its_snapshot() {
    let (mut world, task) = awaiting_a_verdict("", &[("src/a", "bug"), ("src/b", "calls")]);
    world.arbiter_says(task, Ruling::Approve, 1.0).unwrap();
    world.approve(task, &["tests"]).unwrap();
    world.someone_pushes(&[("src/c", "renames")]);

    world.queue_runs();

    assert_eq!(world.state(task), State::InProgress);
    world.agent_edits(task, &[("src/b", "mended")]);
    world.arbiter_says(task, Ruling::Approve, 1.0).unwrap();
    assert_eq!(world.hold(task), Some(HoldKind::Gate));
}

#[test]
fn approvals_and_waivers_survive_a_clean_move_onto_a_newer_tip() {
    let (mut world, task) = awaiting_a_verdict("", BUGGY);
    world.arbiter_says(task, Ruling::EscalateHuman, 1.0).unwrap();
    world.approve(task, &["tests"]).unwrap();
    world.someone_pushes(&[("docs/news", "new")]);

    world.queue_runs();

    assert_eq!(world.history(), ["initial", "someone else's work", "add retries"]);
}

#[test]
fn a_task_keeps_the_rules_of_its_submission_until_an_operator_moves_it_on() {
    let mut world = World::with_rules("[policy]\nhitl = true");
    let task = world.submit("add retries");
    world.rules_become("");
    world.agent_edits(task, GOOD);
    assert_eq!(world.hold(task), Some(HoldKind::Hitl));

    world.rework(task).unwrap();
    world.agent_edits(task, &[]);

    assert_eq!(world.state(task), State::Merging);
}
