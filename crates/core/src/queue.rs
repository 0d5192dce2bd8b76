//! Planning the merge queue: what to test next, and whom to blame.
//!
//! The queue is first in, first out. A batch is always the head of the queue, so an entry is tested alone, and can
//! be blamed, only once everything ahead of it has merged or left. What the planner knows is not logged: after a
//! restart it finds it out again.

use metacore_contracts::evidence::{GateResult, Outcome};
use metacore_contracts::{CommitId, text};

use crate::command::Attempt;
use crate::task::Queued;
use crate::{Digest, Task, policy};

const MAX_BATCH: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ticket {
    pub attempt: Attempt,
    /// Its permissions would hide another entry's failure.
    pub alone: bool,
    /// Only entries that run their gates with the same toolchain can share a run.
    pub toolchain: Option<Digest>,
}

impl From<&Task> for Ticket {
    fn from(task: &Task) -> Self {
        let spec = &task.spec;
        let waives = task.waivers.iter().any(|waiver| waiver.gate != metacore_contracts::evidence::gate::SCOPE);
        let alone = waives || spec.without_tests || !spec.changes_tests.is_empty();
        Self { attempt: task.into(), alone, toolchain: spec.toolchain.clone() }
    }
}

#[derive(Debug, Default)]
pub struct Planner {
    /// The tip on which the rest is known.
    tip: Option<CommitId>,
    /// The head of the queue, known to be red together.
    suspects: Vec<Ticket>,
    /// The batch that is being tested ahead of time.
    speculated: Vec<Ticket>,
    /// Entries that are red only as the target is. They wait for it to move, and let a fix pass them.
    parked: Vec<Ticket>,
}

impl Planner {
    /// The batch to test on `tip`, from `queue` in its order. It is empty when there is nothing to do.
    pub fn next(&mut self, tip: CommitId, queue: &[Ticket]) -> Vec<Ticket> {
        if self.tip != Some(tip) {
            *self = Self { tip: Some(tip), ..Self::default() };
        }
        let queue = self.unparked(queue);
        let speculated = std::mem::take(&mut self.speculated);
        if !queue.starts_with(&self.suspects) {
            self.suspects.clear();
        }
        match self.suspects.len() {
            0 if !speculated.is_empty() && queue.starts_with(&speculated) => speculated,
            0 => longest_batch(&queue),
            suspects => self.suspects[..suspects.div_ceil(2)].to_vec(),
        }
    }

    /// The batch to test on top of `batch` while that is being tested, unless a failure is being hunted.
    pub fn speculate(&mut self, batch: &[Ticket], queue: &[Ticket]) -> Option<Vec<Ticket>> {
        let queue = self.unparked(queue);
        let is_calm = self.suspects.is_empty() && self.parked.is_empty() && !batch.iter().any(|entry| entry.alone);
        self.speculated = longest_batch(queue.strip_prefix(batch).filter(|_| is_calm)?);
        Some(self.speculated.clone()).filter(|following| !following.is_empty())
    }

    /// `batch` is out of the queue, and the target is at `tip`.
    pub fn merged(&mut self, batch: &[Ticket], tip: CommitId) {
        self.suspects.retain(|suspect| !batch.contains(suspect));
        self.parked.clear();
        self.tip = Some(tip);
    }

    pub fn red(&mut self, batch: &[Ticket]) {
        self.suspects = batch.to_vec();
        self.speculated.clear();
    }

    pub fn park(&mut self, entry: Ticket) {
        self.parked.push(entry);
    }

    pub fn tip(&self) -> Option<CommitId> {
        self.tip
    }

    pub fn is_bisecting(&self) -> bool {
        !self.suspects.is_empty()
    }

    fn unparked(&self, queue: &[Ticket]) -> Vec<Ticket> {
        queue.iter().filter(|entry| !self.parked.contains(entry)).cloned().collect()
    }
}

fn longest_batch(queue: &[Ticket]) -> Vec<Ticket> {
    let Some(first) = queue.first() else { return Vec::new() };
    let joins = |entry: &&Ticket| !first.alone && !entry.alone && entry.toolchain == first.toolchain;
    [first].into_iter().chain(queue[1..].iter().take_while(joins)).take(MAX_BATCH).cloned().collect()
}

/// Why the target, and not the entry, is to blame for `red`: everything in it fails `on_tip` as well.
pub fn target_is_red(red: &[GateResult], on_tip: &[GateResult]) -> Option<String> {
    let shared = |result: &GateResult| {
        let same = |tip: &&GateResult| tip.name == result.name && tip.outcome == Outcome::Fail;
        let fails_there = on_tip.iter().find(same).is_some_and(|tip| result.subjects().is_subset(&tip.subjects()));
        result.outcome == Outcome::Fail && !policy::lacks_a_command(result) && fails_there
    };
    (!red.is_empty() && red.iter().all(shared)).then(|| policy::describe(red))
}

/// The message of the one commit that merges `task`. `hub` tells this hub's trailers from another's.
pub fn commit_message(task: &Task, queued: &Queued, hub: &str) -> String {
    const MAX_BODY_BYTES: usize = 4000;
    let request = crate::front_matter::split(&task.spec.prompt).1.trim();
    let rest = if request.trim_start_matches(['#', ' ']) == task.title() { "" } else { request };
    let rest = rest.split_once('\n').filter(|(first, _)| first.trim().ends_with(&task.title())).map_or(rest, |s| s.1);
    // Indented, so that no line of a request can pose as a trailer, a comment or the start of a patch.
    let body = text::clip(rest.trim_matches(['\r', '\n']), MAX_BODY_BYTES);
    let body: String =
        text::printable(&body).lines().map(|line| format!("  {line}").trim_end().to_owned() + "\n").collect();
    let (title, gap, approval) = (task.title(), if body.is_empty() { "" } else { "\n" }, &queued.approval);
    // The title cannot be indented, and a search of the log for a trailer reads it too.
    let poses = ["metacore-", "---"].iter().any(|start| title.to_lowercase().starts_with(start));
    let title = if poses { format!("\"{title}\"") } else { title };
    let trailers = format!(
        "{TASK_TRAILER}: {}\n{AUDIT_TRAILER}: {}:{}\n{HUB_TRAILER}: {hub}",
        task.id, approval.seq, approval.hash
    );
    format!("{title}\n\n{body}{gap}{trailers}\n")
}

pub const TASK_TRAILER: &str = "Metacore-Task";
pub const AUDIT_TRAILER: &str = "Metacore-Audit";
pub const HUB_TRAILER: &str = "Metacore-Hub";
