//! A task's changes, file by file.

use std::ops::Range;

use maud::{Html, html};
use metacore_contracts::TaskId;
use metacore_contracts::text::count;
use metacore_core::judge::Mark;
use metacore_engine::api::{Changes, FileChange};

use super::syntax::Syntax;
use crate::parts::{Tone, commit, number, prose};

/// The most lines on one page. A file's heading counts as `HEADING_LINES`.
const MAX_LINES: usize = 50_000;
const HEADING_LINES: usize = 10;
/// Past this many lines a browser lays out only the runs that are in view. The style sheet has a run's height.
const NEAR_LINES: usize = 500;
const RUN: usize = 100;
/// Each coloured token is an element, and a browser takes a second for 200,000 of them.
const MAX_COLOURED_LINES: usize = 5000;
/// A longer line is minified or data, and is shown plain.
const MAX_COLOURED_BYTES: usize = 1000;

fn mark_look(mark: Mark) -> (&'static str, Tone) {
    match mark {
        Mark::OutOfScope => ("out of scope", "bad"),
        Mark::Protected => ("protected", "warn"),
        Mark::Test => ("test", "busy"),
        Mark::LockFile => ("lock file", "quiet"),
    }
}

pub fn draw(task: TaskId, changes: &Changes) -> Html {
    // What needs a waiver comes first, so that no amount of other files can push it out of sight.
    let mut files: Vec<&FileChange> = changes.files.iter().collect();
    files.sort_by_key(|file| match file.marks.first() {
        Some(Mark::OutOfScope | Mark::Protected) => 0,
        None | Some(Mark::Test) => 1,
        Some(Mark::LockFile) => 2,
    });
    let (mut room, mut is_cut, mut drawn) = (MAX_LINES, changes.cut, Vec::new());
    for file in files {
        let Some(left) = room.checked_sub(HEADING_LINES) else { break };
        let mut rows = rows(&file.hunks, left + 1);
        is_cut |= rows.len() > left;
        rows.truncate(left);
        room = left - rows.len();
        drawn.push(draw_file(file, &rows, MAX_LINES - left));
    }
    let total = |of: fn(&FileChange) -> usize| changes.files.iter().map(of).sum();
    html! {
        h2 {
            "Changes"
            span .muted { (count(changes.files.len(), "file")) " in " (commit(changes.commit)) }
            (tally(total(|file| file.added), total(|file| file.removed)))
        }
        @if is_cut || drawn.len() < changes.files.len() {
            p .banner .warn {
                strong { "This is not the whole change. " }
                (prose(&format!("It is too large for a page: `metacore diff {task}` prints it.")))
            }
        }
        @if drawn.is_empty() { p .card .muted .padded { "The work is the same as its base." } }
        // Named, so that a file of the next commit does not inherit the folding of one of this.
        div id={ "files-" (changes.commit) } { @for file in drawn { (file) } }
    }
}

fn tally(added: usize, removed: usize) -> Html {
    html! { span .tally { span .good { "+" (number(added as u64)) } " " span .bad { "−" (number(removed as u64)) } } }
}

/// `above` is how many lines of the page come before it.
fn draw_file(file: &FileChange, rows: &[Row], above: usize) -> Html {
    let syntax = Syntax::of(&file.path);
    let mode = file.mode.as_deref().map(|mode| match mode {
        "100755" => "executable",
        "120000" => "symbolic link",
        "160000" => "submodule",
        _ => "no longer executable",
    });
    let kinds = [file.is_new.then_some("new"), file.is_deleted.then_some("deleted"), mode];
    html! {
        details .file open[file.marks.first() != Some(&Mark::LockFile)] {
            summary data-item {
                span .path { @if let Some(from) = &file.renamed_from { span .muted { (from) " → " } } (file.path) }
                @for (name, tone) in file.marks.iter().copied().map(mark_look) { span .tag .(tone) { (name) } }
                @for kind in kinds.into_iter().flatten() { span .tag .quiet { (kind) } }
                (tally(file.added, file.removed))
            }
            @if file.is_binary { p .muted .padded { "A binary or very large file. Its content is not shown." } }
            @for (run, above) in rows.chunks(RUN).zip((above..).step_by(RUN)) {
                div .code .far[above > NEAR_LINES] .run[run.len() == RUN] {
                    @for row in run { (draw_row(row, syntax.filter(|_| above < MAX_COLOURED_LINES))) }
                }
            }
        }
    }
}

#[derive(Debug, PartialEq)]
struct Row<'a> {
    /// Its number before and after. A hunk's heading and git's remarks have neither.
    old: Option<usize>,
    new: Option<usize>,
    text: &'a str,
    /// The part in which it differs from the line that it replaces, or that replaces it.
    edited: Range<usize>,
}

