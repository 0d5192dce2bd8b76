//! Drives any agent program: feeds it, drains it, and decides when its turn is over.

use std::collections::VecDeque;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use metacore_contracts::Usage;
use metacore_contracts::text::clip;
use metacore_sandbox::{Launch, Process, Sandbox};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, sleep_until};

use crate::login::Login;
use crate::output::{Scribe, Splitter};
use crate::transcript::LONGEST_VIEW;
use crate::{Conversation, Failure, LineKind, Nudged, Progress, Running, Transcript, TurnEnd, Vitals};

const READ_BYTES: usize = 32 << 10;
/// An event that is longer is recorded as output, and not understood.
const LONGEST_EVENT: usize = 8 << 20;
const LONGEST_MESSAGE: usize = 4 << 10;
/// A program that lets this much input pile up is not reading the answers to its own requests.
const MOST_UNSENT: usize = 64 << 20;
const TICK: Duration = Duration::from_secs(1);
/// A program that has answered and then stays this quiet without exiting is ended.
const LINGER: Duration = Duration::from_secs(10);
/// How many ticks the pipes get to run dry once the tree is gone.
const DRAIN_TICKS: u8 = 3;

/// What one program's output means.
pub trait Dialect: Send {
    /// Whether standard output is JSON events, one to a line.
    fn has_events(&self) -> bool {
        true
    }

    /// False for a line that is no event.
    fn event(&mut self, _line: &[u8]) -> bool {
        false
    }

    /// A line of standard error.
    fn remark(&mut self, _line: &[u8]) {}

    /// Called about once a second, and once more when the tree is gone.
    fn tick(&mut self) {}

    fn nudge(&mut self, _text: &str) -> Nudged {
        Nudged::NeedsRestart
    }

    fn model(&self) -> Option<String> {
        None
    }

    /// Says that no more output will come. False while what came is still being worked on.
    fn settle(&mut self) -> bool {
        true
    }

    /// The turn's result, if the program has given one. One that it has not given is never a success.
    fn answer(&self) -> Option<TurnEnd>;

    /// What an exit means, with the tree gone. None is a crash.
    fn exit(&mut self, status: ExitStatus) -> Option<TurnEnd> {
        self.answer().filter(|end| status.success() || matches!(end, TurnEnd::Failed(_)))
    }
}

#[derive(Debug, PartialEq)]
pub enum Signal {
    Write(LineKind, String),
    Progress(Progress),
    Send(Vec<u8>),
    CloseInput,
    /// End the tree now, with this result.
    End(TurnEnd),
}

/// An adapter's line to its driver.
#[derive(Clone)]
pub struct Link(UnboundedSender<Signal>);

impl Link {
    pub fn new() -> (Self, UnboundedReceiver<Signal>) {
        let (sender, receiver) = unbounded_channel();
        (Self(sender), receiver)
    }

    pub fn signal(&self, signal: Signal) {
        // With the driver gone, the turn is over.
        let _ = self.0.send(signal);
    }

    pub fn write(&self, kind: LineKind, text: impl Into<String>) {
        self.signal(Signal::Write(kind, text.into()));
    }

    /// The whole of the program's input. Some programs do nothing until it ends.
    pub fn send_only(&self, input: &str) {
        self.signal(Signal::Send(input.into()));
        self.signal(Signal::CloseInput);
    }

    pub fn conversation(&self, id: impl Into<String>) {
        self.signal(Signal::Progress(Progress::Conversation(Conversation(id.into()))));
    }

    pub fn spent(&self, usage: Usage) {
        if !usage.is_zero() {
            self.signal(Signal::Progress(Progress::Spent(usage)));
        }
    }

    pub fn fail(&self, failure: Failure) {
        self.signal(Signal::End(TurnEnd::Failed(failure)));
    }
}

struct Pipe<R> {
    reader: Option<R>,
    buffer: Vec<u8>,
    lines: Splitter,
}

impl<R: AsyncRead + Unpin> Pipe<R> {
    fn new(reader: Option<R>, longest: usize) -> Self {
        Self { reader, buffer: Vec::with_capacity(READ_BYTES), lines: Splitter::new(longest) }
    }

    /// Fills the buffer and counts the bytes. At the end of the stream it finishes the last line.
    async fn read(&mut self) -> u64 {
        let Some(reader) = &mut self.reader else { return std::future::pending().await };
        self.buffer.clear();
        if !matches!(reader.read_buf(&mut self.buffer).await, Ok(1..)) {
            self.reader = None;
            self.buffer.push(b'\n');
            return 0;
        }
        self.buffer.len() as u64
    }

    fn record_raw(&mut self, scribe: &mut Scribe, mut each: impl FnMut(&[u8])) {
        if scribe.is_flooded() {
            self.lines.skip(&self.buffer);
            return scribe.write_raw(&self.buffer);
        }
        self.lines.feed(&self.buffer, |line| {
            each(line);
            scribe.write_raw(line);
        });
    }
}

struct Input {
    writer: Option<ChildStdin>,
    unsent: VecDeque<u8>,
    closing: bool,
}

impl Input {
    async fn write(&mut self) {
        if self.closing && self.unsent.is_empty() {
            self.writer = None;
        }
        let Some(writer) = self.writer.as_mut().filter(|_| !self.unsent.is_empty()) else {
            return std::future::pending().await;
        };
        match writer.write(self.unsent.as_slices().0).await {
            Ok(sent) if sent < self.unsent.len() => drop(self.unsent.drain(..sent)),
            Ok(_) => self.unsent = VecDeque::new(),
            // A program is free not to read its input.
            Err(_) => self.writer = None,
        }
    }
}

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
            input: Input { writer: process.stdin.take(), unsent: VecDeque::new(), closing: false },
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
            Signal::Send(_) if self.input.unsent.len() > MOST_UNSENT => {
                self.end_with(TurnEnd::Failed(Failure::crash("the agent does not read its input")));
            }
            Signal::Send(bytes) => self.input.unsent.extend(bytes),
            Signal::CloseInput => self.input.closing = true,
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
        self.stdout.lines.feed(&self.stdout.buffer, |line| {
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
        let drained = self.stdout.reader.is_none() && self.stderr.reader.is_none() && self.dialect.settle();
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
        if self.input.closing || self.input.writer.is_none() { Nudged::NeedsRestart } else { self.dialect.nudge(text) }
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
