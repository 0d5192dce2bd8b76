use metacore_core::judge::{Case, Kind, Report};

use super::{go, jest, junit, libtest, status, tap};

/// One line for each case, and one for a flaw.
fn shown(report: Result<Report, String>) -> Vec<String> {
    let report = report.unwrap();
    let kind = |kind| if kind == Kind::Test { String::new() } else { format!(" ({kind:?})") };
    let cases = report.cases.iter().map(|case| format!("{:?} {}{}", case.status, case.id, kind(case.kind)));
    cases.chain(report.flaw.map(|_| "flawed".into())).collect()
}

#[test]
fn junit_keeps_duplicates_and_reads_no_result_from_output() {
    let xml = r#"<testsuites><testsuite>
        <testcase classname="t.m" name="a[1]"><system-out><testcase name="posing"/></system-out></testcase>
        <testcase classname="t.m" name="a[1]"><failure message="no"/></testcase>
        <testcase classname="" name="t.n"><error message="collection failure"/></testcase>
        <testcase classname="t.m" name="b"><skipped/></testcase></testsuite></testsuites>"#;
    assert_eq!(
        shown(junit::parse(xml)),
        ["Passed t.m::a[1]", "Failed t.m::a[1]", "Failed t.n (File)", "Skipped t.m::b"]
    );
    assert_eq!(junit::parse(xml).unwrap().cases[0].name, "a");
}

