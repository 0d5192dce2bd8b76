//! Agents: roles with a versioned prompt.

use metacore_contracts::document::Problem;
use metacore_contracts::text;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::front_matter;

pub const AGENTS_FOLDER: &str = ".metacore/agents";
pub const ROUTER: &str = "map-router";

/// The built-in agents' names and files.
pub const BUILT_IN: [(&str, &str); 5] = [
    ("change-auditor", include_str!("../builtin/agents/change-auditor.md")),
    ("diagnostician", include_str!("../builtin/agents/diagnostician.md")),
    ("implementer", include_str!("../builtin/agents/implementer.md")),
    (ROUTER, include_str!("../builtin/agents/map-router.md")),
    ("test-writer", include_str!("../builtin/agents/test-writer.md")),
];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Agent {
    pub prompt: String,
    /// Wins over the task's worker, unless that is `external`.
    pub worker: Option<String>,
    pub model: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Header {
    worker: Option<String>,
    model: Option<String>,
}

impl Agent {
    pub fn read(file: &str, text: &str) -> Result<Self, Problem> {
        let text = text::normalise(text);
        let (block, body) = front_matter::split(&text);
        let header = block.map(|block| front_matter::read(file, block, &["worker", "model"])).transpose()?;
        let Header { worker, model } = header.unwrap_or_default();
        if body.trim().is_empty() {
            return Err(Problem::new(file, None, "it has no prompt", "describe the agent's role in it"));
        }
        Ok(Self { prompt: body.trim().to_owned(), worker, model })
    }
}
