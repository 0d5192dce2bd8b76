//! Putting others' text into a comment, where it must mention nobody, command nothing and hide nothing.
//!
//! The bounds hold for the text as it is shown, with its escapes: GitHub refuses a comment of over 65,536 characters.

use metacore_contracts::text;

/// `text` as code, on one line that a table's cell can hold.
pub fn code(text: &str) -> String {
    const MAX_BYTES: usize = 300;
    let line = text::printable(&text::clip(text.trim(), MAX_BYTES)).replace(['\n', '\t'], " ");
    // GitLab looks for "closes #1" in code too.
    format!("`{}`", text::clip(&line.replace('`', "'").replace('|', "¦").replace('#', "#\u{2060}"), MAX_BYTES))
}

/// `text` as an indented block: unlike a fence it cannot be closed early, and no line of it starts with a `/`.
pub fn block(text: &str) -> String {
    const MAX_BYTES: usize = 6000;
    let lines = text::printable(&text::clip(text.trim(), MAX_BYTES)).into_owned();
    text::clip(&lines.lines().map(|line| format!("    {line}")).collect::<Vec<_>>().join("\n"), MAX_BYTES).into()
}
