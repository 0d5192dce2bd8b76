//! Tickets: Markdown requests, with optional front matter and `required-work` checks.

use std::sync::LazyLock;

use metacore_contracts::document::Problem;
use metacore_contracts::evidence::Check;
use metacore_contracts::messages::NewTask;
use metacore_contracts::{Scope, text};
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::front_matter;
use crate::task::default_branch;

const MAX_CHECKS: usize = 1000;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Ticket {
    /// The whole text.
    pub prompt: String,
    pub files: Vec<String>,
    pub map: Option<String>,
    pub checks: Vec<Check>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Header {
    files: Option<Files>,
    map: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum Files {
    One(String),
    Many(Vec<String>),
}

impl Ticket {
    pub fn read(file: &str, text: &str) -> Result<Self, Problem> {
        let prompt = text::normalise(text);
        let header = front_matter::split(&prompt).0.map(|block| front_matter::read(file, block, &["files", "map"]));
        let Header { files, map } = header.transpose()?.unwrap_or_default();
        let files = match files {
            None => Vec::new(),
            Some(Files::One(entry)) => vec![entry],
            Some(Files::Many(entries)) => entries,
        };
        Ok(Self { checks: checks(file, &prompt)?, prompt, files, map })
    }

    /// The task that it asks for. Whatever `given` sets wins, and a prompt there is added to the ticket.
    pub fn request(self, given: NewTask) -> NewTask {
        let parts = [self.prompt, given.prompt].into_iter().filter(|part| !part.trim().is_empty());
        let prompt = parts.collect::<Vec<_>>().join("\n\n");
        NewTask {
            branch: if given.branch.is_empty() { default_branch(&prompt) } else { given.branch },
            files: if given.files.is_empty() { self.files } else { given.files },
            map: given.map.or(self.map),
            prompt,
            ..given
        }
    }
}

/// A prompt's comments and its runs of invisible tag characters: what an agent reads, and a person may not have seen.
pub fn hidden(prompt: &str) -> impl Iterator<Item = &str> {
    static HIDDEN: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)<!--.*?(?:-->|\z)|[\u{e0000}-\u{e007f}]+"));
    HIDDEN.find_iter(prompt).map(|found| found.as_str())
}

pub(crate) fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the patterns for tickets are valid")
}

static LIST_MARKER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^[\s>]*(?:[-*+–—]\s|[•◦▪‣·]|\(?(?:[0-9]+|[a-zA-Z]|[ivx]+)[.)]\s)\s*(?:\[[ xX]?\]\s*)?"));
/// Either a span of code, in which nothing counts, or the word that opens a check.
static KEYWORD: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)``.+?``|`[^`]*`|(?<word>[*_]*\bcheck[*_]*\s*:[*_]*\s*)"));
static CHECK: LazyLock<Regex> = LazyLock::new(|| {
    let quoted = |name| format!(r#"``\s?(?<{name}1>.+?)\s?``|`(?<{name}2>[^`]+)`|["“](?<{name}3>.+?)["”]"#);
    let (text, files) = (quoted("text"), quoted("files"));
    pattern(&format!(
        r#"(?i)^(?<kind>present|absent)\b:?\s*(?:{text}|(?<text4>[^`\s](?:[^`]*[^`\s])?))\s+in\s+(?:{files}|(?<files4>[^`\s]+?))(?:[\s.,;)—–-]|\band\b)*$"#
    ))
});

/// The `required-work` checks in a prompt. One that cannot be read is an error: dropping it would merge unchecked work.
pub fn checks(file: &str, prompt: &str) -> Result<Vec<Check>, Problem> {
    let mut checks = Vec::new();
    if !prompt.as_bytes().windows(5).any(|word| word.eq_ignore_ascii_case(b"check")) {
        return Ok(checks);
    }
    for paragraph in paragraphs(&text::normalise(prompt)) {
        let refuse = |message: String| {
            let hint = "write it as: check: present `TEXT` in `GLOB` (or `absent`)";
            Problem::new(file, Some(paragraph.line), message, hint)
        };
        for written in paragraph.checks() {
            let unreadable = || refuse(format!("the check `{}` cannot be read", text::clip(written, 120)));
            let found = CHECK.captures(written).ok_or_else(unreadable)?;
            let part = |name| (1..=4).find_map(|n| found.name(&format!("{name}{n}"))).map_or("", |part| part.as_str());
            let present = found["kind"].eq_ignore_ascii_case("present");
            let check = Check { present, text: part("text").to_owned(), files: part("files").trim().to_owned() };
            Scope::new(&[&check.files]).map_err(|bad| refuse(bad.to_string()))?;
            checks.push(check);
            if checks.len() > MAX_CHECKS {
                return Err(Problem::new(file, None, format!("it has over {MAX_CHECKS} checks"), "split the ticket"));
            }
        }
    }
    Ok(checks)
}

