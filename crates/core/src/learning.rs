//! What the hub has learnt from outcomes: how far each arbiter can be trusted, and how each prompt does.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use metacore_contracts::TaskId;
use metacore_contracts::messages::Role;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::calibration::Tally;
use crate::canary::{self, Arm, Trial};
use crate::task::{Judgement, Phase};
use crate::{Digest, Event, Task};

/// The name under which a model arbiter's prompt is versioned.
pub const ARBITER: &str = "arbiter";

/// The share of unattended merges that is listed for review.
const SAMPLE_PERCENT: u8 = 10;
const MAX_TO_REVIEW: usize = 200;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Learning {
    /// By each repo's source.
    pub repos: BTreeMap<String, Arc<Lessons>>,
    /// The text of each version of an agent's prompt.
    pub prompts: BTreeMap<Digest, Arc<str>>,
}

/// One repo's. Its size does not grow with the number of tasks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lessons {
    pub labels: Vec<Labels>,
    /// Sampled unattended merges that have no label yet.
    pub to_review: BTreeSet<TaskId>,
    pub agents: BTreeMap<String, Rollout>,
}

/// The labels of one arbiter with one prompt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Labels {
    pub judge: Judge,
    pub all: Tally,
    /// Those that can certify a threshold.
    pub unbiased: Tally,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Judge {
    pub arbiter: String,
    pub prompt_version: Option<Digest>,
}

impl From<&Judgement> for Judge {
    fn from(judgement: &Judgement) -> Self {
        Self { arbiter: judgement.arbiter.clone(), prompt_version: judgement.prompt_version.clone() }
    }
}

/// Whether the approval that merged a task, or would have, was right. A task has one at most.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Label {
    pub judge: Judge,
    pub confidence: f64,
    pub good: bool,
    /// The task would have been looked at whatever its outcome.
    pub unchosen: bool,
}

impl Label {
    /// Bad news always counts, since it can only tighten. Good news that someone chose to bring proves nothing.
    fn certifies(&self) -> bool {
        self.unchosen || !self.good
    }
}

/// One agent's prompts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rollout {
    pub versions: BTreeMap<Digest, Record>,
    pub canary: Option<Canary>,
    pub promoted: Option<Promoted>,
}

/// How the tasks that used a prompt version went, up to their first approval or hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Record {
    pub tasks: u64,
    /// Approved with every gate green and no rework.
    pub first_passes: u64,
    pub reworks: u64,
    /// Held for the work itself, not for want of a person or a tool.
    pub holds: u64,
    pub cost_usd: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Canary {
    pub candidate: Digest,
    /// The version that it is compared with.
    pub current: Digest,
    pub percent: u8,
    pub trial: Trial,
}

impl Canary {
    pub fn arm(&self, version: &Digest) -> Option<Arm> {
        [(&self.candidate, Arm::Candidate), (&self.current, Arm::Current)]
            .into_iter()
            .find(|(own, _)| *own == version)
            .map(|(_, arm)| arm)
    }
}

/// A version that stands in for the target's own, until the target changes that.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Promoted {
    pub version: Digest,
    pub over: Digest,
}

/// A task's part in a prompt version's record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PromptUse {
    pub agent: String,
    pub version: Digest,
    pub cost_usd: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RolloutStep {
    CanaryStarted {
        candidate: Digest,
        current: Digest,
        percent: u8,
    },
    /// The sequential test has shown the candidate to be no worse.
    CanaryProven {
        candidate: Digest,
    },
    /// With `worse`, by the sequential test; otherwise by hand.
    RolledBack {
        version: Digest,
        worse: bool,
    },
    Promoted(Promoted),
}

impl std::fmt::Display for RolloutStep {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::CanaryStarted { candidate, percent, .. } => {
                write!(f, "{} now takes {percent}% of tasks", candidate.short())
            }
            Self::CanaryProven { candidate } => write!(f, "{} is safe to promote", candidate.short()),
            Self::RolledBack { version, worse: true } => {
                write!(f, "{} did worse, and was rolled back", version.short())
            }
            Self::RolledBack { version, .. } => write!(f, "{} was rolled back", version.short()),
            Self::Promoted(promoted) => write!(f, "{} was promoted", promoted.version.short()),
        }
    }
}

impl Task {
    /// It merged unattended, and chance picked it for a person to look at.
    pub fn is_sampled(&self) -> bool {
        let picked =
            |commit: &metacore_contracts::CommitId| canary::takes(self.id, &commit.to_string(), SAMPLE_PERCENT);
        self.approver == Some(Role::Arbiter) && matches!(&self.phase, Phase::Merged(commit) if picked(commit))
    }
}

impl Learning {
    pub fn rollout(&self, source: &str, agent: &str) -> Option<&Rollout> {
        self.repos.get(source)?.agents.get(agent)
    }

