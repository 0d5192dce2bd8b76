//! One request's gates: which runs and facts each needs.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use metacore_contracts::evidence::{GateResult, Outcome, gate};
use metacore_contracts::rules::{GateSpec, RULES_FILE, ReportFormat};
use metacore_contracts::{Change, CommitId, Scope};
use metacore_core::judge::{self, Comparison, Ending, Restored, Run};
use tokio_util::sync::CancellationToken;

use crate::bench::Bench;
use crate::cache::{Key, Measured, Remembered, digest};
use crate::error::Error;
use crate::files::blocking;
use crate::gates::{Gates, Request, Reuse, TestsWritten};
use crate::originals::Builder;
use crate::recipe::Recipe;
use crate::{detect, inspect};

/// Why a gate could not run.
type Cause = String;

fn cause(error: impl Into<Error>) -> Cause {
    error.into().to_string()
}

pub struct Measurement<'a> {
    gates: &'a Gates,
    request: &'a Request,
    /// Runs on the change that failed before then are repeated.
    confirming: Option<Instant>,
    changes: Option<Arc<[Change]>>,
    recipe: Option<Arc<Recipe>>,
    /// Gates of one request judge the same runs, even ones that the cache would not give out again.
    runs: HashMap<Key, Measured>,
    /// It was given a run on the change that has failed only once.
    pub reused_a_first_failure: bool,
}

impl<'a> Measurement<'a> {
    pub fn new(gates: &'a Gates, request: &'a Request, confirming: Option<Instant>) -> Self {
        Self {
            gates,
            request,
            confirming,
            changes: None,
            recipe: None,
            runs: HashMap::new(),
            reused_a_first_failure: false,
        }
    }

    pub async fn gate(&mut self, name: &str) -> GateResult {
        self.judge(name).await.unwrap_or_else(|cause| GateResult::error(name, cause))
    }

    pub async fn base_obstacle(&mut self, name: &str) -> Option<GateResult> {
        let spec = self.spec(name).filter(|spec| spec.report != ReportFormat::ExitCode)?;
        match self.run(spec, self.request.base).await {
            Ok(base) => judge::base_obstacle(name, spec, &base),
            Err(cause) => Some(GateResult::error(name, cause)),
        }
    }