fn rows(hunks: &str, most: usize) -> Vec<Row<'_>> {
    // A carriage return is news only where some lines lack it.
    let is_crlf = hunks.split_terminator('\n').all(|line| line.starts_with(['@', '\\']) || line.ends_with('\r'));
    let (mut old, mut new) = (0.., 0..);
    let mut rows: Vec<Row> = Vec::new();
    for line in hunks.split_terminator('\n').take(most) {
        let line = line.strip_suffix('\r').filter(|_| is_crlf).unwrap_or(line);
        let (old, new, text) = match line.split_at_checked(1) {
            Some(("+", text)) => (None, new.next(), text),
            Some(("-", text)) => (old.next(), None, text),
            Some((" ", text)) => (old.next(), new.next(), text),
            Some(("@", _)) => {
                let start = |sign| line.split(sign).nth(1)?.split([',', ' ']).next()?.parse().ok();
                (old, new) = (start('-').unwrap_or(0).., start('+').unwrap_or(0)..);
                (None, None, line)
            }
            _ => (None, None, line),
        };
        rows.push(Row { old, new, text, edited: 0..0 });
    }
    for changed in rows.split_mut(|row| row.old.is_some() == row.new.is_some()) {
        let (removed, added) = changed.split_at_mut(changed.iter().take_while(|row| row.old.is_some()).count());
        if removed.len() == added.len() {
            removed.iter_mut().zip(added).for_each(|(before, after)| find_the_edit(before, after));
        }
    }
    rows
}

/// What lies between the start and the end that two lines share, if they share more than it.
fn find_the_edit(before: &mut Row, after: &mut Row) {
    fn shared(pairs: impl Iterator<Item = (char, char)>) -> usize {
        pairs.take_while(|(a, b)| a == b).map(|(letter, _)| letter.len_utf8()).sum()
    }
    let start = shared(before.text.chars().zip(after.text.chars()));
    let end = shared(before.text[start..].chars().rev().zip(after.text[start..].chars().rev()));
    if 2 * (start + end) >= before.text.len().max(after.text.len()) {
        (before.edited, after.edited) = (start..before.text.len() - end, start..after.text.len() - end);
    }
}

fn draw_row(Row { old, new, text, edited }: &Row, syntax: Option<Syntax>) -> Html {
    let tokens = syntax.filter(|_| text.len() <= MAX_COLOURED_BYTES).map_or(Vec::new(), |syntax| syntax.tokens(text));
    let part = |range: Range<usize>| {
        let clamp = |at: usize| at.clamp(range.start, range.end);
        let mut done = range.start;
        html! {
            @for (token, class) in tokens.iter().filter(|(token, _)| clamp(token.start) < clamp(token.end)) {
                (text[std::mem::replace(&mut done, clamp(token.end))..clamp(token.start)])
                span class=(class) { (text[clamp(token.start)..clamp(token.end)]) }
            }
            (text[done..range.end])
        }
    };
    let code = html! {
        (part(0..edited.start))
        @if !edited.is_empty() { mark { (part(edited.clone())) } }
        (part(edited.end..text.len()))
    };
    html! {
        @match (old, new) {
            (None, None) => p .hunk { (text) },
            (None, Some(new)) => p .added data-new=(new) { ins { (code) } },
            (Some(old), None) => p .removed data-old=(old) { del { (code) } },
            (Some(old), Some(new)) => p data-old=(old) data-new=(new) { span { (code) } },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_numbered_from_their_hunk_and_an_edit_is_found_within_its_line() {
        let rows = rows("@@ -7,2 +9,2 @@ def f(a-1):\n same\n-total = é + 1\n+total = è * 1\n", 9);
        let numbers: Vec<_> = rows.iter().map(|row| (row.old, row.new)).collect();
        assert_eq!(numbers, [(None, None), (Some(7), Some(9)), (Some(8), None), (None, Some(10))]);
        assert_eq!(&rows[3].text[rows[3].edited.clone()], "è *");
    }

    #[test]
    fn a_carriage_return_is_shown_only_where_line_ends_differ() {
        assert_eq!(rows("@@ -1 +1 @@\n-a\r\n+b\r\n", 9)[2].text, "b");
        assert_eq!(rows("@@ -1 +1 @@\n-a\n+a\r\n", 9)[2].text, "a\r");
    }

    #[test]
    fn an_edit_that_cuts_through_a_token_loses_no_text() {
        let rows = rows("@@ -1 +1 @@\n-if x == \"<old>\": pass\n+if x == \"<new>\": pass\n", 9);
        assert_eq!(
            draw_row(&rows[2], Syntax::of("a.py")).into_string(),
            concat!(
                r#"<p class="added" data-new="1"><ins><span class="k">if</span> x == "#,
                r#"<span class="s">&quot;&lt;</span><mark><span class="s">new</span></mark>"#,
                r#"<span class="s">&gt;&quot;</span>: <span class="k">pass</span></ins></p>"#,
            )
        );
    }
}
