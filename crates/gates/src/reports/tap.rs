//! The Test Anything Protocol. A test's id is `GROUP > DESCRIPTION`, without its number.

use std::sync::LazyLock;

use metacore_core::judge::{Case, Kind, Report, Status};
use regex::Regex;

use super::{MOST_BYTES, note, plain, too_large};

const SUBTEST_INDENT: usize = 4;
const MOST_DEPTH: usize = 32;

static POINT: LazyLock<Regex> = LazyLock::new(|| {
    const DIRECTIVE: &str = r"\s+#\s*((?i:skip|todo)|EXPECTED FAILURE).*|\s+# time=\S+";
    Regex::new(&format!(r"^(not )?ok(?:\s+\d+\b)?(?:\s+-)?(?:\s+(.*?))??(?:{DIRECTIVE})?\s*$"))
        .expect("a valid pattern")
});

/// The results at one depth since the last result above them.
#[derive(Default)]
struct Level {
    cases: Vec<Case>,
    points: usize,
    planned: Option<usize>,
}

#[derive(Default)]
struct Parser {
    levels: Vec<Level>,
    /// The indent of the open YAML block, in which nothing is a result.
    block: Option<usize>,
    /// The depth of the last result, which the diagnostics that follow are about.
    last: usize,
    /// What the groups' names add to the ids of their tests.
    repeated_bytes: usize,
    flaw: Option<String>,
}

pub fn parse(text: &str) -> Result<Report, String> {
    let mut parser = Parser::default();
    plain(text).lines().for_each(|line| parser.read(line));
    if parser.repeated_bytes > MOST_BYTES {
        return Err(too_large());
    } else if parser.levels.is_empty() && parser.flaw.is_none() {
        return Err("it printed no TAP".into());
    } else if parser.levels.len() > 1 {
        parser.flaw.get_or_insert_with(|| "a group of tests did not end".into());
    }
    let cases = parser.close(0);
    Ok(Report { cases, flaw: parser.flaw })
}

impl Parser {
    fn read(&mut self, line: &str) {
        let text = line.trim_start();
        let indent = line.len() - text.len();
        if let Some(block) = self.block.filter(|block| indent >= *block || text.is_empty()) {
            match (indent == block, text.trim_end()) {
                (true, "...") => self.block = None,
                (is_key, text) => self.diagnose(text, is_key),
            }
            return;
        }
        self.block = None;
        let depth =
            Some(indent / SUBTEST_INDENT).filter(|depth| indent == depth * SUBTEST_INDENT && *depth < MOST_DEPTH);
        let plan = text.strip_prefix("1..").and_then(|rest| rest.split([' ', '#']).next()?.parse::<usize>().ok());
        if text.trim_end() == "---" && indent > 0 {
            self.block = Some(indent);
        } else if text.starts_with("Bail out!") {
            self.flaw = Some(format!("the runner said `{text}`"));
        } else if let Some((depth, planned)) = depth.zip(plan) {
            // Several programs may print one after another, each with its plan.
            let level = self.level(depth);
            level.planned = Some(level.planned.unwrap_or(0).saturating_add(planned));
        } else if let Some((depth, point)) = depth.zip(POINT.captures(text)) {
            let directive = point.get(3).map(|directive| directive.as_str());
            let status = match directive {
                // A failure that is called a skip is still a failure. One that is to do is not.
                Some(directive) if point.get(1).is_none() || directive.eq_ignore_ascii_case("todo") => Status::Skipped,
                _ if point.get(1).is_some() => Status::Failed,
                _ => Status::Passed,
            };
            let name = point.get(2).map(|name| name.as_str()).filter(|name| !name.is_empty());
            let (name, status) = match name {
                Some(name) if name.to_lowercase().starts_with("# skip") && status == Status::Passed => {
                    ("(unnamed)", Status::Skipped)
                }
                name => (name.unwrap_or("(unnamed)"), status),
            };
            let name = name.replace("\\#", "#").replace("\\\\", "\\");
            let passed_unexpectedly = status == Status::Failed && directive == Some("EXPECTED FAILURE");
            self.point(depth, Case { passed_unexpectedly, ..Case::new(&name, &name, status) });
        } else if !text.starts_with("# Subtest") {
            self.diagnose(text, false);
        }
    }

    fn level(&mut self, depth: usize) -> &mut Level {
        self.levels.resize_with(self.levels.len().max(depth + 1), Level::default);
        &mut self.levels[depth]
    }

    /// Takes the results at `depth` and below.
    fn close(&mut self, depth: usize) -> Vec<Case> {
        let levels = self.levels.split_off(depth.min(self.levels.len()));
        for Level { planned, points, .. } in &levels {
            if let Some(planned) = planned.filter(|planned| planned != points) {
                self.flaw.get_or_insert_with(|| format!("{planned} tests were planned and {points} reported"));
            }
        }
        levels.into_iter().flat_map(|level| level.cases).collect()
    }

    fn point(&mut self, depth: usize, mut case: Case) {
        let mut children = self.close(depth + 1);
        let (name, status) = (&case.name, case.status);
        self.repeated_bytes = self.repeated_bytes.saturating_add(name.len().saturating_mul(children.len()));
        if self.repeated_bytes > MOST_BYTES {
            return;
        }
        for child in &mut children {
            child.id = format!("{name} > {}", child.id);
            if status == Status::Skipped {
                child.status = Status::Skipped;
            }
        }
        if !children.is_empty() {
            case.kind = Kind::Group;
            if children.iter().any(Case::failed) {
                case.status = Status::Passed;
            }
        }
        self.last = depth;
        let level = self.level(depth);
        level.points += 1;
        level.cases.extend(children.into_iter().chain([case]));
    }

    fn diagnose(&mut self, text: &str, is_key: bool) {
        const NOISE: [&str; 5] = ["duration_ms:", "type:", "failureType:", "code:", "# duration_ms"];
        let Some(case) = self.levels.get_mut(self.last).and_then(|level| level.cases.last_mut()) else { return };
        // Node's runner says in these ways that a result is a whole file's, or a suite's.
        if is_key && text.starts_with("exitCode:") && case.kind == Kind::Test {
            case.kind = Kind::File;
        } else if is_key && text == "type: 'suite'" {
            case.kind = Kind::Group;
        }
        if case.failed()
            && !text.is_empty()
            && !text.contains("node:")
            && !NOISE.iter().any(|key| text.starts_with(key))
        {
            note(&mut case.message, text);
        }
    }
}
