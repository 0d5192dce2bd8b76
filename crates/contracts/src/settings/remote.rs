//! The settings of workers on other machines, and of the hub as an A2A agent.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::{Host, Url};

use super::{WorkerKind, WorkerSettings};
use crate::ids::as_json_string;
use crate::{Span, text};

/// The keys of a worker of kind `a2a` or `jules`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RemoteSettings {
    /// An A2A agent's address, or its card's. For Jules, another address of its API.
    pub url: Option<String>,
    /// The name of the daemon's environment variable that holds the credential. For Jules, `JULES_API_KEY`.
    pub api_key_env: Option<String>,
    /// The agent is built with Google's ADK, and must run that kit's new executor.
    pub adk: bool,
    /// The URIs of the A2A extensions that the agent must confirm. With `adk`, by default that of the new executor.
    pub extensions: Option<Vec<String>>,
    /// Whether the hub approves Jules's plans, as it does by default, or holds the task with each.
    pub approve_plans: Option<bool>,
    /// Turns at once. For Jules 3 by default, and otherwise any number.
    #[schemars(range(min = 1, max = 100_000))]
    pub at_once: Option<usize>,
    /// Time with no sign of life before each nudge, in place of the repository's.
    pub stall: Option<Span>,
    /// The longest wait between two looks at a turn that is not streamed.
    pub poll: Option<Span>,
    /// By the name of a repo, the address at which this worker finds it.
    pub repos: BTreeMap<String, String>,
}

/// Whom the hub may call over A2A, and what a message that is only text means.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct A2aSettings {
    /// The hosts to which a card, a redirect or an artifact may lead, beside the origin of a worker's own `url`.
    pub allow_hosts: Vec<AllowedHost>,
    /// The repo of a message that names none. By default the only one that the hub knows.
    pub repo: Option<String>,
    /// The scope of a message that gives none. With none here either, any path may change and a person must approve.
    pub files: Vec<String>,
    pub worker: Option<String>,
    pub map: Option<String>,
}

/// `HOST`, `HOST:PORT`, or `*.DOMAIN` for every name below a domain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AllowedHost {
    host: Host,
    port: Option<u16>,
    is_domain: bool,
}

impl AllowedHost {
    pub fn admits(&self, url: &Url) -> bool {
        let is_same = match (&self.host, url.host()) {
            (Host::Domain(own), Some(Host::Domain(name))) => match name.trim_end_matches('.').strip_suffix(own) {
                Some(rest) if self.is_domain => rest.ends_with('.'),
                rest => rest == Some(""),
            },
            (own, other) => other.is_some_and(|other| *own == other),
        };
        is_same && self.port.is_none_or(|port| url.port_or_known_default() == Some(port))
    }
}

impl FromStr for AllowedHost {
    type Err = String;

    fn from_str(entry: &str) -> Result<Self, String> {
        let bad = || format!("`{}` is not HOST, HOST:PORT or *.DOMAIN", text::clip(entry, 200));
        let (entry, is_domain) = entry.trim().strip_prefix("*.").map_or((entry.trim(), false), |rest| (rest, true));
        if let (Ok(address), false) = (entry.parse::<Ipv6Addr>(), is_domain) {
            return Ok(Self { host: Host::Ipv6(address), port: None, is_domain });
        }
        let (host, port) = match entry.rsplit_once(':').filter(|_| !entry.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().map_err(|_| bad())?)),
            None => (entry, None),
        };
        match Host::parse(host.trim_end_matches('.')).map_err(|_| bad())? {
            Host::Domain(name) if name.contains('*') => Err(bad()),
            Host::Ipv4(_) | Host::Ipv6(_) if is_domain => Err(bad()),
            host => Ok(Self { host, port, is_domain }),
        }
    }
}

impl fmt::Display for AllowedHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.is_domain { "*." } else { "" }, self.host)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}
as_json_string!(AllowedHost, "HOST, HOST:PORT or *.DOMAIN");

impl WorkerKind {
    /// Its turns are taken on another machine.
    pub fn is_remote(self) -> bool {
        matches!(self, Self::A2a | Self::Jules)
    }
}

impl WorkerSettings {
    /// What is wrong with the keys that depend on the kind, and how to mend it.
    pub(super) fn misfit(&self) -> Option<(String, &'static str)> {
        let (remote, kind) = (&self.remote, self.kind);
        let foreign = [
            ("run", kind.is_remote() && !self.run.is_empty()),
            ("env", kind.is_remote() && !self.env.is_empty()),
            ("model", kind.is_remote() && self.model.is_some()),
            ("adk", kind != WorkerKind::A2a && remote.adk),
            ("extensions", kind != WorkerKind::A2a && remote.extensions.is_some()),
            ("approve_plans", kind != WorkerKind::Jules && remote.approve_plans.is_some()),
        ];
        let is_http = |url: &String| Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        if let Some((key, _)) = foreign.into_iter().find(|(_, is_given)| *is_given) {
            Some((format!("is of a kind that takes no `{key}`"), "remove that key, or change `kind`"))
        } else if !kind.is_remote() && *remote != RemoteSettings::default() {
            Some(("runs on this machine, but has a remote worker's keys".into(), "set `kind` to `a2a` or `jules`"))
        } else if !remote.url.as_ref().map_or(kind != WorkerKind::A2a, is_http) {
            Some(("needs an http or https `url`".into(), "give it `url = \"https://agent.example.com\"`"))
        } else {
            None
        }
    }
}
