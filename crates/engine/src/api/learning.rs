//! Labels, prompt versions and plans.

use super::RepoQuery;
use metacore_contracts::TaskId;
use metacore_contracts::plan::Plan;
use metacore_core::Digest;
use metacore_core::calibration::Report;
use metacore_core::canary::Standing;
use metacore_core::learning::{Judge, Record};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Whether the approval that merged a task, or would have, was right.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewLabel {
    pub good: bool,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CalibrationQuery {
    /// Certify a threshold for this error rate.
    pub max_error: Option<f64>,
}

/// All labels together, and each arbiter's in each repo. Only the groups decide merges.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CalibrationView {
    #[serde(flatten)]
    pub overall: Report,
    pub groups: Vec<CalibrationGroup>,
    /// A random sample of unattended merges, for a person to label.
    pub to_review: Vec<TaskId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CalibrationGroup {
    pub repo: String,
    #[serde(flatten)]
    pub judge: Judge,
    #[serde(flatten)]
    pub report: Report,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PromptVersion {
    pub agent: String,
    pub version: Digest,
    /// Tasks outside a canary get this one.
    pub current: bool,
    pub canary: Option<CanaryView>,
    #[serde(flatten)]
    pub record: Record,
    /// None for an arbiter's earlier prompt.
    pub text: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CanaryView {
    pub percent: u8,
    pub standing: Standing,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum PromptRequest {
    /// Send a share of tasks to the prompt in this agent file.
    Canary {
        text: String,
        #[schemars(range(min = 1, max = 99))]
        percent: u8,
    },
    Promote,
    Rollback,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PlanRequest {
    pub repo: RepoQuery,
    pub from: PlanSource,
    /// The shell's toolchain variables.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PlanSource {
    /// For the arbiter to split into tasks.
    Goal(String),
    /// Only to be checked.
    Plan(Plan),
}
