//! Finding the work and the handoff in what a remote agent returned.

use metacore_contracts::messages::{Handoff, MAX_MESSAGE_BYTES};
use serde::Deserialize;
use serde_json::Value;

use crate::Failure;
use crate::handoff::last_object;

/// How much of an agent's prose stands in for a summary.
const MAX_SUMMARY_BYTES: usize = 4 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Work {
    /// Against the commit that its author names, or else the base that it was given.
    Diff {
        text: String,
        base: Option<String>,
    },
    Commit(String),
}

/// How a remote turn ended. All of it is a claim.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Delivery {
    /// With none, the work stays as it was.
    pub work: Option<Work>,
    pub handoff: Handoff,
    /// The map and the node that a router chose.
    pub route: Option<(String, String)>,
    /// The worker waits for an answer to the handoff's summary.
    pub asks: bool,
}

#[derive(Default, PartialEq, Deserialize)]
struct Fields {
    decision: Option<String>,
    summary: Option<String>,
    situation: Option<String>,
    misfit: Option<String>,
    map: Option<String>,
    node: Option<String>,
    #[serde(alias = "patch")]
    diff: Option<String>,
    commit: Option<String>,
    base: Option<String>,
}

impl Delivery {
    pub(super) fn question(question: &str) -> Self {
        let summary = Some(metacore_contracts::text::clip(question.trim(), MAX_SUMMARY_BYTES).into());
        Self {
            handoff: Handoff { decision: Some("blocked".into()), summary, ..Handoff::default() },
            asks: true,
            ..Self::default()
        }
    }
}

/// Reads what an agent returned, piece by piece. A later piece wins over an earlier one.
#[derive(Default)]
pub(super) struct Reading {
    delivery: Delivery,
    prose: String,
}

impl Reading {
    pub fn diff(&mut self, text: String, base: Option<String>) {
        self.delivery.work = Some(Work::Diff { text, base });
    }

    /// An object with none of the known keys is the agent's own business, such as a tool's result.
    pub fn data(&mut self, data: &Value) -> Result<(), Failure> {
        if data.is_object() {
            let unreadable = |error| Failure::crash(format!("the data that it returned cannot be read: {error}"));
            self.fields(Fields::deserialize(data).map_err(unreadable)?);
        }
        Ok(())
    }

    /// A bare diff, or words that may hold a fenced diff and end with a JSON object.
    pub fn text(&mut self, text: &str) {
        let text = text.trim_start_matches('\u{feff}');
        let (words, diff) = if is_diff(text) { split_bare(text) } else { split_fenced(text) };
        if let Some(diff) = diff {
            self.diff(diff, None);
        }
        self.words(&words);
    }

    pub fn words(&mut self, words: &str) {
        // Words that are one object may hold a diff, and so be longer than any handoff.
        match serde_json::from_str(words).ok().or_else(|| last_object(words)) {
            Some(fields) => self.fields(fields),
            None if words.trim().is_empty() => {}
            None => self.prose = words.trim().to_owned(),
        }
    }

    fn fields(&mut self, Fields { decision, summary, situation, misfit, map, node, diff, commit, base }: Fields) {
        let (handoff, delivery) = (Handoff { decision, summary, situation, misfit }, &mut self.delivery);
        if handoff != Handoff::default() {
            delivery.handoff = handoff;
        }
        delivery.route = map.zip(node).or(delivery.route.take());
        // An agent that returns a diff may also mention a commit that exists only in its own clone.
        let commit = commit.filter(|id| !id.is_empty() && !matches!(delivery.work, Some(Work::Diff { .. })));
        let work = diff.map(|text| Work::Diff { text, base }).or(commit.map(Work::Commit));
        delivery.work = work.or(delivery.work.take());
    }

    pub fn finish(self) -> Result<Delivery, Failure> {
        let Self { mut delivery, prose } = self;
        delivery.work.take_if(|work| matches!(work, Work::Diff { text, .. } if text.trim().is_empty()));
        if matches!(&delivery.work, Some(Work::Diff { text, .. }) if text.len() > MAX_MESSAGE_BYTES) {
            return Err(Failure::crash(format!("its diff is larger than {} MiB", MAX_MESSAGE_BYTES >> 20)));
        }
        if delivery.handoff.summary.is_none() && !prose.is_empty() {
            delivery.handoff.summary = Some(metacore_contracts::text::clip(&prose, MAX_SUMMARY_BYTES).into());
        }
        Ok(delivery)
    }
}

pub(super) fn is_diff(text: &str) -> bool {
    let mut lines = text.trim_start().lines();
    let (first, second) = (lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
    first.starts_with("diff --git ") || (first.starts_with("--- ") && second.starts_with("+++ "))
}

/// No line of a diff starts with a brace, so one that does starts the handoff.
fn split_bare(text: &str) -> (String, Option<String>) {
    let (diff, words) = text.split_at(text.find("\n{").map_or(text.len(), |at| at + 1));
    (words.to_owned(), Some(diff.to_owned()))
}

/// The words outside fenced diffs, and those diffs as one. No line of a diff starts with a backtick.
fn split_fenced(text: &str) -> (String, Option<String>) {
    let (mut words, mut diff, mut block) = (String::new(), None::<String>, None::<String>);
    for line in text.split_inclusive('\n') {
        match (line.starts_with("```"), &mut block) {
            (true, None) => block = Some(String::new()),
            (true, Some(inside)) if is_diff(inside) => diff.get_or_insert_default().extend(block.take()),
            (true, Some(_)) => words.extend(block.take()),
            (false, Some(inside)) => inside.push_str(line),
            (false, None) => words.push_str(line),
        }
    }
    // A diff whose fence never closes was cut short, and is no work.
    words.extend(block.filter(|inside| !is_diff(inside)));
    (words, diff)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const DIFF: &str = "diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1,2 +1,2 @@\n ```\n-{}\n+{\"decision\": \"pass\"}\n";

    fn read(text: &str) -> Delivery {
        let mut reading = Reading::default();
        reading.text(text);
        reading.finish().unwrap()
    }

    #[test]
    fn a_diff_and_a_handoff_are_found_however_they_are_wrapped() {
        for text in [
            format!("{DIFF}{{\"decision\": \"fail\"}}"),
            format!("Here it is.\n\n```diff\n{DIFF}```\n\n```json\n{{\"decision\": \"fail\"}}\n```"),
            format!(
                "\u{feff}{{\"decision\": \"fail\", \"commit\": \"1234567\"}}\n{}",
                super::super::brief::fenced(DIFF)
            ),
            json!({"diff": DIFF, "decision": "fail", "tests": 3}).to_string(),
        ] {
            let delivery = read(&text);
            assert_eq!(delivery.work, Some(Work::Diff { text: DIFF.into(), base: None }), "{text}");
            assert_eq!(delivery.handoff.decision(), Some("fail"), "{text}");
        }
    }

    #[test]
    fn json_inside_a_diff_is_no_handoff() {
        assert_eq!(read(DIFF).handoff, Handoff::default());
        assert_eq!(read(&format!("Done.\n```\n{DIFF}```")).handoff.summary.as_deref(), Some("Done."));
    }

    #[test]
    fn a_diff_that_was_cut_short_or_is_empty_is_no_work() {
        assert_eq!(read(&format!("```diff\n{DIFF}")).work, None);
        assert_eq!(read(r#"{"diff": ""}"#).work, None);
        assert_eq!(read(r#"Pushed. {"commit": "1234567"}"#).work, Some(Work::Commit("1234567".into())));
    }
}
