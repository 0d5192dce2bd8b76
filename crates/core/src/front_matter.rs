//! The YAML block with which a ticket or an agent file may open.

use metacore_contracts::document::{Document, MAX_DOCUMENT_BYTES, Problem};
use metacore_contracts::text;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

/// Everything up to the closing `---`, if `text` opens with such a block, and the body after it.
pub fn split(text: &str) -> (Option<&str>, &str) {
    let text = text.trim_start_matches('\u{feff}');
    let (mut offset, mut open) = (0, false);
    for line in text.split_inclusive('\n') {
        match (open, line.trim_end()) {
            (false, "") => {}
            (false, "---") => open = true,
            (false, _) => break,
            (true, "---" | "...") => return (Some(&text[..offset]), &text[offset + line.len()..]),
            (true, _) => {}
        }
        offset += line.len();
    }
    (None, text)
}

/// Reads the keys of `T`. Other tools' keys, such as `title`, are left alone; a near miss is refused as a typo.
pub fn read<T: JsonSchema + DeserializeOwned>(file: &str, block: &str, keys: &[&str]) -> Result<T, Problem> {
    let mut document = Document::yaml(file, block, MAX_DOCUMENT_BYTES)?;
    if let Some(object) = document.value.as_object_mut() {
        object.retain(|key, _| keys.iter().any(|known| text::is_slip(key, known)));
    }
    document.conform::<T>()?;
    document.decode()
}
