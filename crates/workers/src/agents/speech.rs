//! Joins the pieces in which a model's message arrives.

use metacore_contracts::messages::MAX_HANDOFF_BYTES;

use crate::dialect::Link;
use crate::handoff::{self, Reader};
use crate::{LineKind, Turn};

/// A line that grows beyond this is shown before it ends.
const LONGEST_LINE: usize = 8 << 10;

pub struct Speech {
    /// The end of what was said since the last tool call.
    said: String,
    unshown: String,
    read: Reader,
}

impl Speech {
    pub fn of(turn: &Turn) -> Self {
        Self { said: String::new(), unshown: String::new(), read: handoff::reader(turn) }
    }

    /// Shows whole lines only, so that redaction sees each secret in one piece.
    pub fn hear(&mut self, piece: &str, link: &Link) {
        self.said += piece;
        if self.said.len() > 2 * MAX_HANDOFF_BYTES {
            self.said.drain(..self.said.ceil_char_boundary(self.said.len() - MAX_HANDOFF_BYTES));
        }
        self.unshown += piece;
        let overlong = self.unshown.len() > LONGEST_LINE;
        let at_word = || self.unshown.rfind(' ').map_or(self.unshown.len(), |space| space + 1);
        if let Some(end) = self.unshown.rfind('\n').map(|end| end + 1).or_else(|| overlong.then(at_word)) {
            link.write(LineKind::Say, self.unshown.drain(..end).as_str());
        }
    }

    /// Ends the message, and returns the handoff in it.
    pub fn end(&mut self, link: &Link) -> String {
        link.write(LineKind::Say, std::mem::take(&mut self.unshown));
        (self.read)(&std::mem::take(&mut self.said))
    }
}
