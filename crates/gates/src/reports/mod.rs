//! Reads what a test runner reported.

mod go;
mod jest;
mod junit;
mod libtest;
mod status;
mod tap;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use metacore_contracts::rules::ReportFormat;
use metacore_contracts::text::{clip, printable};
use metacore_core::judge::{Kind, Report};
use metacore_sandbox::{Redactor, read_untrusted};

/// For one report, whether it is printed, a file or a folder.
pub const MOST_BYTES: usize = 64 << 20;
/// Lines, or in XML tags and attributes. Each may take a hundred bytes of memory, however short it is.
const MOST_ITEMS: usize = 1_000_000;
const MOST_ENTRIES: usize = 20_000;
const ID_BYTES: usize = 1000;
const MESSAGE_BYTES: usize = 2000;
/// Jest writes no JUnit by itself, so a folder of reports may hold its own `--json` output under a name that ends so.
pub const JEST_FILE: &str = "jest.json";
pub const STATUS_ENDING: &str = ".exit-status";

/// Where a command may have left its report.
pub struct Sources<'a> {
    /// `$METACORE_REPORT`.
    pub path: &'a Path,
    /// `None` when there was more than [`MOST_BYTES`].
    pub stdout: Option<&'a [u8]>,
    pub checkout: &'a Path,
}

/// What a report is written in.
#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    Junit,
    Libtest,
    Go,
    Tap,
    Jest,
    Status,
}

/// In a folder of reports, a file with such an ending is read that way, whatever the gate's `report` is.
const ENDINGS: [(&str, Syntax); 6] = [
    (".xml", Syntax::Junit),
    (".libtest", Syntax::Libtest),
    (".go-json", Syntax::Go),
    (".tap", Syntax::Tap),
    (JEST_FILE, Syntax::Jest),
    (STATUS_ENDING, Syntax::Status),
];

/// How the name of a file in this format ends.
pub fn ending(format: ReportFormat) -> &'static str {
    ENDINGS.iter().find(|(_, syntax)| Some(*syntax) == Syntax::of(format)).map_or(STATUS_ENDING, |(ending, _)| ending)
}

impl Syntax {
    fn of(format: ReportFormat) -> Option<Self> {
        match format {
            ReportFormat::Junit => Some(Self::Junit),
            ReportFormat::Libtest => Some(Self::Libtest),
            ReportFormat::GoJson => Some(Self::Go),
            ReportFormat::Tap => Some(Self::Tap),
            ReportFormat::ExitCode => None,
        }
    }

    /// `items` counts what the whole report has held so far.
    fn parse(self, bytes: &[u8], items: &mut usize, checkout: &Path) -> Result<Report, String> {
        let marks = if self == Self::Junit { &b"<="[..] } else { b"\n" };
        *items += marks.iter().map(|mark| bytes.find_iter(&[*mark]).take(MOST_ITEMS + 1).count()).sum::<usize>();
        if *items > MOST_ITEMS {
            return Err(format!("it has more than {MOST_ITEMS} lines, or tags and attributes"));
        }
        let text = String::from_utf8_lossy(bytes);
        let text = text.trim_start_matches('\u{feff}');
        match self {
            Self::Junit => junit::parse(text),
            Self::Libtest => libtest::parse(text),
            Self::Go => go::parse(text),
            Self::Jest => jest::parse(text),
            Self::Status => status::parse(text),
            Self::Tap => tap::parse(text).map(|mut report| {
                let files = report.cases.iter_mut().filter(|case| is_node_test_file(checkout, &case.id));
                files.for_each(|case| case.kind = Kind::File);
                report
            }),
        }
    }
}

