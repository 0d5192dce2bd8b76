//! Identifiers. Each has its own type and one spelling, which is also its JSON form.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

/// Text that is not the id it should be.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("`{}` is not {expected}", crate::text::clip(.text, 80))]
pub struct BadId {
    text: String,
    expected: &'static str,
}

impl BadId {
    fn new(text: &str, expected: &'static str) -> Self {
        Self { text: text.to_owned(), expected }
    }
}

/// Gives a type that has `Display` and `FromStr` the same text as its JSON form.
macro_rules! as_json_string {
    ($name:ident, $description:literal) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl schemars::JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"type": "string", "description": $description})
            }
        }
    };
}
pub(crate) use as_json_string;

/// A task, written `t17`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId(pub u32);

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "t{}", self.0)
    }
}

impl FromStr for TaskId {
    type Err = BadId;

    fn from_str(text: &str) -> Result<Self, BadId> {
        let digits = text.strip_prefix(['t', 'T']).filter(|digits| !digits.starts_with('+'));
        digits.and_then(|n| n.parse().ok()).map(Self).ok_or_else(|| BadId::new(text, "a task id, such as t17"))
    }
}
as_json_string!(TaskId, "A task id, such as t17");

/// One agent's turn at one node, written `t17.2`: the second dispatch of task `t17`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DispatchId {
    pub task: TaskId,
    pub number: u32,
}

impl fmt::Display for DispatchId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.task, self.number)
    }
}

impl FromStr for DispatchId {
    type Err = BadId;

    fn from_str(text: &str) -> Result<Self, BadId> {
        text.split_once('.')
            .and_then(|(task, number)| Some(Self { task: task.parse().ok()?, number: number.parse().ok()? }))
            .ok_or_else(|| BadId::new(text, "a dispatch id, such as t17.2"))
    }
}
as_json_string!(DispatchId, "A dispatch id, such as t17.2");

/// One daemon among several that share a store, written as twelve hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub [u8; 6]);

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl FromStr for NodeId {
    type Err = BadId;

    fn from_str(text: &str) -> Result<Self, BadId> {
        hex::FromHex::from_hex(text).map(Self).map_err(|_| BadId::new(text, "a node's id"))
    }
}
as_json_string!(NodeId, "The id of one of the hub's daemons");

macro_rules! object_id {
    ($name:ident, $description:literal) => {
        #[doc = $description]
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub [u8; 20]);

        impl $name {
            /// The first ten hex digits, for people.
            pub fn short(&self) -> String {
                hex::encode(&self.0[..5])
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&hex::encode(self.0))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl FromStr for $name {
            type Err = BadId;

            fn from_str(text: &str) -> Result<Self, BadId> {
                hex::FromHex::from_hex(text).map(Self).map_err(|_| BadId::new(text, "a full git object id"))
            }
        }
        as_json_string!($name, $description);
    };
}
object_id!(CommitId, "The id of a git commit");
object_id!(TreeId, "The id of a git tree");

impl CommitId {
    /// Whether `text` is this id, whole or shortened to at least seven digits.
    pub fn is_named_by(&self, text: &str) -> bool {
        text.len() >= 7 && self.to_string().starts_with(&text.to_ascii_lowercase())
    }
}
