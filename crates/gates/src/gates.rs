//! One repository's gates.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use metacore_contracts::evidence::{Check, GateResult, Outcome};
use metacore_contracts::rules::Rules;
use metacore_contracts::{CommitId, Scope};
use metacore_git::{Checkout, Pool, Store};
use metacore_sandbox::{Confinement, Env, Redactor, Sandbox};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::bench::{Bench, confinement};
use crate::cache::Cache;
use crate::error::{Error, Result};
use crate::files::blocking;
use crate::inspect;
use crate::kept::{LITTER, subtrees};
use crate::measure::Measurement;
use crate::recipe::Recipe;
use crate::seal::Seal;
use crate::template::Template;

/// Where one repository's gates run.
pub struct Site {
    pub store: Arc<Store>,
    /// For the gates' own pool of checkouts.
    pub dir: PathBuf,
    pub sandbox: Arc<Sandbox>,
    /// One permit for each gate command that may run at once, hub-wide.
    pub slots: Arc<Semaphore>,
    pub max_idle: usize,
    /// Where `copy` files come from.
    pub user_checkout: Option<PathBuf>,
    pub copy: Vec<String>,
    pub redactor: Redactor,
}

#[derive(Clone)]
pub struct Request {
    pub rules: Arc<Rules>,
    /// Must be trusted, as a commit of the target is: what commands leave on it is reused.
    pub base: CommitId,
    pub commit: CommitId,
    /// Built-in gates other than `reroute`, and the repository's own.
    pub gates: Vec<String>,
    pub scope: Vec<String>,
    pub checks: Vec<Check>,
    pub changes_tests: Vec<String>,
    pub tests_written: Option<TestsWritten>,
    pub toolchain: Arc<Env>,
    pub reuse: Reuse,
    pub confirm: Confirm,
    /// Each command's bounded, redacted output is appended here.
    pub log: Option<PathBuf>,
}

/// Earlier work on the same base, whose tests `test-integrity` guards as it does the base's.
#[derive(Clone)]
pub struct TestsWritten {
    pub commit: CommitId,
    /// The files in which it conflicts with the base. Someone had to edit those.
    pub conflicts: Vec<String>,
}

impl Request {
    /// With no scope, checks, permissions or log.
    pub fn new(rules: Arc<Rules>, toolchain: Arc<Env>, base: CommitId, commit: CommitId, gates: Vec<String>) -> Self {
        Self {
            rules,
            base,
            commit,
            gates,
            scope: Vec::new(),
            checks: Vec::new(),
            changes_tests: Vec::new(),
            tests_written: None,
            toolchain,
            reuse: Reuse::Any,
            confirm: Confirm::Never,
            log: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reuse {
    Any,
    /// A retry: runs that started before then are not reused.
    NotBefore(Instant),
}

/// When a failed command runs once more. If it passes then, the gate passes with `flaky` filled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Confirm {
    Never,
    /// When a gate would fail by an earlier request's run, unless that run was itself a second failure.
    WhenAskedAgain,
    AtOnce,
}

/// Dropping any of its futures ends that future's processes and frees its checkout.
pub struct Gates {
    pub(crate) site: Arc<Site>,
    pub(crate) pool: Arc<Pool>,
    pub(crate) cache: Cache,
    pub(crate) template: Arc<Template>,
}

impl Gates {
    pub fn open(site: Site) -> Result<Self> {
        let pool = Pool::open(site.store.clone(), &site.dir, site.max_idle)?;
        let template = Template::new(site.dir.join("template")).into();
        Ok(Self { site: Arc::new(site), pool, cache: Cache::default(), template })
    }

    /// Runs each named gate that has a report on the base, and returns only the errors.
    pub async fn measure_base(&self, request: &Request) -> Vec<GateResult> {
        let mut measurement = Measurement::new(self, request, None);
        let mut errors: Vec<GateResult> = Vec::new();
        for name in &request.gates {
            let error = measurement.base_obstacle(name).await;
            errors.extend(error.filter(|error| errors.iter().all(|other| other.summary != error.summary)));
        }
        errors
    }

    /// One result for each name in `gates`, in that order.
    pub async fn measure(&self, request: &Request) -> Vec<GateResult> {
        let (asked, mut measurement) = (Instant::now(), Measurement::new(self, request, None));
        let mut results = Vec::new();
        for name in &request.gates {
            results.push(measurement.gate(name).await);
        }
        let doubted_before = match request.confirm {
            Confirm::Never => None,
            Confirm::WhenAskedAgain => measurement.reused_a_first_failure.then_some(asked),
            Confirm::AtOnce => Some(Instant::now()),
        };
        if doubted_before.is_some() {
            let mut second = Measurement::new(self, request, doubted_before);
            for first in results.iter_mut().filter(|result| result.outcome == Outcome::Fail) {
                let again = second.gate(&first.name).await;
                // An error the second time does not lift the first failure.
                if again.outcome != Outcome::Error {
                    let flaky = first.subjects().difference(&again.subjects()).map(|it| (*it).to_owned()).collect();
                    *first = GateResult { flaky, ..again };
                }
            }
        }
        results
    }

    /// The lines that count toward `max_auto_lines`: lock files and added tests aside.
    pub async fn changed_lines(&self, base: CommitId, commit: CommitId) -> Result<u64> {
        blocking(|| inspect::changed_lines(&self.site.store, base, commit))
    }

    /// Gives an agent's checkout `files` with HEAD at `base`, the `copy` files and its set-up.
    pub async fn prepare_workspace(
        &self,
        checkout: &mut Checkout,
        rules: &Rules,
        base: CommitId,
        files: CommitId,
        toolchain: &Env,
    ) -> Result<Confinement, String> {
        let prepare = async {
            let recipe = Recipe::new(self, Arc::new(rules.clone()), Arc::new(toolchain.clone()), base)?;
            Bench::new(&recipe, checkout, &CancellationToken::new()).prepare_workspace(files).await
        };
        prepare.await.map_err(|error| error.to_string())?;
        Ok(self.confine(checkout, rules, toolchain))
    }

    /// How to confine an agent in its workspace.
    pub fn confine(&self, checkout: &Checkout, rules: &Rules, toolchain: &Env) -> Confinement {
        confinement(&self.site, checkout, rules, toolchain)
    }

    /// The untracked paths that a snapshot leaves out: `copy`, `keep`, and what set-up and test runners leave behind.
    pub fn never_committed(&self, checkout: &Checkout, rules: &Rules) -> Scope {
        let seal = rules.setup.as_ref().and_then(|_| Seal::load(checkout.side_dir()));
        let made = seal.iter().flat_map(|seal| &seal.roots);
        let declared = self.site.copy.iter().chain(&rules.keep).chain(made).map(String::as_str);
        let entries: Vec<&str> = declared.filter(|entry| subtrees(&[entry]).is_ok()).chain(LITTER).collect();
        subtrees(&entries).expect("each entry is valid")
    }

    /// Removes the idle checkouts, and counts them.
    pub fn prune(&self) -> Result<usize> {
        self.template.discard().map_err(Error::at(&self.site.dir))?;
        Ok(self.pool.prune()?)
    }
}
