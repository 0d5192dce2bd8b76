//! What an adapter and the driver say to each other during a turn.

use std::process::ExitStatus;

use metacore_contracts::Usage;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::{Conversation, Failure, LineKind, Nudged, Progress, TurnEnd};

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
