//! JUnit XML. A test's id is `CLASSNAME::NAME`.

use metacore_contracts::text::tail;
use metacore_core::judge::{Case, Kind, Report, Status};
use roxmltree::{Document, Node, ParsingOptions};

/// A traceback ends with the line that failed.
const DETAIL_BYTES: usize = 500;
/// The parser compares each attribute of a tag, and each namespace, with all the others.
const MOST_ATTRIBUTES: u32 = 256;
const MOST_NAMESPACES: u32 = 10_000;

pub fn parse(text: &str) -> Result<Report, String> {
    let limits =
        ParsingOptions { attributes_limit: MOST_ATTRIBUTES, namespaces_limit: MOST_NAMESPACES, ..Default::default() };
    let document =
        Document::parse_with_options(text, limits).map_err(|error| format!("it is not JUnit XML: {error}"))?;
    let root = document.root_element();
    if !matches!(root.tag_name().name(), "testsuites" | "testsuite" | "testrun") {
        return Err("it is XML, but not JUnit".into());
    }
    let mut report = Report::default();
    let mut claims_failures = false;
    // Only suites are entered, so what a test printed is never read as a result.
    let mut pending = vec![root];
    while let Some(node) = pending.pop() {
        match (node.tag_name().name(), node.attribute("name")) {
            ("testsuites" | "testsuite" | "testrun", _) => {
                let counted = |key| node.attribute(key).and_then(|n| n.parse::<u64>().ok()).is_some_and(|n| n > 0);
                claims_failures |= counted("failures") || counted("errors");
                pending.extend(node.children().rev());
            }
            ("testcase", Some(name)) => report.cases.push(case(node, name)),
            ("testcase", None) => report.flaw = Some("a test was cut short".into()),
            ("failure" | "error", _) => claims_failures = true,
            _ => {}
        }
    }
    if claims_failures && report.failures().next().is_none() {
        report.flaw = Some("its report counts failures that it does not name".into());
    }
    Ok(report)
}

fn case(node: Node, name: &str) -> Case {
    let class = node.attribute("classname").unwrap_or_default();
    let child = |tags: &[&str]| node.children().find(|child| tags.contains(&child.tag_name().name()));
    let (failure, skip) = (child(&["failure", "error"]), child(&["skipped"]));
    let status = match (failure, skip, node.attribute("status")) {
        (Some(_), ..) | (.., Some("failed" | "fail")) => Status::Failed,
        (_, Some(_), _) | (.., Some("notrun" | "disabled" | "skipped")) => Status::Skipped,
        _ => Status::Passed,
    };
    let reason = failure.or(skip).and_then(|node| node.attribute("message")).unwrap_or_default();
    // How pytest and Vitest, in that order, report a file that they could not load.
    let is_file = matches!(reason, "collection failure" | "collection skipped") || class == name && failure.is_some();
    let id = if class.is_empty() || class == name { name.to_owned() } else { format!("{class}::{name}") };
    let detail = failure.and_then(|failure| failure.text()).unwrap_or_default().trim();
    Case {
        kind: if is_file { Kind::File } else { Kind::Test },
        passed_unexpectedly: reason.starts_with("[XPASS(strict)]"),
        message: format!("{reason}\n{}", tail(detail, DETAIL_BYTES)),
        ..Case::new(id, own_name(name), status)
    }
}

fn own_name(name: &str) -> &str {
    let bare = name.split_once('[').map(|(bare, _)| bare).filter(|bare| !bare.contains(' ') && name.ends_with(']'));
    let name = bare.unwrap_or(name);
    let name = name.rsplit(" > ").next().unwrap_or(name);
    if name.contains(' ') { name } else { name.rsplit("::").next().unwrap_or(name) }
}