/// The report, or why there is none.
pub fn read(format: ReportFormat, sources: &Sources, redactor: &Redactor) -> Result<Report, String> {
    let syntax = Syntax::of(format).ok_or("the gate asks for none")?;
    let (mut report, mut items) = (Report::default(), 0);
    match fs::symlink_metadata(sources.path) {
        Err(_) if syntax == Syntax::Junit => return Err("nothing was written to $METACORE_REPORT".into()),
        Err(_) => report = syntax.parse(sources.stdout.ok_or_else(too_large)?, &mut items, sources.checkout)?,
        Ok(_) => {
            for (name, (syntax, bytes)) in files(sources.path, syntax)? {
                let name = clip(&printable(&redactor.redact(&name.to_string_lossy())), ID_BYTES).into_owned();
                let part = syntax.parse(&bytes, &mut items, sources.checkout).map_err(|why| match &*name {
                    "" => why,
                    name if bytes.is_empty() => format!("nothing was written to {name}"),
                    name => format!("{name}: {why}"),
                })?;
                report.cases.extend(part.cases);
                report.flaw = report.flaw.or(part.flaw);
            }
        }
    }
    let root = format!("{}/", sources.checkout.display());
    let tidy =
        |text: &str, bytes| clip(&printable(&redactor.redact(&plain(text).replace(&root, ""))), bytes).into_owned();
    for case in &mut report.cases {
        case.id = tidy(&case.id, ID_BYTES).replace('\n', " ");
        case.name = tidy(&case.name, ID_BYTES);
        case.message = if case.failed() { tidy(&case.message, MESSAGE_BYTES) } else { String::new() };
    }
    report.flaw = report.flaw.map(|flaw| tidy(&flaw, MESSAGE_BYTES));
    Ok(report)
}

/// Node counts a file in which no test ran as a test that passed, even when the file exited before its tests.
fn is_node_test_file(checkout: &Path, id: &str) -> bool {
    let path = Path::new(id).strip_prefix(checkout).unwrap_or(Path::new(id));
    let is_script = id.ends_with("js") || id.ends_with("ts");
    let is_inside = || checkout.join(path).canonicalize().is_ok_and(|real| real.ends_with(path) && path.is_relative());
    let text = || read_untrusted(&checkout.join(path), MOST_BYTES as u64).unwrap_or_default();
    is_script && is_inside() && text().contains_str("node:test")
}

fn too_large() -> String {
    format!("it is larger than {} MB", MOST_BYTES >> 20)
}

/// The report files at or under `path`, by their names below it. Links are not followed.
fn files(path: &Path, usual: Syntax) -> Result<BTreeMap<PathBuf, (Syntax, Vec<u8>)>, String> {
    let unreadable = |error: std::io::Error| format!("$METACORE_REPORT cannot be read: {error}");
    let (mut pending, mut found, mut room, mut entries) = (vec![path.to_owned()], BTreeMap::new(), MOST_BYTES, 0);
    while let Some(next) = pending.pop() {
        let name = next.strip_prefix(path).unwrap_or(&next);
        let named = ENDINGS.iter().find(|(ending, _)| name.to_string_lossy().ends_with(ending)).map(|(_, it)| *it);
        if fs::symlink_metadata(&next).map_err(unreadable)?.is_dir() {
            for entry in fs::read_dir(&next).map_err(unreadable)? {
                entries += 1;
                if entries > MOST_ENTRIES {
                    return Err(format!("$METACORE_REPORT holds more than {MOST_ENTRIES} files"));
                }
                pending.push(entry.map_err(unreadable)?.path());
            }
        } else if let Some(syntax) = named.or((next == path || usual != Syntax::Junit).then_some(usual)) {
            let bytes = read_untrusted(&next, room as u64).map_err(unreadable)?;
            room -= bytes.len();
            found.insert(name.to_owned(), (syntax, bytes));
        }
    }
    if found.is_empty() { Err("the folder $METACORE_REPORT holds no report".into()) } else { Ok(found) }
}

/// `text` without a terminal's colour codes.
pub fn plain(text: &str) -> String {
    let mut parts = text.split('\x1b');
    let mut plain = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let code = part.strip_prefix('[').map(|code| code.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';'));
        plain += code.and_then(|rest| rest.strip_prefix(['m', 'K'])).or(part.strip_prefix("(B")).unwrap_or(part);
    }
    plain
}

/// Adds a line to a failure's message while there is room.
fn note(message: &mut String, line: &str) {
    if message.len() < 2 * MESSAGE_BYTES {
        message.push_str(line);
        message.push('\n');
    }
}
