//! The tables, in the schema `metacore`.

use tokio_postgres::Client;

use crate::{Error, Result};

/// The format of a PostgreSQL store that this version writes.
pub const POSTGRES_FORMAT: u32 = MIGRATIONS.len() as u32;

/// "MCHB", for the advisory lock under which nodes that start together migrate one by one.
const LOCK: i64 = 0x4d43_4842;

/// The one at index N takes a store from format N to N + 1. A released one never changes.
/// A `seq` beside the log is the head that the row's batch left, by which other nodes find what is new.
const MIGRATIONS: [&str; 1] = ["
    CREATE TABLE head (format integer NOT NULL, seq bigint NOT NULL, hash text NOT NULL);
    INSERT INTO head VALUES (0, 0, repeat('0', 64));
    CREATE TABLE log (seq bigint PRIMARY KEY, entry text NOT NULL, hash text NOT NULL);
    CREATE TABLE tasks (
        id bigint PRIMARY KEY, state text NOT NULL, live boolean NOT NULL, active boolean NOT NULL, json text NOT NULL,
        seq bigint NOT NULL
    );
    CREATE INDEX live_tasks ON tasks (id) WHERE live;
    CREATE INDEX tasks_by_seq ON tasks (seq);
    CREATE TABLE records (kind text, key text, json text NOT NULL, seq bigint NOT NULL, PRIMARY KEY (kind, key));
    CREATE INDEX records_by_seq ON records (seq);
    CREATE TABLE keys (key text PRIMARY KEY, fingerprint text NOT NULL, task bigint NOT NULL, at bigint NOT NULL);
    CREATE INDEX keys_by_age ON keys (at);
    CREATE TABLE letters (id bigserial PRIMARY KEY, class text NOT NULL, json text NOT NULL);
    CREATE INDEX letters_by_class ON letters (class, id);
    CREATE TABLE pages (task bigint, name text, upto bigint, json text NOT NULL, PRIMARY KEY (task, name, upto));
    CREATE TABLE listings (id bigint PRIMARY KEY, state text NOT NULL, since bigint NOT NULL);
    CREATE INDEX listings_by_state ON listings (state, since, id);
    CREATE TABLE headings (id bigint PRIMARY KEY, repo text NOT NULL, words tsvector NOT NULL);
    CREATE INDEX headings_by_word ON headings USING gin (words);
    CREATE TABLE history (task bigint, seq bigint, PRIMARY KEY (task, seq));
"];

/// Creates or migrates the tables. Those of a newer version are refused untouched.
pub(super) async fn prepare(db: &Client) -> Result<()> {
    db.batch_execute(&format!("BEGIN; SELECT pg_advisory_xact_lock({LOCK})")).await?;
    let survey = "SELECT current_setting('server_encoding'), to_regnamespace('metacore') IS NOT NULL,
        EXISTS (SELECT FROM pg_tables WHERE schemaname = 'metacore' AND tablename = 'head')";
    let survey = db.query_one(survey, &[]).await?;
    let (encoding, has_schema, has_tables): (&str, bool, bool) = (survey.get(0), survey.get(1), survey.get(2));
    if !["UTF8", "SQL_ASCII"].contains(&encoding) {
        return Err(Error::Encoding(encoding.to_owned()));
    }
    let found =
        if has_tables { db.query_one("SELECT format FROM head", &[]).await?.get::<_, i32>(0) as u32 } else { 0 };
    if found > POSTGRES_FORMAT {
        return Err(Error::NewerPostgresFormat(found));
    }
    // Even with IF NOT EXISTS this needs a right that the owner of a ready-made schema may lack.
    if !has_schema {
        db.batch_execute("CREATE SCHEMA metacore").await?;
    }
    for (format, step) in (1..).zip(MIGRATIONS).skip(found as usize) {
        db.batch_execute(&format!("{step}; UPDATE head SET format = {format}")).await?;
    }
    Ok(db.batch_execute("COMMIT").await?)
}
