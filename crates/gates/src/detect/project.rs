//! One project's commands, and the single gate that runs those of several.

use metacore_contracts::Scope;
use metacore_contracts::rules::{GateSpec, ReportFormat};

use super::{Detected, Tree, quoted};
use crate::reports;

/// Its commands run in its folder, and its paths start there.
pub struct Project {
    pub folder: String,
    /// Empty when the exit status is all that its tests give.
    pub runners: Vec<&'static str>,
    pub setup: Option<String>,
    pub setup_inputs: Vec<String>,
    pub setup_portable: bool,
    pub keep: Vec<String>,
    pub run: String,
    pub output: Output,
}

/// Where a command leaves its report.
#[derive(Clone, Copy)]
pub enum Output {
    Printed(ReportFormat),
    /// In `$METACORE_REPORT`.
    File(ReportFormat),
    /// In files below `$METACORE_REPORT`.
    Folder(ReportFormat),
}

impl Project {
    pub fn new(tree: &Tree, runners: Vec<&'static str>, run: String, output: Output) -> Self {
        let (folder, setup_inputs, keep) = (tree.folder.to_owned(), Vec::new(), Vec::new());
        Self { folder, runners, setup: None, setup_inputs, setup_portable: true, keep, run, output }
    }

    fn enter(&self) -> String {
        if self.folder.is_empty() { String::new() } else { format!("cd {} || exit; ", quoted(&self.folder)) }
    }

    /// The file exists before the runner starts, so that one which reports nothing cannot hide behind the others.
    fn run_as_part(&self, number: usize) -> String {
        let place = format!("$METACORE_REPORT/{number}-{}", label(&self.folder));
        let (enter, run) = (self.enter(), self.run.trim_end());
        let command = match self.output {
            Output::Printed(format) => format!(r#"({enter}{run}) >"{place}{}""#, reports::ending(format)),
            Output::File(format) => {
                format!(
                    r#"(METACORE_REPORT="{place}{}"; : >"$METACORE_REPORT"; {enter}{run})"#,
                    reports::ending(format)
                )
            }
            Output::Folder(_) => format!(r#"(METACORE_REPORT="{place}"; {enter}{run})"#),
        };
        format!("{command} || status=$?\n")
    }
}

/// A folder as a part of a file's name, by which a message can say whose report is missing.
pub fn label(folder: &str) -> String {
    let name = folder.rsplit('/').find(|name| !name.is_empty()).unwrap_or("root");
    name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "-")
}

/// `None` when no project gives a report.
pub fn combine(projects: &[Project]) -> Option<Detected> {
    let (Output::Printed(report) | Output::File(report) | Output::Folder(report)) =
        projects.iter().find(|project| !project.runners.is_empty())?.output;
    let (setup, run) = match projects {
        [only] if only.folder.is_empty() => (only.setup.clone(), only.run.clone()),
        _ => {
            let set_up = |project: &Project| Some(format!("({}{})\n", project.enter(), project.setup.as_ref()?));
            let setups: String = projects.iter().filter_map(set_up).collect();
            let runs: String = projects.iter().zip(1..).map(|(project, number)| project.run_as_part(number)).collect();
            let setup = (!setups.is_empty()).then(|| format!("set -e\n{setups}"));
            (setup, format!("mkdir \"$METACORE_REPORT\"; status=0\n{runs}exit $status\n"))
        }
    };
    let paths = |of: fn(&Project) -> &[String]| {
        let in_root = projects.iter().flat_map(|it| of(it).iter().map(|path| format!("{}{path}", it.folder)));
        in_root.filter(|path| Scope::new(&[path]).is_ok()).collect()
    };
    let mut runners: Vec<&str> = projects.iter().flat_map(|project| project.runners.iter().copied()).collect();
    runners.sort_unstable();
    runners.dedup();
    Some(Detected {
        runner: runners.join(", "),
        setup_portable: setup.is_some() && projects.iter().all(|project| project.setup_portable),
        setup,
        setup_inputs: paths(|project| &project.setup_inputs),
        keep: paths(|project| &project.keep),
        tests: GateSpec { run, report, ..GateSpec::default() },
    })
}
