//! A test runner's report, in each format: whatever it holds, what comes of it is short and fit to show.

#![no_main]

// The module is private to its crate, and needs nothing else of it.
#[expect(dead_code)]
#[path = "../../crates/gates/src/reports/mod.rs"]
mod reports;

use std::sync::LazyLock;

use metacore_contracts::rules::ReportFormat;
use metacore_contracts::text;
use metacore_sandbox::Redactor;

static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let checkout = FOLDER.path();
    for (format, file) in [
        (ReportFormat::Junit, Some("report.xml")),
        (ReportFormat::Junit, Some(reports::JEST_FILE)),
        (ReportFormat::Libtest, None),
        (ReportFormat::GoJson, None),
        (ReportFormat::Tap, None),
    ] {
        let path = &checkout.join(file.unwrap_or("none"));
        file.inspect(|_| std::fs::write(path, bytes).unwrap());
        let read =
            reports::read(format, &reports::Sources { path, stdout: Some(bytes), checkout }, &Redactor::default());
        file.inspect(|_| std::fs::remove_file(path).unwrap());
        let Ok(report) = read else { continue };
        for case in &report.cases {
            assert!(case.id.len() < 1100 && case.message.len() < 2100, "{case:?}");
            assert!(!case.id.contains('\n') && text::printable(&case.id) == case.id, "{case:?}");
        }
    }
});
