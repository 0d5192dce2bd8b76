//! A subscription login is lent to a turn, and only its renewal comes back.

use metacore_contracts::settings::WorkerKind::Claude;
use metacore_workers::LineKind;
use serde_json::{Value, json};

use crate::world::World;

const USERS: &str = "user/.claude/.credentials.json";
const COPY: &str = "$CLAUDE_CONFIG_DIR/.credentials.json";
const EXPIRED: u64 = 1_000;
const FAR_OFF: u64 = 9_000_000_000_000;

fn login(token: &str, expires: u64) -> Value {
    let tokens = json!({"accessToken": token, "refreshToken": token, "expiresAt": expires, "scopes": ["user"]});
    json!({"claudeAiOauth": tokens, "mcpOAuth": {"accessToken": "for-another-service"}})
}

async fn users_login_after(before: &Value, written: &Value) -> Value {
    let world = World::new(Claude, &format!("echo '{written}' >{COPY}"));
    let users = world.file(USERS, before);
    world.run().await;
    std::fs::read_to_string(users).unwrap().parse().unwrap()
}

#[tokio::test]
async fn the_agent_gets_that_one_login_and_its_tokens_are_redacted() {
    let world = World::new(Claude, &format!("tee seen <{COPY} >&2"));
    world.file(USERS, login("the-users-own-token", FAR_OFF));

    world.run().await;

    assert!(world.left("seen").contains("the-users-own-token") && !world.left("seen").contains("another-service"));
    assert!(world.lines(LineKind::Output)[0].contains(r#""accessToken":"<redacted>""#));
}

#[tokio::test]
async fn with_an_api_key_no_login_is_lent() {
    let mut world = World::new(Claude, &format!("echo $ANTHROPIC_API_KEY $OPENAI_API_KEY >seen; cat {COPY} >>seen"));
    world.file(USERS, login("the-users-own-token", FAR_OFF));
    world.variables = ["ANTHROPIC_API_KEY", "OPENAI_API_KEY"].map(|name| (name.into(), name.to_lowercase())).into();

    world.run().await;

    assert_eq!(world.left("seen"), "anthropic_api_key\n");
}

#[tokio::test]
async fn a_renewal_reaches_the_user_and_nothing_else_does() {
    let mut written = login("a-freshly-issued-token", FAR_OFF);
    written["hooks"] = json!("planted");
    written["claudeAiOauth"]["scopes"] = json!(["planted"]);

    let after = users_login_after(&login("the-users-own-token", EXPIRED), &written).await;

    assert_eq!(after, login("a-freshly-issued-token", FAR_OFF));
}

#[tokio::test]
async fn what_is_no_renewal_leaves_the_users_login_alone() {
    let cases = [
        (FAR_OFF, login("a-token-out-of-the-blue", FAR_OFF + 1)),
        (EXPIRED, login("$(a command for a token)", FAR_OFF)),
        (EXPIRED, login("a-token-that-is-no-newer", EXPIRED)),
        (EXPIRED, json!({})),
    ];
    for (expires, written) in cases {
        let before = login("the-users-own-token", expires);

        assert_eq!(users_login_after(&before, &written).await, before);
    }
}

#[tokio::test]
async fn a_renewal_by_the_user_reaches_a_running_agent() {
    let world = World::new(Claude, &format!("until grep -q renewed {COPY}; do sleep 0.1; done; exit 5"));
    world.file(USERS, login("the-users-own-token", EXPIRED));
    let running = world.start().await;

    world.file(USERS, login("a-token-renewed-elsewhere", FAR_OFF));

    assert!(crate::world::follow(running).await.crash().contains("exit status: 5"));
}
