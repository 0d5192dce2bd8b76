//! Workers that run a program on this machine.

use std::pin::Pin;
use std::sync::Arc;

use async_trait::async_trait;
use metacore_contracts::Usage;
use metacore_contracts::settings::{WorkerKind, WorkerSettings};
use metacore_sandbox::{Env, Sandbox, find_program};

use crate::agents::adapter;
use crate::dialect::Link;
use crate::driver::Driver;
use crate::stage::{Setup, Stage, unprepared};
use crate::{
    Conversation, Failure, Line, LineKind, Nudged, Progress, Running, Turn, TurnEnd, Vitals, Worker, finished,
};

/// The workers that need no configuration, in order of preference.
pub const BUILT_IN: [&str; 3] = ["claude", "codex", "gemini-cli"];

pub fn built_in(name: &str) -> Option<WorkerSettings> {
    let kinds = [WorkerKind::Claude, WorkerKind::Codex, WorkerKind::GeminiCli];
    let (_, kind) = BUILT_IN.into_iter().zip(kinds).find(|(known, _)| *known == name)?;
    Some(WorkerSettings { kind, run: Vec::new(), env: Vec::new(), model: None, remote: Default::default() })
}

/// The built-in workers whose program is on `path_var`, in order of preference.
pub fn installed(path_var: &str) -> Vec<&'static str> {
    let found = |name| find_program(adapter(built_in(name)?.kind).ok()?.program()?, path_var);
    BUILT_IN.into_iter().filter(|name| found(name).is_some()).collect()
}

/// A worker that takes its keys from this process's environment.
pub fn from_settings(settings: &WorkerSettings, sandbox: Arc<Sandbox>) -> Arc<dyn Worker> {
    from_settings_in(settings, sandbox, own_variables())
}

/// A worker that takes its keys from `variables`.
pub fn from_settings_in(settings: &WorkerSettings, sandbox: Arc<Sandbox>, variables: Env) -> Arc<dyn Worker> {
    let user_home = sandbox.options().user_home.clone();
    Arc::new(Local { setup: Arc::new(Setup { settings: settings.clone(), variables, user_home }), sandbox })
}

pub(crate) fn own_variables() -> Env {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect()
}

#[derive(Clone)]
struct Local {
    setup: Arc<Setup>,
    sandbox: Arc<Sandbox>,
}

impl Local {
    async fn launch(self, turn: Turn, resume: Option<Conversation>) -> Result<Box<dyn Running>, Failure> {
        let (link, signals) = Link::new();
        let transcript = turn.transcript.clone();
        let prepare = move || {
            let adapter = adapter(self.setup.settings.kind)?;
            let mut stage = Stage::new(self.setup, adapter.program(), turn.confinement.clone(), &turn.state_dir)?;
            stage.join_hub(&turn).and_then(|()| adapter.furnish(&mut stage)).map_err(unprepared)?;
            let dialect = adapter.prepare(&mut stage, &turn, resume.as_ref(), link).map_err(unprepared)?;
            Ok::<_, Failure>((stage, dialect))
        };
        let (stage, dialect) = tokio::task::spawn_blocking(prepare).await.map_err(Failure::crash)??;
        let transcript = transcript.hiding(stage.secrets);
        Ok(Box::new(Driver::start(self.sandbox, stage.launch, stage.login, transcript, dialect, signals).await?))
    }
}

#[async_trait]
impl Worker for Local {
    async fn start(&self, turn: Turn) -> Result<Box<dyn Running>, Failure> {
        self.clone().launch(turn, None).await
    }

    async fn rework(&self, turn: Turn, conversation: &Conversation) -> Result<Box<dyn Running>, Failure> {
        if self.setup.settings.kind == WorkerKind::Command {
            return self.start(turn).await;
        }
        let running = self.clone().launch(turn.clone(), Some(conversation.clone())).await?;
        let worker = self.clone();
        let afresh = async move {
            turn.transcript
                .write(Line::now(LineKind::Hub, "The conversation could not be resumed. Starting a new one."));
            worker.launch(turn, None).await
        };
        Ok(Box::new(Resumed { running, afresh: Some(Box::pin(afresh)), earlier: Vitals::default() }))
    }
}

type Starting = Pin<Box<dyn Future<Output = Result<Box<dyn Running>, Failure>> + Send>>;

/// A program that crashes before it has confirmed its conversation has lost it, and gets one fresh start.
struct Resumed {
    running: Box<dyn Running>,
    afresh: Option<Starting>,
    earlier: Vitals,
}

#[async_trait]
impl Running for Resumed {
    async fn next(&mut self) -> Progress {
        loop {
            // A driver repeats its end, so a fresh start that was interrupted goes on at the next call.
            match (self.running.next().await, &mut self.afresh) {
                (Progress::Ended(TurnEnd::Failed(Failure::Crash { .. })), Some(afresh)) => {
                    let started = afresh.await;
                    self.earlier = self.running.vitals();
                    self.running = started.unwrap_or_else(|failure| finished(TurnEnd::Failed(failure)));
                    self.afresh = None;
                }
                (progress, _) => {
                    self.afresh = None;
                    return progress;
                }
            }
        }
    }

    fn vitals(&self) -> Vitals {
        let now = self.running.vitals();
        Vitals { output_bytes: self.earlier.output_bytes + now.output_bytes, cpu: self.earlier.cpu + now.cpu }
    }

    fn model(&self) -> Option<String> {
        self.running.model()
    }

    async fn nudge(&mut self, text: &str) -> Nudged {
        self.running.nudge(text).await
    }

    async fn stop(&mut self) -> Usage {
        self.afresh = None;
        self.running.stop().await
    }
}
