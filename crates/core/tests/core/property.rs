//! Random maps, agents, arbiters, operators and faults. `METACORE_SEEDS=FROM..TO` runs other seeds.

use std::collections::BTreeSet;
use std::panic::catch_unwind;

use fastrand::Rng;
use metacore_contracts::messages::{Handoff, NewTask, Role, Ruling};
use metacore_contracts::rules::RULES_FILE;
use metacore_contracts::settings::EXTERNAL;
use metacore_contracts::{TaskId, Usage};
use metacore_core::command::{Command, Message, Report, Reviewer};
use metacore_core::reroute::MAX_REROUTES;
use metacore_core::task::{Judgement, Phase};
use metacore_core::{Caller, Event, HoldKind, Record, Refusal, State, Task, Want};

use crate::world::git::{MARKER, changed};
use crate::world::*;

const SEEDS: std::ops::Range<u64> = 0..150;
const STORMY_STEPS: usize = 300;
/// Far more than three tasks need to use up every visit of every node.
const CALM_STEPS: usize = 3000;
const MAPS: [&str; 6] = ["one", "two", "direct", "tdd", "bugfix", "guard"];
const PATHS: [&str; 8] = ["src/a", "src/a", "src/b", "src/c", "tests/new", "docs/a", "elsewhere", ".metacore/x"];
const TEXTS: [&str; 12] = ["x", "y", "z", "z", "", "bug", "ugly", "skip", "todo", "done", "calls", "renames"];

fn pick<T: Copy>(random: &mut Rng, items: &[T]) -> T {
    items[random.usize(..items.len())]
}

/// A chain to `review`, with further edges to anywhere.
fn valid_map(random: &mut Rng) -> String {
    let (size, mut entries, mut nodes, mut rework) = (random.usize(1..5), Vec::new(), String::new(), String::new());
    for n in 0..size {
        let onward = if n + 1 == size { "review".to_owned() } else { format!("n{}", n + 1) };
        let node = format!("n{}", random.usize(..size));
        let aside = pick(random, &[&*node, &*node, "review", "needs-orchestrator"]);
        let next = if random.bool() { onward } else { format!("{{on: {onward}, aside: {aside}}}") };
        let files = pick(random, &["", "", "", "files: [], ", "files: [src], "]);
        let gates = pick(random, &["", "", "", "tests", "lint, scope", "tests-fail"]);
        nodes += &format!("  n{n}: {{agent: implementer, {files}gates: [{gates}], next: {next}}}\n");
        if (n + 1 == size || !gates.is_empty()) && random.bool() {
            entries.push(format!("n{n}"));
        }
        if !files.contains("[]") && random.u8(..4) == 0 {
            rework = format!("rework: n{n}\n");
        }
    }
    format!("start: n0\nentries: [{}]\n{rework}nodes:\n{nodes}", entries.join(", "))
}

fn rules(random: &mut Rng) -> String {
    let (merge, reworks, hitl, visits) = (random.bool(), random.u8(..4), random.u8(..6) == 0, random.u8(1..6));
    let tests = if random.u8(..10) == 0 { "" } else { TEST_COMMAND };
    format!(
        "{tests}[gates.lint]\nrun = 'lint'\nmerge = {merge}\n[policy]\nmax_rework = {reworks}\nhitl = {hitl}\n\
         [limits]\nnode_visits = {visits}"
    )
}

struct Run {
    world: World,
    random: Rng,
    tasks: Vec<TaskId>,
}

