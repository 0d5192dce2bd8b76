//! Messages, tasks and the events of a stream.

use metacore_contracts::text::clip;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::Version;

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "String")]
pub enum State {
    #[default]
    Submitted,
    Working,
    InputRequired,
    AuthRequired,
    Completed,
    Failed,
    Canceled,
    Rejected,
    /// Whatever else was sent, the protocol's own `unknown` and `UNSPECIFIED` included.
    Unknown(String),
}

impl From<String> for State {
    fn from(text: String) -> Self {
        use State::*;
        let known = [Submitted, Working, InputRequired, AuthRequired, Completed, Failed, Canceled, Rejected];
        let is_so_named = |state: &Self| Version::ALL.into_iter().any(|version| state.name(version) == text);
        known.into_iter().find(is_so_named).unwrap_or_else(|| Unknown(clip(&text, 80).into()))
    }
}

impl State {
    pub fn name(&self, version: Version) -> String {
        let legacy = match self {
            Self::Submitted => "submitted",
            Self::Working => "working",
            Self::InputRequired => "input-required",
            Self::AuthRequired => "auth-required",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Canceled => "canceled",
            Self::Rejected => "rejected",
            Self::Unknown(text) => return text.clone(),
        };
        version.pick(format!("TASK_STATE_{}", legacy.to_uppercase().replace('-', "_")), legacy.into())
    }

    /// It takes no more messages, and no subscription.
    pub fn is_terminal(&self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Canceled | Self::Rejected)
    }

    pub fn is_under_way(&self) -> bool {
        matches!(self, Self::Submitted | Self::Working)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Role {
    #[serde(rename = "ROLE_USER", alias = "user")]
    User,
    #[default]
    #[serde(rename = "ROLE_AGENT", alias = "agent")]
    Agent,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    Text(String),
    /// In base64.
    Raw(String),
    Url(String),
    Data(Value),
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "WirePart")]
pub struct Part {
    pub content: Content,
    pub media_type: Option<String>,
    pub filename: Option<String>,
}

/// A part of either version. In 0.3 a file's fields are one level down, under other names.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WirePart {
    text: Option<String>,
    #[serde(alias = "bytes")]
    raw: Option<String>,
    #[serde(alias = "uri")]
    url: Option<String>,
    data: Option<Value>,
    #[serde(alias = "mimeType")]
    media_type: Option<String>,
    #[serde(alias = "name")]
    filename: Option<String>,
    file: Option<Box<Self>>,
}

impl TryFrom<WirePart> for Part {
    type Error = &'static str;

    fn try_from(WirePart { text, raw, url, data, media_type, filename, file }: WirePart) -> Result<Self, Self::Error> {
        if let Some(file) = file {
            return Self::try_from(*file);
        }
        let contents = [text.map(Content::Text), raw.map(Content::Raw), url.map(Content::Url), data.map(Content::Data)];
        let content = contents.into_iter().flatten().next().ok_or("a part has no text, file or data")?;
        Ok(Self { content, media_type, filename })
    }
}

impl From<Content> for Part {
    fn from(content: Content) -> Self {
        Self { content, media_type: None, filename: None }
    }
}

impl Part {
    pub fn text(&self) -> Option<&str> {
        if let Content::Text(text) = &self.content { Some(text) } else { None }
    }