    pub fn labels(&self, source: &str, judge: &Judge) -> Option<&Labels> {
        self.repos.get(source)?.labels.iter().find(|labels| labels.judge == *judge)
    }

    /// The prompt of `agent` for tasks outside a canary, where the target's own is `committed`.
    pub fn current<'a>(&'a self, source: &str, agent: &str, committed: &'a str) -> &'a str {
        let promoted = self.rollout(source, agent).and_then(|rollout| rollout.promoted.as_ref());
        let promoted = promoted.filter(|promoted| promoted.over == Digest::of(committed));
        promoted.and_then(|promoted| self.prompts.get(&promoted.version)).map_or(committed, AsRef::as_ref)
    }

    /// The prompt that `task` gives `agent`.
    pub fn prompt_for<'a>(&'a self, task: &Task, agent: &str, committed: &'a str) -> &'a str {
        let current = self.current(&task.spec.lane.source, agent, committed);
        let canary = self.rollout(&task.spec.lane.source, agent).and_then(|rollout| rollout.canary.as_ref());
        let takes = |own: &&Canary| {
            own.current == Digest::of(current) && canary::takes(task.id, own.candidate.as_str(), own.percent)
        };
        canary.filter(takes).and_then(|canary| self.prompts.get(&canary.candidate)).map_or(current, AsRef::as_ref)
    }

    fn lessons<'a>(this: &'a mut Arc<Self>, source: &str) -> &'a mut Lessons {
        Arc::make_mut(Arc::make_mut(this).repos.entry(source.to_owned()).or_default())
    }

    /// `task` is as `event` left it, and `earlier` is the label that it had before.
    pub(crate) fn apply(this: &mut Arc<Self>, task: &Task, earlier: Option<&Label>, event: &Event) {
        match event {
            Event::Merged { .. } if task.is_sampled() => {
                let to_review = &mut Self::lessons(this, &task.spec.lane.source).to_review;
                to_review.insert(task.id);
                if to_review.len() > MAX_TO_REVIEW {
                    to_review.pop_first();
                }
            }
            Event::Labelled { label } => {
                let lessons = Self::lessons(this, &task.spec.lane.source);
                lessons.to_review.remove(&task.id);
                earlier.into_iter().for_each(|earlier| lessons.count(earlier, Tally::remove));
                lessons.count(label, Tally::add);
            }
            Event::Scored { uses, first_pass, held } => {
                let lessons = Self::lessons(this, &task.spec.lane.source);
                for PromptUse { agent, version, cost_usd } in uses {
                    let rollout = lessons.agents.entry(agent.clone()).or_default();
                    let record = rollout.versions.entry(version.clone()).or_default();
                    record.tasks += 1;
                    record.first_passes += u64::from(*first_pass);
                    record.reworks += u64::from(task.counts.reworks);
                    record.holds += u64::from(*held);
                    record.cost_usd += cost_usd;
                    if let Some((arm, canary)) =
                        rollout.canary.as_mut().and_then(|canary| Some((canary.arm(version)?, canary)))
                    {
                        canary.trial.record(arm, *first_pass);
                    }
                }
            }
            _ => {}
        }
    }

    pub(crate) fn roll_out(this: &mut Arc<Self>, source: &str, agent: &str, step: &RolloutStep) {
        let rollout = Self::lessons(this, source).agents.entry(agent.to_owned()).or_default();
        match step {
            RolloutStep::CanaryStarted { candidate, current, percent } => {
                // A new share of the same comparison keeps what has been seen.
                let same = rollout.canary.take().filter(|old| (&old.candidate, &old.current) == (candidate, current));
                let trial = same.map_or_default(|old| old.trial);
                rollout.canary =
                    Some(Canary { candidate: candidate.clone(), current: current.clone(), percent: *percent, trial });
                rollout.versions.entry(candidate.clone()).or_default();
            }
            RolloutStep::CanaryProven { .. } => {}
            RolloutStep::RolledBack { .. } => {
                _ = rollout.canary.take().map(drop).or_else(|| rollout.promoted.take().map(drop))
            }
            RolloutStep::Promoted(promoted) => (rollout.canary, rollout.promoted) = (None, Some(promoted.clone())),
        }
    }
}

impl Lessons {
    fn count(&mut self, label: &Label, change: fn(&mut Tally, f64, bool)) {
        let at = self.labels.iter().position(|labels| labels.judge == label.judge).unwrap_or_else(|| {
            self.labels.push(Labels { judge: label.judge.clone(), all: Tally::default(), unbiased: Tally::default() });
            self.labels.len() - 1
        });
        change(&mut self.labels[at].all, label.confidence, label.good);
        if label.certifies() {
            change(&mut self.labels[at].unbiased, label.confidence, label.good);
        }
    }
}
