//! The one door for input from outside: check it, turn it into a command, and dead-letter it if it is refused.

mod dlq;
mod submit;
mod ticket;

use std::fmt;
use std::sync::Arc;

use metacore_contracts::messages::{Decision, Handoff, HumanDecision, MAX_MESSAGE_BYTES, TaskEvent};
use metacore_contracts::schema::{self, Contract};
use metacore_contracts::{DispatchId, TaskId};
use metacore_core::command::{Command, Message};
use metacore_core::reroute::{Draft, Misfit};
use metacore_core::{Action, Caller, Digest, Fault, Rulebook, Task};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::submit::Origin;
pub(crate) use self::ticket::Blockers;
use crate::api::{NewLabel, NewTicket, Retry, Rework};
use crate::ledger::{IdempotencyKey, Job};
use crate::{Engine, Error, Result};

const MAX_KEY_BYTES: usize = 255;

pub static REWORK: Contract = Contract::new::<Rework>("rework");
static TICKET: Contract = Contract::new::<NewTicket>("ticket");
static RETRY: Contract = Contract::new::<Retry>("retry");
static LABEL: Contract = Contract::new::<NewLabel>("label");
pub static MISFIT: Contract = Contract::new::<Misfit>("reroute_request");
pub static DRAFT: Contract = Contract::new::<Draft>("reroute_draft");

/// What an input is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Address {
    NewTask,
    Ticket,
    /// A comment or a webhook's delivery.
    Forge,
    Event,
    Rework(TaskId),
    Retry(TaskId),
    Revert(TaskId),
    Label(TaskId),
    RerouteRequest(TaskId),
    Handoff(DispatchId),
    RerouteDraft(DispatchId),
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NewTask => f.write_str("a new task"),
            Self::Ticket => f.write_str("a task for an issue"),
            Self::Forge => f.write_str("input from a forge"),
            Self::Event => f.write_str("an event"),
            Self::Rework(task) => write!(f, "a rework of {task}"),
            Self::Retry(task) => write!(f, "a retry of {task}"),
            Self::Revert(task) => write!(f, "a revert of {task}"),
            Self::Label(task) => write!(f, "a label for {task}"),
            Self::RerouteRequest(task) => write!(f, "a reroute request for {task}"),
            Self::Handoff(dispatch) => write!(f, "a handoff for {dispatch}"),
            Self::RerouteDraft(dispatch) => write!(f, "a reroute draft for {dispatch}"),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Input<'a> {
    pub to: Address,
    /// JSON; for a handoff, YAML too.
    pub body: &'a [u8],
    pub idempotency_key: Option<&'a str>,
}

fn unreadable(errors: Vec<String>) -> Error {
    Error::invalid(errors.join("; ")).hint("`metacore schema` lists the messages and prints their schemas")
}

impl Engine {
    /// Returns the task once the change is durable. Refused input changes no task, and goes to the DLQ.
    pub async fn receive(&self, sender: Result<Caller>, input: Input<'_>) -> Result<Arc<Task>> {
        let caller = sender.as_ref().ok().copied();
        let received = match sender {
            Ok(caller) => self.take(caller, input).await,
            Err(error) => Err(error),
        };
        match received {
            Err(error) => Err(self.refuse(caller, input, error).await),
            task => task,
        }
    }

    /// The same, for a message that is made in this process.
    pub async fn send(&self, caller: Caller, to: Address, message: &impl Serialize) -> Result<Arc<Task>> {
        let body = serde_json::to_vec(message).map_err(Error::invalid)?;
        self.receive(Ok(caller), Input { to, body: &body, idempotency_key: None }).await
    }

    async fn take(&self, caller: Caller, input: Input<'_>) -> Result<Arc<Task>> {
        if input.body.len() > MAX_MESSAGE_BYTES {
            let message = format!("the message is larger than {} MiB", MAX_MESSAGE_BYTES >> 20);
            return Err(Error::new(Fault::TooLarge, message).hint("send large work as a `commit`, not as a `diff`"));
        }
        let key = input.idempotency_key.map(|key| idempotency_key(caller, input, key)).transpose()?;
        // A repeat must not be judged again: its first arrival has changed what is allowed.
        if let Some(key) = &key
            && let Some(earlier) = self.store.key(&key.key)?
        {
            return self.task(key.repeats(&earlier)?);
        }
        let command = self.command(caller, input).await?;
        self.run(Job { command, key }).await?.ok_or_else(|| Error::unavailable("the command named no task"))
    }

