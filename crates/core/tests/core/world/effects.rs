//! Answers to each `Want`, and the merge queue, as the engine gives them.

use metacore_contracts::TaskId;
use metacore_contracts::evidence::GateResult;
use metacore_core::command::{Attempt, Candidate, Command, Report};
use metacore_core::queue::{self, InLine};
use metacore_core::task::Offer;
use metacore_core::want::FILES_GATE;
use metacore_core::{Hold, HoldKind, Mergeable, State, Task, Want, policy};

use super::git::changed;
use super::{World, lane};

const MAX_STEPS: usize = 1000;

pub fn trouble(kind: HoldKind) -> Report {
    Report::Trouble(Hold::new(kind, "Something went wrong"))
}

impl World {
    /// The result of what the task wants, unless that takes an agent, an arbiter or a change in the world.
    pub fn answer(&mut self, id: TaskId) -> Option<Report> {
        let (task, tip) = (self.task(id), self.git.tip);
        let book = self.hub.rulebook(&task).clone();
        Some(match task.want()? {
            Want::Dependencies => {
                let state = |id: &TaskId| self.state(*id);
                let ended_unmerged = |id: &TaskId| state(id).has_ended() && state(id) != State::Merged;
                let unmerged: Vec<_> = task.spec.after.iter().copied().filter(ended_unmerged).take(1).collect();
                let all_merged = task.spec.after.iter().all(|id| state(id) == State::Merged);
                (all_merged || !unmerged.is_empty()).then_some(Report::DependenciesEnded { tip, unmerged })?
            }
            Want::Start if task.base_checks(&book).unwrap().iter().any(|gate| Some(&**gate) == self.broken_gate) => {
                trouble(HoldKind::GateError)
            }
            Want::Start => Report::Started { base: tip, revert: None },
            Want::SaveWork(dispatch) => match self.workspaces.get(&dispatch).cloned() {
                None => Report::WorkNotSaved { dispatch, cause: "its workspace is gone".into(), gone: true },
                Some(_) if self.disk_full => Report::WorkNotSaved { dispatch, cause: "no space".into(), gone: false },
                Some(tree) => Report::WorkSaved { dispatch, snapshot: self.git.snapshot(task.base, tree) },
            },
            Want::Carry => {
                let work = task.snapshot.map(|work| self.git.carry(work, tip));
                let found = task.dispatch().and_then(|dispatch| dispatch.found);
                Report::Carried { tip, work, found: found.map(|found| self.git.carry(found, tip).snapshot) }
            }
            Want::Land => {
                let checks = task.landing_checks(task.dispatch().unwrap(), &book).unwrap();
                let files = checks.files.map(|(found, files)| self.within(FILES_GATE, &files, found, task.head()));
                let gates = self.measure(&checks.gates, &task, &book, [task.base, task.head()]);
                Report::LandingMeasured(files.into_iter().chain(gates).collect())
            }
            Want::Measure => {
                let patch = task.snapshot.unwrap();
                let after = self.git.tree(patch.commit);
                let paths = changed(self.git.tree(patch.base), after);
                Report::PatchMeasured {
                    results: self.measure(&book.merge_gates(&task.spec), &task, &book, [patch.base, patch.commit]),
                    changed_lines: paths.iter().flat_map(|path| after.get(*path)).flat_map(|t| t.lines()).count()
                        as u64,
                }
            }
            Want::Withdraw => Report::Withdrawn,
            Want::Recall => Report::Recalled,
            Want::Offer => Report::Offered(Offer { commit: task.head(), branch: Ok(task.spec.branch.clone()) }),
            Want::WatchCheckout if !self.checkout_is_dirty => Report::CheckoutClear,
            Want::WatchCheckout | Want::Turn | Want::Watch | Want::Review => return None,
        })
    }

    /// Does one thing that the task wants, if the hub can do it alone.
    pub fn step(&mut self, id: TaskId) -> bool {
        self.answer(id).map(|report| self.tell(id, report)).is_some()
    }

    pub fn catch_up(&mut self) {
        self.is_slow = false;
        let tasks: Vec<_> = self.hub.tasks.keys().copied().collect();
        assert!((0..MAX_STEPS).any(|_| !tasks.iter().any(|task| self.step(*task))), "the hub never comes to rest");
    }

    /// Reports on the task's current attempt. The core must take it.
    pub fn tell(&mut self, id: TaskId, report: Report) {
        let attempt = Attempt::from(&*self.task(id));
        self.reports.push((attempt, report.clone()));
        if let Err(refusal) = self.decide(Command::Report(attempt, report.clone())) {
            panic!("{report:?} was refused: {refusal}\n{:#?}", self.task(id));
        }
    }

