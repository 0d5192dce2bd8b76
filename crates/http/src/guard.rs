//! Requests to a peer, and to wherever it points.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use metacore_contracts::settings::AllowedHost;
use metacore_contracts::text::clip;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue, LOCATION};
use reqwest::{Client, ClientBuilder, Response, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};
use url::Url;

use crate::address::{Screened, SystemResolver, is_forbidden};
use crate::client::{causes, http_client, retry_after, root_cause};

const MAX_REDIRECTS: usize = 5;
const TO_CONNECT: Duration = Duration::from_secs(10);
/// For a request with its redirects and, unless it is streamed, its reply, where the caller names no other bound.
const TO_ANSWER: Duration = Duration::from_secs(60);
const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_IDLE_CONNECTIONS: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refused {
    #[error("`{}` is not an http or https URL", clip(.0, 200))]
    NotHttp(String),
    #[error("a URL of `{0}` holds a user name or a password")]
    HasLogin(String),
    #[error("`{0}` is a link-local or metadata address, which the hub never calls")]
    Forbidden(String),
    #[error("`{0}` is not an allowed host; if you trust it, add it to `allow_hosts` under [a2a]")]
    NotAllowed(String),
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Refused(#[from] Refused),
    #[error("cannot reach it: {0}")]
    Unreachable(String),
    #[error("it answered {status}: {}", clip(.body.trim(), 500))]
    Status { status: StatusCode, retry_after: Option<Duration>, body: String },
    #[error("its reply is larger than {0} bytes")]
    TooLarge(usize),
    #[error("it redirected more than {MAX_REDIRECTS} times")]
    Redirects,
    #[error("its reply cannot be read: {}", clip(.0, 500))]
    Malformed(String),
}

impl Error {
    /// The same request may well work later.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Unreachable(_)) || matches!(self.status(), Some(408 | 500 | 502..=504))
    }

    pub fn status(&self) -> Option<u16> {
        if let Self::Status { status, .. } = self { Some(status.as_u16()) } else { None }
    }
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        let refused = causes(&error).find_map(|cause| cause.downcast_ref::<Refused>()).cloned();
        refused.map_or_else(|| Self::Unreachable(root_cause(error)), Self::Refused)
    }
}

impl From<tokio::time::error::Elapsed> for Error {
    fn from(_: tokio::time::error::Elapsed) -> Self {
        Self::Unreachable("no answer came in time".into())
    }
}

/// A header that goes to the guard's own origin, and to no other.
#[derive(Clone)]
pub struct Credential(HeaderName, HeaderValue);

impl Credential {
    /// None if either cannot stand in a header.
    pub fn new(header: &str, secret: &str) -> Option<Self> {
        let mut value = HeaderValue::from_str(secret).ok()?;
        value.set_sensitive(true);
        Some(Self(header.parse().ok()?, value))
    }
}

/// A GET or, with a body, a POST.
#[derive(Default)]
pub struct Request<'a> {
    pub json: Option<&'a Value>,
    pub headers: &'a [(&'static str, String)],
    pub credential: Option<&'a Credential>,
    pub patience: Option<Duration>,
}

/// Reaches the origin that the operator named, and the hosts that they allowed. Clones share their connections.
#[derive(Clone)]
pub struct Guard {
    client: Client,
    own: Arc<Url>,
    allowed: Arc<[AllowedHost]>,
}

impl Guard {
    /// It uses no proxy, which would resolve names where the guard cannot see.
    pub fn new(own: &str, allowed: &[AllowedHost]) -> Result<Self, Error> {
        Self::with(http_client().no_proxy(), own, allowed)
    }

    /// For a service that supplies no URLs. No other origin is reached, so the environment's proxy may be used.
    pub fn for_one_origin(own: &str) -> Result<Self, Error> {
        Self::with(http_client(), own, &[])
    }

    fn with(client: ClientBuilder, own: &str, allowed: &[AllowedHost]) -> Result<Self, Error> {
        let own = Url::parse(own).map_err(|_| Refused::NotHttp(own.to_owned()))?;
        let client = client.dns_resolver(Arc::new(Screened(SystemResolver))).connect_timeout(TO_CONNECT);
        let client = client.pool_max_idle_per_host(MAX_IDLE_CONNECTIONS).build()?;
        let guard = Self { client, own: own.into(), allowed: allowed.into() };
        guard.check(guard.own.as_str())?;
        Ok(guard)
    }

    /// The URL that the operator named.
    pub fn own(&self) -> &Url {
        &self.own
    }

    pub fn check(&self, url: &str) -> Result<Url, Refused> {
        let not_http = || Refused::NotHttp(url.to_owned());
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(not_http)?;
        let (host, port) = url.host().zip(url.port_or_known_default()).ok_or_else(not_http)?;
        if is_forbidden(&host) {
            Err(Refused::Forbidden(host.to_string()))
        } else if !url.username().is_empty() || url.password().is_some() {
            Err(Refused::HasLogin(host.to_string()))
        } else if self.is_own(&url) || self.allowed.iter().any(|entry| entry.admits(&url)) {
            Ok(url)
        } else {
            Err(Refused::NotAllowed(format!("{host}:{port}")))
        }
    }

