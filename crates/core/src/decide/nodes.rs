//! Leases: who may report on what, and a task's move from one node to another.

use metacore_contracts::NodeId;

use super::{Case, Decided, hub_entry};
use crate::command::{Command, Context, Membership, Report};
use crate::task::Lane;
use crate::{Entry, Event, Hub, HubEvent, Refusal};

/// Refuses the results of work that is not, or no longer, the deciding node's.
pub(super) fn fence(hub: &Hub, command: &Command, node: NodeId) -> Decided {
    let nodes = &hub.board.nodes;
    let runs = |lane: &Lane| nodes.for_lane(lane) == Some(node);
    let is_its_own = match command {
        // Money spent counts, whoever spent it.
        Command::Report(_, Report::Spent { .. }) => true,
        Command::Report(attempt, _) => {
            let task = hub.task(attempt.task)?;
            nodes.for_task(task) == Some(node) || task.queued().is_some() && runs(&task.spec.lane)
        }
        Command::Forge(task, news) if news.is_the_queues() => runs(&hub.task(*task)?.spec.lane),
        Command::Forge(..) => nodes.has(node),
        Command::BeginMerge(candidate) => runs(&candidate.lane),
        Command::EndMerge { tasks, .. } => tasks.iter().all(|id| hub.task(*id).is_ok_and(|task| runs(&task.spec.lane))),
        Command::Claim(_) | Command::Membership(Membership::Leave(_)) => nodes.has(node),
        Command::Membership(Membership::Join { .. })
        | Command::Submit(..)
        | Command::Send(..)
        | Command::Operate(..) => true,
    };
    if is_its_own { Ok(()) } else { Err(Refusal::Superseded) }
}

pub(super) fn change_membership(hub: &Hub, change: Membership, context: &Context) -> Vec<Entry> {
    let nodes = &hub.board.nodes;
    let event = match change {
        Membership::Join { node, host, hub_id } => {
            (!nodes.has(node)).then_some(HubEvent::NodeJoined { node, host, hub_id })
        }
        Membership::Leave(node) => nodes.has(node).then_some(HubEvent::NodeLeft { node }),
    };
    event.map(|event| hub_entry(event, None, context)).into_iter().collect()
}

impl Case<'_> {
    pub(super) fn claim(&mut self) -> Decided {
        let Some(node) = self.context.node.filter(|node| self.task.runs_on != Some(*node)) else { return Ok(()) };
        // An outside worker's next workspace belongs wherever that worker asks for it.
        let may_move = self.task.is_external() && self.task.unsaved.is_none();
        if let Some(host) = self.task.runs_on.and_then(|holder| self.hub.board.nodes.live.get(&holder))
            && !may_move
        {
            return Err(Refusal::Elsewhere { task: self.task.id, host: host.clone() });
        }
        let left_behind = self.task.unsaved.filter(|_| self.task.runs_on.is_some());
        self.emit(Event::Assigned { node })?;
        let Some(left_behind) = left_behind else { return Ok(()) };
        self.emit(Event::WorkspaceLost)?;
        let is_cut_short = !left_behind.replaced && self.task.hold.is_none();
        // A new dispatch, so that the token and the workspace of the lost one are worth nothing.
        match self.task.dispatch().filter(|latest| is_cut_short && latest.id == left_behind.dispatch).cloned() {
            Some(lost) => {
                self.emit(Event::VisitForgiven)?;
                self.repeat(lost.clone(), lost.cause)
            }
            None => self.land_if_ready(),
        }
    }
}
