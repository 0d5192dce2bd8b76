//! Claude Code, as `claude -p` with JSON events in both directions.

mod events;

use std::io;
use std::path::Path;

use metacore_contracts::{Timestamp, Usage};
use metacore_sandbox::read_untrusted;
use serde_json::json;

use self::events::{Events, recorded_total, user_message};
use super::{Adapter, GATE_SECONDS, SERVER, hook_command, plain_id};
use crate::dialect::{Dialect, Link};
use crate::handoff::{self, Optional};
use crate::login::{Format, Login};
use crate::spending::SessionFile;
use crate::stage::{Stage, text};
use crate::{Conversation, Turn};

const ADVICE: &str = "Run `claude auth login`; or set ANTHROPIC_API_KEY, or CLAUDE_CODE_OAUTH_TOKEN from \
    `claude setup-token`, and restart the hub with `metacore stop`.";
const KEYS: [(&str, &str); 5] = [
    ("CLAUDE_CODE_USE_BEDROCK", "Amazon Bedrock"),
    ("CLAUDE_CODE_USE_VERTEX", "Vertex AI"),
    ("ANTHROPIC_AUTH_TOKEN", "a gateway token"),
    ("ANTHROPIC_API_KEY", "an API key"),
    ("CLAUDE_CODE_OAUTH_TOKEN", "a subscription token"),
];
const LOGIN: Format = Format {
    file: ".credentials.json",
    only: Some("claudeAiOauth"),
    renewed: &["/claudeAiOauth/accessToken", "/claudeAiOauth/refreshToken", "/claudeAiOauth/expiresAt"],
    expiry: |login| login["claudeAiOauth"]["expiresAt"].as_u64().map(Timestamp),
};

/// The sandbox is the fence, so these run unasked, and whatever it still asks about is allowed.
const TOOLS: &str = "Bash,Read,Edit,Write,NotebookEdit,Glob,Grep,WebFetch,WebSearch,Task,Monitor,mcp__metacore";
/// These would move the work out of the workspace, or past the end of the turn, or wait for a person.
const UNWANTED_TOOLS: &str = "EnterWorktree,ExitWorktree,CronCreate,ScheduleWakeup,AskUserQuestion,EnterPlanMode";
const INSTRUCTION_FILES: [&str; 3] = ["CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md"];
const LARGEST_INSTRUCTIONS: u64 = 256 << 10;

pub struct Claude;

impl Adapter for Claude {
    fn program(&self) -> Option<&'static str> {
        Some("claude")
    }

    fn login_advice(&self) -> Option<&'static str> {
        Some(ADVICE)
    }

    fn furnish(&self, stage: &mut Stage) -> io::Result<Option<&'static str>> {
        stage.pass("ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN CLAUDE_CODE_OAUTH_TOKEN ANTHROPIC_BASE_URL ANTHROPIC_MODEL");
        stage.set("CLAUDE_CONFIG_DIR", text(&stage.own));
        // It would use /tmp, whatever TMPDIR says.
        stage.set("CLAUDE_CODE_TMPDIR", text(&stage.launch.confinement.tmp));
        stage.set("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
        stage.set("MCP_TOOL_TIMEOUT", (GATE_SECONDS * 1000).to_string());
        // Each handoff that the gate blocks counts against this, which is 5 by default.
        stage.set("MAX_STRUCTURED_OUTPUT_RETRIES", "10");
        let key = KEYS.iter().find(|(name, _)| stage.get(name).is_some()).map(|(_, kind)| *kind);
        let users = stage.users_folder("CLAUDE_CONFIG_DIR", ".claude").filter(|_| key.is_none());
        Ok(key.or(Login::lend(stage, users, &LOGIN)?.then_some("a subscription login")))
    }

    fn prepare(
        &self,
        stage: &mut Stage,
        turn: &Turn,
        resume: Option<&Conversation>,
        link: Link,
    ) -> io::Result<Box<dyn Dialect>> {
        let gate = json!([{"type": "command", "command": hook_command(turn), "timeout": GATE_SECONDS}]);
        // Once it has accepted a handoff it ignores a Stop hook, so the handoff tool is guarded too.
        let hooks = json!({"Stop": [{"hooks": gate}], "PreToolUse": [{"matcher": "StructuredOutput", "hooks": gate}]});
        let settings = stage.give("settings.json", if turn.has_gates { json!({"hooks": hooks}) } else { json!({}) })?;
        let server = json!({"command": text(&turn.hub.program), "args": ["mcp"], "alwaysLoad": true});
        let servers = if turn.has_tools() { json!({SERVER: server}) } else { json!({}) };
        let servers = stage.give("mcp.json", json!({"mcpServers": servers}))?;
        let instructions = stage.give("instructions.md", instructions(turn.workspace()))?;

        stage.args(["-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]);
        stage.args([
            "--include-partial-messages",
            "--permission-mode",
            "acceptEdits",
            "--permission-prompt-tool",
            "stdio",
        ]);
        if turn.has_tools() {
            stage.args(["--allowedTools", TOOLS, "--disallowedTools", UNWANTED_TOOLS]);
        } else {
            stage.args(["--tools", ""]);
            stage.set("ENABLE_TOOL_SEARCH", "false");
        }
        stage.args(["--setting-sources", "", "--settings", &settings, "--strict-mcp-config", "--mcp-config", &servers]);
        stage.args(["--append-system-prompt-file", &instructions]);
        stage.args(["--json-schema", &handoff::schema(turn, Optional::Absent)]);
        if let Some(model) = stage.model(turn) {
            stage.args([format!("--model={model}").as_str()]);
        }
        let mut session = SessionFile::new(stage.own.join("projects"), "cost-state");
        let mut earlier = Usage::default();
        if let Some(id) = resume.and_then(|conversation| plain_id(&conversation.0)) {
            stage.args(["--resume", id]);
            session.follow(id);
            session.read_all(|record| earlier = recorded_total(record).unwrap_or(earlier));
        }
        if turn.budget_usd.is_finite() {
            stage.args(["--max-budget-usd", &turn.budget_usd.max(0.0001).to_string()]);
        }
        link.signal(user_message(&turn.prompt));
        Ok(Box::new(Events::new(link, session, earlier, handoff::reader(turn))))
    }
}

/// The flag that stops a repository's hooks also stops its instruction files, so the hub passes those on.
pub(super) fn instructions(workspace: &Path) -> String {
    let (mut all, mut seen) = (String::new(), Vec::new());
    let Ok(workspace) = workspace.canonicalize() else { return all };
    for name in INSTRUCTION_FILES {
        let Ok(real) = workspace.join(name).canonicalize() else { continue };
        if real.starts_with(&workspace) && !seen.contains(&real) {
            all += &match read_untrusted(&real, LARGEST_INSTRUCTIONS) {
                Ok(bytes) => format!("# The repository's {name}\n\n{}\n\n", String::from_utf8_lossy(&bytes)),
                Err(_) => format!("The repository has instructions in {name}.\n\n"),
            };
            seen.push(real);
        }
    }
    all
}
