//! Makes a pooled checkout ready and runs a gate in it, so that it gives what a fresh one would.
//!
//! Only the base is trusted. What set-up and a gate leave there is sealed, and is put back before each
//! later use; what they do on a change lasts for that one run.

use std::fs;
use std::path::Path;
use std::time::Duration;

use metacore_contracts::rules::{GateSpec, ReportFormat, Rules};
use metacore_contracts::{CommitId, RepoPath, Scope};
use metacore_core::judge::{Ending, Run, SETUP_FAILS_ON_BASE};
use metacore_git::Checkout;
use metacore_sandbox::{Confinement, Env, make_dir_untrusted, remove_untrusted};
use tokio_util::sync::CancellationToken;

use crate::command::{Command, Finished};
use crate::error::{Error, Result};
use crate::files::blocking;
use crate::gates::Site;
use crate::kept::{subtrees, untracked};
use crate::recipe::{Drift, Recipe};
use crate::reports;
use crate::seal::{Folders, Seal};
use crate::toolchain::redirect;
use crate::witness::Witness;

const SETUP_TIMEOUT: Duration = Duration::from_secs(60 * 60);
/// The folders of an agent's home that outlast its task when there is no set-up to seal them.
const CACHES: [&str; 4] = [".cargo", ".cache", ".npm", "go"];

/// Whose a checkout is.
#[derive(Clone, Copy, PartialEq)]
enum User {
    Gate,
    Agent,
}

/// How to confine a command in `checkout`.
pub fn confinement(site: &Site, checkout: &Checkout, rules: &Rules, toolchain: &Env) -> Confinement {
    let (cwd, side, hide) = (checkout.path().to_owned(), checkout.side_dir(), site.store.user_paths());
    let commands: Vec<&str> =
        rules.gates.values().map(|spec| spec.run.as_str()).chain(rules.setup.as_deref()).collect();
    let (toolchain, mut read) = redirect(toolchain, &hide, &cwd, &commands.join("\n"));
    read.extend(site.store.objects_dirs());
    Confinement { cwd, home: side.join("home"), tmp: side.join("tmp"), toolchain, read, hide, ..Confinement::default() }
}

pub struct Bench<'a> {
    recipe: &'a Recipe,
    checkout: &'a mut Checkout,
    stop: &'a CancellationToken,
    folders: Folders,
    confinement: Confinement,
}

impl<'a> Bench<'a> {
    pub fn new(recipe: &'a Recipe, checkout: &'a mut Checkout, stop: &'a CancellationToken) -> Self {
        let confinement = confinement(&recipe.site, checkout, &recipe.rules, &recipe.toolchain);
        let (work, home, side) = (confinement.cwd.clone(), confinement.home.clone(), checkout.side_dir().to_owned());
        Self { recipe, checkout, stop, folders: Folders { work, home, side }, confinement }
    }

    pub async fn run_gate(mut self, spec: &GateSpec, commit: CommitId) -> Result<Run> {
        let Recipe { base, rules, .. } = self.recipe;
        if self.recipe.setup().is_none() && rules.keep.is_empty() {
            self.start_afresh(commit)?;
            return self.run(spec, commit).await;
        }
        let (mut seal, keep) = (self.sealed_base(User::Gate).await?, subtrees(&rules.keep)?);
        // Where set-up builds nothing, one run on the base does, and later changes build on that.
        let set_up_builds =
            seal.warmed_by.is_empty() && seal.roots.iter().any(|root| keep.contains(&root.as_str().into()));
        let is_cold = !rules.keep.is_empty() && !set_up_builds && !seal.warmed_by.contains(&spec.run);
        if commit == *base || is_cold {
            self.point(*base, *base, &Scope::new(&seal.roots)?)?;
            let run = self.run(spec, *base).await?;
            if !rules.keep.is_empty() && matches!(run.ending, Ending::Exited(_)) && !run.lacked_a_program() {
                let sealed = Scope::new(&seal.roots)?;
                seal.roots = self.untracked(*base, |path| keep.contains(path) || sealed.contains(path))?;
                if is_cold {
                    seal.warmed_by.push(spec.run.clone());
                }
                self.take(&mut seal)?;
            } else if commit != *base {
                blocking(|| seal.restore(&self.folders)).map_err(Error::at(&self.folders.side))?;
            }
            if commit == *base {
                return Ok(run);
            }
        }
        match self.move_to(commit, commit, seal.roots).await? {
            Some(failed_setup) => Ok(failed_setup),
            None => self.run(spec, commit).await,
        }
    }

