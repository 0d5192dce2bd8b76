//! Code under test runs in the runner's process, where it could write the report or disarm the
//! assertions. No run can show that, so the plain ways of doing it are looked for in the text.

use std::sync::LazyLock;

use bstr::ByteSlice;
use metacore_contracts::RepoPath;
use metacore_contracts::evidence::Finding;
use regex::bytes::Regex;

/// For the extensions of each language, what product code has no reason to say.
const SIGNS: [(&str, &str); 4] = [
    (
        "py",
        r#"junit-?xml|\b(?:from|import)\s+_pytest\b|["']_pytest\b|\bpytest11\b|(?:conftest|sitecustomize)\.py["']|PYTEST_CURRENT_TEST|modules(?:\[|\.get\()["']pytest|TestCase\.assert\w+\s*=[^=]"#,
    ),
    (
        "js jsx mjs cjs ts tsx mts cts",
        r#"NODE_TEST_CONTEXT|JEST_WORKER_ID|--outputFile|(?:\bassert|assert(?:/strict)?["']\))(?:\.\w+)+\s*=[^=]|\bglobal(?:This)?\.(?:expect|test|it)\s*=[^=]|\bexpect\.extend\("#,
    ),
    ("rs", r"test result: ok|macro_rules!\s*(?:assert|assert_eq|assert_ne|panic)\b"),
    ("go", r#"--- PASS|"-?test\.(?:v|run|skip|list)\b|\btesting\.Testing\("#),
];

/// A finding when a file that is no test newly names the report or the runner's insides.
pub fn reaches_for_the_runner(path: &RepoPath, before: &[u8], after: &[u8]) -> Option<Finding> {
    static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        SIGNS.map(|(_, signs)| Regex::new(&format!("(?-u)METACORE_REPORT|{signs}")).expect("a valid pattern"))
    });
    let (_, extension) = path.file_name().rsplit_once_str(".")?;
    let language = SIGNS.iter().position(|(known, _)| known.split(' ').any(|known| known.as_bytes() == extension))?;
    let sign = PATTERNS[language].find_iter(after).find(|sign| !before.contains_str(sign.as_bytes()))?;
    let sign = sign.as_bytes().to_str_lossy();
    Some(Finding::new(path, format!("code under test reaches for the test runner or its report: `{}`", sign.trim())))
}
