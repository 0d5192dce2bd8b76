//! Creating and revoking tokens.

use metacore_contracts::TaskId;
use metacore_contracts::messages::Role;
use metacore_engine::Result;
use metacore_engine::api::{NewToken, Revocation, TokenView};
use serde_json::json;

use crate::cli::client::Client;
use crate::cli::output::{Output, Text};
use crate::cli::{Exit, here};

pub async fn create(role: Role, task: Option<TaskId>, out: Output) -> Result<Exit> {
    let request = NewToken { role, task };
    let created: TokenView = Client::connect().await?.post(&["tokens"])?.json(&request).send().await?;
    out.print(&created, |created| Text::of(&created.token))
}

pub async fn revoke(out: Output) -> Result<Exit> {
    let token = String::from_utf8_lossy(&here::read_stdin("the token")?).trim().to_owned();
    Client::connect().await?.post(&["tokens", "revoke"])?.json(&Revocation { token }).send::<()>().await?;
    out.print(&json!({"revoked": true}), |_| Text::of("Revoked."))
}
