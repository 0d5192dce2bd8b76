//! A script of which only the status is known: its id on the first line, its output, and the status on the last.

use metacore_contracts::text::tail;
use metacore_core::judge::{Case, Kind, Report, Status};

/// A runner sums up at the end.
const DETAIL_BYTES: usize = 700;

pub fn parse(text: &str) -> Result<Report, String> {
    let cut_short = || "it does not end with an exit status".to_owned();
    let (start, status) = text.trim_end().rsplit_once('\n').ok_or_else(cut_short)?;
    let (id, output) = start.split_once('\n').unwrap_or((start, ""));
    let code: u8 = status.parse().map_err(|_| cut_short())?;
    let case = Case {
        kind: Kind::Script,
        message: format!("it exited with status {code}\n{}", tail(output.trim(), DETAIL_BYTES)),
        ..Case::new(id, id, if code == 0 { Status::Passed } else { Status::Failed })
    };
    Ok(Report { cases: vec![case], flaw: None })
}
