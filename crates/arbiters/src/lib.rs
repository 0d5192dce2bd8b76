//! The reviewers of MetaCore Hub: models that are shown a change and propose a verdict.
//!
//! This crate asks, and checks that the answer keeps the contract. It knows no task, store or policy: what a
//! verdict, or the lack of one, leads to is the core's decision. A [`Review`] has no place for the author's summary
//! or commit messages, so they cannot sway it.

mod echo;
mod endpoint;
mod model;
mod providers;
mod question;

use async_trait::async_trait;
use metacore_contracts::Usage;
use metacore_contracts::evidence::GateResult;
use metacore_contracts::messages::Verdict;

pub use metacore_contracts::plan::Proposal;
pub use model::{GeminiArbiter, ModelArbiter};

/// The most of a diff that an arbiter is shown: about 80,000 tokens.
pub const MAX_DIFF_BYTES: usize = 256 << 10;

/// The default [`Review::instructions`].
pub const REVIEW_PROMPT: &str = include_str!("../prompts/review.md");

/// All that an arbiter sees of a change.
#[derive(Clone, Debug)]
pub struct Review {
    /// The task's prompt.
    pub request: String,
    pub diff: String,
    /// False when the diff was cut, or leaves a binary file unshown.
    pub diff_is_whole: bool,
    pub gates: Vec<GateResult>,
    pub changed_lines: u64,
    pub max_auto_lines: u64,
    /// The arbiter's versioned prompt. The form of the answer is added to it.
    pub instructions: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    pub verdict: Verdict,
    /// The version that answered, which may differ from the one that was asked for.
    pub model: String,
    pub usage: Usage,
}

/// There is no answer to act on.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{cause}")]
pub struct Unusable {
    /// What went wrong and the next step. It never holds a key.
    pub cause: String,
    /// What was spent all the same.
    pub usage: Usage,
}

impl Unusable {
    /// A failure that cost nothing.
    pub fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), usage: Usage::default() }
    }
}

/// Proposes a verdict. Dropping the future abandons the review.
#[async_trait]
pub trait Arbiter: Send + Sync {
    async fn review(&self, review: &Review) -> Result<Answer, Unusable>;
}

/// All that an arbiter sees when it plans.
#[derive(Clone, Debug, Default)]
pub struct PlanBrief {
    pub goal: String,
    /// The repository's paths, as many as the caller sees fit to send.
    pub files: Vec<String>,
    /// Each map's name and what it fits.
    pub maps: Vec<(String, String)>,
}
