//! Prompt versions, their records, and rolling a new one out.

use metacore_arbiters::REVIEW_PROMPT;
use metacore_core::agent::Agent;
use metacore_core::command::{Command, Operation, PromptChange};
use metacore_core::learning::{ARBITER, Rollout};
use metacore_core::{Action, Caller, Digest, Refusal, Rulebook};

use crate::api::{CanaryView, PromptRequest, PromptVersion, RepoQuery};
use crate::{Engine, Error, Result};

/// The prompt that the target gives an agent or the arbiter.
pub(crate) fn committed<'a>(rulebook: &'a Rulebook, agent: &str) -> Result<&'a str> {
    match rulebook.agent(agent) {
        Err(Refusal::UnknownAgent(_)) if agent == ARBITER => Ok(REVIEW_PROMPT.trim()),
        found => Ok(&found?.prompt),
    }
}

impl Engine {
    pub async fn prompts(&self, caller: Caller, repo: RepoQuery) -> Result<Vec<PromptVersion>> {
        caller.may(Action::Browse)?;
        let lane = self.find_repo(caller, &repo.repo, repo.target.as_deref()).await?.lane;
        let (rulebook, learning, none) =
            (self.rules_now(&lane).await?.1, self.supervisor.learning(), Rollout::default());
        let mut listed = Vec::new();
        for agent in rulebook.agent_names().into_iter().filter(|name| *name != ARBITER).chain([ARBITER]) {
            let Ok(committed) = committed(&rulebook, agent) else { continue };
            let (rollout, text) = (
                learning.rollout(&lane.source, agent).unwrap_or(&none),
                learning.current(&lane.source, agent, committed),
            );
            let current = Digest::of(text);
            for version in [&current].into_iter().chain(rollout.versions.keys().filter(|version| **version != current))
            {
                let canary = rollout
                    .canary
                    .as_ref()
                    .filter(|canary| (&canary.candidate, &canary.current) == (version, &current));
                listed.push(PromptVersion {
                    agent: agent.to_owned(),
                    version: version.clone(),
                    current: *version == current,
                    canary: canary
                        .map(|canary| CanaryView { percent: canary.percent, standing: canary.trial.standing() }),
                    record: rollout.versions.get(version).copied().unwrap_or_default(),
                    text: if *version == current {
                        Some(text.to_owned())
                    } else {
                        learning.prompts.get(version).map(ToString::to_string)
                    },
                });
            }
        }
        Ok(listed)
    }

    /// Returns the agent's versions afterwards.
    pub async fn change_prompt(
        &self,
        caller: Caller,
        repo: RepoQuery,
        agent: String,
        request: PromptRequest,
    ) -> Result<Vec<PromptVersion>> {
        caller.may(Action::Operate)?;
        if agent == ARBITER {
            let why = "a canary is judged by first passes, which a laxer arbiter would win";
            return Err(
                Error::invalid(why).hint("commit .metacore/agents/arbiter.md, and watch `metacore calibration`")
            );
        }
        let lane = self.find_repo(caller, &repo.repo, repo.target.as_deref()).await?.lane;
        let committed = self.rules_now(&lane).await?.1.agent(&agent)?.prompt.clone();
        let change = match request {
            PromptRequest::Canary { percent: 0 | 100.., .. } => {
                return Err(Error::invalid("a canary takes 1 to 99 percent of tasks"));
            }
            PromptRequest::Canary { text, percent } => {
                PromptChange::Canary { text: Agent::read("the candidate", &text)?.prompt, percent }
            }
            PromptRequest::Promote => PromptChange::Promote,
            PromptRequest::Rollback => PromptChange::Rollback,
        };
        self.decide(Command::Operate(
            caller,
            Operation::ChangePrompt { source: lane.source, agent: agent.clone(), committed, change },
        ))
        .await?;
        Ok(self.prompts(caller, repo).await?.into_iter().filter(|version| version.agent == agent).collect())
    }
}
