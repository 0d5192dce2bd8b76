//! Three-way merges without a checkout.

use std::collections::BTreeSet;

use bstr::ByteSlice;
use gix::ObjectId;
use metacore_contracts::{CommitId, RepoPath};

use crate::attributes::Attributes;
use crate::error::Result;
use crate::objects::{Authorship, Batch, Objects, oid};
use crate::program::parse_id;
use crate::snapshot::Snapshot;
use crate::store::Store;
use crate::tree::{self, Item, MAX_DEPTH, Pair, subtree};

/// Work moved to another base.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Carried {
    /// Holds the conflict markers, if there are any.
    pub snapshot: Snapshot,
    pub conflicts: Vec<RepoPath>,
}

/// The trees of a merge. `ours` is the target's side.
#[derive(Clone, Copy)]
pub(crate) struct Sides {
    pub base: ObjectId,
    pub ours: ObjectId,
    pub theirs: ObjectId,
}

pub(crate) struct Merged {
    pub tree: ObjectId,
    /// Empty only when the merge is clean.
    pub conflicts: Vec<RepoPath>,
}

impl Store {
    /// Applies what the snapshot changed to `onto`, which need not descend from its base.
    pub fn carry(&self, snapshot: Snapshot, onto: CommitId) -> Result<Carried> {
        self.replay(self.objects.root(snapshot.base)?, self.objects.root(snapshot.commit)?, onto)
    }

    /// Undoes, on `onto`, what `commit` changed from its first parent.
    pub fn revert(&self, commit: CommitId, onto: CommitId) -> Result<Carried> {
        let commit = self.objects.commit(oid(commit))?;
        let parent = commit.parents.first().map(|parent| self.objects.commit(*parent)).transpose()?;
        self.replay(commit.tree, parent.map_or_else(tree::empty_tree, |parent| parent.tree), onto)
    }

    fn replay(&self, base: ObjectId, theirs: ObjectId, onto: CommitId) -> Result<Carried> {
        let mut batch = Batch::new(&self.objects);
        let merged = self.merge(&mut batch, Sides { base, ours: self.objects.root(onto)?, theirs }, onto)?;
        Ok(Carried { snapshot: self.seal(batch, onto, merged.tree)?, conflicts: merged.conflicts })
    }

    /// Merge attributes come from the commit `rules`, so that a change cannot choose how it is merged.
    pub(crate) fn merge(&self, batch: &mut Batch<'_>, sides: Sides, rules: CommitId) -> Result<Merged> {
        match merge_disjoint(batch, sides, 0)? {
            Some(tree) => Ok(Merged { tree, conflicts: Vec::new() }),
            None => self.merge_with_git(batch, sides, rules),
        }
    }

    fn merge_with_git(&self, batch: &mut Batch<'_>, sides: Sides, rules: CommitId) -> Result<Merged> {
        // Git 2.39 cannot be told the merge base, so it is shown a history that has no other.
        let by = Authorship::fixed();
        let base = batch.put_commit(&by, sides.base, None, "Base")?;
        let ours = batch.put_commit(&by, sides.ours, Some(base), "Target")?;
        let theirs = batch.put_commit(&by, sides.theirs, Some(base), "Change")?;
        batch.flush()?;

        let changed = tree::diff(&self.objects, sides.base, sides.theirs)?;
        let attributes =
            Attributes::of_paths(self, self.objects.root(rules)?, changed.iter().map(|delta| &delta.path))?;
        let desk = attributes.desk(self)?;
        let merge = desk.git(&["merge-tree", "--write-tree", "--name-only", "--messages", "-z"]);
        let output = merge.args([ours.to_string(), theirs.to_string()]).output()?;

        // Status 1 means a conflict, but also some errors. Only a merge that ran prints a tree.
        let mut fields = output.stdout.split_str("\0");
        let (Some(Ok(tree)), Some(status @ (0 | 1)), false) =
            (fields.next().map(parse_id), output.status.code(), output.cut)
        else {
            return Err(output.into_error());
        };
        let mut conflicts: BTreeSet<_> = fields.by_ref().take_while(|path| !path.is_empty()).collect();
        if status == 1 && conflicts.is_empty() {
            conflicts = paths_in_conflict_messages(fields);
        }
        let mut conflicts: Vec<_> = conflicts.into_iter().map(|path| RepoPath(path.to_vec())).collect();
        if status == 1 && conflicts.is_empty() {
            conflicts = changed.into_iter().map(|delta| delta.path).collect();
        }
        Ok(Merged { tree, conflicts })
    }
}

/// Some conflicts between renamed folders leave no file unmerged. Each message is a count, that
/// many paths, a stable type and a sentence.
fn paths_in_conflict_messages<'a>(mut fields: impl Iterator<Item = &'a [u8]>) -> BTreeSet<&'a [u8]> {
    let mut conflicts = BTreeSet::new();
    while let Some(count) = fields.next().and_then(|count| count.to_str().ok()?.parse().ok()) {
        let paths: Vec<_> = fields.by_ref().take(count).collect();
        if fields.next().is_some_and(|kind| kind.starts_with(b"CONFLICT")) {
            conflicts.extend(paths);
        }
        fields.next();
    }
    conflicts
}

/// Merges sides that changed no file in common, where neither removed a folder that the other
/// changed. No rename can bear on such a merge, so git would give the same tree. Even the same
/// deletion on both sides is left to git: it may be half of two different renames.
fn merge_disjoint(batch: &mut Batch<'_>, sides: Sides, depth: usize) -> Result<Option<ObjectId>> {
    if sides.base == sides.ours {
        return Ok(Some(sides.theirs));
    } else if sides.base == sides.theirs {
        return Ok(Some(sides.ours));
    } else if depth > MAX_DEPTH {
        return Ok(None);
    }
    let (base, ours, theirs) = (batch.tree(sides.base)?, batch.tree(sides.ours)?, batch.tree(sides.theirs)?);
    let (base, ours, theirs) = (base.rows()?, ours.rows()?, theirs.rows()?);
    let mut edits = Vec::new();
    for Pair { name, .. } in tree::differing(&base, &theirs) {
        let merged = match [&base, &ours, &theirs].map(|rows| tree::find(rows, name)) {
            [base, ours, theirs] if base == ours => theirs,
            [base, Some(ours), Some(theirs)]
                if ours.is_tree() && theirs.is_tree() && base.is_none_or(Item::is_tree) =>
            {
                let inner = Sides { base: subtree(base), ours: ours.id, theirs: theirs.id };
                let Some(tree) = merge_disjoint(batch, inner, depth + 1)? else { return Ok(None) };
                Some(Item::tree(tree))
            }
            _ => return Ok(None),
        };
        edits.push((name, merged));
    }
    tree::rewrite(batch, sides.ours, ours, edits).map(Some)
}
