//! What belongs to the whole hub.

use std::time::Duration;

use metacore_contracts::text;
use metacore_engine::api::{AuditReport, DeadLetter, Diagnosis, QueueEntry, QueueView, Status};

use super::{indent, table};
use crate::cli::output::{BOLD, DIM, GREEN, PLAIN, RED, Text, YELLOW};

pub fn status(status: &Status) -> Text {
    let mut text = Text::default();
    text.put(GREEN, "Running")
        .line(PLAIN, format_args!(" at {} (pid {}, version {})", status.url, status.pid, status.version));
    text.line(PLAIN, format_args!("  home   {}", status.home.display()));
    text.line(PLAIN, format_args!("  log    {} entries", status.log_entries));
    text.line(PLAIN, format_args!("  today  ${:.2}, {} tokens", status.today_cost_usd, status.today_tokens));
    for (node, host) in &status.nodes {
        text.line(
            PLAIN,
            format_args!("  node   {node} on {host}{}", if status.node == Some(*node) { " (this one)" } else { "" }),
        );
    }
    if status.queue_paused {
        text.line(YELLOW, "  The merge queue is paused: metacore queue resume");
    }
    text
}

pub fn queue(queue: &QueueView) -> Text {
    let row = |entry: &QueueEntry| {
        [
            (PLAIN, entry.place.to_string()),
            (BOLD, entry.id.to_string()),
            (PLAIN, format!("{}:{}", entry.repo, entry.target)),
            (PLAIN, text::age(Duration::from_secs(entry.age_seconds))),
            (PLAIN, text::clip(&entry.title, 44).into_owned()),
            (DIM, entry.state.clone()),
        ]
    };
    let mut text = match queue.entries.as_slice() {
        [] => Text::of("The merge queue is empty."),
        entries => table(["PLACE", "TASK", "TARGET", "AGE", "TITLE", "WAITING FOR"], entries.iter().map(row).collect()),
    };
    if queue.paused {
        text.line(YELLOW, "It is paused: metacore queue resume");
    }
    text
}

pub fn letters(letters: &[DeadLetter]) -> Text {
    let mut text = if letters.is_empty() { Text::of("No input has been refused.") } else { Text::default() };
    for letter in letters {
        let from = letter.from.map_or("with no valid token".into(), |role| format!("from the {role}"));
        text.put(BOLD, &letter.id).line(DIM, format_args!("  {}  {} {from}", letter.at, letter.to));
        text.line(PLAIN, format_args!("  {}", text::clip(&letter.event.to_string(), 300)));
        letter.errors.iter().for_each(|error| _ = text.line(RED, format_args!("  {}", indent(error, 2))));
    }
    text
}

pub fn diagnoses(diagnoses: &[Diagnosis]) -> Text {
    let mut text = Text::default();
    for diagnosis in diagnoses {
        let (style, word) = if diagnosis.ok { (GREEN, "ok    ") } else { (RED, "fail  ") };
        text.put(style, word)
            .put(BOLD, &diagnosis.name)
            .line(PLAIN, format_args!(": {}", indent(&diagnosis.message, 6)));
    }
    text
}

pub fn audit(report: &AuditReport) -> Text {
    let mut text = Text::default();
    if report.problems.is_empty() {
        let counts = [(report.trailers, "merged commit"), (report.checkpoints, "signed checkpoint")];
        let witnesses = counts.iter().filter(|(count, _)| *count > 0).map(|(count, noun)| text::count(*count, noun));
        let witnesses: Vec<String> = witnesses.chain(report.replayed.then(|| "the stored state".to_owned())).collect();
        let agree =
            if witnesses.is_empty() { String::new() } else { format!(" It agrees with {}.", witnesses.join(", ")) };
        text.put(GREEN, "The log verifies");
        text.line(PLAIN, format_args!(": {} entries, head {}.{agree}", report.entries, &report.head[..16]));
    }
    report.lost.iter().for_each(|lost| _ = text.line(YELLOW, lost));
    report.unchecked.iter().for_each(|target| _ = text.line(YELLOW, format_args!("Not checked against {target}")));
    text
}
