//! One turn of a worker that the hub runs.

use std::sync::Arc;
use std::time::Duration;

use metacore_core::command::Report;
use metacore_core::dispatch::Dispatch;
use metacore_core::watchdog::Alarm;
use metacore_core::{Digest, Hold, HoldKind, Refusal};
use metacore_sandbox::Confinement;
use metacore_workers::{Conversation, HubLink, Line, LineKind, Nudged, Progress, Running, Transcript, Turn, TurnEnd};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::pause::Setbacks;
use super::watch::Watch;
use super::{Errand, Slot};
use crate::{Error, Result};

/// A probe that has met no rate limit for this long has got through, even if its worker reports no usage.
const PROBE_PATIENCE: Duration = Duration::from_secs(20);

/// A workspace and a prompt for a dispatch.
pub(crate) struct Briefed {
    pub confinement: Confinement,
    pub prompt: String,
    pub model: Option<String>,
}

/// Why a worker's process is no longer running.
enum Halt {
    Ended(TurnEnd),
    ToBeNudged(&'static str),
    Stopped(Hold),
}

impl Errand {
    /// Gets the pending dispatch its workspace, and logs that it has one.
    pub async fn brief(&self, dispatch: &Dispatch) -> Result<Briefed> {
        let (repo, agent) = (self.repo().await?, self.rulebook.agent(&dispatch.agent)?);
        let learning = self.engine.supervisor.learning();
        let role = learning.prompt_for(&self.task, &dispatch.agent, &agent.prompt);
        let prompt = metacore_core::prompt::render(&self.task, dispatch, &self.rulebook, role)?;
        let waiting = self.waiting("its workspace");
        let confinement = repo.lend(&self.task, dispatch.id, &self.rulebook.rules, &*self.toolchain()?).await?;
        drop(waiting);
        let task = self.report(Report::WorkspaceLent { prompt_version: Digest::of(role) }).await?;
        task.pending().ok_or(Refusal::Superseded)?;
        Ok(Briefed { confinement, prompt, model: agent.model.clone() })
    }

    /// Returns the workspace of a dispatch that ended before the log knew that it had one. It may hold the files of
    /// an earlier start all the same, if another node has just taken the task.
    pub async fn return_unused_workspace(&self, dispatch: &Dispatch) -> Result<()> {
        let task = self.engine.task(self.task.id)?;
        if task.claims_workspace(dispatch.id) {
            return Ok(());
        }
        self.engine.put_away(&*self.repo().await?, &self.task, dispatch.id).await
    }

    pub(super) async fn turn(&self, slot: &mut Slot, stop: &CancellationToken) -> Result<()> {
        let dispatch = self.task.pending().ok_or(Refusal::Superseded)?;
        let worker = match self.engine.site.worker(&dispatch.worker) {
            Ok(worker) => worker,
            Err(error) => return self.hold(HoldKind::WorkerError, &error.in_full()).await,
        };
        let Some(probe) = stop.run_until_cancelled(self.take_slot(&dispatch.worker, slot)).await else { return Ok(()) };
        if let Some(hold) = self.engine.low_disk() {
            return self.report(Report::Trouble(hold)).await.map(drop);
        }
        let briefed = match stop.run_until_cancelled(self.brief(dispatch)).await {
            Some(Ok(briefed)) => briefed,
            unbriefed => {
                self.return_unused_workspace(dispatch).await?;
                return unbriefed.transpose().map(drop);
            }
        };
        let turn = self.describe_turn(dispatch, briefed)?;
        let conversation = self.task.conversations.get(&dispatch.conversation_key()).cloned().map(Conversation);
        let setbacks = Setbacks::new(&dispatch.worker, probe);
        let sitting =
            Sitting { errand: self, dispatch, watch: Watch::new(self, dispatch.id), turn, conversation, setbacks };
        match sitting.run(worker, slot, stop).await? {
            Some(report) => self.report(report).await.map(drop),
            None => Ok(()),
        }
    }

    pub(super) fn transcript(&self) -> Result<Transcript> {
        let (path, site) = (self.engine.home.transcript(self.task.id), &self.engine.site);
        Ok(Transcript::open(path, site.settings().limits.log_size.bytes(), site.redactor())?)
    }

    pub(super) fn begin_transcript(&self, dispatch: &Dispatch) -> Result<Transcript> {
        let heading = format!("dispatch {}: {} at {}", dispatch.id, dispatch.agent, dispatch.seat.key());
        self.transcript().inspect(|transcript| transcript.write(Line::now(LineKind::Hub, heading)))
    }

