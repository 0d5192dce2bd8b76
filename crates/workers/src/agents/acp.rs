//! Any agent that speaks the Agent Client Protocol on its standard streams.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    ContentBlock, EnvVariable, InitializeRequest, LoadSessionRequest, McpServer, McpServerStdio, Meta,
    NewSessionRequest, PermissionOptionKind, PromptRequest, PromptResponse, RequestPermissionOutcome,
    RequestPermissionRequest, RequestPermissionResponse, SelectedPermissionOutcome, SessionId, SessionNotification,
    SessionUpdate, SetSessionConfigOptionRequest, StopReason, TextContent, ToolCallContent, ToolCallStatus,
};
use agent_client_protocol::{Agent, Client, Error, ErrorCode, Lines};
use futures_util::{sink, stream};
use metacore_contracts::Usage;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::speech::Speech;
use super::{Adapter, SERVER, claude, codex, count, gemini, words};
use crate::driver::{Dialect, Link, Signal};
use crate::stage::{Stage, hub_variables, text};
use crate::trouble::Trouble;
use crate::{Conversation, Failure, LineKind, Turn, TurnEnd, handoff};

const ADVICE: &str =
    "Name the variable that holds its key in the worker's `env`, and restart the hub with `metacore stop`.";
/// Requests and responses that may wait for the connection. Updates never do.
const BACKLOG: usize = 256;

pub struct Acp;

/// Programs that have an adapter of their own, which knows their logins and settings.
#[derive(Clone, Copy, PartialEq)]
enum Known {
    Claude,
    Codex,
    Gemini,
}

impl Known {
    fn in_run(stage: &Stage) -> Option<Self> {
        stage.setup.settings.run.iter().find_map(|arg| match arg.rsplit('/').next()?.split('@').next()? {
            "claude-agent-acp" | "claude-code-acp" => Some(Self::Claude),
            "codex-acp" => Some(Self::Codex),
            "gemini" | "gemini-cli" => Some(Self::Gemini),
            _ => None,
        })
    }

    fn adapter(self) -> &'static dyn Adapter {
        match self {
            Self::Claude => &claude::Claude,
            Self::Codex => &codex::Codex,
            Self::Gemini => &gemini::Gemini,
        }
    }
}

impl Adapter for Acp {
    fn furnish(&self, stage: &mut Stage) -> io::Result<Option<&'static str>> {
        if let Some(known) = Known::in_run(stage) {
            return known.adapter().furnish(stage);
        }
        // Its sessions and settings may be anywhere in its home, so that is the task's. Caches stay the checkout's.
        let pooled = std::mem::replace(&mut stage.launch.confinement.home, stage.own.clone());
        stage.set("XDG_CACHE_HOME", text(&pooled.join(".cache")));
        stage.launch.confinement.write.push(pooled);
        Ok(None)
    }

    fn prepare(
        &self,
        stage: &mut Stage,
        turn: &Turn,
        resume: Option<&Conversation>,
        link: Link,
    ) -> io::Result<Box<dyn Dialect>> {
        let known = Known::in_run(stage);
        if known == Some(Known::Gemini) {
            stage.put(gemini::SETTINGS, gemini::turns_settings(stage, turn))?;
            stage.args(Some("--skip-trust").filter(|flag| !stage.has_arg(flag)));
        }
        // Left to itself, Claude runs the repository's hooks and servers.
        let meta = (known == Some(Known::Claude)).then(|| {
            // ACP cannot say that a server's tools are to be offered from the start.
            stage.set("ENABLE_TOOL_SEARCH", "false");
            let mut options = json!({"options": {"settingSources": [], "strictMcpConfig": true}});
            if !turn.has_tools() {
                options["options"]["tools"] = json!([]);
            }
            let prompt = json!({"append": claude::instructions(turn.workspace())});
            Meta::from_iter([("claudeCode".into(), options), ("systemPrompt".into(), prompt)])
        });
        let variables = hub_variables(turn).into_iter().map(|(name, value)| EnvVariable::new(name, value));
        let server = McpServerStdio::new(SERVER, &turn.hub.program).args(vec!["mcp".into()]).env(variables.collect());
        let cost = Cost::new(&turn.state_dir);
        let state =
            Arc::new(Mutex::new(State { speech: Speech::of(turn), cost, prompted: false, closed: false, end: None }));
        let exchange = Exchange {
            workspace: turn.workspace().to_owned(),
            servers: Vec::from_iter(turn.has_tools().then_some(McpServer::Stdio(server))),
            has_tools: turn.has_tools(),
            meta,
            resume: resume.map(|conversation| SessionId::new(conversation.0.as_str())),
            model: stage.model(turn),
            prompt: handoff::prompt_with_schema(turn),
            advice: known.and_then(|known| known.adapter().login_advice()).unwrap_or(ADVICE),
            state: state.clone(),
            link: link.clone(),
        };
        let (to_connection, incoming) = mpsc::channel(BACKLOG);
        let connection = AbortOnDropHandle::new(tokio::spawn(exchange.run(incoming)));
        Ok(Box::new(Messages { link, state, to_connection: Some(to_connection), _connection: connection }))
    }
}

/// An agent gives the cost of its whole session, so the part already reported is kept where it cannot write.
struct Cost {
    file: PathBuf,
    reported: f64,
}

impl Cost {
    fn new(state_dir: &Path) -> Self {
        let file = state_dir.join("acp-cost");
        Self { reported: fs::read_to_string(&file).ok().and_then(|text| text.parse().ok()).unwrap_or(0.0), file }
    }

