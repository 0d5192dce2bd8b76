//! Transcripts and gate output are copied into the store, so that any node shows them, and they outlive their own.

use metacore_contracts::TaskId;
use metacore_core::nodes::BEAT;
use metacore_store::{Output, Shared};

use crate::api::{Line, LogQuery};
use crate::ledger::decode;
use crate::{Engine, Result, blocking};

/// The most pages of one stream in one go, so that an agent's flood holds nothing up for long.
const MAX_PAGES: usize = 64;

pub(crate) fn output(task: TaskId, gates: bool) -> Output {
    Output { task: task.0, name: if gates { "gates" } else { "transcript" } }
}

impl Engine {
    pub(super) async fn keep_shipping(self) {
        while self.sleep(BEAT).await.is_ok() {
            let may_grow =
                self.supervisor.active().into_iter().filter(|it| it.queued().is_some() || self.is_in_charge(it));
            self.ship_output(may_grow.map(|task| task.id).collect()).await;
        }
    }

    /// What cannot be copied now stays on this node's disk, and goes with the next.
    pub(crate) async fn ship_output(&self, mut tasks: Vec<TaskId>) {
        tasks.retain(|task| self.node.is_some() && self.home.task(*task).exists());
        if !tasks.is_empty() {
            let engine = self.clone();
            let mut streams = tasks.into_iter().flat_map(|task| [(task, false), (task, true)]);
            _ = blocking(move || streams.try_for_each(|(task, gates)| engine.ship(task, gates))).await;
        }
    }

    fn ship(&self, task: TaskId, gates: bool) -> Result<()> {
        let (Some(node), Some(store)) = (&self.node, self.store.shared()) else { return Ok(()) };
        let mark = self.home.task(task).join(output(task, gates).name).with_extension("shipped");
        for _ in 0..MAX_PAGES {
            let _one_at_a_time = node.shipping.lock();
            let cursor = std::fs::read_to_string(&mark).ok().and_then(|text| text.parse().ok()).unwrap_or(0);
            let (lines, cursor) = self.read_output(task, LogQuery { gates, cursor })?;
            if lines.is_empty() {
                break;
            }
            let json = serde_json::to_string(&lines).expect("lines are plain data");
            store.add_page(output(task, gates), &json, self.site.settings().limits.log_size.bytes())?;
            std::fs::write(&mark, cursor.to_string())?;
        }
        Ok(())
    }

    pub(crate) fn shipped_output(&self, store: &dyn Shared, task: TaskId, query: LogQuery) -> Result<(Vec<Line>, u64)> {
        self.ship(task, query.gates)?;
        let Some((cursor, json)) = store.page(output(task, query.gates), query.cursor)? else {
            return Ok((Vec::new(), query.cursor));
        };
        Ok((decode(format_args!("the output of {task}"), &json)?, cursor))
    }
}
