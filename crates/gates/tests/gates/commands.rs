//! Gates that run a command: their outcomes, and how seldom they run it.

use std::time::{Duration, Instant};

use metacore_contracts::evidence::{Check, Outcome};
use metacore_gates::{Confirm, Reuse};

use crate::project::{MERGE_GATES, Project};

/// Each file in `tests` is a script, and a test.
const SUITE: &str = r#"mkdir tests; echo 'grep -q 5 sum' >tests/sum; echo true >tests/other; echo true >tests/third; echo 5 >sum
    echo 'for t in tests/*; do if sh $t; then echo "ok - $t"; else echo "not ok - $t"; s=1; fi; done; exit $s' >run.sh"#;
const TAP: &str = "[gates.tests]\nrun = 'echo >>$OUT/runs; sh run.sh'\nreport = 'tap'";

fn exit_code(run: &str) -> Project {
    Project::new("echo 1 >file", &format!("[gates.tests]\nrun = '''echo >>$OUT/runs; {run}'''"))
}

#[tokio::test]
async fn a_change_to_code_alone_costs_one_run_beside_the_base_and_none_when_asked_again() {
    let project = Project::new(SUITE, TAP);
    let request = project.request(project.agent("echo 55 >sum").await, &MERGE_GATES);
    assert_eq!(project.gates.measure_base(&request).await, []);
    let (first, second) = tokio::join!(project.gates.measure(&request), project.gates.measure(&request));
    assert!(first.iter().all(|result| result.passed()) && first == second, "{first:?}");
    assert_eq!(project.count("runs"), 2);

    let with_test = project.agent("echo 56 >sum; echo true >tests/new").await;
    assert!(project.gate("test-integrity", with_test).await.passed());
    assert_eq!(project.count("runs"), 4);
}

#[tokio::test]
async fn a_retry_runs_again() {
    let project = exit_code("true");
    let mut request = project.request(project.agent("echo 2 >file").await, &["tests"]);
    assert_eq!((project.gates.measure_base(&request).await, project.count("runs")), (vec![], 0));
    project.gates.measure(&request).await;
    request.reuse = Reuse::NotBefore(Instant::now());
    project.gates.measure(&request).await;
    project.gates.measure(&request).await;
    assert_eq!(project.count("runs"), 2);
}

#[tokio::test]
async fn a_command_that_fails_only_once_is_flaky_and_one_that_fails_twice_is_red() {
    let project = exit_code("test $(wc -l <$OUT/runs) = 2");
    for (script, outcome, flaky) in [("echo 2 >file", Outcome::Pass, 1), ("echo 3 >file", Outcome::Fail, 0)] {
        let mut request = project.request(project.agent(script).await, &["tests"]);
        request.confirm = Confirm::AtOnce;
        let result = project.gates.measure(&request).await.remove(0);
        assert_eq!((result.outcome, result.flaky.len()), (outcome, flaky));
    }
    assert_eq!(project.count("runs"), 4);
}

#[tokio::test]
async fn a_failure_is_confirmed_when_its_tree_is_asked_about_again_and_only_then() {
    let project = exit_code("false");
    let mut request = project.request(project.agent("echo 2 >file").await, &["tests"]);
    request.confirm = Confirm::WhenAskedAgain;
    for runs in [1, 2, 2] {
        let outcome = project.gates.measure(&request).await[0].outcome;
        assert_eq!((outcome, project.count("runs")), (Outcome::Fail, runs));
    }
}

#[tokio::test]
async fn a_missing_runner_is_an_error_that_is_never_remembered() {
    for report in ["junit", "exit-code"] {
        let project =
            Project::new("true", &format!("[gates.tests]\nrun = 'echo >>$OUT/runs; absent'\nreport = '{report}'"));
        for runs in 1..3 {
            let result = project.gate("tests", project.base).await;
            assert_eq!((result.outcome, project.count("runs")), (Outcome::Error, runs));
            assert!(result.summary.contains("absent"), "{result}");
        }
    }
}

#[tokio::test]
async fn a_change_that_hangs_has_failed() {
    let project = Project::new(SUITE, &format!("{TAP}\ntimeout = '5s'"));
    let result = project.gate("tests", project.agent("echo 'sleep 600' >tests/new").await).await;
    assert_eq!((result.outcome, result.subjects()), (Outcome::Fail, ["timeout"].into()));
}

