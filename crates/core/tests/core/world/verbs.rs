//! What people, agents and arbiters do.

use metacore_contracts::messages::{NewTask, Ruling, TestClaim, Verdict};
use metacore_contracts::settings::EXTERNAL;
use metacore_contracts::{DispatchId, TaskId, Usage};
use metacore_core::command::{Command, Message, Report, Submission};
use metacore_core::reroute::{Draft, Misfit};
use metacore_core::{Caller, Digest, Refusal};

use super::git::{Edits, edited};
use super::{World, lane};

type Answer = Result<(), Refusal>;

pub fn request(prompt: &str) -> NewTask {
    let files = ["src", "tests", "docs"].map(String::from).into();
    NewTask { repo: "repo".into(), branch: "work/{id}".into(), prompt: prompt.into(), files, ..NewTask::default() }
}

pub fn verdict(verdict: Ruling, confidence: f64) -> Verdict {
    let rework_instructions = (verdict == Ruling::Rework).then(|| "Name it better.".to_owned());
    Verdict { verdict, confidence, reasons: Vec::new(), rework_instructions }
}

pub fn approval(commit: Option<String>, waive: &[&str]) -> Message {
    Message::Approve { commit, waive: waive.iter().map(ToString::to_string).collect(), reason: Some("I looked".into()) }
}

pub fn misfit() -> Misfit {
    Misfit { situation: Some("It works already.".into()), misfit: Some("No test can fail.".into()) }
}

impl World {
    fn goes_on(&mut self) {
        if !self.is_slow {
            self.catch_up();
        }
    }

    pub fn submission(&self, request: NewTask) -> Submission {
        Submission {
            repo: request.repo.clone(),
            worker: request.worker.clone().unwrap_or("agent".into()),
            request,
            registers: None,
            lane: lane(),
            tip: self.git.tip,
            rulebook: self.rulebook.clone(),
            toolchain: None,
            reverts: None,
            issue: None,
        }
    }

    pub fn submit_as(&mut self, caller: Caller, request: NewTask) -> Result<TaskId, Refusal> {
        self.decide(Command::Submit(caller, self.submission(request).into()))?;
        self.goes_on();
        Ok(TaskId(self.hub.last_task))
    }

    pub fn submit_with(&mut self, request: NewTask) -> TaskId {
        self.submit_as(Caller::Operator, request).unwrap()
    }

    pub fn submit(&mut self, prompt: &str) -> TaskId {
        self.submit_with(request(prompt))
    }

    pub fn submit_on(&mut self, map: &str) -> TaskId {
        self.submit_with(NewTask { map: Some(map.into()), ..request("add retries") })
    }

    pub fn submit_external(&mut self, map: &str) -> TaskId {
        self.submit_with(NewTask { map: Some(map.into()), worker: Some(EXTERNAL.into()), ..request("add retries") })
    }

    /// A task on the default map whose agent has made `edits`.
    pub fn task_that_edits(&mut self, edits: Edits<'_>) -> TaskId {
        let task = self.submit("add retries");
        self.agent_edits(task, edits);
        task
    }

    pub fn send(&mut self, caller: Caller, task: TaskId, message: Message) -> Answer {
        self.decide(Command::Send(caller, task, message))?;
        self.goes_on();
        Ok(())
    }

    pub fn report(&mut self, task: TaskId, report: Report) {
        self.tell(task, report);
        self.goes_on();
    }

    /// The agent gets its workspace and edits it, and its turn goes on.
    pub fn agent_begins(&mut self, id: TaskId, edits: Edits<'_>) -> DispatchId {
        let dispatch = self.dispatch(id);
        let tree = self.workspaces.remove(&dispatch).unwrap_or_else(|| self.git.tree(self.task(id).head()).clone());
        self.workspaces.insert(dispatch, edited(tree, edits));
        self.report(id, Report::WorkspaceLent { prompt_version: Digest::of("prompt") });
        dispatch
    }

    pub fn agent_hands_off(&mut self, task: TaskId, edits: Edits<'_>, handoff: &str) {
        self.agent_begins(task, edits);
        self.report(task, Report::TurnEnded { handoff: handoff.into() });
    }

    pub fn agent_edits(&mut self, task: TaskId, edits: Edits<'_>) {
        self.agent_hands_off(task, edits, "");
    }

    pub fn agent_decides(&mut self, task: TaskId, decision: &str) {
        self.agent_hands_off(task, &[], &format!("decision: {decision}"));
    }

    pub fn agent_spends(&mut self, task: TaskId, cost_usd: f64) {
        let dispatch = Some(self.agent_begins(task, &[]));
        self.report(task, Report::Spent { dispatch, usage: Usage { cost_usd, input_tokens: 100, output_tokens: 0 } });
    }

    /// A `patch_ready` that claims a tidy, green change, whatever `edits` are.
    pub fn patch(&mut self, id: TaskId, edits: Edits<'_>) -> Message {
        let task = self.task(id);
        let snapshot = self.git.snapshot(task.base, edited(self.git.tree(task.head()).clone(), edits));
        Message::Patch {
            diff_files: vec!["src/a".into()],
            tests: TestClaim { passed: 9, failed: 0, log: None },
            snapshot,
        }
    }

    pub fn worker_sends_patch(&mut self, id: TaskId, edits: Edits<'_>) -> Answer {
        let (patch, token) = (self.patch(id, edits), self.task(id).current_or_first_dispatch());
        self.send(token.map_or(Caller::Operator, Caller::Worker), id, patch)
    }

    pub fn router_drafts(&mut self, task: TaskId, map: &str, node: &str) -> Answer {
        let (dispatch, draft) = (self.dispatch(task), Draft { map: map.into(), node: node.into(), why: misfit() });
        self.send(Caller::Worker(dispatch), task, Message::Draft(dispatch, draft))
    }

    /// The name of the task's current snapshot.
    pub fn commit(&self, task: TaskId) -> Option<String> {
        Some(self.task(task).head().to_string())
    }

    pub fn arbiter_says(&mut self, task: TaskId, ruling: Ruling, confidence: f64) -> Answer {
        let message = Message::Verdict { verdict: verdict(ruling, confidence), commit: self.commit(task) };
        self.send(Caller::Arbiter, task, message)
    }

    pub fn approve(&mut self, task: TaskId, waive: &[&str]) -> Answer {
        self.send(Caller::Operator, task, approval(self.commit(task), waive))
    }

    pub fn rework_as(&mut self, caller: Caller, task: TaskId, files: &[&str]) -> Answer {
        let (instructions, files) =
            (Some("Try the other way.".into()), files.iter().map(ToString::to_string).collect());
        self.send(caller, task, Message::Rework { instructions, files, commit: None, rulebook: self.rulebook.clone() })
    }

    pub fn rework(&mut self, task: TaskId) -> Answer {
        self.rework_as(Caller::Operator, task, &[])
    }

    pub fn retry(&mut self, task: TaskId) -> Answer {
        self.send(Caller::Operator, task, Message::Retry { rulebook: self.rulebook.clone(), toolchain: None })
    }

    pub fn cancel(&mut self, task: TaskId) -> Answer {
        self.send(Caller::Operator, task, Message::Cancel { reason: None })
    }

    pub fn request_reroute(&mut self, task: TaskId) -> Answer {
        self.send(Caller::Orchestrator, task, Message::RequestReroute(misfit()))
    }
}
