//! Webhooks, and how the watcher and the attendants of one repo call each other.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use metacore_contracts::forge::{Issue, Thread};
use metacore_contracts::text;
use metacore_core::Fault;
use metacore_forges::webhook::{self, Delivery, HeaderMap};
use parking_lot::Mutex;
use tokio::sync::{Notify, broadcast};

use super::DUTY;
use crate::repo::public;
use crate::{Address, Engine, Error, Input, Result, blocking};

pub const MAX_DELIVERY_BYTES: usize = 4 << 20;
/// How much of a refused delivery is kept as a dead letter.
const MAX_KEPT_BYTES: usize = 4 << 10;
const MAX_REMEMBERED: usize = 256;

#[derive(Clone, Copy, Debug)]
pub(super) enum Nudge {
    Changed(Thread),
    /// A check's result is in no list of changes, so any delivery may be about one.
    Checks,
    /// Changes may have been missed.
    Everything,
}

/// By source.
#[derive(Default)]
pub(super) struct Bells(Mutex<BTreeMap<String, Arc<Bell>>>);

impl Bells {
    pub fn of(&self, source: &str) -> Arc<Bell> {
        self.0.lock().entry(source.to_owned()).or_default().clone()
    }
}

pub(super) struct Bell {
    /// Wakes the watcher.
    pub rung: Notify,
    pub nudges: broadcast::Sender<Nudge>,
    deliveries: Mutex<VecDeque<String>>,
    /// Issues as they were when a delivery first showed them with the label.
    pub pinned: Mutex<BTreeMap<Thread, Issue>>,
}

impl Default for Bell {
    fn default() -> Self {
        let nudges = broadcast::Sender::new(MAX_REMEMBERED);
        Self { rung: Notify::new(), nudges, deliveries: Mutex::default(), pinned: Mutex::default() }
    }
}

impl Bell {
    fn ring(&self, Delivery { id, relabelled }: Delivery, label: Option<&str>) {
        if let Some(id) = id.map(|id| text::clip(&id, 100).into_owned()) {
            let mut deliveries = self.deliveries.lock();
            if deliveries.contains(&id) {
                return;
            }
            deliveries.push_front(id);
            deliveries.truncate(MAX_REMEMBERED);
        }
        if let Some((issue, label)) = relabelled.zip(label) {
            let mut pinned = self.pinned.lock();
            if !issue.has_label(label) {
                pinned.remove(&issue.thread);
            } else if pinned.len() < MAX_REMEMBERED {
                pinned.entry(issue.thread).or_insert(issue);
            }
        }
        self.rung.notify_one();
    }
}

impl Engine {
    /// Takes a delivery for the repo called `name`. One that is refused goes to the DLQ.
    pub async fn webhook(&self, name: &str, headers: &HeaderMap, body: &[u8]) -> Result<()> {
        let Err(error) = self.take_delivery(name, headers, body).await else { return Ok(()) };
        let input = Input { to: Address::Forge, body: &body[..body.len().min(MAX_KEPT_BYTES)], idempotency_key: None };
        Err(self.refuse(None, input, error).await)
    }

    async fn take_delivery(&self, name: &str, headers: &HeaderMap, body: &[u8]) -> Result<()> {
        // The sender is a stranger so far, and is not told what is wrong with the operator's file.
        let settings = self.site.refresh().unwrap_or_else(|_| self.site.settings());
        let repo = settings.repos.get(name);
        let secret = repo.and_then(|repo| std::env::var(repo.forge.webhook_secret_env.as_ref()?).ok());
        let Some((repo, secret)) = repo.zip(secret.filter(|secret| !secret.trim().is_empty())) else {
            return Err(Error::new(Fault::NotFound, format!("the repo `{}` takes no webhooks", text::clip(name, 80)))
                .hint("set its `webhook_secret_env`, and start the daemon with that variable"));
        };
        if body.len() > MAX_DELIVERY_BYTES {
            return Err(Error::new(
                Fault::TooLarge,
                format!("the delivery is larger than {} MiB", MAX_DELIVERY_BYTES >> 20),
            )
            .hint("the next poll finds what it was about"));
        }
        let source = public(&repo.source);
        let delivery =
            webhook::verify(self.site.locate(&source).await?.kind, secret.trim(), headers, body, crate::now())?;
        self.site.forges.bells.of(&source).ring(delivery, repo.forge.label.as_deref());
        self.pass_on(source.into_owned()).await
    }

    /// Among several nodes, a delivery may reach another than the one that watches the forges.
    async fn pass_on(&self, source: String) -> Result<()> {
        if self.node.as_ref().is_none_or(|node| self.supervisor.nodes.borrow().for_duty(DUTY) == Some(node.id)) {
            return Ok(());
        }
        let store = self.store.clone();
        blocking(move || store.shared().map_or(Ok(()), |shared| shared.ring(&source))).await
    }

    /// Lets other nodes wake this one's watchers.
    pub(super) fn hear_other_nodes(&self) {
        if let Some(shared) = self.store.shared() {
            let bells = self.site.forges.bells.clone();
            shared.on_ring(Box::new(move |source| bells.of(source).rung.notify_one()));
        }
    }
}
