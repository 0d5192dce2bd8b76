//! What a task waits for the hub to do. Effects follow from state, so recovery is only asking again.

use metacore_contracts::DispatchId;
use metacore_contracts::evidence::gate;
use metacore_contracts::messages::Handoff;
use metacore_contracts::{CommitId, settings::EXTERNAL};

use crate::dispatch::{Dispatch, Seat, Stage};
use crate::map::{BLOCKED, Node, REROUTE, REVIEW};
use crate::task::{OWN_BRANCHES, Phase};
use crate::{HoldKind, Refusal, Rulebook, State, Task};

/// Each is safe to repeat. The merge queue is not here: it works on a whole lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Want {
    /// Wait for the `after` tasks to end.
    Dependencies,
    /// Take the target's tip as the base, and measure it.
    Start,
    /// Snapshot this dispatch's workspace, and give the workspace back.
    SaveWork(DispatchId),
    /// Move the work onto the target's tip.
    Carry,
    /// Run the pending dispatch's worker.
    Turn,
    /// Stop a remote worker's turn that is no longer wanted.
    Recall,
    /// Watch the clock for a dispatch that something outside has.
    Watch,
    /// Run the node's gates.
    Land,
    /// Run the merge gates.
    Measure,
    /// Get a verdict.
    Review,
    /// Offer the snapshot as a branch.
    Offer,
    /// Remove the branch that the hub named, now that its work has merged.
    Withdraw,
    /// Wait until the user's files are out of the way.
    WatchCheckout,
}

/// The name under which a node's `files` is reported.
pub const FILES_GATE: &str = "files";

/// What to measure on a dispatch's work.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Checks {
    /// Only these paths may differ from this commit.
    pub files: Option<(CommitId, Vec<String>)>,
    pub gates: Vec<String>,
}

impl Checks {
    pub fn is_empty(&self) -> bool {
        self.files.is_none() && self.gates.is_empty()
    }
}

impl Task {
    pub fn want(&self) -> Option<Want> {
        if let Some(unsaved) = self.unsaved.filter(|unsaved| !unsaved.stuck)
            && self.pending().is_none_or(|pending| pending.id != unsaved.dispatch)
        {
            return Some(Want::SaveWork(unsaved.dispatch));
        }
        if self.has_abandoned_a_turn() {
            return Some(Want::Recall);
        }
        if self.state() == State::Merged {
            return self.offered().filter(|branch| branch.starts_with(OWN_BRANCHES)).map(|_| Want::Withdraw);
        } else if self.state().is_at_rest() {
            let unmerged = self.snapshot.filter(|snapshot| !snapshot.empty);
            return if unmerged.is_some_and(|work| self.offer.as_ref().is_none_or(|offer| offer.commit != work.commit)) {
                Some(Want::Offer)
            } else {
                self.hold.as_ref().filter(|hold| hold.kind == HoldKind::Checkout).map(|_| Want::WatchCheckout)
            };
        }
        match &self.phase {
            Phase::Blocked => Some(Want::Dependencies),
            Phase::Starting => Some(Want::Start),
            Phase::Working(_) | Phase::Measuring if self.behind => Some(Want::Carry),
            Phase::Working(dispatch) => Some(match dispatch.stage {
                Stage::Pending if dispatch.worker == EXTERNAL => Want::Watch,
                Stage::Pending => Want::Turn,
                Stage::Landing | Stage::Landed(_) => Want::Land,
            }),
            Phase::Measuring => Some(Want::Measure),
            Phase::Reviewing => Some(Want::Review),
            Phase::Idle | Phase::Queued(_) | Phase::Merged(_) | Phase::Failed(_) | Phase::Cancelled(_) => None,
        }
    }

    /// Ended or held, with its processes gone and its work saved and offered.
    pub fn is_settled(&self) -> bool {
        self.state().is_at_rest() && matches!(self.want(), None | Some(Want::WatchCheckout))
    }

