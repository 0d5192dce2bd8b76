//! Having the arbiter split a goal into tasks. Nothing is submitted here.

use metacore_arbiters::PlanBrief;
use metacore_contracts::plan::Plan;
use metacore_core::{Action, Caller, Refusal};

use crate::api::{PlanRequest, PlanSource};
use crate::{Engine, Error, Result};

const MAX_LISTED_FILES: usize = 2000;

impl Engine {
    pub async fn plan(&self, caller: Caller, PlanRequest { repo, from, env }: PlanRequest) -> Result<Plan> {
        caller.may(Action::Operate)?;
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
                let model = self.site.model(&*self.site.toolchains.get(self.site.toolchains.keep(env)?.as_ref())?)?;
                let proposed =
                    self.shutdown.run_until_cancelled(model.plan(&brief)).await.ok_or_else(Error::stopping)?;
                proposed.map_err(|unusable| {
                    Error::invalid(self.site.redact(&format!("the arbiter gave no usable plan: {unusable}")))
                })?
            }
        };
        Ok(Plan { tasks: metacore_core::plan::check(proposals, &rulebook)? })
    }
}
