//! OpenAI's Chat Completions, which most other servers speak too.

use metacore_contracts::Usage;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Api, Reply, Said, answered_by, count};
use crate::Unusable;
use crate::question::Question;

/// No context window is smaller, so a lower count of tokens read is no sign of a cut.
const MIN_CONTEXT_TOKENS: u64 = 2000;

pub(crate) struct OpenAi;

/// It sets no limit on output: servers disagree on that field's name, and some refuse one beyond their context.
#[derive(Serialize)]
struct Request<'a> {
    model: &'a str,
    messages: Value,
    response_format: Format,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "json_schema")]
struct Format {
    json_schema: NamedSchema,
}

#[derive(Serialize)]
struct NamedSchema {
    name: &'static str,
    strict: bool,
    schema: &'static RawValue,
}

impl Api for OpenAi {
    const BASE_URL: &str = "https://api.openai.com/v1";
    const MODEL: &str = "gpt-6.2-sol";
    const KEY_VARIABLE: &str = "OPENAI_API_KEY";
    const SELF_HOSTED: bool = true;

    fn path(_: &str, _: &str) -> Vec<String> {
        vec!["chat".to_owned(), "completions".to_owned()]
    }

    fn request<'a>(model: &'a str, question: &'a Question) -> impl Serialize {
        let json_schema = NamedSchema { name: question.form.name, strict: true, schema: question.form.schema() };
        let messages = json!([
            {"role": "system", "content": question.instructions},
            {"role": "user", "content": question.material},
        ]);
        Request { model, messages, response_format: Format { json_schema } }
    }

    fn reply(body: &Value, model: &str, question: &Question) -> Result<Reply, Unusable> {
        let choice = &body["choices"][0];
        let refusal = choice["message"]["refusal"].as_str().filter(|refusal| !refusal.is_empty());
        let said = match (refusal, choice["finish_reason"].as_str()) {
            (Some(reason), _) | (None, Some(reason @ "content_filter")) => Said::Blocked(reason.to_owned()),
            (None, Some("stop")) => Said::Text(choice["message"]["content"].as_str().unwrap_or_default().to_owned()),
            (None, reason) => Said::unfinished(reason),
        };
        let read = count(&body["usage"]["prompt_tokens"]);
        let usage = Usage {
            input_tokens: read.saturating_sub(count(&body["usage"]["prompt_tokens_details"]["cached_tokens"])),
            output_tokens: count(&body["usage"]["completion_tokens"]),
            ..Usage::default()
        };
        // Some local servers drop what does not fit their context and answer anyway. A word is at least one token.
        let words = question.material.split_whitespace().count() as u64;
        if (MIN_CONTEXT_TOKENS..words).contains(&read) {
            let cause = format!("the server read only {read} tokens of {words} words; give the model a larger context");
            return Err(Unusable { cause, usage });
        }
        Ok(Reply { said, model: answered_by(&body["model"], model), usage })
    }

    fn is_exhausted(error: &Value) -> bool {
        let code = error["error"]["code"].as_str().unwrap_or_default();
        matches!(code, "insufficient_quota" | "credit_balance_exhausted") || code.ends_with("_spend_limit_exceeded")
    }
}
