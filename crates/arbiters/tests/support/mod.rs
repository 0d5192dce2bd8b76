//! A model server on loopback that follows a script and records what it is sent.

use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, Response, Uri};
use metacore_arbiters::{ModelArbiter, REVIEW_PROMPT, Review};
use metacore_contracts::evidence::GateResult;
use metacore_contracts::settings::{ArbiterKind, ArbiterSettings};
use serde_json::{Value, json};

pub const KEY: &str = "dummy-key-0123456789";
pub const APPROVE: &str = r#"{"verdict": "APPROVE", "confidence": 0.97, "reasons": ["fine"]}"#;
pub const PROVIDERS: [ArbiterKind; 3] = [ArbiterKind::Gemini, ArbiterKind::Anthropic, ArbiterKind::Openai];

pub fn change() -> Review {
    Review {
        request: "Make add() add.".into(),
        diff: "--- a/calc.py\n+++ b/calc.py\n@@ -2 +2 @@\n-    return a * b\n+    return a + b\n".into(),
        diff_is_whole: true,
        gates: vec![GateResult::pass("tests", "3 passed")],
        changed_lines: 2,
        max_auto_lines: 400,
        instructions: REVIEW_PROMPT.into(),
    }
}

#[derive(Clone)]
pub struct Request {
    pub uri: Uri,
    pub headers: HeaderMap,
    pub text: String,
}

impl Request {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap()
    }

    /// The instructions and the material.
    pub fn question(&self, kind: ArbiterKind) -> [String; 2] {
        let pointers = match kind {
            ArbiterKind::Gemini => ["/systemInstruction/parts/0/text", "/contents/0/parts/0/text"],
            ArbiterKind::Anthropic => ["/system", "/messages/0/content"],
            _ => ["/messages/0/content", "/messages/1/content"],
        };
        pointers.map(|pointer| self.json().pointer(pointer).unwrap().as_str().unwrap().to_owned())
    }
}

pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    /// It gives the replies in order, and the last one from then on.
    pub async fn start(script: impl Into<Vec<Response<String>>>) -> Self {
        let (script, requests) = (script.into(), Arc::new(Mutex::new(Vec::new())));
        let seen = Arc::clone(&requests);
        let answer = move |uri, headers, text| async move {
            let mut seen = seen.lock().unwrap();
            seen.push(Request { uri, headers, text });
            script[seen.len().min(script.len()) - 1].clone()
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(axum::routing::post(answer))).into_future());
        Self { url, requests }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    pub fn settings(&self, kind: ArbiterKind) -> ArbiterSettings {
        ArbiterSettings { kind, model: Some("m".into()), base_url: Some(self.url.clone()), ..Default::default() }
    }

    pub fn arbiter(&self, kind: ArbiterKind) -> ModelArbiter {
        ModelArbiter::from_settings(&self.settings(kind), |_| Some(KEY.into())).unwrap()
    }
}

pub fn reply(status: u16, body: impl ToString) -> Response<String> {
    Response::builder().status(status).header("content-type", "application/json").body(body.to_string()).unwrap()
}

pub fn says(kind: ArbiterKind, text: &str) -> Response<String> {
    stops(kind, text, ["STOP", "end_turn", "stop"])
}

/// `reasons` holds each provider's word for why the model stopped. The reply costs 100 tokens in and 20 out.
pub fn stops(kind: ArbiterKind, text: &str, reasons: [&str; 3]) -> Response<String> {
    let body = match kind {
        ArbiterKind::Gemini => json!({
            "candidates": [{
                "content": {"role": "model", "parts": [{"text": "Let me see.", "thought": true}, {"text": text}]},
                "finishReason": reasons[0],
            }],
            "usageMetadata": {
                "promptTokenCount": 130, "cachedContentTokenCount": 30,
                "candidatesTokenCount": 15, "thoughtsTokenCount": 5,
            },
            "modelVersion": "m-002",
        }),
        ArbiterKind::Anthropic => json!({
            "id": "1", "type": "message", "role": "assistant", "model": "m-002", "stop_reason": reasons[1],
            "content": [{"type": "thinking", "thinking": "Hm.", "signature": "s"}, {"type": "text", "text": text}],
            "usage": {"input_tokens": 100, "cache_read_input_tokens": 30, "output_tokens": 20},
        }),
        _ => json!({
            "id": "1", "object": "chat.completion", "created": 1, "model": "m-002",
            "choices": [{"index": 0, "finish_reason": reasons[2], "message": {"role": "assistant", "content": text}}],
            "usage": {
                "prompt_tokens": 130, "completion_tokens": 20, "total_tokens": 150,
                "prompt_tokens_details": {"cached_tokens": 30},
            },
        }),
    };
    reply(200, body)
}
