//! Commands about the hub as a whole.

use metacore_contracts::messages::Role;
use metacore_contracts::text;
use metacore_engine::Result;
use metacore_engine::api::{
    DeadLetter, Diagnosis, DoctorRequest, NewToken, Pruned, QueueSwitch, Revocation, Status, TokenView,
};
use serde_json::json;

use super::{accepted, task_id};
use crate::cli::args::{Place, Switch};
use crate::cli::client::Client;
use crate::cli::output::{Output, Text, note};
use crate::cli::{Exit, daemon, here, render};

/// The hub, if it runs. It is never started for this.
async fn running() -> Result<Option<Client>> {
    if let Some(named) = Client::named() {
        return named.map(Some);
    }
    let home = daemon::home()?;
    daemon::find(&home).await?.map(|daemon| Client::of(&home, &daemon)).transpose()
}

pub async fn status(out: Output) -> Result<Exit> {
    let Some(client) = running().await? else {
        out.print(&json!({"url": null, "pid": null}), |_| {
            Text::of("The daemon is not running. A command that needs it starts it.")
        })?;
        return Ok(Exit::Failure);
    };
    out.print(&client.get(&["status"])?.send::<Status>().await?, render::hub::status)
}

pub async fn stop(out: Output) -> Result<Exit> {
    let Some(client) = running().await? else {
        return out.print(&json!({"stopped": false}), |_| Text::of("The daemon is not running."));
    };
    let Status { pid, home, .. } = client.get(&["status"])?.send().await?;
    client.post(&["stop"])?.send::<()>().await?;
    daemon::wait_for_end(&metacore_engine::Home::new(home), pid).await?;
    out.print(&json!({"stopped": true}), |_| Text::of("Stopped."))
}

pub async fn doctor(out: Output) -> Result<Exit> {
    let repo =
        Place::default().query().inspect_err(|error| note(format_args!("no repository is checked: {error}"))).ok();
    let request = DoctorRequest { repo, env: here::toolchain() };
    let diagnoses: Vec<Diagnosis> = Client::connect().await?.post(&["doctor"])?.json(&request).send().await?;
    out.print(diagnoses.as_slice(), render::hub::diagnoses)?;
    Ok(if diagnoses.iter().all(|diagnosis| diagnosis.ok) { Exit::Success } else { Exit::Failure })
}

pub async fn queue(switch: Option<Switch>, out: Output) -> Result<Exit> {
    let client = Client::connect().await?;
    let (path, said) = match switch {
        None => return out.print(&client.get(&["queue"])?.send().await?, render::hub::queue),
        Some(Switch::Pause) => {
            ("pause", "The merge queue is paused. Approved tasks wait in MERGING until: metacore queue resume")
        }
        Some(Switch::Resume) => ("resume", "The merge queue is running."),
    };
    out.print(&client.post(&["queue", path])?.send::<QueueSwitch>().await?, |_| Text::of(said))
}

pub async fn create_token(role: Role, task: Option<&str>, out: Output) -> Result<Exit> {
    let request = NewToken { role, task: task.map(task_id).transpose()? };
    let created: TokenView = Client::connect().await?.post(&["tokens"])?.json(&request).send().await?;
    out.print(&created, |created| Text::of(&created.token))
}

pub async fn revoke_token(out: Output) -> Result<Exit> {
    let token = String::from_utf8_lossy(&here::read_stdin("the token")?).trim().to_owned();
    Client::connect().await?.post(&["tokens", "revoke"])?.json(&Revocation { token }).send::<()>().await?;
    out.print(&json!({"revoked": true}), |_| Text::of("Revoked."))
}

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

pub async fn prune(out: Output) -> Result<Exit> {
    out.print(&Client::connect().await?.post(&["prune"])?.send().await?, |Pruned { checkouts, conversations }| {
        let (checkouts, conversations) =
            (text::count(*checkouts, "idle checkout"), text::count(*conversations, "ended task"));
        Text::of(format_args!(
            "Removed {checkouts}, and the agents' conversations of {conversations}. All unmerged work is kept."
        ))
    })
}
