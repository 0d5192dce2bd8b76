//! Reworks, visits and spend are bounded.

use std::assert_matches;
use std::time::Duration;

use metacore_core::command::Report;
use metacore_core::{Caller, HoldKind, Refusal, State};

use crate::world::*;

const LOOP: &str = "
start: write
nodes:
  write: {agent: implementer, next: {again: write, ready: review}}
";

#[test]
fn three_reworks_are_carried_out_and_the_fourth_holds_the_task() {
    let mut world = World::new();
    let task = world.submit("add retries");
    for rework in 1..=3 {
        world.agent_edits(task, BUGGY);
        assert_eq!((world.state(task), world.reworks(task)), (State::InProgress, rework));
    }
    world.agent_edits(task, BUGGY);
    assert_eq!((world.hold(task), world.reworks(task)), (Some(HoldKind::ReworkLimit), 3));
}

#[test]
fn red_landings_verdicts_and_queue_runs_share_one_count() {
    let mut world = World::with_rules("[policy]\nmax_rework = 2");
    let task = world.submit_on("tdd");
    world.agent_edits(task, &[("tests/new", "passes")]);
    world.agent_edits(task, &[("tests/new", "todo")]);
    world.agent_edits(task, &[("src/a", "done"), ("elsewhere", "new")]);
    world.agent_edits(task, &[("elsewhere", ""), ("src/b", "calls")]);
    assert_eq!((world.state(task), world.reworks(task)), (State::Merging, 2));

    world.someone_pushes(&[("src/c", "renames")]);
    world.queue_runs();

    assert_eq!(world.hold(task), Some(HoldKind::ReworkLimit));
}

#[test]
fn an_operators_rework_resets_the_count_and_may_change_the_scope() {
    let mut world = World::new();
    let task = world.submit("add retries");
    (0..4).for_each(|_| world.agent_edits(task, &[("elsewhere", "new")]));

    world.rework_as(Caller::Operator, task, &["elsewhere"]).unwrap();

    assert_eq!(world.reworks(task), 0);
    assert_says(world.prompt(task), &["Try the other way.", "match: `elsewhere`"]);
    world.agent_edits(task, &[]);
    assert_eq!(world.state(task), State::Merging);
}

#[test]
fn an_orchestrators_rework_resets_no_count_and_cannot_change_the_scope() {
    let mut world = World::with_rules("[limits]\nnode_visits = 3");
    let task = world.task_that_edits(BUGGY);
    world.agent_decides(task, "blocked");
    world.rules_become("");

    assert_matches!(world.rework_as(Caller::Orchestrator, task, &["**"]), Err(Refusal::OperatorOnly(_)));
    world.rework_as(Caller::Orchestrator, task, &[]).unwrap();
    assert_eq!(world.reworks(task), 1);

    world.agent_decides(task, "blocked");
    world.rework_as(Caller::Orchestrator, task, &[]).unwrap();
    assert_eq!(world.hold(task), Some(HoldKind::Budget));
}

#[test]
fn a_loop_ends_at_node_visits_and_a_retry_grants_them_again() {
    let mut world = World::with_map(LOOP);
    let task = world.submit_on("own");
    for _ in 0..2 {
        (0..10).for_each(|_| world.agent_decides(task, "again"));
        assert_eq!((world.hold(task), world.reworks(task)), (Some(HoldKind::Budget), 0));
        assert_says(world.why_held(task), &["own/write", "`node_visits`"]);
        world.retry(task).unwrap();
    }
}

#[test]
fn a_turn_stops_at_cost_usd_and_a_retry_grants_it_again() {
    let mut world = World::new();
    let task = world.submit("add retries");
    for _ in 0..2 {
        world.agent_spends(task, 19.5);
        assert_eq!(world.hold(task), None);
        world.agent_spends(task, 0.5);
        assert_says(world.why_held(task), &["$20.00", "`cost_usd`"]);
        world.retry(task).unwrap();
    }
    assert_eq!(world.task(task).summary(None).cost_usd, 40.0);
}

#[test]
fn a_worker_that_reports_no_price_is_stopped_by_tokens() {
    let mut world = World::with_rules("[limits]\ntokens = 200");
    let task = world.submit("add retries");
    (0..2).for_each(|_| world.agent_spends(task, 0.0));
    assert_says(world.why_held(task), &["200 tokens"]);
}

#[test]
fn the_daily_limit_holds_every_task_until_a_retry_or_the_next_day() {
    let mut world = World::new();
    world.context.daily_cost_usd = 10.0;
    let [first, second, third, fourth] = ["a", "b", "c", "d"].map(|prompt| world.submit(prompt));
    world.agent_spends(first, 10.0);
    world.agent_begins(second, &[]);
    assert_says(world.why_held(second), &["`daily_cost_usd`"]);

    world.retry(second).unwrap();
    world.agent_spends(third, 9.0);
    assert_eq!(world.hold(third), None);

    world.context.now = world.context.now.plus(Duration::from_secs(24 * 3600));
    world.agent_spends(fourth, 9.0);
    assert_eq!(world.hold(fourth), None);
}

#[test]
fn nudges_and_rate_limits_cost_the_task_nothing() {
    let mut world = World::with_rules("[limits]\nnode_visits = 1\n[policy]\nmax_rework = 0");
    let task = world.submit("add retries");
    world.report(task, Report::Nudged);
    world.report(task, Report::RateLimited { until: world.context.now });
    world.agent_edits(task, GOOD);
    assert_eq!((world.state(task), world.task(task).summary(None).nudges), (State::Merging, 1));
}
