//! Projects whose runners the hub does not know. Their tests are only noticed.

use super::{Found, Tree};

/// How the names of a kind of project's manifest end, and those of its tests.
const KINDS: [(&[&str], &[&str]); 8] = [
    (&["pom.xml", "build.gradle", "build.gradle.kts", "build.sbt"], &[".java", ".kt", ".scala", ".groovy"]),
    (&[".csproj", ".fsproj"], &[".cs", ".fs"]),
    (&["Gemfile"], &[".rb"]),
    (&["composer.json"], &[".php"]),
    (&["mix.exs"], &[".exs"]),
    (&["Package.swift"], &[".swift"]),
    (&["pubspec.yaml"], &[".dart"]),
    (&["CMakeLists.txt", "meson.build"], &[".c", ".cc", ".cpp"]),
];

pub fn find(root: &Tree, found: &mut Found) {
    for (manifests, endings) in KINDS {
        let projects = root.folders_with(|name| manifests.iter().any(|manifest| name.ends_with(manifest)));
        let first_test = |tree: &Tree| tree.tests(endings).next().map(|test| tree.in_root(test));
        found.out_of_reach.extend(projects.iter().filter(|tree| tree.is_own()).find_map(first_test));
    }
}
