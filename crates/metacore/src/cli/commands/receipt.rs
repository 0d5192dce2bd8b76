//! Getting a receipt from the hub, and checking one without it.

use std::path::Path;

use metacore_contracts::document::Problem;
use metacore_contracts::evidence::GateResult;
use metacore_contracts::{TaskId, text};
use metacore_engine::receipt::{Envelope, PublicKey, Statement};
use metacore_engine::{Error, Result};

use crate::cli::args::records::Receipt;
use crate::cli::client::Client;
use crate::cli::output::{GREEN, Output, PLAIN, Text, YELLOW};
use crate::cli::{Exit, here};

pub async fn run(commit: Option<String>, command: Option<Receipt>, out: Output) -> Result<Exit> {
    match command {
        Some(Receipt::Verify { file, key, commit }) => verify(&file, &key, commit, out),
        Some(Receipt::Key) => {
            let key: PublicKey = Client::connect().await?.get(&["audit", "key"])?.send().await?;
            out.print(&key, |key| Text::of(&key.pem))
        }
        None => {
            let named = resolve(commit.unwrap_or_default());
            let receipt: Envelope = Client::connect().await?.get(&["receipts", &named])?.send().await?;
            Output { json: true }.print(&receipt, |_| Text::default())
        }
    }
}

/// Outside its repository, a commit has no names but its digits.
fn resolve(named: String) -> String {
    let commit = metacore_git::resolve(Path::new("."), &named).filter(|_| named.parse::<TaskId>().is_err());
    commit.map_or(named, |commit| commit.to_string())
}

fn verify(file: &Path, key: &Path, commit: Option<String>, out: Output) -> Result<Exit> {
    let (name, receipt) = (file.display().to_string(), here::read_file(file)?);
    let envelope: Envelope = serde_json::from_str(Problem::text(&name, &receipt)?.trim_start_matches('\u{feff}'))
        .map_err(|error| {
            Error::invalid(format!("{name} is not a receipt: {error}")).hint("`metacore receipt COMMIT` prints one")
        })?;
    let statement = envelope.open(&String::from_utf8_lossy(&here::read_file(key)?))?;
    if let Some(wanted) = commit.map(resolve).filter(|wanted| !statement.commit().is_named_by(wanted)) {
        let (signed, wanted) = (statement.commit(), text::clip(&wanted, 80));
        return Err(Error::invalid(format!("the receipt is for commit {signed}, not for `{wanted}`")));
    }
    out.print(&statement, render)
}

fn render(statement: &Statement) -> Text {
    let (said, mut text) = (&statement.predicate, Text::default());
    let gates = |gates: &[GateResult]| {
        text::list(gates.iter().map(|gate| format!("{} {}", gate.name, gate.outcome)), usize::MAX)
    };
    text.put(GREEN, "The receipt verifies")
        .line(PLAIN, format_args!(": {} on {}", statement.commit(), statement.subject[0].name));
    text.line(
        PLAIN,
        format_args!("  task      {} \"{}\", merged at {}", said.task.id, said.task.title, said.merged_at),
    );
    text.line(PLAIN, format_args!("  tree      {}", said.tree));
    text.line(PLAIN, format_args!("  patch     {}: {}", said.patch.commit.short(), gates(&said.patch.gates)));
    if let Some(tested) = &said.tested {
        text.line(PLAIN, format_args!("  tested    {}: {}", tested.commit.short(), gates(&tested.gates)));
    }
    if let Some(given) = &said.verdict {
        let (ruling, confidence) = (given.verdict.verdict, given.verdict.confidence);
        text.line(PLAIN, format_args!("  verdict   {ruling} at {confidence}, by {}", given.arbiter));
    }
    text.line(PLAIN, format_args!("  approver  the {}", said.approver));
    for waiver in &said.waivers {
        text.line(YELLOW, format_args!("  waived    {}: {}", waiver.gate, waiver.reason));
    }
    for turn in &said.prompts {
        text.line(PLAIN, format_args!("  prompt    {} {}, in {}", turn.agent, turn.version.short(), turn.dispatch));
    }
    text
}