    fn spec(&self, name: &str) -> Option<&'a GateSpec> {
        match name {
            gate::TESTS | gate::TEST_INTEGRITY | gate::TESTS_FAIL => self.request.rules.tests(),
            _ => self.request.rules.gates.get(name),
        }
    }

    async fn judge(&mut self, name: &str) -> Result<GateResult, Cause> {
        let (store, request) = (&*self.gates.site.store, self.request);
        let inspected = match (name, self.spec(name)) {
            (gate::SCOPE, _) => blocking(|| inspect::scope(store, request, &self.changes()?)),
            (gate::PROTECTED, _) => self.changes().map(|changes| judge::protected(&request.rules.protected, &changes)),
            (gate::REQUIRED_WORK, _) => blocking(|| inspect::required_work(store, request.commit, &request.checks)),
            (gate::CONFLICT_MARKERS, _) => blocking(|| inspect::conflict_markers(store, request, &self.changes()?)),
            (gate::TEST_INTEGRITY, spec) if let Some(result) = judge::nothing_to_compare(spec) => Ok(result),
            (gate::TEST_INTEGRITY, Some(spec)) => return self.test_integrity(spec).await,
            (gate::TESTS_FAIL, Some(spec)) => {
                return self.compare(name, spec, request.base, &request.changes_tests, judge::tests_fail).await;
            }
            (_, Some(spec)) => return self.command_gate(name, spec).await,
            (gate::TESTS | gate::TESTS_FAIL, None) => {
                blocking(|| detect::out_of_reach(store, request.base)).map(|tests| judge::no_test_command(name, &tests))
            }
            (_, None) => return Err(format!("there is no gate `{name}`; define it under [gates] in {RULES_FILE}")),
        };
        inspected.map_err(cause)
    }

    fn changes(&mut self) -> crate::Result<Arc<[Change]>> {
        let changes = match self.changes.take() {
            Some(changes) => changes,
            None => blocking(|| self.gates.site.store.changes(self.request.base, self.request.commit))?.into(),
        };
        Ok(self.changes.insert(changes).clone())
    }

    async fn command_gate(&mut self, name: &str, spec: &GateSpec) -> Result<GateResult, Cause> {
        let Request { base, commit, .. } = *self.request;
        if let Some(error) = self.base_obstacle(name).await {
            return Ok(error);
        }
        let has_base = spec.report != ReportFormat::ExitCode || base == commit;
        let base = if has_base { Some(self.run(spec, base).await?) } else { None };
        Ok(judge::command_gate(name, spec, base.as_deref(), &*self.run(spec, commit).await?))
    }

    async fn test_integrity(&mut self, spec: &GateSpec) -> Result<GateResult, Cause> {
        const NAME: &str = gate::TEST_INTEGRITY;
        let Request { base, changes_tests, tests_written, .. } = self.request;
        let of_base = self.compare(NAME, spec, *base, changes_tests, judge::test_integrity).await?;
        let Some(TestsWritten { commit, conflicts }) =
            tests_written.as_ref().filter(|_| of_base.outcome != Outcome::Error)
        else {
            return Ok(of_base);
        };
        let conflicts = conflicts.iter().filter(|path| Scope::new(&[path]).is_ok());
        let permitted: Vec<String> = changes_tests.iter().chain(conflicts).cloned().collect();
        self.compare(NAME, spec, *commit, &permitted, |facts| judge::with_written_tests(of_base, facts)).await
    }

    /// Has `verdict` hold the change's tests against those of `earlier`, apart from edits to the `permitted` paths.
    async fn compare(
        &mut self,
        name: &str,
        spec: &GateSpec,
        earlier: CommitId,
        permitted: &[String],
        verdict: impl FnOnce(&Comparison) -> GateResult,
    ) -> Result<GateResult, Cause> {
        let Request { base, commit, rules, .. } = self.request;
        if let Some(error) = self.base_obstacle(name).await {
            return Ok(error);
        }
        let (on_base, on_change) = (self.run(spec, earlier).await?, self.run(spec, *commit).await?);
        let store = &self.gates.site.store;
        let changes = match earlier == *base {
            true => self.changes().map_err(cause)?,
            false => blocking(|| store.changes(earlier, *commit)).map_err(cause)?.into(),
        };
        let build =
            || Builder::new(store, earlier, *commit, permitted)?.build(rules, &changes, on_base.finished_report());
        let originals = blocking(build).map_err(cause)?;
        let is_decided = name == gate::TEST_INTEGRITY && on_change.finished_report().is_none();
        let restored = match originals.commit.filter(|_| !is_decided) {
            Some(restored) => Some(self.run(spec, restored).await?),
            None => None,
        };
        let facts = Comparison {
            spec,
            base: &on_base,
            change: &on_change,
            restored: restored.as_deref().map(|run| Restored { run, runner_too: originals.runner_too }),
            edits: &originals.edits,
            permitted: &originals.permitted,
            runner_permitted: originals.runner_permitted,
            tampering: &originals.tampering,
        };
        Ok(blocking(|| verdict(&facts)))
    }

    fn recipe(&mut self) -> crate::Result<Arc<Recipe>> {
        let Request { rules, toolchain, base, log, .. } = self.request;
        let recipe = match self.recipe.take() {
            Some(recipe) => recipe,
            None => {
                let mut recipe = Recipe::new(self.gates, rules.clone(), toolchain.clone(), *base)?;
                recipe.log.clone_from(log);
                Arc::new(recipe)
            }
        };
        Ok(self.recipe.insert(recipe).clone())
    }

    async fn run(&mut self, spec: &GateSpec, commit: CommitId) -> Measured {
        let recipe = self.recipe().map_err(cause)?;
        let tree = self.gates.site.store.tree_of(commit).map_err(cause)?;
        let key = digest(&(recipe.key, tree, &spec.run, spec.report, spec.timeout));
        if let Some(measured) = self.runs.get(&key) {
            return measured.clone();
        }
        let (asked, is_base) = (Instant::now(), commit == self.request.base);
        let is_earlier = is_base || self.request.tests_written.as_ref().is_some_and(|written| written.commit == commit);
        let is_judged = !is_earlier || commit == self.request.commit;
        let (confirming, mut is_first_failure) = (self.confirming.filter(|_| is_judged), false);
        let is_error = |run: &Run| {
            let base = (is_base && spec.report != ReportFormat::ExitCode).then_some(run);
            let could_not_run = judge::command_gate("", spec, base, run).outcome == Outcome::Error;
            // Set-up fails for passing reasons too, such as a registry that is down.
            could_not_run || run.ending == Ending::SetupFailed
        };
        let acceptable = |old: &Remembered| {
            let is_stale = matches!(self.request.reuse, Reuse::NotBefore(floor) if old.started < floor);
            let in_doubt = |run: &Run| confirming.is_some_and(|since| old.started < since) && !run.is_green();
            // An error is shared with those who waited for it, and with nobody later.
            let is_usable = |run| !in_doubt(run) && (old.ended >= asked || !is_error(run));
            let is_reused = !is_stale && old.measured.as_deref().map_or(old.ended >= asked, is_usable);
            is_first_failure =
                is_reused && !old.failed_before && old.measured.as_ref().is_ok_and(|run| !run.is_green());
            is_reused
        };
        let measured = self.gates.cache.get(key, acceptable, self.execute(recipe, spec.clone(), commit)).await;
        self.reused_a_first_failure |= is_judged && is_first_failure;
        self.runs.insert(key, measured.clone());
        measured
    }

    /// The work is a task of its own, so that a checkout returns to the pool only after its processes have ended.
    async fn execute(&self, recipe: Arc<Recipe>, spec: GateSpec, commit: CommitId) -> Measured {
        let slot = self.gates.site.slots.clone().acquire_owned().await.map_err(|_| cause(Error::Stopped))?;
        let mut checkout = self.gates.pool.lease("gate", &hex::encode(recipe.key)).await.map_err(cause)?;
        let stop = CancellationToken::new();
        let _stop_when_dropped = stop.clone().drop_guard();
        let work = tokio::spawn(async move {
            let run = Bench::new(&recipe, &mut checkout, &stop).run_gate(&spec, commit).await;
            drop((checkout, slot));
            run
        });
        work.await.unwrap_or(Err(Error::Stopped)).map(Arc::new).map_err(cause)
    }
}
