//! A task as every interface shows it.

use metacore_contracts::evidence::{GateResult, Outcome, gate};
use metacore_contracts::messages::Role;
use metacore_contracts::{CommitId, DispatchId, NodeId, TaskId, Timestamp, text};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::dispatch::Step;
use crate::hold::Exit;
use crate::learning::Label;
use crate::reroute::Reroute;
use crate::task::{Judgement, Phase, Waiver};
use crate::{Hold, HoldKind, State, Task, Want};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TaskView {
    pub id: TaskId,
    pub state: State,
    pub title: String,
    pub hold: Option<HoldView>,
    /// What it waits for, in words.
    pub waiting: Option<String>,
    pub repo: String,
    pub branch: String,
    pub target: String,
    pub worker: String,
    pub files: Vec<String>,
    pub after: Vec<TaskId>,
    /// The group of tasks in which its sender placed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    pub map: String,
    pub node: String,
    /// The pending dispatch.
    pub dispatch: Option<DispatchId>,
    pub base: CommitId,
    /// The newest snapshot of the work.
    pub commit: Option<CommitId>,
    pub merged_commit: Option<CommitId>,
    /// Why it failed or was cancelled.
    pub reason: Option<String>,
    pub rework_count: u32,
    pub nudges: u32,
    pub cost_usd: f64,
    pub tokens: u64,
    pub gates: Vec<GateResult>,
    pub verdict: Option<Judgement>,
    pub approver: Option<Role>,
    pub waivers: Vec<Waiver>,
    pub reroutes: Vec<Reroute>,
    pub label: Option<Label>,
    /// The branch that holds its unmerged work.
    pub offered: Option<String>,
    /// Why no branch could be written for it.
    pub not_offered: Option<String>,
    /// Among several daemons, the one that does its work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runs_on: Option<NodeId>,
    /// What an operator can do with it now, the likeliest first.
    #[serde(default)]
    pub moves: Vec<Move>,
    /// The failed gates that an approval must waive.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub to_waive: Vec<String>,
    /// The page of the issue that is its ticket.
    pub issue: Option<String>,
    /// The page of its pull request.
    pub pull_request: Option<String>,
    /// Why the hub cannot follow it, or report on it, on its forge.
    pub forge_error: Option<String>,
    pub submitted: Timestamp,
    pub updated: Timestamp,
    /// The request. Lists leave it out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
    /// Its dispatches, oldest first. Lists leave them out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub path: Vec<Step>,
}

