//! What the events of Claude Code, Codex and Gemini CLI mean.

use std::assert_matches;
use std::time::Duration;

use metacore_contracts::settings::WorkerKind::{self, Claude, Codex, GeminiCli};
use metacore_workers::{Conversation, Failure, LineKind, Nudged, Progress};
use serde_json::{Value, json};

use crate::world::{World, follow, print, usage};

const ID: &str = "abcd1234-0001";
const HANDOFF: &str = r#"{"decision":"pass","summary":"hit a rate limit, status 429"}"#;

fn opening(kind: WorkerKind) -> Value {
    match kind {
        Claude => json!({"type": "system", "subtype": "init", "session_id": ID}),
        Codex => json!({"type": "thread.started", "thread_id": ID}),
        _ => json!({"type": "init", "session_id": ID}),
    }
}

/// A whole turn that runs `make` and uses 100 tokens in and 20 out.
fn good_turn(kind: WorkerKind) -> String {
    let events = match kind {
        Claude => json!([
            {"type": "assistant", "message": {"id": "m1", "usage": {"input_tokens": 100, "output_tokens": 1},
                "content": [{"type": "tool_use", "name": "Bash", "input": {"command": "make"}}]}},
            {"type": "stream_event", "event": {"type": "message_delta", "usage": {"output_tokens": 20}}},
            {"type": "user", "message": {"content": [{"type": "tool_result", "content": "made"}]}},
            {"type": "result", "subtype": "success", "is_error": false, "result": "an earlier round"},
            {"type": "result", "subtype": "success", "is_error": false, "total_cost_usd": 0.75,
                "structured_output": HANDOFF.parse::<Value>().unwrap(),
                "modelUsage": {"m": {"inputTokens": 100, "outputTokens": 20, "cacheReadInputTokens": 900}}},
        ]),
        Codex => json!([
            {"type": "item.started", "item": {"type": "command_execution", "command": "make"}},
            {"type": "item.completed", "item": {"type": "command_execution", "aggregated_output": "made"}},
            {"type": "item.completed", "item": {"type": "agent_message", "text": HANDOFF}},
            {"type": "turn.completed", "usage": {"input_tokens": 1000, "cached_input_tokens": 900, "output_tokens": 20}},
        ]),
        _ => json!([
            {"type": "tool_use", "tool_name": "run_shell_command", "parameters": {"command": "make"}},
            {"type": "tool_result", "output": "made"},
            {"type": "message", "role": "assistant", "content": format!("Done {{}}.\n```json\n{}", &HANDOFF[..9])},
            {"type": "message", "role": "assistant", "content": format!("{}\n```", &HANDOFF[9..])},
            {"type": "result", "status": "success", "stats": {"input_tokens": 1000, "cached": 900, "output_tokens": 20}},
        ]),
    };
    print(&[opening(kind)]) + &print(events.as_array().unwrap())
}

#[tokio::test]
async fn each_programs_turn_reads_the_same_whatever_noise_comes_first() {
    let noise = r#"echo '{"type":"from-the-future"}'; echo '{"type":'; echo '{}'; head -c 9000000 /dev/zero; echo"#;
    for kind in [Claude, Codex, GeminiCli] {
        let world = World::new(kind, &format!("{noise}\n{}", good_turn(kind)));

        let outcome = world.run().await;

        assert_eq!(outcome.handoff(), HANDOFF);
        assert_eq!(outcome.conversation, Some(Conversation(ID.into())));
        assert_eq!(outcome.spent, usage(100, 20, if kind == Claude { 0.75 } else { 0.0 }));
        assert!(world.lines(LineKind::Tool)[0].ends_with("make"));
        assert_eq!(world.lines(LineKind::ToolResult), ["made"]);
    }
}

