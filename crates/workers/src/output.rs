//! Bounds on what an agent prints: on a line, on the rate at which lines are recorded, and on what is remembered.

use std::io::BufRead;
use std::time::Instant;

use metacore_contracts::text;

use crate::{Line, LineKind, Transcript};

/// So much is recorded at once, and then so much a second. The rest of a flood is only counted.
const BURST_BYTES: f64 = 4e6;
const BYTES_PER_SECOND: f64 = 250e3;
/// What a line takes in the transcript besides its text.
const LINE_OVERHEAD: usize = 50;
const TAIL_SHOWN: usize = 2 << 10;
/// More is kept than shown, so that redaction sees the whole of a secret that the cut goes through.
const TAIL_KEPT: usize = 8 << 10;

/// Splits a stream into lines. Of a line that is too long it yields the start.
pub struct Splitter {
    partial: Vec<u8>,
    longest: usize,
    /// The rest of the current line is not wanted.
    skipping: bool,
}

impl Splitter {
    pub fn new(longest: usize) -> Self {
        Self { partial: Vec::new(), longest, skipping: false }
    }

    pub fn feed(&mut self, mut bytes: &[u8], mut each: impl FnMut(&[u8])) {
        while !bytes.is_empty() {
            let rest = bytes;
            let piece = &rest[..bytes.skip_until(b'\n').unwrap_or(rest.len())];
            let ends = piece.ends_with(b"\n");
            if self.skipping {
                self.skipping = !ends;
            } else if ends && self.partial.is_empty() {
                each(piece);
            } else {
                self.partial.extend_from_slice(piece);
                if ends || self.partial.len() > self.longest {
                    each(&std::mem::take(&mut self.partial));
                    self.skipping = !ends;
                }
            }
        }
    }

    /// Passes over `bytes` without looking at them.
    pub fn skip(&mut self, bytes: &[u8]) {
        self.partial.clear();
        self.skipping = !bytes.ends_with(b"\n");
    }
}

/// Writes to the transcript in batches and at a bounded rate, and remembers the end of the raw output.
pub struct Scribe {
    pub transcript: Transcript,
    batch: Vec<Line>,
    allowance: f64,
    refilled: Instant,
    unrecorded: usize,
    tail: Vec<u8>,
}

impl Scribe {
    pub fn new(transcript: Transcript) -> Self {
        let refilled = Instant::now();
        Self { transcript, batch: Vec::new(), allowance: BURST_BYTES, refilled, unrecorded: 0, tail: Vec::new() }
    }

    pub fn is_flooded(&self) -> bool {
        self.allowance <= 0.0
    }

    pub fn write(&mut self, kind: LineKind, text: &str) {
        let text = text::clip(text.trim_end(), crate::transcript::LONGEST_VIEW);
        if self.is_flooded() {
            self.unrecorded += text.len();
        } else if !text.is_empty() {
            self.batch.push(Line::now(kind, text.as_ref()));
        }
        self.allowance = (self.allowance - (text.len() + LINE_OVERHEAD) as f64).max(-BYTES_PER_SECOND);
    }

    /// Output that has no structure: one line, or any amount during a flood.
    pub fn write_raw(&mut self, bytes: &[u8]) {
        self.tail.extend_from_slice(&bytes[bytes.len().saturating_sub(TAIL_KEPT)..]);
        if self.tail.len() > 2 * TAIL_KEPT {
            self.tail.drain(..self.tail.len() - TAIL_KEPT);
        }
        if self.is_flooded() {
            self.unrecorded += bytes.len();
        } else {
            self.write(LineKind::Output, &String::from_utf8_lossy(bytes));
        }
    }

    /// The end of the raw output, redacted.
    pub fn tail(&self) -> String {
        text::tail(self.transcript.redact(&String::from_utf8_lossy(&self.tail)).trim(), TAIL_SHOWN).into_owned()
    }

    pub fn flush(&mut self) {
        self.transcript.write_all(self.batch.drain(..));
    }

    /// Renews the allowance, and says what a flood has cost since the last time.
    pub fn catch_up(&mut self) {
        let elapsed = std::mem::replace(&mut self.refilled, Instant::now()).elapsed();
        self.allowance = BURST_BYTES.min(self.allowance.max(0.0) + elapsed.as_secs_f64() * BYTES_PER_SECOND);
        if self.unrecorded > 0 {
            let note = format!("{} bytes of output came too fast to keep. The end of it:", self.unrecorded);
            self.batch.extend([Line::now(LineKind::Hub, note), Line::now(LineKind::Output, self.tail())]);
            self.unrecorded = 0;
        }
        self.flush();
    }
}