/// A list item with its wrapped lines joined, or one line of other text.
struct Paragraph {
    line: usize,
    is_item: bool,
    text: String,
}

fn paragraphs(prompt: &str) -> Vec<Paragraph> {
    let (mut found, mut fenced, mut in_item) = (Vec::<Paragraph>::new(), false, false);
    for (line, written) in (1..).zip(prompt.lines()) {
        let trimmed = written.trim();
        let marker = LIST_MARKER.find(written);
        if (trimmed.starts_with("```") && trimmed.matches("```").count() == 1) || trimmed.starts_with("~~~") {
            (fenced, in_item) = (!fenced, false);
        } else if fenced || trimmed.is_empty() {
            in_item = false;
        } else if let Some(item) =
            found.last_mut().filter(|_| in_item && marker.is_none() && trimmed != written.trim_end())
        {
            item.text.push(' ');
            item.text.push_str(trimmed);
        } else {
            in_item = marker.is_some();
            let text = written[marker.map_or(0, |marker| marker.end())..].trim().to_owned();
            found.push(Paragraph { line, is_item: in_item, text });
        }
    }
    found
}

impl Paragraph {
    /// The text after each `check:` that is meant as one. "Double check: the logs" is prose.
    fn checks(&self) -> impl Iterator<Item = &str> {
        let is_meant = |word: &regex::Match<'_>| {
            let (before, after) = (self.text[..word.start()].trim_end(), &self.text[word.end()..]);
            let names_a_kind = ["present", "absent"]
                .iter()
                .any(|kind| after.get(..kind.len()).is_some_and(|start| start.eq_ignore_ascii_case(kind)));
            let after_a_dash = before.ends_with(['—', '–']) || before.ends_with(" -") || before.ends_with("--");
            names_a_kind || (self.is_item && (before.is_empty() || after_a_dash))
        };
        let words = KEYWORD.captures_iter(&self.text).filter_map(|found| found.name("word"));
        let words: Vec<_> = words.filter(is_meant).collect();
        (0..words.len()).map(move |n| {
            let end = words.get(n + 1).map_or(self.text.len(), |next| next.start());
            self.text[words[n].end()..end].trim()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_reads_the_same_however_it_is_typed() {
        let expected = [Check { present: true, text: "a + b".into(), files: "lib/**/name.rb".into() }];
        for item in [
            "- Add it — check: present `a + b` in `lib/**/name.rb`",
            "* Add it - check: present `a + b` in `lib/**/name.rb`.",
            "12) Add it -- CHECK: Present a + b IN lib/**/name.rb",
            "+ [ ] Add it – **Check:** present “a + b” in \"lib/**/name.rb\"",
            "• Add it (check: present `a + b` in lib/**/name.rb)",
            "\u{feff}\r\n\r\na. Add it — check: present `a + b`\r\n   in `lib/**/name.rb`\r\n\r\n",
            "check: present ``a + b`` in `lib/**/name.rb`",
        ] {
            assert_eq!(Ticket::read("t.md", item).unwrap().checks, expected, "{item}");
        }
    }

    #[test]
    fn an_item_may_hold_several_checks_and_their_text_may_say_in() {
        let found = checks("t.md", "- check: absent `x in y` in `a.py` and check: present for x in y in b.py").unwrap();
        let shown: Vec<_> = found.iter().map(ToString::to_string).collect();
        assert_eq!(shown, ["absent `x in y` in `a.py`", "present `for x in y` in `b.py`"]);
    }

    #[test]
    fn a_check_that_cannot_be_read_is_refused_with_its_line() {
        for item in ["- x — check: presnt `a` in `b`", "- x — check: present `a`", "1. check: present `a` in `../b`"]
        {
            assert_eq!(checks("t.md", &format!("# Title\n\n{item}")).unwrap_err().line, Some(3), "{item}");
        }
    }

    #[test]
    fn prose_and_code_blocks_hold_no_checks() {
        let text = "- Double check: the logs\n- Write `check: present x in y`\n```\n- check: present `a` in `b`\n```";
        assert_eq!(checks("t.md", text).unwrap(), []);
    }

    #[test]
    fn front_matter_gives_the_scope_and_the_map() {
        let ticket =
            Ticket::read("t.md", "\u{feff}\r\n---\r\ntitle: x\r\nFiles: src/\r\nmap: tdd\r\n---\r\nDo it").unwrap();
        assert_eq!((ticket.files, ticket.map), (vec!["src/".to_owned()], Some("tdd".to_owned())));
        let typo = Ticket::read("t.md", "---\nmap: tdd\nfile: [a]\n---\nDo it").unwrap_err();
        assert_eq!(typo.to_string(), "t.md:3: unknown key `file`; did you mean `files`?");
    }
}
