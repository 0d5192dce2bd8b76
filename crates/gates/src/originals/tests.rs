use metacore_core::judge::Manifest;

use super::manifests::{Merged, merge};
use super::rust_source::Source;
use super::rust_tests::Pair;

fn pair(before: &str, after: &str) -> Pair {
    Pair { before: Source::parse(before).unwrap(), after: Source::parse(after).unwrap() }
}

fn restored(pair: &Pair, others: &[&Pair]) -> Option<String> {
    pair.with_original_tests(others).map(|text| text.split_whitespace().collect::<Vec<_>>().join(" "))
}

#[test]
fn new_code_beside_the_same_tests_needs_no_second_run() {
    let before = "/// ```\n/// f();\n/// ```\nfn f() {} #[cfg(test)] mod t { #[test] fn a() { f() } }";
    let after = "/// Ünïcode.\n/// ```\n/// f();\n/// ```\nfn f() { g() }\n#[cfg(test)]\nmod t {\n#[test] // why\nfn a() { f() } }";
    assert_eq!(restored(&pair(before, after), &[]), None);
}

#[test]
fn the_bases_tests_replace_the_changes_wherever_they_are() {
    let before = "mod m { fn f() {} #[cfg(all(test, unix))] mod t { fn old() {} } } impl S { #[cfg(test)] fn h() {} }";
    let after = "/* é */ mod m { fn g() {} #[tokio::test] async fn new() {} } impl S { }";
    let text =
        "/* é */ mod m { fn g() {} #[cfg(all(test, unix))] mod t { fn old() {} } } impl S { #[cfg(test)] fn h() {} }";
    assert_eq!(restored(&pair(before, after), &[]).unwrap(), text);
}

#[test]
fn a_test_follows_its_code_to_another_file_as_it_was_written() {
    let tests = |body| format!("#[cfg(test)] mod t {{ use super::*; #[test] fn a() {{ {body} }} }}");
    let (from, to) =
        (pair(&format!("fn f() {{}} {}", tests("f()")), ""), pair("", &format!("fn f() {{}} {}", tests(""))));
    assert_eq!(restored(&from, &[&from, &to]), None);
    assert_eq!(restored(&to, &[&from, &to]).unwrap(), format!("fn f() {{}} {}", tests("f()")));

    let from = pair(&format!("fn f() {{}} {}", tests("f()")), "fn f() {}");
    assert_eq!(restored(&from, &[&from, &to]).unwrap(), format!("fn f() {{}} {}", tests("f()")));
    assert_eq!(restored(&to, &[&from, &to]).unwrap(), "fn f() {}");
}

#[test]
fn source_that_nests_without_end_is_refused_and_not_followed() {
    for (open, close) in
        [("(", ")"), ("!", ""), ("|a, b| ", ""), ("return ", ""), ("{ a; ", "}"), ("1 + ", ""), ("#[a] &", "")]
    {
        for (depth, parses) in [(100, true), (50_000, false)] {
            let text = format!("fn f() {{ {}1{} }}", open.repeat(depth), close.repeat(depth));
            assert_eq!(Source::parse(&text).is_some(), parses, "{depth} of {open}");
        }
    }
    assert!(Source::parse(&format!("type T = {}u8{};", "[".repeat(2000), "]".repeat(2000))).is_some());
    assert!(Source::parse(&format!("const T: &[(u8, u8)] = &[{}];", "(1, 2), ".repeat(10_000))).is_some());
}

fn merged(manifest: Manifest, before: &str, after: &str) -> String {
    match merge(manifest, Some(before), Some(after)) {
        Merged::Text(text) => text,
        other => format!("{other:?}"),
    }
}

#[test]
fn a_manifest_keeps_new_dependencies_and_loses_new_runner_settings() {
    let edits = [
        (Manifest::Cargo, "", "[dependencies]\nwanted = '1'\n", "[profile.test]\nsneaky = false"),
        (
            Manifest::Cargo,
            "[dev-dependencies]\na = '1'",
            "[dependencies]\nwanted = '1'\n",
            "[dev-dependencies]\na.path = 'sneaky'",
        ),
        (
            Manifest::Pyproject,
            "",
            "[project]\ndependencies = ['wanted']\n",
            "[project.entry-points.pytest11]\nsneaky = 'x'",
        ),
        (Manifest::SetupCfg, "", "[options]\ninstall_requires = wanted\n", "[tool:pytest]\naddopts = -p sneaky"),
        (Manifest::GoMod, "", "require wanted v1\n", "replace github.com/stretchr/testify => ./sneaky\n"),
    ];
    for (manifest, before, dependency, setting) in edits {
        assert_eq!(merged(manifest, before, &format!("{dependency}{before}")), "AsChanged");
        let text = merged(manifest, before, &format!("{dependency}{setting}"));
        assert!(text.contains("wanted") && !text.contains("sneaky"), "{text}");
    }
}

#[test]
fn a_package_keeps_the_order_of_its_exports_and_its_real_runner() {
    let before = r#"{"scripts":{"test":"jest"},"devDependencies":{"jest":"30"}}"#;
    let after =
        r#"{"scripts":{"test":"true"},"devDependencies":{"a":"file:a","jest":"file:x"},"exports":{"z":1,"default":2}}"#;
    let text =
        r#"{"devDependencies":{"a":"file:a","jest":"30"},"exports":{"z":1,"default":2},"scripts":{"test":"jest"}}"#;
    assert_eq!(merged(Manifest::PackageJson, before, after), text);
    assert_eq!(merged(Manifest::PackageJson, before, "{"), "AsOnBase");
}
