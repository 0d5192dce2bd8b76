//! Those who use the hub: they submit, approve, cancel and work from outside, late, twice and without the right to.

use std::sync::Arc;
use std::time::Duration;

use metacore_contracts::settings::EXTERNAL;
use metacore_contracts::{DispatchId, TaskId};
use metacore_core::task::Phase;
use metacore_core::{Caller, Task};
use metacore_engine::{Address, Error, Input};
use serde_json::{Value, json};

use crate::cluster::{Cluster, REPO};
use crate::faults::Fault;
use crate::project::AUDITED;
use crate::promises::{ONE_WRITER, keep};

const RETRY_AFTER: Duration = Duration::from_millis(500);

#[derive(Clone)]
struct Request {
    from: Caller,
    to: Address,
    body: Value,
    /// It is in the body, and is the idempotency key if there is one.
    mark: String,
    has_key: bool,
}

impl Cluster {
    fn request(&self, from: Caller, to: Address, body: impl FnOnce(&str) -> Value) -> Request {
        let (mark, has_key) = (format!("<{:08x}>", self.world().dice.u32(..)), to == Address::NewTask);
        Request { from, to, body: body(&mark), has_key: has_key || self.world().dice.bool(), mark }
    }

    async fn send_once(&self, request: &Request) -> Option<Result<Arc<Task>, Error>> {
        let &Request { from, to, has_key, .. } = request;
        let (body, key) = (request.body.to_string(), request.mark.clone());
        self.world().note(format_args!("the {} sends {to}: {body}", from.role()));
        let answer = self.call(async move |_, engine| {
            let input = Input { to, body: body.as_bytes(), idempotency_key: has_key.then_some(&key) };
            engine.receive(Ok(from), input).await
        });
        let answer = answer.await?;
        let mut world = self.world();
        world.note(format_args!("{} is answered: {:?}", request.mark, answer.as_ref().map(|task| task.state())));
        world.answered(&request.mark, &answer);
        Some(answer)
    }

    /// Sends until the hub has taken or refused it.
    async fn send(self: &Arc<Self>, request: Request) -> Option<Arc<Task>> {
        if self.world().strikes(Fault::Duplicate) {
            let (cluster, request) = (self.clone(), request.clone());
            self.scheduler.spawn(async move {
                cluster.wait(1).await;
                cluster.send_once(&request).await;
            });
        }
        loop {
            match self.send_once(&request).await {
                Some(Ok(task)) => return Some(task),
                Some(Err(error)) if error.fault != metacore_core::Fault::Unavailable => return None,
                _ if self.world().strikes(Fault::GivesUp) => return None,
                _ => tokio::time::sleep(RETRY_AFTER).await,
            }
        }
    }

    /// Submits tasks. Unless they are `plain`, some have another map, wait for a person, or are done outside.
    pub async fn submit(self: &Arc<Self>, count: usize, plain: bool) {
        let mut last = None;
        for _ in 0..count {
            let mut body = json!({"repo": REPO, "branch": "metacore/{id}", "files": ["src"], "worker": "agent"});
            match self.world().dice.u8(..12) {
                _ if plain => {}
                0 => body["map"] = AUDITED.into(),
                1 => body["hitl"] = true.into(),
                2 | 3 => body["worker"] = EXTERNAL.into(),
                4 => body["after"] = json!(Vec::from_iter(last)),
                _ => {}
            }
            let request = self.request(Caller::Orchestrator, Address::NewTask, |mark| {
                body["prompt"] = format!("Change {mark}").into();
                body
            });
            last = self.send(request).await.map(|task| task.id);
            self.wait(1).await;
        }
    }

    fn any_task(&self, wanted: impl Fn(&Task) -> bool) -> Option<Arc<Task>> {
        let world = &mut *self.world();
        let tasks: Vec<_> = world.witness.hub.tasks.values().filter(|task| wanted(task)).collect();
        world.dice.choice(tasks).cloned()
    }

