//! Writing to the terminal. Whatever a user or an agent wrote stays text there.

use std::fmt::Display;
use std::io::Write;

use anstyle::{AnsiColor, Style};
use metacore_contracts::text;
use metacore_engine::{Error, Result};
use serde::Serialize;

use super::Exit;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const RED: Style = AnsiColor::Red.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

/// Styled text. Its only escape sequences are the styles given here.
#[derive(Default)]
pub struct Text(String);

impl Text {
    pub fn of(line: impl Display) -> Self {
        let mut text = Self::default();
        text.line(PLAIN, line);
        text
    }

    pub fn put(&mut self, style: Style, words: impl Display) -> &mut Self {
        self.0 += &format!("{style}{}{style:#}", text::printable(&words.to_string()));
        self
    }

    pub fn line(&mut self, style: Style, words: impl Display) -> &mut Self {
        self.put(style, words).0.push('\n');
        self
    }

    pub fn append(&mut self, more: &Self) -> &mut Self {
        self.0 += &more.0;
        self
    }

    /// Without its styles.
    pub fn plain(&self) -> String {
        anstream::adapter::strip_str(&self.0).to_string()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn print(&self) {
        finish(anstream::stdout().write_all(self.0.as_bytes()));
    }

    /// For progress and asides, which are no part of a command's result.
    pub fn eprint(&self) {
        _ = anstream::stderr().write_all(self.0.as_bytes());
    }
}

/// Bytes for another program to read.
pub fn raw(bytes: &[u8]) {
    let mut stdout = std::io::stdout().lock();
    finish(stdout.write_all(bytes).and_then(|()| stdout.flush()));
}

/// A reader that has gone, such as `head`, is no error to report. Any other lost output is.
fn finish(written: std::io::Result<()>) {
    if let Err(error) = written {
        if error.kind() != std::io::ErrorKind::BrokenPipe {
            Text::of(format_args!("error: cannot write the output: {error}")).eprint();
        }
        std::process::exit(Exit::Failure as i32);
    }
}

pub fn note(words: impl Display) {
    Text::default().put(YELLOW, "note: ").line(PLAIN, words).eprint();
}

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints a command's result, as JSON or as `render` words it.
    pub fn print<T: Serialize + ?Sized>(self, value: &T, render: impl FnOnce(&T) -> Text) -> Result<Exit> {
        if self.json {
            raw(format!("{}\n", serde_json::to_string(value).map_err(Error::invalid)?).as_bytes());
        } else {
            render(value).print();
        }
        Ok(Exit::Success)
    }

    pub fn fail(self, error: &Error) -> Exit {
        let mut text = Text::default();
        text.put(RED.bold(), "error: ").line(PLAIN, &error.message);
        if let Some(hint) = &error.hint {
            text.put(CYAN, "hint: ").line(PLAIN, hint);
        }
        text.eprint();
        _ = self.print(error, |_| Text::default());
        Exit::Failure
    }
}
