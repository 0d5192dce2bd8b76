//! The tables, and how a file of an older format gets them.

use std::path::Path;

use rusqlite::{Connection, TransactionBehavior};

use crate::{Error, Result};

/// The store format that this version writes. It is SQLite's `user_version`.
pub const FORMAT: u32 = MIGRATIONS.len() as u32;

/// "MCHB", SQLite's `application_id`.
const APPLICATION: u32 = 0x4d43_4842;

/// The one at index N takes a store from format N to N + 1. A released one never changes.
const MIGRATIONS: [&str; 2] = ["
    CREATE TABLE log (seq INTEGER PRIMARY KEY, entry TEXT NOT NULL, hash TEXT NOT NULL) STRICT;
    CREATE TABLE tasks (
        id INTEGER PRIMARY KEY, state TEXT NOT NULL, live INTEGER NOT NULL, active INTEGER NOT NULL, json TEXT NOT NULL
    ) STRICT;
    CREATE INDEX live_tasks ON tasks (id) WHERE live;
    CREATE TABLE records (kind TEXT NOT NULL, key TEXT NOT NULL, json TEXT NOT NULL, PRIMARY KEY (kind, key)) STRICT;
    CREATE TABLE keys (key TEXT PRIMARY KEY, fingerprint TEXT NOT NULL, task INTEGER NOT NULL, at INTEGER NOT NULL) STRICT;
    CREATE INDEX keys_by_age ON keys (at);
    CREATE TABLE letters (id INTEGER PRIMARY KEY AUTOINCREMENT, class TEXT NOT NULL, json TEXT NOT NULL) STRICT;
    CREATE INDEX letters_by_class ON letters (class, id);
", "
    -- Narrow, so that a filter can read all of it in a few milliseconds.
    CREATE TABLE listings (id INTEGER PRIMARY KEY, state TEXT NOT NULL, since INTEGER NOT NULL, repo TEXT) STRICT;
    CREATE INDEX listings_by_state ON listings (state, since);
    CREATE VIRTUAL TABLE words USING fts5 (text, content = '', detail = none, columnsize = 0, tokenize = ascii);
    CREATE VIRTUAL TABLE word_uses USING fts5vocab (words, instance);
    CREATE TABLE history (task INTEGER, seq INTEGER, PRIMARY KEY (task, seq)) STRICT, WITHOUT ROWID;
    CREATE TABLE backlog (id INTEGER PRIMARY KEY, json TEXT NOT NULL) STRICT;

    INSERT INTO listings
        SELECT id, state, coalesce(json ->> '$.updated', 0), json ->> '$.spec.repo' FROM tasks WHERE json_valid(json);
    INSERT INTO words (rowid, text)
        SELECT id, (json ->> '$.spec.branch') || ' ' || substr(json ->> '$.spec.prompt', 1, 16384)
        FROM tasks WHERE json_valid(json);
    INSERT INTO history
        SELECT CAST(substr(entry ->> '$.task', 2) AS INTEGER), seq FROM log
        WHERE CASE WHEN json_valid(entry) THEN entry ->> '$.task' NOTNULL AND entry ->> '$.event.type' != 'heartbeat' END;
"];

/// Creates or migrates the tables. Another program's file, or a newer version's, is refused untouched.
pub(super) fn prepare(db: &mut Connection, path: &Path) -> Result<()> {
    let pragma = |name| db.pragma_query_value(None, name, |row| row.get::<_, u32>(0));
    let (application, found) = (pragma("application_id")?, pragma("user_version")?);
    if application != APPLICATION && pragma("schema_version")? != 0 && has_tables(db)? {
        return Err(Error::Foreign(path.to_owned()));
    } else if found > FORMAT {
        return Err(Error::NewerFormat { path: path.to_owned(), found });
    }
    db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")?;
    if found < FORMAT {
        let migration = db.transaction_with_behavior(TransactionBehavior::Exclusive)?;
        MIGRATIONS[found as usize..].iter().try_for_each(|step| migration.execute_batch(step))?;
        migration.pragma_update(None, "application_id", APPLICATION)?;
        migration.pragma_update(None, "user_version", FORMAT)?;
        migration.commit()?;
    }
    Ok(())
}

fn has_tables(db: &Connection) -> rusqlite::Result<bool> {
    db.query_row("SELECT EXISTS (SELECT 1 FROM sqlite_schema)", [], |row| row.get(0))
}
