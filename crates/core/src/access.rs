//! Who may do what.

use metacore_contracts::messages::Role;
use metacore_contracts::{DispatchId, TaskId};
use serde::{Deserialize, Serialize};

use crate::{Refusal, Task};

/// The holder of a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Caller {
    Operator,
    Orchestrator,
    Arbiter,
    /// A worker's token is good for one dispatch.
    Worker(DispatchId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Read one task.
    Read,
    /// Read all tasks, the queue, the maps and the log.
    Browse,
    /// Submit tasks, call `next`, ask for a reroute, and answer a blocked agent.
    Drive,
    /// Send a worker's events.
    Work,
    /// Run the gates, hand off, and draft a reroute.
    TakeTurn,
    Cancel,
    Judge,
    /// Approve, waive, retry, and run the hub.
    Operate,
}

impl Action {
    /// The roles that may do it, beside the operator.
    pub fn roles(self) -> &'static [Role] {
        match self {
            Self::Read => &[Role::Orchestrator, Role::Arbiter, Role::Worker],
            Self::Browse => &[Role::Orchestrator, Role::Arbiter],
            Self::Drive => &[Role::Orchestrator],
            Self::Work => &[Role::Worker],
            Self::TakeTurn | Self::Cancel => &[Role::Worker, Role::Orchestrator],
            Self::Judge => &[Role::Arbiter],
            Self::Operate => &[],
        }
    }
}

impl Caller {
    pub fn role(self) -> Role {
        match self {
            Self::Operator => Role::Operator,
            Self::Orchestrator => Role::Orchestrator,
            Self::Arbiter => Role::Arbiter,
            Self::Worker(_) => Role::Worker,
        }
    }

    pub fn may(self, action: Action) -> Result<(), Refusal> {
        let role = self.role();
        if role == Role::Operator || action.roles().contains(&role) {
            return Ok(());
        }
        Err(Refusal::WrongRole { role, needs: action.roles().first().copied().unwrap_or(Role::Operator) })
    }

    /// Checked before the task is looked up, so that a worker learns nothing of other tasks.
    pub fn may_reach(self, action: Action, task: TaskId) -> Result<(), Refusal> {
        self.may(action)?;
        match self {
            Self::Worker(dispatch) if dispatch.task != task => Err(Refusal::OtherTask(dispatch)),
            _ => Ok(()),
        }
    }

    pub fn may_on(self, action: Action, task: &Task) -> Result<(), Refusal> {
        self.may_reach(action, task.id)?;
        match self {
            Self::Worker(dispatch) if task.current_or_first_dispatch() != Some(dispatch) => {
                Err(Refusal::TokenExpired(dispatch))
            }
            Self::Orchestrator if action == Action::TakeTurn && !task.is_external() => {
                Err(Refusal::NotExternal { task: task.id, worker: task.spec.worker.clone() })
            }
            _ => Ok(()),
        }
    }
}
