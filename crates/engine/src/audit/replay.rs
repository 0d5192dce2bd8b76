//! Replaying the log, to show that the stored state is the one that it gives.

use std::collections::BTreeSet;

use metacore_contracts::TaskId;
use metacore_core::{Entry, EntryRef, Hub, Record};
use metacore_store::{Store, TaskRow};

use crate::Result;
use crate::ledger::{load_hub, task_row};

/// What differs between the store and a replay of the log up to entry `last`. The hub may be writing meanwhile.
pub(crate) fn differences(store: &dyn Store, last: u64) -> Result<Vec<String>> {
    let (mut hub, mut differing, mut problems) = (Hub::default(), BTreeSet::new(), Vec::new());
    let is_stored = |hub: &Hub, id: TaskId| {
        // Written out afresh, since an earlier version may have spelled the same task differently.
        let respelled =
            |row: TaskRow| Some(TaskRow { json: task_row(&serde_json::from_str(&row.json).ok()?).json, ..row });
        store.task(id.0).is_ok_and(|stored| stored.and_then(respelled) == hub.tasks.get(&id).map(|task| task_row(task)))
    };
    store.scan(0, &mut |seq, json, hash| {
        let Ok(entry) = serde_json::from_str::<Entry>(json) else {
            problems.push(format!("entry {seq} cannot be read"));
            return false;
        };
        let subject = if let Record::Task { task, .. } = entry.record { Some(task) } else { None };
        if seq <= last {
            hub.apply(&entry, &EntryRef { seq, hash: hash.to_owned() });
            match subject.map(|id| (id, hub.tasks.get(&id).map(|task| task.is_live()))) {
                // It was let go as complete, so the store lacks this event.
                Some((id, None)) => _ = differing.insert(id),
                // Ended tasks are let go, so that memory does not grow with the log.
                Some((id, Some(false))) if is_stored(&hub, id) => _ = hub.tasks.remove(&id),
                _ => {}
            }
        }
        seq < last
    })?;
    if !problems.is_empty() {
        return Ok(problems);
    }
    let stored = load_hub(store)?;
    let unlogged = (hub.last_task + 1..=stored.last_task).map(TaskId).take(1);
    differing.extend(hub.tasks.keys().copied().filter(|id| !is_stored(&hub, *id)).chain(unlogged));

    // Read last, so that whatever was written during the comparison is in it.
    let (mut has_grown, mut changed_since) = (false, BTreeSet::new());
    store.scan(last, &mut |_, json, _| {
        has_grown = true;
        if let Ok(Entry { record: Record::Task { task, .. }, .. }) = serde_json::from_str(json) {
            changed_since.insert(task);
        }
        true
    })?;
    problems.extend(
        differing.difference(&changed_since).map(|id| format!("the stored task {id} is not what the log gives")),
    );
    if !has_grown && (&stored.board, &stored.rulebooks, &stored.learning) != (&hub.board, &hub.rulebooks, &hub.learning)
    {
        problems.push("the stored tokens, rules, spend or labels are not what the log gives".into());
    }
    Ok(problems)
}