impl TaskView {
    /// Where it stands, in a few words.
    pub fn doing(&self) -> String {
        match (&self.hold, &self.waiting, self.merged_commit, &self.reason) {
            (Some(hold), ..) => format!("held: {}", hold.kind),
            (_, Some(waiting), ..) => format!("waiting for {waiting}"),
            (_, _, Some(commit), _) => format!("on {} as {}", self.target, commit.short()),
            (.., Some(reason)) => text::clip(reason, 200).into_owned(),
            _ => format!("at {}/{}", self.map, self.node),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HoldView {
    pub kind: HoldKind,
    /// What happened, and the first of `next`.
    pub message: String,
    /// What happened.
    pub cause: String,
    /// The commands that move the task on, the likeliest first.
    pub next: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Move {
    Approve,
    Rework,
    Retry,
    Reroute,
    Cancel,
    Label,
    Revert,
}

impl Task {
    /// `waiting` is what only the running hub knows, such as a wait for a free agent.
    pub fn summary(&self, waiting: Option<String>) -> TaskView {
        let offer = self.offer.as_ref().filter(|_| self.state() != State::Merged).map(|offer| offer.branch.clone());
        TaskView {
            id: self.id,
            state: self.state(),
            title: self.title(),
            hold: self.hold.as_ref().map(|hold| self.hold_view(hold)),
            waiting: waiting.or_else(|| self.waiting()).filter(|_| !self.state().is_at_rest()),
            repo: self.spec.repo.clone(),
            branch: self.spec.branch.clone(),
            target: self.spec.lane.target.clone(),
            worker: self.spec.worker.clone(),
            files: self.scope.clone(),
            after: self.spec.after.clone(),
            context: self.spec.context.clone(),
            map: self.map().to_owned(),
            node: self.node.clone(),
            dispatch: self.pending().map(|pending| pending.id),
            base: self.base,
            commit: self.snapshot.map(|snapshot| snapshot.commit),
            merged_commit: if let Phase::Merged(commit) = self.phase { Some(commit) } else { None },
            reason: if let Phase::Failed(why) | Phase::Cancelled(why) = &self.phase { Some(why.clone()) } else { None },
            rework_count: self.counts.reworks,
            nudges: self.counts.nudges,
            cost_usd: self.counts.usage.cost_usd,
            tokens: self.counts.usage.tokens(),
            gates: self.gates.clone(),
            verdict: self.judgement.clone(),
            approver: self.approver,
            waivers: self.waivers.clone(),
            reroutes: self.reroutes.clone(),
            label: self.label.clone(),
            offered: offer.clone().and_then(Result::ok),
            not_offered: offer.and_then(Result::err),
            runs_on: self.runs_on,
            moves: self.moves(),
            to_waive: self.red_gates().filter(|red| red.outcome == Outcome::Fail).map(|red| red.name.clone()).collect(),
            issue: self.issue().map(|issue| issue.link.url.clone()),
            pull_request: self.pull_request().map(|pull| pull.link.url.clone()),
            forge_error: self.forge.as_ref().and_then(|forge| forge.trouble.clone()),
            submitted: self.submitted,
            updated: self.updated,
            prompt: None,
            path: Vec::new(),
        }
    }

    /// The summary, with the request and the story.
    pub fn view(&self, waiting: Option<String>) -> TaskView {
        TaskView { prompt: Some(self.spec.prompt.clone()), path: self.path.clone(), ..self.summary(waiting) }
    }

    fn waiting(&self) -> Option<String> {
        Some(match (self.want(), &self.phase) {
            (Some(Want::Dependencies), _) => format!("{} to merge", text::list(&self.spec.after, 10)),
            (Some(Want::Watch), _) => "its external worker".into(),
            (Some(Want::Turn), _) if self.is_away() => "its remote worker".into(),
            (Some(Want::Review), _) => "a verdict".into(),
            (_, Phase::Idle) => format!("an external worker (`metacore next {}`)", self.id),
            (_, Phase::Queued(_)) => self.awaited_on_the_forge().unwrap_or("its turn in the merge queue").into(),
            _ => return None,
        })
    }

    pub fn moves(&self) -> Vec<Move> {
        let mut moves = Vec::new();
        if let Some(hold) = &self.hold {
            moves.extend(hold.kind.exits().iter().filter_map(|exit| match exit {
                Exit::Approve => self.has_reached_review().then_some(Move::Approve),
                Exit::Retry => Some(Move::Retry),
                Exit::Reroute => Some(Move::Reroute),
            }));
            let rework_first = matches!(hold.kind, HoldKind::ReworkLimit | HoldKind::NeedsOrchestrator);
            moves.insert(if rework_first { 0 } else { moves.len() }, Move::Rework);
        }
        let others = [
            (Move::Cancel, !self.state().has_ended() && self.intent().is_none() && !self.was_merged_by_the_forge()),
            (Move::Label, self.label.is_some() || self.green_approval().is_some()),
            (Move::Revert, self.state() == State::Merged),
        ];
        moves.extend(others.into_iter().filter_map(|(offered, is_open)| is_open.then_some(offered)));
        moves
    }

    pub(crate) fn hold_view(&self, hold: &Hold) -> HoldView {
        let id = self.id;
        let waivers: String = self.red_gates().map(|red| format!(" --waive {}", red.name)).collect();
        let reason = if waivers.is_empty() { "" } else { " --reason \"WHY\"" };
        let scope = if self.red_gates().any(|red| red.name == gate::SCOPE) { " --files \"NEW SCOPE\"" } else { "" };
        let command = |offered| match offered {
            Move::Approve => Some(format!("metacore approve {id}{waivers}{reason}")),
            Move::Rework => Some(format!("metacore rework {id} \"INSTRUCTIONS\"{scope}")),
            Move::Retry => Some(format!("metacore retry {id}")),
            Move::Reroute => Some(format!("metacore reroute request {id} --situation \"WHERE\" --misfit \"WHY\"")),
            Move::Cancel => Some(format!("metacore cancel {id}")),
            Move::Label | Move::Revert => None,
        };
        let next: Vec<String> = self.moves().into_iter().filter_map(command).collect();
        let message = format!("{}. Next: {}", hold.cause.trim_end_matches('.'), next[0]);
        let message = if hold.kind == HoldKind::Checkout { hold.cause.clone() } else { message };
        HoldView { kind: hold.kind, message, cause: hold.cause.clone(), next }
    }
}
