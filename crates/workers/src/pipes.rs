//! A program's standard streams. Each wait on one may be dropped without losing a byte.

use std::collections::VecDeque;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::ChildStdin;

use crate::output::{Scribe, Splitter};

const READ_BYTES: usize = 32 << 10;
/// A program that lets this much input pile up is not reading the answers to its own requests.
const MOST_UNSENT: usize = 64 << 20;

pub struct Pipe<R> {
    reader: Option<R>,
    buffer: Vec<u8>,
    lines: Splitter,
}

impl<R: AsyncRead + Unpin> Pipe<R> {
    pub fn new(reader: Option<R>, longest: usize) -> Self {
        Self { reader, buffer: Vec::with_capacity(READ_BYTES), lines: Splitter::new(longest) }
    }

    /// Fills the buffer and counts the bytes. At the end of the stream it finishes the last line.
    pub async fn read(&mut self) -> u64 {
        let Some(reader) = &mut self.reader else { return std::future::pending().await };
        self.buffer.clear();
        if !matches!(reader.read_buf(&mut self.buffer).await, Ok(1..)) {
            self.reader = None;
            self.buffer.push(b'\n');
            return 0;
        }
        self.buffer.len() as u64
    }

    pub fn has_ended(&self) -> bool {
        self.reader.is_none()
    }

    /// The lines that the last read completed.
    pub fn lines(&mut self, each: impl FnMut(&[u8])) {
        self.lines.feed(&self.buffer, each);
    }

    pub fn record_raw(&mut self, scribe: &mut Scribe, mut each: impl FnMut(&[u8])) {
        if scribe.is_flooded() {
            self.lines.skip(&self.buffer);
            return scribe.write_raw(&self.buffer);
        }
        self.lines(|line| {
            each(line);
            scribe.write_raw(line);
        });
    }
}

pub struct Input {
    writer: Option<ChildStdin>,
    unsent: VecDeque<u8>,
    closing: bool,
}

impl Input {
    pub fn new(writer: Option<ChildStdin>) -> Self {
        Self { writer, unsent: VecDeque::new(), closing: false }
    }

    pub fn is_open(&self) -> bool {
        !self.closing && self.writer.is_some()
    }

    pub fn is_clogged(&self) -> bool {
        self.unsent.len() > MOST_UNSENT
    }

    pub fn queue(&mut self, bytes: Vec<u8>) {
        self.unsent.extend(bytes);
    }

    /// Takes effect once all that is queued has been written.
    pub fn close(&mut self) {
        self.closing = true;
    }

    pub async fn write(&mut self) {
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
