//! What pull requests need of a repository.

use std::sync::Arc;

use metacore_contracts::CommitId;
use metacore_core::forge::Proposal;
use metacore_core::task::Snapshot;
use metacore_git::{self as git, Store, Work};

use super::git::describe;
use crate::{Result, blocking};

pub struct Branches(pub(super) Arc<Store>);

impl Branches {
    async fn git<T: Send + 'static>(&self, work: impl FnOnce(&Store) -> git::Result<T> + Send + 'static) -> Result<T> {
        let store = self.0.clone();
        blocking(move || work(&store)).await
    }

    pub(crate) async fn at(&self, branch: &str) -> Result<Option<CommitId>> {
        let branch = branch.to_owned();
        self.git(move |store| store.branch_at(&branch)).await
    }

    /// False when the branch has moved from the commit that the proposal replaces.
    pub(crate) async fn push(&self, proposal: &Proposal) -> Result<bool> {
        let Proposal { branch, replaces, base, head, .. } = proposal.clone();
        self.git(move |store| store.replace_branch(&branch, replaces, base, head)).await
    }

    /// What `commit` has changed since it forked from `target`.
    pub(crate) async fn snapshot(&self, commit: CommitId, target: &str) -> Result<Snapshot> {
        let target = target.to_owned();
        self.git(move |store| describe(store, store.import(Work::Commit(commit.to_string()), &target)?)).await
    }

    pub(crate) async fn descends_from(&self, newer: CommitId, older: CommitId) -> Result<bool> {
        self.git(move |store| store.descends_from(newer, older)).await
    }

    /// False too when `other` was built on another machine.
    pub(crate) async fn same_tree(&self, commit: CommitId, other: CommitId) -> Result<bool> {
        self.git(move |store| Ok(Some(store.tree_of(commit)?) == store.tree_of(other).ok())).await
    }
}
