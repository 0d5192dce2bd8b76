//! The tables by which tasks are listed and found. Writing them with each batch would double the pages of a commit,
//! so batches leave a note in the backlog, which is worked off now and then, and before anyone reads them.

use rusqlite::types::Type;
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use crate::{Batch, Heading};

const MAX_BACKLOG: i64 = 32;

#[derive(Serialize, Deserialize)]
struct Note {
    at_ms: u64,
    states: Vec<(u32, String)>,
    /// Each new task's repo and words.
    headings: Vec<(u32, String, String)>,
    history: Vec<(u32, u64)>,
}

pub(super) fn note(db: &Connection, batch: &Batch) -> rusqlite::Result<()> {
    let heading = |Heading { task, repo, words }: &Heading| (*task, repo.clone(), words.join(" "));
    let note = Note {
        at_ms: batch.at_ms,
        states: batch.tasks.iter().map(|task| (task.id, task.state.clone())).collect(),
        headings: batch.headings.iter().map(heading).collect(),
        history: batch.history.clone(),
    };
    let json = serde_json::to_string(&note).expect("a note is plain data");
    // An empty table numbers its rows from 1 again.
    let length = db.prepare_cached("INSERT INTO backlog VALUES (NULL, ?)")?.insert([json])?;
    if length < MAX_BACKLOG { Ok(()) } else { work_off(db) }
}

pub(super) fn is_behind(db: &Connection) -> rusqlite::Result<bool> {
    db.prepare_cached("SELECT 1 FROM backlog")?.exists([])
}

pub(super) fn work_off(db: &Connection) -> rusqlite::Result<()> {
    let read = |row: &rusqlite::Row| {
        let unreadable =
            |error: serde_json::Error| rusqlite::Error::FromSqlConversionFailure(0, Type::Text, error.into());
        serde_json::from_str(row.get_ref(0)?.as_str()?).map_err(unreadable)
    };
    let mut backlog = db.prepare_cached("SELECT json FROM backlog ORDER BY id")?;
    let notes: Vec<Note> = backlog.query_map([], read)?.collect::<Result<_, _>>()?;

    let mut list = db.prepare_cached(
        "INSERT INTO listings (id, state, since) VALUES (?1, ?2, ?3)
        ON CONFLICT DO UPDATE SET state = ?2, since = ?3 WHERE state != ?2",
    )?;
    let mut place = db.prepare_cached("UPDATE listings SET repo = ? WHERE id = ?")?;
    let mut mention = db.prepare_cached("INSERT INTO history VALUES (?, ?)")?;
    for note in &notes {
        note.states.iter().try_for_each(|(task, state)| list.execute(params![task, state, note.at_ms]).map(drop))?;
        note.headings.iter().try_for_each(|(task, repo, _)| place.execute(params![repo, task]).map(drop))?;
        note.history.iter().try_for_each(|pair| mention.execute(*pair).map(drop))?;
    }
    let mut spell = db.prepare_cached("INSERT INTO words (rowid, text) VALUES (?, ?)")?;
    for (task, _, words) in notes.iter().flat_map(|note| &note.headings) {
        spell.execute(params![task, words])?;
    }
    db.prepare_cached("DELETE FROM backlog")?.execute([]).map(drop)
}
