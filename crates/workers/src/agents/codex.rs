//! Codex, as `codex exec --json`.

use std::{fs, io};

use base64::Engine;
use metacore_contracts::{Timestamp, Usage};
use serde_json::{Map, Value, json};

use super::{Adapter, GATE_SECONDS, SERVER, call, count, hook_command, plain_id, words};
use crate::dialect::{Dialect, Link};
use crate::handoff::{self, Optional, Reader};
use crate::login::{Format, Login};
use crate::spending::{Meter, SessionFile};
use crate::stage::{Stage, hub_variables, text};
use crate::trouble::Trouble;
use crate::{Conversation, LineKind, Turn, TurnEnd};

const ADVICE: &str = "Run `codex login`; or set CODEX_API_KEY, and restart the hub with `metacore stop`.";
const LOGIN: Format = Format {
    file: "auth.json",
    only: None,
    renewed: &["/tokens/id_token", "/tokens/access_token", "/tokens/refresh_token", "/last_refresh"],
    expiry: |login| {
        let claims = login["tokens"]["access_token"].as_str()?.split('.').nth(1)?;
        let claims = base64::engine::general_purpose::URL_SAFE_NO_PAD.decode(claims).ok()?;
        Some(Timestamp(serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_u64()?.saturating_mul(1000)))
    },
};
/// What is taken from the user's own config.toml: which model, and where it is.
const USERS_KEYS: [&str; 6] =
    ["model", "model_reasoning_effort", "model_provider", "model_providers", "openai_base_url", "chatgpt_base_url"];
/// It has no one switch for its tools. Some models are still offered `exec`, which runs nothing without its host.
const TOOL_FEATURES: &str =
    "shell_tool unified_exec code_mode_host view_image image_generation multi_agent goals sleep_tool tool_suggest";

pub struct Codex;

impl Adapter for Codex {
    fn program(&self) -> Option<&'static str> {
        Some("codex")
    }

    fn login_advice(&self) -> Option<&'static str> {
        Some(ADVICE)
    }

    fn furnish(&self, stage: &mut Stage) -> io::Result<Option<&'static str>> {
        stage.pass("CODEX_API_KEY OPENAI_BASE_URL");
        stage.set("CODEX_HOME", text(&stage.own));
        let users = stage.users_folder("CODEX_HOME", ".codex").filter(|_| stage.get("CODEX_API_KEY").is_none());
        // Many have OPENAI_API_KEY set for other programs, and would not expect it to be billed before their plan.
        let lent = Login::lend(stage, users, &LOGIN)?;
        if !lent && stage.get("CODEX_API_KEY").is_none() {
            stage.pass("OPENAI_API_KEY");
            stage.get("OPENAI_API_KEY").map(String::from).into_iter().for_each(|key| stage.set("CODEX_API_KEY", key));
        }
        let config = config(stage);
        write_config(stage, &config)?;
        let key = stage.get("CODEX_API_KEY").map(|_| "an API key");
        Ok(key.or(lent.then_some("a stored login")).or(config.get("model_provider").map(|_| "a provider of your own")))
    }

    fn prepare(
        &self,
        stage: &mut Stage,
        turn: &Turn,
        resume: Option<&Conversation>,
        link: Link,
    ) -> io::Result<Box<dyn Dialect>> {
        let mut config = config(stage);
        if turn.has_tools() {
            config["mcp_servers"] = json!({SERVER: {
                "command": text(&turn.hub.program),
                "args": ["mcp"],
                "env_vars": hub_variables(turn).into_keys().collect::<Vec<_>>(),
                "required": true,
                "default_tools_approval_mode": "approve",
                "tool_timeout_sec": GATE_SECONDS,
            }});
        } else {
            config["web_search"] = json!("disabled");
            config["agents"] = json!({"enabled": false});
            config["tools"] = json!({"experimental_request_user_input": {"enabled": false}});
            TOOL_FEATURES.split_whitespace().for_each(|feature| config["features"][feature] = json!(false));
        }
        if !stage.has_arg("exec") {
            stage.args(["exec"]);
        }
        // Its own sandbox cannot start inside the hub's, and would cut the agent off from the hub.
        stage.args(["--json", "--dangerously-bypass-approvals-and-sandbox", "--skip-git-repo-check"]);
        // Without it, a resumed conversation reads settings from its old workspace, which is out of reach by now.
        stage.args(["--cd", &text(turn.workspace())]);
        if turn.has_gates {
            let gate = json!({"type": "command", "command": hook_command(turn), "timeout": GATE_SECONDS});
            config["hooks"] = json!({"Stop": [{"hooks": [gate]}]});
            stage.args(["--dangerously-bypass-hook-trust"]);
        }
        write_config(stage, &config)?;
        let schema = stage.give("handoff.schema.json", handoff::schema(turn, Optional::Null))?;
        stage.args(["--output-schema", &schema]);
        if let Some(model) = stage.model(turn) {
            stage.args([format!("--model={model}").as_str()]);
        }
        let mut session = SessionFile::new(stage.own.join("sessions"), "_token_usage");
        let mut earlier = Usage::default();
        if let Some(id) = resume.and_then(|conversation| plain_id(&conversation.0)) {
            stage.args(["resume", id]);
            session.follow(id);
            session.read_all(|record| earlier += recorded_total(record).since(&earlier));
        }
        stage.args(["-"]);
        link.send_only(&turn.prompt);
        let meter = Meter::new(link.clone(), earlier);
        Ok(Box::new(Events {
            link,
            meter,
            session,
            last_words: String::new(),
            read: handoff::reader(turn),
            answer: None,
        }))
    }
}

