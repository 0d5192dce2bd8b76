//! What a store adds when several nodes use it at once.

use crate::{Head, Result};

/// What was written after some entry, as of one moment.
#[derive(Debug, Default)]
pub struct Changes {
    pub head: Head,
    pub tasks: Vec<(u32, String)>,
    /// Each record's kind, key and JSON.
    pub records: Vec<(String, String, String)>,
}

/// One stream of a task's output, such as its transcript.
#[derive(Clone, Copy, Debug)]
pub struct Output {
    pub task: u32,
    pub name: &'static str,
}

pub trait Shared: Send + Sync {
    /// What batches wrote after `head`. None if the log no longer has that entry.
    fn changes(&self, head: &Head) -> Result<Option<Changes>>;
    /// Calls `wake` with the log's length after each append by any node. Calls may be lost with a connection.
    fn on_append(&self, wake: Box<dyn Fn(u64) + Send + Sync>);
    /// Has every node call its `on_ring` with `name`. Nothing is stored, so a node that is not connected misses it.
    fn ring(&self, name: &str) -> Result<()>;
    fn on_ring(&self, wake: Box<dyn Fn(&str) + Send + Sync>);

    /// Adds a page, and drops the oldest ones beyond `keep_bytes`.
    fn add_page(&self, output: Output, json: &str, keep_bytes: u64) -> Result<()>;
    /// The first page after the one numbered `after`, with its number.
    fn page(&self, output: Output, after: u64) -> Result<Option<(u64, String)>>;
    /// The number of the last page, or 0.
    fn last_page(&self, output: Output) -> Result<u64>;

    /// Whether the server lets this role in with no password, as it then would an agent.
    fn admits_strangers(&self) -> bool;
}
