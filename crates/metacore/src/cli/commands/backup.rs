//! Backing a hub up, and restoring it.

use std::path::Path;

use metacore_contracts::text;
use metacore_engine::api::{BackupReport, RestoreReport};
use metacore_engine::{Backup, Result};

use crate::cli::client::Client;
use crate::cli::output::{Output, PLAIN, Text, YELLOW};
use crate::cli::{Exit, daemon};

pub async fn backup(file: &Path, out: Output) -> Result<Exit> {
    let backup = Backup::begin(&daemon::own_home("back the hub up")?, file)?;
    let work = match backup.workspaces() {
        [] => Vec::new(),
        in_use => Client::connect().await?.post(&["snapshots"])?.json(&in_use).send().await?,
    };
    out.print(&backup.finish(work)?, |BackupReport { bytes, entries, unsaved, .. }| {
        let mut text = Text::of(format_args!(
            "Wrote {} ({:.1} MB). It holds the hub's secret, so keep it private.",
            file.display(),
            *bytes as f64 / 1e6
        ));
        if entries.is_none() {
            text.line(YELLOW, "It has no database. A hub on PostgreSQL needs `pg_dump` too, after this.");
        }
        if !unsaved.is_empty() {
            text.line(
                YELLOW,
                format_args!(
                    "It lacks the files of these turns, which a restore takes again: {}",
                    text::list(unsaved, 20)
                ),
            );
        }
        text
    })
}

pub async fn restore(file: &Path, replace: bool, out: Output) -> Result<Exit> {
    let home = daemon::own_home("restore the hub")?.create()?;
    out.print(&home.restore(&home.lock()?, file, replace).await?, render)
}

fn render(report: &RestoreReport) -> Text {
    let mut text = Text::of(format_args!("Restored the hub as it was at {}.", report.taken));
    let mut warn = |applies: bool, words: String| _ = applies.then(|| text.line(YELLOW, words));
    warn(
        report.entries.is_none(),
        "The backup has no database, and PostgreSQL holds no hub. Run `pg_restore`, then this again with --replace."
            .into(),
    );
    warn(
        !report.lost.is_empty(),
        format!(
            "The hub had gone on since, and has forgotten it: {}. `metacore audit verify` now fails unless given --allow-lost. Tokens revoked since are good again.",
            text::list(&report.lost, 3)
        ),
    );
    let merged = text::list(&report.merged_since, 20);
    warn(!merged.is_empty(), format!("Cancelled, since they have merged after the backup: {merged}."));
    warn(report.queue_paused, "The merge queue is paused, in case a task was cancelled since. See `metacore list`, then: metacore queue resume".into());
    report.unchecked.iter().for_each(|target| warn(true, format!("Not checked against {target}")));
    if let Some(folder) = &report.set_aside {
        text.line(PLAIN, format_args!("What was there before is in {}.", folder.display()));
    }
    if let Some(file) = &report.other_config {
        text.line(PLAIN, format_args!("config.toml was kept. The backup's differs, and is {}.", file.display()));
    }
    text
}
