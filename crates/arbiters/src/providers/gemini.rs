//! Google's `generateContent`.

use std::time::Duration;

use metacore_contracts::Usage;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Api, MAX_OUTPUT_TOKENS, Reply, Said, answered_by, count, join_text};
use crate::Unusable;
use crate::question::Question;

const FILTERED: [&str; 9] = [
    "SAFETY",
    "RECITATION",
    "LANGUAGE",
    "BLOCKLIST",
    "PROHIBITED_CONTENT",
    "SPII",
    "ESCALATION",
    "MODEL_ARMOR",
    "PUP_LIMITED_DISABLED",
];

pub(crate) struct Gemini;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    contents: Value,
    system_instruction: Value,
    generation_config: GenerationConfig,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct GenerationConfig {
    max_output_tokens: u32,
    response_mime_type: &'static str,
    response_json_schema: &'static RawValue,
}

impl Api for Gemini {
    const BASE_URL: &str = "https://generativelanguage.googleapis.com";
    const MODEL: &str = "gemini-3.8-flash";
    const KEY_VARIABLE: &str = "GEMINI_API_KEY";
    const KEY_HEADER: (&str, &str) = ("x-goog-api-key", "");

    fn path(last: &str, model: &str) -> Vec<String> {
        // The `-latest` aliases exist only in the beta.
        let version = if model.ends_with("-latest") { "v1beta" } else { "v1" };
        let version = (!matches!(last, "v1" | "v1beta" | "v1alpha")).then_some(version);
        let method = format!("{}:generateContent", model.trim_start_matches("models/"));
        version.into_iter().chain(["models", &method]).map(str::to_owned).collect()
    }

    fn request<'a>(_: &'a str, question: &'a Question) -> impl Serialize {
        Request {
            contents: json!([{"role": "user", "parts": [{"text": question.material}]}]),
            system_instruction: json!({"role": "user", "parts": [{"text": question.instructions}]}),
            generation_config: GenerationConfig {
                max_output_tokens: MAX_OUTPUT_TOKENS,
                response_mime_type: "application/json",
                response_json_schema: question.form.schema(),
            },
        }
    }

    fn reply(body: &Value, model: &str, _: &Question) -> Result<Reply, Unusable> {
        let candidate = &body["candidates"][0];
        let said = match (body["promptFeedback"]["blockReason"].as_str(), candidate["finishReason"].as_str()) {
            (Some(reason), _) => Said::Blocked(reason.to_owned()),
            (None, Some("STOP")) => {
                Said::Text(join_text(&candidate["content"]["parts"], |part| part["thought"] != true))
            }
            (None, Some(reason)) if FILTERED.contains(&reason) => Said::Blocked(reason.to_owned()),
            (None, reason) => Said::unfinished(reason),
        };
        let tokens = |name| count(&body["usageMetadata"][name]);
        let usage = Usage {
            input_tokens: tokens("promptTokenCount").saturating_sub(tokens("cachedContentTokenCount")),
            output_tokens: tokens("candidatesTokenCount").saturating_add(tokens("thoughtsTokenCount")),
            ..Usage::default()
        };
        Ok(Reply { said, model: answered_by(&body["modelVersion"], model), usage })
    }

    /// A day's quota comes with a delay of seconds too.
    fn is_exhausted(error: &Value) -> bool {
        let details = error["error"]["details"].as_array().into_iter().flatten();
        let violations = details.filter_map(|detail| detail["violations"].as_array()).flatten();
        violations.filter_map(|it| it["quotaId"].as_str()).any(|id| id.contains("PerDay") || id.contains("Daily"))
    }

    fn retry_delay(error: &Value) -> Option<Duration> {
        let delay = error["error"]["details"].as_array()?.iter().find_map(|detail| detail["retryDelay"].as_str())?;
        metacore_http::seconds(delay.strip_suffix('s')?)
    }
}
