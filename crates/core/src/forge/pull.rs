//! What a pull request's state means for its task, and whose turn it is in a queue of pull requests.

use std::sync::Arc;
use std::time::Duration;

use metacore_contracts::forge::{CheckState, ForgeCheck, MergeMethod, MergeWay, Mergeability, Review, Scrutiny};
use metacore_contracts::{CommitId, Timestamp, text};

use super::{Proposal, Standing};
use crate::Task;
use crate::task::Phase;

/// How the names of the hub's own commit statuses begin.
pub const STATUS_PREFIX: &str = "metacore/";
/// How long a check that the forge does not require is waited for, and how long checks may keep the queue waiting.
pub const PATIENCE: Duration = Duration::from_secs(60 * 60);
/// How often the same work is pushed again because the target has moved.
pub const MAX_REFRESHES: u32 = 20;
const MAX_OBJECTION_BYTES: usize = 16 << 10;

impl Standing {
    pub(crate) fn unread() -> Self {
        Self::Checking("the forge to check its pull request".into())
    }
}

/// What sends a pull request's work back to its agent.
pub(crate) struct Objections {
    pub reviews: Vec<u64>,
    pub brief: String,
    pub in_full: String,
}

/// What the queue does next for a task in mode `pull-request`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Test the work on the tip, and put it in the pull request.
    Propose,
    /// Test it on the tip, and merge the pull request.
    Merge,
    /// Take what someone else pushed.
    Adopt,
    /// Compare the forge's merge with what was tested.
    Conclude { commit: CommitId, head: CommitId },
}

fn others(checks: &[ForgeCheck], state: CheckState) -> Vec<&ForgeCheck> {
    checks.iter().filter(|check| check.state == state && !check.name.starts_with(STATUS_PREFIX)).collect()
}

fn names(checks: &[&ForgeCheck]) -> String {
    text::list(checks.iter().map(|check| text::clip(&check.name, 80)), 5)
}

impl Proposal {
    /// `scrutiny` is of this proposal's head.
    pub(crate) fn standing_under(&self, scrutiny: &Scrutiny, now: Timestamp) -> Standing {
        let running = others(&scrutiny.checks, CheckState::Running);
        let is_overdue = scrutiny.verdict == Mergeability::Clear && now.since(self.since) > PATIENCE;
        let objectors = text::list(scrutiny.objections.iter().map(|review| &review.by.name), 5);
        match &scrutiny.verdict {
            _ if !running.is_empty() && !is_overdue => {
                Standing::Checking(format!("the forge's checks: {}", names(&running)))
            }
            // Whatever the forge requires, only the reviewer can say that the agent has done what they asked.
            _ if !objectors.is_empty() && !self.overruled => Standing::Waiting(format!("a new review by {objectors}")),
            Mergeability::Checking(what) => Standing::Checking(what.clone()),
            Mergeability::Waiting(what) => Standing::Waiting(what.clone()),
            Mergeability::Behind => Standing::Behind,
            Mergeability::Clear => Standing::Ready,
        }
    }

    /// Whether the hub knows `commit` as a head that its branch has, or had before a push that may not have been made.
    pub fn accounts_for(&self, commit: CommitId) -> bool {
        commit == self.head || (self.standing == Standing::Unpublished && Some(commit) == self.replaces)
    }

    /// Which of `ways` turns this head into the tree that was tested on `tip`. With none, it needs a new head.
    ///
    /// No forge can be told which tip to merge onto. Each way only refuses a head that lacks the target's tip, so the
    /// head must stand on the tested one.
    pub fn way_onto(&self, tip: CommitId, ways: &[MergeWay]) -> Option<MergeWay> {
        // A task is one commit on its target, and someone else's head may be several.
        let joined = [MergeMethod::Squash, MergeMethod::Merge].map(MergeWay::Ask);
        match self.is_theirs {
            _ if self.base != tip => None,
            true => joined.into_iter().find(|way| ways.contains(way)),
            false => ways.first().copied(),
        }
    }
}