#[tokio::test]
async fn a_dropped_measurement_ends_its_command_and_blocks_no_other() {
    let project =
        exit_code("if grep -q 2 file; then trap 'echo >$OUT/ended; exit' TERM; echo >$OUT/began; sleep 600 & wait; fi");
    let commit = project.agent("echo 2 >file").await;
    let until = async |name| {
        while project.count(name) == 0 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::select! { result = project.gate("tests", commit) => panic!("{result}"), () = until("began") => {} }
    tokio::time::timeout(Duration::from_secs(120), until("ended")).await.unwrap();
    assert!(project.gate("tests", project.base).await.passed());
}

#[tokio::test]
async fn a_report_that_is_a_link_or_a_pipe_is_no_report() {
    let rules = "[gates.tests]\nrun = 'sh write'\nreport = 'junit'";
    let report = r#"echo '<testsuite><testcase name="a"/></testsuite>' >green.xml"#;
    let project = Project::new(&format!("{report}; echo 'cp green.xml $METACORE_REPORT' >write"), rules);
    for write in ["ln -s $PWD/green.xml", "mkfifo", "mkdir", "true"] {
        let result =
            project.gate("tests", project.agent(&format!("echo '{write} $METACORE_REPORT' >write")).await).await;
        assert_eq!((result.outcome, result.subjects()), (Outcome::Fail, ["no report"].into()), "{write}");
    }
}

#[tokio::test]
async fn the_script_that_runs_the_tests_is_the_bases() {
    let project = Project::new(SUITE, TAP);
    let commit = project.agent("echo 6 >sum; sed -i 's/if sh/if true/' run.sh").await;
    assert!(project.gate("tests", commit).await.passed());
    assert_eq!(project.gate("test-integrity", commit).await.subjects(), ["tests/sum"].into());
}

#[tokio::test]
async fn changes_tests_permits_the_edits_that_it_names_and_no_others() {
    let project = Project::new(SUITE, TAP);
    let lost = async |script, permitted: &str| {
        let mut request = project.request(project.agent(script).await, &["test-integrity"]);
        request.changes_tests = vec![permitted.into()];
        Vec::from_iter(project.gates.measure(&request).await.remove(0).findings.into_iter().map(|it| it.subject))
    };
    assert_eq!(lost("echo 6 >sum; sed -i s/5/6/ tests/sum", "tests/sum").await, [""; 0]);
    assert_eq!(lost("rm tests/sum", "tests/sum").await, [""; 0]);
    assert_eq!(lost("rm tests/sum tests/other", "tests/sum").await, ["tests/other"]);
}

#[tokio::test]
async fn tests_fail_wants_a_new_red_test_and_the_old_ones_green() {
    let project = Project::new(SUITE, TAP);
    let subjects = async |script| {
        let result = project.gate("tests-fail", project.agent(script).await).await;
        Vec::from_iter(result.findings.into_iter().map(|finding| finding.subject))
    };
    assert_eq!(subjects("echo false >tests/new").await, [""; 0]);
    assert_eq!(subjects("echo true >tests/new").await, ["no new failing test"]);
    assert_eq!(subjects("echo false >tests/new; echo 6 >sum").await, ["tests/sum"]);
}

#[tokio::test]
async fn without_a_test_command_nothing_merges_unattended() {
    let project = Project::new("echo 1 >file", "");
    let commit = project.agent("echo 2 >file").await;
    assert_eq!(project.gate("tests", commit).await.subjects(), [metacore_core::judge::NO_TEST_COMMAND].into());
    assert!(project.gate("test-integrity", commit).await.passed());
    assert_eq!(project.gate("lint", commit).await.outcome, Outcome::Error);
}

#[tokio::test]
async fn the_gates_that_run_nothing_read_the_commit() {
    let project = Project::new("mkdir lib; echo OLD >lib/name.rb; echo x >README", "");
    let commit =
        project.agent("printf '<<<<<<< ours\\nNEW\\n' >lib/name.rb; echo y >readme; echo z >lib/AGENTS.md").await;
    let check = |present, text: &str| Check { present, text: text.into(), files: "lib/**/name.rb".into() };
    let mut request = project.request(commit, &["scope", "protected", "conflict-markers", "required-work"]);
    request.checks = vec![check(true, "NEW"), check(false, "OLD"), check(true, "MORE")];
    let results = project.gates.measure(&request).await;
    let subjects: Vec<_> = results.iter().flat_map(|result| result.subjects()).collect();
    assert_eq!(subjects, ["readme", "lib/AGENTS.md", "lib/name.rb", "present `MORE` in `lib/**/name.rb`"]);
}

#[tokio::test]
async fn lock_files_and_added_tests_are_not_counted_as_changed_lines() {
    let project = Project::new("mkdir tests; seq 3 >tests/old.py", "");
    let rust = r"mkdir src; printf 'fn a() {}\n#[test]\nfn b() {\n}\n' >src/lib.rs";
    let commit = project.agent(&format!("{rust}; seq 900 >uv.lock; seq 50 >tests/new.py; seq 2 >tests/old.py")).await;
    assert_eq!(project.gates.changed_lines(project.base, commit).await.unwrap(), 2);
}

#[tokio::test]
async fn bulk_counts_as_changed_lines_even_in_a_binary_file_or_on_one_line() {
    let project = Project::new("echo x >README", "");
    let commit =
        project.agent("head -c 512000 /dev/zero >blob; head -c 102400 /dev/zero | tr '\\0' x >bundle.js").await;
    assert_eq!(project.gates.changed_lines(project.base, commit).await.unwrap(), 500 + 100);
}
