//! The figures by which an operator's monitoring watches the hub.

use metacore_core::{Action, Caller, State};

use crate::{Engine, Result, blocking};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MetricKind {
    Gauge,
    Counter,
}

#[derive(Clone, Debug)]
pub struct Metric {
    pub name: &'static str,
    pub help: &'static str,
    pub kind: MetricKind,
    /// Each value, with the name and value of its label if it has one.
    pub samples: Vec<(Option<(&'static str, &'static str)>, f64)>,
}

fn gauge(name: &'static str, help: &'static str, value: f64) -> Metric {
    Metric { name, help, kind: MetricKind::Gauge, samples: vec![(None, value)] }
}

impl Engine {
    pub async fn metrics(&self, caller: Caller) -> Result<Vec<Metric>> {
        caller.may(Action::Browse)?;
        let store = self.store.clone();
        let count = move |state: State| Ok((Some(("state", state.name())), store.count(state.name(), 0)? as f64));
        let tasks = blocking(move || State::ALL.into_iter().map(count).collect::<Result<_>>()).await?;

        let (status, limits, site) = (self.status(caller)?, self.site.settings().limits.clone(), &self.site);
        let oldest = self.queue(caller)?.entries.iter().map(|entry| entry.age_seconds).max().unwrap_or(0);
        let running = [("agent", limits.agents, &site.agent_slots), ("gate", limits.gates, &site.gate_slots)];
        let slots = |name, help, value: fn(usize, usize) -> usize| Metric {
            samples: Vec::from(
                running.map(|(kind, all, free)| (Some(("kind", kind)), value(all, free.available_permits()) as f64)),
            ),
            ..gauge(name, help, 0.0)
        };
        Ok(vec![
            Metric { samples: tasks, ..gauge("tasks", "The hub's tasks in each state.", 0.0) },
            Metric {
                kind: MetricKind::Counter,
                ..gauge("log_entries_total", "Entries in the log.", status.log_entries as f64)
            },
            gauge("queue_paused", "1 while the merge queue is paused.", f64::from(status.queue_paused)),
            gauge("queue_oldest_seconds", "How long the oldest task has been in a merge queue.", oldest as f64),
            gauge("today_cost_usd", "What all tasks have cost in this UTC day.", status.today_cost_usd),
            gauge("today_tokens", "The tokens that all tasks have used in this UTC day.", status.today_tokens as f64),
            gauge("nodes", "The nodes that hold a lease.", status.nodes.len().max(1) as f64),
            slots("slots", "How many agents and gates this node may run at once.", |all, _| all),
            slots("slots_in_use", "How many agents and gates this node is running.", usize::saturating_sub),
        ])
    }
}
