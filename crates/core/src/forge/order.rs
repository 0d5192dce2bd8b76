//! Commands in comments.

use metacore_contracts::text;

use crate::HoldKind;

const WORD: &str = "/metacore";
const VERBS: [&str; 4] = ["approve", "rework", "retry", "cancel"];
const MAX_WORDS_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Order {
    /// With the snapshot that is meant, if it is named.
    Approve(Option<String>),
    Rework(String),
    Retry,
    Cancel(String),
}

/// Moving such a hold on grants more of the operator's money.
pub(crate) fn needs_the_operator(hold: HoldKind) -> bool {
    hold == HoldKind::Budget
}

impl Order {
    /// The command that opens a line of `comment`, or why it cannot be read. One that is quoted, hidden or shown as code
    /// is only talked about.
    pub fn find(comment: &str) -> Option<Result<Self, String>> {
        let comment = text::normalise(comment);
        let (mut offset, mut fenced, mut hidden) = (0, false, false);
        for line in comment.split_inclusive('\n') {
            let words = line.trim_start_matches(' ');
            let is_prose = !fenced && !hidden && (line.len() - words.len() < 4 || comment[..offset].trim().is_empty());
            if is_prose
                && words
                    .split_whitespace()
                    .next()
                    .is_some_and(|first| first.eq_ignore_ascii_case(WORD) && words.starts_with('/'))
            {
                return Some(Self::read(comment[offset..].trim_start()[WORD.len()..].trim()));
            }
            fenced ^= words.starts_with("```") || words.starts_with("~~~");
            hidden = match (line.rfind("<!--"), line.rfind("-->")) {
                (None, None) => hidden,
                (opens, closes) => opens > closes,
            };
            offset += line.len();
        }
        None
    }

    fn read(text: &str) -> Result<Self, String> {
        let (verb, rest) = text.split_at(text.find(char::is_whitespace).unwrap_or(text.len()));
        let same_line = rest.lines().next().unwrap_or_default().trim();
        let words = text::clip(rest.trim(), MAX_WORDS_BYTES).into_owned();
        let is_commit = |word: &str| word.len() >= 7 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
        match verb.trim_end_matches(['.', '!', ',', ':']).to_lowercase().as_str() {
            "approve" if same_line.is_empty() => Ok(Self::Approve(None)),
            "approve" if is_commit(same_line.trim_matches('`')) => {
                Ok(Self::Approve(Some(same_line.trim_matches('`').into())))
            }
            // It may be a condition or a waiver, and approving without it would be another ruling than was meant.
            "approve" => Err(
                "only a snapshot's id may follow `approve` on its line, and only the hub's operator can waive a gate"
                    .into(),
            ),
            "rework" if words.is_empty() => Err("say what to change: /metacore rework INSTRUCTIONS".into()),
            "rework" => Ok(Self::Rework(words)),
            "retry" => Ok(Self::Retry),
            "cancel" => Ok(Self::Cancel(words)),
            other => Err(format!("`{}` is not a command; {}", text::clip(other, 40), text::suggest(other, VERBS))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_reads_the_same_however_it_is_typed() {
        for comment in [
            "/metacore approve",
            "\u{feff}\r\n\r\n     /MetaCore   APPROVE.\r\n\r\nThanks!",
            "> Waiting for a ruling\n\nLooks right.\n/metacore approve\n",
            "```\nlog\n```\n<!-- a note -->\n/metacore approve",
        ] {
            assert_eq!(Order::find(comment), Some(Ok(Order::Approve(None))), "{comment}");
        }
        let rework = Order::find("/metacore rework: use a table\r\n\r\nand test it");
        assert_eq!(rework, Some(Ok(Order::Rework("use a table\n\nand test it".into()))));
    }

    #[test]
    fn a_command_that_is_only_talked_about_is_none() {
        for comment in [
            "Shall I say /metacore approve?",
            "> /metacore approve",
            "- `/metacore approve` lets this work merge.",
            "```\n/metacore approve\n```",
            "It said:\n\n    /metacore approve",
            "It said:\n\n\t/metacore approve",
            "<!--\n/metacore approve\n-->",
            "/metacores approve",
        ] {
            assert_eq!(Order::find(comment), None, "{comment}");
        }
    }

    #[test]
    fn a_slip_a_condition_or_a_waiver_approves_nothing() {
        let problem = |comment| Order::find(comment).unwrap().unwrap_err();
        assert!(problem("/metacore aprove").contains("did you mean `approve`?"));
        assert!(problem("/metacore approve once CI is green").contains("only a snapshot's id"));
        assert!(problem("/metacore approve --waive protected").contains("only the hub's operator"));
    }
}
