//! Joining the other nodes, keeping a lease, taking it from the silent, and leaving.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use metacore_core::command::{Command, Membership};
use metacore_core::nodes::{BEAT, Vigil};
use metacore_store::{Page, Record};
use tokio::time::Instant;

use super::Node;
use crate::{Engine, Error, Result, blocking, ledger};

const BEATS: &str = "beat";
/// A node that cannot reach the store for this long stops, since nothing watches or bounds its agents meanwhile.
const LONGEST_OUTAGE: Duration = Duration::from_secs(5 * 60);
/// How long a node that is stopping may take to save its tasks' work for the others.
const HAND_OVER: Duration = Duration::from_secs(25);

impl Engine {
    pub(crate) async fn join(&self) -> Result<()> {
        let Some(node) = &self.node else { return Ok(()) };
        // The first node of a hub that came from SQLite is the only one that has its unmerged work.
        let is_first = self.supervisor.nodes.borrow().hub_ids.is_empty();
        let (store, live) = (self.store.clone(), Page { live_only: true, limit: usize::MAX, ..Page::default() });
        let inherited = if is_first { blocking(move || store.tasks(&live)).await? } else { Vec::new() };
        let inherited: Vec<_> =
            ledger::readable(inherited).filter(|task| task.snapshot.is_some() || task.unsaved.is_some()).collect();
        for task in &inherited {
            for (base, commit) in task.work() {
                if let Err(error) = self.share(task, base, commit).await {
                    tracing::warn!(task = %task.id, "only this node has its work: {}", self.site.redact(&error.message));
                }
            }
        }
        self.renew(node, &mut Vigil::default()).await?;
        join_all(inherited.iter().map(|task| self.claim(task)))
            .await
            .into_iter()
            .try_for_each(|claim| claim.map(drop))?;
        self.spawn(self.clone().keep_lease());
        self.spawn(self.clone().keep_shipping());
        Ok(())
    }

    async fn keep_lease(self) {
        let (Some(node), mut vigil, mut outage) = (&self.node, Vigil::default(), None) else { return };
        while self.sleep(BEAT).await.is_ok() {
            match self.renew(node, &mut vigil).await {
                Ok(()) => _ = outage.take().inspect(|_| tracing::info!("the store is back")),
                Err(error) if outage.is_none() => {
                    tracing::warn!("the lease cannot be renewed: {error}");
                    (outage, vigil) = (Some(Instant::now()), Vigil::default());
                }
                Err(error) if outage.is_some_and(|since: Instant| since.elapsed() > LONGEST_OUTAGE) => {
                    tracing::error!("stopping, because the store has been out of reach for too long: {error}");
                    self.shutdown.cancel();
                }
                Err(_) => {}
            }
        }
    }

    async fn renew(&self, node: &Node, vigil: &mut Vigil) -> Result<()> {
        let beat = Record { kind: BEATS, key: node.id.to_string(), json: crate::now().0.to_string() };
        let store = self.store.clone();
        let beats = blocking(move || store.put(&beat).and_then(|()| store.records(BEATS))).await?;
        let beats = BTreeMap::from_iter(beats);
        // This also makes up for a notification that was lost.
        self.catch_up().await?;
        let nodes = self.supervisor.nodes.borrow().clone();
        if !nodes.has(node.id) {
            let join = Membership::Join { node: node.id, host: node.host.clone(), hub_id: self.hub_id() };
            self.decide(Command::Membership(join)).await?;
            tracing::info!(node = %node.id, "joined the hub");
        }
        for silent in vigil.look(&nodes, |other| beats.get(&other.to_string()).cloned()) {
            tracing::warn!(node = %silent, "a node has fallen silent, so the others take its work");
            self.leave(silent).await?;
        }
        Ok(())
    }

    async fn leave(&self, node: metacore_contracts::NodeId) -> Result<()> {
        match self.decide(Command::Membership(Membership::Leave(node))).await {
            Err(error) if !error.is_superseded() => Err(error),
            _ => Ok(()),
        }
    }

    /// Once its workers have stopped: saves what they had done, so that other nodes go on from there at once.
    pub(crate) async fn hand_over(&self) {
        let Some(node) = &self.node else { return };
        // An outside worker may still be using its workspace.
        let own =
            self.supervisor.active().into_iter().filter(|task| task.runs_on == Some(node.id) && !task.is_external());
        let saves = own.filter_map(|task| {
            let (dispatch, errand) = (task.unsaved?.dispatch, self.errand(task));
            Some(async move { errand.save_work(dispatch).await })
        });
        let all =
            async { join_all(saves).await.into_iter().chain([self.leave(node.id).await]).collect::<Result<()>>() };
        let done = tokio::time::timeout(HAND_OVER, all).await.unwrap_or_else(|late| Err(Error::unavailable(late)));
        if let Err(error) = done {
            tracing::warn!("other nodes may have to take some turns again: {error}");
        }
    }

    /// Whether this node can do its part now.
    pub async fn readiness(&self) -> Result<()> {
        if self.shutdown.is_cancelled() {
            return Err(Error::stopping());
        }
        self.catch_up().await?;
        let has_lease = self.node.as_ref().is_none_or(|node| self.supervisor.nodes.borrow().has(node.id));
        if has_lease { Ok(()) } else { Err(Error::unavailable("this node has lost its lease, and is joining again")) }
    }
}
