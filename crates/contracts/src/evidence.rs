//! What the hub measured.

use std::collections::BTreeSet;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The names of the gates that the hub brings itself.
pub mod gate {
    pub const SCOPE: &str = "scope";
    pub const PROTECTED: &str = "protected";
    pub const TESTS: &str = "tests";
    pub const TEST_INTEGRITY: &str = "test-integrity";
    pub const REQUIRED_WORK: &str = "required-work";
    pub const TESTS_FAIL: &str = "tests-fail";
    pub const REROUTE: &str = "reroute";
    /// Runs at each landing of a task that has met a conflict.
    pub const CONFLICT_MARKERS: &str = "conflict-markers";

    /// Those that a repository cannot define. It defines `tests`.
    pub const BUILT_IN: [&str; 7] =
        [SCOPE, PROTECTED, TEST_INTEGRITY, REQUIRED_WORK, TESTS_FAIL, REROUTE, CONFLICT_MARKERS];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Pass,
    Fail,
    /// The gate could not run. That is no pass, and no fault of the agent.
    Error,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Error => "error",
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TestCounts {
    pub passed: u32,
    pub failed: u32,
    pub skipped: u32,
}

/// One thing that made a gate fail.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// A path, a test id or a check. It is the same in every run, because a waiver covers subjects.
    pub subject: String,
    /// What is wrong with it, short enough for a prompt.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// It fails on the base too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub on_base: bool,
}

impl Finding {
    pub fn new(subject: impl fmt::Display, message: impl Into<String>) -> Self {
        Self { subject: subject.to_string(), message: message.into(), on_base: false }
    }
}

/// One gate's judgement of one tree. A failure has at least one finding.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct GateResult {
    pub name: String,
    pub outcome: Outcome,
    /// One line for a pass or a failure; for an error, the cause and the next step.
    pub summary: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tests: Option<TestCounts>,
    /// The same gate's counts on the base.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base_tests: Option<TestCounts>,
    /// Subjects that failed and then passed on the same tree.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub flaky: Vec<String>,
}

impl GateResult {
    fn new(name: &str, outcome: Outcome, summary: String, findings: Vec<Finding>) -> Self {
        Self { name: name.to_owned(), outcome, summary, findings, tests: None, base_tests: None, flaky: Vec::new() }
    }

    pub fn pass(name: &str, summary: impl Into<String>) -> Self {
        Self::new(name, Outcome::Pass, summary.into(), Vec::new())
    }

    pub fn fail(name: &str, summary: impl Into<String>, findings: Vec<Finding>) -> Self {
        Self::new(name, Outcome::Fail, summary.into(), findings)
    }

    pub fn error(name: &str, summary: impl Into<String>) -> Self {
        Self::new(name, Outcome::Error, summary.into(), Vec::new())
    }

    pub fn passed(&self) -> bool {
        self.outcome == Outcome::Pass
    }

    pub fn subjects(&self) -> BTreeSet<&str> {
        self.findings.iter().map(|finding| finding.subject.as_str()).collect()
    }

    /// It failed, and only in ways that the base fails too.
    pub fn fails_only_as_the_base_does(&self) -> bool {
        self.outcome == Outcome::Fail && !self.findings.is_empty() && self.findings.iter().all(|f| f.on_base)
    }
}

impl GateResult {
    /// The summary and the first findings, in a few lines that tell an agent or a person what to fix.
    pub fn details(&self) -> String {
        const SHOWN: usize = 20;
        let mut lines = vec![self.summary.clone()];
        lines.extend(self.findings.iter().take(SHOWN).map(|finding| {
            let on_base = if finding.on_base { " (fails on the base too)" } else { "" };
            let colon = if finding.message.is_empty() { "" } else { ": " };
            format!("- {}{on_base}{colon}{}", finding.subject, finding.message.trim_end().replace('\n', "\n  "))
        }));
        lines.extend(self.findings.len().checked_sub(SHOWN + 1).map(|more| format!("and {} more", more + 1)));
        lines.extend((!self.flaky.is_empty()).then(|| format!("flaky: {}", crate::text::list(&self.flaky, SHOWN))));
        lines.join("\n")
    }
}

impl fmt::Display for GateResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:<5} {}: {}", self.outcome, self.name, self.details().replace('\n', "\n      "))
    }
}

/// A ticket's `required-work` check: `text` is, or is not, in a file that `files` matches.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub present: bool,
    pub text: String,
    pub files: String,
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} `{}` in `{}`", if self.present { "present" } else { "absent" }, self.text, self.files)
    }
}
