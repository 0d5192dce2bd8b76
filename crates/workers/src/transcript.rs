//! What happened in a task's turns, in one form for every agent: JSON Lines, bounded on disk.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use metacore_contracts::Timestamp;
use metacore_contracts::text::clip;
use metacore_sandbox::Redactor;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The most that is kept of one line's text.
const LONGEST_TEXT: usize = 16 << 10;
/// Text is redacted with this much more of it in view, so that the cut cannot leave half a secret.
pub(crate) const LONGEST_VIEW: usize = LONGEST_TEXT + (4 << 10);
const PAGE_BYTES: u64 = 256 << 10;
const LONGEST_HEADER: u64 = 256;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Line {
    pub at: Timestamp,
    pub kind: LineKind,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum LineKind {
    /// The hub's own remark.
    Hub,
    /// The agent's words.
    Say,
    Tool,
    ToolResult,
    /// Whatever else the program printed.
    Output,
    Error,
}

impl Line {
    pub fn now(kind: LineKind, text: impl Into<String>) -> Self {
        Self { at: SystemTime::now().into(), kind, text: text.into() }
    }
}

/// The first line of a file whose oldest lines were dropped. It keeps the cursors of readers valid.
#[derive(Serialize, Deserialize)]
struct Header {
    dropped_bytes: u64,
}

/// Holds no file open. Clones may write at the same time.
#[derive(Clone)]
pub struct Transcript {
    path: Arc<Mutex<PathBuf>>,
    max_bytes: u64,
    redactor: Redactor,
}

impl Transcript {
    /// Appends to what is there. Past `max_bytes` the older half is dropped.
    pub fn open(path: impl AsRef<Path>, max_bytes: u64, redactor: Redactor) -> io::Result<Self> {
        let path = path.as_ref();
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mut file = open_to_append(path)?;
        if let Some(last) = file.metadata()?.len().checked_sub(1) {
            let mut byte = [0];
            file.read_exact_at(&mut byte, last)?;
            // A crash tore the last line. It must not take the next one with it.
            if byte != *b"\n" {
                file.write_all(b"\n")?;
            }
        }
        Ok(Self { path: Arc::new(Mutex::new(path.to_owned())), max_bytes, redactor })
    }

    /// A line that cannot be written, on a full disk say, is lost rather than the turn.
    pub fn write(&self, line: Line) {
        self.write_all([line]);
    }

    pub(crate) fn write_all(&self, lines: impl IntoIterator<Item = Line>) {
        let mut bytes = Vec::new();
        for mut line in lines {
            line.text = clip(&self.redactor.redact(&clip(&line.text, LONGEST_VIEW)), LONGEST_TEXT).into_owned();
            if serde_json::to_writer(&mut bytes, &line).is_ok() {
                bytes.push(b'\n');
            }
        }
        if !bytes.is_empty() {
            let _ = self.append(&bytes);
        }
    }

    /// The same transcript, for a writer that knows further secrets.
    pub(crate) fn hiding(&self, secrets: Vec<String>) -> Self {
        Self { redactor: self.redactor.with(secrets), ..self.clone() }
    }

    pub(crate) fn redact(&self, text: &str) -> String {
        self.redactor.redact(text).into_owned()
    }

    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        let path = self.path.lock();
        let mut file = open_to_append(&path)?;
        file.write_all(bytes)?;
        let length = file.metadata()?.len();
        if length <= self.max_bytes {
            return Ok(());
        }
        let mut old = Cursored::new(File::open(&*path)?)?;
        old.reader.seek(SeekFrom::Start((length - self.max_bytes / 2 - 1).max(old.header_bytes)))?;
        old.reader.skip_until(b'\n')?;
        let header = Header { dropped_bytes: old.cursor()? };
        let newer = path.with_added_extension("new");
        let mut kept = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&newer)?;
        writeln!(kept, "{}", serde_json::to_string(&header)?)?;
        io::copy(&mut old.reader, &mut kept)?;
        fs::rename(newer, &*path)
    }
}

fn open_to_append(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path)
}

/// A cursor counts all the bytes that were ever written, the dropped ones too.
struct Cursored {
    reader: BufReader<File>,
    header_bytes: u64,
    dropped_bytes: u64,
}

impl Cursored {
    fn new(file: File) -> io::Result<Self> {
        let mut reader = BufReader::new(file);
        let mut first = Vec::new();
        reader.by_ref().take(LONGEST_HEADER).read_until(b'\n', &mut first)?;
        Ok(match serde_json::from_slice(&first) {
            Ok(Header { dropped_bytes }) => Self { reader, header_bytes: first.len() as u64, dropped_bytes },
            Err(_) => Self { reader, header_bytes: 0, dropped_bytes: 0 },
        })
    }

    fn cursor(&mut self) -> io::Result<u64> {
        Ok(self.reader.stream_position()? - self.header_bytes + self.dropped_bytes)
    }
}

/// A bounded page of lines from `cursor` on (0 for the oldest kept), and the cursor after it.
/// A transcript that does not exist yet is empty.
pub fn read_transcript(path: &Path, cursor: u64) -> io::Result<(Vec<Line>, u64)> {
    let (length, mut file) = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok((Vec::new(), cursor)),
        opened => opened.and_then(|file| Ok((file.metadata()?.len(), Cursored::new(file)?)))?,
    };
    let mut lines = Vec::new();
    if cursor < file.dropped_bytes {
        lines.push(Line::now(LineKind::Hub, "Earlier lines were dropped, to stay within `[limits] log_size`."));
    }
    let position = cursor.saturating_sub(file.dropped_bytes).saturating_add(file.header_bytes);
    file.reader.seek(SeekFrom::Start(position.min(length)))?;
    let start = file.cursor()?;
    let mut page = Vec::new();
    file.reader.take(PAGE_BYTES).read_to_end(&mut page)?;
    // The last line may still be on its way.
    page.truncate(page.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1));
    lines.extend(page.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()));
    Ok((lines, start + page.len() as u64))
}

/// The cursor after the last byte that was written.
pub fn transcript_end(path: &Path) -> io::Result<u64> {
    let mut file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(0),
        opened => Cursored::new(opened?)?,
    };
    file.reader.seek(SeekFrom::End(0))?;
    file.cursor()
}