fn config(stage: &Stage) -> Value {
    let users =
        stage.users_folder("CODEX_HOME", ".codex").and_then(|it| fs::read_to_string(it.join("config.toml")).ok());
    let mut users: Map<String, Value> = users.and_then(|text| toml::from_str(&text).ok()).unwrap_or_default();
    users.retain(|key, _| USERS_KEYS.contains(&key.as_str()));
    let mut config = json!({
        "check_for_update_on_startup": false,
        "analytics": {"enabled": false},
        "cli_auth_credentials_store": "file",
        "project_doc_fallback_filenames": ["CLAUDE.md"],
        // A login shell would reset PATH.
        "allow_login_shell": false,
        "shell_environment_policy": {"ignore_default_excludes": true, "exclude": ["CODEX_API_KEY", "OPENAI_API_KEY"]},
        "features": {"plugins": false, "apps": false, "shell_snapshot": false, "unbounded_connection_retries": false},
    });
    users.into_iter().for_each(|(key, value)| config[key] = value);
    if let Some(url) = stage.get("OPENAI_BASE_URL") {
        // As the built-in provider it would first try WebSockets for seconds, which few gateways speak.
        let provider =
            json!({"name": "gateway", "base_url": url, "wire_api": "responses", "requires_openai_auth": true});
        config["model_provider"] = json!("gateway");
        config["model_providers"] = json!({"gateway": provider});
    }
    config
}

fn write_config(stage: &Stage, config: &Value) -> io::Result<()> {
    stage.put("config.toml", toml::to_string(config).map_err(io::Error::other)?)
}

/// The totals of a whole conversation, earlier turns included. Codex gives no price.
fn total(usage: &Value) -> Usage {
    let input_tokens = count(&usage["input_tokens"]).saturating_sub(count(&usage["cached_input_tokens"]));
    Usage { input_tokens, output_tokens: count(&usage["output_tokens"]), cost_usd: 0.0 }
}

fn recorded_total(record: &Value) -> Usage {
    let payload = &record["payload"];
    total(payload.get("thread_token_usage").unwrap_or(&payload["info"]["total_token_usage"]))
}

struct Events {
    link: Link,
    meter: Meter,
    session: SessionFile,
    last_words: String,
    read: Reader,
    answer: Option<TurnEnd>,
}

impl Events {
    fn item(&mut self, item: &Value, completed: bool) {
        let (kind, text) = match (item["type"].as_str(), completed) {
            (Some("agent_message"), true) => {
                self.last_words = words(&item["text"]);
                (LineKind::Say, self.last_words.clone())
            }
            (Some("command_execution"), false) => (LineKind::Tool, words(&item["command"])),
            (Some("command_execution"), true) => (LineKind::ToolResult, words(&item["aggregated_output"])),
            (Some("mcp_tool_call"), false) => (LineKind::Tool, call(&words(&item["tool"]), &item["arguments"])),
            (Some("mcp_tool_call"), true) => {
                (LineKind::ToolResult, words(&item["result"]["content"]) + &words(&item["error"]["message"]))
            }
            (Some("file_change"), true) => (LineKind::Tool, format!("apply_patch {}", item["changes"])),
            // These are warnings.
            (Some("error"), true) => (LineKind::Output, words(&item["message"])),
            _ => return,
        };
        self.link.write(kind, text);
    }
}

impl Dialect for Events {
    fn event(&mut self, line: &[u8]) -> bool {
        let Ok(event) = serde_json::from_slice::<Value>(line) else { return false };
        match event["type"].as_str() {
            Some("thread.started") => {
                if let Some(id) = event["thread_id"].as_str().and_then(plain_id) {
                    self.session.follow(id);
                    self.link.conversation(id);
                }
            }
            Some("item.started") => self.item(&event["item"], false),
            Some("item.completed") => self.item(&event["item"], true),
            Some("error") => {
                let message = words(&event["message"]);
                // It has retried the request by now, and is about to wait. A refused login it may yet renew.
                if Trouble::of_error(&message) == Trouble::RateLimit {
                    self.link.fail(Trouble::RateLimit.failure(&message, None, ADVICE));
                }
                self.link.write(LineKind::Error, message);
            }
            Some("turn.failed") => {
                let message = words(&event["error"]["message"]);
                self.answer = Some(TurnEnd::Failed(Trouble::of_error(&message).failure(&message, None, ADVICE)));
            }
            Some("turn.completed") => {
                self.meter.reach(total(&event["usage"]));
                self.answer = Some(TurnEnd::Done { handoff: (self.read)(&self.last_words) });
            }
            kind => return kind.is_some(),
        }
        true
    }

    fn tick(&mut self) {
        self.session.read_more(|record| self.meter.reach(recorded_total(record)));
    }

    fn answer(&self) -> Option<TurnEnd> {
        self.answer.clone()
    }
}
