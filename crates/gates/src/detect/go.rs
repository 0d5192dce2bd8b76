//! Each Go workspace, and each module that is in none. `./...` stops at a nested module.

use metacore_contracts::rules::ReportFormat;

use super::{Found, Output, Project, Tree, strings};
use crate::error::Result;

pub fn find(root: &Tree, found: &mut Found) -> Result<()> {
    let mut workspaces = Vec::new();
    let has_tests = |tree: &Tree| tree.is_root() || tree.is_own() && tree.tests(&["_test.go"]).next().is_some();
    for tree in root.folders_with(|name| name == "go.work").into_iter().filter(has_tests) {
        found.projects.push(project(&tree, "", "$(go list -m -f '{{.Path}}/...')"));
        workspaces.push((tree, tree.text("go.work")?));
    }
    for tree in root.folders_with(|name| name == "go.mod").into_iter().filter(has_tests) {
        let is_used = |(outer, work): &(Tree, String)| {
            let way = if outer.folder == tree.folder { Some(".") } else { outer.way_to(&tree) };
            used(work).any(|folder| Some(folder) == way)
        };
        if !workspaces.iter().any(is_used) {
            // Go would otherwise obey a `go.work` in any folder above, even outside the checkout.
            found.projects.push(project(&tree, "GOWORK=off ", "./..."));
        }
    }
    Ok(())
}

/// The folders that a `go.work` uses, among words that are no folder.
fn used(work: &str) -> impl Iterator<Item = &str> {
    let lines = work.lines().filter_map(|line| line.split("//").next()).filter(|line| !line.contains("=>"));
    let words = lines.flat_map(|line| line.split([' ', '\t', '(', ')', '"', '`']));
    words.map(|word| word.trim_end_matches('/').trim_start_matches("./"))
}

fn project(tree: &Tree, work: &str, packages: &str) -> Project {
    let run = format!("{work}go test -json -count=1 {packages}");
    Project {
        // It fills the module and build caches and runs no test. Code that does not build is for the gate to report.
        setup: Some(format!("go version && {{ {work}go test -exec true {packages} || true; }}")),
        setup_inputs: strings("**/go.mod **/go.sum go.work go.work.sum"),
        ..Project::new(tree, vec!["go"], run, Output::Printed(ReportFormat::GoJson))
    }
}
