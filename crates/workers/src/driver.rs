//! Drives any agent program: feeds it, drains it, and decides when its turn is over.

use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use metacore_contracts::Usage;
use metacore_contracts::text::clip;
use metacore_sandbox::{Launch, Process, Sandbox};
use tokio::process::{ChildStderr, ChildStdout};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep_until};

use crate::dialect::{Dialect, Signal};
use crate::login::Login;
use crate::output::Scribe;
use crate::pipes::{Input, Pipe};
use crate::transcript::LONGEST_VIEW;
use crate::{Failure, Nudged, Progress, Running, Transcript, TurnEnd, Vitals};

/// An event that is longer is recorded as output, and not understood.
const LONGEST_EVENT: usize = 8 << 20;
const LONGEST_MESSAGE: usize = 4 << 10;
const TICK: Duration = Duration::from_secs(1);
/// A program that has answered and then stays this quiet without exiting is ended.
const LINGER: Duration = Duration::from_secs(10);
/// How many ticks the pipes get to run dry once the tree is gone.
const DRAIN_TICKS: u8 = 3;

pub struct Driver {
    sandbox: Arc<Sandbox>,
    launch: Launch,
    login: Option<Login>,
    process: Process,
    dialect: Box<dyn Dialect>,
    signals: UnboundedReceiver<Signal>,
    input: Input,
    stdout: Pipe<ChildStdout>,
    stderr: Pipe<ChildStderr>,
    scribe: Scribe,
    output_bytes: u64,
    last_output: Instant,
    next_tick: Instant,
    /// Set when the hub ends the tree; it then stands in for whatever the exit says.
    verdict: Option<TurnEnd>,
    phase: Phase,
}

enum Phase {
    Running,
    Draining { exit: metacore_sandbox::Result<ExitStatus>, ticks: u8 },
    Ended(TurnEnd),
}

impl Driver {
    pub async fn start(
        sandbox: Arc<Sandbox>,
        launch: Launch,
        login: Option<Login>,
        transcript: Transcript,
        dialect: Box<dyn Dialect>,
        signals: UnboundedReceiver<Signal>,
    ) -> Result<Self, Failure> {
        let mut process = sandbox.spawn(launch.clone()).await.map_err(Failure::crash)?;
        Ok(Self {
            input: Input::new(process.stdin.take()),
            stdout: Pipe::new(process.stdout.take(), if dialect.has_events() { LONGEST_EVENT } else { LONGEST_VIEW }),
            stderr: Pipe::new(process.stderr.take(), LONGEST_VIEW),
            scribe: Scribe::new(transcript),
            output_bytes: 0,
            last_output: Instant::now(),
            next_tick: Instant::now() + TICK,
            verdict: None,
            phase: Phase::Running,
            sandbox,
            launch,
            login,
            process,
            dialect,
            signals,
        })
    }

    fn obey(&mut self, signal: Signal) -> Option<Progress> {
        match signal {
            Signal::Write(kind, text) => self.scribe.write(kind, &text),
            Signal::Progress(progress) => return Some(progress),
            Signal::Send(_) if self.input.is_clogged() => {
                self.end_with(TurnEnd::Failed(Failure::crash("the agent does not read its input")));
            }
            Signal::Send(bytes) => self.input.queue(bytes),
            Signal::CloseInput => self.input.close(),
            Signal::End(end) => self.end_with(end),
        }
        None
    }

    fn end_with(&mut self, end: TurnEnd) {
        self.verdict.get_or_insert(end);
        self.process.begin_ending();
    }

    fn heard(&mut self, bytes: u64) {
        self.output_bytes += bytes;
        self.last_output = Instant::now();
    }

    fn record_stdout(&mut self) {
        if !self.dialect.has_events() {
            return self.stdout.record_raw(&mut self.scribe, |_| {});
        }
        self.stdout.lines(|line| {
            if !(line.starts_with(b"{") && self.dialect.event(line)) {
                self.scribe.write_raw(line);
            }
        });
    }

