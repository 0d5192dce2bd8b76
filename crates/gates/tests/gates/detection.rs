//! What detection makes of common layouts.

use metacore_contracts::rules::{ReportFormat, Rules};
use metacore_gates::detect;

use crate::project::Project;

fn package(scripts: &str) -> String {
    format!(r#"echo '{{"scripts": {{{scripts}}}}}' >package.json"#)
}

#[test]
fn each_layout_gets_its_runner_and_commands() {
    let python = |files: &str| format!("touch test_a.py; {files}");
    let pyproject = |text: &str| python(&format!("printf '{text}' >pyproject.toml"));
    let layouts = [
        ("echo '[workspace]' >Cargo.toml".into(), "cargo", "cargo test --workspace --no-fail-fast"),
        ("touch go.mod".into(), "go", "go test -json -count=1 ./..."),
        (python("touch requirements-dev.txt"), "pytest", "-r requirements-dev.txt"),
        (python("mkdir src; touch src/a.py"), "pytest", "src.pth"),
        (
            pyproject(r"[build-system]\n[project.optional-dependencies]\ndev = []\ntests = []"),
            "pytest",
            "-e '.[tests]'",
        ),
        (pyproject(r#"[dependency-groups]\ntest = [{include-group = "x"}]\nx = []"#), "pytest", r#"-groups"]["x"]"#),
        (pyproject(r"[dependency-groups]\ntest = []") + "; touch uv.lock", "pytest with uv", "--group test"),
        (python("touch poetry.lock"), "pytest with Poetry", "poetry install"),
        (
            package(r#""test": "xo && npm run unit", "preunit": "tsc", "unit": "jest --watch a""#),
            "jest",
            "\" && tsc && jest --ci",
        ),
        (package(r#""test": "vitest run""#) + "; touch package-lock.json", "vitest", "npm ci"),
        (package(r#""test": "node --test --test-reporter spec t/""#), "node:test", "node.tap\" t/"),
        (
            format!(
                r#"mkdir -p p/a; (cd p/a; {}); echo '{{"workspaces": ["p/*"]}}' >package.json"#,
                package(r#""test": "jest""#)
            ),
            "jest",
            "cd p/a",
        ),
        (
            format!(
                r#"mkdir -p p/a p/b; (cd p/a; {}); (cd p/b; {}); {}; echo 'packages: [p/*, "!p/a"]' >pnpm-workspace.yaml"#,
                package(r#""test": "jest""#),
                package(r#""test": "mocha""#),
                package(r#""test": "pnpm -r test""#)
            ),
            "mocha",
            "cd p/b",
        ),
        (package(r#""test": "nyc npm run unit && tsd", "unit": "tape t/*.js""#), "tape", "tape.tap\" t/*.js"),
        (package(r#""test": "tape a.js | tap-spec""#), "tape", "tape.tap\" a.js"),
    ];
    let mut project = Project::new("true", "");
    for (files, runner, command) in layouts {
        project.advance(&format!("git rm -rq --ignore-unmatch .; {files}"));
        assert_eq!(project.detect(), runner, "{files}");
        let commands =
            format!("{}\n{}", project.rules.setup.clone().unwrap_or_default(), project.rules.tests().unwrap().run);
        assert!(commands.contains(command) && !commands.contains("tap-spec"), "{files}\n{commands}");
        assert_eq!(project.rules.setup_portable, project.rules.setup.is_some());
    }
}

#[test]
fn a_runner_that_gives_no_report_is_not_guessed() {
    let project = Project::new(&package(r#""test": "./check-it""#), "");
    assert_eq!(detect(&project.store, project.base).unwrap(), None);
}

#[test]
fn detection_fills_only_what_the_rules_leave_unset() {
    let project = Project::new("touch go.mod", "");
    let mut rules =
        Rules::read(Some("setup = 'make'\n[gates.tests]\nknown_failures = ['a']"), &Default::default()).unwrap();
    detect(&project.store, project.base).unwrap().unwrap().fill(&mut rules);
    let tests = rules.tests().unwrap();
    assert_eq!(
        (rules.setup.as_deref(), tests.report, tests.known_failures.len()),
        (Some("make"), ReportFormat::GoJson, 1)
    );
}
