//! Trying the hub, and setting it up.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use metacore_contracts::messages::Role;

#[derive(Debug, Subcommand)]
pub enum Setup {
    /// Watch the hub take four scripted tasks, in a throwaway repository
    Demo {
        /// Then show them in the web console, until Ctrl-C
        #[arg(long)]
        open: bool,
    },
    /// Write .metacore/config.toml from what is detected, or copy a built-in for editing
    Init {
        /// Copy this built-in map to .metacore/maps/
        #[arg(long, value_name = "NAME")]
        map: Vec<String>,
        /// Copy this built-in agent to .metacore/agents/
        #[arg(long, value_name = "NAME")]
        agent: Vec<String>,
    },
    /// Check git, the sandbox, the agents and this repository's test command
    Doctor,
    /// Register and list repositories
    #[command(subcommand)]
    Repo(Repo),
    /// Create and revoke tokens
    #[command(subcommand)]
    Token(Token),
}

#[derive(Debug, Subcommand)]
pub enum Repo {
    /// Add a repository to the operator's config
    Add {
        /// What tasks call it
        name: String,
        /// A path is merged into in place; a URL is pushed to
        #[arg(value_name = "PATH|URL")]
        source: String,
        #[command(flatten)]
        forge: OnForge,
    },
    /// List the repositories in the operator's config
    List,
}

#[derive(Debug, Args)]
pub struct OnForge {
    /// How a change reaches the target
    #[arg(long, value_name = "MODE", value_parser = ["local", "push", "pull-request"], ignore_case = true)]
    pub merge: Option<String>,
    /// The kind of its forge [default: known for github.com, gitlab.com, gitea.com and codeberg.org]
    #[arg(long, value_name = "KIND", value_parser = ["github", "gitea", "forgejo", "gitlab"], ignore_case = true)]
    pub forge: Option<String>,
    /// Take the issues that are given this label as tasks
    #[arg(long)]
    pub label: Option<String>,
    /// The variable that holds the forge's token
    #[arg(long, value_name = "NAME")]
    pub token_env: Option<String>,
}

#[derive(Debug, Subcommand)]
pub enum Token {
    /// Print a new token, once
    Create {
        /// What its holder may do
        #[arg(long, ignore_case = true, value_parser = roles())]
        role: Role,
        /// For a worker: the external task whose dispatch it is for
        #[arg(long)]
        task: Option<String>,
    },
    /// Revoke the token on stdin
    Revoke,
}

fn roles() -> impl TypedValueParser<Value = Role> {
    PossibleValuesParser::new(["operator", "orchestrator", "arbiter", "worker"])
        .try_map(|name| serde_json::from_value(name.to_lowercase().into()))
}