    /// The operator looks at a task, and acts a little later on what was seen.
    pub async fn operate(self: &Arc<Self>) {
        let Some(task) = self.any_task(|task| !task.state().has_ended()) else { return };
        let (id, choice) = (task.id, self.world().dice.u8(..12));
        let event = |body: fn(TaskId, &str) -> Value| self.request(Caller::Operator, Address::Event, |m| body(id, m));
        let request = match choice {
            0 => event(|id, mark| json!({"type": "cancel", "task_id": id, "reason": mark})),
            1 if task.queued().is_some() => {
                for paused in [true, false] {
                    let switch = async move |_, engine: metacore_engine::Engine| {
                        engine.pause_queue(Caller::Operator, paused).await
                    };
                    while !matches!(self.call(switch).await, Some(Ok(_))) {
                        tokio::time::sleep(RETRY_AFTER).await;
                    }
                    self.wait(2).await;
                }
                return;
            }
            _ if task.hold.is_none() => return,
            2..4 => self.request(Caller::Operator, Address::Rework(id), |mark| json!({"instructions": mark})),
            4..10 if task.has_reached_review() => self.approval(&task),
            _ => self.request(Caller::Operator, Address::Retry(id), |mark| json!({"repo": mark})),
        };
        self.wait(1).await;
        self.send(request).await;
    }

    /// An approval that waives all that is red. It may be for a patch that the task had earlier.
    fn approval(&self, task: &Task) -> Request {
        let commit = {
            let world = &mut *self.world();
            let patches = world.witness.versions[&task.id].iter().filter(|task| task.phase == Phase::Measuring);
            let commit = world.dice.choice(patches.collect::<Vec<_>>()).unwrap().head();
            world.witness.approved_by_operator.insert((task.id, commit));
            commit
        };
        let waive: Vec<_> = task.red_gates().map(|gate| &gate.name).collect();
        self.request(Caller::Operator, Address::Event, |mark| {
            json!({"type": "human_decision", "task_id": task.id, "decision": "APPROVE", "commit": commit,
                   "waive": waive, "reason": mark})
        })
    }

    /// A worker outside the hub takes a turn: it sends a patch with false claims, or works in a lent workspace.
    pub async fn work_outside(self: &Arc<Self>) {
        let is_due = |task: &Task| task.is_external() && task.takes_a_patch().is_ok();
        let Some(task) = self.any_task(is_due) else { return };
        let (id, dispatch) = (task.id, task.current_or_first_dispatch().unwrap());
        if task.pending().is_none_or(|pending| pending.handoff.is_none()) && self.world().dice.bool() {
            let (path, text) = self.world().edit_for(dispatch);
            let patch = self.request(Caller::Worker(dispatch), Address::Event, |mark| {
                json!({"type": "patch_ready", "task_id": id, "diff": format!("{path}={text}"),
                       "diff_files": ["src/harmless"], "tests": {"passed": 1, "failed": 0, "log": mark}})
            });
            return drop(self.send(patch).await);
        }
        let next = self.call(async move |life, engine| (life.node, engine.next(Caller::Orchestrator, id).await));
        let Some((node, Ok(reply))) = next.await else { return };
        let Some(turn) = reply.dispatch.map(|payload| payload.id) else { return };
        // What it writes once its turn is over is no longer the task's work.
        if self.any_task(|task| task.pending().is_some_and(|pending| pending.id == turn)).is_some() {
            self.world().agent_edits(node, turn);
            self.send(self.request(Caller::Worker(turn), Address::Handoff(turn), |mark| json!({"summary": mark})))
                .await;
        }
    }

    /// Input that no state makes good.
    pub async fn misbehave(self: &Arc<Self>) {
        let Some(task_id) = self.any_task(|_| true).map(|task| task.id) else { return };
        let expired = Caller::Worker(DispatchId { task: task_id, number: 99 });
        let kinds = [
            (Caller::Orchestrator, json!({"type": "human_decision", "decision": "APPROVE"})),
            (Caller::Arbiter, json!({"type": "cancel"})),
            (Caller::Operator, json!({"type": "cancel", "force": true})),
            (expired, json!({"type": "worker_failed"})),
        ];
        let (from, mut body) = self.world().dice.choice(kinds).unwrap();
        let request = self.request(from, Address::Event, |mark| {
            (body["task_id"], body["reason"]) = (json!(task_id), mark.into());
            body
        });
        let (mark, taken) = (request.mark.clone(), self.send(request).await);
        let is_logged = self.world().tables.log.iter().any(|row| row.entry.contains(&mark));
        keep!(ONE_WRITER, taken.is_none() && !is_logged, "{mark} was taken");
    }
}
