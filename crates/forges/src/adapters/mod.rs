//! One adapter to a forge.

pub mod common;
mod gitea;
mod github;
pub mod gitlab;

pub use gitea::Gitea;
pub use github::Github;
pub use gitlab::Gitlab;
use metacore_contracts::Timestamp;
use serde::{Deserialize, Deserializer};

/// A time in RFC 3339, with any offset.
fn time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Timestamp, D::Error> {
    // GitLab's webhooks have also written it as `2027-01-02 12:00:00 UTC`.
    let text = String::deserialize(deserializer)?.replace(" UTC", "Z");
    let time = chrono::DateTime::parse_from_rfc3339(&text).map_err(serde::de::Error::custom)?;
    Ok(Timestamp(time.timestamp_millis().try_into().unwrap_or(0)))
}

/// Forges write `null` for an empty text or list.
fn or_empty<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// One remark on a line of a change.
fn remark(path: &str, line: Option<u64>, body: &str) -> String {
    format!("{path}{}: {body}", line.map_or(String::new(), |line| format!(":{line}")))
}

fn not_allowed_to_merge(target: &str) -> String {
    format!("a person to merge it, or to let the token's user merge into `{target}`")
}
