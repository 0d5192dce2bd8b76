//! Reading the hub. Everything that is shown is durable, but for what a task is waiting for.

use std::io::{Read, Seek, SeekFrom};
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{self, Stream, StreamExt};
use metacore_contracts::TaskId;
use metacore_contracts::settings::A2aSettings;
use metacore_core::view::TaskView;
use metacore_core::{Action, Caller, Fault, Task};
use metacore_store::{Page, Row};

use crate::api::{
    Line, LineKind, ListQuery, LogPage, LogQuery, MAX_PAGE, QueueEntry, QueueView, RepoQuery, RepoView, Status,
};
use crate::supervisor::Following;
use crate::{Engine, Error, Result, blocking, ledger};

const DEFAULT_PAGE: usize = 100;
const MAX_SEARCH_WORDS: usize = 16;
const MAX_DIFF_BYTES: usize = 64 << 20;
const LOG_PAGE_BYTES: usize = 256 << 10;
/// What a task waits for is not logged, so a watcher looks at it this often.
const NOTE_INTERVAL: Duration = Duration::from_millis(400);

impl Engine {
    fn note(&self, task: &Task) -> Option<String> {
        if self.node.is_some() && self.require_reachable(&task.spec.lane.source).is_err() {
            return Some("every node to be on one machine, since its repo is a path".into());
        }
        let is_paused =
            task.queued().is_some_and(|queued| queued.intent.is_none()) && self.supervisor.board.borrow().queue_paused;
        if is_paused { Some("the merge queue, which is paused".into()) } else { self.supervisor.note(task.id) }
    }

    pub fn view(&self, task: &Task) -> TaskView {
        task.view(self.note(task))
    }

    pub fn show(&self, caller: Caller, id: TaskId) -> Result<TaskView> {
        Ok(self.view(&*self.task_for(caller, Action::Read, id)?))
    }

    pub async fn list(&self, caller: Caller, query: ListQuery) -> Result<Vec<TaskView>> {
        caller.may(Action::Browse)?;
        let words = crate::browse::words(query.search.as_deref().unwrap_or_default());
        if words.len() > MAX_SEARCH_WORDS {
            return Err(Error::invalid(format!("a search has {MAX_SEARCH_WORDS} words at most")).hint("leave some out"));
        }
        let page = Page {
            state: query.state.map(|state| state.name()),
            repo: query.repo,
            words,
            before: query.before.map(|task| task.0),
            limit: query.limit.unwrap_or(DEFAULT_PAGE).min(MAX_PAGE),
            ..Page::default()
        };
        let engine = self.clone();
        Ok(blocking(move || engine.summaries(&page)).await?.into_iter().rev().collect())
    }

    pub(crate) fn summaries(&self, page: &Page) -> Result<Vec<TaskView>> {
        Ok(ledger::readable(self.store.tasks(page)?).map(|task| task.summary(self.note(&task))).collect())
    }

    /// The task once `holds` is true of it.
    pub async fn wait_until(&self, id: TaskId, holds: impl Fn(&Task) -> bool) -> Result<Arc<Task>> {
        self.follow(id)?.until(holds).await
    }

    /// Each task as it is now and after its changes, until it has ended or is held, or the hub stops.
    /// Changes that come close together may show as one.
    pub fn watch(&self, caller: Caller, ids: &[TaskId]) -> Result<impl Stream<Item = TaskView> + use<>> {
        let mut streams = Vec::new();
        for id in ids {
            self.task_for(caller, Action::Read, *id)?;
            let start = Some((self.clone(), self.follow(*id)?, None));
            streams.push(Box::pin(stream::unfold(start, async |state| {
                let (engine, mut following, shown) = state?;
                let (task, note) = engine.next_sight(&mut following, shown).await;
                let view = task.view(note.clone());
                Some((view, (!task.is_settled()).then_some((engine, following, Some((task, note))))))
            })));
        }
        Ok(stream::select_all(streams).take_until(self.shutdown.clone().cancelled_owned()))
    }

