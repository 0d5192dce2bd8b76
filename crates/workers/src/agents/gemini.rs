//! Gemini CLI, with `--output-format stream-json`.

use std::collections::HashSet;
use std::io;
use std::process::ExitStatus;

use metacore_contracts::Usage;
use serde_json::{Value, json};

use super::speech::Speech;
use super::{Adapter, GATE_SECONDS, REFUSALS, SERVER, call, count, hook_command, plain_id, words};
use crate::dialect::{Dialect, Link};
use crate::login::{Format, Login};
use crate::spending::{Meter, SessionFile};
use crate::stage::{Stage, hub_variables, text};
use crate::trouble::Trouble;
use crate::{Conversation, LineKind, Turn, TurnEnd, handoff};

const ADVICE: &str = "Run `gemini` and sign in; or set GEMINI_API_KEY, and restart the hub with `metacore stop`.";
const LOGIN: Format = Format { file: ".gemini/oauth_creds.json", only: None, renewed: &[], expiry: |_| None };
pub(super) const SETTINGS: &str = ".gemini/settings.json";
/// It files conversations by workspace. Every workspace of a task gets this one name, so that they can be resumed.
const PROJECT: &str = "task";
/// A session's file is named after this much of its id.
const SHORT_ID: usize = 8;
/// Attempts, about half a minute's worth, at a server that fails or cannot be reached.
const MOST_ATTEMPTS: u64 = 4;
const EXIT_NO_LOGIN: i32 = 41;
const MOST_MESSAGES: usize = 100_000;

pub struct Gemini;

impl Adapter for Gemini {
    fn program(&self) -> Option<&'static str> {
        Some("gemini")
    }

    fn login_advice(&self) -> Option<&'static str> {
        Some(ADVICE)
    }

    fn furnish(&self, stage: &mut Stage) -> io::Result<Option<&'static str>> {
        stage.pass("GEMINI_API_KEY GEMINI_MODEL GOOGLE_GEMINI_BASE_URL GOOGLE_GENAI_USE_VERTEXAI");
        stage.pass("GOOGLE_CLOUD_PROJECT GOOGLE_CLOUD_LOCATION");
        if uses_vertex(stage) {
            stage.pass("GOOGLE_API_KEY");
        }
        stage.set("GEMINI_CLI_HOME", text(&stage.own));
        // It would start itself a second time, and wait for a browser.
        stage.set("GEMINI_CLI_NO_RELAUNCH", "true");
        stage.set("NO_BROWSER", "true");
        let key =
            if uses_vertex(stage) { Some("Vertex AI") } else { stage.get("GEMINI_API_KEY").map(|_| "an API key") };
        let users = stage.users_folder("GEMINI_CLI_HOME", "").filter(|_| key.is_none());
        let lent = Login::lend(stage, users, &LOGIN)?;
        let workspace = text(&stage.launch.confinement.cwd.canonicalize()?);
        stage.put(".gemini/projects.json", json!({"projects": {&workspace: PROJECT}}))?;
        for folder in ["tmp", "history"] {
            stage.put(&format!(".gemini/{folder}/{PROJECT}/.project_root"), &workspace)?;
        }
        stage.put(SETTINGS, settings(stage))?;
        Ok(key.or(lent.then_some("a Google login")))
    }

    fn prepare(
        &self,
        stage: &mut Stage,
        turn: &Turn,
        resume: Option<&Conversation>,
        link: Link,
    ) -> io::Result<Box<dyn Dialect>> {
        let mut settings = turns_settings(stage, turn);
        let (program, timeout) = (text(&turn.hub.program), GATE_SECONDS * 1000);
        if turn.has_tools() {
            settings["mcpServers"] =
                json!({SERVER: {"command": program, "args": ["mcp"], "env": hub_variables(turn), "timeout": timeout}});
        }
        if turn.has_gates {
            let gate = json!({"type": "command", "command": hook_command(turn), "timeout": timeout});
            settings["hooks"] = json!({"AfterAgent": [{"hooks": [gate]}]});
        }
        stage.put(SETTINGS, settings)?;
        // Unlike GEMINI_CLI_TRUST_WORKSPACE, `--skip-trust` runs none of the repository's hooks and servers.
        stage.args(["--output-format", "stream-json", "--approval-mode", "yolo", "--skip-trust"]);
        stage.args(["--allowed-mcp-server-names", SERVER]);
        if let Some(model) = stage.model(turn) {
            stage.args([format!("--model={model}").as_str()]);
        }
        let mut session = SessionFile::new(stage.own.join(format!(".gemini/tmp/{PROJECT}/chats")), "\"tokens\"");
        let mut counted = HashSet::new();
        if let Some(id) = resume.and_then(|conversation| plain_id(&conversation.0)) {
            stage.args(["--resume", id]);
            session.follow(id.get(..SHORT_ID).unwrap_or(id));
            session.read_all(|record| _ = new_usage(record, &mut counted));
        }
        link.send_only(&handoff::prompt_with_schema(turn));
        let (meter, recorded) = (Meter::new(link.clone(), Usage::default()), Usage::default());
        Ok(Box::new(Events {
            link,
            meter,
            session,
            counted,
            recorded,
            speech: Speech::of(turn),
            last_error: Value::Null,
            result: None,
        }))
    }
}

fn uses_vertex(stage: &Stage) -> bool {
    stage.get("GOOGLE_GENAI_USE_VERTEXAI") == Some("true")
}

