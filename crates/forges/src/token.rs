//! Finding a forge's token: in the environment, or with the forge's own command-line program.

use std::process::Stdio;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use metacore_contracts::forge::ForgeKind;

use crate::{Error, ErrorKind, Location, Result};

/// A keyring may wait for a person who is not there.
const PATIENCE: Duration = Duration::from_secs(15);
/// Asking for a token must not make these programs call home.
const QUIET: [(&str, &str); 4] = [
    ("GH_NO_UPDATE_NOTIFIER", "1"),
    ("GH_TELEMETRY", "false"),
    ("GLAB_CHECK_UPDATE", "false"),
    ("GLAB_SEND_TELEMETRY", "false"),
];

/// It has no `Debug`, so that it cannot be logged by accident.
#[derive(Clone)]
pub struct Token {
    secret: String,
    pub(crate) origin: Origin,
}

#[derive(Clone)]
pub(crate) enum Origin {
    Variable(String),
    Program(&'static str),
}

impl Location {
    /// The variables in which its token is looked for, in order. As in `gh`, github.com's token goes to no other host.
    pub fn token_variables(&self) -> Vec<&str> {
        match (&self.token_env, self.kind) {
            (Some(name), _) => vec![name],
            (None, ForgeKind::Github) if self.host() == "github.com" || self.host().ends_with(".ghe.com") => {
                vec!["GH_TOKEN", "GITHUB_TOKEN"]
            }
            (None, ForgeKind::Github) => vec!["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"],
            (None, ForgeKind::Gitea) => vec!["GITEA_TOKEN"],
            (None, ForgeKind::Forgejo) => vec!["FORGEJO_TOKEN"],
            (None, ForgeKind::Gitlab) => vec!["GITLAB_TOKEN"],
        }
    }

    /// The program that may know the token, unless the operator has said where that is.
    fn token_program(&self) -> Option<(&'static str, &'static [&'static str])> {
        match self.kind {
            _ if self.token_env.is_some() => None,
            ForgeKind::Github => Some(("gh", &["auth", "token", "--hostname"])),
            ForgeKind::Gitlab => Some(("glab", &["config", "get", "token", "--host"])),
            ForgeKind::Gitea | ForgeKind::Forgejo => None,
        }
    }
}

impl Token {
    pub async fn find(location: &Location) -> Result<Self> {
        let variables = location.token_variables();
        let set = |name: &&str| Self::new(&std::env::var(name).ok()?, Origin::Variable((*name).to_owned()));
        let mut found = variables.iter().find_map(set);
        if let (None, Some((program, arguments))) = (&found, location.token_program()) {
            found = Self::ask(program, arguments, location.host()).await;
        }
        found.ok_or_else(|| {
            let login = location
                .token_program()
                .map_or(String::new(), |(program, _)| format!("run `{program} auth login`, or "));
            let hint =
                format!("{login}set {} and run `metacore stop`, so that the daemon starts with it", variables[0]);
            Error::new(ErrorKind::Setup, format!("there is no token for {}", location.host()), hint)
        })
    }

    async fn ask(program: &'static str, arguments: &[&str], host: &str) -> Option<Self> {
        let mut command = tokio::process::Command::new(program);
        // In a repository, `glab` would read that one's settings too.
        command.args(arguments).arg(host).current_dir("/").envs(QUIET).stdin(Stdio::null()).kill_on_drop(true);
        let output = tokio::time::timeout(PATIENCE, command.output()).await.ok()?.ok()?;
        Self::new(
            std::str::from_utf8(&output.stdout).ok().filter(|_| output.status.success())?,
            Origin::Program(program),
        )
    }

    fn new(text: &str, origin: Origin) -> Option<Self> {
        let secret = text.trim().to_owned();
        (!secret.is_empty() && secret.bytes().all(|byte| byte.is_ascii_graphic())).then_some(Self { secret, origin })
    }

    pub fn secret(&self) -> &str {
        &self.secret
    }

    /// The credentials for HTTP's `Basic` scheme with which git reaches the forge. Each takes any name with a token.
    pub fn for_git(&self) -> String {
        BASE64_STANDARD.encode(format!("oauth2:{}", self.secret))
    }

    /// How to put another in its place.
    pub(crate) fn renewal(&self) -> String {
        match &self.origin {
            Origin::Variable(name) => format!("put a valid token in {name}, and run `metacore stop`"),
            Origin::Program(program) => format!("run `{program} auth login`, and then `metacore stop`"),
        }
    }
}