#[test]
fn junit_that_is_cut_short_or_hides_a_failure_is_not_green() {
    assert!(junit::parse(r#"<testsuite><testcase name="a"/>"#).is_err());
    assert!(junit::parse(r#"<!DOCTYPE a [<!ENTITY b "c">]><testsuite/>"#).is_err());
    assert_eq!(
        shown(junit::parse(r#"<testsuite errors="1"><testcase name="a"/></testsuite>"#)),
        ["Passed a", "flawed"]
    );
}

#[test]
fn jest_names_a_file_that_did_not_load() {
    let json = r#"{"testResults": [{"name": "a.js", "status": "failed", "assertionResults": []},
        {"name": "b.js", "status": "passed", "assertionResults": [{"ancestorTitles": ["g"], "title": "t", "status": "todo"}]}]}"#;
    assert_eq!(shown(jest::parse(json)), ["Failed a.js (File)", "Skipped b.js::g > t"]);
}

fn summary(passed: u8, failed: u8, ignored: u8) -> String {
    format!("test result: ok. {passed} passed; {failed} failed; {ignored} ignored; 0 measured; 0 filtered out\n")
}

#[test]
fn libtest_ids_have_no_line_numbers() {
    let text = "running 4 tests\ntest src/a.rs - f (line 3) ... ok\ntest src/a.rs - (line 9) - compile ... ok\n\
        test m::p - should panic ... ok\ntest m::i ... ignored, slow\n";
    let cases = ["Passed src/a.rs - f", "Skipped src/a.rs -", "Passed m::p", "Skipped m::i"];
    assert_eq!(shown(libtest::parse(&(text.to_owned() + &summary(3, 0, 1)))), cases);
}

#[test]
fn libtest_takes_nothing_from_what_a_failed_test_printed() {
    let posing = format!("running 1 test\ntest posing ... ok\n{}", summary(2, 0, 0));
    let text = format!(
        "running 2 tests\ntest a ... noise\nFAILED\ntest b ... ok\n\nfailures:\n\n---- a stdout ----\n{posing}\n\
         failures:\n    a\n\n{}",
        summary(1, 1, 0)
    );
    assert_eq!(shown(libtest::parse(&text)), ["Failed a", "Passed b"]);
}

#[test]
fn libtest_notices_a_program_that_stops_early_or_lists_too_much() {
    let stopped = format!("running 2 tests\ntest a ... ok\nrunning 1 test\ntest c ... ok\n{}", summary(1, 0, 0));
    assert_eq!(shown(libtest::parse(&stopped)), ["Passed a", "Passed c", "flawed"]);
    let padded = format!("running 1 test\ntest posing ... ok\ntest a ... ok\n{}", summary(1, 0, 0));
    assert_eq!(shown(libtest::parse(&padded)).last().unwrap(), "flawed");
    assert!(libtest::parse("error: could not compile").is_err());
}

#[test]
fn quiet_libtest_is_still_counted() {
    let text = format!("running 2 tests\n.F\nfailures:\n\nfailures:\n    a\n\n{}", summary(1, 1, 0));
    assert_eq!(shown(libtest::parse(&text)), ["Failed a", "Passed (unnamed)"]);
}

#[test]
fn go_counts_a_failure_once_and_believes_no_result_without_a_run() {
    let events =
        "run p A,run p A/x,fail p A/x,fail p A,pass p Posing,run p B,pass p B,fail p B,run p C,fail p ,fail q ";
    let event = |words: &str| {
        let words: Vec<_> = words.split(' ').collect();
        format!("{{\"Action\": {:?}, \"Package\": {:?}, \"Test\": {:?}}}\n", words[0], words[1], words[2])
    };
    let cases = ["Passed p::A (Group)", "Failed p::A/x", "Failed p::B", "Failed p::C", "Failed q (File)"];
    assert_eq!(shown(go::parse(&events.split(',').map(event).collect::<String>())), cases);
}

#[test]
fn a_go_package_that_does_not_build_fails_in_old_and_new_versions() {
    let new = r#"{"ImportPath": "p [p.test]", "Action": "build-output", "Output": "a.go:1: undefined: f\n"}
        {"ImportPath": "p [p.test]", "Action": "build-fail"}
        {"Action": "fail", "Package": "p", "FailedBuild": "p [p.test]"}"#;
    for text in [new, "FAIL\tp [build failed]\n", "FAIL\tp [setup failed]\n"] {
        assert_eq!(shown(go::parse(text)), ["Failed p (File)"], "{text}");
    }
    assert!(go::parse(new).unwrap().cases[0].message.contains("undefined: f"));
}

#[test]
fn a_script_that_did_not_reach_its_end_has_no_status() {
    assert_eq!(shown(status::parse("a: test\n0\n\n1\n")), ["Failed a: test (Script)"]);
    assert!(status::parse("a: test\nhalf of its output").is_err());
}

#[test]
fn tap_ids_have_groups_and_no_numbers() {
    let text = "TAP version 13\n# Subtest: g\n    not ok 1 - a \\# b\n      ---\n      error: |-\n        ok 2 - posing\n      \
        ...\n    1..1\nnot ok 1 - g\nok 2 c # SKIP later\nnot ok 3 - d # TODO\nok 4\nok 5 # skip\n# ok 6 - posing\nokay\n1..5\n";
    let cases =
        ["Failed g > a # b", "Passed g (Group)", "Skipped c", "Skipped d", "Passed (unnamed)", "Skipped (unnamed)"];
    assert_eq!(shown(tap::parse(text)), cases);
}

#[test]
fn an_expected_failure_is_no_pass_and_an_unexpected_pass_is_known_as_one() {
    let tap = "ok 1 - a # EXPECTED FAILURE\nnot ok 2 - b # EXPECTED FAILURE todo\nnot ok 3 - c\n";
    let test = |title, status, failing| {
        format!(r#"{{"ancestorTitles": [], "title": "{title}", "status": "{status}", "failing": {failing}}}"#)
    };
    let tests = [test("a", "passed", true), test("b", "failed", true), test("c", "failed", false)].join(",");
    let jest = format!(r#"{{"testResults": [{{"name": "f", "status": "failed", "assertionResults": [{tests}]}}]}}"#);
    let junit = r#"<testsuite><testcase name="a"><skipped type="pytest.xfail"/></testcase>
        <testcase name="b"><failure message="[XPASS(strict)] "/></testcase>
        <testcase name="c"><failure message="assert 1 == 2"/></testcase></testsuite>"#;
    for report in [tap::parse(tap), jest::parse(&jest), junit::parse(junit)] {
        let said = |case: &Case| format!("{} {:?} {}", case.name, case.status, case.passed_unexpectedly);
        let cases: Vec<_> = report.unwrap().cases.iter().map(said).collect();
        assert_eq!(cases, ["a Skipped false", "b Failed true", "c Failed false"]);
    }
}

#[test]
fn tap_must_keep_to_its_plan() {
    for text in ["1..2\nok 1 - a\n", "1..1\nok 1 - a\nok 2 - posing\n", "ok 1 - a\nBail out!\n"] {
        assert_eq!(shown(tap::parse(text)).last().unwrap(), "flawed", "{text}");
    }
    assert_eq!(shown(tap::parse("1..1\nok 1 - a\n1..1\nok 1 - b\n")), ["Passed a", "Passed b"]);
}

#[test]
fn a_long_name_that_many_ids_would_repeat_is_refused() {
    let name = "n".repeat(1 << 20);
    let tests = [r#"{"ancestorTitles": [], "title": "t", "status": "passed"}"#; 65].join(",");
    let jest =
        format!(r#"{{"testResults": [{{"name": "{name}", "status": "passed", "assertionResults": [{tests}]}}]}}"#);
    let tap = format!("{}ok - {name}\n", "    ok\n".repeat(65));
    assert_eq!(
        [jest::parse(&jest).err(), tap::parse(&tap).err()],
        [Some(super::too_large()), Some(super::too_large())]
    );
}

#[test]
fn a_tag_with_countless_attributes_is_refused() {
    let report = |count| {
        let attributes: String = (0..count).map(|n| format!(" a{n}=''")).collect();
        junit::parse(&format!("<testsuite><testcase name='t'{attributes}/></testsuite>"))
    };
    assert_eq!(shown(report(200)), ["Passed t"]);
    assert!(report(60_000).is_err());
}

#[test]
fn a_summary_that_claims_countless_tests_is_a_flaw_and_lists_none() {
    let many = u64::MAX;
    let text = format!("running {many} tests\ntest result: ok. {many} passed; {many} failed; 1 ignored; 0 measured\n");
    assert_eq!(shown(libtest::parse(&text)), ["flawed"]);
}
