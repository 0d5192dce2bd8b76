//! Commands about the hub as a whole.

use metacore_contracts::text;
use metacore_engine::Result;
use metacore_engine::api::{Diagnosis, DoctorRequest, Pruned, QueueSwitch, Status};
use serde_json::json;

use crate::cli::args::Place;
use crate::cli::args::tasks::Switch;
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

pub async fn prune(out: Output) -> Result<Exit> {
    out.print(&Client::connect().await?.post(&["prune"])?.send().await?, |Pruned { checkouts, conversations }| {
        let (checkouts, conversations) =
            (text::count(*checkouts, "idle checkout"), text::count(*conversations, "ended task"));
        Text::of(format_args!(
            "Removed {checkouts}, and the agents' conversations of {conversations}. All unmerged work is kept."
        ))
    })
}
