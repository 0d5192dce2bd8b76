//! The client of the hub's HTTP interface.

use metacore_contracts::TaskId;
use metacore_core::Fault;
use metacore_core::view::TaskView;
use metacore_engine::api::{ListQuery, MAX_PAGE, RepoQuery, RepoView};
use metacore_engine::{Error, Home, Result, Secret};
use reqwest::{Method, RequestBuilder, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::daemon::{self, Running, VERSION};
use super::output::note;

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    url: String,
    token: String,
    as_orchestrator: bool,
}

/// Set, even if blank: a token that a script failed to get must not turn into the operator's.
fn given_token() -> Option<String> {
    std::env::var_os("METACORE_TOKEN").map(|token| token.to_string_lossy().trim().escape_default().to_string())
}

impl Client {
    pub fn new(url: &str, token: String) -> Result<Self> {
        // A plain URL is this machine's daemon: no proxy, and no certificates to load.
        let http = metacore_http::http_client();
        let http = if url.starts_with("https:") { http } else { http.no_proxy().tls_certs_only([]) };
        let http = http.build().map_err(Error::unavailable)?;
        Ok(Self { http, url: url.trim_end_matches('/').to_owned(), token, as_orchestrator: false })
    }

    /// The hub that `METACORE_URL` names; or else the home's daemon, which is started if it is not running.
    pub async fn connect() -> Result<Self> {
        if let Some(named) = Self::named() {
            return named;
        }
        let home = daemon::home()?;
        Self::of(&home, &daemon::find_or_start(&home).await?)
    }

    pub fn named() -> Option<Result<Self>> {
        let url = std::env::var("METACORE_URL").ok().filter(|url| !url.is_empty())?;
        let needed = || Error::invalid("METACORE_URL is set, and METACORE_TOKEN is not").hint("set both, or neither");
        Some(given_token().ok_or_else(needed).and_then(|token| Self::new(&url, token)))
    }

    pub fn of(home: &Home, daemon: &Running) -> Result<Self> {
        if daemon.version != VERSION {
            note(format_args!(
                "the daemon is version {}, and this program is {VERSION}; run `metacore stop`, and the next command starts this one",
                daemon.version
            ));
        }
        let operators = || Ok::<_, Error>(Secret::read(home)?.operator_token().to_owned());
        Self::new(&daemon.url, given_token().map_or_else(operators, Ok)?)
    }

    /// With an operator's token, it has an orchestrator's rights alone.
    pub fn never_the_operator(self) -> Self {
        Self { as_orchestrator: true, ..self }
    }

    /// Whether it has the operator's own token, and not one that it was given.
    pub fn is_operator(&self) -> bool {
        given_token().is_none() && !self.as_orchestrator
    }

    /// `path` is a list of segments, so that an id that a user typed stays one segment.
    fn request(&self, method: Method, path: &[&str]) -> Result<Call> {
        // A URL would drop these, and name another route.
        if let Some(id) = path.iter().find(|id| matches!(**id, "" | "." | "..")) {
            return Err(Error::invalid(format!("`{id}` is not an id")));
        }
        let invalid = || {
            Error::invalid(format!("`{}` is not the URL of a hub", self.url))
                .hint("METACORE_URL takes the one that `metacore status` prints there")
        };
        let mut url = reqwest::Url::parse(&self.url).map_err(|_| invalid())?;
        url.path_segments_mut().map_err(|()| invalid())?.pop_if_empty().push("v1").extend(path);
        let request = self.http.request(method, url).bearer_auth(&self.token);
        Ok(Call(if self.as_orchestrator { request.header(metacore_server::ACT_AS_ORCHESTRATOR, "1") } else { request }))
    }

    pub fn get(&self, path: &[&str]) -> Result<Call> {
        self.request(Method::GET, path)
    }

    pub fn post(&self, path: &[&str]) -> Result<Call> {
        self.request(Method::POST, path)
    }

    /// Asks for `action` on a task.
    pub fn act(&self, task: TaskId, action: &str) -> Result<Call> {
        self.post(&["tasks", &task.to_string(), action])
    }

    pub async fn task(&self, task: TaskId) -> Result<TaskView> {
        self.get(&["tasks", &task.to_string()])?.send().await
    }

    /// The newest `wanted` tasks that pass `filter`, oldest first, from as many pages as that takes.
    pub async fn tasks(&self, filter: &ListQuery, wanted: usize) -> Result<Vec<TaskView>> {
        let mut newest_first: Vec<TaskView> = Vec::new();
        while newest_first.len() < wanted {
            let (asked, before) =
                ((wanted - newest_first.len()).min(MAX_PAGE), newest_first.last().map(|task| task.id));
            let query = ListQuery { before, limit: Some(asked), ..filter.clone() };
            let page: Vec<TaskView> = self.get(&["tasks"])?.query(&query).send().await?;
            let is_last = page.len() < asked;
            newest_first.extend(page.into_iter().rev());
            if is_last {
                break;
            }
        }
        newest_first.reverse();
        Ok(newest_first)
    }

    pub async fn repo(&self, query: &RepoQuery) -> Result<RepoView> {
        self.get(&["repo"])?.query(query).send().await
    }
}

/// A request in the making.
pub struct Call(RequestBuilder);

fn unreachable(error: reqwest::Error) -> Error {
    Error::unavailable(format!("lost the connection to the hub: {}", metacore_http::root_cause(error)))
        .hint("`metacore status` says whether it runs")
}

impl Call {
    pub fn query(self, query: &impl Serialize) -> Self {
        Self(self.0.query(query))
    }

    pub fn json(self, body: &impl Serialize) -> Self {
        Self(self.0.json(body))
    }

    pub fn bytes(self, body: Vec<u8>) -> Self {
        Self(self.0.body(body))
    }

    pub fn idempotency_key(self, key: Option<String>) -> Self {
        Self(key.into_iter().fold(self.0, |request, key| request.header("idempotency-key", key)))
    }

    pub async fn stream(self) -> Result<Body> {
        let response = self.0.send().await.map_err(unreachable)?;
        let status = response.status();
        if status.is_success() {
            return Ok(Body(response));
        }
        let error = response.json().await.unwrap_or_else(|_| Error::unavailable(format!("the hub answered {status}")));
        if error.fault == Fault::Unauthenticated && given_token().is_some() {
            return Err(error.hint("set METACORE_TOKEN to a token from `metacore next` or `metacore token create`"));
        }
        Err(error)
    }

    pub async fn send<T: DeserializeOwned>(self) -> Result<T> {
        decode(&self.stream().await?.whole().await?)
    }
}

pub fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|error| {
        Error::invalid(format!("the hub's reply cannot be read: {error}"))
            .hint("if it is another version, run `metacore stop`")
    })
}

/// A reply's body, as it arrives.
pub struct Body(Response);

impl Body {
    pub async fn chunk(&mut self) -> Result<Option<impl AsRef<[u8]> + use<>>> {
        self.0.chunk().await.map_err(unreachable)
    }

    pub async fn whole(self) -> Result<Vec<u8>> {
        Ok(self.0.bytes().await.map_err(unreachable)?.into())
    }
}
