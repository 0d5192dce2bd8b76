//! The tasks that an arbiter proposes for a goal.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::Contract;

pub static PLAN: Contract = Contract::new::<Plan>("plan");

/// A goal, split into tasks. Nothing is submitted until the hub has validated it and the operator has confirmed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    #[schemars(length(min = 1, max = 50))]
    pub tasks: Vec<Proposal>,
}

/// One task of a plan.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Proposal {
    /// A short name by which the plan's other tasks refer to this one.
    #[schemars(length(min = 1, max = 100))]
    pub key: String,
    #[schemars(length(min = 1, max = 65_536))]
    pub prompt: String,
    /// The scope: paths, directories or globs in which `*` stops at `/`.
    #[schemars(length(min = 1, max = 1000), inner(length(min = 1, max = 4096)))]
    pub files: Vec<String>,
    #[schemars(length(min = 1, max = 200))]
    pub map: String,
    /// The keys of the tasks that must merge first.
    #[serde(default)]
    #[schemars(length(max = 50))]
    pub after: Vec<String>,
}
