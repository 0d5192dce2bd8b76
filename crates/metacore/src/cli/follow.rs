//! Following tasks: live on a terminal, plain lines in a pipe, and Ctrl-C only detaches.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use metacore_contracts::{TaskId, text};
use metacore_core::view::TaskView;
use metacore_core::{Fault, State};
use metacore_engine::{Error, Result};

use super::client::{Client, decode};
use super::output::{PLAIN, Text};
use super::render;

/// How often in a row the daemon may die under a command that follows it.
const MAX_RECONNECTS: usize = 5;

#[derive(Default)]
pub struct Follower {
    seen: BTreeMap<TaskId, TaskView>,
    /// None when following in silence.
    spinner: Option<ProgressBar>,
}

impl Follower {
    pub fn narrating() -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}").expect("the template is valid");
        let spinner = ProgressBar::new_spinner().with_style(style);
        if !spinner.is_hidden() {
            spinner.enable_steady_tick(Duration::from_millis(120));
        }
        Self { seen: BTreeMap::new(), spinner: Some(spinner) }
    }

    /// The tasks once each has ended, is held or waits for a held one, or none if the user pressed Ctrl-C.
    pub async fn follow(mut self, client: &Client, ids: &[TaskId]) -> Result<Option<Vec<TaskView>>> {
        let followed = tokio::select! {
            followed = self.through_crashes(client.clone(), ids) => Some(followed),
            _ = tokio::signal::ctrl_c() => None,
        };
        self.spinner.iter().for_each(ProgressBar::finish_and_clear);
        if followed.transpose()?.is_some() {
            return Ok(Some(ids.iter().map(|id| self.seen[id].clone()).collect()));
        }
        let running = self.running(ids);
        let ids = running.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ");
        let mut text = Text::of("\nDetached; the work goes on.");
        text.line(PLAIN, format_args!("  To follow it again: metacore wait {ids}"));
        text.line(
            PLAIN,
            format_args!("  To stop it:         metacore cancel {}", if running.len() == 1 { &ids } else { "TASK" }),
        );
        text.eprint();
        Ok(None)
    }

    fn running(&self, ids: &[TaskId]) -> Vec<TaskId> {
        ids.iter().copied().filter(|id| !self.seen.get(id).is_some_and(|task| task.state.is_at_rest())).collect()
    }

    /// Whether each of `ids` is at rest, or cannot start before a person has moved on another that is followed.
    fn is_over(&self, ids: &[TaskId]) -> bool {
        let mut stuck = BTreeSet::new();
        // A task can only wait for older ones, which come first.
        for task in self.seen.values() {
            let is_behind_one = task.state == State::Dispatched && task.after.iter().any(|id| stuck.contains(id));
            if task.state == State::HumanRequired || is_behind_one {
                stuck.insert(task.id);
            }
        }
        self.running(ids).iter().all(|id| stuck.contains(id))
    }

    async fn through_crashes(&mut self, mut client: Client, ids: &[TaskId]) -> Result<()> {
        let mut failures = 0;
        loop {
            match self.read(&client, &self.running(ids), &mut failures).await {
                Ok(()) if self.is_over(ids) => return Ok(()),
                Ok(()) => {
                    let again =
                        format!("`metacore wait {}` starts it again, and the work goes on", self.running(ids)[0]);
                    return Err(Error::unavailable("the hub was stopped").hint(again));
                }
                Err(error) if error.fault == Fault::Unavailable && failures < MAX_RECONNECTS => failures += 1,
                Err(error) => return Err(error),
            }
            tokio::time::sleep(Duration::from_millis(100) * failures as u32).await;
            client = Client::connect().await?;
        }
    }

    async fn read(&mut self, client: &Client, ids: &[TaskId], failures: &mut usize) -> Result<()> {
        let (mut body, mut pending) = (client.post(&["watch"])?.json(&ids).stream().await?, Vec::new());
        while let Some(chunk) = body.chunk().await? {
            *failures = 0;
            pending.extend_from_slice(chunk.as_ref());
            let whole_lines = pending.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
            let mut news = Text::default();
            for line in pending[..whole_lines].split_inclusive(|byte| *byte == b'\n') {
                let task: TaskView = decode(line)?;
                news.append(&render::task::news(self.seen.get(&task.id), &task));
                self.seen.insert(task.id, task);
            }
            pending.drain(..whole_lines);
            self.tell(&news);
            if self.is_over(ids) {
                break;
            }
        }
        Ok(())
    }

    fn tell(&self, news: &Text) {
        let Some(spinner) = &self.spinner else { return };
        if !news.is_empty() {
            spinner.suspend(|| news.eprint());
        }
        let mut running = self.seen.values().filter(|task| !task.state.is_at_rest());
        if let Some(first) = running.next().filter(|_| !spinner.is_hidden()) {
            let others = match running.count() {
                0 => String::new(),
                others => format!(" (and {})", text::count(others, "other task")),
            };
            spinner.set_message(text::printable(&format!("{} {}{others}", first.id, first.doing())).replace('\n', " "));
        }
    }
}
