//! Finds tests in source text, to tell one that was renamed from one that was replaced.
//!
//! It goes by names and indentation, so that one rule serves every language.

use std::collections::HashMap;
use std::sync::LazyLock;

use metacore_contracts::RepoPath;
use regex::Regex;

/// The words of a body that are compared. More add nothing to the evidence.
const MOST_WORDS: usize = 400;

/// A changed file that holds tests or fixtures. An absent or very large side is empty.
#[derive(Clone, Debug)]
pub struct Edit {
    pub path: RepoPath,
    pub before: String,
    pub after: String,
}

/// The words of a test, less layout, comments and words that test nothing.
pub(super) type Body<'a> = Vec<&'a str>;

pub(super) struct Definitions<'a>(HashMap<String, Vec<Body<'a>>>);

impl<'a> Definitions<'a> {
    pub fn in_texts(texts: impl IntoIterator<Item = &'a String>) -> Self {
        static HEAD: LazyLock<Regex> = LazyLock::new(|| {
            let titled = r#"\b(?:test|it|specify|Run)(?:\.\w+)*\(\s*(?:"([^"\n]*)"|'([^'\n]*)'|`([^`\n]*)`)"#;
            Regex::new(&format!(r"\b(?:def|fn|func)\s+(\w+)|{titled}")).expect("a valid pattern")
        });
        let mut bodies = HashMap::<String, Vec<Body>>::new();
        for text in texts {
            for head in HEAD.captures_iter(text) {
                let (whole, [name]) = (head.get_match(), head.extract().1);
                bodies.entry(key(name)).or_default().push(body(text, whole.start(), whole.end()));
            }
        }
        Self(bodies)
    }

    pub fn of(&self, name: &str) -> &[Body<'a>] {
        self.0.get(&key(name)).map_or(&[], Vec::as_slice)
    }
}

/// Go reports a subtest with `_` for each space.
fn key(name: &str) -> String {
    name.replace(' ', "_")
}

fn body(text: &str, start: usize, end: usize) -> Body<'_> {
    const IDLE: &str = "self t T testing function async None pass return assert ok true True expect toBe";
    let indent = |line: &str| line.len() - line.trim_start().len();
    let depth = indent(&text[text[..start].rfind('\n').map_or(0, |newline| newline + 1)..end]);
    let mut lines = text[end..].lines();
    let first = lines.next();
    let inside =
        |line: &&str| indent(line) > depth || line.trim().is_empty() || line.trim_start().starts_with([')', '{']);
    let is_code = |line: &&str| !line.trim_start().starts_with('#') && !line.trim_start().starts_with("//");
    (first.into_iter().chain(lines.take_while(inside)).filter(is_code))
        .flat_map(|line| line.split(|letter: char| !letter.is_alphanumeric() && letter != '_'))
        .filter(|word| !word.is_empty() && !IDLE.split(' ').any(|idle| idle == *word))
        .take(MOST_WORDS)
        .collect()
}

/// Whether `new` says all that `old` said, in the same order.
pub(super) fn carries_on(old: &Body, new: &Body) -> bool {
    let mut rest = new.iter();
    old.iter().all(|word| rest.any(|other| other == word))
}
