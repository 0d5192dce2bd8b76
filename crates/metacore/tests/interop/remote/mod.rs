//! Real A2A servers as workers, real A2A clients as orchestrators, and the fakes before the vendors' own clients.

mod clients;
mod workers;

use std::process::Command;

use crate::support::{BUGGY, Hub, text};
use crate::{installed, script};

/// Runs one of the scripts here with the Python that has `kit`: `adk`, `1.0` or `0.3`.
fn python(hub: &Hub, name: &str, kit: &str, arguments: &[&str]) -> Command {
    let python = installed(if kit == "0.3" { "a2a-0.3/bin/python" } else { "a2a/bin/python" });
    hub.command(&text(&python), &[&["-Wignore", &text(&script(&format!("remote/{name}"))), kit], arguments].concat())
}

fn buggy_project() -> Hub {
    let hub = Hub::empty();
    hub.commit(&BUGGY);
    hub
}
