//! The hub's agent card. It needs no token, so it names no repo.

use axum::http::header::{CACHE_CONTROL, ETAG};
use axum::response::{IntoResponse, Response};
use metacore_a2a::Version;
use metacore_core::Digest;
use serde_json::json;

use crate::extract::Json;

const SKILL: &str = "Describe a change to a git repository, as text or as a Markdown ticket. An agent makes it, the \
    hub tests it, and the task completes with the merged commit. A task that needs an answer or a person's approval \
    is input-required.";

/// It has the fields of both versions, since a client of either ignores those of the other.
pub fn reply(hub: &str) -> Response {
    let url = format!("{hub}{}", super::PATH);
    let interface =
        |version: Version| json!({"url": url, "protocolBinding": "JSONRPC", "protocolVersion": version.name()});
    let token = "From `metacore token create --role orchestrator`";
    let modes = ["text/plain", "application/json"];
    let card = json!({
        "name": "MetaCore Hub",
        "description": "Runs coding agents, measures their work, and merges only what it has tested",
        "version": env!("CARGO_PKG_VERSION"),
        "supportedInterfaces": Version::ALL.map(interface),
        "capabilities": {"streaming": true, "pushNotifications": false},
        "securitySchemes": {"token": {
            "httpAuthSecurityScheme": {"scheme": "bearer", "description": token},
            "type": "http",
            "scheme": "bearer",
        }},
        "securityRequirements": [{"schemes": {"token": {"list": []}}}],
        "defaultInputModes": modes,
        "defaultOutputModes": modes,
        "skills": [{
            "id": "change-code",
            "name": "Make a tested change",
            "description": SKILL,
            "tags": ["code", "git", "merge"],
            "examples": ["Fix the retry bug in the HTTP client"],
        }],
        "url": url,
        "preferredTransport": "JSONRPC",
        "protocolVersion": "0.3.0",
        "security": [{"token": []}],
    });
    let tag = format!("\"{}\"", Digest::of(card.to_string()).short());
    ([(CACHE_CONTROL, "max-age=300".to_owned()), (ETAG, tag)], Json(card)).into_response()
}
