//! What is asked of the hub around a turn: `next` for an outside orchestrator, and `gate` for any agent.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use metacore_contracts::{DispatchId, TaskId};
use metacore_core::command::{Command, Message};
use metacore_core::dispatch::{Cause, Ending, Seat};
use metacore_core::{Action, Caller, Refusal, Task, Want, reroute};

use crate::api::{GateMode, GateReply, Landing, NextReply, Payload};
use crate::{Engine, Error, Result};

/// How often a stop hook keeps an agent working in one dispatch. The landing judges the result in any case.
const MAX_HOOK_BLOCKS: u32 = 3;

impl Engine {
    /// Lands the task's dispatch if it has a handoff, waits for that landing, and returns the pending dispatch.
    pub async fn next(&self, caller: Caller, id: TaskId) -> Result<NextReply> {
        // Spawned, so that a caller who hangs up cannot leave a workspace half lent.
        let engine = self.clone();
        self.spawn(async move { engine.land_and_brief(caller, id).await }).await?
    }

    async fn land_and_brief(&self, caller: Caller, id: TaskId) -> Result<NextReply> {
        let before = self.task_for(caller, Action::Drive, id)?;
        let lands = before.dispatch().filter(|dispatch| before.hold.is_none() && dispatch.is_finished()).map(|d| d.id);
        let mut following = self.follow(id)?;
        self.decide(Command::Send(caller, id, Message::Next)).await?;
        loop {
            let is_busy =
                |task: &Task| matches!(task.want(), Some(Want::Start | Want::SaveWork(_) | Want::Carry | Want::Land));
            let task = following.until(|task| !is_busy(task)).await?;
            let dispatch = match self.payload(&task).await {
                Err(error) if error.is_superseded() => continue,
                payload => payload?,
            };
            let view = self.view(&task);
            let landing = lands.map(|dispatch| landing(&task, dispatch));
            return Ok(NextReply { id, state: view.state, hold: view.hold, waiting: view.waiting, landing, dispatch });
        }
    }

    async fn payload(&self, task: &Arc<Task>) -> Result<Option<Payload>> {
        if task.pending().is_some() && self.claim(task).await?.runs_on != task.runs_on {
            return Err(Refusal::Superseded.into());
        }
        let Some(dispatch) = task.pending() else { return Ok(None) };
        let (errand, limits) = (self.errand(task.clone()), self.site.settings().limits.clone());
        if task.unsaved.is_none() && errand.repo().await?.lent().len() >= limits.agents + limits.checkouts {
            return Err(Error::unavailable(format!(
                "{} workspaces of this repo are in use",
                limits.agents + limits.checkouts
            ))
            .hint("finish or cancel another external task, or raise `checkouts` under [limits]"));
        }
        let briefed = self.shutdown.run_until_cancelled(errand.brief(dispatch)).await.ok_or_else(Error::stopping)?;
        if briefed.is_err() {
            errand.return_unused_workspace(dispatch).await?;
        }
        let briefed = briefed?;
        Ok(Some(Payload {
            id: dispatch.id,
            map: task.map().to_owned(),
            node: dispatch.seat.node().unwrap_or(&dispatch.agent).to_owned(),
            agent: dispatch.agent.clone(),
            prompt: briefed.prompt,
            workspace: briefed.confinement.cwd,
            token: self.secret.worker_token(dispatch.id),
            decisions: dispatch.decisions(&errand.rulebook)?.0,
            handoff: dispatch.briefing.clone(),
            reroute: dispatch.reroute.clone(),
        }))
    }

    /// Measures a pending dispatch's workspace as it is now. The result binds nobody: the landing judges again.
    pub async fn gate(&self, caller: Caller, id: DispatchId, mode: GateMode) -> Result<GateReply> {
        let task = self.task_for(caller, Action::TakeTurn, id.task)?;
        let dispatch = task.pending().filter(|pending| pending.id == id).ok_or(Refusal::NotPending(id))?;
        if let Some(holder) = self.elsewhere(&task).filter(|_| task.unsaved.is_some() && mode != GateMode::Reroute) {
            let host = self.supervisor.nodes.borrow().live.get(&holder).cloned();
            return Err(
                Refusal::Elsewhere { task: task.id, host: host.unwrap_or_else(|| format!("node {holder}")) }.into()
            );
        }
        let running = self.pulses.gate_begins(id);
        let hook_blocks = &running.0.hook_blocks;
        if mode == GateMode::Hook && (dispatch.has_given_up() || hook_blocks.load(Ordering::Relaxed) >= MAX_HOOK_BLOCKS)
        {
            return Ok(GateReply { passed: true, gates: Vec::new() });
        }
        let mut gates = Vec::new();
        if mode != GateMode::Reroute {
            let (errand, mut following) = (self.errand(task.clone()), self.follow(id.task)?);
            let measure = async {
                let snapshot = errand.repo().await?.snapshot(id, task.base, &errand.rulebook.rules).await?;
                let commit = snapshot.map_or(task.head(), |snapshot| snapshot.commit);
                errand.check(task.turn_checks(dispatch, &errand.rulebook)?, commit).await
            };
            gates = tokio::select! {
                biased;
                results = measure => results?,
                over = following.until(|now| now.attempt != task.attempt) => return Err(over.err().unwrap_or(Refusal::NotPending(id).into())),
            };
        }
        if mode == GateMode::Reroute || matches!(dispatch.seat, Seat::Router(_)) {
            gates.push(reroute::gate(&task, id));
        }
        let passed = gates.iter().all(|result| result.passed());
        hook_blocks.fetch_add(u32::from(mode == GateMode::Hook && !passed), Ordering::Relaxed);
        Ok(GateReply { passed, gates })
    }
}

fn landing(task: &Task, dispatch: DispatchId) -> Landing {
    let ending = task.path.iter().rfind(|step| step.dispatch == dispatch).and_then(|step| step.ending.clone());
    let reroute = if let Some(Ending::Rerouted(block)) = &ending { Some(block.clone()) } else { None };
    let gates = match task.dispatch().map(|next| &next.cause) {
        Some(Cause::RedGates(red)) => red.clone(),
        _ => task.gates.clone(),
    };
    Landing { dispatch, ending, gates, reroute }
}
