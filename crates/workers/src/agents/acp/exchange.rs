//! The requests that make a turn, and the answers to the agent's own.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    ClientCapabilities, ClientSessionCapabilities, ContentBlock, InitializeRequest, LoadSessionRequest, McpServer,
    Meta, NewSessionRequest, PermissionOptionKind, PromptRequest, PromptResponse, RequestPermissionOutcome,
    RequestPermissionRequest, RequestPermissionResponse, SelectedPermissionOutcome, SessionId,
    SetSessionConfigOptionRequest, StopReason, TextContent, TokenUsageCapabilities,
};
use agent_client_protocol::{Agent, Client, Error, ErrorCode, Lines};
use futures_util::{sink, stream};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::mpsc;

use super::state::State;
use crate::agents::words;
use crate::dialect::{Link, Signal};
use crate::trouble::Trouble;
use crate::{Failure, LineKind, TurnEnd};

/// The hub's side of one turn.
pub struct Exchange {
    pub workspace: PathBuf,
    pub servers: Vec<McpServer>,
    pub has_tools: bool,
    pub meta: Option<Meta>,
    pub resume: Option<SessionId>,
    pub model: Option<String>,
    pub prompt: String,
    pub advice: &'static str,
    pub state: Arc<Mutex<State>>,
    pub link: Link,
}

impl Exchange {
    pub async fn run(self, mut incoming: mpsc::Receiver<String>) {
        let outgoing = sink::unfold(self.link.clone(), |link, line: String| async move {
            link.signal(Signal::Send(format!("{line}\n").into()));
            io::Result::Ok(link)
        });
        let incoming = stream::poll_fn(move |context| incoming.poll_recv(context).map(|line| line.map(Ok)));
        let has_tools = self.has_tools;
        let response = Client
            .v1()
            .on_receive_request(
                async move |request: RequestPermissionRequest, responder, _| {
                    responder.respond(permit(&request, has_tools))
                },
                agent_client_protocol::on_receive_request!(),
            )
            .connect_with(Lines::new(Box::pin(outgoing), incoming), async |agent| Ok(self.converse(agent).await))
            .await
            .flatten();
        let mut state = self.state.lock();
        let handoff = state.speech.end(&self.link);
        let end = match response {
            Ok(response) => Some(match response.stop_reason {
                StopReason::EndTurn => TurnEnd::Done { handoff },
                other => TurnEnd::Failed(Failure::crash(format!("the agent stopped early: {}", json!(other)))),
            }),
            Err(error) => {
                let message = format!("{} {}", error.message, error.data.as_ref().map_or_default(words));
                let trouble = match error.code {
                    ErrorCode::AUTH_REQUIRED => Trouble::Login,
                    // Some agents pass the provider's HTTP status on as the code.
                    code => Trouble::of_error_with(code.value().try_into().ok(), &message),
                };
                let explained = trouble != Trouble::Other || !state.closed;
                explained.then(|| TurnEnd::Failed(trouble.failure(&message, None, self.advice)))
            }
        };
        self.link.signal(end.clone().map_or(Signal::CloseInput, Signal::End));
        state.end = Some(end);
    }

    async fn converse(&self, agent: ConnectionTo<Agent>) -> Result<PromptResponse, Error> {
        let wanted = ClientSessionCapabilities::new().token_usage(TokenUsageCapabilities::new());
        let hello =
            InitializeRequest::new(ProtocolVersion::V1).client_capabilities(ClientCapabilities::new().session(wanted));
        let hello = agent.send_request(hello).block_task().await?;
        let mut session = self.resume.clone().filter(|_| hello.agent_capabilities.load_session);
        if let Some(id) = &session {
            let load = LoadSessionRequest::new(id.clone(), &self.workspace).mcp_servers(self.servers.clone());
            if let Err(error) = agent.send_request(load.meta(self.meta.clone())).block_task().await {
                self.link.write(LineKind::Hub, format!("The conversation could not be resumed: {}", error.message));
                session = None;
            }
        }
        let session = match session {
            Some(id) => id,
            None => {
                self.state.lock().cost.grow_to(0.0);
                let new = NewSessionRequest::new(&self.workspace).mcp_servers(self.servers.clone());
                agent.send_request(new.meta(self.meta.clone())).block_task().await?.session_id
            }
        };
        self.link.conversation(metacore_contracts::text::clip(&session.0, 256));
        if let Some(model) = &self.model {
            let choice = SetSessionConfigOptionRequest::new(session.clone(), "model", model.as_str());
            if let Err(error) = agent.send_request(choice).block_task().await {
                let remark =
                    format!("The agent did not take the model `{model}` ({}); name it in `run`.", error.message);
                self.link.write(LineKind::Hub, remark);
            }
        }
        self.state.lock().prompted = true;
        let prompt = vec![ContentBlock::Text(TextContent::new(self.prompt.clone()))];
        agent.send_request(PromptRequest::new(session, prompt)).block_task().await
    }
}

/// Nobody is there to ask, and the sandbox is the fence. The protocol's only way to withhold tools is to refuse here.
fn permit(request: &RequestPermissionRequest, has_tools: bool) -> RequestPermissionResponse {
    let option = |kind| request.options.iter().find(|option| option.kind == kind);
    let chosen = if has_tools {
        option(PermissionOptionKind::AllowOnce).or_else(|| option(PermissionOptionKind::AllowAlways))
    } else {
        option(PermissionOptionKind::RejectOnce)
    };
    RequestPermissionResponse::new(chosen.map_or(RequestPermissionOutcome::Cancelled, |option| {
        RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option.option_id.clone()))
    }))
}
