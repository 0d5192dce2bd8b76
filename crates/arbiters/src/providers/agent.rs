//! An installed agent program, which needs no API key. It is given no tools, and the answer's schema.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use metacore_contracts::{DispatchId, TaskId, Usage};
use metacore_http::Patience;
use metacore_sandbox::{Confinement, Env, Redactor, remove_untrusted};
use metacore_workers::{Failure, HubLink, Progress, Transcript, Turn, TurnEnd, Worker};

use super::{Provider, REPLY_TIMEOUT, Reply, Said};
use crate::Unusable;
use crate::question::Question;

const BUDGET_USD: f64 = 5.0;
const TRANSCRIPT_BYTES: u64 = 1 << 20;
/// With no token at all, `metacore` would look for the operator's.
const WORTHLESS_TOKEN: &str = "reviewers-have-no-token";

pub(crate) struct Agent {
    pub worker: Arc<dyn Worker>,
    pub model: Option<String>,
    pub scratch: PathBuf,
    pub toolchain: Env,
    pub program: PathBuf,
}

/// What the agent said, and the version of its model if it named one.
type Answered = (String, Option<String>);

#[async_trait]
impl Provider for Agent {
    async fn ask(&self, question: &Question) -> Result<Reply, Unusable> {
        let (mut patience, mut usage) = (Patience::default(), Usage::default());
        loop {
            let failure = match self.take_turn(question, &mut usage).await {
                Ok((answer, model)) => {
                    let model = model.or_else(|| self.model.clone()).unwrap_or_else(|| "agent".to_owned());
                    return Ok(Reply { said: Said::Text(answer), model, usage });
                }
                Err(failure) => failure,
            };
            if let Failure::RateLimited { retry_after, .. } = failure
                && let Some(wait) = patience.next_wait(retry_after)
            {
                tokio::time::sleep(wait).await;
                continue;
            }
            let hint = match failure {
                Failure::RateLimited { .. } => "try again later",
                Failure::OverBudget => "set `arbiter.model` to a cheaper model",
                Failure::Login { .. } | Failure::Crash { .. } => "check `arbiter.worker` with `metacore doctor`",
            };
            return Err(Unusable { cause: format!("the reviewing agent gave no answer ({failure}); {hint}"), usage });
        }
    }
}

impl Agent {
    async fn take_turn(&self, question: &Question, usage: &mut Usage) -> Result<Answered, Failure> {
        let unprepared = |error| Failure::Crash { message: format!("{}: {error}", self.scratch.display()) };
        let folder = Folder::under(&self.scratch).map_err(unprepared)?;
        let turn = self.turn(question, &folder.0).map_err(unprepared)?;
        let answered = self.run(turn, usage).await;
        // It may be large, and the agent may have made it hard to remove.
        let _ = tokio::task::spawn_blocking(|| drop(folder)).await;
        answered
    }

    async fn run(&self, turn: Turn, usage: &mut Usage) -> Result<Answered, Failure> {
        let mut running = self.worker.start(turn).await?;
        let to_the_end = async {
            loop {
                match running.next().await {
                    Progress::Conversation(_) => {}
                    Progress::Spent(spent) => *usage += spent,
                    Progress::Ended(TurnEnd::Done { handoff }) => return Ok((handoff, running.model())),
                    Progress::Ended(TurnEnd::Failed(failure)) => return Err(failure),
                }
            }
        };
        if let Ok(end) = tokio::time::timeout(REPLY_TIMEOUT, to_the_end).await {
            return end;
        }
        *usage += running.stop().await;
        Err(Failure::Crash { message: format!("it was stopped after {} s", REPLY_TIMEOUT.as_secs()) })
    }

    /// A turn in an empty folder, where no settings or instruction files from the change can reach the agent.
    fn turn(&self, question: &Question, folder: &Path) -> io::Result<Turn> {
        let [cwd, home, tmp, state_dir] = ["work", "home", "tmp", "state"].map(|name| folder.join(name));
        std::fs::create_dir(&cwd)?;
        Ok(Turn {
            dispatch: DispatchId { task: TaskId(0), number: 0 },
            node: "review".to_owned(),
            agent: "arbiter".to_owned(),
            prompt: format!("{}\n{}", question.instructions, question.material),
            model: self.model.clone(),
            decisions: Vec::new(),
            needs_decision: false,
            answer_schema: Some(question.form.schema().get().to_owned()),
            has_gates: false,
            budget_usd: BUDGET_USD,
            confinement: Confinement { cwd, home, tmp, toolchain: self.toolchain.clone(), ..Confinement::default() },
            state_dir,
            hub: HubLink { url: String::new(), token: WORTHLESS_TOKEN.to_owned(), program: self.program.clone() },
            transcript: Transcript::open(folder.join("transcript"), TRANSCRIPT_BYTES, Redactor::default())?,
        })
    }
}

/// All that one turn can write. It is removed when dropped, so also when the review is abandoned.
struct Folder(PathBuf);

impl Folder {
    fn under(scratch: &Path) -> io::Result<Self> {
        std::fs::create_dir_all(scratch)?;
        Ok(Self(tempfile::Builder::new().prefix("review-").tempdir_in(scratch)?.keep()))
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // No later turn is given this folder, so what cannot be removed only takes up room.
        let _ = remove_untrusted(&self.0);
    }
}
