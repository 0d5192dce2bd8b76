//! The durable state as everyone but the writer sees it, and who is at work on it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use metacore_contracts::TaskId;
use metacore_core::learning::Learning;
use metacore_core::nodes::Nodes;
use metacore_core::task::Lane;
use metacore_core::{Board, Digest, Refusal, Rulebook, Task};
use metacore_store::Head;
use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;

use crate::ledger::{Ledger, load_task, newer_than_known};
use crate::{Engine, Error, Result};

/// One lane's queued tasks, by the log entry that approved each.
pub(crate) type Queue = BTreeMap<u64, Arc<Task>>;

#[derive(Default)]
pub(crate) struct Supervisor {
    /// Every active task, and every task that someone follows.
    tasks: Mutex<HashMap<TaskId, Followed>>,
    queues: Mutex<BTreeMap<Lane, watch::Sender<Queue>>>,
    rulebooks: RwLock<BTreeMap<Digest, Arc<Rulebook>>>,
    /// What each task waits for, where only the running hub knows.
    notes: Mutex<HashMap<TaskId, Arc<str>>>,
    learning: RwLock<Arc<Learning>>,
    pub board: watch::Sender<Arc<Board>>,
    /// The board's, apart, so that those who wait on them do not wake for each cent spent.
    pub nodes: watch::Sender<Arc<Nodes>>,
    pub head: watch::Sender<Head>,
    /// Changes with what is shown and is not in the log: notes, batches and dead letters.
    pub unlogged: watch::Sender<()>,
    pub batches: crate::lane::Batches,
}

struct Followed {
    task: watch::Sender<Arc<Task>>,
    has_actor: bool,
}

impl Followed {
    fn is_needed(&self) -> bool {
        self.has_actor || self.task.receiver_count() > 0 || self.task.borrow().is_active()
    }
}

impl Supervisor {
    pub fn board(&self) -> Arc<Board> {
        self.board.borrow().clone()
    }

    pub fn learning(&self) -> Arc<Learning> {
        self.learning.read().clone()
    }

    pub fn rulebook(&self, task: &Task) -> Arc<Rulebook> {
        self.rulebooks.read()[&task.rulebook].clone()
    }

    /// In the order of their ids.
    pub fn active(&self) -> Vec<Arc<Task>> {
        let mut tasks: Vec<_> = self.tasks.lock().values().map(|followed| followed.task.borrow().clone()).collect();
        tasks.retain(|task| task.is_active());
        tasks.sort_by_key(|task| task.id);
        tasks
    }

    pub fn queues(&self) -> Vec<(Lane, Queue)> {
        self.queues.lock().iter().map(|(lane, queue)| (lane.clone(), queue.borrow().clone())).collect()
    }

    pub fn note(&self, task: TaskId) -> Option<String> {
        self.notes.lock().get(&task).map(ToString::to_string)
    }

    /// Says what `tasks` wait for, until the result is dropped.
    pub fn waiting(&self, tasks: impl IntoIterator<Item = TaskId>, what: impl Into<Arc<str>>) -> Waiting<'_> {
        let waiting = Waiting { supervisor: self, tasks: tasks.into_iter().collect(), what: what.into() };
        self.notes.lock().extend(waiting.tasks.iter().map(|task| (*task, waiting.what.clone())));
        self.unlogged.send_replace(());
        waiting
    }

    /// Lets a task's actor go, unless the task has come to want something again.
    pub fn dismiss(&self, id: TaskId) -> bool {
        let mut tasks = self.tasks.lock();
        let Some(followed) = tasks.get_mut(&id) else { return true };
        followed.has_actor = followed.task.borrow().want().is_some();
        !followed.has_actor
    }
}

pub(crate) struct Waiting<'a> {
    supervisor: &'a Supervisor,
    tasks: Vec<TaskId>,
    what: Arc<str>,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let mut notes = self.supervisor.notes.lock();
        for task in &self.tasks {
            if notes.get(task).is_some_and(|note| Arc::ptr_eq(note, &self.what)) {
                notes.remove(task);
            }
        }
        self.supervisor.unlogged.send_replace(());
    }
}

/// A task's durable state, as it changes.
pub(crate) struct Following {
    engine: Engine,
    id: TaskId,
    receiver: watch::Receiver<Arc<Task>>,
}

impl Following {
    pub fn current(&mut self) -> Arc<Task> {
        self.receiver.borrow_and_update().clone()
    }

    pub async fn changed(&mut self) {
        self.receiver.changed().await.expect("a task is kept while anyone follows it");
    }

