//! The store in a PostgreSQL database, which several nodes may share.

mod address;
mod append;
mod import;
mod link;
mod schema;

use std::time::Duration;

use tokio::runtime::{Handle, Runtime, RuntimeFlavor};
use tokio_postgres::Row;
use tokio_postgres::error::Severity;

use self::address::Address;
use self::link::{Link, Params, Session, Wake};
pub use self::schema::POSTGRES_FORMAT;
use crate::{Batch, Changes, Error, Head, KeyUse, Order, Output, Page, Record, Result, Shared, Store, TaskRow};

/// The longest wait for one statement.
const PATIENCE: Duration = Duration::from_secs(20);
/// A scan starts small, for those who follow the log, and grows.
const SCAN_ROWS: std::ops::RangeInclusive<i64> = 256..=8192;

pub struct Postgres {
    address: Address,
    /// Commits wait for the disk, so reads have a connection of their own. It carries many at once.
    writer: Link,
    reader: Link,
    wake: Wake,
    /// Drives the sockets, whichever thread calls. It is taken only on drop.
    runtime: Option<Runtime>,
}

/// The driver keeps the cause, such as the server's own words, out of its message.
pub(crate) fn describe(error: &tokio_postgres::Error) -> String {
    std::error::Error::source(error).map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"))
}

/// The server restarted or the network broke, as opposed to the server refusing a statement.
fn is_lost(error: &Error) -> bool {
    let Error::Postgres(error) = error else { return matches!(error, Error::Silent) };
    error.as_db_error().is_none_or(|said| said.parsed_severity() != Some(Severity::Error))
}

fn number<T: TryFrom<i64> + Default>(row: &Row, column: usize) -> T {
    row.get::<_, i64>(column).try_into().unwrap_or_default()
}

fn numbered<T: TryFrom<i64> + Default>(rows: Vec<Row>) -> Vec<(T, String)> {
    rows.iter().map(|row| (number(row, 0), row.get(1))).collect()
}

