//! Asks a provider, holds its answer to the contract, and asks once more if that is broken.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use metacore_contracts::messages::Verdict;
use metacore_contracts::plan::{PLAN, Plan};
use metacore_contracts::schema::{self, Contract, VERDICT};
use metacore_contracts::settings::{ArbiterKind, ArbiterSettings};
use metacore_contracts::{Usage, text};
use metacore_sandbox::Env;
use metacore_workers::Worker;
use serde::de::DeserializeOwned;

use crate::endpoint::{self, Endpoint};
use crate::providers::agent::Agent;
use crate::providers::anthropic::Anthropic;
use crate::providers::gemini::Gemini;
use crate::providers::openai::OpenAi;
use crate::providers::{Api, Provider, Reply, Said};
use crate::question::Question;
use crate::{Answer, Arbiter, PlanBrief, Proposal, Review, Unusable, echo};

const MAX_REASKS: u32 = 1;
const MAX_FAULT_BYTES: usize = 400;
const MAX_MODEL_NAME_BYTES: usize = 200;

/// An arbiter that asks a model.
pub struct ModelArbiter {
    provider: Box<dyn Provider>,
}

/// An answer that keeps its contract.
struct Valid<T> {
    value: T,
    model: String,
    usage: Usage,
}

impl ModelArbiter {
    /// For the kinds `gemini`, `anthropic` and `openai`. `env` looks up the variable that holds the key.
    pub fn from_settings(settings: &ArbiterSettings, env: impl Fn(&str) -> Option<String>) -> Result<Self, Unusable> {
        let provider: Box<dyn Provider> = match settings.kind {
            ArbiterKind::Gemini => Box::new(Endpoint::<Gemini>::new(settings, env)?),
            ArbiterKind::Anthropic => Box::new(Endpoint::<Anthropic>::new(settings, env)?),
            ArbiterKind::Openai => Box::new(Endpoint::<OpenAi>::new(settings, env)?),
            ArbiterKind::Rules | ArbiterKind::External | ArbiterKind::Agent => {
                return Err(Unusable::new(
                    "this arbiter calls no model's API; set `arbiter.kind` to `gemini`, `anthropic` or `openai`",
                ));
            }
        };
        Ok(Self { provider })
    }

    /// For the kind `agent`. Each question gets an empty folder under `scratch`, which is removed afterwards; only a
    /// crash leaves one behind. `program` is `metacore`, which the agent has no token for.
    pub fn through_agent(
        worker: Arc<dyn Worker>,
        model: Option<String>,
        scratch: PathBuf,
        toolchain: Env,
        program: PathBuf,
    ) -> Self {
        Self { provider: Box::new(Agent { worker, model, scratch, toolchain, program }) }
    }

    /// Proposes tasks for a goal, and says what that used. Only their shape is checked: not their maps, scopes or order.
    pub async fn plan(&self, brief: &PlanBrief) -> Result<(Vec<Proposal>, Usage), Unusable> {
        let Valid { value, usage, .. } = self.ask::<Plan>(Question::plan(brief)?, &PLAN).await?;
        Ok((value.tasks, usage))
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        mut question: Question,
        contract: &Contract,
    ) -> Result<Valid<T>, Unusable> {
        let mut usage = Usage::default();
        let mut reasks = 0;
        loop {
            let reply = self.provider.ask(&question).await;
            usage += reply.as_ref().map_or_else(|unusable| unusable.usage, |reply| reply.usage);
            let Reply { said, model, .. } = reply.map_err(|unusable| Unusable { usage, ..unusable })?;
            let model = one_line(&model, MAX_MODEL_NAME_BYTES);
            let fault = match said {
                Said::Text(answer) if answer.trim().is_empty() => "it was empty".to_owned(),
                Said::Text(answer) => match schema::parse(answer.as_bytes()).and_then(|json| contract.read(&json)) {
                    Ok(value) => return Ok(Valid { value, model, usage }),
                    Err(errors) => errors.join("; "),
                },
                Said::Unfinished(reason) => format!("it stopped before its end ({reason})"),
                Said::Blocked(reason) => {
                    let reason = one_line(&reason, MAX_FAULT_BYTES);
                    let cause = format!("{model} declined to answer ({reason}); decide yourself, or use another model");
                    return Err(Unusable { cause, usage });
                }
            };
            let fault = one_line(&fault, MAX_FAULT_BYTES);
            if reasks == MAX_REASKS {
                let cause = format!(
                    "{model} was asked twice, and its answer could not be used: {fault}; \
                     if this keeps happening, set `arbiter.model` to a stronger model"
                );
                return Err(Unusable { cause, usage });
            }
            reasks += 1;
            question.ask_again(&fault);
        }
    }
}

#[async_trait]
impl Arbiter for ModelArbiter {
    async fn review(&self, review: &Review) -> Result<Answer, Unusable> {
        let Valid { value: mut verdict, model, usage } =
            self.ask::<Verdict>(Question::review(review)?, &VERDICT).await?;
        verdict.rework_instructions.take_if(|instructions| instructions.trim().is_empty());
        // No second ask: a model that took orders from the change would only reword them.
        if echo::is_echo(&verdict, review) {
            let cause = format!("{model} repeated a verdict that is written in the change or its request; read both");
            return Err(Unusable { cause, usage });
        }
        Ok(Answer { verdict, model, usage })
    }
}

/// A server's or a model's words, made fit for a message.
pub(crate) fn one_line(words: &str, max_bytes: usize) -> String {
    let words = text::clip(words.trim(), max_bytes);
    text::printable(&words.split_whitespace().collect::<Vec<_>>().join(" ")).into_owned()
}

/// Reviews with Google's Gemini.
///
/// ```
/// let arbiter = metacore_arbiters::GeminiArbiter::new("KEY").model("gemini-3.8-flash");
/// ```
#[derive(Clone)]
pub struct GeminiArbiter {
    key: String,
    settings: ArbiterSettings,
}

impl GeminiArbiter {
    pub fn new(key: impl Into<String>) -> Self {
        // A key that is named goes to whichever server the caller chooses.
        let api_key_env = Some(Gemini::KEY_VARIABLE.to_owned());
        let settings = ArbiterSettings { kind: ArbiterKind::Gemini, api_key_env, ..ArbiterSettings::default() };
        Self { key: key.into(), settings }
    }

    /// Takes the key from `GEMINI_API_KEY`.
    pub fn from_env() -> Result<Self, Unusable> {
        let key = endpoint::read_key(Gemini::KEY_VARIABLE, |name| std::env::var(name).ok());
        key.map(Self::new).ok_or_else(|| Unusable::new("`GEMINI_API_KEY` is not set; set it to your Gemini API key"))
    }

    #[must_use]
    pub fn model(mut self, model: impl Into<String>) -> Self {
        self.settings.model = Some(model.into());
        self
    }

    #[must_use]
    pub fn base_url(mut self, url: impl Into<String>) -> Self {
        self.settings.base_url = Some(url.into());
        self
    }
}

#[async_trait]
impl Arbiter for GeminiArbiter {
    async fn review(&self, review: &Review) -> Result<Answer, Unusable> {
        ModelArbiter::from_settings(&self.settings, |_| Some(self.key.clone()))?.review(review).await
    }
}
