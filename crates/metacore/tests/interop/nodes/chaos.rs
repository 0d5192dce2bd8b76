//! Everything goes wrong at once, under load.

use std::collections::BTreeSet;
use std::time::Duration;

use rustix::process::Signal;

use super::PLAIN;
use super::cluster::{Cluster, Process, assert_verified, submit};
use crate::support::{Hub, until};

const TASKS: usize = 300;

#[test]
#[ignore = "needs PostgreSQL"]
fn three_nodes_merge_every_task_once_while_they_are_killed_and_frozen_and_the_database_crashes() {
    let cluster = Cluster::new(&PLAIN);
    // Each fault lets a further tenth of the tasks end, so that there is work to disturb however fast the machine is.
    let agent = r#"until [ -e "$OUT/go.$(((${METACORE_TASK#t} - 1) / 30))" ]; do [ -d "$OUT" ] || exit; sleep 0.5; done
        sleep 1; echo "$NODE" >"$METACORE_TASK.txt""#;
    let nodes = ["a", "b", "c"].map(|name| cluster.node(name, agent));
    nodes.iter().for_each(|node| _ = Process::of(node));
    let tasks: Vec<String> = nodes.iter().cycle().take(TASKS).map(|node| submit(node, "Write", &[])).collect();

    let holds_a_lease = |asked: &Hub, node: &str| asked.json(&["status"])["nodes"].get(node).is_some();
    let mut random = fastrand::Rng::with_seed(8);
    for fault in 0..TASKS / 30 {
        cluster.touch(&format!("go.{fault}"));
        std::thread::sleep(Duration::from_millis(random.u64(1000..3000)));
        let chosen = random.usize(..3);
        let (victim, witness) = (&nodes[chosen], &nodes[(chosen + 1) % 3]);
        let (process, id) = (Process::of(victim), victim.json(&["status"])["node"].as_str().unwrap().to_owned());
        match fault % 5 {
            0 => process.send(Signal::KILL),
            1 => {
                cluster.database.crash();
                cluster.database.resume();
            }
            2 => {
                let _frozen = process.freeze();
                until(|| !holds_a_lease(witness, &id));
            }
            3 => {
                process.send(Signal::KILL);
                until(|| !holds_a_lease(witness, &id));
            }
            _ => {
                let _frozen = process.freeze();
                std::thread::sleep(Duration::from_millis(random.u64(..3000)));
            }
        }
        Process::of(victim);
    }

    let waited = nodes[0].cli(&["wait"].into_iter().chain(tasks.iter().map(String::as_str)).collect::<Vec<_>>());
    assert_eq!(waited.code, 0, "{}", nodes[0].cli(&["list", "--state", "HUMAN_REQUIRED"]).stdout);
    let merged = cluster.merged();
    assert_eq!((merged.len(), BTreeSet::from_iter(&merged)), (TASKS, tasks.iter().collect()));
    let authors = cluster.git(&["grep", "-h", ".", "main", "--", "*.txt"]);
    assert_eq!((authors.lines().count(), BTreeSet::from_iter(authors.lines())), (TASKS, ["a", "b", "c"].into()));
    nodes.iter().for_each(|node| assert_verified(node, TASKS));
}
