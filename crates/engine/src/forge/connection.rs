//! Each repo's forge, with its token, which goes to the forge and to git and nowhere else.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use metacore_contracts::forge::{ForgeSettings, Issue, MergeWays, Project, Thread};
use metacore_contracts::settings::{MergeMode, RepoSettings};
use metacore_forges::{ErrorKind, Forge, Location, Token};
use parking_lot::Mutex;

use super::webhook::Bells;
use crate::repo::local_path;
use crate::site::{Site, repo_settings};
use crate::tokens::sign;
use crate::{Error, Result, blocking};

const USUAL_POLL: Duration = Duration::from_secs(60);

/// By source. Nothing is here for a repo that has not needed its forge.
#[derive(Default)]
pub(crate) struct Forges {
    connections: Mutex<BTreeMap<String, Arc<Connection>>>,
    pub(super) bells: Arc<Bells>,
}

pub(crate) struct Connection {
    forge: Box<dyn Forge>,
    location: Location,
    token: Token,
    pub settings: ForgeSettings,
}

impl Deref for Connection {
    type Target = dyn Forge;

    fn deref(&self) -> &Self::Target {
        &*self.forge
    }
}

impl Connection {
    async fn open(source: &str, settings: ForgeSettings) -> Result<Self> {
        let location = locate(source, &settings).await?;
        let token = Token::find(&location).await?;
        let forge = metacore_forges::connect(&location, token.clone())?;
        Ok(Self { forge, location, token, settings })
    }

    /// What tells the hub's own text about `subject`. It follows from the token, which every node of a hub has, and
    /// without which nobody can write it first.
    pub fn mark(&self, subject: &str) -> String {
        format!("<!-- metacore {} -->", &sign(self.token.secret().as_bytes(), subject.as_bytes())[..24])
    }

    /// The comment with that mark.
    pub async fn said(&self, thread: Thread, subject: &str) -> Result<Option<u64>> {
        let (mark, comments) = (self.mark(subject), self.comments(thread).await?);
        Ok(comments.into_iter().find(|comment| comment.body.contains(&mark)).map(|comment| comment.id))
    }

    /// The project, if the token may work on it.
    async fn writable(&self) -> Result<Project> {
        let project = self.project().await?;
        let read_only = || Error::invalid(format!("the token's user may only read {}", self.location.page));
        project.may_write.then_some(project).ok_or_else(|| read_only().hint("give that user write access"))
    }

    /// None if the issue is gone. A token that has lost the whole project is told the same, and that is an error.
    pub async fn surviving_issue(&self, number: u64) -> Result<Option<Issue>> {
        match self.issue(number).await {
            Err(error) if error.kind == ErrorKind::Missing => Ok(self.project().await.map(|_| None)?),
            issue => Ok(Some(issue?)),
        }
    }

    /// The ways in which the hub may merge a pull request into `target`. There is at least one.
    pub async fn ways(&self, target: &str) -> Result<MergeWays> {
        let MergeWays { mut open, advice } = self.ways_to_merge(target).await?;
        let unsafe_merge = format!("{} would merge an untested tree if `{target}` moved meanwhile", self.location.page);
        if open.is_empty() {
            return Err(Error::invalid(unsafe_merge).hint(advice));
        } else if let Some(chosen) = self.settings.merge_method {
            open.retain(|way| way.method() == chosen);
            if open.is_empty() {
                let message = format!("with the method `{chosen}`, {unsafe_merge}");
                return Err(Error::invalid(message).hint("take `merge_method` out of the repo's settings"));
            }
        }
        Ok(MergeWays { open, advice })
    }
}

/// What git fetches `source` from: itself or, for a folder, its `origin`.
pub(crate) async fn remote_of(source: &str) -> Result<String> {
    let Some(path) = local_path(source) else { return Ok(source.to_owned()) };
    Ok(blocking(move || metacore_git::origin(&path)).await?.unwrap_or_default())
}

async fn locate(source: &str, settings: &ForgeSettings) -> Result<Location> {
    Ok(Location::of(&remote_of(source).await?, settings)?)
}

/// The default branch of a repo that uses a forge, which shows that its settings and its token work.
pub async fn default_target(repo: &RepoSettings) -> Result<String> {
    Ok(Connection::open(&repo.source, repo.forge.clone()).await?.writable().await?.default_branch)
}

