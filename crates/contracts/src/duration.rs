//! Points and lengths of time, as plain values.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ids::as_json_string;

/// A length of time, written as `120s`, `30m` or `1h 30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span(pub Duration);

impl Span {
    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);
        match humantime::parse_duration(text.trim()) {
            Ok(length) if !length.is_zero() && length <= LONGEST => Ok(Self(length)),
            _ => {
                Err(format!("`{text}` is not a length of time above zero and up to a year, such as \"90s\" or \"1h\""))
            }
        }
    }
}
as_json_string!(Span, "A length of time, such as 90s, 30m or 1h");

/// Milliseconds since 1970-01-01 UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Timestamp(pub u64);

const DAY_MS: u64 = 86_400_000;

impl Timestamp {
    /// The time from `earlier` to this, or zero.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }

    pub fn plus(self, length: Duration) -> Self {
        Self(self.0.saturating_add(length.as_millis().try_into().unwrap_or(u64::MAX)))
    }

    pub fn minus(self, length: Duration) -> Self {
        Self(self.0.saturating_sub(length.as_millis().try_into().unwrap_or(u64::MAX)))
    }

    /// Whole UTC days since 1970.
    pub fn day(self) -> u64 {
        self.0 / DAY_MS
    }

    /// The start of its UTC day.
    pub fn midnight(self) -> Self {
        Self(self.day() * DAY_MS)
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self(0).plus(time.duration_since(UNIX_EPOCH).unwrap_or_default())
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(self.0)).fmt(f)
    }
}
