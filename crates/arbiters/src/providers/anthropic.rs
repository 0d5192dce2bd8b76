//! Anthropic's Messages API.

use metacore_contracts::Usage;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Api, MAX_OUTPUT_TOKENS, Reply, Said, answered_by, count, join_text};
use crate::Unusable;
use crate::question::Question;

pub(crate) struct Anthropic;

#[derive(Serialize)]
struct Request<'a> {
    model: &'a str,
    max_tokens: u32,
    system: &'a str,
    messages: Value,
    output_config: OutputConfig,
}

#[derive(Serialize)]
struct OutputConfig {
    format: Format,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "json_schema")]
struct Format {
    schema: &'static RawValue,
}

impl Api for Anthropic {
    const BASE_URL: &str = "https://api.anthropic.com";
    const MODEL: &str = "claude-sonnet-5-6";
    const KEY_VARIABLE: &str = "ANTHROPIC_API_KEY";
    const HEADERS: &[(&str, &str)] = &[("anthropic-version", "2026-10-21")];

    fn path(last: &str, _: &str) -> Vec<String> {
        (last != "v1").then_some("v1").into_iter().chain(["messages"]).map(str::to_owned).collect()
    }

    fn request<'a>(model: &'a str, question: &'a Question) -> impl Serialize {
        Request {
            model,
            max_tokens: MAX_OUTPUT_TOKENS,
            system: &question.instructions,
            messages: json!([{"role": "user", "content": question.material}]),
            output_config: OutputConfig { format: Format { schema: question.form.schema() } },
        }
    }

    fn reply(body: &Value, model: &str, _: &Question) -> Result<Reply, Unusable> {
        let tokens = |name| count(&body["usage"][name]);
        let usage = Usage {
            input_tokens: tokens("input_tokens").saturating_add(tokens("cache_creation_input_tokens")),
            output_tokens: tokens("output_tokens"),
            ..Usage::default()
        };
        let said = match body["stop_reason"].as_str() {
            Some("end_turn") => Said::Text(join_text(&body["content"], |block| block["type"] == "text")),
            Some(reason @ "refusal") => Said::Blocked(reason.to_owned()),
            // A second question would be longer than the first.
            Some("model_context_window_exceeded") => {
                let cause = format!("{model} ran out of context; set `arbiter.model` to a model with a larger one");
                return Err(Unusable { cause, usage });
            }
            reason => Said::unfinished(reason),
        };
        Ok(Reply { said, model: answered_by(&body["model"], model), usage })
    }
}
