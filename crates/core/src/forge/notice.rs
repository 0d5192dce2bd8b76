//! What is still to be said on a task's forge, and in which words.

use metacore_contracts::evidence::{GateResult, Outcome};
use metacore_contracts::forge::{Status, Thread};
use metacore_contracts::messages::Role;
use metacore_contracts::{CommitId, text};
use serde::{Deserialize, Serialize};

use super::markdown::{block, code};
use super::order::needs_the_operator;
use super::pull::STATUS_PREFIX;
use crate::hold::Exit;
use crate::task::Phase;
use crate::{Hold, HoldKind, State, Task, ticket};

/// GitHub's limit for a status's description is 140 characters.
const MAX_DESCRIPTION_BYTES: usize = 135;
const MAX_GATES_SHOWN: usize = 50;
const MAX_HIDDEN_SHOWN: usize = 10;

/// Each is said once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    Started,
    /// The hold of this attempt.
    Held(u32),
    /// The answer to this comment.
    Reply(u64),
    Ended,
}

impl Notice {
    /// Tells it from the task's other notices.
    pub fn key(self) -> String {
        match self {
            Self::Started => "started".into(),
            Self::Held(attempt) => format!("held-{attempt}"),
            Self::Reply(to) => format!("reply-{to}"),
            Self::Ended => "ended".into(),
        }
    }
}

/// A comment that is due.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Untold {
    pub notice: Notice,
    pub thread: Thread,
    pub text: String,
}

impl Task {
    /// The next thing to say. It follows from the task as it is now, so a hold that is over is not reported late.
    pub fn untold(&self) -> Option<Untold> {
        let forge = self.forge.as_ref().filter(|_| self.has_forge_business())?;
        let (thread, told) = (self.threads().next()?.0, &forge.told);
        let say = |notice, text| Some(Untold { notice, thread, text });
        if matches!(thread, Thread::Issue(_)) && !told.started && self.counts.dispatches > 0 {
            return say(Notice::Started, self.started());
        } else if let Some(reply) = forge.replies.first() {
            let text = format!("**Nothing was done.**\n\n{}", block(&reply.text));
            return Some(Untold { notice: Notice::Reply(reply.to), thread: reply.thread, text });
        }
        // Only a settled task can say on which branch its work is.
        match &self.hold {
            _ if !self.is_settled() => None,
            None => say(Notice::Ended, self.resolution()),
            Some(hold) if hold.kind == HoldKind::Checkout || self.hold_comment().is_some() => None,
            Some(hold) => say(Notice::Held(self.attempt), self.ruling_wanted(hold)),
        }
    }

    /// The comment that reported the hold that it is in.
    pub(crate) fn hold_comment(&self) -> Option<u64> {
        let (attempt, comment) = self.forge.as_ref()?.told.hold?;
        (self.hold.is_some() && attempt == self.attempt).then_some(comment)
    }

    /// The target contains the change, and no gate is known to be red on what was merged.
    pub fn resolves_its_issue(&self) -> bool {
        self.state() == State::Merged && self.red_gates().next().is_none()
    }

    fn started(&self) -> String {
        let (id, spec) = (self.id, &self.spec);
        let (branch, map, target) = (code(&spec.branch), code(self.map()), code(&spec.lane.target));
        let scope = text::list(self.scope.iter().map(|entry| code(entry)), 20);
        let mut parts = vec![format!(
            "**Work started** as task {id}, on the branch {branch} with the map {map}. It may change {scope}, and merges into {target}."
        )];
        let hidden: Vec<&str> = ticket::hidden(&spec.prompt).take(MAX_HIDDEN_SHOWN).collect();
        if !hidden.is_empty() {
            parts.extend(["The agent reads this too, which the issue's page hides:".into(), block(&hidden.join("\n"))]);
        }
        parts.push("Later edits to the issue do not reach the task. To stop it, comment `/metacore cancel`.".into());
        parts.join("\n\n")
    }

    fn ruling_wanted(&self, hold: &Hold) -> String {
        let mut parts = vec![format!("**Waiting for a ruling.** Task {} is held for `{}`:", self.id, hold.kind)];
        parts.extend([block(&hold.cause)].into_iter().chain(self.whereabouts()).chain(self.gate_table(&self.gates)));
        let (exits, is_operators) = (hold.kind.exits(), needs_the_operator(hold.kind));
        let approves = exits.contains(&Exit::Approve) && self.has_reached_review();
        let is_green = self.red_gates().next().is_none();
        let answers = [
            (approves && is_green, "- `/metacore approve` lets this work merge."),
            (!is_operators && exits.contains(&Exit::Retry), "- `/metacore retry` tries again."),
            (!is_operators, "- `/metacore rework INSTRUCTIONS` sends it back to the agent."),
            (true, "- `/metacore cancel` ends the task, and keeps its work."),
        ];
        let answers: Vec<&str> =
            answers.into_iter().filter_map(|(applies, answer)| applies.then_some(answer)).collect();
        parts.extend(["Someone with write access can answer in a comment:".into(), answers.join("\n")]);
        if is_operators || (approves && !is_green) {
            let first = self.hold_view(hold).next.into_iter().find(|next| !next.starts_with("metacore rework"));
            parts.extend(first.map(|next| format!("Only the hub's operator can run {}.", code(&next))));
        }
        parts.join("\n\n")
    }

