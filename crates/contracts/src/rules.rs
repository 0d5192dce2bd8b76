//! `.metacore/config.toml`: what a change must satisfy.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::document::{Document, Problem};
use crate::evidence::gate;
use crate::{Scope, Span};

pub const RULES_FILE: &str = ".metacore/config.toml";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    /// A shell command that prepares a checkout.
    pub setup: Option<String>,
    /// Paths or globs. Set-up runs again only when one of these files changes.
    pub setup_inputs: Vec<String>,
    /// What set-up makes still works in another folder, once the old path is replaced in its text files and links.
    /// New checkouts then get a copy, and do not run it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub setup_portable: bool,
    /// Ignored paths that a pooled checkout keeps. Agents and gates never share them.
    pub keep: Vec<String>,
    /// Paths or globs that no change may touch without a waiver.
    pub protected: Vec<String>,
    pub gates: BTreeMap<String, GateSpec>,
    pub policy: Policy,
    pub limits: TaskLimits,
    pub watchdog: WatchdogRules,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GateSpec {
    /// Run as written by `sh -c`, in the root of the checkout.
    pub run: String,
    pub report: ReportFormat,
    pub timeout: Span,
    /// Ids of tests that may fail.
    pub known_failures: Vec<String>,
    /// Whether every merge needs this gate. `tests` is always a merge gate.
    pub merge: bool,
}

impl Default for GateSpec {
    fn default() -> Self {
        let (run, report, timeout) = (String::new(), ReportFormat::ExitCode, Span::seconds(30 * 60));
        Self { run, report, timeout, known_failures: Vec::new(), merge: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ReportFormat {
    Junit,
    Libtest,
    GoJson,
    Tap,
    ExitCode,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// The least confidence with which an approval merges unattended.
    #[schemars(range(min = 0, max = 1))]
    pub auto_merge_threshold: f64,
    /// How often a task goes back to its agent before it is held.
    #[schemars(range(max = 100))]
    pub max_rework: u32,
    /// Above this many changed lines the rules arbiter is not sure enough to merge unattended.
    pub max_auto_lines: u64,
    /// A person approves every merge.
    pub hitl: bool,
    /// Merge unattended only above a confidence that labels certify for this error rate.
    #[schemars(range(min = 0.001, max = 0.5))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_error: Option<f64>,
}

impl Default for Policy {
    fn default() -> Self {
        Self { auto_merge_threshold: 0.85, max_rework: 3, max_auto_lines: 400, hitl: false, max_error: None }
    }
}

/// Limits for each task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TaskLimits {
    /// How often a task may visit one node.
    #[schemars(range(min = 1, max = 1000))]
    pub node_visits: u32,
    #[schemars(range(min = 0))]
    pub cost_usd: f64,
    pub tokens: u64,
}

impl Default for TaskLimits {
    fn default() -> Self {
        Self { node_visits: 10, cost_usd: 20.0, tokens: 10_000_000 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WatchdogRules {
    /// Awake time with no sign of life before each nudge, and then before the breaker.
    pub stall: Span,
    /// The longest that a dispatch, or a wait for a verdict, may take. Gate time does not count.
    pub deadline: Span,
}

impl Default for WatchdogRules {
    fn default() -> Self {
        Self { stall: Span::seconds(120), deadline: Span::seconds(3600) }
    }
}

impl Rules {
    /// Reads the repository's file, if it has one, and lays the operator's `overrides` over it.
    pub fn read(text: Option<&str>, overrides: &serde_json::Map<String, Value>) -> Result<Self, Problem> {
        let mut document = Document::toml(RULES_FILE, text.unwrap_or_default())?;
        document.conform::<Self>()?;
        overlay(&mut document.value, &Value::Object(overrides.clone()));
        let rules: Self = document.decode()?;
        rules.check(&document, &[])?;
        match rules.gates.iter().find(|(name, spec)| spec.run.trim().is_empty() && *name != gate::TESTS) {
            Some((name, _)) => Err(document.problem(
                &["gates", name],
                format!("gate `{name}` has no command"),
                "add `run = \"COMMAND\"` to it",
            )),
            None => Ok(rules),
        }
    }

    /// The rules that a schema cannot state. `at` is where these rules stand in `document`.
    pub(crate) fn check(&self, document: &Document, at: &[&str]) -> Result<(), Problem> {
        for (key, globs) in [("setup_inputs", &self.setup_inputs), ("keep", &self.keep), ("protected", &self.protected)]
        {
            Scope::new(globs)
                .map_err(|bad| document.problem(&[at, &[key]].concat(), bad.to_string(), "correct that entry"))?;
        }
        for name in self.gates.keys() {
            let problem = |message: String, hint| document.problem(&[at, &["gates", name]].concat(), message, hint);
            if gate::BUILT_IN.contains(&name.to_lowercase().as_str()) {
                return Err(problem(format!("`{name}` is a built-in gate"), "give your gate another name"));
            } else if name != gate::TESTS && matches!(name.to_lowercase().as_str(), "test" | "tests") {
                return Err(problem(format!("gate `{name}` would not be the test suite"), "did you mean `tests`?"));
            }
        }
        Ok(())
    }

    /// The repository's test gate, if it has a command.
    pub fn tests(&self) -> Option<&GateSpec> {
        self.gates.get(gate::TESTS).filter(|spec| !spec.run.trim().is_empty())
    }
}

fn overlay(under: &mut Value, over: &Value) {
    match (under, over) {
        (Value::Object(under), Value::Object(over)) => {
            for (key, value) in over {
                overlay(under.entry(key).or_insert(Value::Null), value);
            }
        }
        (under, over) => *under = over.clone(),
    }
}
