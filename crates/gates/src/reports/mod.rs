//! Reads what a test runner reported.

mod go;
mod jest;
mod junit;
mod libtest;
mod tap;
#[cfg(test)]
mod tests;

use std::fs;
use std::path::Path;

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
/// Jest writes no JUnit by itself, so a folder of reports may hold its own `--json` output under this name.
pub const JEST_FILE: &str = "jest.json";

/// Where a command may have left its report.
pub struct Sources<'a> {
    /// `$METACORE_REPORT`.
    pub path: &'a Path,
    /// `None` when there was more than [`MOST_BYTES`].
    pub stdout: Option<&'a [u8]>,
    pub checkout: &'a Path,
}

/// The report, or why there is none.
pub fn read(format: ReportFormat, sources: &Sources, redactor: &Redactor) -> Result<Report, String> {
    let parse = match format {
        ReportFormat::ExitCode => return Err("the gate asks for none".into()),
        ReportFormat::Junit => junit::parse,
        ReportFormat::Libtest => libtest::parse,
        ReportFormat::GoJson => go::parse,
        ReportFormat::Tap => tap::parse,
    };
    let (mut items, marks) = (0, if format == ReportFormat::Junit { &b"<="[..] } else { b"\n" });
    let mut text = |bytes: &[u8]| {
        items += marks.iter().map(|mark| bytes.find_iter(&[*mark]).take(MOST_ITEMS + 1).count()).sum::<usize>();
        let too_many = || format!("it has more than {MOST_ITEMS} lines, or tags and attributes");
        (items <= MOST_ITEMS).then(|| String::from_utf8_lossy(bytes).into_owned()).ok_or_else(too_many)
    };
    let mut report = Report::default();
    match fs::symlink_metadata(sources.path) {
        Err(_) if format == ReportFormat::Junit => return Err("nothing was written to $METACORE_REPORT".into()),
        Err(_) => report = parse(&text(sources.stdout.ok_or_else(too_large)?)?)?,
        Ok(_) => {
            for (name, bytes) in files(sources.path, format)? {
                let part = if name == JEST_FILE { jest::parse(&text(&bytes)?) } else { parse(&text(&bytes)?) }?;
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
        if format == ReportFormat::Tap && is_node_test_file(sources.checkout, &case.id) {
            case.kind = Kind::File;
        }
        case.name = tidy(&case.name, ID_BYTES);
        case.message = if case.failed() { tidy(&case.message, MESSAGE_BYTES) } else { String::new() };
    }
    report.flaw = report.flaw.map(|flaw| tidy(&flaw, MESSAGE_BYTES));
    Ok(report)
}

/// Node counts a file in which no test ran as a test that passed, even when the file exited before its tests.
fn is_node_test_file(checkout: &Path, id: &str) -> bool {
    let path = Path::new(id);
    let is_script = id.ends_with("js") || id.ends_with("ts");
    let is_inside = || checkout.join(path).canonicalize().is_ok_and(|real| real.ends_with(path) && path.is_relative());
    let text = || read_untrusted(&checkout.join(path), MOST_BYTES as u64).unwrap_or_default();
    is_script && is_inside() && text().contains_str("node:test")
}

fn too_large() -> String {
    format!("it is larger than {} MB", MOST_BYTES >> 20)
}

/// The names and contents of the report files at or under `path`. Links are not followed.
fn files(path: &Path, format: ReportFormat) -> Result<Vec<(String, Vec<u8>)>, String> {
    let unreadable = |error: std::io::Error| format!("$METACORE_REPORT cannot be read: {error}");
    let (mut pending, mut found, mut room, mut entries) = (vec![path.to_owned()], Vec::new(), MOST_BYTES, 0);
    while let Some(next) = pending.pop() {
        let name = next.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if fs::symlink_metadata(&next).map_err(unreadable)?.is_dir() {
            for entry in fs::read_dir(&next).map_err(unreadable)? {
                entries += 1;
                if entries > MOST_ENTRIES {
                    return Err(format!("$METACORE_REPORT holds more than {MOST_ENTRIES} files"));
                }
                pending.push(entry.map_err(unreadable)?.path());
            }
        } else if next == path || format != ReportFormat::Junit || name.ends_with(".xml") || name == JEST_FILE {
            let bytes = read_untrusted(&next, room as u64).map_err(unreadable)?;
            room -= bytes.len();
            found.push((name, bytes));
        }
    }
    found.sort();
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