    /// Readies an agent's workspace. It keeps its own builds, which no gate ever sees.
    pub async fn prepare_workspace(mut self, files: CommitId) -> Result<()> {
        let Recipe { base, rules, .. } = self.recipe;
        let mut kept = rules.keep.clone();
        if self.recipe.setup().is_some() {
            kept.extend(self.sealed_base(User::Agent).await?.roots);
        } else {
            let is_cache = |path: &Path| !kept.is_empty() && CACHES.iter().any(|cache| path.ends_with(cache));
            let home = make_dir_untrusted(&self.folders.home, Path::new("")).and_then(fs::read_dir);
            let entries = home.map_err(Error::at(&self.folders.home))?.flatten().map(|entry| entry.path());
            blocking(|| entries.filter(|path| !is_cache(path)).try_for_each(|path| remove(&path)))?;
        }
        // A set-up that fails on the agent's own earlier work is the agent's to repair, and its gates say so.
        self.move_to(*base, files, kept).await?;
        blocking(|| remove(&self.confinement.tmp))
    }

    /// The checkout's seal for the base, with the sealed paths restored, or a new one.
    async fn sealed_base(&mut self, user: User) -> Result<Seal> {
        let (base, recipe) = (self.recipe.base, hex::encode(self.recipe.key));
        let fits =
            |seal: &Seal| seal.recipe == recipe && matches!(self.recipe.drift(seal.commit, base), Ok(Drift::None));
        if let Some(mut seal) = blocking(|| Seal::load(&self.folders.side).filter(fits)) {
            // Pointing goes first: it removes what the last commit had in the sealed paths, original or not.
            self.point(base, base, &subtrees(&[&seal.roots[..], &self.recipe.rules.keep].concat())?)?;
            if blocking(|| seal.restore(&self.folders)).is_ok() {
                return Ok(seal);
            }
        }
        self.start_afresh(base)?;
        let Recipe { template, rules, .. } = self.recipe;
        let is_portable = rules.setup_portable && self.recipe.setup().is_some();
        let copied = if is_portable { blocking(|| template.copy_to(&self.folders, fits)) } else { Ok(false) };
        if copied.is_err() {
            self.start_afresh(base)?;
        }
        if !matches!(copied, Ok(true))
            && let Some(failed) = self.set_up().await?
        {
            return Err(Error::SetupOnBase(failed.explain(SETUP_FAILS_ON_BASE)));
        }
        let mut seal = Seal::new(recipe, base);
        seal.roots = self.untracked(base, |_| true)?;
        self.take(&mut seal)?;
        // An agent outside the sandbox may still be writing to a workspace that it once had.
        if is_portable && user == User::Gate && matches!(copied, Ok(false)) {
            blocking(|| template.replace(&seal, &self.folders)).map_err(Error::at(&self.recipe.site.dir))?;
        }
        Ok(seal)
    }

    /// Points at `files`, and sets up again if they call for it. Returns the run of a set-up that failed.
    async fn move_to(&mut self, head: CommitId, files: CommitId, mut kept: Vec<String>) -> Result<Option<Run>> {
        let is_plain = self.recipe.setup().is_none() && kept.is_empty();
        let drift = if is_plain { Drift::None } else { blocking(|| self.recipe.drift(self.recipe.base, files))? };
        if drift == Drift::Links {
            kept.clear();
        }
        self.point(head, files, &subtrees(&kept)?)?;
        if drift == Drift::None || self.recipe.setup().is_none() {
            return Ok(None);
        }
        let failed = self.set_up().await?;
        // Set-up may have edited tracked files, and it is the commit that has to be tested.
        let made = self.untracked(files, |_| true)?;
        self.point(head, files, &Scope::new(&made)?)?;
        Ok(failed)
    }

