//! Bounds and escapes for text that users and agents wrote.

use std::borrow::Cow;
use std::time::Duration;

/// `text`, cut to about `bytes` with a mark where it was cut.
pub fn clip(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes { text.into() } else { format!("{}…", &text[..text.floor_char_boundary(bytes)]).into() }
}

/// The last `bytes` of `text`, where a failing command usually says why.
pub fn tail(text: &str, bytes: usize) -> Cow<'_, str> {
    match text.len().checked_sub(bytes) {
        None | Some(0) => text.into(),
        Some(start) => format!("…{}", &text[text.ceil_char_boundary(start)..]).into(),
    }
}

/// Control characters, and the marks that reorder or hide the text around them.
pub fn is_unsafe(letter: char) -> bool {
    letter.is_control()
        || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{e0000}'..='\u{e007f}')
}

/// `text` with everything that a terminal would act on spelled out. Line breaks and tabs stay.
pub fn printable(text: &str) -> Cow<'_, str> {
    let acts = |letter: char| is_unsafe(letter) && !matches!(letter, '\n' | '\t');
    if !text.contains(acts) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for letter in text.replace("\r\n", "\n").chars() {
        if acts(letter) { shown.extend(letter.escape_default()) } else { shown.push(letter) }
    }
    shown.into()
}

/// `text` as an editor on any system saved it, without a byte-order mark and with `\n` line ends.
pub fn normalise(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

/// The candidate that `word` is most likely a slip for.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = clip(word, 100).to_lowercase();
    let scored = candidates.into_iter().map(|candidate| (strsim::jaro_winkler(&word, candidate), candidate));
    scored.filter(|(score, _)| *score > 0.75).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, candidate)| candidate)
}

/// "did you mean `x`?" where one candidate is near `word`, else a list of them.
pub fn suggest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str> + Clone) -> String {
    match nearest(word, candidates.clone()) {
        Some(near) => format!("did you mean `{near}`?"),
        None => format!("use one of: {}", list(candidates, 20)),
    }
}

/// The first `most` items with commas between them, and a count of the rest.
pub fn list<T: std::fmt::Display>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(most).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// "45s", "12m", "3h" or "2d".
pub fn age(length: Duration) -> String {
    match length.as_secs() {
        seconds @ 0..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m", seconds / 60),
        seconds @ 3600..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// "1 test", "2 tests".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Whether `written` is `word` but for letter case and at most one slip of the hand.
pub fn is_slip(written: &str, word: &str) -> bool {
    strsim::osa_distance(&clip(written, 100).to_lowercase(), word) <= 1
}
