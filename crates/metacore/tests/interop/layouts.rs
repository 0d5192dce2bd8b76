//! Repositories with several suites and no configuration. A change that breaks any one of them does not merge.

use crate::support::{Hub, assert_merged, text};

/// Each function makes a suite in the folder `$1`, which passes while the file `$1/sum` holds 5.
const PRELUDE: &str = r#"set -e
    put() { file=$1; shift; mkdir -p "$(dirname "$file")"; printf '%s\n' "$@" >"$file"; }
    crate() {
        put "$1/sum" 5
        put "$1/Cargo.toml" '[package]' "name = \"$2\"" 'edition = "2021"' "$3"
        put "$1/src/lib.rs" '#[test]' 'fn sums() { assert_eq!(include_str!("../sum"), "5\n"); }'
    }
    module() {
        put "$1/sum" 5
        put "$1/go.mod" "module example.com/$2" 'go 1.21'
        put "$1/sum_test.go" 'package sum' 'import ("os"; "testing")' \
            'func TestSum(t *testing.T) { if b, _ := os.ReadFile("sum"); string(b) != "5\n" { t.Fail() } }'
    }
    python() {
        put "$1/sum" 5
        put "$1/pytest.ini" '[pytest]' 'testpaths = tests'
        put "$1/tests/test_sum.py" 'def test_sum():' '    assert open("sum").read() == "5\n"'
    }
    package() {
        put "$1/sum" 5
        put "$1/package.json" "{\"name\": \"$2\", \"scripts\": {\"test\": \"$3\"}, \"devDependencies\": {$4}}"
    }
    SUM="require('fs').readFileSync('sum', 'utf8').trim()"
"#;

/// An agent breaks each of the `sums` in turn, and then makes a harmless change.
fn every_suite_counts(layout: &str, sums: &[&str]) {
    let hub = Hub::with_registries();
    let worker = hub.worker("script", ". \"$OUT/agent.sh\"");
    hub.configure(&format!("{worker}[repos.calc]\nsource = {:?}\npolicy.max_rework = 0\n", text(&hub.repo)));
    hub.shell(&format!("{PRELUDE}{layout}\ngit add --all; git commit --quiet --message base"));
    let attempt = |change: &str| {
        std::fs::write(hub.out.join("agent.sh"), change).unwrap();
        hub.run(change, &["**"], &["--worker", "script"])
    };

    for sum in sums {
        let task = attempt(&format!("echo 6 >'{sum}'"));
        let gate = task["gates"].as_array().unwrap().iter().find(|gate| gate["name"] == "tests");
        let failed = gate.and_then(|gate| gate["tests"]["failed"].as_u64());
        assert_eq!((task["state"].as_str(), failed), (Some("HUMAN_REQUIRED"), Some(1)), "{sum}: {task:#}");
    }
    assert_merged(&attempt("echo hello >notes.txt"));
    assert_eq!(hub.git(&["diff", "--name-only", "main~", "main"]), "notes.txt");
}

#[test]
#[ignore = "needs the runners, and their package registries"]
fn four_languages_in_one_repository() {
    let layout = r#"crate . calc '[workspace]'; module server server; python tools
        package 'web app' web 'node --test'
        put 'web app/sum.test.js' "require('node:test')('sums', () => require('assert').equal($SUM, '5'))""#;
    every_suite_counts(layout, &["sum", "server/sum", "tools/sum", "web app/sum"]);
}

#[test]
#[ignore = "needs Cargo"]
fn crates_that_are_no_default_member_or_no_member_at_all() {
    let layout = r#"crate a a; crate b b; crate c c '[workspace]'
        put Cargo.toml '[workspace]' 'members = ["a", "b"]' 'default-members = ["a"]' 'exclude = ["c"]'"#;
    every_suite_counts(layout, &["b/sum", "c/sum"]);
}

#[test]
#[ignore = "needs Go"]
fn go_modules_in_a_workspace_and_outside_it() {
    let layout = "module . a; module b b; module c c; put go.work 'go 1.21' 'use (' . ./b ')'";
    every_suite_counts(layout, &["sum", "b/sum", "c/sum"]);
}

#[test]
#[ignore = "needs Python, and its package registry"]
fn a_python_project_that_the_roots_testpaths_leave_out() {
    every_suite_counts("python .; python plugins/a", &["sum", "plugins/a/sum"]);
}

#[test]
#[ignore = "needs Node.js, and its package registry"]
fn a_workspace_with_node_tap_and_a_runner_that_is_unknown() {
    let layout = r#"put package.json '{"workspaces": ["p/*"], "scripts": {"test": "npm test --workspaces"}}'
        package p/a a 'tap --disable-coverage --allow-empty-coverage' '"tap": "21.8.0"'
        put p/a/test/sum.js "require('tap').test('sums', async (t) => t.equal($SUM, '5'))"
        package p/b b 'sh check.sh'; put p/b/check.sh 'grep 5 sum'"#;
    every_suite_counts(layout, &["p/a/sum", "p/b/sum"]);
}

#[test]
#[ignore = "needs Yarn, and its package registry"]
fn a_yarn_workspace_with_no_node_modules() {
    let layout = r#"put package.json '{"workspaces": ["p/*"], "packageManager": "yarn@4.19.0"}'
        put .yarnrc.yml "npmRegistryServer: '$(npm config get registry)'" 'enableTelemetry: false'
        package p/a a 'tape test/*.js' '"tape": "5.12.0"'
        put p/a/test/sum.js "require('tape')('sums', async (t) => t.equal($SUM, '5'))"
        package p/b b "grep '5' sum"
        YARN_GLOBAL_FOLDER=.yarn/global YARN_ENABLE_IMMUTABLE_INSTALLS=false yarn install; rm -r .yarn .pnp.*"#;
    every_suite_counts(layout, &["p/a/sum", "p/b/sum"]);
}
