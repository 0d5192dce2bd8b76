//! Being one node among several on a shared store. With a store of its own, a hub is in charge of everything, and
//! nothing here does any work.

mod commits;
mod lease;
mod output;

use std::sync::Arc;

use metacore_contracts::NodeId;
use metacore_core::command::Command;
use metacore_core::nodes::Nodes;
use metacore_core::task::Lane;
use metacore_core::{Digest, Task};
use tokio::sync::watch;

pub(crate) use self::output::output;
use crate::effects::{BACKOFF, Slot};
use crate::repo::local_path;
use crate::supervisor::Following;
use crate::{Engine, Error, Home, Result};

/// This daemon, as the others know it.
pub(crate) struct Node {
    pub id: NodeId,
    pub host: String,
    /// New tasks wait here for an agent one by one, so that a dead node's work never waits behind them all.
    door: tokio::sync::Mutex<()>,
    shipping: parking_lot::Mutex<()>,
}

impl Node {
    /// A home that was copied, to another folder or machine, is another node.
    pub fn of(home: &Home) -> Result<Self> {
        let host = whoami::hostname().map_err(Error::unavailable)?;
        let file = home.root().join("node");
        if !file.exists() {
            crate::home::create_once(&file, crate::tokens::random_hex()?.as_bytes())?;
        }
        let place = if crate::host::is_real() { format!("{host} {}", home.root().display()) } else { String::new() };
        let digest = Digest::of(format!("{} {place}", std::fs::read_to_string(file)?));
        let id = digest.as_str()[..12].parse().expect("a digest is hex");
        Ok(Self { id, host, door: Default::default(), shipping: Default::default() })
    }
}

fn can_reach(nodes: &Nodes, source: &str) -> bool {
    nodes.share_a_machine() || local_path(source).is_none()
}

/// Returns once `holds` is true of the nodes.
async fn until(nodes: &mut watch::Receiver<Arc<Nodes>>, holds: impl Fn(&Nodes) -> bool) {
    _ = nodes.wait_for(|nodes| holds(nodes)).await;
}

/// What a node may do about a task.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    InCharge,
    MayClaim,
    Bystander,
}

impl Engine {
    /// Whether its store is one that other nodes may share.
    pub fn is_one_of_several(&self) -> bool {
        self.node.is_some()
    }

    fn standing(&self, nodes: &Nodes, task: &Task) -> Standing {
        let Some(node) = &self.node else { return Standing::InCharge };
        match nodes.for_task(task) {
            Some(chosen) if chosen == node.id => Standing::InCharge,
            None if nodes.has(node.id) && can_reach(nodes, &task.spec.lane.source) => Standing::MayClaim,
            _ => Standing::Bystander,
        }
    }

    pub(crate) fn is_in_charge(&self, task: &Task) -> bool {
        self.standing(&self.supervisor.nodes.borrow(), task) == Standing::InCharge
    }

    /// Returns once this node has lost `task`, as that stands now, through a change among the nodes.
    pub(crate) async fn relieved_of(&self, task: &Task) {
        until(&mut self.supervisor.nodes.subscribe(), |nodes| self.standing(nodes, task) != Standing::InCharge).await;
    }

    /// Refuses a repo that other nodes would not find, or would mistake another for.
    pub(crate) fn require_reachable(&self, source: &str) -> Result<()> {
        if can_reach(&self.supervisor.nodes.borrow(), source) {
            return Ok(());
        }
        Err(Error::invalid(format!("{source} is a path, and the hub's nodes are on several machines"))
            .hint("register the repo by its URL, with `metacore repo add NAME URL` on each"))
    }

