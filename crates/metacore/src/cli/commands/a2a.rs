//! Looking at an A2A agent, under the same guard as a worker. It needs no daemon.

use metacore_a2a::Card;
use metacore_engine::{Error, Result};
use metacore_http::Guard;

use crate::cli::output::{Output, Text, note};
use crate::cli::{Exit, daemon};

pub async fn card(url: &str, out: Output) -> Result<Exit> {
    let allowed = daemon::home()?.settings()?.a2a.allow_hosts;
    let guard = Guard::new(url.trim(), &allowed).map_err(Error::invalid)?;
    let card = Card::fetch(&guard, None).await.map_err(|error| {
        Error::invalid(format!("the agent at {}: {error}", guard.own())).hint("give the agent's address, or its card's")
    })?;
    for interface in card.supported_interfaces.iter().filter(|interface| interface.is_over_http()) {
        if let Err(refused) = guard.check(&interface.url) {
            note(format_args!("a worker would not call {}: {refused}", interface.url));
        }
    }
    out.print(&card.json, |card| Text::of(format_args!("{card:#}")))
}
