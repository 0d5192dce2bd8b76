//! What one run of a gate's command showed.

use metacore_contracts::evidence::TestCounts;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Passed,
    Failed,
    Skipped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Test,
    /// It holds other tests, and is `Failed` only when it failed while none of them did.
    Group,
    /// A file or package that yielded no test, as when it does not import or compile.
    File,
    /// A command that gives only a status, whatever tests it ran.
    Script,
}

/// One line of a report. Several may have the same id, and each counts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Case {
    /// The same wherever the checkout is and however lines move. `known_failures` takes it.
    pub id: String,
    /// The name as the source spells it, without file, class or parameters. A move keeps it.
    pub name: String,
    pub kind: Kind,
    pub status: Status,
    /// Why it failed.
    pub message: String,
    /// It is `Failed` only because it is marked as expected to fail, and did not.
    pub passed_unexpectedly: bool,
}

impl Case {
    pub fn new(id: impl Into<String>, name: impl Into<String>, status: Status) -> Self {
        Self {
            id: id.into(),
            name: name.into(),
            kind: Kind::Test,
            status,
            message: String::new(),
            passed_unexpectedly: false,
        }
    }

    pub fn failed(&self) -> bool {
        self.status == Status::Failed
    }

    /// The part of the id that names a file, module or package, where the format has one.
    pub(super) fn place(&self) -> &str {
        self.id.split("::").next().unwrap_or_default()
    }

    /// Whether the id says that this test is written in the file at `path`.
    pub fn lives_in(&self, path: &str) -> bool {
        // Pytest writes a path with dots, and a class after it.
        let dotted = path.trim_suffix(".py").replace('/', ".");
        let rest = self.place().strip_prefix(&dotted);
        self.place() == path
            || rest.is_some_and(|rest| rest.is_empty() || path.ends_with(".py") && rest.starts_with('.'))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    pub cases: Vec<Case>,
    /// How the report contradicts itself, such as by announcing more tests than it lists.
    pub flaw: Option<String>,
}

impl Report {
    pub fn tests(&self) -> impl Iterator<Item = &Case> {
        self.cases.iter().filter(|case| case.kind == Kind::Test)
    }

    pub fn failures(&self) -> impl Iterator<Item = &Case> {
        self.cases.iter().filter(|case| case.failed())
    }

    pub fn counts(&self) -> TestCounts {
        let tally = |count: usize| u32::try_from(count).unwrap_or(u32::MAX);
        let tests = |status| tally(self.tests().filter(|case| case.status == status).count());
        TestCounts {
            passed: tests(Status::Passed),
            failed: tally(self.failures().count()),
            skipped: tests(Status::Skipped),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    TimedOut,
    /// The command never started, because set-up failed on this tree.
    SetupFailed,
}

/// Follows "the command".
impl std::fmt::Display for Ending {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Exited(status) => write!(f, "exited with status {status}"),
            Self::Signalled(signal) => write!(f, "was ended by signal {signal}"),
            Self::TimedOut => f.write_str("did not end"),
            Self::SetupFailed => f.write_str("was not started, because set-up failed"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    pub ending: Ending,
    /// The report, or why there is none.
    pub report: Result<Report, String>,
    /// The end of what the command printed.
    pub output: String,
    /// Set when the sandbox is the likely cause of a failure.
    pub blame: Option<String>,
    /// The source files of the commit that the run changed.
    pub rewrote: Vec<String>,
}

impl Run {
    /// The report of a run that came to its end.
    pub fn finished_report(&self) -> Option<&Report> {
        self.report.as_ref().ok().filter(|_| !matches!(self.ending, Ending::TimedOut | Ending::SetupFailed))
    }

    pub fn is_green(&self) -> bool {
        let red = |report: &Report| report.flaw.is_some() || report.failures().next().is_some();
        self.ending == Ending::Exited(0) && !self.report.as_ref().is_ok_and(red)
    }

    /// The shell could not find or start a program.
    pub fn lacked_a_program(&self) -> bool {
        matches!(self.ending, Ending::Exited(126 | 127))
    }

    /// `what` happened, followed by what the command said about it.
    pub fn explain(&self, what: &str) -> String {
        let parts = [what, self.blame.as_deref().unwrap_or_default(), self.output.trim()];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
    }
}
