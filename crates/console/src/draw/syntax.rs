//! Colouring one line of code. A hunk starts anywhere in a file, so each line is read by itself.

use std::ops::Range;

/// The words that are reserved in several languages, in order.
const KEYWORDS: &str = "False None True and as assert async await break case catch class const continue def default \
    defer del do done elif else end enum esac except export extends false fi final finally fn for from func function \
    if impl import in interface is lambda let loop match mod mut new nil not null or package pass private pub public \
    raise return self static struct switch then this throw trait true try type use var void where while with yield";

#[derive(Clone, Copy)]
pub struct Syntax {
    comment: &'static str,
    quotes: &'static str,
}

impl Syntax {
    /// None for prose and whatever is unknown.
    pub fn of(path: &str) -> Option<Self> {
        let (comment, quotes) = match path.rsplit(['.', '/']).next()? {
            // An apostrophe there is as often a lifetime.
            "rs" => ("//", "\""),
            "c" | "h" | "cc" | "cpp" | "hpp" | "cs" | "java" | "kt" | "scala" | "swift" | "dart" | "php" | "zig"
            | "go" | "js" | "jsx" | "mjs" | "cjs" | "ts" | "tsx" | "json" | "proto" => ("//", "\"'`"),
            "py" | "rb" | "sh" | "bash" | "pl" | "ex" | "exs" | "r" | "toml" | "yaml" | "yml" | "tf" | "Makefile"
            | "Dockerfile" => ("#", "\"'"),
            "sql" | "lua" | "hs" => ("--", "\"'"),
            _ => return None,
        };
        Some(Self { comment, quotes })
    }

    /// The comments, strings, numbers and keywords of `line`, in order, each with its class in the style sheet.
    pub fn tokens(self, line: &str) -> Vec<(Range<usize>, &'static str)> {
        let (mut tokens, mut at) = (Vec::new(), 0);
        let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
        while let Some(first) = line[at..].chars().next() {
            let rest = &line[at..];
            // In `$#` and `http://` no comment begins.
            let follows_a_gap = line[..at].chars().next_back().is_none_or(char::is_whitespace);
            let (length, class) = if follows_a_gap && rest.starts_with(self.comment) {
                (rest.len(), Some("c"))
            } else if self.quotes.contains(first) {
                (string_length(rest, first), Some("s"))
            } else if is_word(first) {
                let word = &rest[..rest.find(|letter| !is_word(letter)).unwrap_or(rest.len())];
                (word.len(), if first.is_ascii_digit() { Some("n") } else { is_keyword(word).then_some("k") })
            } else {
                (first.len_utf8(), None)
            };
            tokens.extend(class.map(|class| (at..at + length, class)));
            at += length;
        }
        tokens
    }
}

fn is_keyword(word: &str) -> bool {
    static SORTED: std::sync::LazyLock<Vec<&str>> = std::sync::LazyLock::new(|| KEYWORDS.split(' ').collect());
    SORTED.binary_search(&word).is_ok()
}

/// Up to the closing quote, or else the end of the line.
fn string_length(text: &str, quote: char) -> usize {
    let mut letters = text.char_indices().skip(1);
    while let Some((at, letter)) = letters.next() {
        match letter {
            '\\' => _ = letters.next(),
            _ if letter == quote => return at + 1,
            _ => {}
        }
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn coloured<'a>(path: &str, line: &'a str) -> Vec<(&'a str, &'static str)> {
        Syntax::of(path).unwrap().tokens(line).into_iter().map(|(range, class)| (&line[range], class)).collect()
    }

    #[test]
    fn a_comment_mark_in_a_string_and_a_keyword_in_a_name_are_no_tokens() {
        assert_eq!(
            coloured("a.py", r#"return iffy("\" # é", 12) # why"#),
            [("return", "k"), (r#""\" # é""#, "s"), ("12", "n"), ("# why", "c")]
        );
        assert_eq!(coloured("a.rs", "fn f<'a>(x: &'a str)"), [("fn", "k")]);
    }

    #[test]
    fn every_keyword_is_found() {
        assert!(KEYWORDS.split(' ').all(is_keyword));
    }
}
