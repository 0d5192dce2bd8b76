//! A vendor's interface at one address: the key, the bounds on an exchange, and the retries.

use std::marker::PhantomData;
use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use metacore_contracts::settings::ArbiterSettings;
use metacore_http::{Patience, http_client, retry_after};
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Client, Response, StatusCode, Url};
use serde_json::Value;

use crate::Unusable;
use crate::model::one_line;
use crate::providers::{Api, Provider, REPLY_TIMEOUT, Reply};
use crate::question::Question;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 2 << 20;
const MAX_COMPLAINT_BYTES: usize = 400;
/// A shorter key is a placeholder for a local server, and may well be a word of the message.
const MIN_SECRET_BYTES: usize = 8;

pub(crate) struct Endpoint<A> {
    client: Client,
    url: Url,
    model: String,
    key: Option<String>,
    api: PhantomData<A>,
}

enum Failure {
    /// It may pass: a busy server or a lost connection.
    Passing {
        cause: String,
        delay: Option<Duration>,
    },
    Lasting(String),
}

impl<A: Api> Endpoint<A> {
    pub fn new(settings: &ArbiterSettings, env: impl Fn(&str) -> Option<String>) -> Result<Self, Unusable> {
        let model = settings.model.as_deref().unwrap_or(A::MODEL).to_owned();
        let url = address::<A>(settings.base_url.as_deref().unwrap_or(A::BASE_URL), &model)?;
        let key = choose_key::<A>(settings.api_key_env.as_deref(), &url, env)?;
        let mut client = http_client().connect_timeout(CONNECT_TIMEOUT).timeout(REPLY_TIMEOUT);
        if is_loopback(&url) {
            client = client.no_proxy();
        }
        if url.scheme() == "http" {
            // Loading the system's roots takes time, and fails on a machine that has none.
            client = client.tls_certs_only([]);
        }
        let client = client.default_headers(headers::<A>(key.as_deref())?).build().map_err(|error| {
            Unusable::new(format!(
                "HTTPS cannot be set up ({}); install the system's CA certificates",
                metacore_http::root_cause(error)
            ))
        })?;
        Ok(Self { client, url, model, key, api: PhantomData })
    }

    /// The server's name for messages. The rest of the URL may hold a secret.
    fn server(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    async fn exchange(&self, question: &Question) -> Result<Value, Failure> {
        let request = self.client.post(self.url.clone()).json(&A::request(&self.model, question));
        let mut response = request.send().await.map_err(|error| self.lost(error))?;
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.lost(error))? {
            if bytes.len() + chunk.len() > MAX_REPLY_BYTES {
                let cause =
                    format!("{} sent more than {MAX_REPLY_BYTES} bytes; check `arbiter.base_url`", self.server());
                return Err(Failure::Lasting(cause));
            }
            bytes.extend_from_slice(&chunk);
        }
        // A server may quote the key back, and whatever it says can end up in the log.
        let mut body = String::from_utf8_lossy_owned(bytes);
        if let Some(key) = self.key.as_ref().filter(|key| key.len() >= MIN_SECRET_BYTES) {
            body = body.replace(key, "[key]");
        }
        if !response.status().is_success() {
            return Err(self.refused(&response, &body));
        }
        serde_json::from_str(&body).map_err(|_| {
            Failure::Lasting(format!("{} did not answer in JSON; check `arbiter.base_url`", self.server()))
        })
    }

    fn lost(&self, error: reqwest::Error) -> Failure {
        let server = self.server();
        if error.is_timeout() && !error.is_connect() {
            let seconds = REPLY_TIMEOUT.as_secs();
            return Failure::Lasting(format!("{server} gave no answer in {seconds} s; use a faster `arbiter.model`"));
        }
        let cause = metacore_http::root_cause(error);
        let cause = format!("the connection to {server} failed ({cause}); check the network and `arbiter.base_url`");
        Failure::Passing { cause, delay: None }
    }