impl Task {
    /// Its proposal, if that holds the work that is approved now.
    pub fn current_proposal(&self) -> Option<&Proposal> {
        let is_approved = matches!(self.phase, Phase::Queued(_));
        self.proposal().filter(|proposal| is_approved && proposal.snapshot == self.head())
    }

    pub(crate) fn cleared_pull_request(&self, tip: CommitId) -> Option<(u64, CommitId)> {
        let proposal = self.current_proposal().filter(|it| it.standing == Standing::Ready && it.base == tip)?;
        Some((self.pull_request()?.link.number, proposal.head))
    }

    pub(crate) fn was_merged_by_the_forge(&self) -> bool {
        self.queued().is_some() && matches!(self.pull_request_step(), Some(Step::Conclude { .. }))
    }

    pub(crate) fn awaited_on_the_forge(&self) -> Option<&str> {
        match &self.current_proposal()?.standing {
            Standing::Checking(what) | Standing::Waiting(what) => Some(what),
            _ => None,
        }
    }

    /// None while a queued task waits for its forge.
    pub fn pull_request_step(&self) -> Option<Step> {
        match (self.proposal().map(|proposal| &proposal.standing), self.current_proposal()) {
            (Some(Standing::Pushed), _) => Some(Step::Adopt),
            (Some(&Standing::Merged { commit, head }), Some(_)) => Some(Step::Conclude { commit, head }),
            (Some(Standing::Checking(_) | Standing::Waiting(_)), Some(_)) => None,
            (Some(Standing::Ready), Some(_)) => Some(Step::Merge),
            _ => Some(Step::Propose),
        }
    }

    /// A review goes to the agent once, unless the agent changes nothing. A red check goes each time.
    pub(crate) fn objections(&self, scrutiny: &Scrutiny) -> Option<Objections> {
        let (answered, proposal) = (&self.forge.as_ref()?.answered, self.current_proposal()?);
        let stands = |review: &&Review| answered.get(&review.id.to_string()).is_none_or(|on| *on == proposal.snapshot);
        let reviews: Vec<&Review> = scrutiny.objections.iter().filter(stands).collect();
        let red = others(&scrutiny.checks, CheckState::Failed);
        let has_a_new_review = reviews.iter().any(|review| !answered.contains_key(&review.id.to_string()));
        if (red.is_empty() && reviews.is_empty()) || (proposal.overruled && !has_a_new_review) {
            return None;
        }
        let brief = (!red.is_empty()).then(|| format!("the forge's checks failed: {}", names(&red)));
        let brief =
            brief.into_iter().chain(reviews.iter().map(|review| format!("{} asks for changes", review.by.name)));
        let asked = reviews.iter().map(|review| format!("{} asks for changes:\n{}", review.by.name, review.text));
        let failed = red.iter().map(|check| format!("The check `{}` failed. {}", check.name, check.detail));
        Some(Objections {
            reviews: reviews.iter().map(|review| review.id).collect(),
            brief: brief.collect::<Vec<_>>().join("; "),
            in_full: text::clip(&asked.chain(failed).collect::<Vec<_>>().join("\n\n"), MAX_OBJECTION_BYTES).into(),
        })
    }
}

/// Those of `queue`, in its order, that the hub can test and take further now.
///
/// A pull request that waits for people lets others pass. One that was pushed again in order to merge keeps its place
/// while its checks run, or each merge behind it would make it start over.
pub fn due<'a>(queue: impl IntoIterator<Item = &'a Arc<Task>>, now: Timestamp) -> Vec<&'a Arc<Task>> {
    let keeps_its_place = |proposal: &Proposal| {
        proposal.refreshes > 0
            && matches!(proposal.standing, Standing::Checking(_))
            && now.since(proposal.since) < PATIENCE
    };
    let queue: Vec<_> = queue.into_iter().collect();
    let is_kept = queue.iter().any(|task| task.current_proposal().is_some_and(keeps_its_place));
    let is_published = |task: &Task| task.current_proposal().is_some_and(|it| it.standing != Standing::Unpublished);
    queue.into_iter().filter(|task| task.pull_request_step().is_some() && !(is_kept && is_published(task))).collect()
}
