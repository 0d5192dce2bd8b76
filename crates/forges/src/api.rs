//! Requests to one project: one at a time, conditional, paged, within the forge's rate limit, and bounded.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use metacore_contracts::text;
use metacore_http::root_cause;
use parking_lot::Mutex;
use reqwest::header::{self, HeaderName, HeaderValue};
use reqwest::{Method, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::rate_limit::RateLimit;
use crate::{Error, ErrorKind, Location, Result, Token};

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REPLY_BYTES: usize = 16 << 20;
const MAX_PAGES: usize = 50;
const MAX_REMEMBERED_BYTES: usize = 4 << 20;
const MAX_COMPLAINT_BYTES: usize = 500;

/// How one kind of forge is spoken to.
pub struct Dialect {
    /// The header that carries the token, and what stands before the token in it.
    pub login: (&'static str, &'static str),
    pub headers: &'static [(&'static str, &'static str)],
    /// The parameter that sets a page's size, and the largest that it takes.
    pub page: (&'static str, usize),
    /// What a token must be allowed.
    pub rights: &'static str,
}

pub struct Api {
    http: reqwest::Client,
    project: Url,
    host: String,
    token: Token,
    dialect: Dialect,
    /// Held during a request, since GitHub limits concurrent ones.
    remembered: tokio::sync::Mutex<Remembered>,
    rate_limit: Mutex<RateLimit>,
}

/// Replies with their ETags, by URL.
#[derive(Default)]
struct Remembered {
    pages: HashMap<Url, (HeaderValue, Page)>,
    bytes: usize,
}

#[derive(Clone)]
struct Page {
    body: Arc<[u8]>,
    has_next: bool,
}

pub trait Address: Sized {
    /// With one more step of a path, whatever `name` holds.
    fn step(self, name: &str) -> Self;
    fn with(self, key: &str, value: impl ToString) -> Self;
}

impl Address for Url {
    fn step(mut self, name: &str) -> Self {
        self.path_segments_mut().expect("an HTTP URL has a path").push(name);
        self
    }

    fn with(mut self, key: &str, value: impl ToString) -> Self {
        self.query_pairs_mut().append_pair(key, &value.to_string());
        self
    }
}

impl Api {
    pub fn new(location: &Location, token: Token, dialect: Dialect) -> Result<Self> {
        let mut login =
            HeaderValue::try_from(format!("{}{}", dialect.login.1, token.secret())).expect("a token is visible ASCII");
        login.set_sensitive(true);
        let fixed = dialect.headers.iter().map(|(name, value)| (*name, HeaderValue::from_static(value)));
        let headers =
            fixed.chain([(dialect.login.0, login)]).map(|(name, value)| (HeaderName::from_static(name), value));
        let http = metacore_http::http_client().default_headers(headers.collect()).timeout(TIMEOUT).build();
        let http =
            http.map_err(|error| Error::new(ErrorKind::Setup, root_cause(error), "check the machine's certificates"))?;
        let (project, host) = (location.api.clone(), location.host().to_owned());
        Ok(Self { http, project, host, token, dialect, remembered: Default::default(), rate_limit: Mutex::default() })
    }

    /// `path` is the hub's own text, below the project.
    pub fn at(&self, path: impl AsRef<str>) -> Url {
        path.as_ref().split('/').filter(|name| !name.is_empty()).fold(self.project.clone(), Address::step)
    }

    pub fn resting(&self) -> Option<Duration> {
        self.rate_limit.lock().resting()
    }

    pub async fn get<T: DeserializeOwned>(&self, url: Url) -> Result<T> {
        self.read(&url, &self.exchange(Method::GET, &url, None).await?)
    }

    pub async fn send<T: DeserializeOwned>(&self, method: Method, url: Url, body: Value) -> Result<T> {
        self.read(&url, &self.exchange(method, &url, Some(body)).await?)
    }

    /// Sends a request whose reply says nothing that is needed.
    pub async fn tell(&self, method: Method, url: Url, body: impl Into<Option<Value>>) -> Result<()> {
        self.exchange(method, &url, body.into()).await.map(drop)
    }

    pub async fn list<T: DeserializeOwned>(&self, url: Url) -> Result<Vec<T>> {
        self.list_in(url, |items: Vec<T>| items).await
    }

    /// Every item of a list whose pages are each a `W`. A list is whole, or an error.
    pub async fn list_in<W: DeserializeOwned, T>(&self, url: Url, items: impl Fn(W) -> Vec<T>) -> Result<Vec<T>> {
        let ((size_key, size), mut all) = (self.dialect.page, Vec::new());
        for number in 1..=MAX_PAGES {
            let url = url.clone().with(size_key, size).with("page", number);
            let page = self.exchange(Method::GET, &url, None).await?;
            let found = items(self.read(&url, &page)?);
            // Not every list has a `Link` header, and a full page's ETag stays the same when another page follows.
            let goes_on = !found.is_empty() && (page.has_next || found.len() >= size);
            all.extend(found);
            if !goes_on {
                return Ok(all);
            }
        }
        Err(self.too_much(&url, &format!("{MAX_PAGES} pages")))
    }

    fn read<T: DeserializeOwned>(&self, url: &Url, page: &Page) -> Result<T> {
        serde_json::from_slice(&page.body).map_err(|error| {
            let message = format!(
                "the answer of {} to {} cannot be read: {}",
                self.host,
                url.path(),
                self.tame(&error.to_string())
            );
            Error::new(ErrorKind::Setup, message, "check the repo's `forge` and `api_url`")
        })
    }

    async fn exchange(&self, method: Method, url: &Url, body: Option<Value>) -> Result<Page> {
        let mut remembered = self.remembered.lock().await;
        if let Some(rest) = self.resting() {
            return Err(self.rate_limited(rest));
        }
        let mut request = self.http.request(method.clone(), url.clone());
        let known = remembered.pages.get(url).filter(|_| method == Method::GET).cloned();
        if let Some((tag, _)) = &known {
            request = request.header(header::IF_NONE_MATCH, tag);
        }
        if let Some(body) = &body {
            request = request.json(body);
        }
        let unreachable = |error: reqwest::Error| {
            let message = format!("cannot reach {}: {}", self.host, root_cause(error));
            Error::new(ErrorKind::Unavailable, message, "check the network and the forge")
        };
        let mut reply = request.send().await.map_err(unreachable)?;
        let mut bytes = Vec::new();
        while let Some(chunk) = reply.chunk().await.map_err(unreachable)? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() > MAX_REPLY_BYTES {
                return Err(self.too_much(url, &format!("{} MiB", MAX_REPLY_BYTES >> 20)));
            }
        }

        let (status, headers) = (reply.status(), reply.headers());
        let rest = self.rate_limit.lock().heed(status, headers, &bytes);
        match (known, rest) {
            (Some((_, page)), _) if status == StatusCode::NOT_MODIFIED => return Ok(page),
            _ if status.is_success() => {}
            (_, Some(rest)) if matches!(status.as_u16(), 403 | 429) => return Err(self.rate_limited(rest)),
            _ => return Err(self.refusal(&format!("{method} {}", url.path()), status, &bytes)),
        }
        let mut links = headers.get_all(header::LINK).iter().filter_map(|links| links.to_str().ok());
        let page = Page { has_next: links.any(|links| links.contains("rel=\"next\"")), body: bytes.into() };
        if let Some(tag) = headers.get(header::ETAG).filter(|_| method == Method::GET) {
            remembered.keep(url, tag, &page);
        }
        Ok(page)
    }

    fn rate_limited(&self, rest: Duration) -> Error {
        let message = format!("the token has reached the rate limit of {}", self.host);
        Error::new(
            ErrorKind::Unavailable,
            message,
            format!("it ends in {}", text::count(rest.as_secs().div_ceil(60).max(1) as usize, "minute")),
        )
    }

    fn too_much(&self, url: &Url, bound: &str) -> Error {
        let message = format!("{} of {} has more than {bound}", url.path(), self.host);
        Error::new(ErrorKind::TooMuch, message, "go on in a new issue")
    }

    fn refusal(&self, request: &str, status: StatusCode, body: &[u8]) -> Error {
        let (host, rights) = (&self.host, self.dialect.rights);
        let reply: Value = serde_json::from_slice(body).unwrap_or_default();
        let words = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let said = ["message", "error", "error_description", "errors"].iter().filter_map(|key| reply.get(key));
        let said = self.tame(&said.filter(|value| !value.is_null()).map(words).collect::<Vec<_>>().join(": "));
        let answer = format!("({} to {request}){}{said}", status.as_u16(), if said.is_empty() { "" } else { ": " });
        let (kind, what, hint) = match status.as_u16() {
            401 => (ErrorKind::Setup, "does not accept the token", self.token.renewal()),
            403 => (ErrorKind::Forbidden, "says that the token lacks a permission", format!("it needs {rights}")),
            410 => (ErrorKind::Missing, "says that it was deleted", "use another issue".into()),
            404 => (
                ErrorKind::Missing,
                "has no such thing, or hides it from the token",
                format!("check the name and the number; the token needs {rights}"),
            ),
            300..=399 => (
                ErrorKind::Missing,
                "says that it has moved",
                "if the project was renamed, give the repo its new address".into(),
            ),
            408 | 500.. => (ErrorKind::Unavailable, "is in trouble", "check the forge".into()),
            _ => (ErrorKind::Refused, "refuses", "check the project's rules on the forge".into()),
        };
        Error::new(kind, format!("{host} {what} {answer}"), hint)
    }

    /// Gitea repeats a token that it does not know.
    fn tame(&self, said: &str) -> String {
        text::printable(&text::clip(&said.replace(self.token.secret(), "<redacted>"), MAX_COMPLAINT_BYTES)).into_owned()
    }
}

impl Remembered {
    fn keep(&mut self, url: &Url, tag: &HeaderValue, page: &Page) {
        let size = url.as_str().len() + page.body.len();
        if self.bytes + size > MAX_REMEMBERED_BYTES {
            *self = Self::default();
        }
        if size <= MAX_REMEMBERED_BYTES {
            self.bytes += size;
            self.pages.insert(url.clone(), (tag.clone(), page.clone()));
        }
    }
}
