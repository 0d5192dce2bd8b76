//! The Agent Client Protocol, with a scripted agent.

use std::assert_matches;

use metacore_contracts::settings::WorkerKind::Acp;
use metacore_workers::{Failure, LineKind};
use serde_json::{Value, json};

use crate::world::{World, print, usage};

fn update(update: Value) -> String {
    print(&[json!({"jsonrpc": "2.0", "method": "session/update", "params": {"sessionId": "s1", "update": update}})])
}

fn say(text: &str) -> String {
    update(json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}))
}

fn costs(total: f64) -> String {
    update(json!({"sessionUpdate": "usage_update", "used": 1, "size": 2, "cost": {"amount": total, "currency": "USD"}}))
}

/// An agent that answers each request, and runs `on_prompt` for the prompt.
fn agent(on_prompt: &str) -> String {
    let replay = say("from an earlier turn\n");
    format!(
        r#"reply() {{ printf '{{"jsonrpc":"2.0","id":%s,"%s":%s}}\n' "$id" "$1" "$2"; }}
        while read -r line; do
            id=$(printf %s "$line" | grep -o '"id":[^,}}]*' | head -n 1 | cut -d: -f2)
            case $line in
                *'"initialize"'*) reply result '{{"protocolVersion":1,"agentCapabilities":{{"loadSession":true}}}}';;
                *session/new*) reply result '{{"sessionId":"s1"}}';;
                *session/load*) {replay} reply result '{{}}';;
                *session/prompt*) {on_prompt};;
            esac
        done"#
    )
}

const END_TURN: &str = r#"reply result '{"stopReason":"end_turn"}'"#;

#[tokio::test]
async fn an_agent_is_given_permission_and_may_exit_right_after_its_answer() {
    let options = json!([
        {"optionId": "no", "name": "No", "kind": "reject_once"},
        {"optionId": "yes", "name": "Yes", "kind": "allow_once"},
    ]);
    let params = json!({"sessionId": "s1", "toolCall": {"toolCallId": "c1"}, "options": options});
    let ask = print(&[json!({"jsonrpc": "2.0", "id": 9, "method": "session/request_permission", "params": params})]);
    let answer = say(r#"{"summary":"#) + &say(r#""fixed"}"#);
    let world = World::new(Acp, &agent(&format!("{ask} head -n 1 >permission; {answer} {END_TURN}; exit")));

    assert_eq!(world.run().await.handoff(), r#"{"summary":"fixed"}"#);
    assert!(world.left("permission").contains(r#""optionId":"yes""#));
}

#[tokio::test]
async fn a_resumed_session_repeats_neither_its_words_nor_its_cost() {
    let mut world = World::new(Acp, &agent(&(costs(0.25) + END_TURN)));
    let first = world.run().await;

    world.script(&agent(&(costs(0.75) + &say("new") + END_TURN)));
    let second = world.rework(&first.conversation.unwrap().0).await;

    assert_eq!((first.spent, second.spent), (usage(0, 0, 0.25), usage(0, 0, 0.5)));
    assert_eq!(world.lines(LineKind::Say), ["new"]);
}

#[tokio::test]
async fn tokens_count_once_in_whichever_way_they_are_reported() {
    let spent = async |on_prompt: String| World::new(Acp, &agent(&on_prompt)).run().await.spent;
    let call = |usage: Value| update(json!({"sessionUpdate": "token_usage", "usage": usage}));
    let answer = |result: Value| format!("reply result '{result}'");
    let counts = json!({"inputTokens": 70, "cachedWriteTokens": 30, "cachedReadTokens": 900, "outputTokens": 20});
    let with_usage = answer(json!({"stopReason": "end_turn", "usage": counts}));
    let quota = json!({"quota": {"token_count": {"input_tokens": 8, "output_tokens": 3}}});
    let calls = call(json!({"totalTokens": 1020, "inputTokens": 1000, "cachedReadTokens": 900, "outputTokens": 20}))
        + &call(json!({"totalTokens": 5}));

    assert_eq!(spent(with_usage.clone()).await, usage(100, 20, 0.0));
    assert_eq!(spent(answer(json!({"stopReason": "end_turn", "_meta": quota}))).await, usage(8, 3, 0.0));
    assert_eq!(spent(calls + &with_usage).await, usage(105, 20, 0.0));
}

#[tokio::test]
async fn errors_are_sorted_and_none_passes_for_success() {
    let run = async |on_prompt| World::new(Acp, &agent(on_prompt)).run().await;

    let login = run(r#"reply error '{"code":-32000,"message":"who are you"}'"#).await;
    let limit = run(r#"reply error '{"code":429,"message":"slow down"}'"#).await;

    assert_matches!(login.failure(), Failure::Login { .. });
    assert_matches!(limit.failure(), Failure::RateLimited { .. });
    assert!(run(r#"reply result '{"stopReason":"refusal"}'"#).await.crash().contains("refusal"));
    assert!(run("echo garbage; exit 0").await.crash().ends_with("garbage"));
}

#[tokio::test]
async fn an_agent_that_speaks_another_version_is_given_no_prompt() {
    let newer = agent(END_TURN).replace(r#""protocolVersion":1"#, r#""protocolVersion":2"#);

    assert!(World::new(Acp, &newer).run().await.crash().contains("ACP protocol version"));
}
