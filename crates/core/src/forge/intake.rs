//! An issue as a ticket: which text counts, and what that text may ask for.

use std::collections::BTreeSet;
use std::sync::LazyLock;
use std::time::Duration;

use metacore_contracts::document::Problem;
use metacore_contracts::forge::{Issue, Labelling};
use metacore_contracts::messages::NewTask;
use metacore_contracts::text;
use regex::Regex;

use super::markdown::block;
use crate::front_matter;
use crate::ticket::{self, Ticket};

/// A forge stamps a label's event and its issue in two steps, and to the second.
const SAME_MOMENT: Duration = Duration::from_secs(1);
const MAX_BLOCKERS: usize = 50;

#[derive(Debug, PartialEq, Eq)]
pub struct IssueTicket {
    pub ticket: Ticket,
    /// The issues that must be done first.
    pub blockers: BTreeSet<u64>,
}

impl IssueTicket {
    pub fn read(issue: &Issue) -> Result<Self, Problem> {
        let (name, body) = (format!("issue #{}", issue.thread.number()), text::normalise(&issue.body));
        // Read alone first, so that a fault is given with the line that it has on the forge.
        Ticket::read(&name, &body)?;
        let (header, rest) = front_matter::split(&body);
        let header = header.map_or(String::new(), |header| format!("{header}---\n"));
        let title = issue.title.replace(['\r', '\n'], " ");
        let ticket =
            Ticket::read(&name, format!("{header}# {}\n\n{}", title.trim(), rest.trim_matches('\n')).trim_end())?;
        Ok(Self { ticket, blockers: blockers(&name, issue, &body)? })
    }

    /// The task that it asks for, with whatever `given` sets in its place. The text chooses a scope and one of the
    /// target's maps, and nothing else. With no scope from either, a person must approve.
    pub fn request(self, given: NewTask) -> NewTask {
        let mut request = self.ticket.request(given);
        request.open_an_empty_scope();
        request
    }

    /// Whether a label is not enough for it to merge: a stranger has hidden text in it, which the labeller has not read.
    pub fn needs_a_person(&self, by_a_writer: bool) -> bool {
        !by_a_writer && ticket::hidden(&self.ticket.prompt).next().is_some()
    }
}

/// The issues of the same project after each `Blocked by:`. One of another project cannot be followed, and is refused.
fn blockers(name: &str, issue: &Issue, body: &str) -> Result<BTreeSet<u64>, Problem> {
    static OPENING: LazyLock<Regex> = LazyLock::new(|| {
        ticket::pattern(r"(?i)^[\s>#*_+-]*(?:[0-9]+[.)]\s*)?(?:\[[ x]?\]\s*)?[*_]*blocked[ -]by\b[*_:\s]*")
    });
    static REFERENCE: LazyLock<Regex> =
        LazyLock::new(|| ticket::pattern(r"(?<place>https?://[^\s()<>]+/issues/|[\w./-]*#)(?<number>[0-9]{1,15})\b"));
    let (mut found, mut fenced, mut in_list) = (BTreeSet::new(), false, false);
    for (line, written) in (1..).zip(body.lines()).filter(|(_, written)| !written.trim().is_empty()) {
        fenced ^= ["```", "~~~"].iter().any(|fence| written.trim_start().starts_with(fence));
        let opening = OPENING.find(written).filter(|_| !fenced);
        in_list = opening
            .map_or(in_list && written.trim_start().starts_with(['-', '*', '+']), |at| at.end() == written.len());
        for reference in REFERENCE.captures_iter(written).filter(|_| opening.is_some() || in_list) {
            let refuse = |message: String, hint| Err(Problem::new(name, Some(line), message, hint));
            let number = reference["number"].parse().unwrap_or_default();
            if &reference["place"] != "#" && !reference[0].eq_ignore_ascii_case(&issue.sibling(number)) {
                let message = format!("`{}` is in another project", text::clip(&reference[0], 200));
                return refuse(
                    message,
                    "name issues of this project as #N, and take the line out once the other is done",
                );
            } else if number == issue.thread.number() {
                return refuse("it is blocked by itself".into(), "take that number out");
            }
            found.insert(number);
            if found.len() > MAX_BLOCKERS {
                return refuse(format!("over {MAX_BLOCKERS} issues block it"), "name only the last ones");
            }
        }
    }
    Ok(found)
}

/// Why a label starts no task.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unvouched {
    #[error("the label was not added by someone with write access")]
    Labeller,
    #[error("the issue has changed since it was labelled, and its author has no write access")]
    Changed,
}

/// The issue as it was when it was labelled. `earlier` is the first copy that the hub has of it with the label.
///
/// Not every forge says what an update changed, so any update may be an edit. That matters unless only people with write
/// access can edit the issue.
pub fn as_labelled<'a>(
    labelling: &Labelling,
    [labeller_may_write, author_may_write]: [bool; 2],
    earlier: Option<&'a Issue>,
    now: &'a Issue,
) -> Result<&'a Issue, Unvouched> {
    let is_no_later = |copy: &&Issue| copy.updated.since(labelling.at) <= SAME_MOMENT;
    let earlier = earlier.filter(|copy| copy.updated >= labelling.at);
    match earlier.into_iter().chain([now]).find(is_no_later) {
        _ if !labeller_may_write => Err(Unvouched::Labeller),
        Some(pinned) => Ok(pinned),
        None if author_may_write => Ok(now),
        None => Err(Unvouched::Changed),
    }
}

/// The comment on a labelled issue that starts no task.
pub fn not_taken(why: &str) -> String {
    let again = "The label has been taken off. Someone with write access can add it again.";
    format!("**No work was started.**\n\n{}\n\n{again}", block(why))
}

/// The comment on a labelled issue whose `blockers` are open, and have no task.
pub fn blocked(blockers: &[u64]) -> String {
    let blockers = text::list(blockers.iter().map(|number| format!("#{number}")), MAX_BLOCKERS);
    format!("**Waiting** for {blockers}. Work starts once each is closed, or has been merged by a task of its own.")
}
