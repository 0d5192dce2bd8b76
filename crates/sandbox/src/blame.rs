//! Tells from a failed program's output whether the sandbox is the likely cause.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::access::{Access, resolve};
use crate::policy::{Policy, SHARED_MEMORY};
use crate::registries::Copy;

/// The most paths that are looked up for one output.
const MOST_PATHS: usize = 200;
/// Cargo and npm name the path some lines before or after the error.
const NEARBY_LINES: usize = 4;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static DENIED: LazyLock<Regex> =
    LazyLock::new(|| pattern("(?i)permission denied|read-only file system|operation not permitted|EACCES|EROFS"));
static PATH: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?:^|[\s'"`‘(=\[]|unix://)(/[^\s'"`’:,;)\]]+)"#));
static SHELL: LazyLock<Regex> = LazyLock::new(|| pattern(r"^/\S*sh: "));
static REFUSED_LOGIN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)\bE40[13]\b|ENEEDAUTH|\b401 (?:unauthorized|client error|error)|no token found for|User for \S+:")
});

pub fn denied_path(policy: &Policy, output: &str) -> Option<String> {
    let lines: Vec<&str> = output.lines().collect();
    let denials = lines.iter().enumerate().rev().filter(|(_, line)| DENIED.is_match(line));
    let paths = denials.flat_map(|(at, line)| {
        // The last path on the line is the one that was refused, unless it is the shell's own.
        let last_path = |line| {
            let path = PATH.captures_iter(line).last()?.get(1)?;
            (path.start() > 0 || !SHELL.is_match(line)).then_some(path.as_str())
        };
        let nearby = lines[at.saturating_sub(NEARBY_LINES)..at].iter().rev().find_map(|line| last_path(line));
        last_path(line).or(nearby)
    });
    let mut paths = paths.take(MOST_PATHS).peekable();
    if output.contains("multiprocessing") && output.contains("SemLock") && paths.peek().is_some() {
        return Some(advice("write", SHARED_MEMORY));
    }
    paths.find_map(|shown| {
        let path = resolve(Path::new(shown));
        match policy.map.at(&path) {
            Access::Write => None,
            Access::Hidden if policy.closed.iter().any(|closed| path.starts_with(closed)) => Some(format!(
                "The sandbox hides `{shown}`, as it does all of your checkout and the hub's home; if the program \
                 needs that path, add it to `[sandbox] read` in the hub's config.toml."
            )),
            Access::Hidden if path.is_file() => Some(advice("read", shown)),
            Access::Hidden | Access::Read => Some(advice("write", shown)),
        }
    })
}

fn advice(verb: &str, path: &str) -> String {
    format!(
        "The sandbox does not let the program {verb} `{path}`; to allow it, add that path or its folder to \
         `[sandbox] {verb}` in the hub's config.toml."
    )
}

pub fn withheld_login(copies: &[Copy], output: &str) -> Option<String> {
    let files: Vec<_> = copies.iter().filter(|it| it.withheld).map(|it| format!("`{}`", it.source.display())).collect();
    (!files.is_empty() && REFUSED_LOGIN.is_match(output)).then(|| {
        format!(
            "The sandbox withholds the credentials in {}; to let agents and gates use them, add the file to \
             `[sandbox] read` in the hub's config.toml.",
            files.join(" and ")
        )
    })
}
