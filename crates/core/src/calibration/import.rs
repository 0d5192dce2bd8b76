//! Labels from a CSV file, as spreadsheets and scripts save them.

use bstr::ByteSlice;
use csv::ByteRecord;
use metacore_contracts::text;

use super::Tally;

const MAX_QUOTED_BYTES: usize = 40;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Imported {
    pub tally: Tally,
    /// Rows with a blank confidence or outcome.
    pub skipped: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct BadCsv {
    pub line: usize,
    pub problem: String,
}

struct Columns {
    confidence: usize,
    correct: usize,
}

impl Tally {
    /// Reads the columns that a header names `confidence` and `correct`, or without a header the first two.
    pub fn from_csv(text: &str) -> Result<Imported, BadCsv> {
        let text = text.trim_start_matches('\u{feff}');
        let mut builder = csv::ReaderBuilder::new();
        let mut reader =
            builder.has_headers(false).flexible(true).delimiter(delimiter(text)).from_reader(text.as_bytes());
        let (mut imported, mut columns, mut row) = (Imported::default(), None, ByteRecord::new());
        while reader.read_byte_record(&mut row).expect("rows of any length are read from memory without error") {
            if row.iter().all(|field| field.trim_ascii().is_empty()) {
                continue;
            }
            let refuse = |problem| BadCsv { line: line_of(&row, text), problem };
            if columns.is_none() {
                columns = Columns::named_in(&row).map_err(refuse)?;
                if columns.is_some() {
                    continue;
                }
            }
            match columns.get_or_insert(Columns { confidence: 0, correct: 1 }).read(&row).map_err(refuse)? {
                Some((confidence, correct)) => imported.tally.add(confidence, correct),
                None => imported.skipped += 1,
            }
        }
        Ok(imported)
    }
}

impl Columns {
    /// `None` when `row` is no header.
    fn named_in(row: &ByteRecord) -> Result<Option<Self>, String> {
        let find = |name: &str| row.iter().position(|field| field.trim_ascii().eq_ignore_ascii_case(name.as_bytes()));
        match (find("confidence"), find("correct")) {
            (Some(confidence), Some(correct)) => Ok(Some(Self { confidence, correct })),
            _ if row.iter().any(|field| number(field).is_some() || outcome(field).is_some()) => Ok(None),
            _ => Err("the header must name the columns `confidence` and `correct`".to_owned()),
        }
    }

    /// `None` when either field is blank.
    fn read(&self, row: &ByteRecord) -> Result<Option<(f64, bool)>, String> {
        let (Some(confidence), Some(correct)) = (row.get(self.confidence), row.get(self.correct)) else {
            return Err("a column is missing; each row needs `confidence` and `correct`".to_owned());
        };
        if confidence.trim_ascii().is_empty() || correct.trim_ascii().is_empty() {
            return Ok(None);
        }
        let confidence = number(confidence)
            .filter(|number| (0.0..=1.0).contains(number))
            .ok_or_else(|| format!("the confidence `{}` is not a number from 0 to 1", quoted(confidence)))?;
        let correct =
            outcome(correct).ok_or_else(|| format!("`correct` is `{}`; write 1, 0, true or false", quoted(correct)))?;
        Ok(Some((confidence, correct)))
    }
}

/// Where the decimal mark is a comma, spreadsheets part fields with semicolons, so one comma may come first.
fn delimiter(text: &str) -> u8 {
    let first_line = text.trim_start().split(['\r', '\n']).next().unwrap_or_default();
    first_line.split(',').take(2).flat_map(str::bytes).find(|byte| matches!(byte, b';' | b'\t')).unwrap_or(b',')
}

fn number(field: &[u8]) -> Option<f64> {
    let field = field.trim_ascii().to_str().ok()?;
    field.parse().or_else(|_| field.replace(',', ".").parse()).ok()
}

fn outcome(field: &[u8]) -> Option<bool> {
    let is_any = |words: [&str; 5]| words.iter().any(|word| field.trim_ascii().eq_ignore_ascii_case(word.as_bytes()));
    if is_any(["1", "1.0", "true", "yes", "good"]) {
        Some(true)
    } else {
        is_any(["0", "0.0", "false", "no", "bad"]).then_some(false)
    }
}

fn quoted(field: &[u8]) -> String {
    text::printable(&text::clip(&field.trim_ascii().to_str_lossy(), MAX_QUOTED_BYTES)).into_owned()
}

/// The reader places a row at the end of the one before, ahead of any blank lines between them.
fn line_of(row: &ByteRecord, text: &str) -> usize {
    let start = row.position().map_or(0, |position| position.byte() as usize);
    let rest = text[start..].trim_start_matches(['\r', '\n']);
    text::normalise(&text[..text.len() - rest.len()]).matches('\n').count() + 1
}