#[tokio::test]
async fn a_turn_needs_both_a_result_and_a_clean_exit() {
    for kind in [Claude, Codex, GeminiCli] {
        let cut_short = World::new(kind, &(print(&[opening(kind)]) + r#"printf '{"type":"res'"#));
        let failing = World::new(kind, &(good_turn(kind) + "exit 9"));

        assert!(cut_short.run().await.crash().contains("without a result"));
        assert!(failing.run().await.crash().contains("exit status: 9"));
    }
}

#[tokio::test]
async fn a_rate_limit_ends_the_turn_without_waiting_for_the_programs_retries() {
    let retry =
        json!({"type": "system", "subtype": "api_retry", "attempt": 1, "error_status": 429, "retry_delay_ms": 30000});
    let cases = [
        (Claude, print(&[retry]), Some(Duration::from_secs(30))),
        (Codex, print(&[json!({"type": "error", "message": "Reconnecting... 1/5 (last status: 429 Too Many)"})]), None),
        (GeminiCli, "echo 'Attempt 2 failed with status 429. Retrying with backoff...' >&2\n".into(), None),
    ];
    for (kind, script, wait) in cases {
        let outcome = World::new(kind, &(script + "sleep 600")).run().await;

        assert_matches!(outcome.failure(), Failure::RateLimited { retry_after, .. } if *retry_after == wait);
    }
}

#[tokio::test]
async fn a_refused_login_says_how_to_log_in() {
    let cases = [
        (Claude, json!({"type": "result", "subtype": "success", "is_error": true, "api_error_status": 401}), 1),
        (Codex, json!({"type": "turn.failed", "error": {"message": "unexpected status 401 Unauthorized"}}), 1),
        (GeminiCli, json!({"type": "result", "status": "error", "error": {"message": "no"}}), 145),
    ];
    for (kind, event, status) in cases {
        let outcome = World::new(kind, &format!("{}exit {status}", print(&[event]))).run().await;

        assert_matches!(outcome.failure(), Failure::Login { message } if message.contains("_API_KEY"));
    }
}

/// What the hub makes of a program that ends with this error.
async fn failure_after(kind: WorkerKind, message: &str) -> Failure {
    let (event, status) = match kind {
        Codex => (json!({"type": "turn.failed", "error": {"message": message}}), 1),
        _ => (
            json!({"type": "result", "status": "error", "error": {"type": "TerminalQuotaError", "message": message}}),
            173,
        ),
    };
    World::new(kind, &format!("{}exit {status}", print(&[event]))).run().await.failure().clone()
}

#[tokio::test]
async fn an_account_with_no_credit_is_not_waited_for_as_a_rate_limit_is() {
    for (kind, message) in [
        (Codex, "Quota exceeded. Check your plan and billing details."),
        (Codex, "Your workspace is out of credits. Add credits to continue."),
        (GeminiCli, "Your project has exceeded its spending cap."),
        (GeminiCli, "Quota exceeded for metric: requests, limit: 0, model: m"),
    ] {
        let failure = failure_after(kind, message).await;
        assert_matches!(&failure, Failure::Login { message } if message.contains("no credit"));
    }
    for (kind, message) in [
        (Codex, "Policy-restricted capacity is unavailable. Please try again later."),
        (GeminiCli, "You exceeded your current quota, please check your plan and billing details. limit: 0.5"),
    ] {
        assert!(matches!(failure_after(kind, message).await, Failure::RateLimited { .. }), "{message}");
    }
    let unpaid = json!({"type": "result", "subtype": "success", "is_error": true, "api_error_status": 402});
    assert!(World::new(Claude, &print(&[unpaid])).run().await.failure().to_string().contains("no credit"));
}

#[tokio::test]
async fn geminis_error_and_its_thinking_are_taken_from_where_it_gives_them() {
    let stats = json!({"total_tokens": 170, "input_tokens": 100, "output_tokens": 20});
    let events = [
        json!({"type": "error", "severity": "error", "message": "The model returned an empty response"}),
        json!({"type": "result", "status": "error", "stats": stats}),
    ];

    let outcome = World::new(GeminiCli, &print(&events)).run().await;

    assert!(outcome.crash().ends_with("an empty response"), "{outcome:?}");
    assert_eq!(outcome.spent, usage(100, 70, 0.0));
}

#[tokio::test]
async fn what_a_stopped_turn_spent_is_counted_then_and_not_again_on_resume() {
    let claude = json!({"type": "cost-state", "totalCostUSD": 0.25, "modelUsage": {"m": {"inputTokens": 60}}});
    let codex = json!({"type": "token_usage_record", "payload": {"thread_token_usage": {"input_tokens": 60}}});
    let cases =
        [(Claude, "$CLAUDE_CONFIG_DIR/projects/p", claude, 0.25), (Codex, "$CODEX_HOME/sessions/1", codex, 0.0)];
    for (kind, folder, record, cost) in cases {
        let record = format!("mkdir -p {folder}; echo '{record}' >{folder}/{ID}.jsonl\n");
        let mut world = World::new(kind, &(record + &print(&[opening(kind)]) + "sleep 600"));
        let mut running = world.start().await;
        assert_matches!(running.next().await, Progress::Conversation(_));

        assert_eq!(running.stop().await, usage(60, 0, cost));

        world.script(&format!("echo \"$@\" >arguments\n{}", good_turn(kind)));
        let resumed = world.rework(ID).await.spent;
        assert!(world.left("arguments").contains(&format!("resume {ID}")));
        assert_eq!(resumed.cost_usd, cost * 2.0);
        assert_eq!(resumed.input_tokens, if kind == Claude { 100 } else { 40 });
    }
}

#[tokio::test]
async fn a_conversation_that_is_gone_is_started_afresh() {
    for kind in [Claude, Codex, GeminiCli] {
        let world = World::new(kind, &format!("case \"$*\" in *resume*) exit 1; esac\n{}", good_turn(kind)));

        assert_eq!(world.rework("gone").await.handoff(), HANDOFF);
    }
}

#[tokio::test]
async fn claude_takes_a_nudge_during_its_turn() {
    let world = World::new(Claude, &format!("head -n 2 >input\n{}", good_turn(Claude)));
    let mut running = world.start().await;

    assert_eq!(running.nudge("Carry on").await, Nudged::Delivered);

    assert_eq!(follow(running).await.handoff(), HANDOFF);
    assert!(world.left("input").lines().nth(1).unwrap().contains("Carry on"));
}

#[tokio::test]
async fn claude_gets_the_repositorys_instructions_but_not_what_they_link_to_outside() {
    let world = World::new(Claude, r#"while [ "$1" != --append-system-prompt-file ]; do shift; done; cp "$2" seen"#);
    world.file("hub/work/AGENTS.md", "Use tabs");
    std::os::unix::fs::symlink(world.file("user/.ssh/id", "private"), world.root.join("hub/work/CLAUDE.md")).unwrap();

    world.run().await;

    assert_eq!(world.left("seen").trim(), "# The repository's AGENTS.md\n\nUse tabs");
}

#[tokio::test]
async fn an_answer_is_passed_on_whole_and_never_picked_out_of_prose() {
    let mut world = World::new(GeminiCli, &good_turn(GeminiCli));
    world.turn.answer_schema = Some(r#"{"type": "object"}"#.into());

    assert_eq!(world.run().await.handoff(), format!("Done {{}}.\n```json\n{HANDOFF}\n```"));
}
