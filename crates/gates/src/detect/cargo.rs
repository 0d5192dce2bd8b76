//! Each Cargo workspace, and each crate that is in none.

use metacore_contracts::rules::ReportFormat;
use toml::{Table, Value};

use super::{Found, Output, Project, Tree, strings};
use crate::error::Result;

/// `#[test]` and its kin, and the fence of a doc test.
const SIGNS_OF_TESTS: [&str; 3] = ["test]", "/// ```", "//! ```"];

pub fn find(root: &Tree, found: &mut Found) -> Result<()> {
    let mut workspaces: Vec<(Tree, Value)> = Vec::new();
    for tree in root.folders_with(|name| name == "Cargo.toml").into_iter().filter(Tree::is_own) {
        let mut manifest: Table = tree.text("Cargo.toml")?.parse().unwrap_or_default();
        let is_member = |(outer, workspace): &(Tree, Value)| outer.way_to(&tree).is_some_and(|it| takes(workspace, it));
        match manifest.remove("workspace") {
            Some(workspace) => workspaces.push((tree, workspace)),
            None if workspaces.iter().any(is_member) => continue,
            None => {}
        }
        if tree.is_root() || tree.mentions(tree.paths().filter(|path| path.ends_with(".rs")), &SIGNS_OF_TESTS)? {
            // Without `--workspace`, Cargo tests only the root package or the `default-members`.
            let run = "cargo test --workspace --no-fail-fast".into();
            found.projects.push(Project {
                keep: strings(if tree.has("Cargo.lock")? { "target" } else { "target Cargo.lock" }),
                ..Project::new(&tree, vec!["cargo"], run, Output::Printed(ReportFormat::Libtest))
            });
        }
    }
    Ok(())
}

/// A crate below a workspace is a member or is excluded: Cargo refuses to build any other.
fn takes(workspace: &Value, folder: &str) -> bool {
    let lists = |key: &str| {
        let entries = workspace.get(key).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
        entries.map(|entry| entry.trim_start_matches("./")).any(|entry| std::path::Path::new(folder).starts_with(entry))
    };
    lists("members") || !lists("exclude")
}