    fn start_afresh(&mut self, commit: CommitId) -> Result<()> {
        blocking(|| {
            Seal::discard(&self.folders).map_err(Error::at(&self.folders.side))?;
            remove(&self.folders.home)?;
            self.point(commit, commit, &Scope::new(&[""; 0])?)
        })
    }

    fn point(&mut self, head: CommitId, files: CommitId, keep: &Scope) -> Result<()> {
        blocking(|| {
            self.checkout.point(head, files, keep)?;
            self.recipe.copies.write(&self.recipe.site.store, files, &self.folders.work)
        })
    }

    fn untracked(&self, commit: CommitId, wanted: impl Fn(&RepoPath) -> bool) -> Result<Vec<String>> {
        let copied = Scope::new(&self.recipe.site.copy)?;
        let wanted = |path: &RepoPath| wanted(path) && !copied.contains(path);
        blocking(|| untracked(&self.recipe.site.store, commit, &self.folders.work, wanted))
    }

    fn take(&self, seal: &mut Seal) -> Result<()> {
        seal.commit = self.recipe.base;
        blocking(|| seal.take(&self.folders)).map_err(Error::at(&self.folders.side))
    }

    /// Returns the run if it failed.
    async fn set_up(&self) -> Result<Option<Run>> {
        let Some(setup) = self.recipe.setup() else { return Ok(None) };
        let Finished { ending, excerpt, blame, .. } =
            self.execute(setup, self.confinement.clone(), SETUP_TIMEOUT, 0).await?;
        let failed = Run {
            ending: Ending::SetupFailed,
            report: Err("set-up failed".into()),
            output: excerpt,
            blame,
            rewrote: Vec::new(),
        };
        Ok((ending != Ending::Exited(0)).then_some(failed))
    }

    async fn run(&self, spec: &GateSpec, commit: CommitId) -> Result<Run> {
        let folder = self.folders.side.join("report");
        remove(&folder)?;
        fs::create_dir_all(&folder).map_err(Error::at(&folder))?;
        let path = folder.join("report");
        let mut confinement = self.confinement.clone();
        confinement.env.insert("METACORE_REPORT".into(), path.to_string_lossy().into_owned());
        confinement.write.push(folder);
        let printed = !matches!(spec.report, ReportFormat::Junit | ReportFormat::ExitCode);
        let stdout_bytes = if printed { reports::MOST_BYTES } else { 0 };
        let watch = || blocking(|| Witness::before_the_run(&self.recipe.site.store, commit, &self.folders.work));
        let witness = (spec.report != ReportFormat::ExitCode).then(watch).transpose()?;
        let finished = self.execute(&spec.run, confinement, spec.timeout.0, stdout_bytes).await?;
        let sources =
            reports::Sources { path: &path, stdout: finished.stdout.as_deref(), checkout: &self.folders.work };
        let report = blocking(|| reports::read(spec.report, &sources, &self.recipe.redactor));
        let rewrote = witness.map(|witness| blocking(|| witness.rewritten())).transpose()?.unwrap_or_default();
        Ok(Run { ending: finished.ending, report, output: finished.excerpt, blame: finished.blame, rewrote })
    }

    async fn execute(
        &self,
        text: &str,
        confinement: Confinement,
        timeout: Duration,
        stdout_bytes: usize,
    ) -> Result<Finished> {
        blocking(|| remove(&confinement.tmp))?;
        let (redactor, log) = (&self.recipe.redactor, self.recipe.log.as_deref());
        Command { text, confinement, timeout, stdout_bytes, redactor, log }
            .run(&self.recipe.site.sandbox, self.stop)
            .await
    }
}

fn remove(path: &Path) -> Result<()> {
    remove_untrusted(path).map_err(Error::at(path))
}