    fn tick(&mut self) {
        self.next_tick = Instant::now() + TICK;
        self.dialect.tick();
        self.scribe.catch_up();
        if let Some(login) = &mut self.login {
            self.scribe.transcript = self.scribe.transcript.hiding(login.share_renewal());
        }
        if let Phase::Draining { ticks, .. } = &mut self.phase {
            *ticks += 1;
        } else if let Some(answer) = self.dialect.answer().filter(|_| self.last_output.elapsed() > LINGER) {
            self.end_with(answer);
        }
    }

    /// The turn's result, once the tree is gone and its output is read.
    fn conclude(&mut self) -> Option<TurnEnd> {
        let Phase::Draining { exit, ticks } = &self.phase else { return None };
        let drained = self.stdout.has_ended() && self.stderr.has_ended() && self.dialect.settle();
        if !drained && *ticks < DRAIN_TICKS {
            return None;
        }
        self.dialect.tick();
        self.scribe.catch_up();
        let mut end = match exit {
            Err(error) => TurnEnd::Failed(Failure::crash(error)),
            Ok(status) => {
                let told = self.dialect.exit(*status);
                self.verdict.take().or(told).unwrap_or_else(|| TurnEnd::Failed(self.crash(*status)))
            }
        };
        if let Some(login) = self.login.take() {
            end = login.close(end);
        }
        let transcript = &self.scribe.transcript;
        match &mut end {
            TurnEnd::Done { handoff } => *handoff = transcript.redact(handoff),
            TurnEnd::Failed(failure) => {
                if let Some(message) = failure.message_mut() {
                    *message = clip(&transcript.redact(message), LONGEST_MESSAGE).into_owned();
                }
            }
        }
        Some(end)
    }

    fn crash(&self, status: ExitStatus) -> Failure {
        let program = self.launch.argv.first().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
        let how = if status.success() { "ended without a result" } else { "failed" };
        let mut message = format!("`{program}` {how} ({status}).");
        let tail = self.scribe.tail();
        if let Some(blame) = self.sandbox.blame(&self.launch, &tail) {
            message = format!("{message} {blame}");
        }
        if !tail.is_empty() {
            message = format!("{message} Its output ends:\n{tail}");
        }
        Failure::Crash { message }
    }
}

#[async_trait]
impl Running for Driver {
    async fn next(&mut self) -> Progress {
        loop {
            while let Ok(signal) = self.signals.try_recv() {
                if let Some(progress) = self.obey(signal) {
                    return progress;
                }
            }
            self.scribe.flush();
            if let Phase::Ended(end) = &self.phase {
                return Progress::Ended(end.clone());
            } else if let Some(end) = self.conclude() {
                self.phase = Phase::Ended(end);
                continue;
            }
            tokio::select! {
                () = self.input.write() => {}
                bytes = self.stdout.read() => {
                    self.heard(bytes);
                    self.record_stdout();
                }
                bytes = self.stderr.read() => {
                    self.heard(bytes);
                    self.stderr.record_raw(&mut self.scribe, |line| self.dialect.remark(line));
                }
                Some(signal) = self.signals.recv() => if let Some(progress) = self.obey(signal) {
                    return progress;
                },
                exit = self.process.wait(), if matches!(self.phase, Phase::Running) => {
                    self.phase = Phase::Draining { exit, ticks: 0 };
                }
                () = sleep_until(self.next_tick) => self.tick(),
            }
        }
    }

    fn vitals(&self) -> Vitals {
        Vitals { output_bytes: self.output_bytes, cpu: self.process.cpu_time() }
    }

    fn model(&self) -> Option<String> {
        self.dialect.model()
    }

    async fn nudge(&mut self, text: &str) -> Nudged {
        if self.input.is_open() { self.dialect.nudge(text) } else { Nudged::NeedsRestart }
    }

    async fn stop(&mut self) -> Usage {
        self.end_with(TurnEnd::Failed(Failure::crash("the turn was stopped")));
        self.process.end().await;
        let mut unreported = Usage::default();
        loop {
            match self.next().await {
                Progress::Spent(usage) => unreported += usage,
                Progress::Conversation(_) => {}
                Progress::Ended(_) => return unreported,
            }
        }
    }
}
