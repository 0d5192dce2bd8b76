//! The store in one SQLite file.

mod index;
mod schema;

use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, Params, Row, TransactionBehavior, params};

pub use self::schema::FORMAT;
use crate::{Batch, Error, Head, Heading, KEY_LIFETIME_MS, KeyUse, Order, Page, Record, Result, Store, TaskRow};

const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_IDLE_READERS: usize = 2;

pub struct Sqlite {
    path: PathBuf,
    /// In WAL mode these never wait for the writer.
    readers: Mutex<Vec<Connection>>,
    /// Last, so that it closes last and folds the WAL into the file.
    writer: Mutex<Connection>,
}

impl Sqlite {
    /// Opens or creates the store. One from a newer version is refused untouched.
    pub fn open(path: &Path) -> Result<Self> {
        let mut writer = connect(path)?;
        schema::prepare(&mut writer, path)?;
        Ok(Self { path: path.to_owned(), readers: Mutex::default(), writer: writer.into() })
    }

    /// Writes the store at `path`, as of one moment, to a new file. Its hub may be running.
    pub fn copy(path: &Path, to: &Path) -> Result<()> {
        Ok(connect(path)?.execute("VACUUM INTO CAST(? AS TEXT)", [to.as_os_str().as_encoded_bytes()]).map(drop)?)
    }

    fn read<T>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let idle = self.readers.lock().pop();
        let reader = idle.map_or_else(|| connect(&self.path), Ok)?;
        let result = query(&reader);
        let mut readers = self.readers.lock();
        if readers.len() < MAX_IDLE_READERS {
            readers.push(reader);
        }
        Ok(result?)
    }

    /// Reads the tables of the `index`, with every batch so far in them.
    fn indexed<T>(&self, sql: &str, params: impl Params, read: fn(&Row) -> rusqlite::Result<T>) -> Result<Vec<T>> {
        if !self.read(index::is_behind)? || self.write(|db| Ok(index::work_off(db)?)).is_ok() {
            return self.rows(sql, params, read);
        }
        // A full disk must not hide tasks. Until it commits, a transaction this small is only in memory.
        let mut writer = self.writer.lock();
        let uncommitted = writer.transaction()?;
        index::work_off(&uncommitted)?;
        Ok(uncommitted.prepare(sql)?.query_map(params, read)?.collect::<rusqlite::Result<_>>()?)
    }

    fn pairs<K: rusqlite::types::FromSql>(&self, sql: &str, params: impl Params) -> Result<Vec<(K, String)>> {
        self.rows(sql, params, |row| row.try_into())
    }

    fn rows<T>(&self, sql: &str, params: impl Params, read: fn(&Row) -> rusqlite::Result<T>) -> Result<Vec<T>> {
        self.read(|db| db.prepare_cached(sql)?.query_map(params, read)?.collect())
    }

    pub(crate) fn all_keys(&self) -> Result<Vec<(String, KeyUse)>> {
        self.rows("SELECT fingerprint, task, at, key FROM keys ORDER BY at", [], |row| Ok((row.get(3)?, key_use(row)?)))
    }

    /// Each task's heading, and when it entered its state.
    pub(crate) fn all_listings(&self) -> Result<Vec<(Heading, u64)>> {
        let sql = "SELECT id, coalesce(repo, ''), coalesce(said, ''), since FROM listings LEFT JOIN (
            SELECT doc, group_concat(term, ' ') AS said FROM word_uses WHERE length(term) <= 256 GROUP BY doc
        ) ON doc = id";
        self.indexed(sql, [], |row| {
            let words = row.get_ref(2)?.as_str()?.split_terminator(' ').map(str::to_owned).collect();
            Ok((Heading { task: row.get(0)?, repo: row.get(1)?, words }, row.get(3)?))
        })
    }

    pub(crate) fn all_history(&self) -> Result<Vec<(u32, u64)>> {
        self.indexed("SELECT task, seq FROM history", [], |row| row.try_into())
    }

    pub(crate) fn all_records(&self) -> Result<Vec<(String, String, String)>> {
        self.rows("SELECT kind, key, json FROM records", [], |row| row.try_into())
    }

    pub(crate) fn all_letters(&self) -> Result<Vec<(u64, String, String)>> {
        self.rows("SELECT id, class, json FROM letters", [], |row| row.try_into())
    }

    fn write<T>(&self, change: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let mut writer = self.writer.lock();
        let transaction = writer.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let result = change(&transaction)?;
        transaction.commit()?;
        Ok(result)
    }
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    Ok(connection)
}