impl Run {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut world = World::with_files(&[
            (RULES_FILE, &rules(&mut random)),
            (".metacore/maps/one.yaml", &valid_map(&mut random)),
            (".metacore/maps/two.yaml", &valid_map(&mut random)),
        ]);
        world.context.reviewer = pick(&mut random, &[Reviewer::Rules, Reviewer::Model, Reviewer::External]);
        world.is_slow = true;
        let mut tasks = Vec::new();
        for _ in 0..3 {
            tasks.push(world.submit_with(NewTask {
                map: Some(pick(&mut random, &["one", "one", "two", "direct", "guard"]).into()),
                worker: (random.u8(..3) == 0).then(|| EXTERNAL.into()),
                after: tasks.iter().copied().filter(|_| random.u8(..8) == 0).collect(),
                require_tests: Some(random.u8(..10) > 0),
                ..request("add retries")
            }));
        }
        Self { world, random, tasks }
    }

    fn one_in(&mut self, times: u8) -> bool {
        self.random.u8(..times) == 0
    }

    fn edits(&mut self) -> Vec<(&'static str, &'static str)> {
        let random = &mut self.random;
        (0..pick(random, &[0, 0, 1, 1, 2])).map(|_| (pick(random, &PATHS), pick(random, &TEXTS))).collect()
    }

    /// What an able agent would do: mend what is wrong, and add what its node asks for.
    fn able_edits(&mut self, task: &Task) -> Vec<(String, String)> {
        let (git, dispatch) = (&self.world.git, task.pending().unwrap());
        let (base, work) = (git.tree(task.base), git.tree(task.head()));
        let Some(node) = dispatch.node(self.world.hub.rulebook(task)).unwrap().filter(|node| node.writes()) else {
            return Vec::new();
        };
        let undo = |path: &String| (path.clone(), base.get(path).cloned().unwrap_or_default());
        let text = if node.gates == ["tests-fail"] { "todo".to_owned() } else { format!("by {}", task.id) };
        let own = (pick(&mut self.random, &PATHS[..4]).to_owned(), text);
        changed(base, work).into_iter().map(undo).chain([own]).collect()
    }

    fn take_turn(&mut self, task: &Task) {
        let (id, dispatch, able) = (task.id, task.pending().unwrap(), self.able_edits(task));
        let edits = if self.one_in(3) { self.edits() } else { able.iter().map(|(a, b)| (&**a, &**b)).collect() };
        let decisions = dispatch.decisions(self.world.hub.rulebook(task)).unwrap().0;
        assert_says(self.world.prompt(id), &["add retries"]);
        if dispatch.seat.node().is_none() {
            let map = pick(&mut self.random, &MAPS);
            let entries = &self.world.hub.rulebook(task).map(map).unwrap().entries;
            let node = self.random.choice(entries).cloned().unwrap_or_default();
            _ = self.world.router_drafts(id, map, &node);
        }
        let decision = match self.random.u8(..10) {
            0 => pick(&mut self.random, &["maybe", "''", "[a"]),
            1 | 2 => &decisions[self.random.usize(..decisions.len())],
            _ => &decisions[self.random.usize(..decisions.len().saturating_sub(2).max(1))],
        };
        let handoff = format!("{{decision: {decision}, situation: here, misfit: there}}");
        if task.is_external() && self.one_in(3) {
            return self.world.worker_sends_patch(id, &edits).unwrap();
        }
        self.world.agent_begins(id, &edits);
        if self.one_in(4) {
            let usage = Usage { cost_usd: self.random.f64() * 12.0, input_tokens: 10, output_tokens: 1 };
            self.world.tell(id, Report::Spent { dispatch: Some(dispatch.id), usage });
        } else if task.is_external() {
            let handoff = Message::Handoff(dispatch.id, Handoff::read(&handoff).unwrap_or_default());
            self.world.send(Caller::Worker(dispatch.id), id, handoff).unwrap();
            self.world.send(Caller::Orchestrator, id, Message::Next).unwrap();
        } else if self.world.hold(id).is_none() {
            self.world.tell(id, Report::TurnEnded { handoff });
        }
    }

    fn ruling(&mut self) -> (Ruling, f64) {
        let rulings = [Ruling::Approve, Ruling::Approve, Ruling::Approve, Ruling::Rework, Ruling::EscalateHuman];
        (pick(&mut self.random, &rulings), 0.8 + self.random.f64() / 5.0)
    }

    /// Does what the task waits for, unless that is a person, the queue or another task.
    fn advance(&mut self, id: TaskId) -> bool {
        let (task, (ruling, confidence)) = (self.world.task(id), self.ruling());
        match task.want() {
            Some(Want::Turn | Want::Watch) => self.take_turn(&task),
            Some(Want::Review) if self.world.context.reviewer == Reviewer::External => {
                self.world.arbiter_says(id, ruling, confidence).unwrap()
            }
            Some(Want::Review) if self.one_in(8) => self.world.tell(id, Report::ReviewFailed { cause: "down".into() }),
            Some(Want::Review) => {
                let judgement = Judgement::new(verdict(ruling, confidence), "model");
                self.world.tell(id, Report::Reviewed { judgement, saw_all: true })
            }
            None if task.phase == Phase::Idle => self.world.send(Caller::Orchestrator, id, Message::Next).unwrap(),
            _ => return self.world.step(id),
        }
        true
    }

    /// Someone acts on the task, whether or not that fits its state. What its hold advises must work.
    fn interfere(&mut self, id: TaskId) {
        let (task, (ruling, confidence), edits) = (self.world.task(id), self.ruling(), self.edits());
        let red: Vec<&str> = task.red_gates().map(|gate| gate.name.as_str()).collect();
        let (command, answer) = match self.random.u8(..60) {
            0 if self.one_in(3) => ("cancel", self.world.cancel(id)),
            0..15 => ("approve", self.world.approve(id, &red)),
            15..30 => ("retry", self.world.retry(id)),
            30..37 => ("rework", self.world.rework(id)),
            37..45 => ("reroute", self.world.request_reroute(id)),
            45..49 => ("", self.world.rework_as(Caller::Orchestrator, id, &[])),
            49..52 => ("", self.world.approve(id, &[])),
            52..55 => ("", self.world.worker_sends_patch(id, &edits)),
            _ => ("", self.world.arbiter_says(id, ruling, confidence)),
        };
        let advised = task.summary(None).hold.map_or_default(|hold| hold.next);
        if advised.iter().any(|advice| advice.split(' ').nth(1) == Some(command)) {
            assert_eq!(answer, Ok(()), "{command}: {task:#?}");
        }
        assert!(!matches!(answer, Err(Refusal::Transition { .. })), "{answer:?}");
    }

    /// A report of an attempt that is over arrives, again.
    fn echo(&mut self) {
        let Some((attempt, report)) = self.random.choice(&self.world.reports).cloned() else { return };
        let always_counts = matches!(
            report,
            Report::Spent { .. } | Report::Offered(_) | Report::WorkSaved { .. } | Report::WorkNotSaved { .. }
        );
        if always_counts || attempt.number != self.world.task(attempt.task).attempt {
            let answer = self.world.decide(Command::Report(attempt, report));
            assert!(answer == Err(Refusal::Superseded) || (always_counts && answer.is_ok()), "{answer:?}");
        }
    }

    fn stormy_step(&mut self) {
        let id = pick(&mut self.random, &self.tasks);
        match self.random.u8(..100) {
            0..50 => _ = self.advance(id),
            50..60 => self.queue_round(),
            60..85 => self.interfere(id),
            85..89 => self.echo(),
            89..92 => {
                let edit =
                    (pick(&mut self.random, &PATHS[..6]), pick(&mut self.random, &["p", "q", "r", "renames", "bug"]));
                self.world.someone_pushes(&[edit]);
            }
            92..95 if !self.world.state(id).is_at_rest() && self.world.task(id).intent().is_none() => {
                let kinds = [HoldKind::GateError, HoldKind::WorkerError, HoldKind::Stalled, HoldKind::Budget];
                self.world.tell(id, trouble(pick(&mut self.random, &kinds)));
            }
            95 if self.one_in(4) => self.world.someone_pushes(&[(RULES_FILE, &rules(&mut self.random))]),
            96 if self.one_in(4) => self.world.workspaces.clear(),
            _ => {
                self.world.broken_gate = self.one_in(8).then(|| pick(&mut self.random, &["tests", "lint"]));
                (self.world.disk_full, self.world.checkout_is_dirty) = (self.one_in(8), self.one_in(8));
            }
        }
    }

    /// A round of the queue, after which every intent is held against the fake world's own truth.
    fn queue_round(&mut self) {
        let was_merging = self.tasks.iter().any(|id| self.world.task(*id).intent().is_some());
        self.world.queue_round();
        let world = &self.world;
        for task in world.hub.tasks.values().filter(|_| !was_merging) {
            let Some(intent) = task.intent() else { continue };
            let (patch, pinned, current) = (task.snapshot.unwrap(), world.hub.rulebook(task), &world.rulebook);
            let mut on_the_tip = vec!["protected"];
            on_the_tip.extend(["tests", "test-integrity"].into_iter().filter(|_| !task.spec.without_tests));
            on_the_tip.extend(current.rules.gates["lint"].merge.then_some("lint"));
            let on_the_tip = on_the_tip.iter().map(|gate| world.truth(gate, task, current, intent.from, intent.to));
            for result in on_the_tip.chain([world.truth("scope", task, pinned, patch.base, patch.commit)]) {
                let waivers = task.waivers.iter().filter(|waiver| waiver.gate == result.name);
                let waived: BTreeSet<&str> = waivers.flat_map(|waiver| &waiver.subjects).map(String::as_str).collect();
                assert!(result.subjects().is_subset(&waived), "{result} merges: {task:#?}");
            }
            let (before, after) = (world.git.tree(patch.base), world.git.tree(patch.commit));
            assert!(changed(before, after).iter().all(|path| after.get(*path).is_none_or(|text| text != MARKER)));
            self.check_approval(task);
        }
    }

    /// The log's last approval of the task names its snapshot, and is a person's or within the policy.
    fn check_approval(&self, task: &Task) {
        let entry = &self.world.log[task.queued().unwrap().approval.seq as usize - 1];
        let Record::Task { event: Event::Approved { commit, approver, .. }, .. } = &entry.record else {
            panic!("{entry:?}")
        };
        assert_eq!(*commit, task.head());
        if *approver != Role::Operator {
            let Judgement { verdict, doubt, .. } = task.judgement.as_ref().unwrap();
            assert!(verdict.verdict == Ruling::Approve && verdict.confidence >= 0.85 && doubt.is_none());
            assert!(!self.world.rulebook.rules.policy.hitl && task.waivers.is_empty());
        }
    }

    fn check_limits(&self) {
        for task in self.world.hub.tasks.values() {
            let most = self.world.hub.rulebook(task).rules.limits.node_visits;
            assert!(task.pending().is_none_or(|pending| task.counts.visits[&pending.seat.key()] <= most));
            assert!(task.counts.reworks <= 3 && task.applied_reroutes().count() <= MAX_REROUTES);
            assert!(task.reroutes.len() <= task.applied_reroutes().count() + 1);
        }
    }

    /// Faults and people stop. The agents stay as they are.
    fn calm_down(&mut self) {
        (self.world.broken_gate, self.world.disk_full, self.world.checkout_is_dirty) = (None, false, false);
        for _ in 0..CALM_STEPS {
            let waits = |task: &Task| task.is_settled() || task.phase == Phase::Blocked;
            let moved = self.tasks.clone().into_iter().filter(|id| self.advance(*id)).count();
            if moved == 0 && self.world.hub.tasks.values().all(|task| waits(task)) {
                return;
            } else if moved == 0 && self.one_in(4) {
                // An entry waits for as long as its target is red, so someone mends that.
                self.world.someone_pushes(&PATHS[..7].iter().map(|path| (*path, "mended")).collect::<Vec<_>>());
            }
            self.queue_round();
            self.check_limits();
        }
        panic!("a task neither ends nor is held: {:#?}", self.world.hub.tasks);
    }

    fn check_the_end(&self) {
        let (world, history) = (&self.world, self.world.git.history());
        for task in world.hub.tasks.values() {
            let trailer = format!("\nMetacore-Task: {}\n", task.id);
            let commits = history.iter().filter(|(_, message)| message.contains(&trailer)).map(|(id, _)| *id);
            assert_eq!(commits.collect::<Vec<_>>(), Vec::from_iter(task.summary(None).merged_commit));
            assert!(task.is_settled() || task.spec.after.iter().any(|id| !world.state(*id).has_ended()));
            assert_eq!(serde_json::from_str::<Task>(&serde_json::to_string(task).unwrap()).unwrap(), **task);
        }
        assert_eq!(world.replayed(), world.hub);
    }
}

fn run(seed: u64) -> Vec<State> {
    let mut run = Run::new(seed);
    for _ in 0..STORMY_STEPS {
        run.stormy_step();
        run.check_limits();
    }
    run.calm_down();
    run.check_the_end();
    run.tasks.iter().map(|task| run.world.state(*task)).collect()
}

#[test]
fn whatever_happens_a_task_ends_or_is_held_and_only_tested_work_merges() {
    let seeds = std::env::var("METACORE_SEEDS").map_or(SEEDS, |range| {
        let (from, to) = range.split_once("..").expect("METACORE_SEEDS is FROM..TO");
        from.parse().unwrap()..to.parse().unwrap()
    });
    let states = |seed| {
        catch_unwind(|| run(seed)).unwrap_or_else(|_| panic!("seed {seed} fails: METACORE_SEEDS={seed}..{}", seed + 1))
    };
    let states: Vec<State> = seeds.clone().flat_map(states).collect();
    let merged = states.iter().filter(|state| **state == State::Merged).count();
    assert!(seeds != SEEDS || merged * 10 > states.len(), "only {merged} tasks merged, which proves too little");
}
