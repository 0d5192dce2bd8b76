//! What the exchange and the reader of the agent's messages both know of a turn.

use std::fs;
use std::path::{Path, PathBuf};

use crate::agents::speech::Speech;
use crate::{Turn, TurnEnd};

/// An agent gives the cost of its whole session, so the part already reported is kept where it cannot write.
pub struct Cost {
    file: PathBuf,
    reported: f64,
}

impl Cost {
    fn new(state_dir: &Path) -> Self {
        let file = state_dir.join("acp-cost");
        Self { reported: fs::read_to_string(&file).ok().and_then(|text| text.parse().ok()).unwrap_or(0.0), file }
    }

    /// A total that fell has started again from nothing.
    pub fn grow_to(&mut self, total: f64) -> f64 {
        let before = std::mem::replace(&mut self.reported, total.max(0.0));
        // Without the file, the next turn counts this one's cost again, which errs on the safe side.
        let _ = fs::write(&self.file, self.reported.to_string());
        if total < before { self.reported } else { total - before }
    }
}

pub struct State {
    pub speech: Speech,
    pub cost: Cost,
    /// Until then, updates only replay an earlier conversation.
    pub prompted: bool,
    /// The agent has exited.
    pub closed: bool,
    /// Set when the exchange is over; None inside if the agent's exit cut it short.
    pub end: Option<Option<TurnEnd>>,
}

impl State {
    pub fn new(turn: &Turn) -> Self {
        Self { speech: Speech::of(turn), cost: Cost::new(&turn.state_dir), prompted: false, closed: false, end: None }
    }
}
