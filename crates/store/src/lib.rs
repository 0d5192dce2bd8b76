//! The hash-chained log, with the task snapshots and indexes that are written in the same transaction.
//!
//! Entries, snapshots and records are opaque text here. This crate knows no policy.

mod chain;
mod postgres;
mod shared;
mod sqlite;

use std::path::PathBuf;

pub use chain::{Break, Head, Row, Verifier};
pub use postgres::{POSTGRES_FORMAT, Postgres};
pub use shared::{Changes, Output, Shared};
pub use sqlite::{FORMAT, Sqlite};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Another writer appended first. Catch up, and decide again.
    #[error("the log has moved on from entry {0}")]
    HeadMoved(u64),
    #[error("{} has store format {found}, and this version of metacore reads up to {FORMAT}; upgrade metacore", .path.display())]
    NewerFormat { path: PathBuf, found: u32 },
    #[error("{} is another program's database; move it away, or set METACORE_HOME", .0.display())]
    Foreign(PathBuf),
    #[error("the store failed: {0}")]
    Database(#[from] rusqlite::Error),

    #[error("`store` is not a PostgreSQL URL that can be used: {0}")]
    Address(String),
    #[error(
        "the database has store format {0}, and this version of metacore reads up to {POSTGRES_FORMAT}; upgrade metacore"
    )]
    NewerPostgresFormat(u32),
    #[error("the database's encoding is {0}; create one with `ENCODING 'UTF8'`")]
    Encoding(String),
    #[error("PostgreSQL: {}", postgres::describe(.0))]
    Postgres(#[from] tokio_postgres::Error),
    #[error("PostgreSQL does not answer")]
    Silent,
    /// The connection broke during an append, which may have been stored.
    #[error("{0}")]
    Unsure(Box<Error>),
    #[error("the database holds a hub already")]
    NotEmpty,
    #[error(transparent)]
    Broken(#[from] Break),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

/// One transaction.
#[derive(Debug, Default)]
pub struct Batch {
    /// The head that the writer decided on. The batch is refused if the log has another.
    pub expected: Head,
    pub rows: Vec<Row>,
    pub tasks: Vec<TaskRow>,
    pub records: Vec<Record>,
    pub keys: Vec<(String, KeyUse)>,
    /// When it was decided, and so when those of `tasks` that have a new state entered it.
    pub at_ms: u64,
    /// Of those of `tasks` that are new.
    pub headings: Vec<Heading>,
    /// Each of `rows` that belongs to a task's history: the task, and the row's number.
    pub history: Vec<(u32, u64)>,
}

/// What a task is found by. It never changes.
#[derive(Debug)]
pub struct Heading {
    pub task: u32,
    pub repo: String,
    /// Each has only letters and digits.
    pub words: Vec<String>,
}

/// A task's state after the batch, so that nothing needs to replay the log.
#[derive(Debug, PartialEq, Eq)]
pub struct TaskRow {
    pub id: u32,
    pub state: String,
    /// Something may still happen to it.
    pub live: bool,
    /// The hub has work to do for it now.
    pub active: bool,
    pub json: String,
}

/// Any other state, under a key.
#[derive(Debug)]
pub struct Record {
    pub kind: &'static str,
    pub key: String,
    pub json: String,
}

/// The first use of an idempotency key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyUse {
    /// Of the request, to tell a repeat from another request under the same key.
    pub fingerprint: String,
    pub task: u32,
    pub at_ms: u64,
}

/// A page of the tasks that meet every condition.
#[derive(Clone, Debug, Default)]
pub struct Page {
    pub state: Option<&'static str>,
    pub live_only: bool,
    /// They entered their state at this time or later.
    pub since_ms: u64,
    pub repo: Option<String>,
    /// The task's heading has each. Only letters and digits.
    pub words: Vec<String>,
    pub before: Option<u32>,
    pub order: Order,
    pub limit: usize,
}

impl Page {
    /// Each word, and whether it may be the start of a longer one. Matching starts is slow, so only the last may,
    /// which is the one being typed, and a single letter would start too many.
    fn terms(&self) -> impl Iterator<Item = (&str, bool)> {
        (1..).zip(&self.words).map(|(place, word)| (&**word, place == self.words.len() && word.chars().count() > 1))
    }
}

/// Which tasks come first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    Newest,
    /// Those that have been in their state longest.
    Longest,
    /// Those that entered their state last.
    Latest,
}

/// How long an idempotency key is remembered.
pub const KEY_LIFETIME_MS: u64 = 7 * 24 * 3600 * 1000;

/// Every write is durable when it returns.
pub trait Store: Send + Sync {
    fn head(&self) -> Result<Head>;
    fn append(&self, batch: &Batch) -> Result<()>;
    /// Calls `visit` with each row after `seq`, in order, until it returns false.
    fn scan(&self, after: u64, visit: &mut dyn FnMut(u64, &str, &str) -> bool) -> Result<()>;

    fn task(&self, id: u32) -> Result<Option<TaskRow>>;
    fn last_task(&self) -> Result<u32>;
    fn active_tasks(&self) -> Result<Vec<(u32, String)>>;
    fn tasks(&self, page: &Page) -> Result<Vec<(u32, String)>>;
    /// How many tasks are in `state`, and entered it at `since_ms` or later.
    fn count(&self, state: &str, since_ms: u64) -> Result<u64>;
    /// The newest rows of a task's history, newest first.
    fn history(&self, task: u32, limit: usize) -> Result<Vec<Row>>;

    fn records(&self, kind: &str) -> Result<Vec<(String, String)>>;
    /// For state that follows from no entry, such as how far a reader of the log has come.
    fn put(&self, record: &Record) -> Result<()>;
    fn key(&self, key: &str) -> Result<Option<KeyUse>>;

    /// Adds a dead letter, and drops all but the newest `keep` of its `class`.
    fn add_letter(&self, class: &str, keep: usize, json: &str) -> Result<u64>;
    /// Oldest first.
    fn letters(&self) -> Result<Vec<(u64, String)>>;
    fn remove_letter(&self, id: u64) -> Result<()>;

    /// None for a store that one node has to itself.
    fn shared(&self) -> Option<&dyn Shared> {
        None
    }
}
