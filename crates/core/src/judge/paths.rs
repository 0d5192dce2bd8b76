//! What a path is, going by its name alone.

use bstr::ByteSlice;
use metacore_contracts::RepoPath;

/// Whether the path is the hub's configuration, CI configuration, or an agent's settings or instructions.
///
/// Letter case and depth play no part: some file systems ignore the first, and agents read such files in any folder.
pub fn is_protected(path: &RepoPath) -> bool {
    let path = path.as_bytes().to_ascii_lowercase();
    let mut parent: &[u8] = b"";
    path.split(|byte| *byte == b'/').any(|part| is_protected_part(std::mem::replace(&mut parent, part), part))
        // A file or link of this name would stand in for the folder.
        || matches!(&path[..], b".github" | b".gitea" | b".forgejo" | b".gitlab")
}

#[rustfmt::skip]
fn is_protected_part(parent: &[u8], part: &[u8]) -> bool {
    let ci = matches!(part,
        b".ci" | b".circleci" | b".buildkite" | b".woodpecker" | b".teamcity" | b".semaphore" | b".tekton" | b".builds"
        | b".azure-pipelines" | b"jenkinsfile" | b"codeowners" | b".cirrus.star" | b".drone.star" | b".drone.jsonnet");
    let ci_yaml = || part.strip_suffix(b".yml").or(part.strip_suffix(b".yaml")).is_some_and(|stem| {
        stem.starts_with(b"azure-pipelines") || stem.ends_with(b".gitlab-ci") || matches!(stem,
            b".travis" | b".drone" | b".woodpecker" | b".cirrus" | b"appveyor" | b".appveyor" | b"bitbucket-pipelines"
            | b"cloudbuild" | b"buildspec" | b".build" | b".pre-commit-config" | b".aider.conf")
    });
    let agent = matches!(part,
        b"claude.md" | b"claude.local.md" | b"agents.md" | b"agent.md" | b"agents.override.md" | b"gemini.md"
        | b"qwen.md" | b".claude" | b".claude.json" | b".codex" | b".gemini" | b".geminiignore" | b".agents"
        | b".mcp.json" | b".cursor" | b".cursorrules" | b".windsurf" | b".windsurfrules" | b".clinerules" | b".roo"
        | b".roorules" | b".roomodes" | b".continue" | b".junie" | b".kiro" | b".amazonq" | b".goosehints" | b".qwen"
        | b".opencode" | b"opencode.json" | b"opencode.jsonc" | b".jules");
    let nested = matches!((parent, part),
        (b".github" | b".gitea" | b".forgejo", b"workflows" | b"actions")
        | (b".github", b"copilot-instructions.md" | b"instructions" | b"prompts" | b"agents" | b"skills" | b"hooks")
        | (b".gitlab", b"ci") | (b".vscode", b"mcp.json"));
    part == b".metacore" || ci || agent || nested || ci_yaml() || part.starts_with(b"jenkinsfile.")
}

#[rustfmt::skip]
pub fn is_lock_file(path: &RepoPath) -> bool {
    matches!(path.file_name(),
        b"Cargo.lock" | b"package-lock.json" | b"npm-shrinkwrap.json" | b"yarn.lock" | b"pnpm-lock.yaml" | b"bun.lock"
        | b"deno.lock" | b"uv.lock" | b"poetry.lock" | b"pdm.lock" | b"Pipfile.lock" | b"pylock.toml" | b"go.sum"
        | b"go.work.sum" | b"Gemfile.lock" | b"composer.lock" | b"mix.lock" | b"flake.lock" | b"gradle.lockfile"
        | b"packages.lock.json" | b"Package.resolved" | b"pubspec.lock")
}

/// Whether the path is a test, or a fixture, snapshot or helper of tests.
pub fn is_test_path(path: &RepoPath) -> bool {
    let path = path.as_bytes().to_str_lossy();
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", &path));
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    // A module of a Rust crate is a test when it is declared as one, whatever it is called.
    let folders = folder.split('/').take_while(|part| extension != "rs" || *part != "src");
    if folders.enumerate().any(|(depth, part)| is_test_folder(part, depth)) {
        return true;
    }
    let affixed = |marks: &[char]| {
        let ends = stem.rsplit_once(marks).is_some_and(|(_, last)| matches!(last, "test" | "tests" | "spec" | "cy"));
        ends || matches!(stem.split(marks).next(), Some("test" | "tests"))
    };
    match extension {
        "snap" | "ambr" | "golden" | "bats" | "t" => true,
        "go" => stem.ends_with("_test"),
        "py" => stem.starts_with("test_") || stem.ends_with("_test") || matches!(stem, "test" | "tests"),
        "js" | "jsx" | "mjs" | "cjs" | "ts" | "tsx" | "mts" | "cts" => {
            affixed(&['.']) || stem.starts_with("test-") || stem.ends_with("-test") || stem.ends_with("_test")
        }
        "sh" | "rb" | "exs" | "c" | "cc" | "cpp" | "dart" | "lua" => affixed(&['_', '-', '.']),
        "java" | "kt" | "scala" | "cs" | "php" | "swift" => stem.ends_with("Test") || stem.ends_with("Tests"),
        _ => false,
    }
}

#[rustfmt::skip]
fn is_test_folder(name: &str, depth: usize) -> bool {
    if matches!(name, "__snapshots__" | "__fixtures__" | "__mocks__") {
        return true;
    }
    let name = name.to_ascii_lowercase().replace(['-', '_'], "");
    // Deeper down, these names are as often a part of the product.
    depth == 0 && matches!(&*name, "spec" | "specs" | "testing" | "fixtures" | "e2e" | "golden" | "t")
        || matches!(&*name,
            "test" | "tests" | "testdata" | "testfixtures" | "testutil" | "testutils" | "testhelpers" | "testsupport"
            | "testsuite" | "unittests" | "integrationtests")
}

/// Whether the file is a program's text in a language whose runners the hub knows.
pub fn is_source(path: &RepoPath) -> bool {
    let extension = path.file_name().rsplit_once_str(".").map(|(_, extension)| extension);
    matches!(extension, Some(b"rs" | b"py" | b"go" | b"js" | b"jsx" | b"mjs" | b"cjs" | b"ts" | b"tsx"))
}

/// Whether the file is written for people.
pub(super) fn is_prose(path: &RepoPath) -> bool {
    let name = path.file_name().to_ascii_lowercase();
    let extension = name.rsplit_once_str(".").map(|(_, extension)| extension);
    matches!(extension, Some(b"md" | b"markdown" | b"mdx" | b"rst" | b"txt" | b"adoc"))
        || matches!(&name[..], b"readme" | b"changelog" | b"changes" | b"news" | b"license")
}