fn settings(stage: &Stage) -> Value {
    let auth = match stage.login {
        Some(_) => "oauth-personal",
        None if uses_vertex(stage) => "vertex-ai",
        None => "gemini-api-key",
    };
    json!({
        "security": {"auth": {"selectedType": auth}},
        "privacy": {"usageStatisticsEnabled": false},
        "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false, "maxAttempts": MOST_ATTEMPTS},
        "context": {"fileName": ["GEMINI.md", "AGENTS.md", "CLAUDE.md"]},
        "advanced": {"ignoreLocalEnv": true},
    })
}

pub(super) fn turns_settings(stage: &Stage, turn: &Turn) -> Value {
    let mut settings = settings(stage);
    if !turn.has_tools() {
        // With none at all it sends a tool that declares nothing, which a server may refuse. This one only lists
        // the turn's own folder.
        settings["tools"] = json!({"core": ["list_directory"]});
        settings["experimental"] = json!({"enableAgents": false});
    }
    settings
}

/// A message is recorded again each time that it grows.
fn new_usage(record: &Value, counted: &mut HashSet<String>) -> Usage {
    let (tokens, id) = (&record["tokens"], record["id"].as_str().and_then(plain_id));
    if !tokens.is_object() || counted.len() >= MOST_MESSAGES || !id.is_some_and(|id| counted.insert(id.into())) {
        return Usage::default();
    }
    let input_tokens = count(&tokens["input"]).saturating_sub(count(&tokens["cached"]));
    let output_tokens = count(&tokens["output"]).saturating_add(count(&tokens["thoughts"]));
    Usage { input_tokens, output_tokens, cost_usd: 0.0 }
}

struct Events {
    link: Link,
    meter: Meter,
    session: SessionFile,
    counted: HashSet<String>,
    /// This turn's tokens, by the session's file.
    recorded: Usage,
    speech: Speech,
    /// A result that follows an error event does not repeat it.
    last_error: Value,
    /// The handoff, or the error.
    result: Option<Result<String, Value>>,
}

fn failed(error: &Value, status: Option<u64>) -> TurnEnd {
    let is_quota = matches!(error["type"].as_str(), Some("TerminalQuotaError" | "RetryableQuotaError"));
    let status = status.filter(|status| Trouble::of_status(*status) != Trouble::Other).or(is_quota.then_some(429));
    let message = words(&error["message"]);
    TurnEnd::Failed(Trouble::of_error_with(status, &message).failure(&message, None, ADVICE))
}

impl Dialect for Events {
    fn event(&mut self, line: &[u8]) -> bool {
        let Ok(event) = serde_json::from_slice::<Value>(line) else { return false };
        match event["type"].as_str() {
            Some("init") => {
                if let Some(id) = event["session_id"].as_str().and_then(plain_id) {
                    self.session.follow(id.get(..SHORT_ID).unwrap_or(id));
                    self.link.conversation(id);
                }
            }
            Some("message") if event["role"] == "assistant" => self.speech.hear(&words(&event["content"]), &self.link),
            Some("tool_use") => {
                self.speech.end(&self.link);
                self.link.write(LineKind::Tool, call(&words(&event["tool_name"]), &event["parameters"]));
            }
            Some("tool_result") => {
                self.link.write(LineKind::ToolResult, words(event.get("output").unwrap_or(&event["error"]["message"])));
            }
            Some("error") => {
                self.speech.hear("\n", &self.link);
                self.link.write(LineKind::Error, words(&event["message"]));
                self.last_error = event;
            }
            Some("result") => {
                let stats = &event["stats"];
                let input_tokens = count(&stats["input_tokens"]).saturating_sub(count(&stats["cached"]));
                // Only the total takes in the tokens of thinking.
                let beyond_input = count(&stats["total_tokens"]).saturating_sub(count(&stats["input_tokens"]));
                let output_tokens = beyond_input.max(count(&stats["output_tokens"]));
                self.meter.reach(Usage { input_tokens, output_tokens, cost_usd: 0.0 });
                let handoff = self.speech.end(&self.link);
                self.result = Some(if event["status"] == "success" {
                    Ok(handoff)
                } else {
                    Err(event.get("error").unwrap_or(&self.last_error).clone())
                });
            }
            kind => return kind.is_some(),
        }
        true
    }

    /// It tells of its retries only here.
    fn remark(&mut self, line: &[u8]) {
        let Some(retry) = line.strip_prefix(b"Attempt ").map(String::from_utf8_lossy) else { return };
        let attempt = retry.split(' ').next().and_then(|number| number.parse::<u64>().ok());
        if attempt >= Some(REFUSALS) && Trouble::of_error(&retry) == Trouble::RateLimit {
            self.link.fail(Trouble::RateLimit.failure(&format!("attempt {retry}"), None, ADVICE));
        }
    }

    fn tick(&mut self) {
        self.session.read_more(|record| self.recorded += new_usage(record, &mut self.counted));
        self.meter.reach(self.recorded);
    }

    fn answer(&self) -> Option<TurnEnd> {
        Some(match self.result.as_ref()? {
            Ok(handoff) => TurnEnd::Done { handoff: handoff.clone() },
            Err(error) => failed(error, None),
        })
    }

    fn exit(&mut self, status: ExitStatus) -> Option<TurnEnd> {
        match &self.result {
            _ if status.code() == Some(EXIT_NO_LOGIN) => {
                Some(TurnEnd::Failed(Trouble::Login.failure("it has no key or login", None, ADVICE)))
            }
            // After an error of the API it exits with the HTTP status, less 256.
            Some(Err(error)) => Some(failed(error, status.code().map(|code| code as u64 + 256))),
            _ => self.answer().filter(|_| status.success()),
        }
    }
}
