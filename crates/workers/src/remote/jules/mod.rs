//! Google's Jules: giving a turn to a session, once.

mod api;
mod job;
mod story;

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use metacore_contracts::settings::RemoteSettings;
use metacore_contracts::{CommitId, Span};
use metacore_http::{Credential, Error, Guard};
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::api::{Api, Session, State};
use self::job::Following;
use self::story::Story;
use super::patience::{POLL, TO_BEGIN, persist};
use super::{Code, Job, Remote, RemoteTurn, Thread, brief, read_bookmark, secret};
use crate::Failure;

const URL: &str = "https://jules.googleapis.com/v1alpha";
const KEY_VARIABLE: &str = "JULES_API_KEY";
/// It starts a machine and installs the project before it says anything, and is silent during each command.
const STALL: Span = Span::seconds(15 * 60);
/// What its smallest plan allows.
const AT_ONCE: usize = 3;
/// How far down the list of sessions a lost one is looked for.
const MAX_SESSION_PAGES: usize = 10;
/// The instructions that approve a plan for which the task was held.
const APPROVAL: &str = "approve";
const STOP: &str = "This task has been withdrawn. Stop working on it, and change nothing more.";

pub struct Jules {
    api: Api,
    approves_plans: bool,
    poll: Duration,
    repos: BTreeMap<String, String>,
}

/// What the log keeps of a turn.
#[derive(Clone, Serialize, Deserialize)]
struct Bookmark {
    tag: String,
    session: String,
    /// The number of the dispatch, and the base that it had.
    dispatch: u32,
    base: CommitId,
    /// In a session that had earlier turns: the key of their last activity.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    after: Option<String>,
}

impl Bookmark {
    /// A session cannot be moved to another commit, or be given what another agent wrote meanwhile.
    fn has_the_work_of(&self, turn: &RemoteTurn) -> bool {
        self.dispatch + 1 == turn.dispatch.number && (turn.code.work.is_none() || self.base == turn.code.base)
    }
}

impl Jules {
    pub fn new(settings: &RemoteSettings) -> Result<Self, Failure> {
        let variable = settings.api_key_env.as_deref().unwrap_or(KEY_VARIABLE);
        let key = Credential::new("X-Goog-Api-Key", &secret(variable)?);
        let key = key.ok_or_else(|| Failure::Login { message: format!("{variable} does not hold a key") })?;
        Ok(Self {
            api: Api { guard: Guard::for_one_origin(settings.url.as_deref().unwrap_or(URL))?, key },
            approves_plans: settings.approve_plans.unwrap_or(true),
            poll: settings.poll.map_or(POLL, |poll| poll.0),
            repos: settings.repos.clone(),
        })
    }

    /// Jules's name for the repository, once it has said that it knows it.
    async fn source(&self, code: &Code) -> Result<String, Failure> {
        let named = self.repos.get(&code.repo);
        let found = named.map_or(on_github(&code.address), |named| on_github(named).or(owner_and_name(named)));
        let repo = found.ok_or_else(|| {
            let advice = format!("give this worker `repos = {{ {:?} = \"OWNER/NAME\" }}`", code.repo);
            Failure::crash(format!(
                "Jules works only on GitHub, and {} is not there; {advice}",
                named.unwrap_or(&code.address)
            ))
        })?;
        let source = format!("sources/github/{repo}");
        match persist(TO_BEGIN, |_| self.api.source(&source)).await {
            Err(error) if error.status() == Some(404) => {
                Err(Failure::crash(format!("Jules does not know {repo}; connect it through the Jules GitHub app")))
            }
            known => Ok(known.map(|_| source)?),
        }
    }