    /// The first state, from the current one on, of which `holds` is true.
    pub async fn until(&mut self, holds: impl Fn(&Task) -> bool) -> Result<Arc<Task>> {
        let found = self.engine.shutdown.run_until_cancelled(self.receiver.wait_for(|task| holds(task))).await;
        found.and_then(|task| Some(task.ok()?.clone())).ok_or_else(Error::stopping)
    }
}

impl Drop for Following {
    fn drop(&mut self) {
        let mut tasks = self.engine.supervisor.tasks.lock();
        let is_last = |f: &Followed| !f.has_actor && f.task.receiver_count() == 1 && !f.task.borrow().is_active();
        if tasks.get(&self.id).is_some_and(is_last) {
            tasks.remove(&self.id);
        }
    }
}

impl Engine {
    /// A task as it is stored now.
    pub fn task(&self, id: TaskId) -> Result<Arc<Task>> {
        let followed = self.supervisor.tasks.lock().get(&id).map(|followed| followed.task.borrow().clone());
        followed.map_or_else(|| self.stored_task(id), Ok)
    }

    fn stored_task(&self, id: TaskId) -> Result<Arc<Task>> {
        let task = load_task(&*self.store, id)?.ok_or(Refusal::UnknownTask(id))?;
        let is_known = self.node.is_none() || self.supervisor.rulebooks.read().contains_key(&task.rulebook);
        if is_known { Ok(task) } else { Err(newer_than_known(id)) }
    }

    pub(crate) fn follow(&self, id: TaskId) -> Result<Following> {
        // Read under the lock, so that a commit is either in what is read or published afterwards.
        let mut tasks = self.supervisor.tasks.lock();
        let receiver = match tasks.get(&id) {
            Some(followed) => followed.task.subscribe(),
            None => {
                let (task, receiver) = watch::channel(self.stored_task(id)?);
                tasks.insert(id, Followed { task, has_actor: false });
                receiver
            }
        };
        Ok(Following { engine: self.clone(), id, receiver })
    }

    /// Makes a commit known, and starts an actor or a lane for each task that now needs one.
    pub(crate) fn publish(&self, ledger: &Ledger, changed: &[Arc<Task>]) {
        let supervisor = &self.supervisor;
        if supervisor.rulebooks.read().len() != ledger.hub.rulebooks.len() {
            *supervisor.rulebooks.write() = ledger.hub.rulebooks.clone();
        }
        *supervisor.learning.write() = ledger.hub.learning.clone();
        let board = &ledger.hub.board;
        if supervisor.board.send_if_modified(|known| !Arc::ptr_eq(&std::mem::replace(known, board.clone()), board)) {
            supervisor
                .nodes
                .send_if_modified(|known| *std::mem::replace(known, board.nodes.clone().into()) != board.nodes);
        }
        supervisor.head.send_if_modified(|known| std::mem::replace(known, ledger.head.clone()).seq != ledger.head.seq);

        let (mut tasks, mut queues) = (supervisor.tasks.lock(), supervisor.queues.lock());
        let mut moves = BTreeMap::<&Lane, Vec<(Option<u64>, &Arc<Task>)>>::new();
        for task in changed {
            if !task.is_active() && !tasks.contains_key(&task.id) {
                continue;
            }
            let fresh = || Followed { task: watch::Sender::new(task.clone()), has_actor: false };
            let followed = tasks.entry(task.id).or_insert_with(fresh);
            let was = followed.task.send_replace(task.clone());
            let was_at = was.queued().map(|queued| queued.approval.seq);
            if was.state() != task.state() {
                tracing::debug!(task = %task.id, from = %was.state(), to = %task.state(), "a task changed state");
            }
            if was_at.is_some() || task.queued().is_some() {
                moves.entry(&task.spec.lane).or_default().push((was_at, task));
            }
            if task.want().is_some() && !std::mem::replace(&mut followed.has_actor, true) {
                let following = Following { engine: self.clone(), id: task.id, receiver: followed.task.subscribe() };
                self.spawn(self.clone().act(following));
            } else if !followed.is_needed() {
                tasks.remove(&task.id);
            }
        }
        for (lane, moves) in moves {
            let queue = queues.entry(lane.clone()).or_insert_with(|| {
                let (queue, receiver) = watch::channel(Queue::new());
                self.spawn(self.clone().run_lane(lane.clone(), receiver));
                queue
            });
            queue.send_modify(|queue| {
                for (was_at, task) in moves {
                    was_at.map(|place| queue.remove(&place));
                    queue.extend(task.queued().map(|queued| (queued.approval.seq, task.clone())));
                }
            });
        }
    }
}
