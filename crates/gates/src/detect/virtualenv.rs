//! The set-up of a Python project: a virtualenv that pip, uv or Poetry fills.

use metacore_contracts::Scope;
use toml::{Table, Value};

use super::{Project, Tree, is_plain, strings};
use crate::error::Result;

const TEST_REQUIREMENTS: &str = "requirements-test.txt requirements-tests.txt requirements_test.txt \
    test-requirements.txt test_requirements.txt requirements/test.txt requirements/tests.txt requirements/testing.txt \
    tests/requirements.txt test/requirements.txt";
const DEV_REQUIREMENTS: &str = "requirements-dev.txt requirements_dev.txt dev-requirements.txt requirements/dev.txt";
const INPUTS: &str = "**/pyproject.toml setup.py setup.cfg uv.lock poetry.lock **/*requirements*.txt requirements";
const NATIVE_SOURCES: [&str; 8] = [".c", ".h", ".cc", ".cpp", ".hpp", ".pyx", ".pxd", ".rs"];
const TEST_NAMES: [&str; 3] = ["test", "tests", "testing"];
const PYTHON: &str = ".venv/bin/python";

/// A virtualenv that sees the packages of the user's Python, so that what works in their shell works here. Plain
/// lines of a `.pth` file do not carry editable installs along, so the user's checkout stays out of it.
const NEW_ENVIRONMENT: &str = r#"python3 -m venv --clear --without-pip .venv
python3 -c 'import sys; print(*[p for p in sys.path if p.endswith("-packages")], sep="\n")' \
  >"$(echo .venv/lib/*/site-packages)/zz-inherited.pth"
.venv/bin/python -c 'import pip' 2>/dev/null || .venv/bin/python -m ensurepip"#;

/// `project`, with a `.venv` of its own that has pytest.
pub fn add_to(project: Project, tree: &Tree, pyproject: &Table) -> Result<Project> {
    let copied = copied_sources(tree, pyproject)?;
    let mut keep = strings(".venv **/*.egg-info");
    let (runner, steps) = if tree.has("uv.lock")? || table(pyproject, "tool.uv.workspace").is_some() {
        keep.extend((!tree.has("uv.lock")?).then(|| "uv.lock".into()));
        ("pytest with uv", uv(pyproject, !copied.is_empty()))
    } else if tree.has("poetry.lock")?
        || ["tool.poetry.dependencies", "tool.poetry.group"].iter().any(|it| table(pyproject, it).is_some())
    {
        let is_locked = tree.has("poetry.lock")?;
        keep.extend((!is_locked).then(|| "poetry.lock".into()));
        ("pytest with Poetry", poetry(pyproject, is_locked))
    } else {
        ("pytest", pip(tree, pyproject)?)
    };
    let (setup, setup_inputs) = (Some(format!("set -e\n{}\n", steps.join("\n"))), [strings(INPUTS), copied].concat());
    Ok(Project { runners: vec![runner], setup, setup_inputs, keep, ..project })
}

/// The sources that set-up compiles or installs a copy of. Without a new set-up, a change to them would go untested.
fn copied_sources(tree: &Tree, pyproject: &Table) -> Result<Vec<String>> {
    let mut sources = Vec::new();
    if tree.has("setup.py")? || pyproject.contains_key("build-system") {
        let present = NATIVE_SOURCES.iter().filter(|ending| tree.paths().any(|path| path.ends_with(*ending)));
        sources.extend(present.map(|ending| format!("**/*{ending}")));
    }
    let declared =
        ["tool.uv.sources", "tool.poetry.dependencies"].into_iter().filter_map(|path| table(pyproject, path));
    let is_editable = |source: &Value| source.get("editable").or(source.get("develop")) == Some(&Value::Boolean(true));
    let declared = declared.flat_map(Table::values).filter(|source| !is_editable(source));
    sources.extend(declared.filter_map(|source| source.get("path")?.as_str()).map(String::from));
    for file in TEST_REQUIREMENTS.split(' ').chain(DEV_REQUIREMENTS.split(' ')).chain(["requirements.txt"]) {
        let text = tree.text(file)?;
        let local = text.lines().filter(|line| line.starts_with("./"));
        sources.extend(local.filter_map(|line| line.split(['[', ' ', ';']).next()).map(String::from));
    }
    sources.retain(|source| Scope::new(&[source]).is_ok());
    Ok(sources)
}

pub fn table<'a>(root: &'a Table, path: &str) -> Option<&'a Table> {
    path.split('.').try_fold(root, |table, key| table.get(key)?.as_table())
}

/// The extras or groups under `path` that are for tests, or else the one for development.
fn for_tests(pyproject: &Table, path: &str) -> Vec<&'static str> {
    let present = |names: &[&'static str]| -> Vec<_> {
        names.iter().copied().filter(|name| table(pyproject, path).is_some_and(|it| it.contains_key(*name))).collect()
    };
    Some(present(&TEST_NAMES)).filter(|names| !names.is_empty()).unwrap_or_else(|| present(&["dev"]))
}