    async fn command(&self, caller: Caller, Input { to, body, .. }: Input<'_>) -> Result<Command> {
        let (task, message) = match to {
            Address::NewTask => {
                caller.may(Action::Drive)?;
                let request = schema::parse(body).and_then(|json| schema::NEW_TASK.read(&json)).map_err(unreadable)?;
                return self.submission(caller, request, Origin::Request).await;
            }
            Address::Ticket => {
                caller.may(Action::Drive)?;
                let request = schema::parse(body).and_then(|json| TICKET.read(&json)).map_err(unreadable)?;
                return Box::pin(self.ticket(caller, request)).await;
            }
            Address::Forge => return Err(Error::invalid("input from a forge counts only as the hub reads it there")),
            Address::Revert(task) => return Box::pin(self.reversal(caller, task)).await,
            Address::Event => {
                let event = TaskEvent::read(&self.parse(body)?).map_err(unreadable)?;
                (event.task_id(), self.message(caller, event).await?)
            }
            Address::Rework(task) => {
                caller.may(Action::Drive)?;
                let Rework { instructions, files } = self.read(&REWORK, body)?;
                let rulebook = self.rules_for(caller, Action::Drive, task).await?;
                (task, Message::Rework { instructions: Some(instructions), files, commit: None, rulebook })
            }
            Address::Retry(task) => {
                let rulebook = self.rules_for(caller, Action::Operate, task).await?;
                (task, Message::Retry { rulebook, toolchain: self.toolchain_for(task, body)? })
            }
            Address::Label(task) => {
                caller.may(Action::Operate)?;
                (task, Message::Label { good: self.read::<NewLabel>(&LABEL, body)?.good })
            }
            Address::RerouteRequest(task) => {
                caller.may(Action::Drive)?;
                (task, Message::RequestReroute(self.read(&MISFIT, body)?))
            }
            Address::Handoff(dispatch) => {
                caller.may_reach(Action::TakeTurn, dispatch.task)?;
                let text = metacore_contracts::document::Problem::text("the handoff", body)?;
                (dispatch.task, Message::Handoff(dispatch, Handoff::read(&self.site.redact(text))?))
            }
            Address::RerouteDraft(dispatch) => {
                caller.may(Action::TakeTurn)?;
                (dispatch.task, Message::Draft(dispatch, self.read(&DRAFT, body)?))
            }
        };
        Ok(Command::Send(caller, task, message))
    }

    async fn message(&self, caller: Caller, event: TaskEvent) -> Result<Message> {
        Ok(match event {
            TaskEvent::WorkerStarted(_) => Message::WorkerStarted,
            TaskEvent::WorkerActivity(_) => Message::WorkerActivity,
            TaskEvent::WorkerFailed(signal) => Message::WorkerFailed { reason: signal.reason },
            TaskEvent::Cancel(signal) => Message::Cancel { reason: signal.reason },
            TaskEvent::ArbiterVerdict(given) => Message::Verdict { verdict: given.verdict, commit: given.commit },
            TaskEvent::PatchReady(patch) => {
                let task = self.task_for(caller, Action::Work, patch.task_id)?;
                task.takes_a_patch()?;
                // Taken now, because the branch may move once the event is acknowledged.
                let snapshot = self.repo_of(&task).await?.import(&task, &patch).await?;
                self.share(&task, snapshot.base, snapshot.commit).await?;
                Message::Patch { diff_files: patch.diff_files, tests: patch.tests, snapshot }
            }
            TaskEvent::HumanDecision(HumanDecision { task_id, decision, instructions, waive, reason, commit }) => {
                caller.may(Action::Operate)?;
                match decision {
                    Decision::Approve => Message::Approve { commit, waive, reason },
                    Decision::Cancel => Message::Cancel { reason },
                    Decision::Rework => {
                        let rulebook = self.rules_for(caller, Action::Operate, task_id).await?;
                        Message::Rework { instructions, files: Vec::new(), commit, rulebook }
                    }
                }
            }
        })
    }

    pub(crate) fn task_for(&self, caller: Caller, action: Action, id: TaskId) -> Result<Arc<Task>> {
        caller.may_reach(action, id)?;
        let task = self.task(id)?;
        caller.may_on(action, &task)?;
        Ok(task)
    }

    async fn rules_for(&self, caller: Caller, action: Action, id: TaskId) -> Result<Arc<Rulebook>> {
        let task = self.task_for(caller, action, id)?;
        self.site.refresh()?;
        Ok(self.rules_now(&task.spec.lane).await?.1)
    }

    /// A retry often follows a mended `PATH`. A shell in another repository must not lend its variables to this one.
    fn toolchain_for(&self, id: TaskId, body: &[u8]) -> Result<Option<Digest>> {
        // Not redacted: these are kept outside the log, and a gate needs them as they are.
        let read = || schema::parse(body).and_then(|json| RETRY.read(&json)).map_err(unreadable);
        let Retry { repo, env } = if body.is_empty() { Retry::default() } else { read()? };
        if repo.as_ref() == Some(&self.task(id)?.spec.lane.source) { self.site.toolchains.keep(env) } else { Ok(None) }
    }

    fn read<T: DeserializeOwned>(&self, contract: &Contract, body: &[u8]) -> Result<T> {
        contract.read(&self.parse(body)?).map_err(unreadable)
    }

    /// Parses a message, and keeps secrets out of what will be logged. A diff is work, and stays as it is.
    fn parse(&self, body: &[u8]) -> Result<Value> {
        let mut message = schema::parse(body).map_err(unreadable)?;
        let fields = message.as_object_mut().into_iter().flatten();
        for (_, value) in fields.filter(|(name, _)| !["type", "task_id", "diff"].contains(&name.as_str())) {
            self.redact_all(value);
        }
        Ok(message)
    }

    fn redact_all(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.site.redact(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_all(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.redact_all(field)),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
}

/// Keys are each caller's own, so that one role cannot read or block another's requests by guessing them.
fn idempotency_key(caller: Caller, input: Input<'_>, key: &str) -> Result<IdempotencyKey> {
    if key.is_empty() || key.len() > MAX_KEY_BYTES {
        return Err(Error::invalid(format!("an Idempotency-Key has 1 to {MAX_KEY_BYTES} bytes")));
    }
    // The same JSON is the same request, however it was spaced or ordered.
    let body = schema::parse(input.body).map_or_else(
        |_| Digest::of(input.body),
        |mut json| {
            json.sort_all_objects();
            Digest::of(json.to_string())
        },
    );
    let (caller, to) = (serde_json::json!(caller), serde_json::json!(input.to));
    Ok(IdempotencyKey { key: format!("{caller} {key}"), fingerprint: format!("{to} {body}") })
}
