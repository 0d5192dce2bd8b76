//! A package's `test` script, rewritten so that each runner in it reports.

use metacore_contracts::rules::ReportFormat;
use serde_json::Value;

use super::quoted;
use crate::reports::{self, JEST_FILE, STATUS_ENDING};

/// How deep scripts may call scripts.
const MOST_CALLS: usize = 6;
/// A `test` script often has these too. They check style, or tell of coverage, and run no test.
const NO_TESTS: &str = "eslint standard xo prettier biome oxlint jshint tslint codecov coveralls";
const LINT_SCRIPTS: [&str; 4] = ["lint", "eslint", "format", "prettier"];

#[derive(Clone, Copy, PartialEq)]
pub enum Runner {
    Node,
    Vitest,
    Jest,
    Mocha,
    Tape,
    Tap,
}

impl Runner {
    pub fn name(self) -> &'static str {
        match self {
            Self::Node => "node:test",
            Self::Vitest => "vitest",
            Self::Jest => "jest",
            Self::Mocha => "mocha",
            Self::Tape => "tape",
            Self::Tap => "tap",
        }
    }

    pub fn format(self) -> ReportFormat {
        match self {
            Self::Node | Self::Tape | Self::Tap => ReportFormat::Tap,
            Self::Vitest | Self::Jest | Self::Mocha => ReportFormat::Junit,
        }
    }

    fn flags(self, file: &str) -> String {
        match self {
            Self::Node => format!("--test-reporter=tap --test-reporter-destination={file}"),
            Self::Vitest => format!("--run --reporter=default --reporter=junit --outputFile.junit={file}"),
            Self::Jest => format!("--ci --json --outputFile={file}"),
            Self::Mocha => format!("--reporter=xunit --reporter-options=output={file}"),
            Self::Tape => format!(">{file}"),
            Self::Tap => format!("--reporter=tap >{file}"),
        }
    }
}

/// The commands of a script, which it runs one after another.
#[derive(Default)]
pub struct Script {
    calls: Vec<Call>,
    /// What follows the last runner that is known. Only its status can tell whether it is a test that failed.
    rest: Vec<String>,
}

/// One run of a known runner.
struct Call {
    /// Such as a build.
    before: Vec<String>,
    runner: Runner,
    /// Its command, up to and after the place for more flags.
    head: String,
    tail: String,
}

impl Script {
    pub fn new(mut steps: Vec<String>) -> Self {
        if steps.iter().all(|step| Call::of(step).is_none())
            && let Some(plain) = steps.iter_mut().rfind(|step| step.starts_with("node ") && step.contains("test"))
        {
            *plain = plain.replacen("node ", "node --test ", 1);
        }
        let mut script = Self::default();
        for step in steps {
            match Call::of(&step) {
                Some(call) => script.calls.push(Call { before: std::mem::take(&mut script.rest), ..call }),
                None => script.rest.push(step),
            }
        }
        // This is how a package says that it has no tests.
        if script.rest.iter().all(|step| matches!(step.split(' ').next(), Some("echo" | "exit" | "true" | ":"))) {
            script.rest.clear();
        }
        script
    }

    pub fn is_empty(&self) -> bool {
        self.calls.is_empty() && self.rest.is_empty()
    }

    pub fn runners(&self) -> impl Iterator<Item = Runner> {
        self.calls.iter().map(|call| call.runner)
    }