fn flags(flag: &str, names: &[&str]) -> String {
    names.iter().map(|name| format!(" {flag} {name}")).collect()
}

fn uv(pyproject: &Table, has_copies: bool) -> Vec<String> {
    let reinstall = if has_copies { " --reinstall" } else { "" };
    let extras = flags("--extra", &for_tests(pyproject, "project.optional-dependencies"));
    let groups = flags("--group", &for_tests(pyproject, "dependency-groups"));
    vec![
        format!("uv sync -q --all-packages{reinstall}{extras}{groups}"),
        format!("{PYTHON} -c 'import pytest' 2>/dev/null || uv pip install -q --python .venv pytest"),
    ]
}

fn poetry(pyproject: &Table, is_locked: bool) -> Vec<String> {
    let extras = [for_tests(pyproject, "project.optional-dependencies"), for_tests(pyproject, "tool.poetry.extras")];
    let groups = flags("--with", &for_tests(pyproject, "tool.poetry.group"));
    let mut steps = vec!["unset VIRTUAL_ENV CONDA_PREFIX".to_owned(), "rm -rf .venv".to_owned()];
    steps.extend((!is_locked).then(|| "rm -f poetry.lock".to_owned()));
    steps.extend([
        format!(
            "POETRY_VIRTUALENVS_CREATE=true POETRY_VIRTUALENVS_IN_PROJECT=true poetry install -n{}{groups}",
            flags("-E", &extras.concat())
        ),
        format!("{PYTHON} -c 'import pytest' 2>/dev/null || {PYTHON} -m pip install -q pytest"),
    ]);
    steps
}

fn pip(tree: &Tree, pyproject: &Table) -> Result<Vec<String>> {
    let mut steps = vec![NEW_ENVIRONMENT.to_owned()];
    if tree.has("src")? && !tree.has("src/__init__.py")? {
        steps.push(r#"echo "$PWD/src" >"$(echo .venv/lib/*/site-packages)/src.pth""#.into());
    }
    let mut files = tree.existing(TEST_REQUIREMENTS)?;
    let mut groups: Vec<String> = for_tests(pyproject, "dependency-groups").into_iter().map(String::from).collect();
    let mut extras = for_tests(pyproject, "project.optional-dependencies");
    if files.is_empty() && groups.is_empty() && extras.is_empty() {
        files = tree.existing(DEV_REQUIREMENTS)?;
    }
    if !files.is_empty() || extras.iter().any(|it| *it != "dev") {
        groups.retain(|group| group != "dev");
    } else if groups.iter().any(|group| group != "dev") {
        extras.clear();
    }
    let mut lists = Vec::new();
    let mut install = format!("{PYTHON} -m pip install -q pytest");
    if tree.has("setup.py")? || pyproject.contains_key("build-system") {
        if !pyproject.contains_key("project") {
            // Only running `setup.py` would tell which exist, and pip passes over those that do not.
            extras = TEST_NAMES.into();
        }
        install += &if extras.is_empty() { " -e .".into() } else { format!(" -e '.[{}]'", extras.join(",")) };
    } else if pyproject.contains_key("project") {
        // An application, which cannot be installed itself.
        lists.push(r#"t["project"].get("dependencies", [])"#.to_owned());
        lists.extend(extras.iter().map(|extra| format!(r#"t["project"]["optional-dependencies"]["{extra}"]"#)));
    }
    lists.extend(with_included(pyproject, groups).iter().map(|group| format!(r#"t["dependency-groups"]["{group}"]"#)));
    if !lists.is_empty() {
        steps.push(format!(
            "{PYTHON} -c 'import tomllib; t = tomllib.load(open(\"pyproject.toml\", \"rb\"))\n\
             print(*[r for r in {} if isinstance(r, str)], sep=\"\\n\")' >.venv/requirements.txt",
            lists.join(" + ")
        ));
        files.push(".venv/requirements.txt");
    }
    // A first requirements file may come with a change.
    install += " $([ ! -f requirements.txt ] || echo -r requirements.txt)";
    steps.push(install + &flags("-r", &files));
    Ok(steps)
}

/// `groups`, and the dependency groups that they include.
fn with_included(pyproject: &Table, mut groups: Vec<String>) -> Vec<String> {
    let mut next = 0;
    while let Some(group) = groups.get(next) {
        let entries = table(pyproject, "dependency-groups").and_then(|all| all.get(group)?.as_array());
        for included in entries.into_iter().flatten().filter_map(|entry| entry.get("include-group")?.as_str()) {
            if is_plain(included) && groups.iter().all(|known| known != included) {
                groups.push(included.into());
            }
        }
        next += 1;
    }
    groups
}
