//! `$METACORE_HOME/config.toml`: the operator's machine. Endpoints, secrets and the sandbox are set only here.

mod remote;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::remote::{A2aSettings, AllowedHost, RemoteSettings};
use crate::document::{Document, Problem};
use crate::forge::ForgeSettings;
use crate::rules::Rules;

/// The built-in worker whose turns something outside the hub takes.
pub const EXTERNAL: &str = "external";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// An address beyond loopback needs `[tls]`. Port 0 picks a free one. By default port 7411, or a free one if that is taken.
    #[schemars(with = "Option<String>")]
    pub listen: Option<SocketAddr>,
    /// Where others reach the hub, such as `https://hub.example.com`, if not at `listen`.
    pub public_url: Option<String>,
    /// A `postgres://` URL. By default the store is SQLite, in the hub's home.
    pub store: Option<String>,
    pub tls: TlsSettings,
    pub limits: HubLimits,
    pub repos: BTreeMap<String, RepoSettings>,
    pub workers: BTreeMap<String, WorkerSettings>,
    pub arbiter: ArbiterSettings,
    pub a2a: A2aSettings,
    pub sandbox: SandboxSettings,
    pub notify: NotifySettings,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TlsSettings {
    /// A PEM file with the certificate and its chain.
    pub certificate: Option<PathBuf>,
    /// A PEM file with the private key.
    pub key: Option<PathBuf>,
    /// A proxy in front of the hub provides TLS, and nothing else can reach `listen`.
    pub by_proxy: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HubLimits {
    /// Agents at once.
    #[schemars(range(min = 1, max = 10_000))]
    pub agents: usize,
    /// Gate commands at once.
    #[schemars(range(min = 1, max = 10_000))]
    pub gates: usize,
    /// Workspaces that each repository may have beyond one per agent, for `external` workers.
    #[schemars(range(max = 10_000))]
    pub checkouts: usize,
    /// What all tasks together may cost in one UTC day.
    #[schemars(range(min = 0))]
    pub daily_cost_usd: f64,
    pub daily_tokens: u64,
    /// No turn starts with less free disk than this.
    pub free_disk: Size,
    /// The most that is kept of one task's transcript.
    pub log_size: Size,
}

impl Default for HubLimits {
    fn default() -> Self {
        Self {
            agents: 4,
            gates: 2,
            checkouts: 16,
            daily_cost_usd: 100.0,
            daily_tokens: 100_000_000,
            free_disk: Size(bytesize::ByteSize::mb(250)),
            log_size: Size(bytesize::ByteSize::mb(16)),
        }
    }
}

/// A number of bytes, or text such as `500MB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline, extend("type" = ["string", "integer"]))]
pub struct Size(#[schemars(with = "Value")] pub bytesize::ByteSize);

impl Size {
    pub fn bytes(self) -> u64 {
        self.0.as_u64()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RepoSettings {
    /// A path or a URL.
    pub source: String,
    /// By default `local` for a path and `push` for a URL.
    #[serde(default)]
    pub merge: Option<MergeMode>,
    /// The branch that tasks merge into unless they name another.
    #[serde(default)]
    pub target: Option<String>,
    /// Ignored files that checkouts need. They are never committed.
    #[serde(default)]
    pub copy: Vec<String>,
    #[serde(flatten)]
    pub forge: ForgeSettings,
    /// Any key of the repository's own file. It wins over that file.
    #[serde(flatten)]
    #[schemars(with = "Rules")]
    pub rules: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum MergeMode {
    Local,
    Push,
    /// The forge merges, and the hub follows.
    PullRequest,
}

impl RepoSettings {
    /// Whether the operator has asked for anything that takes a forge.
    pub fn uses_a_forge(&self) -> bool {
        self.merge == Some(MergeMode::PullRequest) || self.forge != ForgeSettings::default()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WorkerSettings {
    pub kind: WorkerKind,
    /// The program and its arguments. The known agent programs are found on `PATH` without it.
    #[serde(default)]
    pub run: Vec<String>,
    /// Names of the daemon's environment variables that this worker is given.
    #[serde(default)]
    pub env: Vec<String>,
    #[serde(default)]
    pub model: Option<String>,
    #[serde(flatten)]
    pub remote: RemoteSettings,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum WorkerKind {
    Command,
    Claude,
    Codex,
    GeminiCli,
    Acp,
    A2a,
    Jules,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ArbiterSettings {
    pub kind: ArbiterKind,
    pub model: Option<String>,
    pub base_url: Option<String>,
    /// The name of the daemon's environment variable that holds the key.
    pub api_key_env: Option<String>,
    /// For kind `agent`: the worker that reviews.
    pub worker: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ArbiterKind {
    #[default]
    Rules,
    External,
    Gemini,
    Anthropic,
    Openai,
    Agent,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxSettings {
    pub enabled: bool,
    /// Further paths that agents and gates may write.
    pub write: Vec<PathBuf>,
    /// Further paths that agents and gates may read.
    pub read: Vec<PathBuf>,
}

impl Default for SandboxSettings {
    fn default() -> Self {
        Self { enabled: true, write: Vec::new(), read: Vec::new() }
    }
}

/// Where to tell the operator that a task is held, merged or failed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NotifySettings {
    /// A program and its arguments. It gets the notification as JSON on stdin.
    pub run: Vec<String>,
    /// A URL to which the notification is posted.
    pub url: Option<String>,
    /// The name of the daemon's environment variable that holds the webhook's signing secret.
    pub secret_env: Option<String>,
}

impl Settings {
    /// `file` names the text in messages.
    pub fn read(file: &str, text: &str) -> Result<Self, Problem> {
        let mut document = Document::toml(file, text)?;
        document.conform::<Self>()?;
        let settings: Self = document.decode()?;
        let refuse = |at: &[&str], message: String, hint| Err(document.problem(at, message, hint));
        let TlsSettings { certificate, key, by_proxy } = &settings.tls;
        let has_scheme =
            |url: &str, schemes: [&str; 2]| url.split_once("://").is_some_and(|(it, _)| schemes.contains(&it));
        if certificate.is_some() != key.is_some() {
            return refuse(
                &["tls"],
                "TLS needs both `certificate` and `key`".into(),
                "give the paths of both PEM files",
            );
        } else if let Some(address) = settings.listen.filter(|it| !it.ip().is_loopback() && key.is_none() && !by_proxy)
        {
            let hint = "use 127.0.0.1, or set `certificate` and `key` under [tls], or `by_proxy = true` if a proxy provides it";
            return refuse(&["listen"], format!("{address} is not a loopback address, so it needs TLS"), hint);
        } else if settings.public_url.as_ref().is_some_and(|url| !has_scheme(url, ["https", "http"])) {
            return refuse(&["public_url"], "this is not a web address".into(), "start it with `https://`");
        } else if settings.store.as_ref().is_some_and(|url| !has_scheme(url, ["postgres", "postgresql"])) {
            let hint = "write `postgres://USER@HOST/DATABASE`, or leave it out for SQLite";
            return refuse(&["store"], "this is not a PostgreSQL URL".into(), hint);
        }
        for name in settings.repos.keys() {
            let at = ["repos", name];
            document.decode_part::<Rules>(&at, &settings.repos[name].rules)?.check(&document, &at)?;
            let repo = &settings.repos[name];
            let is_path = repo.source.starts_with(['/', '~']) && repo.forge.forge_url.is_none();
            if is_path && repo.merge == Some(MergeMode::PullRequest) {
                let message = format!("a pull request cannot merge into the folder `{}`", repo.source);
                return refuse(&["repos", name, "source"], message, "set `source` to the URL of its remote");
            }
        }
        for (name, worker) in &settings.workers {
            if name == EXTERNAL {
                return refuse(&["workers", name], format!("`{name}` is a built-in worker"), "choose another name");
            } else if worker.run.is_empty() && matches!(worker.kind, WorkerKind::Command | WorkerKind::Acp) {
                let hint = "add `run = [\"PROGRAM\", \"ARGUMENT\"]` to it";
                return refuse(&["workers", name], format!("worker `{name}` has no program"), hint);
            } else if let Some((fault, hint)) = worker.misfit() {
                return refuse(&["workers", name], format!("worker `{name}` {fault}"), hint);
            }
        }
        if let Err(bad) = crate::Scope::new(&settings.a2a.files) {
            return refuse(&["a2a", "files"], bad.to_string(), "correct that entry");
        }
        for (key, paths) in [("write", &settings.sandbox.write), ("read", &settings.sandbox.read)] {
            if let Some(path) = paths.iter().find(|path| !path.is_absolute() && !path.starts_with("~")) {
                let message = format!("`{}` is not an absolute path", path.display());
                return refuse(&["sandbox", key], message, "start it with `/` or `~/`");
            }
        }
        if settings.notify.url.is_some() && settings.notify.secret_env.is_none() {
            let hint = "add `secret_env`, the name of the variable that holds the signing secret";
            return refuse(&["notify", "url"], "a webhook must be signed".into(), hint);
        }
        Ok(settings)
    }
}
