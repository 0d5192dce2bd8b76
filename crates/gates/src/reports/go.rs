//! What `go test -json` prints. A test's id is `PACKAGE::TEST/SUBTEST`.

use std::collections::BTreeMap;

use metacore_core::judge::{Case, Kind, Report, Status};
use serde::Deserialize;

use super::note;

#[derive(Deserialize, Default)]
#[serde(rename_all = "PascalCase", default)]
struct Event {
    action: String,
    package: String,
    test: String,
    output: String,
    import_path: String,
    failed_build: String,
}

#[derive(Default)]
struct Progress {
    runs: usize,
    ends: Vec<Status>,
    output: String,
}

#[derive(Default)]
struct Package {
    own: Progress,
    tests: BTreeMap<String, Progress>,
}

pub fn parse(text: &str) -> Result<Report, String> {
    let (mut packages, mut builds) = (BTreeMap::<String, Package>::new(), BTreeMap::<String, String>::new());
    for event in text.lines().filter_map(|line| serde_json::from_str(line).ok().or_else(|| unbuilt(line))) {
        if event.action == "build-output" {
            note(builds.entry(event.import_path).or_default(), event.output.trim_end());
            continue;
        } else if event.package.is_empty() {
            continue;
        }
        let package = packages.entry(event.package).or_default();
        let progress =
            if event.test.is_empty() { &mut package.own } else { package.tests.entry(event.test).or_default() };
        match event.action.as_str() {
            "run" => progress.runs += 1,
            "pass" | "bench" => progress.ends.push(Status::Passed),
            "skip" => progress.ends.push(Status::Skipped),
            "fail" => {
                progress.ends.push(Status::Failed);
                progress.output += builds.get(&event.failed_build).map_or("", String::as_str);
            }
            "output" if !event.output.starts_with("=== ") => note(&mut progress.output, event.output.trim_end()),
            _ => {}
        }
    }
    if packages.is_empty() {
        return Err("it printed no `go test -json` event".into());
    }
    let mut report = Report::default();
    for (name, package) in packages {
        add(&mut report, &name, &package);
    }
    Ok(report)
}

/// In old versions of Go, a package that does not build gets a line of plain text and no event.
fn unbuilt(line: &str) -> Option<Event> {
    let (package, why) = line.strip_prefix("FAIL\t")?.split_once(' ')?;
    let failed = || Event { action: "fail".into(), package: package.into(), ..Event::default() };
    matches!(why, "[build failed]" | "[setup failed]").then(failed)
}

fn add(report: &mut Report, name: &str, package: &Package) {
    let failed = |progress: &Progress| progress.ends.contains(&Status::Failed) || progress.ends.len() < progress.runs;
    // A result that no `run` announced is a line that some test printed.
    let tests = || package.tests.iter().filter(|(_, progress)| progress.runs > 0);
    for (test, progress) in tests() {
        let below = format!("{test}/");
        let mut children = package.tests.range(below.clone()..).take_while(|(other, _)| other.starts_with(&below));
        let status = match failed(progress) {
            // A subtest's failure is reported once, under its own id.
            true if children.any(|(_, child)| child.runs > 0 && failed(child)) => Status::Passed,
            true => Status::Failed,
            false if progress.ends.contains(&Status::Skipped) => Status::Skipped,
            false => Status::Passed,
        };
        let kind = if failed(progress) && status == Status::Passed { Kind::Group } else { Kind::Test };
        let own_name = test.rsplit('/').next().unwrap_or(test);
        let case = Case::new(format!("{name}::{test}"), own_name, status);
        report.cases.push(Case { kind, message: progress.output.clone(), ..case });
    }
    if package.own.ends.is_empty() {
        report.flaw = Some(format!("the tests of {name} did not end"));
    } else if failed(&package.own) && !tests().any(|(_, progress)| failed(progress)) {
        let kind = if tests().next().is_none() { Kind::File } else { Kind::Group };
        report.cases.push(Case { kind, message: package.own.output.clone(), ..Case::new(name, name, Status::Failed) });
    }
}
