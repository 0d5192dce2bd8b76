//! What a task's agents and gates have printed.

use std::io::{Read, Seek, SeekFrom};

use metacore_contracts::TaskId;
use metacore_core::{Action, Caller};

use crate::api::{Line, LineKind, LogPage, LogQuery};
use crate::{Engine, Result, blocking};

const PAGE_BYTES: u64 = 256 << 10;

impl Engine {
    /// An arbiter may not read transcripts: the author's story must not sway it.
    pub async fn logs(&self, caller: Caller, id: TaskId, query: LogQuery) -> Result<LogPage> {
        let settled = self.task_for(caller, Action::Drive, id)?.is_settled();
        let engine = self.clone();
        let (lines, cursor) = blocking(move || match engine.store.shared() {
            Some(store) => engine.shipped_output(store, id, query),
            None => engine.read_output(id, query),
        })
        .await?;
        Ok(LogPage { lines, cursor, settled })
    }

    /// A page of what this node's disk has.
    pub(crate) fn read_output(&self, id: TaskId, query: LogQuery) -> Result<(Vec<Line>, u64)> {
        let read = if query.gates {
            read_text(&self.home.gate_log(id), query.cursor)
        } else {
            metacore_workers::read_transcript(&self.home.transcript(id), query.cursor)
        };
        match read {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok((Vec::new(), query.cursor)),
            read => Ok(read?),
        }
    }

    /// The cursor at which the task's transcript ends now.
    pub async fn transcript_end(&self, caller: Caller, id: TaskId) -> Result<u64> {
        self.task_for(caller, Action::Drive, id)?;
        let engine = self.clone();
        blocking(move || match engine.store.shared() {
            Some(store) => Result::<_>::Ok(store.last_page(crate::nodes::output(id, false))?),
            None => Ok(metacore_workers::transcript_end(&engine.home.transcript(id))?),
        })
        .await
    }
}

/// A page of a plain text file, as one line of output.
fn read_text(path: &std::path::Path, cursor: u64) -> std::io::Result<(Vec<Line>, u64)> {
    let (mut file, mut bytes) = (std::fs::File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(cursor))?;
    file.take(PAGE_BYTES).read_to_end(&mut bytes)?;
    bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n').map_or(bytes.len(), |last| last + 1));
    let line = (!bytes.is_empty()).then(|| Line::now(LineKind::Output, String::from_utf8_lossy(&bytes)));
    Ok((line.into_iter().collect(), cursor + bytes.len() as u64))
}