    /// Claims `task` if nobody has it, and returns once anything has changed that bears on who does.
    pub(crate) async fn stand_by(&self, following: &mut Following, task: Arc<Task>, slot: &mut Slot) {
        let (Some(node), mut nodes) = (&self.node, self.supervisor.nodes.subscribe()) else { return };
        let standing = self.standing(&nodes.borrow(), &task);
        *slot = None;
        if standing == Standing::InCharge {
            return;
        }
        let is_cleared = self.clear_away_workspaces(&task).await;
        let claim = async {
            while standing == Standing::MayClaim && is_cleared.is_ok() {
                if task.needs_an_agent() {
                    let _in_line = if task.runs_on.is_none() { Some(node.door.lock().await) } else { None };
                    drop(self.errand(task.clone()).take_slot(&task.spec.worker, slot).await);
                }
                _ = self.decide(Command::Claim(task.id)).await;
                tokio::time::sleep(BACKOFF[1]).await;
            }
            match &is_cleared {
                Ok(()) => std::future::pending().await,
                Err(error) => {
                    tracing::warn!(task = %task.id, "a workspace that it left here cannot be put away: {error}");
                    tokio::time::sleep(BACKOFF[5]).await;
                }
            }
        };
        tokio::select! {
            biased;
            _ = following.until(|now| (now.want(), now.runs_on) != (task.want(), task.runs_on)) => {}
            () = until(&mut nodes, |nodes| self.standing(nodes, &task) != standing) => {}
            () = claim => {}
        }
    }

    /// Makes an `external` task this node's, so that its workspace is where the caller is.
    pub(crate) async fn claim(&self, task: &Arc<Task>) -> Result<Arc<Task>> {
        if self.node.as_ref().is_none_or(|node| task.runs_on == Some(node.id)) {
            return Ok(task.clone());
        }
        self.clear_away_workspaces(task).await?;
        Ok(self.decide(Command::Claim(task.id)).await?.unwrap_or_else(|| task.clone()))
    }

    /// The node that has the task's workspace, if that is another.
    pub(crate) fn elsewhere(&self, task: &Task) -> Option<NodeId> {
        task.runs_on.filter(|holder| self.node.as_ref().is_some_and(|node| node.id != *holder))
    }

    /// What this node did of a task before it went to another must never be taken for the task's work.
    async fn clear_away_workspaces(&self, task: &Task) -> Result<()> {
        let source = &task.spec.lane.source;
        if self.elsewhere(task).is_none() || !self.home.repo(source).exists() {
            return Ok(());
        }
        let repo = self.site.repo(source).await?;
        for dispatch in repo.lent().into_iter().filter(|dispatch| dispatch.task == task.id) {
            repo.obtain(vec![task.base]).await?;
            self.put_away(&*repo, task, dispatch).await?;
        }
        Ok(())
    }

    /// Runs `work` for as long as this node is the `chosen` one, and afresh each time that it becomes so again.
    async fn while_chosen<F: Future>(&self, chosen: impl Fn(&Nodes) -> Option<NodeId>, work: impl Fn() -> F) {
        let Some(node) = &self.node else { return drop(work().await) };
        let (mut nodes, is_chosen) =
            (self.supervisor.nodes.subscribe(), |nodes: &Nodes| chosen(nodes) == Some(node.id));
        while self.shutdown.run_until_cancelled(until(&mut nodes, &is_chosen)).await.is_some() {
            tokio::select! {
                biased;
                () = until(&mut nodes, |nodes| !is_chosen(nodes)) => {}
                _ = work() => return,
            }
        }
    }

    /// Starts work that one node does for the whole hub. It must be safe to drop at any await.
    pub(crate) fn spawn_duty<F: Future<Output = ()> + Send + 'static>(&self, duty: &'static str, work: fn(Self) -> F) {
        let engine = self.clone();
        self.spawn(async move { engine.while_chosen(|nodes| nodes.for_duty(duty), || work(engine.clone())).await });
    }

    pub(crate) async fn run_lane(self, lane: Lane, queue: watch::Receiver<crate::supervisor::Queue>) {
        let chosen = |nodes: &Nodes| nodes.for_lane(&lane).filter(|_| can_reach(nodes, &lane.source));
        self.while_chosen(chosen, || crate::lane::run(self.clone(), lane.clone(), queue.clone())).await;
    }
}
