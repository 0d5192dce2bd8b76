//! What `cargo test` prints. A test's id is its name as printed, less a doc test's line number.

use std::collections::HashMap;
use std::sync::LazyLock;

use metacore_core::judge::{Case, Report, Status};
use regex::Regex;

use super::{note, plain};

/// `cargo test --quiet` names only the tests that fail.
const UNNAMED: &str = "(unnamed)";
const SUCCESSES: &str = "successes:";
const MOST_TESTS: usize = 1_000_000;
/// Each costs memory, and a summary of one line can claim any number.
const MOST_UNNAMED: usize = 100_000;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

static START: LazyLock<Regex> = LazyLock::new(|| pattern(r"^running (\d+) tests?$"));
static RESULT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"test (\S+|\S.*? \(line \d+\))( - should panic| - compile fail| - compile)? \.\.\. (ignored|FAILED)?")
});
static SUMMARY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ignored; (\d+) measured"));

/// What one test program printed.
#[derive(Default)]
struct Program {
    announced: usize,
    /// Each test's name, whether it was only compiled, and its status.
    listed: Vec<(String, bool, Status)>,
    /// From here on the lines are what the tests printed, until the summary.
    quoting: bool,
    messages: HashMap<String, String>,
    speaker: String,
    /// The names under the last `failures:`.
    failures: Vec<String>,
    /// Programs that started before this one ended: its children, or its successors if it died.
    inner: Report,
}

pub fn parse(text: &str) -> Result<Report, String> {
    let text = plain(text);
    let (mut report, mut open, mut any) = (Report::default(), Vec::<Program>::new(), false);
    for line in text.lines() {
        let quoting = open.last().is_some_and(|program| program.quoting);
        if let Some(announced) = START.captures(line).filter(|_| !quoting).and_then(|start| start[1].parse().ok()) {
            open.push(Program { announced, ..Program::default() });
            any = true;
        } else if let Some(counts) = open.last_mut().and_then(|program| program.read(line))
            && let Some(program) = open.pop()
        {
            program.close(Some(counts), open.last_mut().map_or(&mut report, |outer| &mut outer.inner));
        }
    }
    while let Some(program) = open.pop() {
        program.close(None, open.last_mut().map_or(&mut report, |outer| &mut outer.inner));
    }
    if any { Ok(report) } else { Err("no test program started".into()) }
}

impl Program {
    /// Returns the counts of passed, failed and ignored tests at the program's own summary.
    fn read(&mut self, line: &str) -> Option<[usize; 3]> {
        if let Some(summary) = SUMMARY.captures(line) {
            let [passed, failed, ignored, measured] =
                summary.extract().1.map(|n| n.parse().unwrap_or(0).min(MOST_TESTS));
            let fits = passed + failed + ignored + measured == self.announced && failed == self.failures.len();
            let seen_to_fail = self.listed.iter().filter(|(.., status)| *status == Status::Failed).count();
            // The real summary comes right after the closing list, and not within a test's output.
            let follows_list = self.speaker.is_empty() || self.speaker == SUCCESSES;
            if !self.quoting || fits && follows_list && failed >= seen_to_fail {
                return Some([passed + measured, failed, ignored]);
            }
        }
        if matches!(line, "failures:" | SUCCESSES) {
            self.quoting = true;
            self.failures.clear();
            self.speaker = if line == SUCCESSES { line.into() } else { String::new() };
        } else if !self.quoting {
            for result in RESULT.captures_iter(line) {
                let status = match result.get(3).map(|word| word.as_str()) {
                    Some("ignored") => Status::Skipped,
                    Some(_) => Status::Failed,
                    None => Status::Passed,
                };
                let only_compiled = result.get(2).is_some_and(|suffix| suffix.as_str() == " - compile");
                self.listed.push((result[1].to_owned(), only_compiled, status));
            }
        } else if let Some(name) = line.strip_circumfix("---- ", " stdout ----") {
            self.speaker = name.to_owned();
        } else if let Some(name) = line.strip_prefix("    ").filter(|_| self.speaker.is_empty()) {
            self.failures.push(name.to_owned());
        } else if !line.is_empty() && !line.starts_with("note: run with `RUST_BACKTRACE") {
            note(self.messages.entry(self.speaker.clone()).or_default(), line);
        }
        None
    }

    fn close(mut self, counts: Option<[usize; 3]>, report: &mut Report) {
        if let Some([passed, _, ignored]) = counts.filter(|_| self.listed.is_empty()) {
            let unnamed = |count, status| std::iter::repeat_n((UNNAMED.to_owned(), false, status), count);
            self.listed.extend(self.failures.iter().map(|name| (name.clone(), false, Status::Failed)));
            if report.cases.len() + passed + ignored <= MOST_UNNAMED {
                self.listed.extend(unnamed(passed, Status::Passed).chain(unnamed(ignored, Status::Skipped)));
            }
        }
        let mut tally = [0; 3];
        for (name, only_compiled, status) in self.listed {
            // A test's own output can come between its name and its result, so the closing list decides too.
            let status = if self.failures.contains(&name) { Status::Failed } else { status };
            tally[[Status::Passed, Status::Failed].iter().position(|it| *it == status).unwrap_or(2)] += 1;
            let status = if only_compiled && status == Status::Passed { Status::Skipped } else { status };
            report.cases.push(Case { message: self.messages.remove(&name).unwrap_or_default(), ..case(&name, status) });
        }
        if counts.is_none() {
            report.cases.extend(self.inner.cases);
            report.flaw = Some(format!("a test program stopped before the end of its {} tests", self.announced));
        } else if counts != Some(tally) || tally.iter().sum::<usize>() != self.announced {
            report.flaw = Some("a test program's summary disagrees with the results that it printed".into());
        }
    }
}

fn case(printed: &str, status: Status) -> Case {
    let last = |path: &str| path.rsplit("::").next().unwrap_or(path).to_owned();
    match printed.rsplit_once("(line ").and_then(|(place, _)| place.split_once(" - ")) {
        Some((file, item)) => {
            let item = item.trim();
            Case::new(format!("{file} - {item}").trim_end(), format!("{} (doc test)", last(item)), status)
        }
        None => Case::new(printed, last(printed), status),
    }
}
