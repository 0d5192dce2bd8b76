//! Each Python project whose tests no project around it runs.

use std::sync::LazyLock;

use metacore_contracts::rules::ReportFormat;
use metacore_core::judge::is_test_path;
use regex::Regex;
use toml::Table;

use super::virtualenv::{self, table};
use super::{Found, Output, Project, Tree, quoted};
use crate::error::Result;
use crate::kept::subtrees;

const PROJECT_FILES: &str = "pyproject.toml setup.py setup.cfg pytest.ini tox.ini requirements.txt";
const PYTEST_FILES: &str = "pytest.ini .pytest.ini pytest.toml .pytest.toml";
/// Files that others share with pytest, and what opens its part of each.
const SHARED_FILES: [(&str, &str); 3] =
    [("pyproject.toml", "[tool.pytest"), ("tox.ini", "[pytest]"), ("setup.cfg", "[tool:pytest]")];
const SOURCES: [&str; 1] = [".py"];
const SIGNS_OF_TESTS: [&str; 1] = ["def test"];

/// A folder in which pytest is run.
struct Pytest<'a> {
    tree: Tree<'a>,
    pyproject: Table,
    /// The text of its configuration.
    settings: Option<String>,
}

pub fn find(root: &Tree, found: &mut Found) -> Result<()> {
    let mut projects: Vec<Pytest> = Vec::new();
    for tree in root.folders_with(|name| PROJECT_FILES.split(' ').any(|known| known == name)) {
        // A folder of tests may have requirements of its own, and is no project for that.
        let is_project = tree.is_own() && !is_test_path(&tree.in_root("requirements.txt").as_str().into());
        if !is_project || projects.iter().any(|outer| outer.collects(&tree)) {
            continue;
        }
        let pytest = Pytest::read(tree)?;
        let has_doctests = pytest.settings.as_ref().is_some_and(|settings| settings.contains("--doctest"));
        if has_doctests || tree.mentions(tree.tests(&SOURCES), &SIGNS_OF_TESTS)? {
            let workspace = projects.iter().filter(|outer| table(&outer.pyproject, "tool.uv.workspace").is_some());
            match pytest.project(workspace.filter_map(|outer| outer.tree.way_to(&tree)).next_back(), &[])? {
                Some(project) => found.projects.push(project),
                None => found.out_of_reach.extend(tree.tests(&SOURCES).next().map(|test| tree.in_root(test))),
            }
            projects.push(pytest);
        }
    }
    let folders: Vec<&str> = projects.iter().map(|project| project.tree.folder).collect();
    let tests = root.tests(&SOURCES).filter(|path| is_collected(path) || !path.contains('/'));
    let strays = tests.filter(|path| !folders.iter().any(|folder| path.starts_with(folder)));
    if root.mentions(strays, &SIGNS_OF_TESTS)? {
        found.projects.extend(Pytest::read(*root)?.project(None, &folders)?);
    }
    Ok(())
}

/// For a project that is laid out for pytest, though no test is to be seen in it.
pub fn guess(root: &Tree) -> Result<Option<Project>> {
    Pytest::read(*root)?.project(None, &[])
}

/// Whether pytest takes a file for a test without being told to.
fn is_collected(path: &str) -> bool {
    let stem = path.rsplit('/').next().and_then(|name| name.strip_suffix(".py"));
    stem.is_some_and(|stem| stem.starts_with("test_") || stem.ends_with("_test"))
}

impl<'a> Pytest<'a> {
    fn read(tree: Tree<'a>) -> Result<Self> {
        let mut settings = tree.existing(PYTEST_FILES)?.first().map(|file| tree.text(file)).transpose()?;
        for (file, heading) in SHARED_FILES {
            settings = settings.or(Some(tree.text(file)?).filter(|text| text.contains(heading)));
        }
        Ok(Self { tree, pyproject: tree.text("pyproject.toml")?.parse().unwrap_or_default(), settings })
    }

    /// Whether its run takes in the tests of `inner`. It does unless `testpaths` leaves one out.
    fn collects(&self, inner: &Tree) -> bool {
        static TESTPATHS: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?m)^\s*testpaths\s*[=:][ \t]*(\[[^\]]*|.*(?:\n[ \t]+.*)*)").expect("a valid pattern")
        });
        let Some(way) = self.tree.way_to(inner) else { return false };
        let Some(listed) = self.settings.as_ref().and_then(|settings| TESTPATHS.captures(settings)) else {
            return true;
        };
        let paths: Vec<&str> =
            listed[1].split([' ', '\t', '\n', ',', '"', '\'', '[']).filter(|it| !it.is_empty()).collect();
        let mut tests = inner.tests(&SOURCES).map(|test| format!("{way}/{test}"));
        paths.contains(&".")
            || subtrees(&paths).is_ok_and(|paths| tests.all(|test| paths.contains(&test.as_str().into())))
    }

    /// `in_workspace` is the way here from a uv workspace, whose virtualenv serves. `None` if it would find no test.
    fn project(&self, in_workspace: Option<&str>, ignored: &[&str]) -> Result<Option<Project>> {
        let tree = &self.tree;
        let finds_tests = self.settings.is_some() || tree.paths().any(is_collected);
        let named = if finds_tests { Vec::new() } else { tree.existing("tests.py test.py")? };
        if !finds_tests && named.is_empty() {
            return Ok(None);
        }
        let venv = "../".repeat(in_workspace.map_or(0, |way| way.split('/').count())) + ".venv";
        let mut run = format!("[ ! -d {venv} ] || . {venv}/bin/activate; python3 -m pytest -q");
        run += r#" --continue-on-collection-errors --junitxml="$METACORE_REPORT""#;
        if self.settings.is_none() {
            // Pytest would otherwise look for configuration in the folders above, even outside the checkout.
            run += " -c /dev/null --rootdir=. --confcutdir=.";
        }
        if let Some(folder) = tree.folder.strip_suffix('/') {
            run += &format!(" --junit-prefix={}", quoted(&folder.replace('/', ".")));
        }
        run.extend(ignored.iter().map(|folder| format!(" --ignore={}", quoted(folder))));
        run.extend(named.iter().map(|file| format!(" {file}")));
        let project = Project::new(tree, vec!["pytest with uv"], run, Output::File(ReportFormat::Junit));
        Ok(Some(if in_workspace.is_some() { project } else { virtualenv::add_to(project, tree, &self.pyproject)? }))
    }
}
