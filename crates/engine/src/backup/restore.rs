//! Putting a backup into a home. It is unpacked, checked and brought up to date aside, and only then moved in.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use metacore_contracts::settings::Settings;
use metacore_core::command::{Attempt, Command, Message, Operation, Report};
use metacore_core::{Caller, Digest, Fault};
use metacore_store::Store;

use super::{FORMAT, MANIFEST, Manifest, archive};
use crate::api::{RestoreReport, SavedWork};
use crate::home::create_once;
use crate::ledger::{self, Job};
use crate::{Engine, Error, Home, HomeLock, Options, Result, Secret, SettingsSource};

const STAGING: &str = "restoring-";

impl Home {
    /// All that belongs to one hub, and not to its machine.
    fn parts(&self) -> Vec<PathBuf> {
        let database =
            ["", "-wal", "-shm", ".migrated"].map(|end| format!("{}{end}", self.database().display()).into());
        let others = [self.secret(), self.checkpoints(), self.toolchains(), self.repos(), self.tasks()];
        database.into_iter().chain(others).collect()
    }

    /// It exists while the home holds parts of two hubs.
    fn restore_mark(&self) -> PathBuf {
        self.root().join("restore-unfinished")
    }

    pub(crate) fn require_whole(&self) -> Result<()> {
        if self.restore_mark().exists() {
            return Err(Error::invalid(format!("a restore into {} was cut short", self.root().display()))
                .hint("run `metacore restore FILE --replace` again"));
        }
        Ok(())
    }

    /// A daemon that was started once and given nothing leaves no hub worth asking about.
    fn has_a_hub(&self) -> bool {
        let is_unused = || {
            self.database().exists()
                && self.open_store().is_ok_and(|store| store.head().is_ok_and(|head| head.seq == 0))
        };
        self.parts().iter().any(|part| part.exists()) && !is_unused()
    }

    /// Nothing is deleted: what the home held is set aside in it, and its `config.toml` stays.
    pub async fn restore(&self, _stopped: &HomeLock, file: &Path, replace: bool) -> Result<RestoreReport> {
        if self.has_a_hub() && !replace {
            return Err(Error::new(Fault::Conflict, format!("{} holds a hub already", self.root().display()))
                .hint("pass --replace to set that one aside, or set METACORE_HOME to another folder"));
        }
        let is_left_over =
            |path: &PathBuf| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(STAGING));
        archive::list(self.root())?.into_iter().filter(is_left_over).try_for_each(fs::remove_dir_all)?;
        let folder = archive::private_folder(self.root(), STAGING)?;
        let staged = Self::new(folder.path());
        let manifest = unpack(file, &staged)
            .map_err(|error| Error::invalid(format!("{} cannot be restored: {error}", file.display())))?;
        let mut report = RestoreReport { taken: manifest.taken, ..RestoreReport::default() };
        let settings = if self.config().exists() { self.settings() } else { staged.settings() }?;
        if let Some(store) = staged.open_existing_store(&settings)? {
            self.lend_checkpoints(&staged)?;
            report = reconcile(&staged, store, settings, manifest).await?;
        }
        self.move_in(&staged, report)
    }

    /// What this hub signed after the backup shows what the restore loses, and must go on showing it.
    fn lend_checkpoints(&self, staged: &Self) -> Result<()> {
        if fs::read(self.secret()).ok() == Some(fs::read(staged.secret())?) {
            for file in archive::list(&self.checkpoints())? {
                let signed = fs::read(&file)?;
                let name = Path::new(file.file_name().unwrap_or_default());
                if fs::read(staged.checkpoints().join(name)).ok().as_ref() != Some(&signed) {
                    let own = format!("replaced-{}", Digest::of(&signed));
                    let own = Path::new(&own).with_extension(name.extension().unwrap_or_default());
                    create_once(&staged.checkpoints().join(own), &signed)?;
                }
            }
        }
        Ok(())
    }

    fn move_in(&self, staged: &Self, mut report: RestoreReport) -> Result<RestoreReport> {
        create_once(&self.restore_mark(), b"")?;
        let old: Vec<PathBuf> = self.parts().into_iter().filter(|part| part.exists()).collect();
        if !old.is_empty() {
            let aside = report.set_aside.insert(archive::private_folder(self.root(), "replaced-")?.keep());
            old.iter().try_for_each(|part| fs::rename(part, aside.join(part.file_name().unwrap_or_default())))?;
            File::open(aside)?.sync_all()?;
        }
        for (part, place) in staged.parts().into_iter().zip(self.parts()).filter(|(part, _)| part.exists()) {
            fs::rename(part, place)?;
        }
        match (fs::read(staged.config()), fs::read(self.config())) {
            (Ok(theirs), Ok(own)) if theirs != own => {
                let beside = self.root().join(format!("config-{}.toml", report.taken.0));
                create_once(report.other_config.insert(beside), &theirs)?;
            }
            (Ok(theirs), Err(_)) => create_once(&self.config(), &theirs)?,
            _ => {}
        }
        File::open(self.root())?.sync_all()?;
        fs::remove_file(self.restore_mark())?;
        Ok(report)
    }
}

