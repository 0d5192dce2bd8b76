//! Forms, turned into the messages that the command line sends. The script shows what comes back as text.

use axum::extract::Path;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use metacore_contracts::messages::{Decision, HumanDecision, NewTask, TaskEvent};
use metacore_contracts::{TaskId, text};
use metacore_core::ticket::Ticket;
use metacore_core::view::Move;
use metacore_engine::api::{PromptRequest, RepoQuery};
use metacore_engine::{Address, Error};
use metacore_server::status_of;
use serde_json::json;

use crate::parts::{link, sentence, task_url};
use crate::session::Sent;

/// The page to show next, and what to say there.
pub struct Done {
    page: String,
    said: String,
}

impl Done {
    pub fn at(page: impl Into<String>, said: impl Into<String>) -> Self {
        Self { page: page.into(), said: said.into() }
    }
}

impl IntoResponse for Done {
    fn into_response(self) -> Response {
        ([(header::CONTENT_LOCATION, self.page)], self.said).into_response()
    }
}

pub struct Refused(Error);

impl From<Error> for Refused {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        (status_of(self.0.fault), text::printable(&sentence(&self.0.in_full())).into_owned()).into_response()
    }
}

type Answer = Result<Done, Refused>;

impl Sent {
    fn required(&self, name: &str) -> Result<String, Error> {
        self.text(name).ok_or_else(|| Error::invalid(format!("`{name}` is blank")).hint("fill it in"))
    }
}

pub async fn submit(sent: Sent) -> Answer {
    let ticket = Ticket::read("the request", &sent.required("prompt")?).map_err(Error::from)?;
    let after = sent.text("after").unwrap_or_default();
    let after = after.split([',', ' ']).filter(|id| !id.is_empty()).map(str::parse).collect::<Result<_, _>>();
    let mut task = ticket.request(NewTask {
        repo: sent.required("repo")?,
        target: sent.text("target"),
        branch: sent.text("branch").unwrap_or_default(),
        files: sent.list("files"),
        map: sent.text("map"),
        worker: sent.text("worker"),
        hitl: sent.text("hitl").map(|_| true),
        after: after.map_err(Error::invalid)?,
        changes_tests: sent.list("changes_tests"),
        ..NewTask::default()
    });
    let unscoped = if task.open_an_empty_scope() { " It may change any path, so it will wait for you." } else { "" };
    let id = sent.engine.send(sent.caller, Address::NewTask, &task).await?.id;
    Ok(Done::at(task_url(id), format!("Submitted {id}.{unscoped}")))
}

pub async fn make_move(Path((id, chosen)): Path<(TaskId, Move)>, sent: Sent) -> Answer {
    let decide = |decision, commit| {
        let (instructions, waive, reason) = (sent.text("instructions"), sent.list("waive"), sent.text("reason"));
        let decision = HumanDecision { task_id: id, decision, instructions, waive, reason, commit };
        (Address::Event, json!(TaskEvent::HumanDecision(decision)))
    };
    let files = sent.list("files");
    let ((to, message), said) = match chosen {
        Move::Approve => (decide(Decision::Approve, Some(sent.required("commit")?)), "Approved"),
        Move::Rework if files.is_empty() => (decide(Decision::Rework, sent.text("commit")), "Sent back"),
        Move::Rework => {
            let rework = json!({"instructions": sent.required("instructions")?, "files": files});
            ((Address::Rework(id), rework), "Sent back")
        }
        Move::Retry => ((Address::Retry(id), json!({})), "Retrying"),
        Move::Reroute => {
            let why = json!({"situation": sent.text("situation"), "misfit": sent.text("misfit")});
            ((Address::RerouteRequest(id), why), "Asked the router about")
        }
        Move::Cancel => (decide(Decision::Cancel, None), "Cancelled"),
        Move::Label => ((Address::Label(id), json!({"good": sent.required("label")? == "good"})), "Labelled"),
        Move::Revert => ((Address::Revert(id), json!({})), "Submitted the revert of"),
    };
    Ok(Done::at(task_url(sent.engine.send(sent.caller, to, &message).await?.id), format!("{said} {id}.")))
}

pub async fn switch_queue(sent: Sent) -> Answer {
    let paused = sent.engine.pause_queue(sent.caller, sent.required("switch")? == "pause").await?.paused;
    Ok(Done::at("/queue", if paused { "The queue is paused." } else { "The queue is running." }))
}

pub async fn end_canary(sent: Sent) -> Answer {
    let (repo, agent) = (sent.required("repo")?, sent.required("agent")?);
    let (request, said) = if sent.required("verdict")? == "promote" {
        (PromptRequest::Promote, "Promoted")
    } else {
        (PromptRequest::Rollback, "Rolled back")
    };
    let done = Done::at(link("/canaries", [("repo", &repo)]), format!("{said} the canary of {agent}."));
    sent.engine.change_prompt(sent.caller, RepoQuery { repo, target: None }, agent, request).await?;
    Ok(done)
}

pub async fn replay(sent: Sent) -> Answer {
    let letter = sent.required("letter")?;
    let task = sent.engine.replay(sent.caller, &letter).await?;
    Ok(Done::at("/dlq", format!("Replayed {letter} for {}.", task.id)))
}
