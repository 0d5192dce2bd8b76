//! The tokens that an agent reports. As for other workers, input that was read from a cache does not count.

use agent_client_protocol::v1::schema;
use metacore_contracts::Usage;
use serde_json::Value;

use crate::agents::count;

/// Only the total is certain to be there, and each other count is a part of it.
pub fn of_call(call: &schema::Usage) -> Usage {
    let output_tokens = call.output_tokens.unwrap_or(0);
    let input = call.input_tokens.unwrap_or(call.total_tokens.saturating_sub(output_tokens));
    Usage { input_tokens: input.saturating_sub(call.cached_read_tokens.unwrap_or(0)), output_tokens, cost_usd: 0.0 }
}

/// Counts in the answer to a prompt are outside the protocol. `claude-agent-acp` and `codex-acp` give `usage`, whose
/// input leaves out the cache, and Gemini CLI gives a quota.
pub fn of_answer(answer: &Value) -> Usage {
    let (usage, quota) = (&answer["usage"], &answer["_meta"]["quota"]["token_count"]);
    let (input_tokens, output_tokens) = if usage.is_object() {
        (count(&usage["inputTokens"]).saturating_add(count(&usage["cachedWriteTokens"])), count(&usage["outputTokens"]))
    } else {
        (count(&quota["input_tokens"]), count(&quota["output_tokens"]))
    };
    Usage { input_tokens, output_tokens, cost_usd: 0.0 }
}
