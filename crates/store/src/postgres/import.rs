//! Filling an empty PostgreSQL store from a SQLite one.

use super::link::Session;
use super::{Postgres, append, bigint};
use crate::{Batch, Error, Head, Result, Row, Sqlite, Store, Verifier};

const CHUNK: usize = 2000;

impl Postgres {
    /// Copies all of `source`, whose chain must hold, in one transaction. Returns the head that both then have.
    pub fn import(&self, source: &Sqlite) -> Result<Head> {
        // Every statement goes through this one session: one that was made again would be outside the transaction.
        let db = self.wait_for(self.writer.session())?;
        let copied = self.copy(&db, source);
        self.wait_for(db.client.batch_execute(if copied.is_ok() { "COMMIT" } else { "ROLLBACK" }))?;
        copied
    }

    fn copy(&self, db: &Session, source: &Sqlite) -> Result<Head> {
        self.wait_for(db.client.batch_execute("BEGIN"))?;
        if self.wait_for(db.query("SELECT FROM head WHERE seq = 0 FOR UPDATE", &[]))?.is_empty() {
            return Err(Error::NotEmpty);
        }
        let mut verifier = Verifier::default();
        loop {
            let (mut batch, mut checked) = (Batch { expected: verifier.head().clone(), ..Batch::default() }, Ok(()));
            source.scan(batch.expected.seq, &mut |seq, entry, hash| {
                checked = verifier.check(seq, entry, hash);
                batch.rows.push(Row { seq, entry: entry.to_owned(), hash: hash.to_owned() });
                checked.is_ok() && batch.rows.len() < CHUNK
            })?;
            checked?;
            if batch.rows.is_empty() {
                break;
            }
            self.wait_for(append::append(db, &batch))?;
        }

        let head = verifier.head();
        let last = source.last_task()?;
        for first in (1..=last).step_by(CHUNK) {
            let tasks =
                (first..=last).take(CHUNK).filter_map(|id| source.task(id).transpose()).collect::<Result<_>>()?;
            self.wait_for(append::append(db, &Batch { expected: head.clone(), tasks, ..Batch::default() }))?;
        }
        let (keys, history) = (source.all_keys()?, source.all_history()?);
        let (headings, (ids, times)): (_, (Vec<_>, Vec<_>)) = (source.all_listings()?.into_iter())
            .map(|(heading, since)| {
                let listing = (i64::from(heading.task), bigint(since));
                (heading, listing)
            })
            .unzip();
        let rest = Batch { expected: head.clone(), keys, headings, history, ..Batch::default() };
        self.wait_for(append::append(db, &rest))?;
        let sql = "UPDATE listings SET since = given.since
            FROM unnest($1::bigint[], $2::bigint[]) given (id, since) WHERE listings.id = given.id";
        self.wait_for(db.query(sql, &[&ids, &times]))?;
        for (kind, key, json) in source.all_records()? {
            let sql = "INSERT INTO records VALUES ($1, $2, $3, $4)";
            self.wait_for(db.query(sql, &[&kind, &key, &json, &bigint(head.seq)]))?;
        }
        for (id, class, json) in source.all_letters()? {
            self.wait_for(db.query("INSERT INTO letters VALUES ($1, $2, $3)", &[&bigint(id), &class, &json]))?;
        }
        self.wait_for(db.query("SELECT setval('letters_id_seq', max(id)) FROM letters", &[]))?;
        Ok(head.clone())
    }
}
