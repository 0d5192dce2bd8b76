//! One turn of a worker on another machine. It takes no workspace and no agent's slot, and outlives the daemon.

use std::sync::Arc;
use std::time::Duration;

use metacore_contracts::DispatchId;
use metacore_contracts::messages::MAX_MESSAGE_BYTES;
use metacore_contracts::rules::WatchdogRules;
use metacore_contracts::settings::RemoteSettings;
use metacore_core::command::{Command, Message, Report};
use metacore_core::dispatch::{Cause, Dispatch, Seat};
use metacore_core::reroute::{Draft, Misfit};
use metacore_core::watchdog::{Alarm, Watchdog};
use metacore_core::{Caller, Digest, Hold, HoldKind, Refusal};
use metacore_workers::remote::{Code, Delivery, Remote, RemoteTurn, Signs, Thread, Work};
use metacore_workers::{Conversation, Failure};
use tokio_util::sync::CancellationToken;

use super::pause::Setbacks;
use super::watch::Watch;
use super::{Errand, Slot};
use crate::{Error, Result};

/// How long a request that is on its way may still take once its turn is stopped. Its reply names what to attach to,
/// or to cancel.
const LAST_REPLY: Duration = Duration::from_secs(3);
const TO_RECALL: Duration = Duration::from_secs(30);
/// The least time between two asks for a place with a busy worker.
const BETWEEN_ASKS: Duration = Duration::from_millis(100);

/// Why a remote worker's answer did not come.
enum Halt {
    Failed(Failure),
    Stopped(Hold),
}

impl Errand {
    pub(super) fn is_remote(&self) -> bool {
        self.task.pending().is_some_and(|dispatch| self.engine.site.is_remote(&dispatch.worker))
    }

    pub(super) async fn remote_turn(&self, slot: &mut Slot, stop: &CancellationToken) -> Result<()> {
        let dispatch = self.task.pending().ok_or(Refusal::Superseded)?;
        let name = &dispatch.worker;
        let remote = match self.engine.site.remote(name) {
            Ok(remote) => remote,
            Err(error) => {
                return self.hold(HoldKind::WorkerError, &format!("The worker `{name}` failed: {error}")).await;
            }
        };
        let settings = self.engine.site.worker_settings(name)?.remote;
        let ready = async {
            let turn = Box::pin(self.send_away(dispatch, settings.at_once.or(remote.at_once()))).await?;
            Ok::<_, Error>((turn, self.take_slot(name, slot).await))
        };
        let (turn, probe) = stop.run_until_cancelled(ready).await.ok_or(Refusal::Superseded)??;
        let mut visit =
            Visit { watch: self.watch_remote(dispatch.id, &*remote, &settings), errand: self, remote, turn };
        let mut setbacks = Setbacks::new(name, probe);
        let hold = loop {
            let failure = match visit.once(&mut setbacks, stop).await? {
                Ok(delivery) => return Box::pin(self.take_delivery(dispatch, delivery, &visit.turn.signs)).await,
                Err(Halt::Stopped(hold)) => break hold,
                Err(Halt::Failed(failure)) => failure,
            };
            if let Some(hold) = self.bear(failure, &mut setbacks, &visit.turn.signs.transcript, slot, stop).await? {
                break hold;
            }
        };
        self.report(Report::Trouble(hold)).await.map(drop)
    }