    async fn next_sight(&self, following: &mut Following, shown: Option<Sight>) -> Sight {
        loop {
            let task = following.current();
            let note = self.note(&task);
            // A task that has come to rest is shown once its work is saved, so that whoever waits finds it.
            let is_tidying = task.state().is_at_rest() && !task.is_settled();
            if !is_tidying && shown.as_ref().is_none_or(|shown| !Arc::ptr_eq(&shown.0, &task) || shown.1 != note) {
                return (task, note);
            }
            _ = tokio::time::timeout(NOTE_INTERVAL, following.changed()).await;
        }
    }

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
                bytes < LOG_PAGE_BYTES
            };
            store.scan(seq, &mut take).map(|()| rows)
        })
        .await
    }

    /// The task's newest snapshot against its base.
    pub async fn diff(&self, caller: Caller, id: TaskId) -> Result<Vec<u8>> {
        let task = self.task_for(caller, Action::Read, id)?;
        let diff = self.diff_of(&task, MAX_DIFF_BYTES).await?;
        let too_large = || Error::new(Fault::TooLarge, format!("the diff is larger than {} MiB", MAX_DIFF_BYTES >> 20));
        if diff.len() < MAX_DIFF_BYTES { Ok(diff) } else { Err(too_large().hint("look at the task's branch with git")) }
    }

    pub(crate) async fn diff_of(&self, task: &Arc<Task>, max_bytes: usize) -> Result<Vec<u8>> {
        let none = || {
            let none = format!("task {} has no snapshot yet", task.id);
            Error::new(Fault::Conflict, none).hint("one is taken when a turn ends")
        };
        let repo = self.repo_of(task).await?;
        Ok(repo.diff(self.work_of(&*repo, task).await?.ok_or_else(none)?, max_bytes).await?.0)
    }

    /// An arbiter may not read transcripts: the author's story must not sway it.
    pub async fn logs(&self, caller: Caller, id: TaskId, query: LogQuery) -> Result<LogPage> {
        let settled = self.task_for(caller, Action::Drive, id)?.is_settled();
        let engine = self.clone();
        let (lines, cursor) = blocking(move || match engine.store.shared() {
            Some(store) => engine.shipped_output(store, id, query),
            None => engine.read_output(id, query),
        })
        .await?;
        Ok(LogPage { lines, cursor, settled })
    }

    /// A page of what this node's disk has.
    pub(crate) fn read_output(&self, id: TaskId, query: LogQuery) -> Result<(Vec<Line>, u64)> {
        let read = if query.gates {
            read_text(&self.home.gate_log(id), query.cursor)
        } else {
            metacore_workers::read_transcript(&self.home.transcript(id), query.cursor)
        };
        match read {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok((Vec::new(), query.cursor)),
            read => Ok(read?),
        }
    }

    /// The cursor at which the task's transcript ends now.
    pub async fn transcript_end(&self, caller: Caller, id: TaskId) -> Result<u64> {
        self.task_for(caller, Action::Drive, id)?;
        let engine = self.clone();
        blocking(move || match engine.store.shared() {
            Some(store) => Result::<_>::Ok(store.last_page(crate::nodes::output(id, false))?),
            None => Ok(metacore_workers::transcript_end(&engine.home.transcript(id))?),
        })
        .await
    }

    pub fn queue(&self, caller: Caller) -> Result<QueueView> {
        caller.may(Action::Browse)?;
        let (now, mut entries) = (crate::now(), Vec::new());
        for (lane, queue) in self.supervisor.queues() {
            entries.extend((1..).zip(queue.values()).map(|(place, task)| QueueEntry {
                id: task.id,
                repo: task.spec.repo.clone(),
                target: lane.target.clone(),
                place,
                age_seconds: task.queued().map_or(0, |queued| now.since(queued.since).as_secs()),
                state: task.summary(self.note(task)).waiting.unwrap_or_default(),
                title: task.title(),
            }));
        }
        Ok(QueueView { paused: self.supervisor.board().queue_paused, entries, batches: self.supervisor.batches.all() })
    }

    pub async fn repo(&self, caller: Caller, query: RepoQuery) -> Result<RepoView> {
        caller.may(Action::Browse)?;
        let found = self.find_repo(caller, &query.repo, query.target.as_deref()).await?;
        let (tip, rulebook) = self.rules_now(&found.lane).await?;
        let detected = self.site.repo(&found.lane.source).await?.detected(tip).await?;
        Ok(RepoView { name: found.name, target: found.lane.target, tip, rulebook, detected })
    }

    /// Where a caller reaches the hub who knows it as `host`. Clients refuse a card that names another origin.
    pub fn url_for(&self, host: Option<&str>) -> String {
        let (settings, local) = (self.site.settings(), &self.site.url);
        let has_tls = settings.tls.certificate.is_some() || settings.tls.by_proxy;
        match (host.filter(|host| local.strip_prefix("http://") != Some(host)), &settings.public_url) {
            (None, _) => local.clone(),
            (Some(_), Some(public)) => public.trim_end_matches('/').to_owned(),
            (Some(host), None) => format!("{}://{host}", if has_tls { "https" } else { "http" }),
        }
    }

    /// What an A2A message is taken to mean. Where the hub knows just one repo, that is the default.
    pub fn a2a_settings(&self, caller: Caller) -> Result<A2aSettings> {
        caller.may(Action::Drive)?;
        let (settings, known) = (self.site.refresh()?.a2a.clone(), self.known_repos());
        let only = known.first().filter(|(_, first, _)| known.iter().all(|(_, source, _)| source == first));
        Ok(A2aSettings { repo: settings.repo.or(only.map(|(name, ..)| name.clone())), ..settings })
    }

    pub fn status(&self, caller: Caller) -> Result<Status> {
        caller.may(Action::Browse)?;
        let board = self.supervisor.board();
        let today = board.spend.today(crate::now());
        Ok(Status {
            url: self.site.url.clone(),
            pid: std::process::id(),
            version: env!("CARGO_PKG_VERSION").into(),
            home: self.home.root().to_owned(),
            log_entries: self.supervisor.head.borrow().seq,
            queue_paused: board.queue_paused,
            today_cost_usd: today.cost_usd,
            today_tokens: today.tokens(),
            node: self.node.as_ref().map(|node| node.id),
            nodes: board.nodes.live.clone(),
        })
    }
}

/// A task, and what it waited for.
type Sight = (Arc<Task>, Option<String>);

/// A page of a plain text file, as one line of output.
fn read_text(path: &std::path::Path, cursor: u64) -> std::io::Result<(Vec<Line>, u64)> {
    let (mut file, mut bytes) = (std::fs::File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(cursor))?;
    file.take(LOG_PAGE_BYTES as u64).read_to_end(&mut bytes)?;
    bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n').map_or(bytes.len(), |last| last + 1));
    let line = (!bytes.is_empty()).then(|| Line::now(LineKind::Output, String::from_utf8_lossy(&bytes)));
    Ok((line.into_iter().collect(), cursor + bytes.len() as u64))
}
