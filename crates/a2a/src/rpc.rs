//! Versions, methods and errors.

use std::fmt::Display;

use metacore_contracts::text::clip;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    V0_3,
    V1_0,
}

impl Version {
    /// It goes on every request. Where it is absent, 0.3 is meant.
    pub const HEADER: &str = "A2A-Version";
    /// The newest first.
    pub const ALL: [Self; 2] = [Self::V1_0, Self::V0_3];

    /// A patch number makes no difference.
    pub fn read(text: &str) -> Option<Self> {
        let is_named = |version: &Self| {
            text.trim().strip_prefix(version.name()).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        Self::ALL.into_iter().find(is_named)
    }

    pub fn name(self) -> &'static str {
        self.pick("1.0", "0.3")
    }

    /// A server of one version ignores the other's.
    pub fn extensions_header(self) -> &'static str {
        self.pick("A2A-Extensions", "X-A2A-Extensions")
    }

    pub fn pick<T>(self, current: T, legacy: T) -> T {
        if self == Self::V1_0 { current } else { legacy }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Send,
    Stream,
    Get,
    List,
    Cancel,
    Subscribe,
    /// Any of those that configure push notifications.
    Push,
    ExtendedCard,
}

const METHODS: [(Method, &str, Option<&str>); 11] = [
    (Method::Send, "SendMessage", Some("message/send")),
    (Method::Stream, "SendStreamingMessage", Some("message/stream")),
    (Method::Get, "GetTask", Some("tasks/get")),
    (Method::List, "ListTasks", None),
    (Method::Cancel, "CancelTask", Some("tasks/cancel")),
    (Method::Subscribe, "SubscribeToTask", Some("tasks/resubscribe")),
    (Method::Push, "CreateTaskPushNotificationConfig", Some("tasks/pushNotificationConfig/set")),
    (Method::Push, "GetTaskPushNotificationConfig", Some("tasks/pushNotificationConfig/get")),
    (Method::Push, "DeleteTaskPushNotificationConfig", Some("tasks/pushNotificationConfig/delete")),
    (Method::Push, "ListTaskPushNotificationConfigs", Some("tasks/pushNotificationConfig/list")),
    (Method::ExtendedCard, "GetExtendedAgentCard", Some("agent/getAuthenticatedExtendedCard")),
];

impl Method {
    /// None if `version` lacks it.
    pub fn name(self, version: Version) -> Option<&'static str> {
        let (_, current, legacy) = METHODS.into_iter().find(|(method, ..)| *method == self)?;
        version.pick(Some(current), legacy)
    }

    /// The method, and the version that calls it so.
    pub fn read(name: &str) -> Option<(Self, Version)> {
        METHODS.into_iter().find_map(|(method, current, legacy)| {
            let is_so_named = |version: &Version| version.pick(Some(current), legacy) == Some(name);
            Some((method, Version::ALL.into_iter().find(is_so_named)?))
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    Parse = -32700,
    InvalidRequest = -32600,
    MethodNotFound = -32601,
    InvalidParams = -32602,
    Internal = -32603,
    TaskNotFound = -32001,
    TaskNotCancelable = -32002,
    PushNotSupported = -32003,
    UnsupportedOperation = -32004,
    ContentTypeNotSupported = -32005,
    NoExtendedCard = -32007,
    VersionNotSupported = -32009,
}

impl Code {
    /// The name of an error that is A2A's own, and not JSON-RPC's.
    fn reason(self) -> Option<&'static str> {
        Some(match self {
            Self::TaskNotFound => "TASK_NOT_FOUND",
            Self::TaskNotCancelable => "TASK_NOT_CANCELABLE",
            Self::PushNotSupported => "PUSH_NOTIFICATION_NOT_SUPPORTED",
            Self::UnsupportedOperation => "UNSUPPORTED_OPERATION",
            Self::ContentTypeNotSupported => "CONTENT_TYPE_NOT_SUPPORTED",
            Self::NoExtendedCard => "EXTENDED_AGENT_CARD_NOT_CONFIGURED",
            Self::VersionNotSupported => "VERSION_NOT_SUPPORTED",
            Self::Parse | Self::InvalidRequest | Self::MethodNotFound | Self::InvalidParams | Self::Internal => {
                return None;
            }
        })
    }

    /// The `error` of a reply.
    pub fn json(self, message: impl Display) -> Value {
        let mut error = json!({"code": self as i64, "message": message.to_string()});
        if let Some(reason) = self.reason() {
            let kind = "type.googleapis.com/google.rpc.ErrorInfo";
            error["data"] = json!([{"@type": kind, "reason": reason, "domain": "a2a-protocol.org"}]);
        }
        error
    }
}

/// An error as a peer sent it.
#[derive(Clone, Debug, Deserialize, thiserror::Error)]
#[error("it answered with error {code}: {}", clip(.message, 500))]
pub struct RpcError {
    code: i64,
    #[serde(default)]
    message: String,
}

impl RpcError {
    pub fn is(&self, code: Code) -> bool {
        self.code == code as i64
    }
}
