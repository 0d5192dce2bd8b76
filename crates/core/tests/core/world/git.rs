//! A repository in memory. It merges whole files.

use std::collections::{BTreeMap, BTreeSet};

use metacore_contracts::CommitId;
use metacore_core::Digest;
use metacore_core::command::Carried;
use metacore_core::task::Snapshot;

pub type Tree = BTreeMap<String, String>;
/// Paths with their new text. Empty text deletes the file.
pub type Edits<'a> = &'a [(&'a str, &'a str)];

pub const MARKER: &str = "<<<<<<<";

struct Commit {
    parent: Option<CommitId>,
    tree: Tree,
    message: String,
}

pub struct Git {
    commits: BTreeMap<CommitId, Commit>,
    pub tip: CommitId,
}

pub fn edited(mut tree: Tree, edits: Edits<'_>) -> Tree {
    tree.extend(edits.iter().map(|(path, text)| (path.to_string(), text.to_string())));
    tree.retain(|_, text| !text.is_empty());
    tree
}

pub fn changed<'a>(from: &'a Tree, to: &'a Tree) -> BTreeSet<&'a String> {
    from.keys().chain(to.keys()).filter(|path| from.get(*path) != to.get(*path)).collect()
}

impl Git {
    pub fn new() -> Self {
        let mut git = Self { commits: BTreeMap::new(), tip: CommitId([0; 20]) };
        git.tip = git.commit(None, edited(Tree::new(), &[("src/a", "old"), ("tests/old", "test")]), "initial");
        git
    }

    pub fn commit(&mut self, parent: Option<CommitId>, tree: Tree, message: &str) -> CommitId {
        let id = format!("{}00000000", Digest::of(format!("{parent:?} {tree:?} {message}"))).parse().unwrap();
        self.commits.insert(id, Commit { parent, tree, message: message.to_owned() });
        id
    }

    pub fn tree(&self, commit: CommitId) -> &Tree {
        &self.commits[&commit].tree
    }

    pub fn push(&mut self, edits: Edits<'_>) {
        self.tip = self.commit(Some(self.tip), edited(self.tree(self.tip).clone(), edits), "someone else's work");
    }

    pub fn snapshot(&mut self, base: CommitId, tree: Tree) -> Snapshot {
        let empty = *self.tree(base) == tree;
        Snapshot { base, commit: self.commit(Some(base), tree, "snapshot"), empty }
    }

    pub fn carry(&mut self, work: Snapshot, onto: CommitId) -> Carried {
        let (base, ours) = (self.tree(work.base), self.tree(work.commit));
        let (mut tree, mut conflicts) = (self.tree(onto).clone(), Vec::new());
        for path in changed(base, ours) {
            let mut text = ours.get(path).cloned().unwrap_or_default();
            if tree.get(path) != base.get(path) && tree.get(path) != ours.get(path) {
                conflicts.push(path.clone());
                text = MARKER.to_owned();
            }
            tree = edited(tree, &[(path, &text)]);
        }
        Carried { snapshot: self.snapshot(onto, tree), conflicts }
    }

    /// The target's commits with their messages, oldest first.
    pub fn history(&self) -> Vec<(CommitId, &str)> {
        let ids = std::iter::successors(Some(self.tip), |id| self.commits[id].parent);
        let mut history: Vec<_> = ids.map(|id| (id, self.commits[&id].message.as_str())).collect();
        history.reverse();
        history
    }
}
