//! The commits that a target may move to.

use std::time::Duration;

use gix::ObjectId;
use gix::date::Time;
use metacore_contracts::{CommitId, RepoPath};

use crate::error::{Error, Result};
use crate::merge::Sides;
use crate::objects::{Authorship, Batch, Objects, commit_id, commit_message, oid};
use crate::settings::Settings;
use crate::snapshot::Snapshot;
use crate::store::Store;

/// The git setting `metacore.signingTimeout` overrides it, for a key that waits for a touch.
const SIGNING_SECONDS: u64 = 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pick {
    pub snapshot: Snapshot,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Placed {
    Commit(CommitId),
    Conflict(Vec<RepoPath>),
    /// What came before already holds the change.
    Empty,
}

impl Store {
    /// One durable commit per pick, each on the last, in the user's name and signed if their
    /// configuration says so. A pick that conflicts or changes nothing is skipped.
    pub fn candidate(&self, tip: CommitId, picks: &[Pick]) -> Result<Vec<Placed>> {
        let (settings, by) = (self.settings()?, self.authorship()?);
        let signs = settings.flag("commit.gpgsign") == Some(true);
        let mut batch = Batch::new(&self.objects);
        let (mut head, mut ours) = (oid(tip), self.objects.root(tip)?);
        let mut placed = Vec::with_capacity(picks.len());
        for Pick { snapshot, message } in picks {
            let (base, theirs) = (self.objects.root(snapshot.base)?, self.objects.root(snapshot.commit)?);
            let merged = self.merge(&mut batch, Sides { base, ours, theirs }, tip)?;
            placed.push(if !merged.conflicts.is_empty() {
                Placed::Conflict(merged.conflicts)
            } else if merged.tree == ours {
                Placed::Empty
            } else {
                ours = merged.tree;
                head = if signs {
                    batch.flush()?;
                    self.signed_commit(&settings, &by, ours, head, message)?
                } else {
                    batch.put_commit(&by, ours, Some(head), message)?
                };
                Placed::Commit(commit_id(head))
            });
        }
        batch.flush()?;
        self.pin(head)?;
        Ok(placed)
    }

    pub(crate) fn authorship(&self) -> Result<Authorship> {
        let settings = self.settings()?;
        let own =
            || Ok(Authorship { author: settings.identity("author")?, committer: settings.identity("committer")? });
        match own() {
            // A URL or a bare repository is nobody's work tree, so there may be nobody to ask.
            Err(_) if self.user.as_ref().is_none_or(|user| user.main == user.git_dir) => {
                Ok(Authorship::hub(Time::now_utc()))
            }
            own => own,
        }
    }

    fn signed_commit(
        &self,
        settings: &Settings,
        by: &Authorship,
        tree: ObjectId,
        parent: ObjectId,
        message: &str,
    ) -> Result<ObjectId> {
        let seconds = settings.text("metacore.signingtimeout").and_then(|text| text.parse().ok());
        let mut git = self.git_as_user(&["commit-tree", "-S", "-p", &parent.to_string(), &tree.to_string()]);
        for (role, person) in [("AUTHOR", &by.author), ("COMMITTER", &by.committer)] {
            git = git.env(&format!("GIT_{role}_NAME"), person.name.to_string());
            git = git.env(&format!("GIT_{role}_EMAIL"), person.email.to_string());
        }
        let git = git.set("i18n.commitEncoding", "UTF-8").input(commit_message(message).as_bytes());
        git.deadline(Duration::from_secs(seconds.unwrap_or(SIGNING_SECONDS)))
            .id()
            .map_err(|e| e.meaning(Error::Signing))
    }
}
