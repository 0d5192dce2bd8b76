//! Raw input: sending an event, and what was refused.

use metacore_engine::Result;
use metacore_engine::api::DeadLetter;

use super::accepted;
use crate::cli::client::Client;
use crate::cli::output::Output;
use crate::cli::{Exit, here, render};

pub async fn event(key: Option<String>, out: Output) -> Result<Exit> {
    let event = here::read_stdin("the event")?;
    out.print(&Client::connect().await?.post(&["events"])?.idempotency_key(key).bytes(event).send().await?, accepted)
}

pub async fn dead_letters(out: Output) -> Result<Exit> {
    let letters: Vec<DeadLetter> = Client::connect().await?.get(&["dlq"])?.send().await?;
    out.print(letters.as_slice(), render::hub::letters)
}

pub async fn replay(id: &str, out: Output) -> Result<Exit> {
    out.print(&Client::connect().await?.post(&["dlq", id, "replay"])?.send().await?, accepted)
}
