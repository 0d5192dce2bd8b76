//! What `jest --json` writes. A test's id is `FILE::GROUP > TITLE`.

use metacore_core::judge::{Case, Kind, Report, Status};
use serde::Deserialize;

use super::{MOST_BYTES, too_large};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Results {
    test_results: Vec<File>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    name: String,
    status: String,
    #[serde(default)]
    message: String,
    assertion_results: Vec<Test>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Test {
    ancestor_titles: Vec<String>,
    title: String,
    status: String,
    failure_messages: Option<Vec<String>>,
    /// It is written as `test.failing`, so its status is the opposite of what happened.
    #[serde(default)]
    failing: bool,
}

pub fn parse(text: &str) -> Result<Report, String> {
    let results: Results = serde_json::from_str(text).map_err(|error| format!("it is not Jest's JSON: {error}"))?;
    // Each test's id repeats its file's name.
    if results.test_results.iter().map(|file| file.name.len() * file.assertion_results.len()).sum::<usize>()
        > MOST_BYTES
    {
        return Err(too_large());
    }
    let mut report = Report::default();
    for file in results.test_results {
        if file.status == "failed" && file.assertion_results.iter().all(|test| test.status != "failed") {
            let kind = if file.assertion_results.is_empty() { Kind::File } else { Kind::Group };
            report.cases.push(Case {
                kind,
                message: file.message,
                ..Case::new(&file.name, &file.name, Status::Failed)
            });
        }
        for test in file.assertion_results {
            let status = match test.status.as_str() {
                "passed" if !test.failing => Status::Passed,
                "failed" => Status::Failed,
                _ => Status::Skipped,
            };
            let titles = [test.ancestor_titles, vec![test.title.clone()]].concat().join(" > ");
            let messages = test.failure_messages.unwrap_or_default().join("\n");
            let is_ours = |line: &&str| !line.contains("node_modules/") && !line.contains("node:internal");
            let message = messages.lines().filter(is_ours).collect::<Vec<_>>().join("\n");
            let case = Case::new(format!("{}::{titles}", file.name), test.title, status);
            report.cases.push(Case { message, passed_unexpectedly: test.failing && case.failed(), ..case });
        }
    }
    Ok(report)
}
