//! Files and messages as people really send them.

use metacore_contracts::messages::{Handoff, TaskEvent};
use metacore_contracts::rules::{ReportFormat, Rules};
use metacore_contracts::schema;
use metacore_contracts::settings::Settings;
use serde_json::{Map, json};

fn rules(text: &str) -> Result<Rules, String> {
    Rules::read(Some(text), &Map::new()).map_err(|problem| problem.to_string())
}

#[test]
fn a_typo_in_a_key_shows_the_file_the_line_and_the_nearest_key() {
    let problem = rules("[gates.tests]\nrun = 'x'\n\n[policy]\nmax_rewrok = 1\n").unwrap_err();
    assert_eq!(problem, ".metacore/config.toml:5: unknown key `max_rewrok`; did you mean `max_rework`?");
}

#[test]
fn a_wrong_value_shows_its_line() {
    for (text, expected) in [
        ("[policy]\nauto_merge_threshold = 85", ":2: `policy.auto_merge_threshold` is greater than the maximum of 1"),
        ("[watchdog]\n\nstall = 'soon'", ":3: `watchdog.stall`: `soon` is not a length of time"),
        ("[gates.tests]\nreport = 'junti'", ":2: `gates.tests.report` cannot be `junti`; did you mean `junit`?"),
        ("[gates.scope]\nrun = 'true'", ":1: `scope` is a built-in gate"),
        ("[gates.lint]\nmerge = true", ":1: gate `lint` has no command"),
        ("setup = \n", ":1: not valid TOML"),
    ] {
        let problem = rules(text).unwrap_err();
        assert!(problem.contains(expected), "{problem}");
    }
}

#[test]
fn a_bom_crlf_blank_lines_and_letter_case_change_nothing() {
    let clean = rules("[gates.tests]\nrun = '''a\nb'''\nreport = 'go-json'\n").unwrap();
    assert_eq!(clean.tests().unwrap().report, ReportFormat::GoJson);
    assert_eq!(rules("\u{feff}\r\n[Gates.tests]\r\n\r\nRun = '''a\r\nb'''\r\nreport = 'Go-JSON'\r\n"), Ok(clean));
}

#[test]
fn the_operators_keys_win_one_by_one() {
    let text = "[limits]\nfree_disk = '2 GB'\nlog_size = 5\n[repos.a]\nsource = '/a'\n[repos.a.policy]\nhitl = true\n";
    let settings = Settings::read("config.toml", text).unwrap();
    let rules = Rules::read(Some("[policy]\nmax_rework = 1\nhitl = false"), &settings.repos["a"].rules).unwrap();
    assert_eq!((rules.policy.hitl, rules.policy.max_rework), (true, 1));
    assert_eq!((settings.limits.free_disk.bytes(), settings.limits.log_size.bytes()), (2_000_000_000, 5));
}

#[test]
fn a_typo_in_a_repos_overrides_is_found_too() {
    let problem = Settings::read("c.toml", "[repos.a]\nsource = '/a'\n[repos.a.policy]\nhilt = true\n").unwrap_err();
    assert_eq!(problem.to_string(), "c.toml:4: unknown key `hilt`; did you mean `hitl`?");
}

#[test]
fn a_handoff_is_yaml_json_or_nothing() {
    let expected = Handoff { decision: Some("no".into()), ..Handoff::default() };
    assert_eq!(Handoff::read("Decision: no\r\n").unwrap(), expected);
    assert_eq!(Handoff::read(r#"{"decision": "no", "summary": null}"#).unwrap(), expected);
    assert_eq!(Handoff::read("\n").unwrap(), Handoff::default());
    assert_eq!(Handoff::read("summary: x\ndecison: y").unwrap_err().line, Some(2));
    assert!(Handoff::read("just prose").is_err());
}

#[test]
fn an_event_is_checked_against_the_schema_of_its_type() {
    let verdict = json!({"type": "arbiter_verdict", "task_id": "t1", "verdict": "REWORK", "confidence": 2});
    let errors = TaskEvent::read(&verdict).unwrap_err().join("\n");
    assert!(errors.contains("rework_instructions") && errors.contains("`confidence`"), "{errors}");
    let good = json!({"type": "arbiter_verdict", "task_id": "t1", "verdict": "APPROVE", "confidence": 1});
    assert_eq!(TaskEvent::read(&good).unwrap().task_id().to_string(), "t1");
    assert!(TaskEvent::read(&json!({"type": "cancel", "task_id": "t1", "force": true})).is_err());
    assert!(TaskEvent::read(&json!({"type": "cancle", "task_id": "t1"})).unwrap_err()[0].contains("`cancel`"));
}

#[test]
fn json_with_a_repeated_key_or_endless_nesting_is_refused() {
    assert!(schema::parse(br#"{"a": [{"b": 1, "b": 2}]}"#).unwrap_err()[0].contains("`b` is given twice"));
    assert!(schema::parse("[".repeat(100_000).as_bytes()).is_err());
    assert_eq!(schema::parse(br#"{"a": [1, -1, 0.5, null, "x"]}"#), Ok(json!({"a": [1, -1, 0.5, null, "x"]})));
}

#[test]
fn a_handoff_in_json_may_hold_characters_that_yaml_forbids() {
    let summary = "\u{7f} \u{9b} \u{ffff}";
    assert_eq!(Handoff::read(&json!({"summary": summary}).to_string()).unwrap().summary.unwrap(), summary);
}
