//! What would stop a task after its agent was paid, found beforehand.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use metacore_contracts::CommitId;
use parking_lot::Mutex;

use crate::attributes::{self, Attributes};
use crate::error::{Error, Result};
use crate::objects::Objects;
use crate::settings::Settings;
use crate::store::Store;
use crate::tree;

/// What has passed, under the settings that it passed with.
#[derive(Default)]
pub(crate) struct Checked(Mutex<Option<Passed>>);

struct Passed {
    settings: Arc<Settings>,
    commit: Option<CommitId>,
    filters: HashSet<String>,
}

impl Store {
    /// Refuses a repository in which work on `commit` could not be checked out or merged, and
    /// fetches its submodules. Pass only commits of a target: their `.gitmodules` is trusted.
    pub fn preflight(&self, commit: CommitId) -> Result<()> {
        let settings = self.settings()?;
        require_whole(self.trusted_git_dir(), &settings)?;
        self.authorship()?;

        let mut checked = self.checked.0.lock();
        checked.take_if(|passed| !Arc::ptr_eq(&passed.settings, &settings));
        let passed = checked.get_or_insert_with(|| Passed { settings, commit: None, filters: HashSet::new() });
        if passed.commit != Some(commit) {
            self.fetch_submodules(commit)?;
            if passed.settings.has_filters() {
                self.try_filters(commit, &mut passed.filters)?;
            }
            passed.commit = Some(commit);
        }
        Ok(())
    }

    /// Runs each filter that the commit uses, both ways, on one of its files.
    fn try_filters(&self, commit: CommitId, working: &mut HashSet<String>) -> Result<()> {
        let root = self.objects.root(commit)?;
        let files = tree::leaves(&self.objects, root)?;
        let sources = files.iter().map(|(path, _)| path).filter(|path| path.file_name() == attributes::FILE);
        let attributes = Attributes::of_paths(self, root, sources)?;
        for (path, item) in files.iter().filter(|(_, item)| item.is_file()) {
            let Some(driver) = attributes.conversion(&path.0).filter.filter(|driver| !working.contains(driver)) else {
                continue;
            };
            let desk = attributes.desk(self)?;
            let trial =
                desk.smudge(&[(path.0.clone(), *item)]).and_then(|()| desk.clean(&path.0, &desk.smudged(&path.0)?));
            trial.map_err(|e| e.meaning(|cause| Error::Filter { driver: driver.clone(), cause }))?;
            working.insert(driver);
        }
        Ok(())
    }
}

/// Without all of its history and files, a merge base or a blob could be missing at any later step.
pub(crate) fn require_whole(git_dir: &Path, settings: &Settings) -> Result<()> {
    if git_dir.join("shallow").exists() {
        Err(Error::Shallow)
    } else if settings.is_partial_clone() {
        Err(Error::Partial)
    } else {
        Ok(())
    }
}
