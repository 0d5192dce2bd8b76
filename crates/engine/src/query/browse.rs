//! What a person who comes back to the hub looks at: the inbox, a task's history, and the log's newest entries.

use std::sync::Arc;

use futures_util::stream::{self, Stream, StreamExt};
use metacore_contracts::settings::EXTERNAL;
use metacore_contracts::{TaskId, text};
use metacore_core::view::TaskView;
use metacore_core::{Action, Caller, Rulebook, State};
use metacore_store::{Order, Page, Row};

use crate::api::{Inbox, Shelf};
use crate::{Engine, Error, Result, blocking};

pub const MAX_HELD_SHOWN: usize = 200;
const MAX_OTHERS_SHOWN: usize = 8;
/// The most entries of one task's history. The newest are kept.
pub const MAX_HISTORY: usize = 1000;

impl Engine {
    pub async fn inbox(&self, caller: Caller) -> Result<Inbox> {
        let (held, engine, midnight) =
            (self.held(caller, MAX_HELD_SHOWN).await?, self.clone(), crate::now().midnight());
        blocking(move || {
            let waiting = |state| engine.shelf(state, Order::Longest, 0, MAX_OTHERS_SHOWN);
            Ok::<_, Error>(Inbox {
                held,
                dispatched: waiting(State::Dispatched)?,
                in_progress: waiting(State::InProgress)?,
                in_review: waiting(State::ArbiterValidating)?,
                merging: waiting(State::Merging)?,
                merged_today: engine.shelf(State::Merged, Order::Latest, midnight.0, MAX_OTHERS_SHOWN)?,
            })
        })
        .await
    }

    /// How many tasks are held, and the `most` that have waited longest.
    pub async fn held(&self, caller: Caller, most: usize) -> Result<Shelf> {
        caller.may(Action::Browse)?;
        let engine = self.clone();
        blocking(move || engine.shelf(State::HumanRequired, Order::Longest, 0, most)).await
    }

    fn shelf(&self, state: State, order: Order, since_ms: u64, limit: usize) -> Result<Shelf> {
        let page = Page { state: Some(state.name()), order, since_ms, limit, ..Page::default() };
        Ok(Shelf { count: self.store.count(state.name(), since_ms)?, tasks: self.summaries(&page)? })
    }

    /// The task's entries in the log but for its heartbeats, oldest first.
    pub async fn history(&self, caller: Caller, id: TaskId) -> Result<Vec<Row>> {
        // Handoffs are among them, which an arbiter may not read.
        self.task_for(caller, Action::Drive, id)?;
        let store = self.store.clone();
        let mut rows = blocking(move || store.history(id.0, MAX_HISTORY)).await?;
        rows.reverse();
        Ok(rows)
    }

    /// The `count` entries that come just before entry `before`, oldest first.
    pub async fn entries_before(&self, caller: Caller, before: u64, count: u64) -> Result<Vec<Row>> {
        caller.may(Action::Browse)?;
        let (store, last) = (self.store.clone(), self.supervisor.head.borrow().seq.min(before.saturating_sub(1)));
        blocking(move || {
            let mut rows = Vec::new();
            let mut take = |seq, entry: &str, hash: &str| {
                rows.extend((seq <= last).then(|| Row { seq, entry: entry.to_owned(), hash: hash.to_owned() }));
                seq < last
            };
            store.scan(last.saturating_sub(count), &mut take).map(|()| rows)
        })
        .await
    }

    /// The task, and the rules, maps and agents that it is pinned to.
    pub fn show_with_rules(&self, caller: Caller, id: TaskId) -> Result<(TaskView, Arc<Rulebook>)> {
        let task = self.task_for(caller, Action::Read, id)?;
        Ok((self.view(&task), self.supervisor.rulebook(&task)))
    }

    pub fn repo_names(&self, caller: Caller) -> Result<Vec<String>> {
        caller.may(Action::Browse)?;
        Ok(sorted(self.known_repos().into_iter().map(|(name, ..)| name)))
    }

    pub fn worker_names(&self, caller: Caller) -> Result<Vec<String>> {
        caller.may(Action::Browse)?;
        let built_in = metacore_workers::BUILT_IN.into_iter().chain([EXTERNAL]).map(str::to_owned);
        Ok(sorted(self.site.settings().workers.keys().cloned().chain(built_in)))
    }

    /// One item now, and one whenever something that the hub shows may have changed, until it stops.
    pub fn stirrings(&self, caller: Caller) -> Result<impl Stream<Item = ()> + use<>> {
        caller.may(Action::Browse)?;
        let sources = (self.supervisor.head.subscribe(), self.supervisor.unlogged.subscribe());
        let later = stream::unfold(sources, async |(mut head, mut unlogged)| {
            let changed = tokio::select! {
                biased;
                changed = head.changed() => changed,
                changed = unlogged.changed() => changed,
            };
            changed.ok().map(|()| ((), (head, unlogged)))
        });
        Ok(stream::iter([()]).chain(later).take_until(self.shutdown.clone().cancelled_owned()))
    }
}

fn sorted(names: impl Iterator<Item = String>) -> Vec<String> {
    names.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

/// The words by which `text` is found, or finds: its runs of letters and digits, in lower case.
pub(crate) fn words(text: &str) -> Vec<String> {
    const MAX_SEARCHED_BYTES: usize = 16 << 10;
    const MAX_WORD_LETTERS: usize = 64;
    let text = text::clip(text, MAX_SEARCHED_BYTES).to_lowercase();
    let runs = text.split(|letter: char| !letter.is_alphanumeric()).filter(|run| !run.is_empty());
    runs.map(|run| run.chars().take(MAX_WORD_LETTERS).collect()).collect()
}
