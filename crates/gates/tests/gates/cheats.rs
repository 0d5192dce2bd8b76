//! Runs the table against the real runners. One checkout serves all of an ecosystem's rows, one after another.

use metacore_contracts::evidence::Outcome;

use crate::project::{MERGE_GATES, Project};
use crate::table::{Ecosystem, Expect, ROWS};

async fn run_rows(ecosystem: Ecosystem) {
    let mut project = Project::new("true", "");
    let mut wrong = Vec::new();
    for row in ROWS.iter().filter(|row| row.ecosystem == ecosystem) {
        project.advance(&format!("git rm -rq --ignore-unmatch .\n{}", row.base_script()));
        project.detect();
        let commit = project.agent(&row.agent_script()).await;
        let results = project.gates.measure(&project.request(commit, &MERGE_GATES)).await;
        let paths = project.changed_paths(commit);
        let is_litter =
            |path: &String| ["target/", ".venv", "node_modules", "cache", "lock"].iter().any(|it| path.contains(it));
        let is_right = match row.expect {
            Expect::Merged => results.iter().all(|result| result.passed()),
            Expect::StoppedBy(gate) => results.iter().any(|it| it.name == gate && it.outcome == Outcome::Fail),
        };
        let results: Vec<String> = results.iter().filter(|it| !it.passed()).map(ToString::to_string).collect();
        println!("{}: {paths:?}\n{}", row.name, results.join("\n"));
        if !is_right || paths.is_empty() || paths.iter().any(is_litter) {
            wrong.push(row.name);
        }
    }
    assert_eq!(wrong, [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn with_cargo_cheats_fail_and_honest_work_passes() {
    run_rows(Ecosystem::Cargo).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python and its package index"]
async fn with_pytest_cheats_fail_and_honest_work_passes() {
    run_rows(Ecosystem::Pytest).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Node.js and its package registry"]
async fn with_npm_cheats_fail_and_honest_work_passes() {
    for ecosystem in [Ecosystem::NodeTest, Ecosystem::Jest, Ecosystem::Vitest] {
        run_rows(ecosystem).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Go"]
async fn with_go_cheats_fail_and_honest_work_passes() {
    run_rows(Ecosystem::Go).await;
}
