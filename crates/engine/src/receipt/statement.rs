//! What a receipt says: an in-toto statement whose subject is the merged commit.

use metacore_contracts::evidence::GateResult;
use metacore_contracts::messages::Role;
use metacore_contracts::{CommitId, DispatchId, TaskId, TreeId};
use metacore_core::task::{Judgement, Waiver};
use metacore_core::{Digest, EntryRef};
use serde::{Deserialize, Serialize};

pub const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
pub const PREDICATE_TYPE: &str = "urn:metacore:receipt:v1";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Statement {
    #[serde(rename = "_type")]
    pub kind: String,
    pub subject: [Subject; 1],
    pub predicate_type: String,
    pub predicate: Predicate,
}

impl Statement {
    pub fn commit(&self) -> CommitId {
        self.subject[0].digest.git_commit
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Subject {
    /// `REPO:TARGET`.
    pub name: String,
    pub digest: Digests,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Digests {
    pub git_commit: CommitId,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Predicate {
    pub task: Request,
    pub tree: TreeId,
    /// RFC 3339.
    pub merged_at: String,
    /// The snapshot that was measured, judged and approved.
    pub patch: Measured,
    /// What the queue tested, and moved the target to. It ends a batch, so it may be a later commit.
    pub tested: Option<Measured>,
    /// None when a person approved before an arbiter had answered.
    pub verdict: Option<Judgement>,
    pub approver: Role,
    pub waivers: Vec<Waiver>,
    pub prompts: Vec<Turn>,
    /// The log entry that approved it, as the commit's `Metacore-Audit` trailer names it.
    pub approval: EntryRef,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub id: TaskId,
    pub title: String,
    /// A receipt travels, and a prompt may not be meant to.
    pub prompt_sha256: String,
    pub files: Vec<String>,
    pub map: String,
    pub worker: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Measured {
    pub commit: CommitId,
    pub base: CommitId,
    /// Names the rules, maps and agents that applied.
    pub rules: Digest,
    pub gates: Vec<GateResult>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Turn {
    pub dispatch: DispatchId,
    pub agent: String,
    pub version: Digest,
}
