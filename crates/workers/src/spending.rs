//! Turns the running totals that programs give into increments, each reported once.

use std::fs;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use metacore_contracts::Usage;
use metacore_sandbox::open_untrusted;
use serde_json::Value;

use crate::dialect::Link;
use crate::output::Splitter;

const READ_BYTES: u64 = 2 << 20;
/// How many reads it may take to get through what earlier turns wrote.
const MOST_READS: usize = 256;
/// How many entries are looked at in search of a session's file.
const MOST_ENTRIES: usize = 2_000;

pub struct Meter {
    link: Link,
    counted: Usage,
}

impl Meter {
    /// `earlier` is the part of the program's totals that earlier turns have reported.
    pub fn new(link: Link, earlier: Usage) -> Self {
        Self { link, counted: earlier }
    }

    /// Totals may come from several sources, late or twice.
    pub fn reach(&mut self, total: Usage) {
        let more = total.since(&self.counted);
        self.counted += more;
        self.link.spent(more);
    }
}

/// The file in which a program records a conversation, one JSON value a line. It tells of spending sooner than
/// the program's output does, and also when the program is stopped.
pub struct SessionFile {
    folder: PathBuf,
    /// Only lines that contain this are parsed.
    keyword: &'static str,
    name_ends: Option<String>,
    path: Option<PathBuf>,
    offset: u64,
    lines: Splitter,
}

impl SessionFile {
    pub fn new(folder: PathBuf, keyword: &'static str) -> Self {
        Self { folder, keyword, name_ends: None, path: None, offset: 0, lines: Splitter::new(READ_BYTES as usize) }
    }

    /// Follows the file, anywhere below the folder, whose name ends with this id.
    pub fn follow(&mut self, id: &str) {
        let name_ends = Some(format!("{id}.jsonl"));
        if name_ends != self.name_ends {
            *self = Self { name_ends, ..Self::new(self.folder.clone(), self.keyword) };
        }
    }

    /// Reads on to the end. For before a turn, since it may take a while.
    pub fn read_all(&mut self, mut each: impl FnMut(&Value)) {
        (0..MOST_READS).find(|_| self.read_more(&mut each).is_none_or(|bytes| bytes == 0));
    }

    pub fn read_more(&mut self, mut each: impl FnMut(&Value)) -> Option<usize> {
        if self.path.is_none() {
            self.path = find(&self.folder, self.name_ends.as_ref()?);
        }
        let mut file = open_untrusted(self.path.as_ref()?).ok()?;
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(self.offset)).ok()?;
        file.take(READ_BYTES).read_to_end(&mut bytes).ok()?;
        self.offset += bytes.len() as u64;
        self.lines.feed(&bytes, |line| {
            let wanted = str::from_utf8(line).ok().filter(|line| line.contains(self.keyword));
            wanted.and_then(|line| serde_json::from_str(line).ok()).iter().for_each(&mut each);
        });
        Some(bytes.len())
    }
}

fn find(folder: &Path, name_ends: &str) -> Option<PathBuf> {
    let (mut folders, mut seen) = (vec![folder.to_owned()], 0);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            seen += 1;
            if seen > MOST_ENTRIES {
                return None;
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push(entry.path());
            } else if entry.file_name().to_string_lossy().ends_with(name_ends) {
                return Some(entry.path());
            }
        }
    }
    None
}