    fn watch_remote(&self, dispatch: DispatchId, remote: &dyn Remote, settings: &RemoteSettings) -> Watch<'_> {
        let (mut watch, rules) = (Watch::new(self, dispatch), self.rulebook.rules.watchdog);
        watch.watchdog =
            Watchdog::new(WatchdogRules { stall: settings.stall.unwrap_or(remote.stall(rules.stall)), ..rules });
        watch
    }

    fn thread(&self, dispatch: DispatchId, seat: &str) -> Thread {
        Thread {
            tag: format!("metacore-{}-{dispatch}", &self.engine.hub_id()[..12]),
            conversation: self.task.conversations.get(seat).cloned().map(Conversation),
        }
    }

    /// Describes the turn, once the log says that its worker may have it.
    async fn send_away(&self, dispatch: &Dispatch, at_once: Option<usize>) -> Result<RemoteTurn> {
        let (task, learning) = (&self.task, self.engine.supervisor.learning());
        let role = learning.prompt_for(task, &dispatch.agent, &self.rulebook.agent(&dispatch.agent)?.prompt);
        let prompt = metacore_core::prompt::render_remote(task, dispatch, &self.rulebook, role)?;
        let code = self.code().await?;
        if !task.is_away() {
            self.take_place(&dispatch.worker, Digest::of(role), at_once).await?;
        }
        Ok(RemoteTurn {
            thread: self.thread(dispatch.id, &dispatch.conversation_key()),
            may_be_sent: task.is_away(),
            dispatch: dispatch.id,
            node: dispatch.seat.node().unwrap_or(&dispatch.agent).to_owned(),
            agent: dispatch.agent.clone(),
            title: task.title(),
            prompt,
            instructions: if let Cause::Instructed { instructions, .. } = &dispatch.cause {
                Some(instructions.clone())
            } else {
                None
            },
            code,
            signs: Signs::new(self.begin_transcript(dispatch)?),
        })
    }

    async fn code(&self) -> Result<Code> {
        let (task, repo) = (&self.task, self.repo().await?);
        let too_large = || {
            Error::invalid(format!(
                "The work so far is more than the {} MiB that a remote worker is sent",
                MAX_MESSAGE_BYTES >> 20
            ))
        };
        let work = match task.snapshot.filter(|work| !work.empty) {
            Some(work) => Some(repo.patch(work, MAX_MESSAGE_BYTES).await?.ok_or_else(too_large)?),
            None => None,
        };
        let address = repo.origin().await?.unwrap_or_else(|| task.spec.lane.source.clone());
        Ok(Code {
            repo: task.spec.repo.clone(),
            address: metacore_sandbox::without_url_passwords(&address).into(),
            target: task.spec.lane.target.clone(),
            base: task.base,
            files: task.scope.clone(),
            work,
        })
    }

    /// Waits, first come first served, until the worker has fewer turns than it takes `at_once`.
    async fn take_place(&self, worker: &str, prompt_version: Digest, at_once: Option<usize>) -> Result<()> {
        let _waiting = at_once.map(|most| self.waiting(format!("a place with `{worker}` ({most} run at once)")));
        let _first = if at_once.is_some() { Some(self.engine.pauses.line_up(worker).await) } else { None };
        let mut log = self.engine.supervisor.head.subscribe();
        loop {
            match self.report(Report::ReadyToSend { prompt_version: prompt_version.clone(), at_once }).await {
                Err(error) if matches!(error.refusal.as_deref(), Some(Refusal::WorkerBusy(_))) => {}
                sent => return Ok(sent?.is_away().ok_or(Refusal::Superseded)?),
            }
            self.engine.sleep(BETWEEN_ASKS).await?;
            _ = log.changed().await;
        }
    }

    async fn take_delivery(&self, dispatch: &Dispatch, delivery: Delivery, signs: &Signs) -> Result<()> {
        let Delivery { work, mut handoff, route, asks } = delivery;
        for text in [&mut handoff.decision, &mut handoff.summary, &mut handoff.situation, &mut handoff.misfit] {
            *text = text.as_deref().map(|text| self.engine.site.redact(text));
        }
        let repo = self.repo().await?;
        let snapshot = match &work {
            None => None,
            Some(work) => match self.persist(|| repo.import_remote(&self.task, work.clone())).await {
                Ok(snapshot) => Some(self.share(snapshot).await?),
                Err(_) if self.engine.shutdown.is_cancelled() => return Err(Error::stopping()),
                Err(error) => return self.refuse_work(dispatch, work, &error).await,
            },
        };
        if let (Seat::Router(_), Some((map, node))) = (&dispatch.seat, route) {
            let why = Misfit { situation: handoff.situation.clone(), misfit: handoff.misfit.clone() };
            let draft = Message::Draft(dispatch.id, Draft { map, node, why });
            // The landing finds that there is no draft, and sends the router back.
            if let Err(refusal) =
                self.engine.tell(Command::Send(Caller::Worker(dispatch.id), self.task.id, draft)).await
            {
                signs.note(format!("its draft was refused: {}", refusal.in_full()));
            }
        }
        let handoff = serde_json::to_string(&handoff).map_err(Error::invalid)?;
        self.report(Report::CameBack { work: snapshot, handoff, asks }).await.map(drop)
    }

    /// A diff that is refused is in no snapshot, so it is kept as a file.
    async fn refuse_work(&self, dispatch: &Dispatch, work: &Work, error: &Error) -> Result<()> {
        let mut cause = format!("The work of `{}` cannot be taken: {}", dispatch.worker, error.message);
        if let Work::Diff { text, .. } = work {
            let file = self.engine.home.task(self.task.id).join(format!("{}.diff", dispatch.id));
            tokio::fs::write(&file, text).await?;
            cause += &format!(". Its diff is kept in {}", file.display());
        }
        self.hold(HoldKind::WorkerError, &cause).await
    }

    /// A worker that cannot be reached must not keep its task from ending, so this only tries.
    pub(super) async fn recall(&self) -> Result<Report> {
        let away = self.task.away.as_ref().ok_or(Refusal::Superseded)?;
        let recall = async {
            let (remote, thread) = (self.engine.site.remote(&away.worker)?, self.thread(away.dispatch, &away.seat));
            let recalled = tokio::time::timeout(TO_RECALL, remote.recall(&thread)).await;
            recalled.map_err(|_| Error::unavailable("it did not answer"))?.map_err(Error::invalid)
        };
        let note = match recall.await {
            Ok(()) => format!("dispatch {} was withdrawn from `{}`", away.dispatch, away.worker),
            Err(error) => format!("`{}` could not be stopped, and may still be working: {error}", away.worker),
        };
        self.transcript().into_iter().for_each(|transcript| Signs::new(transcript).note(&note));
        Ok(Report::Recalled)
    }
}

