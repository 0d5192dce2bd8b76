//! Checking, without paying an agent, that a task could run here.

use std::sync::Arc;

use metacore_contracts::evidence::gate;
use metacore_contracts::settings::ArbiterKind;
use metacore_core::{Action, Caller};
use metacore_gates::{Request, Reuse};
use metacore_sandbox::{Confinement, Env};
use metacore_workers::Failure;

use crate::api::{Diagnosis, DoctorRequest, RepoQuery};
use crate::{Engine, Error, Result, blocking};

impl Engine {
    pub async fn doctor(&self, caller: Caller, DoctorRequest { repo, env }: DoctorRequest) -> Result<Vec<Diagnosis>> {
        caller.may(Action::Operate)?;
        let settings = self.site.refresh()?;
        let toolchain = self.site.toolchains.get(self.site.toolchains.keep(env)?.as_ref())?;
        let mut checks = vec![("git".to_owned(), blocking(metacore_git::version).await)];

        let confined =
            if settings.sandbox.enabled { "on, and proved by a probe" } else { "off: agents can reach your files" };
        checks.push((
            "sandbox".into(),
            self.site.sandbox.probe().await.map(|()| confined.into()).map_err(Error::invalid),
        ));
        checks.push((
            "disk".into(),
            self.low_disk().map_or(Ok("enough is free".into()), |hold| Err(Error::invalid(hold.cause))),
        ));

        if self.node.is_some() {
            checks.push(("nodes".into(), Ok(self.describe_nodes())));
        }

        let installed = metacore_workers::installed(toolchain.get("PATH").map_or("", String::as_str));
        let names = settings.workers.keys().map(String::as_str).chain(installed);
        let names: std::collections::BTreeSet<&str> = names.collect();
        if names.is_empty() {
            checks.push(("agent".into(), self.site.default_worker(&toolchain)));
        }
        for name in names {
            checks.push((format!("worker {name}"), self.check_worker(name, &toolchain).await));
        }
        if !matches!(settings.arbiter.kind, ArbiterKind::Rules | ArbiterKind::External) {
            checks.push((
                "arbiter".into(),
                self.site.arbiter(&toolchain).map(|_| "configured; it was not called".into()),
            ));
        }
        for (name, repo) in settings.repos.iter().filter(|(_, repo)| repo.uses_a_forge()) {
            let checked = self.site.check_forge(&crate::repo::public(&repo.source), repo.target.as_deref()).await;
            checks.push((format!("forge of {name}"), checked));
        }
        if let Some(query) = repo {
            checks.extend(
                self.check_repo(caller, query, toolchain)
                    .await
                    .unwrap_or_else(|error| vec![("repo".into(), Err(error))]),
            );
        }
        let diagnose = |(name, result): (String, Result<String>)| Diagnosis {
            name,
            ok: result.is_ok(),
            message: self.site.redact(&result.unwrap_or_else(|error| error.in_full())),
        };
        Ok(checks.into_iter().map(diagnose).collect())
    }

    fn describe_nodes(&self) -> String {
        let nodes = self.supervisor.nodes.borrow();
        let apart = "; they have had different secrets, so the operator's and workers' tokens may work on one only";
        metacore_contracts::text::count(nodes.live.len(), "node") + if nodes.hub_ids.len() > 1 { apart } else { "" }
    }

    async fn check_worker(&self, name: &str, toolchain: &Env) -> Result<String> {
        if self.site.is_remote(name) {
            return self.site.remote(name)?.check().await.map_err(Error::invalid);
        }
        std::fs::create_dir_all(self.home.scratch())?;
        let scratch = tempfile::tempdir_in(self.home.scratch())?;
        let [cwd, home, tmp] = ["work", "home", "tmp"].map(|name| scratch.path().join(name));
        [&cwd, &home, &tmp].into_iter().try_for_each(std::fs::create_dir)?;
        let confinement = Confinement { cwd, home, tmp, toolchain: toolchain.clone(), ..Confinement::default() };
        let checked =
            metacore_workers::check(&self.site.worker_settings(name)?, self.site.sandbox.clone(), confinement).await;
        checked.map_err(|failure: Failure| Error::invalid(failure))
    }

    async fn check_repo(
        &self,
        caller: Caller,
        query: RepoQuery,
        toolchain: Arc<Env>,
    ) -> Result<Vec<(String, Result<String>)>> {
        let found = self.find_repo(caller, &query.repo, query.target.as_deref()).await?;
        let (tip, rulebook) = self.rules_now(&found.lane).await?;
        let mut checks =
            vec![("repo".to_owned(), Ok(format!("{}, target `{}` at {}", found.name, found.lane.target, tip.short())))];
        let broken = rulebook
            .map_names()
            .into_iter()
            .filter_map(|name| Some((format!("map {name}"), rulebook.map(name).err()?)));
        checks.extend(broken.map(|(name, refusal)| (name, Err(refusal.into()))));

        let request = Request {
            reuse: Reuse::NotBefore(std::time::Instant::now()),
            ..Request::new(rulebook.rules.clone(), toolchain, tip, tip, vec![gate::TESTS.into()])
        };
        let command = rulebook.rules.tests().map_or(String::new(), |tests| format!("`{}`: ", tests.run.trim()));
        let repo = self.site.repo(&found.lane.source).await?;
        for result in self.shutdown.run_until_cancelled(repo.measure(&request)).await.ok_or_else(Error::stopping)? {
            // A target with failing tests is what a task is often for.
            let runs = result.passed() || result.tests.is_some_and(|counts| counts.failed > 0);
            let outcome = if runs {
                Ok(format!("{command}{}", result.summary))
            } else {
                Err(Error::invalid(format!("{command}{}", result.details())))
            };
            checks.push((result.name, outcome));
        }
        Ok(checks)
    }
}
