//! The commands of a turn: `next`, `handoff`, `gate` and `reroute`.

use metacore_contracts::TaskId;
use metacore_contracts::messages::Handoff;
use metacore_core::reroute::{Draft, Misfit};
use metacore_engine::Result;
use metacore_engine::api::{Accepted, GateMode, GateQuery, GateReply, NextReply};

use super::accepted;
use crate::cli::args::turns::Why;
use crate::cli::client::Client;
use crate::cli::output::{GREEN, Output, RED, Text};
use crate::cli::{Exit, here, render};

impl From<Why> for Misfit {
    fn from(Why { situation, misfit }: Why) -> Self {
        Self { situation, misfit }
    }
}

pub async fn next(task: TaskId, out: Output) -> Result<Exit> {
    let reply: NextReply = Client::connect().await?.act(task, "next")?.send().await?;
    out.print(&reply, render::task::next)?;
    Ok(Exit::of([reply.state]))
}

pub async fn handoff(dispatch: &str, out: Output) -> Result<Exit> {
    let handoff = here::read_stdin("the handoff")?;
    let task: Accepted =
        Client::connect().await?.post(&["dispatches", dispatch, "handoff"])?.bytes(handoff).send().await?;
    out.print(&task, |task| {
        Text::of(format_args!("Recorded. It lands when the turn ends, or at `metacore next {}`.", task.id))
    })
}

async fn measure(dispatch: &str, mode: GateMode) -> Result<GateReply> {
    Client::connect().await?.post(&["dispatches", dispatch, "gate"])?.query(&GateQuery { mode }).send().await
}

pub fn verdict(reply: &GateReply) -> Text {
    let mut text = render::task::gates(&reply.gates, 0);
    match (reply.passed, reply.gates.is_empty()) {
        (true, true) => text.line(GREEN, "This node has no gates."),
        (true, false) => text.line(GREEN, "Every gate passes."),
        (false, _) => {
            text.line(RED, "Not passing yet. Mend what is listed, or hand off `blocked` and say why you cannot.")
        }
    };
    text
}

pub async fn gate(dispatch: &str, mode: GateMode, out: Output) -> Result<Exit> {
    let reply = measure(dispatch, mode).await?;
    out.print(&reply, verdict)?;
    Ok(if reply.passed { Exit::Success } else { Exit::Failure })
}

/// An agent that is about to hand off `blocked` or `reroute` is never kept working.
pub async fn hook(dispatch: &str) -> Result<Exit> {
    let call: serde_json::Value = serde_json::from_slice(&here::read_stdin("the hook's input")?).unwrap_or_default();
    let decision = call["tool_input"]["decision"].as_str().map(str::to_owned);
    if metacore_core::want::gives_up(&Handoff { decision, ..Handoff::default() }) {
        return Ok(Exit::Success);
    }
    let reply = measure(dispatch, GateMode::Hook).await?;
    if reply.passed {
        return Ok(Exit::Success);
    }
    verdict(&reply).eprint();
    Ok(Exit::KeepWorking)
}

pub async fn request_reroute(task: TaskId, why: Why, out: Output) -> Result<Exit> {
    let client = Client::connect().await?;
    out.print(&client.act(task, "reroute")?.json(&Misfit::from(why)).send().await?, accepted)
}

pub async fn draft(dispatch: &str, map: String, node: String, why: Why, out: Output) -> Result<Exit> {
    let draft = Draft { map, node, why: why.into() };
    let task: Accepted =
        Client::connect().await?.post(&["dispatches", dispatch, "reroute"])?.json(&draft).send().await?;
    out.print(&task, |task| {
        Text::of(format_args!(
            "Drafted. When this dispatch lands, {} resumes at {}/{}.",
            task.id, draft.map, draft.node
        ))
    })
}