/// A turn, through however many times the hub attaches to it.
struct Visit<'a> {
    errand: &'a Errand,
    remote: Arc<dyn Remote>,
    turn: RemoteTurn,
    watch: Watch<'a>,
}

impl Visit<'_> {
    async fn once(&mut self, setbacks: &mut Setbacks<'_>, stop: &CancellationToken) -> Result<Result<Delivery, Halt>> {
        let Self { errand, remote, turn, watch } = self;
        watch.resume();
        let after_its_last_reply = async {
            stop.cancelled().await;
            tokio::time::sleep(LAST_REPLY).await;
        };
        let opened = attend(errand, &**remote, turn, watch, remote.open(turn), after_its_last_reply).await?;
        turn.may_be_sent = true;
        let job = match opened {
            Ok(job) => job,
            Err(halt) => return Ok(Err(halt)),
        };
        errand.engine.pauses.end(setbacks.worker, &mut setbacks.probe);
        let conversation = turn.thread.conversation.insert(job.conversation());
        errand.report(Report::Acknowledged(conversation.0.clone())).await?;
        attend(errand, &**remote, turn, watch, job.outcome(turn), stop.cancelled()).await
    }
}

/// Awaits `answer` under the watchdog, until `stop`.
async fn attend<T>(
    errand: &Errand,
    remote: &dyn Remote,
    turn: &RemoteTurn,
    watch: &mut Watch<'_>,
    answer: impl Future<Output = Result<T, Failure>>,
    stop: impl Future<Output = ()>,
) -> Result<Result<T, Halt>> {
    let watching = async {
        loop {
            watch.next_tick().await;
            match watch.tick(Some(turn.signs.vitals())) {
                Ok(Some(Alarm::Nudge(text))) => {
                    errand.report(Report::Nudged).await?;
                    turn.signs.note(match remote.nudge(&turn.thread, text).await {
                        Ok(true) => format!("nudge: {text}"),
                        Ok(false) => "the worker shows no sign of life, and takes no message during its turn".into(),
                        Err(failure) => format!("a nudge could not be sent: {failure}"),
                    });
                }
                Ok(Some(Alarm::Stop(hold))) => return Ok(Err(Halt::Stopped(hold))),
                // A task that has moved on is `stop`'s to report, which may wait for a last reply.
                Ok(None) | Err(_) => {}
            }
        }
    };
    tokio::select! {
        biased;
        () = stop => Err(Refusal::Superseded.into()),
        halted = watching => halted,
        answer = answer => Ok(answer.map_err(Halt::Failed)),
    }
}
