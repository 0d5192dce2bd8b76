//! What running agents cost the daemon.

use serde_json::Value;

use crate::row;
use crate::scene::{Daemon, WRITE_NAMED, hub_with, show, spread_out, time, wait_for_merges};
use crate::support::{text, until};

pub fn many() {
    const AGENTS: usize = 200;
    let hub = hub_with(100, spread_out);
    let waits = format!(
        ": >\"$OUT/started.$METACORE_TASK\"; until [ -e \"$OUT/go\" ]; do echo working; sleep 2; done; {WRITE_NAMED}"
    );
    hub.configure(&format!("[limits]\nagents = {AGENTS}\n{}", hub.worker("script", &waits)));
    let daemon = Daemon::of(&hub);
    let idle = daemon.megabytes("VmRSS");
    let ids = daemon.submit(&hub, AGENTS, &Value::Null);
    until(|| ids.iter().all(|id| hub.out.join(format!("started.{id}")).exists()));
    std::fs::write(hub.out.join("go"), "").unwrap();
    wait_for_merges(&hub, &ids);
    row("Peak memory with 200 agents at once", daemon.megabytes("VmHWM"), "150 MB", format!("Idle: {idle}"));
}

pub fn flood() {
    const FLOOD: &str = "yes 'a line of output that is about as long as one from a compiler' | head -c 1000000000";
    let hub = hub_with(10, spread_out);
    hub.configure(&hub.worker("script", &format!("{FLOOD}; {WRITE_NAMED}")));
    let daemon = Daemon::of(&hub);
    let took = time(|| wait_for_merges(&hub, &daemon.submit(&hub, 1, &Value::Null)));
    let disk = hub.command("du", &["-sm", &text(&hub.home)]).output().unwrap().stdout;
    let disk = String::from_utf8_lossy(&disk).split_whitespace().next().unwrap().to_owned();
    let plain = time(|| hub.command("sh", &["-c", &format!("{FLOOD} | cat >/dev/null")]).status().unwrap());
    let measured = format!("{}, {} of memory, {disk} MB of disk", show(took), daemon.megabytes("VmHWM"));
    row("1 GB of an agent's output", measured, "Bounded", format!("Through `cat`: {}", show(plain)));
}
