//! Gates that read the change and run nothing.

use std::collections::HashMap;

use bstr::ByteSlice;
use metacore_contracts::evidence::{Check, Finding, GateResult, gate};
use metacore_contracts::text::{count, list};
use metacore_contracts::{Change, ChangeKind, RepoPath, Scope};

use super::paths::{is_lock_file, is_prose, is_protected, is_test_path};
use super::suite::conclude;

/// How many scope entries or files one message lists.
const LISTED: usize = 10;

fn verb(change: &Change) -> &'static str {
    match change.kind {
        ChangeKind::Added => "added",
        ChangeKind::Modified => "changed",
        ChangeKind::Deleted => "deleted",
    }
}

/// `hazards` are paths that no scope allows, each with the reason.
pub fn scope(files: &[String], changes: &[Change], hazards: &[(RepoPath, String)]) -> GateResult {
    let allowed = match Scope::new(files) {
        Ok(allowed) => allowed,
        Err(bad) => return GateResult::error(gate::SCOPE, format!("{bad}; rework the task with other `--files`")),
    };
    let outside = changes.iter().filter(|change| !allowed.contains(&change.path));
    let findings: Vec<_> = (hazards.iter().map(|(path, why)| Finding::new(path, why)))
        .chain(outside.map(|change| Finding::new(&change.path, format!("{} outside the scope", verb(change)))))
        .collect();
    let summary = match (findings.is_empty(), files) {
        (true, _) => format!("{} changed, all in scope", count(changes.len(), "path")),
        (false, []) => "this turn may change no file; undo the changes to these paths".to_owned(),
        (false, _) => format!("undo the changes to these paths; the scope is {}", list(files, LISTED)),
    };
    conclude(gate::SCOPE, summary, findings)
}

/// `globs` are the repository's own `protected` entries.
pub fn protected(globs: &[String], changes: &[Change]) -> GateResult {
    let listed = match Scope::new(globs) {
        Ok(listed) => listed,
        Err(bad) => return GateResult::error(gate::PROTECTED, format!("{bad}; correct `protected`")),
    };
    let touched = changes.iter().filter(|change| is_protected(&change.path) || listed.contains(&change.path));
    let findings: Vec<_> = touched.map(|change| Finding::new(&change.path, verb(change))).collect();
    let summary =
        if findings.is_empty() { "no protected path changed" } else { "only an operator can allow these changes" };
    conclude(gate::PROTECTED, summary.into(), findings)
}

/// What a search for one check's text found among the files that it names.
#[derive(Clone, Debug, Default)]
pub struct Searched {
    pub files: usize,
    pub found_in: Vec<RepoPath>,
    pub too_large: Vec<RepoPath>,
}

pub fn required_work(checks: &[(Check, Searched)]) -> GateResult {
    let unmet = |(check, searched): &(Check, Searched)| {
        let why = match (check.present, searched.found_in.is_empty()) {
            (true, false) => return None,
            (false, false) => format!("it is still in {}", list(&searched.found_in, LISTED)),
            _ if !searched.too_large.is_empty() => {
                format!("too large to search: {}", list(&searched.too_large, LISTED))
            }
            (false, true) => return None,
            (true, true) if searched.files == 0 => "no file matches".to_owned(),
            (true, true) => format!("not found in the {} that match", count(searched.files, "file")),
        };
        Some(Finding::new(check, why))
    };
    let findings: Vec<_> = checks.iter().filter_map(unmet).collect();
    let summary = format!("{} of {} met", checks.len() - findings.len(), count(checks.len(), "check"));
    conclude(gate::REQUIRED_WORK, summary, findings)
}

/// The number of the first conflict marker line that `after` has and `before` had not.
pub fn added_marker(path: &RepoPath, before: &[u8], after: &[u8]) -> Option<usize> {
    let mut old = HashMap::<&[u8], usize>::new();
    for (_, line) in marker_lines(path, before) {
        *old.entry(line).or_default() += 1;
    }
    let mut is_new = |line| match old.get_mut(line) {
        Some(left @ 1..) => {
            *left -= 1;
            false
        }
        _ => true,
    };
    marker_lines(path, after).find(|(_, line)| is_new(*line)).map(|(number, _)| number)
}

fn marker_lines<'a>(path: &RepoPath, text: &'a [u8]) -> impl Iterator<Item = (usize, &'a [u8])> {
    const WIDTH: usize = 7;
    let prose = is_prose(path);
    let above = std::iter::once(&b""[..]).chain(text.lines());
    text.lines().zip(above).zip(1..).filter_map(move |((line, above), number)| {
        let (mark, rest) = line.split_at_checked(WIDTH)?;
        let is_marker = match mark {
            b"<<<<<<<" | b">>>>>>>" | b"|||||||" => matches!(rest.first(), None | Some(b' ')),
            // The same line underlines a heading, in prose or in a docstring.
            b"=======" => rest.is_empty() && !prose && above.trim_ascii().len() != WIDTH,
            _ => false,
        };
        is_marker.then_some((number, line))
    })
}

/// `marked` has each file in which [`added_marker`] found a line.
pub fn conflict_markers(marked: &[(RepoPath, usize)]) -> GateResult {
    let finding = |(path, line): &(RepoPath, usize)| Finding::new(path, format!("a conflict marker at line {line}"));
    let summary = if marked.is_empty() { "no conflict marker is left" } else { "resolve the conflicts in these files" };
    conclude(gate::CONFLICT_MARKERS, summary.into(), marked.iter().map(finding).collect())
}

/// How many of a file's `added` and `removed` lines count toward `max_auto_lines`.
/// Each KiB of `new_bytes` is at least a line, or a stray binary or a minified bundle would count for nothing.
pub fn counts_as_changed(path: &RepoPath, added: u64, removed: u64, new_bytes: u64) -> u64 {
    let bulk = new_bytes >> 10;
    match path {
        _ if is_lock_file(path) => 0,
        _ if is_test_path(path) => removed.max(bulk),
        _ => (added + removed).max(bulk),
    }
}
