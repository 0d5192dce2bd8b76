//! A hub in one file, taken while it runs.
//!
//! The parts are read in an order that makes them fit: checkpoints before the database, so that none is ahead of it,
//! and git objects after it, so that every commit that it names is there.

mod archive;
mod restore;

use std::path::{Path, PathBuf};

use metacore_contracts::{DispatchId, TaskId, Timestamp};
use metacore_core::task::Snapshot;
use metacore_core::{Action, Caller, Fault};
use metacore_store::{Sqlite, Store};
use serde::{Deserialize, Serialize};

use self::archive::Writer;
use crate::api::{BackupReport, SavedWork};
use crate::{Engine, Error, Home, Result, Secret, ledger};

/// The format of the archive. The database in it has its own.
const FORMAT: u32 = 1;
const MANIFEST: &str = "backup.json";

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u32,
    taken: Timestamp,
    /// What the workspaces held that the database says are in use.
    work: Vec<SavedWork>,
}

/// A backup that has its database, and lacks the files that this names.
pub struct Backup {
    home: Home,
    file: PathBuf,
    archive: Writer,
    report: BackupReport,
    last_task: TaskId,
}

impl Backup {
    pub fn begin(home: &Home, file: &Path) -> Result<Self> {
        if !home.secret().exists() {
            return Err(Error::new(Fault::NotFound, format!("there is no hub in {}", home.root().display()))
                .hint("METACORE_HOME names the hub's home"));
        }
        Secret::read(home)?;
        let unwritable = |error| Error::invalid(format!("cannot write {}: {error}", file.display()));
        let file = std::path::absolute(file).map_err(unwritable)?;
        let folder = file.parent().unwrap_or(&file).canonicalize().map_err(unwritable)?;
        if file.symlink_metadata().is_ok() {
            return Err(Error::new(Fault::Conflict, format!("{} exists", file.display())).hint("name a new file"));
        } else if folder.starts_with(home.root().canonicalize()?) {
            return Err(Error::invalid("a backup in the hub's home would be lost with it").hint("name another folder"));
        }
        let mut archive = Writer::new(home.root(), &folder).map_err(unwritable)?;
        [home.secret(), home.config()].iter().try_for_each(|path| archive.add(path))?;
        archive.add_all(&home.checkpoints(), |_| true)?;

        let report = BackupReport { taken: crate::now(), ..BackupReport::default() };
        let mut backup = Self { home: home.clone(), file, archive, report, last_task: TaskId(0) };
        if home.database().exists() {
            backup.add_database(&folder)?;
        }
        Ok(backup)
    }

    fn add_database(&mut self, folder: &Path) -> Result<()> {
        let scratch = archive::private_folder(folder, ".metacore-backup")?;
        let (database, copy) = (self.home.database(), scratch.path().join("copy"));
        Sqlite::copy(&database, &copy)
            .map_err(|error| Error::unavailable(format!("cannot copy {}: {error}", database.display())))?;
        self.archive.add_as(&copy, &database)?;
        let store = Sqlite::open(&copy)?;
        self.report.unsaved = ledger::live(&store)?.filter_map(|task| Some(task.unsaved?.dispatch)).collect();
        (self.report.entries, self.last_task) = (Some(store.head()?.seq), TaskId(store.last_task()?));
        Ok(())
    }

    /// The dispatches whose files are in no snapshot. The running hub can take one of each.
    pub fn workspaces(&self) -> &[DispatchId] {
        &self.report.unsaved
    }

    pub fn finish(self, work: Vec<SavedWork>) -> Result<BackupReport> {
        let Self { home, file, mut archive, mut report, last_task } = self;
        report.unsaved.retain(|dispatch| !work.iter().any(|saved| saved.dispatch == *dispatch));
        archive.add_all(&home.toolchains(), |_| true)?;
        for repo in archive::list(&home.repos())? {
            metacore_git::Store::copy_out(&repo.join("git"), |path| archive.add(path))?;
        }
        for folder in archive::list(&home.tasks())? {
            // A newer task's number may go to another task after a restore. An agent's own state may hold its login.
            let task = folder.file_name().and_then(|name| name.to_str()?.parse::<TaskId>().ok());
            if let Some(task) = task.filter(|task| *task <= last_task) {
                archive.add_all(&folder, |path| path != home.agent_state(task))?;
            }
        }
        let manifest = serde_json::to_vec(&Manifest { format: FORMAT, taken: report.taken, work });
        archive.add_text(MANIFEST, &manifest.expect("a manifest is plain data"))?;
        let unwritable = |error| Error::unavailable(format!("cannot write {}: {error}", file.display()));
        Ok(BackupReport { bytes: archive.finish(&file).map_err(unwritable)?, ..report })
    }
}

impl Engine {
    /// Keeps the files of each workspace, as they are now, in the hub's object store. No task changes.
    pub async fn snapshot_workspaces(&self, caller: Caller, dispatches: Vec<DispatchId>) -> Result<Vec<SavedWork>> {
        caller.may(Action::Operate)?;
        let mut saved = Vec::new();
        for dispatch in dispatches {
            match self.snapshot_workspace(dispatch).await {
                Ok(snapshot) => saved.extend(snapshot.map(|snapshot| SavedWork { dispatch, snapshot })),
                Err(error) => {
                    tracing::warn!(%dispatch, "no snapshot for a backup: {}", self.site.redact(&error.message))
                }
            }
        }
        Ok(saved)
    }

    async fn snapshot_workspace(&self, dispatch: DispatchId) -> Result<Option<Snapshot>> {
        let task = self.task(dispatch.task)?;
        self.repo_of(&task).await?.snapshot(dispatch, task.base, &self.supervisor.rulebook(&task).rules).await
    }
}