fn head(db: &Connection) -> rusqlite::Result<Head> {
    let mut newest = db.prepare_cached("SELECT seq, hash FROM log ORDER BY seq DESC LIMIT 1")?;
    let head = newest.query_row([], |row| Ok(Head { seq: row.get(0)?, hash: row.get(1)? }));
    Ok(head.optional()?.unwrap_or_default())
}

fn key_use(row: &Row) -> rusqlite::Result<KeyUse> {
    Ok(KeyUse { fingerprint: row.get(0)?, task: row.get(1)?, at_ms: row.get(2)? })
}

fn put(db: &Connection, record: &Record) -> Result<()> {
    let sql = "INSERT INTO records VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET json = excluded.json";
    db.prepare_cached(sql)?.execute(params![record.kind, record.key, record.json])?;
    Ok(())
}

impl Store for Sqlite {
    fn head(&self) -> Result<Head> {
        self.read(head)
    }

    fn append(&self, batch: &Batch) -> Result<()> {
        self.write(|db| {
            if head(db)? != batch.expected {
                return Err(Error::HeadMoved(batch.expected.seq));
            }
            let mut insert = db.prepare_cached("INSERT INTO log VALUES (?, ?, ?)")?;
            for row in &batch.rows {
                insert.execute(params![row.seq, row.entry, row.hash])?;
            }
            let mut replace = db.prepare_cached("REPLACE INTO tasks VALUES (?, ?, ?, ?, ?)")?;
            for task in &batch.tasks {
                replace.execute(params![task.id, task.state, task.live, task.active, task.json])?;
            }
            batch.records.iter().try_for_each(|record| put(db, record))?;
            index::note(db, batch)?;
            for (key, used) in &batch.keys {
                db.prepare_cached("DELETE FROM keys WHERE at < ?")?
                    .execute([used.at_ms.saturating_sub(KEY_LIFETIME_MS)])?;
                let mut insert = db.prepare_cached("INSERT INTO keys VALUES (?, ?, ?, ?)")?;
                insert.execute(params![key, used.fingerprint, used.task, used.at_ms])?;
            }
            Ok(())
        })
    }

    fn scan(&self, after: u64, visit: &mut dyn FnMut(u64, &str, &str) -> bool) -> Result<()> {
        self.read(|db| {
            let mut select = db.prepare_cached("SELECT seq, entry, hash FROM log WHERE seq > ? ORDER BY seq")?;
            let mut rows = select.query([after.min(i64::MAX as u64)])?;
            while let Some(row) = rows.next()? {
                if !visit(row.get(0)?, row.get_ref(1)?.as_str()?, row.get_ref(2)?.as_str()?) {
                    break;
                }
            }
            Ok(())
        })
    }

    fn task(&self, id: u32) -> Result<Option<TaskRow>> {
        self.read(|db| {
            let mut select = db.prepare_cached("SELECT state, live, active, json FROM tasks WHERE id = ?")?;
            select
                .query_row([id], |row| {
                    Ok(TaskRow { id, state: row.get(0)?, live: row.get(1)?, active: row.get(2)?, json: row.get(3)? })
                })
                .optional()
        })
    }

    fn last_task(&self) -> Result<u32> {
        self.read(|db| db.query_row("SELECT coalesce(max(id), 0) FROM tasks", [], |row| row.get(0)))
    }

    fn active_tasks(&self) -> Result<Vec<(u32, String)>> {
        self.pairs("SELECT id, json FROM tasks INDEXED BY live_tasks WHERE live AND active", [])
    }