    fn describe_turn(&self, dispatch: &Dispatch, Briefed { confinement, prompt, model }: Briefed) -> Result<Turn> {
        let (engine, site, task) = (&self.engine, &self.engine.site, &self.task);
        let (decisions, needs_decision) = dispatch.decisions(&self.rulebook)?;
        Ok(Turn {
            dispatch: dispatch.id,
            node: dispatch.seat.node().unwrap_or(&dispatch.agent).to_owned(),
            agent: dispatch.agent.clone(),
            prompt,
            model,
            decisions,
            needs_decision,
            answer_schema: None,
            has_gates: !task.turn_checks(dispatch, &self.rulebook)?.is_empty(),
            budget_usd: self.rulebook.rules.limits.cost_usd - task.counts.charged().cost_usd,
            confinement,
            state_dir: engine.home.agent_state(task.id),
            hub: HubLink {
                url: site.url.clone(),
                token: engine.secret.worker_token(dispatch.id),
                program: site.program.clone(),
            },
            transcript: self.begin_transcript(dispatch)?,
        })
    }
}

/// A turn, through however many starts of its worker that takes.
struct Sitting<'a> {
    errand: &'a Errand,
    dispatch: &'a Dispatch,
    turn: Turn,
    watch: Watch<'a>,
    conversation: Option<Conversation>,
    setbacks: Setbacks<'a>,
}

impl Sitting<'_> {
    /// How the turn ended, or nothing if it was told to stop.
    async fn run(
        mut self,
        worker: Arc<dyn metacore_workers::Worker>,
        slot: &mut Slot,
        stop: &CancellationToken,
    ) -> Result<Option<Report>> {
        let (errand, name) = (self.errand, &self.dispatch.worker);
        let mut nudge = None;
        loop {
            let mut turn = self.turn.clone();
            if let Some(nudge) = nudge.take() {
                turn.prompt += &format!("\n# You were restarted\n\nYour work so far is in the workspace. {nudge}\n");
            }
            let started = match &self.conversation {
                Some(conversation) => stop.run_until_cancelled(worker.rework(turn, conversation)).await,
                None => stop.run_until_cancelled(worker.start(turn)).await,
            };
            let halt = match started {
                None => return Ok(None),
                Some(Err(failure)) => Halt::Ended(TurnEnd::Failed(failure)),
                Some(Ok(mut running)) => {
                    let attended = self.attend(&mut *running, stop).await;
                    self.spent(running.stop().await).await?;
                    let Some(halt) = attended? else { return Ok(None) };
                    halt
                }
            };
            match halt {
                Halt::ToBeNudged(text) => {
                    nudge = Some(text);
                    self.watch.watchdog.restarted();
                }
                Halt::Stopped(hold) => return Ok(Some(Report::Trouble(hold))),
                Halt::Ended(TurnEnd::Done { handoff }) => {
                    errand.engine.pauses.end(name, &mut self.setbacks.probe);
                    return Ok(Some(Report::TurnEnded { handoff: errand.engine.site.redact(&handoff) }));
                }
                Halt::Ended(TurnEnd::Failed(failure)) => {
                    if let Some(hold) =
                        errand.bear(failure, &mut self.setbacks, &self.turn.transcript, slot, stop).await?
                    {
                        return Ok(Some(Report::Trouble(hold)));
                    }
                }
            }
        }
    }

    /// Follows one running worker.
    async fn attend(&mut self, running: &mut dyn Running, stop: &CancellationToken) -> Result<Option<Halt>> {
        let (errand, began) = (self.errand, Instant::now());
        self.watch.resume();
        loop {
            tokio::select! {
                biased;
                () = stop.cancelled() => return Ok(None),
                () = self.watch.next_tick() => {
                    if began.elapsed() > PROBE_PATIENCE {
                        errand.engine.pauses.end(&self.dispatch.worker, &mut self.setbacks.probe);
                    }
                    match self.watch.tick(Some(running.vitals()))? {
                        Some(Alarm::Nudge(text)) => {
                            errand.report(Report::Nudged).await?;
                            self.note(format!("nudge: {text}"));
                            if let Nudged::NeedsRestart = running.nudge(text).await {
                                return Ok(Some(Halt::ToBeNudged(text)));
                            }
                        }
                        Some(Alarm::Stop(hold)) => return Ok(Some(Halt::Stopped(hold))),
                        None => {}
                    }
                }
                progress = running.next() => match progress {
                    Progress::Conversation(conversation) => {
                        errand.report(Report::Conversation(conversation.0.clone())).await?;
                        self.conversation = Some(conversation);
                    }
                    Progress::Spent(usage) => {
                        errand.engine.pauses.end(&self.dispatch.worker, &mut self.setbacks.probe);
                        self.spent(usage).await?;
                    }
                    Progress::Ended(end) => return Ok(Some(Halt::Ended(end))),
                },
            }
        }
    }

    async fn spent(&mut self, usage: metacore_contracts::Usage) -> Result<(), Error> {
        if !usage.is_zero() {
            self.turn.budget_usd -= usage.cost_usd;
            self.errand.report(Report::Spent { dispatch: Some(self.dispatch.id), usage }).await?;
        }
        Ok(())
    }

    fn note(&self, text: String) {
        self.turn.transcript.write(Line::now(LineKind::Hub, text));
    }
}
