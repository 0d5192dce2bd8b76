//! One adapter for each way of reaching a model. An adapter translates; it judges no answer.

pub mod agent;
pub mod anthropic;
pub mod gemini;
pub mod openai;

use std::time::Duration;

use async_trait::async_trait;
use metacore_contracts::Usage;
use serde::Serialize;
use serde_json::Value;

use crate::Unusable;
use crate::question::Question;

/// From the request's first byte to the reply's last. A local model on a CPU needs minutes.
pub(crate) const REPLY_TIMEOUT: Duration = Duration::from_secs(600);
/// Room for the model's thinking as well as its answer.
const MAX_OUTPUT_TOKENS: u32 = 16_384;

#[async_trait]
pub(crate) trait Provider: Send + Sync {
    async fn ask(&self, question: &Question) -> Result<Reply, Unusable>;
}

pub(crate) struct Reply {
    pub said: Said,
    pub model: String,
    pub usage: Usage,
}

pub(crate) enum Said {
    /// All that the model meant to say.
    Text(String),
    /// It stopped early, for the provider's given reason. What came may parse, but is no answer.
    Unfinished(String),
    /// The model or a filter refused, and would again.
    Blocked(String),
}

impl Said {
    fn unfinished(reason: Option<&str>) -> Self {
        Self::Unfinished(reason.unwrap_or("no reason was given").to_owned())
    }
}

/// A vendor's HTTP interface.
pub(crate) trait Api: Send + Sync + 'static {
    const BASE_URL: &str;
    const MODEL: &str;
    const KEY_VARIABLE: &str;
    /// The header that carries the key, and what stands before the key in it.
    const KEY_HEADER: (&str, &str) = ("authorization", "Bearer ");
    const HEADERS: &[(&str, &str)] = &[];
    /// Whether others serve this interface too, perhaps with no key.
    const SELF_HOSTED: bool = false;

    /// The segments to add to a base URL whose last one is `last`.
    fn path(last: &str, model: &str) -> Vec<String>;

    fn request<'a>(model: &'a str, question: &'a Question) -> impl Serialize;

    /// Reads the body of a successful response to `question`, in which any field may be missing.
    fn reply(body: &Value, model: &str, question: &Question) -> Result<Reply, Unusable>;

    /// Whether the body of an error tells of credit or a quota that no short wait brings back.
    fn is_exhausted(_error: &Value) -> bool {
        false
    }

    /// The wait that the body of an error asks for.
    fn retry_delay(_error: &Value) -> Option<Duration> {
        None
    }
}

fn count(tokens: &Value) -> u64 {
    tokens.as_u64().unwrap_or(0)
}

/// The model that a reply names, or else the one that was asked.
fn answered_by(named: &Value, asked: &str) -> String {
    named.as_str().filter(|name| !name.is_empty()).unwrap_or(asked).to_owned()
}

/// Joins the `text` of the parts that belong to the answer.
fn join_text(parts: &Value, is_answer: impl Fn(&Value) -> bool) -> String {
    let parts = parts.as_array().into_iter().flatten();
    parts.filter(|part| is_answer(part)).filter_map(|part| part["text"].as_str()).collect()
}
