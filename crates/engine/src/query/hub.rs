//! What belongs to no single task: the queues, the repos, and the daemon itself.

use metacore_contracts::settings::A2aSettings;
use metacore_core::{Action, Caller};

use crate::api::{QueueEntry, QueueView, RepoQuery, RepoView, Status};
use crate::{Engine, Result};

impl Engine {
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