    fn json(&self, version: Version) -> Value {
        let (key, legacy_key, value) = match &self.content {
            Content::Text(text) => ("text", None, json!(text)),
            Content::Data(data) => ("data", None, data.clone()),
            Content::Raw(base64) => ("raw", Some("bytes"), json!(base64)),
            Content::Url(url) => ("url", Some("uri"), json!(url)),
        };
        match (version, legacy_key) {
            (Version::V1_0, _) => lean(json!({key: value, "mediaType": self.media_type, "filename": self.filename})),
            (Version::V0_3, None) => json!({"kind": key, key: value}),
            (Version::V0_3, Some(key)) => {
                let file = lean(json!({key: value, "mimeType": self.media_type, "name": self.filename}));
                json!({"kind": "file", "file": file})
            }
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Message {
    pub message_id: String,
    pub role: Role,
    pub parts: Vec<Part>,
    pub task_id: Option<String>,
    pub context_id: Option<String>,
    pub reference_task_ids: Option<Vec<String>>,
    pub metadata: Option<Map<String, Value>>,
}

impl Message {
    /// Its text parts, as paragraphs.
    pub fn text(&self) -> String {
        self.parts.iter().filter_map(Part::text).collect::<Vec<_>>().join("\n\n")
    }

    pub fn json(&self, version: Version) -> Value {
        let role = match self.role {
            Role::User => version.pick("ROLE_USER", "user"),
            Role::Agent => version.pick("ROLE_AGENT", "agent"),
        };
        lean(json!({
            "kind": version.pick(None, Some("message")),
            "messageId": self.message_id,
            "role": role,
            "parts": all(&self.parts, Part::json, version),
            "taskId": self.task_id,
            "contextId": self.context_id,
            "referenceTaskIds": self.reference_task_ids,
            "metadata": self.metadata,
        }))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Status {
    pub state: State,
    pub message: Option<Message>,
    pub timestamp: Option<String>,
}

impl Status {
    fn json(&self, version: Version) -> Value {
        let message = self.message.as_ref().map(|message| message.json(version));
        lean(json!({"state": self.state.name(version), "message": message, "timestamp": self.timestamp}))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Artifact {
    pub artifact_id: String,
    pub name: Option<String>,
    pub parts: Vec<Part>,
}

impl Artifact {
    fn json(&self, version: Version) -> Value {
        lean(json!({"artifactId": self.artifact_id, "name": self.name, "parts": all(&self.parts, Part::json, version)}))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    pub id: String,
    #[serde(default)]
    pub context_id: String,
    pub status: Status,
    pub artifacts: Option<Vec<Artifact>>,
    pub history: Option<Vec<Message>>,
    pub metadata: Option<Map<String, Value>>,
}

impl Task {
    pub fn json(&self, version: Version) -> Value {
        lean(json!({
            "kind": version.pick(None, Some("task")),
            "id": self.id,
            "contextId": self.context_id,
            "status": self.status.json(version),
            "artifacts": self.artifacts.as_deref().map(|artifacts| all(artifacts, Artifact::json, version)),
            "history": self.history.as_deref().map(|history| all(history, Message::json, version)),
            "metadata": self.metadata,
        }))
    }

    /// Brings the task up to date. A message is an answer that needed no task, so it completes one.
    pub fn absorb(&mut self, event: Event) {
        match event {
            Event::Task(task) => *self = task,
            Event::Message(message) => {
                self.context_id = message.context_id.clone().unwrap_or(std::mem::take(&mut self.context_id));
                let state = if self.id.is_empty() { State::Completed } else { self.status.state.clone() };
                self.status = Status { state, message: Some(message), timestamp: None };
            }
            Event::StatusUpdate { task_id, context_id, status, metadata } => {
                (self.id, self.context_id, self.status) = (task_id, context_id, status);
                self.metadata.get_or_insert_default().extend(metadata.into_iter().flatten());
            }
            Event::ArtifactUpdate { task_id, context_id, artifact, append } => {
                (self.id, self.context_id) = (task_id, context_id);
                let artifacts = self.artifacts.get_or_insert_default();
                match artifacts.iter_mut().rfind(|known| known.artifact_id == artifact.artifact_id) {
                    Some(known) if append == Some(true) => known.parts.extend(artifact.parts),
                    Some(known) => *known = artifact,
                    None => artifacts.push(artifact),
                }
            }
        }
    }
}

/// The result of a send, or an item of a stream.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Event {
    Task(Task),
    Message(Message),
    #[serde(alias = "status-update")]
    StatusUpdate {
        task_id: String,
        #[serde(default)]
        context_id: String,
        status: Status,
        metadata: Option<Map<String, Value>>,
    },
    #[serde(alias = "artifact-update")]
    ArtifactUpdate {
        task_id: String,
        #[serde(default)]
        context_id: String,
        artifact: Artifact,
        append: Option<bool>,
    },
}

impl Event {
    /// 1.0 wraps an event in a key that says what it is, and 0.3 tags it with `kind`.
    pub fn read(mut result: Value) -> serde_json::Result<Self> {
        if let Some(kind) = result["kind"].as_str().map(str::to_owned) {
            result = Map::from_iter([(kind, result)]).into();
        }
        serde_json::from_value(result)
    }

    pub fn json(&self, version: Version) -> Value {
        let legacy = |value: Value| version.pick(Value::Null, value);
        let (key, body) = match self {
            Self::Task(task) => ("task", task.json(version)),
            Self::Message(message) => ("message", message.json(version)),
            Self::StatusUpdate { task_id, context_id, status, metadata } => {
                let body = json!({
                    "kind": legacy("status-update".into()),
                    "taskId": task_id,
                    "contextId": context_id,
                    "status": status.json(version),
                    "final": legacy((!status.state.is_under_way()).into()),
                    "metadata": metadata,
                });
                ("statusUpdate", lean(body))
            }
            Self::ArtifactUpdate { task_id, context_id, artifact, append } => {
                let body = json!({
                    "kind": legacy("artifact-update".into()),
                    "taskId": task_id,
                    "contextId": context_id,
                    "artifact": artifact.json(version),
                    "append": append,
                    // An artifact that is not appended to is sent whole.
                    "lastChunk": append.is_none().then_some(true),
                });
                ("artifactUpdate", lean(body))
            }
        };
        if version == Version::V1_0 { json!({key: body}) } else { body }
    }
}

fn all<T>(items: &[T], json: fn(&T, Version) -> Value, version: Version) -> Value {
    items.iter().map(|item| json(item, version)).collect()
}

/// `object` without the keys that have no value.
pub(crate) fn lean(mut object: Value) -> Value {
    object.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    object
}
