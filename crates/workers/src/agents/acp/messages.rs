//! Reads what the agent sends: updates here, and the rest through the exchange.

use std::sync::Arc;

use agent_client_protocol::v1::schema::{
    ContentBlock, SessionNotification, SessionUpdate, ToolCallContent, ToolCallStatus,
};
use metacore_contracts::Usage;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::exchange::Exchange;
use super::state::State;
use super::tokens;
use crate::dialect::{Dialect, Link};
use crate::{Failure, LineKind, TurnEnd};

/// Requests and responses that may wait for the connection. Updates never do.
const BACKLOG: usize = 256;

pub struct Messages {
    link: Link,
    state: Arc<Mutex<State>>,
    /// Updates have given tokens, so the answer to the prompt would only repeat them.
    has_counted: bool,
    to_connection: Option<mpsc::Sender<String>>,
    _connection: AbortOnDropHandle<()>,
}

impl Messages {
    pub fn start(exchange: Exchange) -> Self {
        let (link, state) = (exchange.link.clone(), exchange.state.clone());
        let (to_connection, incoming) = mpsc::channel(BACKLOG);
        let connection = AbortOnDropHandle::new(tokio::spawn(exchange.run(incoming)));
        Self { link, state, has_counted: false, to_connection: Some(to_connection), _connection: connection }
    }

    fn update(&mut self, update: SessionUpdate) {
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
            SessionUpdate::TokenUsage(call) => {
                self.has_counted = true;
                self.link.spent(tokens::of_call(&call.usage));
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
            if !self.has_counted && message["result"].get("stopReason").is_some() {
                self.link.spent(tokens::of_answer(&message["result"]));
            }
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