    fn whereabouts(&self) -> Option<String> {
        let work = self.snapshot.filter(|work| !work.empty)?.commit.short();
        Some(match self.offered() {
            Some(branch) => format!("Its work, snapshot `{work}`, is on the branch {}.", code(branch)),
            None => format!("The hub keeps its work, snapshot `{work}`."),
        })
    }

    fn resolution(&self) -> String {
        let unmerged = |what: &str, reason: &str| {
            let news = format!("**{what}.** Task {} merged nothing:", self.id);
            [news, block(reason)].into_iter().chain(self.whereabouts()).collect::<Vec<_>>().join("\n\n")
        };
        match &self.phase {
            Phase::Merged(commit) => self.merged(*commit),
            Phase::Failed(reason) => unmerged("Failed", reason),
            Phase::Cancelled(reason) => unmerged("Cancelled", reason),
            _ => String::new(),
        }
    }

    fn merged(&self, commit: CommitId) -> String {
        let through = self.pull_request().map_or(String::new(), |pull| format!(", through {}", pull.link.url));
        let mut parts =
            vec![format!("**Merged.** Task {} is on {} as {commit}{through}.", self.id, code(&self.spec.lane.target))];
        if self.forge.as_ref().is_some_and(|forge| forge.merged_untested) {
            let outcome =
                if self.resolves_its_issue() { "It passed." } else { "**It did not pass**, so look at it now." };
            parts.push(format!(
                "The forge merged another tree than the hub had tested, so the hub tested that one. {outcome}"
            ));
        }
        parts.push(format!("{}: {}.", code(&self.title()), self.size_and_approval()));
        let said = |step: &crate::dispatch::Step| Some(format!("{}: {}", step.agent, step.summary.as_ref()?));
        let said: Vec<String> = self.path.iter().filter_map(said).collect();
        if !said.is_empty() {
            parts.extend([
                "What was done, in the agents' own words:".into(),
                block(&text::tail(&said.join("\n"), 4000)),
            ]);
        }
        parts.extend(self.gate_table(&self.gates));
        parts.join("\n\n")
    }

    fn size_and_approval(&self) -> String {
        let by = match (self.approver, &self.judgement) {
            (Some(Role::Arbiter), Some(given)) => {
                format!("the arbiter {} with confidence {}", code(&given.arbiter), given.verdict.confidence)
            }
            _ => "a person".into(),
        };
        format!("{}, approved by {by}", text::count(self.changed_lines as usize, "changed line"))
    }

    /// The pull request's text. It names the issue with no closing word: the hub closes it, once it has checked the merge.
    pub fn evidence(&self, tip: CommitId, on_tip: &[GateResult]) -> String {
        let issue = self.issue().map_or(String::new(), |issue| format!(", for #{}", issue.link.number));
        let (id, map, snapshot) = (self.id, code(self.map()), self.head().short());
        let mut parts = vec![
            format!("Task {id} of MetaCore Hub{issue}, with the map {map}: {}.", self.size_and_approval()),
            format!("The hub ran these gates itself, on snapshot `{snapshot}` and on top of {tip}."),
        ];
        parts.extend(self.gate_table(&self.gates_with(on_tip)));
        parts.push("It merges once this project's own checks and reviews allow. A red check, a review that asks for changes, or the comment `/metacore rework INSTRUCTIONS` sends the work back to the agent.".into());
        parts.join("\n\n")
    }

    pub fn statuses(&self, on_tip: &[GateResult]) -> Vec<Status> {
        let status = |result: &GateResult| Status {
            name: format!("{STATUS_PREFIX}{}", result.name),
            passed: self.accepts(result),
            description: text::clip(&self.describe(result), MAX_DESCRIPTION_BYTES).replace(text::is_unsafe, " "),
        };
        self.gates_with(on_tip).iter().map(status).collect()
    }

    fn gates_with(&self, newer: &[GateResult]) -> Vec<GateResult> {
        let older = self.gates.iter().filter(|result| !newer.iter().any(|new| new.name == result.name));
        older.chain(newer).cloned().collect()
    }

    fn is_waived(&self, result: &GateResult) -> bool {
        result.outcome == Outcome::Fail && self.accepts(result)
    }

    fn describe(&self, result: &GateResult) -> String {
        match self.waivers.iter().rfind(|waiver| waiver.gate == result.name).filter(|_| self.is_waived(result)) {
            Some(waiver) => format!("waived ({}): {}", waiver.reason, result.summary),
            None => result.summary.clone(),
        }
    }

    fn gate_table(&self, results: &[GateResult]) -> Option<String> {
        let row = |result: &GateResult| {
            let outcome = if self.is_waived(result) { "waived".into() } else { result.outcome.to_string() };
            format!("\n| {} | {outcome} | {} |", code(&result.name), code(&self.describe(result)))
        };
        let rows: String = results.iter().take(MAX_GATES_SHOWN).map(row).collect();
        (!rows.is_empty()).then(|| format!("| Gate | Outcome | Evidence |\n|---|---|---|{rows}"))
    }
}
