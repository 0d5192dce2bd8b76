//! Any agent that speaks the Agent Client Protocol on its standard streams.

mod exchange;
mod messages;
mod state;
mod tokens;

use std::io;
use std::sync::Arc;

use agent_client_protocol::v1::schema::{EnvVariable, McpServer, McpServerStdio, Meta, SessionId};
use parking_lot::Mutex;
use serde_json::json;

use self::exchange::Exchange;
use self::messages::Messages;
use self::state::State;
use super::{Adapter, SERVER, claude, codex, gemini};
use crate::dialect::{Dialect, Link};
use crate::stage::{Stage, hub_variables, text};
use crate::{Conversation, Turn, handoff};

const ADVICE: &str =
    "Name the variable that holds its key in the worker's `env`, and restart the hub with `metacore stop`.";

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
        let exchange = Exchange {
            workspace: turn.workspace().to_owned(),
            servers: Vec::from_iter(turn.has_tools().then_some(McpServer::Stdio(server))),
            has_tools: turn.has_tools(),
            meta,
            resume: resume.map(|conversation| SessionId::new(conversation.0.as_str())),
            model: stage.model(turn),
            prompt: handoff::prompt_with_schema(turn),
            advice: known.and_then(|known| known.adapter().login_advice()).unwrap_or(ADVICE),
            state: Arc::new(Mutex::new(State::new(turn))),
            link,
        };
        Ok(Box::new(Messages::start(exchange)))
    }
}