impl Forges {
    pub fn resting(&self, source: &str) -> Option<Duration> {
        self.connections.lock().get(source)?.resting()
    }

    pub fn secrets(&self) -> Vec<String> {
        let connections = self.connections.lock();
        connections.values().flat_map(|it| [it.token.secret().to_owned(), it.token.for_git()]).collect()
    }
}

impl Site {
    fn own_settings(&self, source: &str) -> RepoSettings {
        let unlisted = || RepoSettings { source: source.to_owned(), ..RepoSettings::default() };
        repo_settings(&self.settings(), source).cloned().unwrap_or_else(unlisted)
    }

    pub fn merges_by_pull_request(&self, source: &str) -> bool {
        repo_settings(&self.settings(), source).is_some_and(|repo| repo.merge == Some(MergeMode::PullRequest))
    }

    /// Whether `source` is a URL for which the operator has set up a forge.
    pub fn is_kept_by_a_forge(&self, source: &str) -> bool {
        local_path(source).is_none() && self.own_settings(source).uses_a_forge()
    }

    pub(super) fn poll(&self, source: &str) -> Duration {
        self.own_settings(source).forge.poll.map_or(USUAL_POLL, |span| span.0)
    }

    pub async fn locate(&self, source: &str) -> Result<Location> {
        let own = self.own_settings(source);
        locate(&own.source, &own.forge).await
    }

    pub async fn forge(&self, source: &str) -> Result<Arc<Connection>> {
        let own = self.own_settings(source);
        let known = || self.forges.connections.lock().get(source).filter(|known| known.settings == own.forge).cloned();
        if let Some(known) = known() {
            return Ok(known);
        }
        let opened = Arc::new(Connection::open(&own.source, own.forge.clone()).await?);
        // Those who opened it at the same moment must share one rate limit.
        let connection = known().unwrap_or(opened);
        self.forges.connections.lock().insert(source.to_owned(), connection.clone());
        self.keep_secret(self.forges.secrets());
        Ok(connection)
    }

    /// Finds what would stop a task at its forge, before an agent is paid. With no `target`, the project's own is meant.
    pub async fn check_forge(&self, source: &str, target: Option<&str>) -> Result<String> {
        let forge = self.forge(source).await?;
        let project = forge.writable().await?;
        if self.merges_by_pull_request(source) {
            forge.ways(target.unwrap_or(&project.default_branch)).await?;
        }
        Ok(format!("the token may write to {}", forge.location.page))
    }

    /// The token for git, where the operator has set up a forge that git reaches over HTTP.
    pub async fn git_login(&self, source: &str) -> Option<String> {
        let own = self.is_kept_by_a_forge(source).then(|| self.own_settings(source))?;
        let forge = Box::pin(self.forge(source)).await.ok()?;
        forge.location.serves(&own.source).then(|| forge.token.for_git())
    }

    /// With a forge's token or a webhook's secret, an agent could approve and merge its own work.
    pub fn keep_forge_secrets_from(&self, worker: &str) -> Result<()> {
        let settings = self.settings();
        let Some(given) = settings.workers.get(worker).map(|worker| &worker.env).filter(|env| !env.is_empty()) else {
            return Ok(());
        };
        let (value, mut secrets) =
            (|name: &str| Some(std::env::var(name).ok()?.trim().to_owned()), self.forges.secrets());
        for repo in settings.repos.values().filter(|repo| repo.uses_a_forge()) {
            let location = Location::of(&repo.source, &repo.forge).ok();
            let named = repo.forge.token_env.iter().chain(&repo.forge.webhook_secret_env).map(String::as_str);
            secrets.extend(location.iter().flat_map(Location::token_variables).chain(named).filter_map(value));
        }
        match given.iter().find(|name| value(name).is_some_and(|given| !given.is_empty() && secrets.contains(&given))) {
            None => Ok(()),
            Some(name) => {
                Err(Error::invalid(format!("the worker `{worker}` would be given {name}, a secret of the hub's forge"))
                    .hint("take it out of that worker's `env`, or give the hub a token of its own with `token_env`"))
            }
        }
    }
}
