//! A task's beginning: its submission, its dependencies and its base.

use metacore_contracts::{CommitId, Scope, TaskId, text};

use super::{Case, Decided, hub_entry, pin};
use crate::command::{Carried, Context, Submission};
use crate::dispatch::Cause;
use crate::forge::ForgeEvent;
use crate::task::{Lane, Phase, Spec, own_branch};
use crate::{Action, Caller, Entry, Event, HoldKind, Hub, HubEvent, Record, Refusal, map, ticket};

pub(super) fn submit(hub: &Hub, caller: Caller, submission: Submission, context: &Context) -> Decided<Vec<Entry>> {
    let Submission { request, repo, registers, lane, worker, tip, rulebook, toolchain, reverts, issue } = submission;
    caller.may(Action::Drive)?;
    let privileged = [
        (registers.is_some(), "register a repo by its path"),
        (request.require_tests == Some(false), "set `require_tests` to false"),
        (!request.changes_tests.is_empty(), "set `changes_tests`"),
        (toolchain.is_some(), "set `env`"),
    ];
    if let Some((_, what)) = privileged.into_iter().find(|(used, _)| *used && caller != Caller::Operator) {
        return Err(Refusal::OperatorOnly(what));
    }
    if request.prompt.trim().is_empty() {
        return Err(Refusal::Blank("`prompt`"));
    } else if request.files.is_empty() {
        return Err(Refusal::Blank("`files`"));
    }
    Scope::new(&request.files)?;
    Scope::new(&request.changes_tests)?;

    if let Some(task) = issue.as_ref().and_then(|issue| hub.board.task_of(&issue.link.url)) {
        return Err(Refusal::IssueTaken(task));
    }

    let id = TaskId(hub.last_task.max(hub.board.last_lost_task) + 1);
    let map = request.map.unwrap_or_else(|| map::DEFAULT.to_owned());
    let node = rulebook.map(&map)?.start.clone();
    for dependency in &request.after {
        hub.task(*dependency)?;
    }
    let spec = Spec {
        branch: own_branch(&request.branch.replace("{id}", &id.to_string()), &lane.target)?,
        checks: ticket::checks("the ticket", &request.prompt)?,
        prompt: request.prompt,
        hitl: request.hitl == Some(true),
        without_tests: request.require_tests == Some(false),
        changes_tests: request.changes_tests,
        after: request.after,
        context: request.context,
        repo,
        lane,
        map,
        worker,
        toolchain,
        reverts,
    };

    let by = Some(caller.role());
    let mut entries = Vec::from_iter(pin(hub, &rulebook, context));
    if let Some(target) = registers.filter(|_| !hub.board.repos.contains_key(&spec.repo)) {
        let lane = Lane { source: spec.lane.source.clone(), target };
        entries.push(hub_entry(HubEvent::RepoRegistered { name: spec.repo.clone(), lane }, by, context));
    }
    let event =
        Event::Submitted { spec: spec.into(), scope: request.files, rulebook: rulebook.id.clone(), base: tip, node };
    let taken = issue.map(|issue| Event::Forge { change: ForgeEvent::IssueTaken { issue } });
    let entry = |event| Entry { at: context.now, by, record: Record::Task { task: id, event } };
    entries.extend([event].into_iter().chain(taken).map(entry));
    Ok(entries)
}

impl Case<'_> {
    pub(super) fn dependencies_ended(&mut self, tip: CommitId, unmerged: &[TaskId]) -> Decided {
        match (&self.task.phase, unmerged) {
            (Phase::Blocked, []) => self.emit(Event::Released { base: tip }),
            (Phase::Blocked, _) => self.hold(
                HoldKind::Dependency,
                format!("It waited for {}, which ended unmerged", text::list(unmerged, 10)),
            ),
            _ => Err(Refusal::Superseded),
        }
    }

    pub(super) fn started(&mut self, base: CommitId, revert: Option<Carried>) -> Decided {
        if self.task.phase != Phase::Starting {
            return Err(Refusal::Superseded);
        }
        self.emit(Event::BaseTaken { base })?;
        let Some(Carried { snapshot, conflicts }) = revert else { return self.open_first_dispatch() };
        self.emit(Event::SnapshotTaken { snapshot })?;
        if conflicts.is_empty() {
            self.open_first_dispatch()?;
            return self.end_turn();
        }
        self.emit(Event::Carried { base, found: None, conflicts })?;
        self.visit(&self.task.node.clone(), Cause::Conflict, None, None)
    }

    pub(super) fn open_first_dispatch(&mut self) -> Decided {
        self.visit(&self.task.node.clone(), Cause::Arrived, None, None)
    }
}