fn bigint(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

impl Postgres {
    /// Connects, and creates the tables if need be. A store from a newer version is refused untouched.
    pub fn open(url: &str) -> Result<Self> {
        let store = Self::at(url)?;
        store.call(&store.writer, async |db| schema::prepare(&db.client).await)?;
        Ok(store)
    }

    /// Whether the database has a hub's tables. It creates none.
    pub fn holds_a_hub(url: &str) -> Result<bool> {
        Ok(Self::at(url)?.read("SELECT to_regclass('metacore.head') IS NOT NULL", &[])?[0].get(0))
    }

    fn at(url: &str) -> Result<Self> {
        let (address, wake) = (Address::parse(url)?, Wake::default());
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        Ok(Self {
            runtime: Some(runtime.worker_threads(1).thread_name("postgres").enable_all().build()?),
            writer: Link::new(address.clone(), None),
            reader: Link::new(address.clone(), Some(wake.clone())),
            address,
            wake,
        })
    }

    fn wait_for<T>(&self, work: impl Future<Output = T>) -> T {
        let wait = || {
            let _inside = self.runtime.as_ref().map(Runtime::enter);
            futures_executor::block_on(tokio::task::coop::unconstrained(work))
        };
        // A slow server must not stall the other tasks of the caller's thread.
        match Handle::try_current().map(|caller| caller.runtime_flavor()) {
            Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(wait),
            _ => wait(),
        }
    }

    fn call<T>(&self, link: &Link, work: impl AsyncFnOnce(&Session) -> Result<T>) -> Result<T> {
        let timed = async { tokio::time::timeout(PATIENCE, async { work(&*link.session().await?).await }).await };
        let done = self.wait_for(timed).unwrap_or(Err(Error::Silent));
        if done.as_ref().is_err_and(is_lost) {
            link.hang_up();
        }
        done
    }

    fn read(&self, sql: &'static str, params: &Params<'_>) -> Result<Vec<Row>> {
        self.call(&self.reader, async |db| db.query(sql, params).await)
    }

    fn write(&self, sql: &'static str, params: &Params<'_>) -> Result<Vec<Row>> {
        self.call(&self.writer, async |db| db.query(sql, params).await)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // A plain drop would panic inside another runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl Store for Postgres {
    fn head(&self) -> Result<Head> {
        let newest = self.read("SELECT seq, hash FROM log ORDER BY seq DESC LIMIT 1", &[])?;
        Ok(numbered(newest).pop().map_or_default(|(seq, hash)| Head { seq, hash }))
    }

    fn append(&self, batch: &Batch) -> Result<()> {
        match self.call(&self.writer, async |db| append::append(db, batch).await) {
            Err(error) if is_lost(&error) => {
                let again = self.call(&self.writer, async |db| append::append_again(db, batch).await);
                again.map_err(|error| if is_lost(&error) { Error::Unsure(error.into()) } else { error })
            }
            done => done,
        }
    }

    fn scan(&self, after: u64, visit: &mut dyn FnMut(u64, &str, &str) -> bool) -> Result<()> {
        let (mut after, mut limit) = (bigint(after), *SCAN_ROWS.start());
        loop {
            let rows =
                self.read("SELECT seq, entry, hash FROM log WHERE seq > $1 ORDER BY seq LIMIT $2", &[&after, &limit])?;
            if !rows.iter().all(|row| visit(number(row, 0), row.get(1), row.get(2))) || rows.len() < limit as usize {
                return Ok(());
            }
            (after, limit) = (rows[rows.len() - 1].get(0), (limit * 2).min(*SCAN_ROWS.end()));
        }
    }

    fn task(&self, id: u32) -> Result<Option<TaskRow>> {
        let found = self.read("SELECT state, live, active, json FROM tasks WHERE id = $1", &[&i64::from(id)])?;
        Ok(found.first().map(|row| TaskRow {
            id,
            state: row.get(0),
            live: row.get(1),
            active: row.get(2),
            json: row.get(3),
        }))
    }

    fn last_task(&self) -> Result<u32> {
        Ok(number(&self.read("SELECT coalesce(max(id), 0) FROM tasks", &[])?[0], 0))
    }

    fn active_tasks(&self) -> Result<Vec<(u32, String)>> {
        self.read("SELECT id, json FROM tasks WHERE live AND active ORDER BY id", &[]).map(numbered)
    }

    fn tasks(&self, page: &Page) -> Result<Vec<(u32, String)>> {
        macro_rules! ordered_by {
            ($order:literal) => {
                concat!(
                    "SELECT id, (SELECT json FROM tasks WHERE tasks.id = listings.id)
                    FROM listings LEFT JOIN headings USING (id)
                    WHERE id < $1 AND ($2::text IS NULL OR state = $2) AND since >= $4
                        AND ($5::text IS NULL OR repo = $5) AND ($6::text IS NULL OR words @@ $6::tsquery)
                        AND (NOT $7 OR id IN (SELECT id FROM tasks WHERE live))
                    ORDER BY ",
                    $order,
                    " LIMIT $3"
                )
            };
        }
        let sql = match page.order {
            Order::Newest => ordered_by!("id DESC"),
            Order::Longest => ordered_by!("since, id"),
            Order::Latest => ordered_by!("since DESC, id DESC"),
        };
        let terms = page.terms().map(|(word, is_prefix)| format!("'{word}'{}", if is_prefix { ":*" } else { "" }));
        let terms = terms.reduce(|all, term| format!("{all} & {term}"));
        let (before, limit) = (i64::from(page.before.unwrap_or(u32::MAX)), bigint(page.limit as u64));
        self.read(sql, &[&before, &page.state, &limit, &bigint(page.since_ms), &page.repo, &terms, &page.live_only])
            .map(numbered)
    }

    fn count(&self, state: &str, since_ms: u64) -> Result<u64> {
        let sql = "SELECT count(*) FROM listings WHERE state = $1 AND since >= $2";
        Ok(number(&self.read(sql, &[&state, &bigint(since_ms)])?[0], 0))
    }

    fn history(&self, task: u32, limit: usize) -> Result<Vec<crate::Row>> {
        let sql =
            "SELECT seq, entry, hash FROM history JOIN log USING (seq) WHERE task = $1 ORDER BY seq DESC LIMIT $2";
        let found = self.read(sql, &[&i64::from(task), &bigint(limit as u64)])?;
        Ok(found.iter().map(|row| crate::Row { seq: number(row, 0), entry: row.get(1), hash: row.get(2) }).collect())
    }

    fn records(&self, kind: &str) -> Result<Vec<(String, String)>> {
        let found = self.read("SELECT key, json FROM records WHERE kind = $1", &[&kind])?;
        Ok(found.iter().map(|row| (row.get(0), row.get(1))).collect())
    }

    fn put(&self, record: &Record) -> Result<()> {
        let sql =
            "INSERT INTO records VALUES ($1, $2, $3, 0) ON CONFLICT (kind, key) DO UPDATE SET json = excluded.json";
        self.write(sql, &[&record.kind, &record.key, &record.json]).map(drop)
    }

    fn key(&self, key: &str) -> Result<Option<KeyUse>> {
        let found = self.read("SELECT fingerprint, task, at FROM keys WHERE key = $1", &[&key])?;
        Ok(found.first().map(|row| KeyUse { fingerprint: row.get(0), task: number(row, 1), at_ms: number(row, 2) }))
    }

    fn add_letter(&self, class: &str, keep: usize, json: &str) -> Result<u64> {
        // The statement does not see the letter that it adds.
        let sql = "WITH old AS (DELETE FROM letters WHERE class = $1
                AND id <= (SELECT id FROM letters WHERE class = $1 ORDER BY id DESC LIMIT 1 OFFSET $3))
            INSERT INTO letters (class, json) VALUES ($1, $2) RETURNING id";
        Ok(number(&self.write(sql, &[&class, &json, &bigint(keep.saturating_sub(1) as u64)])?[0], 0))
    }

    fn letters(&self) -> Result<Vec<(u64, String)>> {
        self.read("SELECT id, json FROM letters ORDER BY id", &[]).map(numbered)
    }

    fn remove_letter(&self, id: u64) -> Result<()> {
        self.write("DELETE FROM letters WHERE id = $1", &[&bigint(id)]).map(drop)
    }

    fn shared(&self) -> Option<&dyn Shared> {
        Some(self)
    }
}

impl Shared for Postgres {
    fn changes(&self, known: &Head) -> Result<Option<Changes>> {
        // One statement, so one snapshot.
        let sql = "SELECT 'head', seq, hash, '', '' FROM head
                WHERE $1::bigint = 0 OR hash = $2 OR EXISTS (SELECT FROM log WHERE log.seq = $1 AND log.hash = $2)
            UNION ALL SELECT 'task', id, json, '', '' FROM tasks WHERE seq > $1
            UNION ALL SELECT 'record', 0, json, kind, key FROM records WHERE seq > $1";
        let (mut head, mut changes) = (None, Changes::default());
        for row in self.read(sql, &[&bigint(known.seq), &known.hash])? {
            match row.get(0) {
                "head" => head = Some(Head { seq: number(&row, 1), hash: row.get(2) }),
                "task" => changes.tasks.push((number(&row, 1), row.get(2))),
                _ => changes.records.push((row.get(3), row.get(4), row.get(2))),
            }
        }
        Ok(head.map(|head| Changes { head, ..changes }))
    }

    fn on_append(&self, wake: Box<dyn Fn(u64) + Send + Sync>) {
        _ = self.wake.appended.set(wake);
    }

    fn ring(&self, name: &str) -> Result<()> {
        self.write("SELECT pg_notify('metacore_ring', $1)", &[&name]).map(drop)
    }

    fn on_ring(&self, wake: Box<dyn Fn(&str) + Send + Sync>) {
        _ = self.wake.rung.set(wake);
    }

    fn add_page(&self, Output { task, name }: Output, json: &str, keep_bytes: u64) -> Result<()> {
        // A page's number is the count of all bytes up to its end.
        let sql = "WITH next AS (
                SELECT coalesce(max(upto), 0) + octet_length($3) AS upto FROM pages WHERE task = $1 AND name = $2
            ), old AS (DELETE FROM pages WHERE task = $1 AND name = $2 AND upto <= (SELECT upto FROM next) - $4::bigint)
            INSERT INTO pages SELECT $1, $2, upto, $3 FROM next";
        self.write(sql, &[&i64::from(task), &name, &json, &bigint(keep_bytes)]).map(drop)
    }

    fn page(&self, Output { task, name }: Output, after: u64) -> Result<Option<(u64, String)>> {
        let sql = "SELECT upto, json FROM pages WHERE task = $1 AND name = $2 AND upto > $3 ORDER BY upto LIMIT 1";
        Ok(numbered(self.read(sql, &[&i64::from(task), &name, &bigint(after)])?).pop())
    }

    fn last_page(&self, Output { task, name }: Output) -> Result<u64> {
        let sql = "SELECT coalesce(max(upto), 0) FROM pages WHERE task = $1 AND name = $2";
        Ok(number(&self.read(sql, &[&i64::from(task), &name])?[0], 0))
    }

    fn admits_strangers(&self) -> bool {
        self.call(&Link::new(self.address.without_password(), None), async |_| Ok(())).is_ok()
    }
}