    /// The command, and the files that it writes. Their names begin with `stem`, and `id` stands for the `rest`.
    pub fn command(&self, stem: &str, id: &str) -> (String, Vec<String>) {
        let file = |number: usize, ending: &str| format!(r#""$METACORE_REPORT/{stem}-{number}{ending}""#);
        let (mut commands, mut files) = (Vec::new(), Vec::new());
        for (call, number) in self.calls.iter().zip(1..) {
            let file = match call.runner {
                Runner::Jest => file(number, &format!(".{JEST_FILE}")),
                runner => file(number, reports::ending(runner.format())),
            };
            let run = format!("{} {} {}", call.head, call.runner.flags(&file), call.tail);
            let steps: Vec<&str> = call.before.iter().map(String::as_str).chain([run.trim_end()]).collect();
            commands.push(format!("{} || status=$?", steps.join(" && ")));
            files.push(file);
        }
        if !self.rest.is_empty() {
            let (file, id, rest) = (file(files.len() + 1, STATUS_ENDING), quoted(id), self.rest.join(" && "));
            commands.push(format!(r#"{{ echo {id}; ( {rest} ); printf "\n%s\n" $?; }} >{file} 2>&1"#));
            files.push(file);
        }
        (format!("status=0; {}; exit $status", commands.join("; ")), files)
    }
}

impl Call {
    fn of(command: &str) -> Option<Self> {
        const REPORTER_FLAGS: [&str; 4] = ["--test-reporter", "--test-reporter-destination", "--reporter", "-R"];
        // What follows a pipe only prettifies the output, and would hide the runner's status.
        let all: Vec<&str> = command.split(' ').take_while(|word| *word != "|").collect();
        let runner_at = |(at, word): (usize, &&str)| match word.rsplit('/').next()? {
            "--test" if all[..at].iter().any(|word| word.ends_with("node") || *word == "tsx") => {
                Some((at, Runner::Node))
            }
            "vitest" => Some((at + usize::from(all.get(at + 1) == Some(&"run")), Runner::Vitest)),
            "jest" | "jest.js" => Some((at, Runner::Jest)),
            "test" if at > 0 && all[at - 1] == "react-scripts" => Some((at, Runner::Jest)),
            "mocha" | "_mocha" => Some((at, Runner::Mocha)),
            "tape" => Some((at, Runner::Tape)),
            "tap" if *word == "tap" && all.get(at + 1) != Some(&"report") => Some((at, Runner::Tap)),
            _ => None,
        };
        let (at, runner) = all.iter().enumerate().find_map(runner_at)?;
        // The script's own reporter would take the place of ours, and watching would never end.
        let mut skip_value = false;
        let mut is_kept = |word: &&str| {
            let is_value = std::mem::replace(&mut skip_value, REPORTER_FLAGS.contains(word));
            let flag = word.split('=').next().unwrap_or_default();
            let reports = REPORTER_FLAGS.contains(&flag) || flag.starts_with("-R");
            !is_value && !reports && !matches!(flag, "--watch" | "--watchAll" | "watch")
        };
        let mut join = |words: &[&str], all_kept: bool| {
            words.iter().copied().filter(|word| all_kept || is_kept(word)).collect::<Vec<_>>().join(" ")
        };
        let (head, tail) = (join(&all[..=at], runner != Runner::Node), join(&all[at + 1..], false));
        Some(Self { before: Vec::new(), runner, head, tail })
    }
}

/// The commands of the `test` script, with calls of other scripts spelled out.
pub fn steps(package: &Value) -> Vec<String> {
    if package["scripts"]["test"].is_string() { steps_of(package, "test", MOST_CALLS) } else { Vec::new() }
}

fn steps_of(package: &Value, script: &str, mut calls_left: usize) -> Vec<String> {
    let mut steps = Vec::new();
    if script.split([':', '-', '_']).any(|word| LINT_SCRIPTS.contains(&word)) {
        return steps;
    }
    let texts = [format!("pre{script}"), script.to_owned()].map(|name| package["scripts"][&name].as_str());
    for command in texts.into_iter().flatten().flat_map(chained) {
        let words: Vec<&str> = command.split_whitespace().filter(|word| !matches!(*word, "-s" | "--silent")).collect();
        match words[..] {
            ["npm" | "yarn" | "pnpm", "run" | "run-script", name]
            | ["npm" | "yarn" | "pnpm" | "run", name]
            | ["nyc" | "c8", "npm" | "yarn" | "pnpm", "run", name]
            | ["node", "--run", name]
                if calls_left > 0 && package["scripts"][name].is_string() =>
            {
                steps.extend(steps_of(package, name, calls_left - 1));
            }
            [] | ["nyc" | "c8", "report" | "check-coverage", ..] => {}
            [program, ..] if NO_TESTS.split(' ').any(|known| known == program) => {}
            [program, ..] => {
                // From here on, a script's name is another package's.
                if program == "cd" {
                    calls_left = 0;
                }
                steps.push(command.to_owned());
            }
        }
    }
    steps
}

/// The commands that `&&` joins, outside quotes and brackets.
fn chained(text: &str) -> Vec<&str> {
    let (mut commands, mut start, mut depth, mut quote) = (Vec::new(), 0, 0, None);
    for (at, letter) in text.char_indices().filter(|(at, _)| !text[..*at].ends_with('\\')) {
        match (letter, quote) {
            (_, Some(open)) => quote = quote.filter(|_| letter != open),
            ('\'' | '"' | '`', None) => quote = Some(letter),
            ('(' | '{', None) => depth += 1,
            (')' | '}', None) => depth -= 1,
            ('&', None) if depth == 0 && at >= start && text[at..].starts_with("&&") => {
                commands.push(&text[start..at]);
                start = at + "&&".len();
            }
            _ => {}
        }
    }
    commands.into_iter().chain([&text[start..]]).map(|command| command.trim().trim_end_matches(';')).collect()
}