    fn is_own(&self, url: &Url) -> bool {
        url.origin() == self.own.origin()
    }

    /// A reply with a status of 2xx.
    pub async fn send(&self, url: &str, request: Request<'_>) -> Result<Reply, Error> {
        let (mut url, deadline) = (self.check(url)?, Instant::now() + request.patience.unwrap_or(TO_ANSWER));
        let mut credential = request.credential;
        for _ in 0..=MAX_REDIRECTS {
            // Once it has left, a stranger chooses the path, so the credential does not come back with it.
            credential.take_if(|_| !self.is_own(&url));
            let call = match request.json {
                Some(json) => self.client.post(url.clone()).json(json),
                None => self.client.get(url.clone()),
            };
            let call = request.headers.iter().fold(call, |call, (name, value)| call.header(*name, value));
            let call = credential.iter().fold(call, |call, Credential(name, secret)| call.header(name, secret));
            let reply = Reply { response: timeout_at(deadline, Box::pin(call.send())).await??, deadline };
            let status = reply.response.status();
            // The others would turn a POST into a GET.
            let is_followed = matches!((status.as_u16(), request.json), (307 | 308, _) | (301..=303, None));
            match reply.header(LOCATION.as_str()).filter(|_| is_followed) {
                Some(next) => url = self.check(url.join(next).as_ref().map_or(next, Url::as_str))?,
                None if status.is_success() => return Ok(reply),
                None => {
                    let retry_after = retry_after(reply.headers(), SystemTime::now());
                    let body = reply.bytes(MAX_ERROR_BYTES).await.unwrap_or_default();
                    return Err(Error::Status { status, retry_after, body: String::from_utf8_lossy_owned(body) });
                }
            }
        }
        Err(Error::Redirects)
    }
}

pub struct Reply {
    response: Response,
    deadline: Instant,
}

impl Reply {
    pub fn headers(&self) -> &HeaderMap {
        self.response.headers()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers().get(name)?.to_str().ok()
    }

    pub async fn bytes(mut self, most: usize) -> Result<Vec<u8>, Error> {
        let mut body = Vec::new();
        while let Some(chunk) = timeout_at(self.deadline, self.response.chunk()).await?? {
            if body.len() + chunk.len() > most {
                return Err(Error::TooLarge(most));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    /// An empty body reads as an empty object.
    pub async fn json<T: DeserializeOwned>(self, most: usize) -> Result<T, Error> {
        let body = self.bytes(most).await?;
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
        serde_json::from_slice(if body.is_empty() { b"{}" } else { body })
            .map_err(|error| Error::Malformed(error.to_string()))
    }

    /// For a reader that bounds size and time itself.
    pub fn streamed(self) -> Response {
        self.response
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    fn verdict(allowed: &[&str], url: &str) -> Result<(), Refused> {
        let allowed: Vec<_> = allowed.iter().map(|entry| entry.parse().unwrap()).collect();
        Guard::new("https://agent.test/a2a", &allowed).unwrap().check(url).map(drop)
    }

    #[test]
    fn by_default_only_the_workers_own_origin_is_reached() {
        assert_eq!(verdict(&[], "https://AGENT.test:443/files/1"), Ok(()));
        for url in ["http://agent.test/", "https://agent.test:8443/", "https://agent.test.other.test/", "http://[::1]"]
        {
            assert!(matches!(verdict(&[], url), Err(Refused::NotAllowed(_))), "{url}");
        }
    }

    #[test]
    fn an_entry_admits_its_host_its_port_or_the_names_below_its_domain() {
        let allowed = [" Files.Test. ", "cdn.test:8443", "*.store.test", "::1", "[fd12::1]:80", "127.0.0.1"];
        let admitted = "http://files.test:81 https://files.test./ https://cdn.test:8443 https://a.b.store.test \
            http://[0::1]:9 http://[fd12::1] http://2130706433";
        for url in admitted.split_whitespace() {
            assert_eq!(verdict(&allowed, url), Ok(()), "{url}");
        }
        for url in ["https://cdn.test", "https://store.test", "https://restore.test", "https://a.files.test"] {
            assert!(matches!(verdict(&allowed, url), Err(Refused::NotAllowed(_))), "{url}");
        }
        for entry in ["*", "", "https://files.test", "files.test/a", "*.10.0.0.1", "files.test:http"] {
            assert!(entry.parse::<AllowedHost>().is_err(), "{entry}");
        }
    }

    #[test]
    fn no_setting_opens_a_metadata_address_another_scheme_or_a_login() {
        assert_matches!(verdict(&["169.254.169.254"], "http://0xa9fea9fe/"), Err(Refused::Forbidden(_)));
        assert_matches!(Guard::new("http://[fe80::1]/", &[]).map(drop), Err(Error::Refused(Refused::Forbidden(_))));
        for url in ["file:///notes.txt", "ftp://agent.test/", "data:text/plain,x", "/relative"] {
            assert!(matches!(verdict(&["agent.test"], url), Err(Refused::NotHttp(_))), "{url}");
        }
        assert_matches!(verdict(&[], "https://a:b@agent.test/"), Err(Refused::HasLogin(_)));
    }
}
