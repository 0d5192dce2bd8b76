//! Reading and following the log.

use futures_util::stream::{self, Stream, StreamExt};
use metacore_core::{Action, Caller, Fault};
use metacore_store::Row;

use crate::{Engine, Error, Result, blocking};

const PAGE_BYTES: usize = 256 << 10;

impl Engine {
    /// The log's rows after `seq`, and with `follow` those still to come.
    pub fn rows(&self, caller: Caller, seq: u64, follow: bool) -> Result<impl Stream<Item = Result<Vec<Row>>> + use<>> {
        caller.may(Action::Browse)?;
        let pages = stream::try_unfold((self.clone(), seq), move |(engine, seq)| async move {
            if follow {
                _ = engine.supervisor.head.subscribe().wait_for(|head| head.seq > seq).await;
            }
            let rows = engine.rows_after(seq).await?;
            Ok(rows.last().map(|last| last.seq).map(|seq| (rows, (engine, seq))))
        });
        let shutdown = self.shutdown.clone();
        Ok(pages
            .take_until(async move { if follow { shutdown.cancelled().await } else { std::future::pending().await } }))
    }

    /// A reader who is ahead of the log, as after a restore, would miss every entry until it had caught up.
    pub async fn require_entry(&self, seq: u64) -> Result<()> {
        if seq > 0 && self.rows_after(seq - 1).await?.is_empty() {
            let error = Error::new(Fault::Conflict, format!("the log has no entry {seq}"));
            return Err(error.hint("if the hub was restored from a backup, read it again from the start"));
        }
        Ok(())
    }

    pub(crate) async fn rows_after(&self, seq: u64) -> Result<Vec<Row>> {
        let store = self.store.clone();
        blocking(move || {
            let (mut rows, mut bytes) = (Vec::new(), 0);
            let mut take = |seq, entry: &str, hash: &str| {
                rows.push(Row { seq, entry: entry.to_owned(), hash: hash.to_owned() });
                bytes += entry.len();
                bytes < PAGE_BYTES
            };
            store.scan(seq, &mut take).map(|()| rows)
        })
        .await
    }
}
