//! Labels, and what they say of the arbiters.

use std::io::Read;
use std::path::Path;

use metacore_contracts::document::Problem;
use metacore_contracts::{TaskId, text};
use metacore_core::calibration::{Report, Tally};
use metacore_engine::api::{Accepted, CalibrationQuery, CalibrationView, NewLabel};
use metacore_engine::{Error, Result};

use crate::cli::client::Client;
use crate::cli::output::{BOLD, CYAN, DIM, Output, PLAIN, Text, note};
use crate::cli::{Exit, here};

const MAX_CSV_BYTES: u64 = 1 << 30;
const BAR: usize = 30;

pub async fn label(task: TaskId, good: bool, out: Output) -> Result<Exit> {
    let task: Accepted = Client::connect().await?.act(task, "label")?.json(&NewLabel { good }).send().await?;
    out.print(&task, |task| Text::of(format_args!("{} is labelled {}.", task.id, if good { "good" } else { "bad" })))
}

pub async fn report(from: Option<&Path>, max_error: Option<f64>, out: Output) -> Result<Exit> {
    let query = CalibrationQuery { max_error };
    if let Some(file) = from {
        return out.print(&read_csv(file)?.report(query.check()?), describe);
    }
    let view: CalibrationView = Client::connect().await?.get(&["calibration"])?.query(&query).send().await?;
    out.print(&view, |view| {
        let mut text = Text::default();
        if view.groups.is_empty() {
            text.line(PLAIN, "No labels yet. They come from your decisions on held approvals, reverts, and: metacore label TASK good|bad");
        }
        for group in &view.groups {
            let version = group.judge.prompt_version.as_ref().map_or(String::new(), |version| format!(", prompt {}", version.short()));
            text.line(BOLD, format_args!("{}: {}{version}", group.repo, group.judge.arbiter)).append(&describe(&group.report)).line(PLAIN, "");
        }
        if !view.to_review.is_empty() {
            text.line(PLAIN, format_args!("A random sample of unattended merges waits for labels: {}", text::list(&view.to_review, 20)));
            text.line(CYAN, "For each: metacore diff TASK, then metacore label TASK good|bad");
        }
        text
    })
}

fn read_csv(file: &Path) -> Result<Tally> {
    let (name, mut bytes) = (file.display().to_string(), Vec::new());
    if here::open_file(file)?.take(MAX_CSV_BYTES).read_to_end(&mut bytes)? as u64 == MAX_CSV_BYTES {
        return Err(Error::invalid(format!("{name} is larger than 1 GiB")));
    }
    let imported = Tally::from_csv(Problem::text(&name, &bytes)?)
        .map_err(|bad| Error::invalid(format!("{name}:{}: {}", bad.line, bad.problem)))?;
    if imported.skipped > 0 {
        note(format_args!("{} with a blank value left out", text::count(imported.skipped as usize, "row")));
    }
    if imported.tally.count() == 0 {
        return Err(
            Error::invalid(format!("{name} holds no labels")).hint("write one row of `confidence,correct` for each")
        );
    }
    Ok(imported.tally)
}

fn describe(report: &Report) -> Text {
    let mut text = Text::default();
    let mut fact = |name: &str, value: Option<String>| {
        value.map(|value| _ = text.put(DIM, format_args!("  {name:<19}")).line(PLAIN, value))
    };
    fact("labels", Some(report.count.to_string()));
    fact("Brier score", report.brier.map(|score| format!("{score:.4}")));
    fact("calibration error", report.calibration_error.map(|error| format!("{error:.4}")));
    fact("Platt fit", report.platt.map(|fit| format!("slope {:.4}, intercept {:.4}", fit.slope, fit.intercept)));
    let uncertified = report
        .labels_needed
        .map(|needed| format!("none yet: it needs at least {} more", text::count(needed as usize, "good label")));
    fact("certified from", report.certified_threshold.map(|threshold| threshold.to_string()).or(uncertified));
    if !report.bins.is_empty() {
        text.line(DIM, format_args!("\n  confidence  {:<BAR$}  right  labels", "how often right; | is perfect"));
    }
    for bin in &report.bins {
        let cell = |share: f64| (share * BAR as f64).round() as usize;
        let mark = |n| {
            if n + 1 == cell(bin.confidence).max(1) {
                '|'
            } else if n < cell(bin.accuracy) {
                '█'
            } else {
                '·'
            }
        };
        let bar: String = (0..BAR).map(mark).collect();
        text.line(
            PLAIN,
            format_args!(
                "  {:.1} to {:.1}  {bar}  {:>4.0}%  {:>6}",
                bin.low,
                bin.high,
                bin.accuracy * 100.0,
                bin.count
            ),
        );
    }
    text
}
