//! Gathers the facts for the gates that read the change and run nothing.

use bstr::ByteSlice;
use metacore_contracts::evidence::{Check, GateResult};
use metacore_contracts::{Change, ChangeKind, CommitId, EntryKind, Scope};
use metacore_core::judge::{self, Searched};
use metacore_git::Store;

use crate::error::Result;
use crate::files::{self, Content};
use crate::gates::Request;
use crate::originals::test_lines;

pub fn scope(store: &Store, request: &Request, changes: &[Change]) -> Result<GateResult> {
    let hazards = store.hazards(request.base, request.commit)?;
    let hazards: Vec<_> = hazards.into_iter().map(|(path, hazard)| (path, hazard.to_string())).collect();
    Ok(judge::scope(&request.scope, changes, &hazards))
}

pub fn required_work(store: &Store, commit: CommitId, checks: &[Check]) -> Result<GateResult> {
    let entries = if checks.is_empty() { Vec::new() } else { store.list(commit, &"".into())? };
    let mut results = Vec::new();
    for check in checks {
        let (named, mut searched) = (Scope::new(&[&check.files])?, Searched::default());
        for entry in entries.iter().filter(|entry| named.contains(&entry.path)) {
            searched.files += 1;
            match files::read(store, commit, &entry.path)? {
                Content::Bytes(bytes) if bytes.contains_str(&check.text) => searched.found_in.push(entry.path.clone()),
                Content::TooLarge => searched.too_large.push(entry.path.clone()),
                _ => {}
            }
        }
        results.push((check.clone(), searched));
    }
    Ok(judge::required_work(&results))
}

pub fn conflict_markers(store: &Store, request: &Request, changes: &[Change]) -> Result<GateResult> {
    let mut marked = Vec::new();
    for Change { path, .. } in changes.iter().filter(|change| change.kind != ChangeKind::Deleted) {
        let (before, after) = (files::read(store, request.base, path)?, files::read(store, request.commit, path)?);
        marked.extend(judge::added_marker(path, before.bytes(), after.bytes()).map(|line| (path.clone(), line)));
    }
    Ok(judge::conflict_markers(&marked))
}

pub fn changed_lines(store: &Store, base: CommitId, commit: CommitId) -> Result<u64> {
    let mut total = 0;
    for (change, lines) in store.line_counts(base, commit)? {
        let mut added = lines.added;
        if added > 0 && change.entry == EntryKind::File && change.path.as_bytes().ends_with(b".rs") {
            let tests =
                |commit| files::read(store, commit, &change.path).map(|it| test_lines(&it.text().unwrap_or_default()));
            added = added.saturating_sub(tests(commit)?.saturating_sub(tests(base)?));
        }
        total += judge::counts_as_changed(&change.path, added, lines.removed, lines.new_bytes);
    }
    Ok(total)
}
