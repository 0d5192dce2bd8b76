//! What a task asks for, and where.

use metacore_contracts::evidence::Check;
use metacore_contracts::{CommitId, TaskId, text};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;
use crate::{Digest, Refusal};

/// How the names of the branches begin that the hub chooses itself.
pub const OWN_BRANCHES: &str = "metacore/";

/// What was asked for. Only its toolchain ever changes, at a retry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    /// The repo's registered name.
    pub repo: String,
    pub lane: Lane,
    pub branch: String,
    pub prompt: String,
    pub map: String,
    pub worker: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub hitl: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub after: Vec<TaskId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub context: Option<String>,
    /// An operator waived `tests` and `test-integrity` up front.
    #[serde(default, skip_serializing_if = "is_default")]
    pub without_tests: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub changes_tests: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub checks: Vec<Check>,
    /// Names the submitting shell's toolchain variables. They may hold passwords, so the log does not.
    #[serde(default, skip_serializing_if = "is_default")]
    pub toolchain: Option<Digest>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reverts: Option<Reverted>,
}

/// `branch` without its `refs/heads/`, unless it spells `main`, `master` or the target.
pub fn own_branch(branch: &str, target: &str) -> Result<String, Refusal> {
    // Case counts for nothing, because on some file systems `Main` is `main`.
    let spelled = branch.trim().trim_matches('/').to_lowercase();
    let mut name = spelled.as_str();
    while let Some(rest) =
        ["refs/", "heads/", "remotes/", "origin/"].iter().find_map(|prefix| name.strip_prefix(prefix))
    {
        name = rest;
    }
    if ["main", "master", &target.to_lowercase()].iter().any(|reserved| [name, &spelled].contains(reserved)) {
        return Err(Refusal::ReservedBranch(branch.to_owned()));
    }
    Ok(branch.trim_prefix("refs/heads/").to_owned())
}

/// A target branch of one repository. Each has its own merge queue.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Lane {
    /// The repository's path or URL.
    pub source: String,
    pub target: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reverted {
    pub task: TaskId,
    pub commit: CommitId,
}

/// A request in one line of plain text.
pub fn title(prompt: &str) -> String {
    const MAX_TITLE_BYTES: usize = 72;
    let mut lines =
        crate::front_matter::split(prompt).1.lines().map(|line| line.trim_start_matches(['#', ' ', '\t']).trim());
    text::clip(lines.find(|line| !line.is_empty()).unwrap_or("Untitled"), MAX_TITLE_BYTES).replace(text::is_unsafe, " ")
}

/// The branch of a task that names none.
pub fn default_branch(prompt: &str) -> String {
    const MAX_WORDS: usize = 5;
    let title = title(prompt).to_lowercase();
    let words = title.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    ["metacore/{id}"].into_iter().chain(words.take(MAX_WORDS)).collect::<Vec<_>>().join("-")
}
