//! Signed receipts for merged commits. Each is read from the log as that is verified, so that the hub never puts its
//! signature to a store that someone has edited.

mod envelope;
mod statement;

use std::sync::Arc;

use metacore_contracts::{CommitId, TaskId, TreeId, text};
use metacore_core::forge::ForgeEvent;
use metacore_core::task::Phase;
use metacore_core::{Action, Caller, Entry, EntryRef, Event, Fault, Hub, HubEvent, Record, Refusal, State, Task};
use metacore_store::{Head, Page};
use parking_lot::Mutex;
use serde::Deserialize;
use sha2::{Digest, Sha256};

pub use self::envelope::{Envelope, PublicKey};
pub use self::statement::Statement;
use self::statement::{Digests, Measured, PREDICATE_TYPE, Predicate, Request, STATEMENT_TYPE, Subject, Turn};
use crate::{Engine, Error, Result, blocking, ledger};

const PAGE: usize = 1000;

/// One task's way through the log.
#[derive(Default)]
struct Story {
    hub: Hub,
    /// The task as its last approval left it.
    approved: Option<Arc<Task>>,
    /// The newest candidate of any task, and the one that this task's last intent names.
    candidate: Option<Measured>,
    tested: Option<Measured>,
    prompts: Vec<Turn>,
    merged: Option<(CommitId, metacore_contracts::Timestamp)>,
}

impl Story {
    fn read(&mut self, id: TaskId, json: &str, place: &Head) {
        #[derive(Deserialize)]
        struct About {
            task: Option<TaskId>,
        }
        // Reading only this of an entry is many times quicker.
        let matters = serde_json::from_str(json).is_ok_and(|About { task }| task.is_none_or(|task| task == id));
        let Some(entry) = matters.then(|| serde_json::from_str::<Entry>(json).ok()).flatten() else { return };
        if let Record::Task { .. } = entry.record {
            self.hub.apply(&entry, &EntryRef { seq: place.seq, hash: place.hash.clone() });
        }
        match (entry.record, self.hub.tasks.get(&id)) {
            (Record::Hub { event: HubEvent::CandidatePassed { tip, candidate, rulebook, results, .. } }, _) => {
                self.candidate = Some(Measured { commit: candidate, base: tip, rules: rulebook, gates: results });
            }
            (Record::Task { event, .. }, Some(task)) => match event {
                Event::WorkspaceLent { prompt_version } | Event::SentAway { prompt_version } => {
                    self.prompts.extend(task.dispatch().map(|dispatch| Turn {
                        dispatch: dispatch.id,
                        agent: dispatch.agent.clone(),
                        version: prompt_version,
                    }));
                }
                Event::Approved { .. } => self.approved = Some(task.clone()),
                Event::MergeStarted { intent } => {
                    self.tested = self.candidate.clone().filter(|it| it.commit == intent.to)
                }
                Event::MergeAbandoned | Event::Forge { change: ForgeEvent::MergedUntested } => self.tested = None,
                Event::Merged { commit } => self.merged = Some((commit, entry.at)),
                _ => {}
            },
            _ => {}
        }
    }

    /// None unless the log has the task approved, and then merged as `commit`.
    fn statement(self, commit: CommitId, tree: TreeId) -> Option<Statement> {
        let (task, (_, merged_at)) = self.approved.zip(self.merged.filter(|(logged, _)| *logged == commit))?;
        let predicate = Predicate {
            task: Request {
                id: task.id,
                title: task.title(),
                prompt_sha256: hex::encode(Sha256::digest(&task.spec.prompt)),
                files: task.scope.clone(),
                map: task.map().to_owned(),
                worker: task.spec.worker.clone(),
            },
            tree,
            merged_at: merged_at.to_string(),
            patch: Measured {
                commit: task.head(),
                base: task.base,
                rules: task.rulebook.clone(),
                gates: task.gates.clone(),
            },
            tested: self.tested,
            verdict: task.judgement.clone(),
            approver: task.approver?,
            waivers: task.waivers.clone(),
            prompts: self.prompts,
            approval: task.queued()?.approval.clone(),
        };
        let name = format!("{}:{}", task.spec.repo, task.spec.lane.target);
        let subject = [Subject { name, digest: Digests { git_commit: commit } }];
        Some(Statement { kind: STATEMENT_TYPE.into(), subject, predicate_type: PREDICATE_TYPE.into(), predicate })
    }
}

impl Engine {
    pub fn public_key(&self, caller: Caller) -> Result<PublicKey> {
        caller.may(Action::Browse)?;
        Ok(self.secret.signing_key().verifying_key().into())
    }

    /// `named` is a task's id, or at least seven digits of the commit that merged it.
    pub async fn receipt(&self, caller: Caller, named: &str) -> Result<Envelope> {
        caller.may(Action::Browse)?;
        let (engine, named) = (self.clone(), named.to_owned());
        let task =
            blocking(move || named.parse().map_or_else(|_| engine.merged_as(&named), |id| engine.task(id))).await?;
        let Phase::Merged(commit) = task.phase else {
            return Err(Refusal::WrongState { task: task.id, state: task.state(), cannot: "have a receipt" }.into());
        };
        let story = Arc::new(Mutex::new(Story::default()));
        let (reading, id) = (story.clone(), task.id);
        let audit = self.audit(move |json, place| reading.lock().read(id, json, place)).await?;
        let unsound = |why: String| {
            Error::new(Fault::Conflict, format!("no receipt is signed, because {why}"))
                .hint("`metacore audit verify` says more")
        };
        audit.problems().into_iter().next().map_or(Ok(()), |problem| Err(unsound(problem)))?;
        let tree = self.repo_of(&task).await?.tree(commit).await?;
        let statement = std::mem::take(&mut *story.lock()).statement(commit, tree);
        let statement = statement.ok_or_else(|| unsound(format!("the stored task {id} is not what the log gives")))?;
        Ok(Envelope::seal(&statement, &self.secret.signing_key()))
    }

    fn merged_as(&self, named: &str) -> Result<Arc<Task>> {
        let (digits, mut found) = (named.to_ascii_lowercase(), Vec::new());
        let mut page = Page { state: Some(State::Merged.name()), limit: PAGE, ..Page::default() };
        loop {
            let mut rows = self.store.tasks(&page)?;
            let Some((oldest, _)) = rows.last() else { break };
            page.before = Some(*oldest);
            rows.retain(|(_, json)| json.contains(&digits));
            let is_named = |task: &Arc<Task>| matches!(task.phase, Phase::Merged(commit) if commit.is_named_by(named));
            found.extend(ledger::readable(rows).filter(is_named));
        }
        let named = text::clip(named, 80);
        match found.as_slice() {
            [task] => Ok(task.clone()),
            [] => Err(Error::new(Fault::NotFound, format!("this hub merged no commit `{named}`"))
                .hint("name a commit with a Metacore-Task trailer, by at least seven digits, or its task")),
            _ => Err(Error::invalid(format!("`{named}` begins several merged commits")).hint("give more digits")),
        }
    }
}
