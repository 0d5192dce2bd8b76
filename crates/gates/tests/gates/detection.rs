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
            "; tsc && jest --ci",
        ),
        (package(r#""test": "vitest run""#) + "; touch package-lock.json", "vitest", "npm ci"),
        (package(r#""test": "node --test --test-reporter spec t/""#), "node:test", ".tap\" t/"),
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
            "jest, mocha",
            "cd p/b",
        ),
        (package(r#""test": "nyc npm run unit && tsd", "unit": "tape t/*.js""#), "tape", ".tap\" t/*.js"),
        (package(r#""test": "tape a.js | tap-spec""#), "tape", ".tap\" a.js"),
        (package(r#""test": "tap -Rspec t/""#), "tap", "tap --reporter=tap >"),
        (package(r#""test": "jest && npm run test:formatter", "test:formatter": "mocha""#), "jest, mocha", "xunit"),
        (package(r#""test": "jest && sh -c \"a && b\" && codecov""#), "jest", r#"( sh -c "a && b" )"#),
        (package(r#""test": "jest""#) + "; touch yarn.lock", "jest", "yarn install --frozen-lockfile"),
        (package(r#""test": "jest""#) + "; touch yarn.lock .yarnrc.yml", "jest", "yarn exec sh -c"),
    ];
    let mut project = Project::new("true", "");
    for (files, runner, command) in layouts {
        project.advance(&format!("git rm -rq --ignore-unmatch .; {files}"));
        assert_eq!(project.detect(), runner, "{files}");
        let commands =
            format!("{}\n{}", project.rules.setup.clone().unwrap_or_default(), project.rules.tests().unwrap().run);
        assert!(commands.contains(command) && !commands.contains("tap-spec"), "{files}\n{commands}");
        assert_eq!(project.rules.setup_portable, project.rules.setup.is_some() && !files.contains(".yarnrc.yml"));
    }
}

/// `put FILE LINE...` writes a file, and its folders.
const PUT: &str = r#"put() { file=$1; shift; mkdir -p "$(dirname "$file")"; printf '%s\n' "$@" >"$file"; }"#;

/// The folders in which the detected command runs a suite.
fn folders_tested(files: &str) -> Vec<String> {
    let project = Project::new(&format!("{PUT}\n{files}"), "");
    let run = detect(&project.store, project.base).unwrap().expect(files).tests.run;
    let folder = |line: &str| Some(line.split_once("cd ")?.1.split_once(" ||")?.0.trim_end_matches('/').to_owned());
    run.lines().filter_map(folder).collect()
}

#[test]
fn a_project_below_the_root_runs_by_itself_unless_one_above_runs_its_tests() {
    let crates = "for c in a b c; do put $c/Cargo.toml '[package]'; put $c/src/lib.rs '#[test]'; done";
    let modules = "for m in . a b; do put $m/go.mod; put $m/a_test.go; done";
    let pythons = "for p in . a b; do put $p/pyproject.toml; put $p/tests/test_a.py 'def test_a(): pass'; done";
    let layouts: [(String, &[&str]); 9] = [
        (format!("{crates}; put Cargo.toml '[workspace]' 'exclude = [\"./c\"]'"), &["c"]),
        (format!("{crates}; put Cargo.toml '[package]'; put b/src/lib.rs"), &["a", "c"]),
        (modules.into(), &["a", "b"]),
        (format!("{modules}; put go.work 'use (' . ./a '// ./b' ')'"), &["b"]),
        (pythons.into(), &[]),
        (format!("{pythons}; put pytest.ini '[pytest]' 'testpaths =' '  tests' '  a'"), &["b"]),
        (format!("{pythons}; put pyproject.toml '[tool.pytest]' 'testpaths = [\"*/tests\"]'"), &[]),
        (format!("{pythons}; rm -r pyproject.toml tests"), &["a", "b"]),
        (format!("{crates}; put go.mod; mkdir examples tests .old; mv a examples; mv b tests; mv c .old"), &[]),
    ];
    for (files, folders) in layouts {
        assert_eq!(folders_tested(&files), folders, "{files}");
    }
}

#[test]
fn every_package_with_tests_runs_whatever_its_runner_and_the_roots() {
    let files = r#"put package.json '{"workspaces": ["p/*"], "scripts": {"test": "mocha"}}'
        put p/a/package.json '{"scripts": {"test": "tape t.js"}}'
        put 'p/b c/package.json' '{"scripts": {"test": "ava"}}'
        put p/d/package.json '{"scripts": {"test": "echo none && exit 1"}}'
        put site/package.json '{"devDependencies": {"vitest": "3"}}'; put site/a.test.ts"#;
    assert_eq!(folders_tested(files), ["p/a", "'p/b c'", "site"]);
}

/// A workspace in which `p/a` has a known runner, which is a stand-in, and `p/b` has a script of its own.
fn workspace() -> Project {
    let files = r#"put package.json '{"workspaces": ["p/*"]}'
        put p/a/package.json '{"scripts": {"test": "sh bin/tape"}}'; put p/a/bin/tape '. ./result'
        put p/a/result 'echo ok - adds'
        put p/b/package.json '{"scripts": {"test": "sh check.sh"}}'; put p/b/check.sh 'grep 5 sum || ! echo wrong'
        put p/b/sum 5"#;
    let mut project = Project::new(&format!("{PUT}\n{files}"), "");
    project.detect();
    project.rules.setup = None;
    project
}

#[tokio::test]
async fn a_change_that_breaks_a_package_with_an_unknown_runner_fails() {
    let project = workspace();

    let harmless = project.gate("tests", project.outside("touch notes")).await;
    let broken = project.gate("tests", project.outside("echo 6 >p/b/sum")).await;
    let hidden = project.gate("test-integrity", project.outside("echo 6 >p/b/sum; echo true >p/b/check.sh")).await;

    assert_eq!(harmless.summary, "1 passed, 0 failed, 0 skipped");
    assert_eq!(Vec::from_iter(broken.subjects()), ["p/b/package.json: test"]);
    assert_eq!(broken.findings[0].message, "it exited with status 1\nwrong");
    assert_eq!(hidden.subjects(), broken.subjects());
}

#[tokio::test]
async fn a_runner_that_reports_nothing_does_not_hide_behind_the_others() {
    let project = workspace();

    let silent = project.gate("tests", project.outside("echo exit >p/a/result")).await;

    assert!(!silent.passed() && silent.summary.contains("nothing was written to 1-a-1.tap"), "{silent:#?}");
}

#[tokio::test]
async fn beside_a_suite_that_the_hub_cannot_run_there_is_no_test_command() {
    for (files, test) in [
        ("put api/pom.xml; put api/src/test/ApiTest.java", "api/src/test/ApiTest.java"),
        ("put site/requirements.txt; put site/shop/tests.py 'def test_cart(): pass'", "site/shop/tests.py"),
    ] {
        let project = Project::new(&format!("{PUT}; put go.mod; {files}"), "");

        let result = project.gate("tests", project.base).await;

        assert_eq!(detect(&project.store, project.base).unwrap(), None);
        assert!(!result.passed() && result.summary.contains(test), "{result:#?}");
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