fn unpack(file: &Path, staged: &Home) -> Result<Manifest> {
    archive::unpack(File::open(file)?, staged.root())?;
    let manifest: serde_json::Value =
        serde_json::from_slice(&fs::read(staged.root().join(MANIFEST))?).map_err(Error::invalid)?;
    if manifest["format"].as_u64() > Some(FORMAT.into()) {
        return Err(Error::invalid("a newer version of metacore wrote it; upgrade metacore"));
    }
    Secret::read(staged)?;
    serde_json::from_value(manifest).map_err(Error::invalid)
}

/// Tells the staged hub's log what its workspaces held, and what the hub is known to have done after the backup.
async fn reconcile(
    staged: &Home,
    store: Arc<dyn Store>,
    settings: Settings,
    Manifest { taken, work, .. }: Manifest,
) -> Result<RestoreReport> {
    let (engine, mut ledger, _) = Engine::assemble(Options {
        home: staged.clone(),
        lock: staged.lock()?,
        store,
        settings: SettingsSource::Fixed(settings.into()),
        program: std::env::current_exe()?,
        url: String::new(),
        repos: Default::default(),
        workers: Default::default(),
        arbiter: None,
    })?;
    engine.publish(&ledger, &[]);
    let audit = engine.audit(|_, _| ()).await?;
    let mut report = RestoreReport {
        taken,
        entries: Some(ledger.head.seq),
        lost: audit.contradicted.iter().map(ToString::to_string).collect(),
        unchecked: audit.unchecked,
        ..RestoreReport::default()
    };
    let mut commands = Vec::new();
    if !audit.contradicted.is_empty() {
        let lost = audit.contradicted.into_iter().map(|witness| witness.entry).collect();
        let last_task = audit.merges.keys().last().map_or(0, |task| task.0);
        commands.push(Command::Operate(Caller::Operator, Operation::NoteRestore { taken, lost, last_task }));
    }
    commands.extend(work.into_iter().map(|SavedWork { dispatch, snapshot }| {
        Command::Report(Attempt { task: dispatch.task, number: 0 }, Report::WorkSaved { dispatch, snapshot })
    }));
    let mut others_go_on = false;
    for task in ledger::live(&*engine.store)?.filter(|task| !task.state().has_ended() && task.intent().is_none()) {
        let Some(commit) = audit.merges.get(&task.id) else {
            others_go_on |= task.is_active();
            continue;
        };
        // The restored log cannot say that it merged, having no record of the work that did. It must not merge again.
        let reason = Some(format!("it merged as {commit}, after the backup that the hub was restored from"));
        commands.push(Command::Send(Caller::Operator, task.id, Message::Cancel { reason }));
        report.merged_since.push(task.id);
    }
    // What the hub has forgotten may include a cancel.
    report.queue_paused = others_go_on && !(report.lost.is_empty() && report.merged_since.is_empty());
    commands.extend(report.queue_paused.then_some(Command::Operate(Caller::Operator, Operation::PauseQueue)));

    let jobs: Vec<Job> = commands.into_iter().map(|command| Job { command, key: None }).collect();
    ledger.catch_up()?;
    let committed = ledger.commit(&jobs, &engine.site.context(crate::now()))?.ok_or_else(Error::outraced)?;
    committed.outcomes.into_iter().try_for_each(|outcome| outcome.map(drop))?;
    Ok(report)
}