    fn refused(&self, response: &Response, body: &str) -> Failure {
        let status = response.status();
        let error: Value = serde_json::from_str(body).unwrap_or_default();
        let complaint = match one_line(error["error"]["message"].as_str().unwrap_or(body), MAX_COMPLAINT_BYTES) {
            complaint if complaint.is_empty() => complaint,
            complaint => format!(" ({complaint})"),
        };
        let is_busy = status.is_server_error() || matches!(status.as_u16(), 408 | 409 | 429);
        let is_exhausted = status == StatusCode::PAYMENT_REQUIRED || A::is_exhausted(&error);
        let hint = match status {
            _ if is_exhausted => "add credit to the account, or raise its quota",
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => "check the key and `arbiter.api_key_env`",
            StatusCode::TOO_MANY_REQUESTS => "try again later, or raise the account's quota",
            _ if is_busy => "try again later",
            _ if status.is_redirection() => {
                "redirects are not followed, so put the final address in `arbiter.base_url`"
            }
            _ => "check `arbiter.model`, `arbiter.base_url` and the key",
        };
        let cause = format!("{} answered {}{complaint}; {hint}", self.server(), status.as_u16());
        let told = response.headers().get("x-should-retry").and_then(|should| should.to_str().ok()?.parse().ok());
        if !told.unwrap_or(is_busy && !is_exhausted) {
            return Failure::Lasting(cause);
        }
        Failure::Passing {
            cause,
            delay: retry_after(response.headers(), SystemTime::now()).max(A::retry_delay(&error)),
        }
    }
}

#[async_trait]
impl<A: Api> Provider for Endpoint<A> {
    async fn ask(&self, question: &Question) -> Result<Reply, Unusable> {
        let mut patience = Patience::default();
        loop {
            match self.exchange(question).await {
                Ok(body) => return A::reply(&body, &self.model, question),
                Err(Failure::Lasting(cause)) => return Err(Unusable::new(cause)),
                Err(Failure::Passing { cause, delay }) => match patience.next_wait(delay) {
                    Some(wait) => tokio::time::sleep(wait).await,
                    None => return Err(Unusable::new(cause)),
                },
            }
        }
    }
}

fn address<A: Api>(base: &str, model: &str) -> Result<Url, Unusable> {
    let bad = || Unusable::new(format!("`arbiter.base_url` is not an HTTP address; write it like {}", A::BASE_URL));
    let mut url = Url::parse(base).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(bad)?;
    let path = A::path(url.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default(), model);
    url.path_segments_mut().map_err(|()| bad())?.pop_if_empty().extend(path);
    Ok(url)
}

/// The vendor's usual variable is read only for the vendor's own server or this machine. Any other server gets a
/// key only when the operator has `named` its variable.
fn choose_key<A: Api>(
    named: Option<&str>,
    url: &Url,
    env: impl Fn(&str) -> Option<String>,
) -> Result<Option<String>, Unusable> {
    let is_vendors = Url::parse(A::BASE_URL).is_ok_and(|vendor| vendor.origin() == url.origin());
    let variable = named.or((is_vendors || is_loopback(url)).then_some(A::KEY_VARIABLE));
    let key = variable.and_then(|variable| read_key(variable, env));
    if key.is_some() || (A::SELF_HOSTED && !is_vendors && named.is_none()) {
        return Ok(key);
    }
    Err(Unusable::new(match variable {
        Some(name) if looks_like_a_variable(name) => {
            format!("`{name}` is not set in the daemon's environment; set it to the API key, then run `metacore stop`")
        }
        // It may be the key itself, put there by mistake, so it is not quoted.
        Some(_) => "the variable that `arbiter.api_key_env` names is not set; give its name there, not the key".into(),
        None => {
            "`arbiter.base_url` is not the vendor's server; name its key's variable in `arbiter.api_key_env`".into()
        }
    }))
}

pub(crate) fn read_key(variable: &str, env: impl Fn(&str) -> Option<String>) -> Option<String> {
    env(variable).map(|key| key.trim().to_owned()).filter(|key| !key.is_empty())
}

fn looks_like_a_variable(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_')
}

fn headers<A: Api>(key: Option<&str>) -> Result<HeaderMap, Unusable> {
    let mut headers = HeaderMap::new();
    for (name, value) in A::HEADERS {
        headers.insert(*name, HeaderValue::from_static(value));
    }
    if let Some(key) = key {
        let (name, prefix) = A::KEY_HEADER;
        let mut value = HeaderValue::try_from(format!("{prefix}{key}"))
            .map_err(|_| Unusable::new("the API key holds a line break or a control character; copy it again"))?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Ok(headers)
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
