//! `ListTasks`: the most recently changed first.

use std::cmp::Reverse;

use metacore_a2a::{Code, State, Task};
use metacore_contracts::{TaskId, Timestamp};
use metacore_core::view::TaskView;
use metacore_engine::api::{ListQuery, MAX_PAGE};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{CALLER, Call, Outcome, Refusal, tasks};

const DEFAULT_PAGE_SIZE: usize = 50;
const MAX_PAGE_SIZE: usize = 100;
/// A list must be counted and sorted whole, so it reaches back only this many tasks.
const MAX_LISTED: usize = 10_000;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct List {
    context_id: String,
    status: Option<State>,
    status_timestamp_after: Option<String>,
    page_size: Option<usize>,
    page_token: String,
    history_length: Option<u32>,
    include_artifacts: bool,
}

/// Where a task stands in the list. That of a page's last is the token for the next.
type Place = Reverse<(Timestamp, TaskId)>;

fn invalid(what: &str) -> Refusal {
    Refusal::new(Code::InvalidParams, what)
}

impl List {
    fn filter(&self) -> Outcome<impl Fn(&TaskView) -> bool> {
        let state = match &self.status {
            Some(State::Unknown(name)) if name == "TASK_STATE_UNSPECIFIED" => None,
            Some(State::Unknown(_)) => return Err(invalid("`status` is not a task's state")),
            state => state.as_ref(),
        };
        let since = self.status_timestamp_after.as_deref().map(humantime::parse_rfc3339).transpose();
        let since = since.map_err(|_| invalid("`statusTimestampAfter` is not a time in UTC, as RFC 3339 writes it"))?;
        Ok(move |view: &TaskView| {
            (self.context_id.is_empty() || self.context_id == tasks::context(view))
                && state.is_none_or(|state| *state == tasks::state(view))
                && since.is_none_or(|since| view.updated >= since.into())
        })
    }

    fn after(&self) -> Outcome<Option<Place>> {
        let read = |(at, id): (&str, &str)| Some(Reverse((Timestamp(at.parse().ok()?), id.parse().ok()?)));
        let place =
            || self.page_token.split_once('-').and_then(read).ok_or_else(|| invalid("`pageToken` is not valid"));
        (!self.page_token.is_empty()).then(place).transpose()
    }
}

impl Call {
    pub(super) async fn list(&self, request: List) -> Outcome<Value> {
        let size = request.page_size.unwrap_or(DEFAULT_PAGE_SIZE);
        if !(1..=MAX_PAGE_SIZE).contains(&size) {
            return Err(invalid(&format!("`pageSize` is from 1 to {MAX_PAGE_SIZE}")));
        }
        let (after, mut places) = (request.after()?, self.places(request.filter()?).await?);
        let total = places.len();
        places.retain(|place| Some(*place) > after);
        places.sort();
        let last = places.get(size - 1).filter(|_| places.len() > size);
        let show = |Reverse((_, id)): &Place| {
            let task = tasks::task(&self.engine.show(CALLER, *id)?, request.history_length);
            Ok(Task { artifacts: task.artifacts.filter(|_| request.include_artifacts), ..task }.json(self.version))
        };
        Ok(json!({
            "tasks": places.iter().take(size).map(show).collect::<Outcome<Vec<_>>>()?,
            "nextPageToken": last.map_or(String::new(), |Reverse((at, id))| format!("{}-{id}", at.0)),
            "pageSize": size,
            "totalSize": total,
        }))
    }

    async fn places(&self, matches: impl Fn(&TaskView) -> bool) -> Outcome<Vec<Place>> {
        let (mut places, mut before) = (Vec::new(), None);
        for _ in 0..MAX_LISTED / MAX_PAGE {
            let page =
                self.engine.list(CALLER, ListQuery { before, limit: Some(MAX_PAGE), ..ListQuery::default() }).await?;
            let Some(oldest) = page.first() else { break };
            before = Some(oldest.id);
            places.extend(page.iter().filter(|view| matches(view)).map(|view| Reverse((view.updated, view.id))));
        }
        Ok(places)
    }
}