    /// The API has no idempotency key, so a session carries its turn's tag in its title.
    async fn find(&self, tag: &str) -> Result<Option<Session>, Error> {
        let (mark, mut token) = (format!("[{tag}]"), None);
        for _ in 0..MAX_SESSION_PAGES {
            let page = self.api.sessions(token.as_deref()).await?;
            token = page.next();
            let found = page.items.into_iter().find(|session| session.title.starts_with(&mark));
            if found.is_some() || token.is_none() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    async fn create(&self, turn: &RemoteTurn, source: &str, may_be_sent: bool) -> Result<Session, Error> {
        if may_be_sent && let Some(found) = self.find(&turn.thread.tag).await? {
            return Ok(found);
        }
        let session = json!({
            "title": format!("[{}] {}", turn.thread.tag, turn.title),
            "prompt": format!("{}\n{}", turn.prompt, brief::checked_out(&turn.code)),
            "sourceContext": {"source": source, "githubRepoContext": {"startingBranch": turn.code.target}},
            "requirePlanApproval": true,
            // This opens no pull request. `MANUAL` is refused.
            "automationMode": "AUTOMATION_MODE_UNSPECIFIED",
        });
        self.api.create(&session).await
    }

    /// Gives the turn to an earlier session. Returns the last activity before its answer, or nothing if it takes no more.
    async fn resume(&self, id: &str, turn: &RemoteTurn) -> Result<Option<String>, Error> {
        let resume = async {
            let (session, mark) = (self.api.session(id).await?, format!("[{}]", turn.thread.tag));
            let (mut story, mut sent) = (Story::default(), None);
            story
                .read_on(&self.api, id, |activity| {
                    if activity.user_messaged.as_ref().is_some_and(|said| said.text.starts_with(&mark)) {
                        sent = Some(activity.key().to_owned());
                    }
                })
                .await?;
            let approves = turn.instructions.as_ref().is_some_and(|said| said.trim().eq_ignore_ascii_case(APPROVAL));
            match session.state {
                _ if sent.is_some() => return Ok(sent),
                _ if session.archived || story.newest.is_none() => return Ok(None),
                State::Failed | State::Unknown(_) => return Ok(None),
                State::AwaitingPlanApproval if approves => self.api.approve_plan(id).await?,
                _ => self.api.send(id, &format!("{mark}\n\n{}", turn.prompt)).await?,
            }
            Ok::<_, Error>(story.newest)
        };
        // A completed session is said to wake for a message, and has been seen to be gone.
        resume.await.or_else(|error| if error.status() == Some(404) { Ok(None) } else { Err(error) })
    }

    async fn hand_over(&self, turn: &RemoteTurn, earlier: Option<Bookmark>) -> Result<Bookmark, Failure> {
        let (tag, dispatch, base) = (turn.thread.tag.clone(), turn.dispatch.number, turn.code.base);
        if let Some(Bookmark { session, .. }) = earlier.as_ref().filter(|earlier| earlier.has_the_work_of(turn))
            && let after @ Some(_) = persist(TO_BEGIN, |_| self.resume(session, turn)).await?
        {
            turn.signs.note(format!("Jules took the turn in its session {session}"));
            return Ok(Bookmark { tag, session: session.clone(), dispatch, base, after });
        }
        // One that waits for an answer would otherwise keep its place among those that may run at once.
        if let Some(earlier) = earlier {
            _ = self.end(&earlier.session).await;
        }
        let source = self.source(&turn.code).await?;
        let session = persist(TO_BEGIN, |is_repeat| self.create(turn, &source, turn.may_be_sent || is_repeat)).await?;
        turn.signs.note(format!("Jules took the turn in a new session {} {}", session.id()?, session.url));
        Ok(Bookmark { tag, session: session.id()?, dispatch, base, after: None })
    }

    /// The API cannot cancel. A session that still works is told to stop, and one that is not over is archived.
    async fn end(&self, id: &str) -> Result<(), Error> {
        let session = self.api.session(id).await?;
        match session.state {
            _ if session.archived => return Ok(()),
            State::Completed | State::Failed => return Ok(()),
            // A message would wake it.
            State::AwaitingPlanApproval | State::AwaitingUserFeedback | State::Paused => {}
            _ => _ = self.api.send(id, STOP).await,
        }
        self.api.archive(id).await
    }
}

#[async_trait]
impl Remote for Jules {
    fn stall(&self, local: Span) -> Span {
        local.max(STALL)
    }

    fn at_once(&self) -> Option<usize> {
        Some(AT_ONCE)
    }

    async fn open(&self, turn: &RemoteTurn) -> Result<Box<dyn Job>, Failure> {
        let bookmark = match read_bookmark::<Bookmark>(&turn.thread) {
            Some(own) if own.tag == turn.thread.tag => {
                turn.signs
                    .note(format!("following the Jules session {} again, from the start of the turn", own.session));
                own
            }
            earlier => self.hand_over(turn, earlier).await?,
        };
        Ok(Box::new(Following {
            api: self.api.clone(),
            bookmark,
            approves_plans: self.approves_plans,
            poll: self.poll,
        }))
    }

    async fn nudge(&self, thread: &Thread, text: &str) -> Result<bool, Failure> {
        let Some(own) = read_bookmark::<Bookmark>(thread).filter(|own| own.tag == thread.tag) else { return Ok(false) };
        Ok(self.api.send(&own.session, text).await.map(|()| true)?)
    }

    async fn recall(&self, thread: &Thread) -> Result<(), Failure> {
        let known = read_bookmark::<Bookmark>(thread);
        let unacknowledged = match known.as_ref().filter(|known| known.tag == thread.tag) {
            Some(_) => None,
            None => self.find(&thread.tag).await?.map(|session| session.id()).transpose()?,
        };
        match unacknowledged.or(known.map(|known| known.session)) {
            Some(id) => Ok(persist(TO_BEGIN, |_| self.end(&id)).await?),
            None => Ok(()),
        }
    }

    async fn check(&self) -> Result<String, Failure> {
        Ok(self.api.sources().await.map(|_| "Jules accepts the key".into())?)
    }
}

/// `OWNER/NAME`, from any of the ways to write the URL of a repository on GitHub.
fn on_github(address: &str) -> Option<&str> {
    let address = address.trim();
    let (host, path) = address.split_once("://").map_or(address.split_once(':'), |(_, rest)| rest.split_once('/'))?;
    let host = host.rsplit('@').next()?.split(':').next()?;
    let is_github = ["github.com", "www.github.com", "ssh.github.com"].iter().any(|own| host.eq_ignore_ascii_case(own));
    owner_and_name(path).filter(|_| is_github)
}

fn owner_and_name(path: &str) -> Option<&str> {
    let path = path.trim().trim_end_matches('/');
    let path = path.trim_suffix(".git");
    let is_name = |name: &str| {
        !matches!(name, "" | "." | "..") && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b))
    };
    path.split_once('/').filter(|(owner, name)| is_name(owner) && is_name(name)).map(|_| path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_github_repository_is_known_by_any_of_its_urls() {
        let urls = "https://github.com/acme/calc https://x@GitHub.com/acme/calc.git/ git@github.com:acme/calc.git \
            ssh://git@ssh.github.com:443/acme/calc.git";
        for url in urls.split_whitespace() {
            assert_eq!(on_github(url), Some("acme/calc"), "{url}");
        }
        for other in ["/srv/acme/calc", "https://github.com.example/acme/calc", "https://github.com/acme/../x"] {
            assert_eq!(on_github(other), None, "{other}");
        }
    }
}
