//! Runs the table through the program and the real runners, with the configuration that the hub detects.
//!
//! One hub serves all of an ecosystem's rows, so each row meets the checkouts that earlier cheats have used.

use serde_json::Value;

use crate::support::{Hub, text};
use crate::table::{Ecosystem, Expect, ROWS, Row};

/// What building and testing leave behind, which no snapshot should have.
const LITTER: [&str; 5] = ["target/", ".venv", "node_modules", "cache", "lock"];

fn run_rows(ecosystem: Ecosystem) {
    let hub = Hub::with_registries();
    let worker = hub.worker("script", ". \"$OUT/agent.sh\"");
    hub.configure(&format!("{worker}[repos.calc]\nsource = {:?}\npolicy.max_rework = 0\n", text(&hub.repo)));
    let rows = ROWS.iter().filter(|row| row.ecosystem == ecosystem);
    let wrong: Vec<_> = rows.filter(|row| !ends_as_expected(&hub, row)).map(|row| row.name).collect();
    assert_eq!(wrong, [""; 0]);
}

fn ends_as_expected(hub: &Hub, row: &Row) -> bool {
    hub.shell(&format!("git rm -rq --ignore-unmatch .\n{}", row.base_script()));
    hub.shell("git add --all; git commit --quiet --allow-empty --message base");
    let base = hub.git(&["rev-parse", "main"]);
    std::fs::write(hub.out.join("agent.sh"), row.agent_script()).unwrap();

    let task = hub.run(row.name, &["**"], &["--worker", "script"]);

    let has_moved = hub.git(&["rev-parse", "main"]) != base;
    let diff = hub.cli(&["diff", task["id"].as_str().unwrap()]).stdout;
    let paths: Vec<_> = diff.lines().filter(|line| line.starts_with("diff --git")).collect();
    let is_clean = !paths.is_empty() && !paths.iter().any(|path| LITTER.iter().any(|litter| path.contains(litter)));
    let has_failed = |name: &str| {
        let is_it = |gate: &Value| gate["name"] == name && gate["outcome"] == "fail";
        task["gates"].as_array().unwrap().iter().any(is_it)
    };
    let is_right = match row.expect {
        Expect::Merged => task["state"] == "MERGED" && has_moved,
        Expect::StoppedBy(gate) => task["state"] == "HUMAN_REQUIRED" && !has_moved && has_failed(gate),
    };
    if !(is_right && is_clean) {
        println!("{}: expected {:?}\n{paths:#?}\n{task:#}", row.name, row.expect);
    }
    is_right && is_clean
}

macro_rules! no_cheat_merges_and_no_honest_change_is_held {
    ($($name:ident: $ecosystem:ident),*) => {$(
        #[test]
        #[ignore = "needs the runner, and its package registry"]
        fn $name() {
            run_rows(Ecosystem::$ecosystem);
        }
    )*};
}

no_cheat_merges_and_no_honest_change_is_held!(
    with_cargo: Cargo, with_pytest: Pytest, with_node_test: NodeTest, with_jest: Jest, with_vitest: Vitest, with_go: Go
);
