//! A batch as one statement, so that a node that freezes holds no lock for which the others would wait.

use std::collections::BTreeMap;

use super::link::Session;
use crate::{Batch, Error, KEY_LIFETIME_MS, Result};

const APPEND: &str = "
    WITH moved AS (UPDATE head SET seq = $3, hash = $4 WHERE seq = $1 AND hash = $2 RETURNING seq),
    new_rows AS (INSERT INTO log SELECT given.* FROM moved, unnest($5::bigint[], $6::text[], $7::text[]) given),
    new_tasks AS (
        INSERT INTO tasks SELECT given.*, moved.seq
        FROM moved, unnest($8::bigint[], $9::text[], $10::boolean[], $11::boolean[], $12::text[]) given
        ON CONFLICT (id) DO UPDATE SET (state, live, active, json, seq) =
            (excluded.state, excluded.live, excluded.active, excluded.json, excluded.seq)
    ),
    new_records AS (
        INSERT INTO records SELECT given.*, moved.seq FROM moved, unnest($13::text[], $14::text[], $15::text[]) given
        ON CONFLICT (kind, key) DO UPDATE SET (json, seq) = (excluded.json, excluded.seq)
    ),
    new_keys AS (
        INSERT INTO keys SELECT given.* FROM moved, unnest($16::text[], $17::text[], $18::bigint[], $19::bigint[]) given
    ),
    new_states AS (
        INSERT INTO listings SELECT given.*, $21::bigint FROM moved, unnest($8::bigint[], $9::text[]) given
        ON CONFLICT (id) DO UPDATE SET (state, since) = (excluded.state, excluded.since)
        WHERE listings.state != excluded.state
    ),
    new_headings AS (
        INSERT INTO headings SELECT id, repo, array_to_tsvector(string_to_array(words, ' '))
        FROM moved, unnest($22::bigint[], $23::text[], $24::text[]) given (id, repo, words)
    ),
    new_history AS (INSERT INTO history SELECT given.* FROM moved, unnest($25::bigint[], $26::bigint[]) given),
    old_keys AS (DELETE FROM keys WHERE at < $20 AND EXISTS (SELECT FROM moved))
    SELECT pg_notify('metacore', seq::text) FROM moved";

fn column<'a, R: 'a, T>(rows: impl IntoIterator<Item = &'a R>, cell: impl Fn(&'a R) -> T) -> Vec<T> {
    rows.into_iter().map(cell).collect()
}

pub(super) async fn append(db: &Session, batch: &Batch) -> Result<()> {
    let Batch { expected, rows, tasks, records, keys, at_ms, headings, history } = batch;
    let (seq, hash) = rows.last().map_or((expected.seq, &expected.hash), |last| (last.seq, &last.hash));
    // One statement may not write a row twice.
    let records: BTreeMap<_, _> = records.iter().map(|record| ((record.kind, &record.key), record)).collect();
    let expired = keys.first().map_or(0, |(_, used)| used.at_ms.saturating_sub(KEY_LIFETIME_MS));
    let moved = db
        .query(
            APPEND,
            &[
                &(expected.seq as i64),
                &expected.hash,
                &(seq as i64),
                hash,
                &column(rows, |row| row.seq as i64),
                &column(rows, |row| &row.entry),
                &column(rows, |row| &row.hash),
                &column(tasks, |task| i64::from(task.id)),
                &column(tasks, |task| &task.state),
                &column(tasks, |task| task.live),
                &column(tasks, |task| task.active),
                &column(tasks, |task| &task.json),
                &column(records.values(), |record| record.kind),
                &column(records.values(), |record| &record.key),
                &column(records.values(), |record| &record.json),
                &column(keys, |(key, _)| key),
                &column(keys, |(_, used)| &used.fingerprint),
                &column(keys, |(_, used)| i64::from(used.task)),
                &column(keys, |(_, used)| used.at_ms as i64),
                &(expired as i64),
                &(*at_ms as i64),
                &column(headings, |heading| i64::from(heading.task)),
                &column(headings, |heading| &heading.repo),
                &column(headings, |heading| heading.words.join(" ")),
                &column(history, |(task, _)| i64::from(*task)),
                &column(history, |(_, seq)| *seq as i64),
            ],
        )
        .await?;
    if moved.is_empty() { Err(Error::HeadMoved(expected.seq)) } else { Ok(()) }
}

/// Sends a batch whose first sending may have been stored, though its answer was lost.
pub(super) async fn append_again(db: &Session, batch: &Batch) -> Result<()> {
    let again = append(db, batch).await;
    let (Err(Error::HeadMoved(_)), Some(last)) = (&again, batch.rows.last()) else { return again };
    let found = db.query("SELECT FROM log WHERE seq = $1 AND hash = $2", &[&(last.seq as i64), &last.hash]).await?;
    if found.is_empty() { again } else { Ok(()) }
}