    /// What a landing judges: the node's own `files`, and its gates unless the agent is not moving on.
    pub fn landing_checks(&self, dispatch: &Dispatch, rulebook: &Rulebook) -> Result<Checks, Refusal> {
        let mut checks = self.own_checks(dispatch, rulebook)?;
        let untouched = dispatch.found.map_or(self.snapshot.is_none_or(|work| work.empty), |f| f.commit == self.head());
        checks.files.take_if(|_| untouched);
        let edge = dispatch.node(rulebook)?.and_then(|node| match &dispatch.handoff {
            None => node.follow(None),
            Some(handoff) => node.follow(handoff.as_ref().ok()?.decision()),
        });
        match edge {
            None => checks.gates.clear(),
            // A retry or a reroute can bring markers to a node that cannot write, and no merge gate looks for them.
            Some(REVIEW) if !self.conflicts.is_empty() && !dispatch.seat.writes() => {
                checks.gates.push(gate::CONFLICT_MARKERS.to_owned());
            }
            Some(_) => {}
        }
        Ok(checks)
    }

    /// What `metacore gate` runs: the merge gates too, where the node leads to review.
    pub fn turn_checks(&self, dispatch: &Dispatch, rulebook: &Rulebook) -> Result<Checks, Refusal> {
        let mut checks = self.own_checks(dispatch, rulebook)?;
        if dispatch.node(rulebook)?.is_some_and(Node::leads_to_review) {
            // No agent can mend the lack of a test command.
            let can_run = |name: &String| name != gate::TESTS || rulebook.rules.tests().is_some();
            let own = checks.gates.clone();
            checks
                .gates
                .extend(rulebook.merge_gates(&self.spec).into_iter().filter(|g| can_run(g) && !own.contains(g)));
        }
        Ok(checks)
    }

    /// The gates that must be able to run on the base before an agent is paid.
    pub fn base_checks(&self, rulebook: &Rulebook) -> Result<Vec<String>, Refusal> {
        let mut gates = rulebook.merge_gates(&self.spec);
        gates.extend(rulebook.map(self.map())?.nodes.values().flat_map(|node| self.gates_of(node)));
        // Of the gates that share its command, `tests` is the one to name when that cannot run.
        gates.sort_by_key(|name| (name != gate::TESTS, name.clone()));
        gates.dedup();
        Ok(gates)
    }

    fn gates_of(&self, node: &Node) -> impl Iterator<Item = String> {
        let waived = |name: &str| self.spec.without_tests && [gate::TESTS, gate::TEST_INTEGRITY].contains(&name);
        node.gates.iter().filter(move |name| !waived(name)).cloned()
    }

    fn own_checks(&self, dispatch: &Dispatch, rulebook: &Rulebook) -> Result<Checks, Refusal> {
        let found = dispatch.found.map_or(self.base, |found| found.commit);
        let Some(node) = dispatch.node(rulebook)? else {
            return Ok(Checks { files: Some((found, Vec::new())), gates: Vec::new() });
        };
        let mut gates: Vec<String> = self.gates_of(node).collect();
        if !self.conflicts.is_empty() && node.writes() {
            gates.push(gate::CONFLICT_MARKERS.to_owned());
        }
        // Whoever is sent to resolve a conflict must be able to reach it.
        let conflicts = self.conflicts.iter().filter(|_| node.writes());
        let files = node.files.as_ref().map(|files| (found, files.iter().chain(conflicts).cloned().collect()));
        Ok(Checks { files, gates })
    }
}

impl Seat {
    pub(crate) fn writes(&self) -> bool {
        matches!(self, Self::Node { writes: true, .. })
    }
}

impl Dispatch {
    /// Its node, or none for the router.
    pub fn node<'a>(&self, rulebook: &'a Rulebook) -> Result<Option<&'a Node>, Refusal> {
        let Seat::Node { map, node, .. } = &self.seat else { return Ok(None) };
        rulebook.node(map, node).map(Some)
    }

    /// The decisions with which it may end, and whether it must name one.
    pub fn decisions(&self, rulebook: &Rulebook) -> Result<(Vec<String>, bool), Refusal> {
        Ok(match self.node(rulebook)? {
            None => (vec![crate::map::DONE.to_owned(), BLOCKED.to_owned()], false),
            Some(node) => {
                let edges = node.edges().into_iter().map(|(decision, _)| decision);
                (edges.chain([BLOCKED, REROUTE]).map(str::to_owned).collect(), node.follow(None).is_none())
            }
        })
    }

    /// The agent has said that it cannot go on here, so no gate should keep it working.
    pub fn has_given_up(&self) -> bool {
        self.handoff.iter().flatten().any(gives_up)
    }
}

pub fn gives_up(handoff: &Handoff) -> bool {
    handoff.says(BLOCKED) || handoff.says(REROUTE)
}