    /// A total that fell has started again from nothing.
    fn grow_to(&mut self, total: f64) -> f64 {
        let before = std::mem::replace(&mut self.reported, total.max(0.0));
        // Without the file, the next turn counts this one's cost again, which errs on the safe side.
        let _ = fs::write(&self.file, self.reported.to_string());
        if total < before { self.reported } else { total - before }
    }
}

struct State {
    speech: Speech,
    cost: Cost,
    /// Until then, updates only replay an earlier conversation.
    prompted: bool,
    /// The agent has exited.
    closed: bool,
    /// Set when the exchange is over; None inside if the agent's exit cut it short.
    end: Option<Option<TurnEnd>>,
}

/// The hub's side of one turn.
struct Exchange {
    workspace: PathBuf,
    servers: Vec<McpServer>,
    has_tools: bool,
    meta: Option<Meta>,
    resume: Option<SessionId>,
    model: Option<String>,
    prompt: String,
    advice: &'static str,
    state: Arc<Mutex<State>>,
    link: Link,
}

impl Exchange {
    async fn run(self, mut incoming: mpsc::Receiver<String>) {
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
            Ok(response) => {
                self.link.spent(tokens(&response));
                Some(match response.stop_reason {
                    StopReason::EndTurn => TurnEnd::Done { handoff },
                    other => TurnEnd::Failed(Failure::crash(format!("the agent stopped early: {}", json!(other)))),
                })
            }
            Err(error) => {
                let message = format!("{} {}", error.message, error.data.as_ref().map(words).unwrap_or_default());
                let trouble = match error.code {
                    ErrorCode::AUTH_REQUIRED => Trouble::Login,
                    // Some agents pass the provider's HTTP status on as the code.
                    code if code.value() > 0 => Trouble::of_status(code.value().unsigned_abs().into()),
                    _ => Trouble::of_error(&message),
                };
                let explained = trouble != Trouble::Other || !state.closed;
                explained.then(|| TurnEnd::Failed(trouble.failure(&message, None, self.advice)))
            }
        };
        self.link.signal(end.clone().map_or(Signal::CloseInput, Signal::End));
        state.end = Some(end);
    }

    async fn converse(&self, agent: ConnectionTo<Agent>) -> Result<PromptResponse, Error> {
        let hello = agent.send_request(InitializeRequest::new(ProtocolVersion::V1)).block_task().await?;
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

/// Gemini CLI gives its counts in an extension.
fn tokens(response: &PromptResponse) -> Usage {
    let quota = response.meta.as_ref().and_then(|meta| meta.get("quota")).map_or(&Value::Null, |it| &it["token_count"]);
    let (input_tokens, output_tokens) = match &response.usage {
        Some(usage) => (usage.input_tokens.saturating_add(usage.cached_write_tokens.unwrap_or(0)), usage.output_tokens),
        None => (count(&quota["input_tokens"]), count(&quota["output_tokens"])),
    };
    Usage { input_tokens, output_tokens, cost_usd: 0.0 }
}

struct Messages {
    link: Link,
    state: Arc<Mutex<State>>,
    to_connection: Option<mpsc::Sender<String>>,
    _connection: AbortOnDropHandle<()>,
}

impl Messages {
    fn update(&self, update: SessionUpdate) {
        let mut state = self.state.lock();
        match update {
            _ if !state.prompted => {}
            SessionUpdate::AgentMessageChunk(chunk) => state.speech.hear(text_of(&chunk.content), &self.link),
            SessionUpdate::ToolCall(call) => {
                state.speech.end(&self.link);
                self.link.write(LineKind::Tool, call.title);
            }
            SessionUpdate::ToolCallUpdate(call) => {
                if matches!(call.fields.status, Some(ToolCallStatus::Completed | ToolCallStatus::Failed)) {
                    for content in call.fields.content.iter().flatten() {
                        if let ToolCallContent::Content(block) = content {
                            self.link.write(LineKind::ToolResult, text_of(&block.content));
                        }
                    }
                }
            }
            SessionUpdate::UsageUpdate(usage) => {
                if let Some(cost) = usage.cost.filter(|cost| cost.currency == "USD") {
                    self.link.spent(Usage { cost_usd: state.cost.grow_to(cost.amount), ..Usage::default() });
                }
            }
            _ => {}
        }
    }
}

fn text_of(block: &ContentBlock) -> &str {
    if let ContentBlock::Text(content) = block { &content.text } else { "" }
}

impl Dialect for Messages {
    /// The connection queues without bound, so notifications, which can be a flood, are handled here instead.
    fn event(&mut self, line: &[u8]) -> bool {
        let Ok(mut message) = serde_json::from_slice::<Value>(line) else { return false };
        if !message["jsonrpc"].is_string() {
            return false;
        } else if message.get("id").is_some() {
            let sent = self.to_connection.as_ref().map(|connection| connection.try_send(message.to_string()));
            if let Some(Err(mpsc::error::TrySendError::Full(_))) = sent {
                self.link.fail(Failure::crash("the agent sent requests faster than they can be answered"));
            }
        } else if let Ok(SessionNotification { update, .. }) = serde_json::from_value(message["params"].take()) {
            self.update(update);
        }
        true
    }

    fn settle(&mut self) -> bool {
        self.to_connection = None;
        let mut state = self.state.lock();
        state.closed = true;
        state.end.is_some()
    }

    fn answer(&self) -> Option<TurnEnd> {
        self.state.lock().end.clone().flatten()
    }
}
