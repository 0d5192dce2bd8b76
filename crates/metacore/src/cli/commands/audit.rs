//! Verifying and exporting the log.

use std::io::{BufRead, BufReader};
use std::path::Path;

use metacore_engine::api::{AuditQuery, AuditReport};
use metacore_engine::{Error, Result};
use metacore_store::{Row, Verifier};

use crate::cli::client::{Client, decode};
use crate::cli::output::{self, Output, PLAIN, RED, Text};
use crate::cli::{Exit, here, render};

const MAX_PROBLEMS_SHOWN: usize = 10;

pub async fn verify(file: Option<&Path>, query: AuditQuery, out: Output) -> Result<Exit> {
    let report = match file {
        Some(file) => verify_export(file)?,
        None => Client::connect().await?.get(&["audit", "verify"])?.query(&query).send().await?,
    };
    out.print(&report, render::hub::audit)?;
    let mut text = Text::default();
    for problem in report.problems.iter().take(MAX_PROBLEMS_SHOWN) {
        text.put(RED.bold(), "error: ").line(PLAIN, problem);
    }
    text.eprint();
    Ok(if report.problems.is_empty() { Exit::Success } else { Exit::Failure })
}

fn verify_export(file: &Path) -> Result<AuditReport> {
    let mut verifier = Verifier::default();
    let mut check = |(number, line): (usize, std::io::Result<String>)| {
        let unreadable =
            |why: &dyn std::fmt::Display| format!("{}:{number}: not a row of an export: {why}", file.display());
        let line = line.map_err(|error| unreadable(&error))?;
        match line.trim_start_matches('\u{feff}').trim() {
            "" => Ok(()),
            json => {
                let row: Row = serde_json::from_str(json).map_err(|error| unreadable(&error))?;
                verifier.check(row.seq, &row.entry, &row.hash).map_err(|broken| broken.to_string())
            }
        }
    };
    let problems =
        Vec::from_iter((1..).zip(BufReader::new(here::open_file(file)?).lines()).try_for_each(&mut check).err());
    let head = verifier.head();
    if head.seq == 0 && problems.is_empty() {
        return Err(Error::invalid(format!("{} holds no entries", file.display()))
            .hint("write one with `metacore audit export`"));
    }
    Ok(AuditReport { entries: head.seq, head: head.hash.clone(), problems, ..AuditReport::default() })
}

pub async fn export(out: Output) -> Result<Exit> {
    let mut body = Client::connect().await?.get(&["audit", "export"])?.stream().await?;
    if out.json {
        let lines = body.whole().await?;
        let rows: Result<Vec<Row>> = lines.split_inclusive(|byte| *byte == b'\n').map(decode).collect();
        return out.print(&rows?, |_| Text::default());
    }
    while let Some(chunk) = body.chunk().await? {
        output::raw(chunk.as_ref());
    }
    Ok(Exit::Success)
}