    fn tasks(&self, page: &Page) -> Result<Vec<(u32, String)>> {
        // The source is named, so that its own order is the one asked for and the read spans only the page.
        // A `+` keeps SQLite from reading by id where the order is another.
        let (from, id, order) = match (page.order, page.words.is_empty()) {
            (Order::Newest, true) => ("listings NOT INDEXED", "id", "id DESC"),
            (Order::Newest, false) => {
                ("words CROSS JOIN listings ON id = words.rowid", "words.rowid", "words.rowid DESC")
            }
            (Order::Longest, _) => ("listings", "+id", "since, id"),
            (Order::Latest, _) => ("listings", "+id", "since DESC, id DESC"),
        };
        let has_words = match page.order {
            _ if page.words.is_empty() => "",
            Order::Newest => "AND words MATCH ?6",
            Order::Longest | Order::Latest => "AND id IN (SELECT rowid FROM words WHERE words MATCH ?6)",
        };
        let live = if page.live_only { "AND +id IN (SELECT id FROM tasks WHERE live)" } else { "" };
        let in_state = if page.state.is_some() { "AND state = ?2" } else { "" };
        let sql = format!(
            "SELECT id, (SELECT json FROM tasks WHERE tasks.id = listings.id) FROM {from}
            WHERE {id} < ?1 {in_state} {live} {has_words} AND since >= ?4 AND (?5 IS NULL OR repo = ?5)
            ORDER BY {order} LIMIT ?3"
        );
        let term = |(word, is_prefix)| format!("\"{word}\"{} ", if is_prefix { "*" } else { "" });
        let terms: String = page.terms().map(term).collect();
        let all = params![page.before.unwrap_or(u32::MAX), page.state, page.limit, page.since_ms, page.repo, terms];
        self.indexed(&sql, &all[..all.len() - usize::from(page.words.is_empty())], |row| row.try_into())
    }

    fn count(&self, state: &str, since_ms: u64) -> Result<u64> {
        let sql = "SELECT count(*) FROM listings WHERE state = ? AND since >= ?";
        Ok(self.indexed(sql, params![state, since_ms], |row| row.get(0))?[0])
    }

    fn history(&self, task: u32, limit: usize) -> Result<Vec<crate::Row>> {
        let sql = "SELECT seq, entry, hash FROM history JOIN log USING (seq) WHERE task = ? ORDER BY seq DESC LIMIT ?";
        self.indexed(sql, params![task, limit], |row| {
            Ok(crate::Row { seq: row.get(0)?, entry: row.get(1)?, hash: row.get(2)? })
        })
    }

    fn records(&self, kind: &str) -> Result<Vec<(String, String)>> {
        self.pairs("SELECT key, json FROM records WHERE kind = ?", [kind])
    }

    fn put(&self, record: &Record) -> Result<()> {
        self.write(|db| put(db, record))
    }

    fn key(&self, key: &str) -> Result<Option<KeyUse>> {
        Ok(self.rows("SELECT fingerprint, task, at FROM keys WHERE key = ?", [key], key_use)?.pop())
    }

    fn add_letter(&self, class: &str, keep: usize, json: &str) -> Result<u64> {
        self.write(|db| {
            let mut insert = db.prepare_cached("INSERT INTO letters (class, json) VALUES (?, ?) RETURNING id")?;
            let id = insert.query_row([class, json], |row| row.get(0))?;
            let trim = "DELETE FROM letters WHERE class = ?1
                AND id <= (SELECT id FROM letters WHERE class = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2)";
            db.prepare_cached(trim)?.execute(params![class, keep])?;
            Ok(id)
        })
    }

    fn letters(&self) -> Result<Vec<(u64, String)>> {
        self.pairs("SELECT id, json FROM letters ORDER BY id", [])
    }

    fn remove_letter(&self, id: u64) -> Result<()> {
        self.write(|db| Ok(db.execute("DELETE FROM letters WHERE id = ?", [id]).map(drop)?))
    }
}