    fn queue(&self) -> Vec<InLine> {
        let mut queued: Vec<&Task> = self.hub.tasks.values().map(|t| &**t).filter(|t| t.queued().is_some()).collect();
        queued.sort_by_key(|task| task.queued().map(|queued| queued.approval.seq));
        queued.into_iter().map(InLine::from).collect()
    }

    /// Builds and tests `tasks` on the tip. Those that give no commit come back with what the core should hear.
    pub fn build(&mut self, tasks: &[TaskId]) -> (Candidate, Vec<(TaskId, Report)>) {
        let (tip, rulebook, first) = (self.git.tip, self.rulebook.clone(), self.task(tasks[0]));
        let (mut head, mut commits, mut skipped) = (tip, Vec::new(), Vec::new());
        for id in tasks {
            let task = self.task(*id);
            let carried = self.git.carry(task.snapshot.unwrap(), head);
            if !carried.conflicts.is_empty() {
                skipped.push((*id, Report::Conflicts));
            } else if carried.snapshot.empty {
                skipped.push((*id, trouble(HoldKind::NoChange)));
            } else {
                let message = metacore_core::commit::message(&task, task.queued().unwrap(), "hub");
                head = self.git.commit(Some(head), self.git.tree(carried.snapshot.commit).clone(), &message);
                commits.push((Attempt::from(&*task), head));
            }
        }
        let results = self.measure(&rulebook.queue_gates(&first.spec), &first, &rulebook, [tip, head]);
        (Candidate { lane: lane(), tip, commits, rulebook, results }, skipped)
    }

    /// One round of the queue. It stops once an intent is logged, and the next round moves the target.
    pub fn queue_round(&mut self) -> bool {
        let queue = self.queue();
        let tasks: Vec<_> = queue.iter().map(|entry| self.task(entry.attempt.task)).collect();
        if tasks.iter().any(|task| task.intent().is_some()) {
            self.advance(tasks.iter().filter(|task| task.intent().is_some()).map(|task| task.id).collect());
            return true;
        } else if self.hub.board.queue_paused {
            return false;
        }
        let policy = &self.rulebook.rules.policy;
        if let Some((id, hold)) = tasks.iter().find_map(|task| Some((task.id, policy::doubt_in_queue(task, policy)?))) {
            self.tell(id, Report::Trouble(hold));
            return true;
        }
        let batch = self.planner.next(self.git.tip, &queue);
        let Some(first) = batch.first().map(|entry| self.task(entry.attempt.task)) else { return false };
        let (candidate, skipped) = self.build(&batch.iter().map(|entry| entry.attempt.task).collect::<Vec<_>>());
        let red: Vec<GateResult> = candidate.results.iter().filter(|result| !first.accepts(result)).cloned().collect();
        if let Some((id, report)) = skipped.into_iter().next().filter(|(id, _)| *id == first.id) {
            self.tell(id, report);
        } else if red.is_empty() {
            self.decide(Command::BeginMerge(candidate.into())).expect("a green candidate may merge");
            self.merging = batch;
        } else {
            self.planner.red(&batch);
            if let [entry] = batch.as_slice() {
                let gates: Vec<_> = red.iter().map(|result| result.name.clone()).collect();
                match queue::target_is_red(&red, &self.measure(&gates, &first, &self.rulebook, [self.git.tip; 2])) {
                    Some(_) => self.planner.park(entry.clone()),
                    None => self.tell(first.id, Report::RedOnTip(candidate.results)),
                }
            }
        }
        true
    }

    fn advance(&mut self, tasks: Vec<TaskId>) {
        let (_, from, to) = Mergeable::of(&self.task(tasks[0])).unwrap().spend();
        let moved = self.git.tip == from && !self.checkout_is_dirty;
        self.decide(Command::EndMerge { tasks: tasks.clone(), to, moved }).expect("a merge that began can end");
        if moved {
            self.git.tip = to;
            self.planner.merged(&self.merging, to);
        } else if self.checkout_is_dirty {
            tasks.into_iter().for_each(|task| self.tell(task, trouble(HoldKind::Checkout)));
        }
    }

    pub fn queue_runs(&mut self) {
        assert!((0..MAX_STEPS).any(|_| !self.queue_round()), "the queue never comes to rest");
        self.catch_up();
    }
}
