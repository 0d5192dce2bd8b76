//! Having the arbiter split a goal into tasks. Nothing is submitted here.

use metacore_arbiters::PlanBrief;
use metacore_contracts::plan::{Plan, Proposal};
use metacore_core::command::{Command, Operation};
use metacore_core::{Action, Caller, Refusal};
use metacore_sandbox::Env;

use crate::api::{PlanRequest, PlanSource};
use crate::{Engine, Error, Result};

const MAX_LISTED_FILES: usize = 2000;

impl Engine {
    pub async fn plan(&self, caller: Caller, PlanRequest { repo, from, env }: PlanRequest) -> Result<Plan> {
        caller.may(Action::Operate)?;
        self.site.refresh()?;
        let lane = self.find_repo(caller, &repo.repo, repo.target.as_deref()).await?.lane;
        let (tip, rulebook) = self.rules_now(&lane).await?;
        let proposals = match from {
            PlanSource::Plan(plan) => plan.tasks,
            PlanSource::Goal(goal) if goal.trim().is_empty() => return Err(Refusal::Blank("the goal").into()),
            PlanSource::Goal(goal) => {
                let mut files = self.site.repo(&lane.source).await?.files(tip).await?;
                // In a large repository, the paths nearest its root say most about its layout.
                files.sort_by_cached_key(|path| path.as_path().components().count());
                files.truncate(MAX_LISTED_FILES);
                files.sort();
                let fits = |name: &str| Some((name.to_owned(), rulebook.map(name).ok()?.fits.clone()));
                let maps = rulebook.map_names().into_iter().filter_map(fits).collect();
                let brief = PlanBrief { goal, files: files.iter().map(ToString::to_string).collect(), maps };
                self.propose(caller, brief, env).await?
            }
        };
        Ok(Plan { tasks: metacore_core::plan::check(proposals, &rulebook)? })
    }

    /// Asks the model within the day's limits, and charges the day whatever comes of it.
    async fn propose(&self, caller: Caller, brief: PlanBrief, env: Env) -> Result<Vec<Proposal>> {
        let now = crate::now();
        if let Some(cause) = self.site.context(now).daily_limit_reached(self.supervisor.board().spend.charged(now)) {
            return Err(Error::invalid(cause).hint("raise it under [limits] in the hub's config.toml"));
        }
        let model = self.site.model(&*self.site.toolchains.get(self.site.toolchains.keep(env)?.as_ref())?)?;
        let engine = self.clone();
        // Spawned, so that a caller who hangs up is charged all the same.
        let asking = self.spawn(async move {
            let proposed = engine.shutdown.run_until_cancelled(model.plan(&brief)).await.ok_or_else(Error::stopping)?;
            let usage = proposed.as_ref().map_or_else(|unusable| unusable.usage, |(_, usage)| *usage);
            if !usage.is_zero() {
                engine.tell(Command::Operate(caller, Operation::Charge(usage))).await?;
            }
            proposed.map(|(tasks, _)| tasks).map_err(|unusable| {
                Error::invalid(engine.site.redact(&format!("the arbiter gave no usable plan: {unusable}")))
            })
        });
        asking.await?
    }
}
