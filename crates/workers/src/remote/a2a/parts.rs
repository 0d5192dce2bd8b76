//! Reading a completed task's artifacts and last message.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use metacore_a2a::{Artifact, Content, Part, Peer, Task};

use crate::remote::answer::{Reading, is_diff};
use crate::remote::patience::{OUTAGE, persist};
use crate::remote::{Delivery, Signs};
use crate::{Failure, LineKind};

const DIFF_TYPES: [&str; 3] = ["text/x-diff", "text/x-patch", "application/x-patch"];

/// About the memory that an artifact takes.
pub fn weight(artifact: &Artifact) -> usize {
    let length = |text: &Option<String>| text.as_ref().map_or(0, String::len);
    let weigh = |part: &Part| {
        let content = match &part.content {
            Content::Text(text) | Content::Raw(text) | Content::Url(text) => text.len(),
            Content::Data(data) => data.to_string().len(),
        };
        size_of::<Part>() + content + length(&part.media_type) + length(&part.filename)
    };
    artifact.artifact_id.len() + length(&artifact.name) + artifact.parts.iter().map(weigh).sum::<usize>()
}

/// Whether a part says that it is a diff, by its type, its own name or its artifact's.
fn is_declared(part: &Part, artifact: Option<&str>) -> bool {
    let is_typed = |kind: &String| DIFF_TYPES.iter().any(|known| kind.to_ascii_lowercase().starts_with(known));
    let is_named = |name: &str| matches!(name.to_ascii_lowercase().rsplit('.').next(), Some("diff" | "patch"));
    part.media_type.as_ref().is_some_and(is_typed) || part.filename.as_deref().or(artifact).is_some_and(is_named)
}

pub async fn read(peer: &Peer, task: &Task, signs: &Signs) -> Result<Delivery, Failure> {
    let artifacts = task.artifacts.iter().flatten().map(|artifact| (artifact.name.as_deref(), &artifact.parts));
    let mut reading = Reading::default();
    for (name, parts) in artifacts.chain(task.status.message.iter().map(|message| (None, &message.parts))) {
        // A stream cuts a file or a text anywhere, so its pieces are joined before they are read.
        let (mut text, mut file, mut is_a_diff) = (String::new(), Vec::new(), false);
        for part in parts {
            let is_declared = is_declared(part, name);
            match &part.content {
                Content::Text(piece) => {
                    // An agent's remark, then its diff in a part of its own.
                    if is_diff(piece) && !is_diff(&text) && !text.contains("```") {
                        read_text(&mut reading, &std::mem::take(&mut text), false, signs);
                    }
                    text.push_str(piece);
                }
                Content::Data(data) => reading.data(data)?,
                Content::Raw(base64) => {
                    let bytes =
                        STANDARD.decode(base64).map_err(|e| Failure::crash(format!("a file is not base64: {e}")))?;
                    let starts_one = is_diff(&String::from_utf8_lossy(&bytes));
                    if is_declared || starts_one || (!file.is_empty() && part.filename.is_none()) {
                        file.extend(bytes);
                    }
                }
                Content::Url(url) => {
                    let refused = |cause| Failure::crash(format!("one of its artifacts was refused: {cause}"));
                    peer.check(url).map_err(refused)?;
                    if is_declared {
                        file = persist(OUTAGE, |_| peer.download(url)).await?;
                    }
                }
            }
            is_a_diff |= is_declared && part.text().is_some();
        }
        read_text(&mut reading, &text, is_a_diff && file.is_empty(), signs);
        if !file.is_empty() {
            let not_text = |_| Failure::crash("its diff is not UTF-8; it can return such a change as a commit");
            reading.diff(String::from_utf8(file).map_err(not_text)?, None);
        }
    }
    reading.finish()
}

/// What is declared to be a diff is tried as one, so that a broken one is reported and not taken for no change.
fn read_text(reading: &mut Reading, text: &str, is_declared: bool, signs: &Signs) {
    signs.write(LineKind::Say, text);
    if is_declared && !is_diff(text) && !text.contains("```") {
        reading.diff(text.to_owned(), None);
    } else {
        reading.text(text);
    }
}
