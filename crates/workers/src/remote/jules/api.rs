//! The calls and shapes of Jules's REST API, v1alpha. Any field may be missing, and so may a whole body.

use metacore_http::{Credential, Error, Guard, Request};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

const PAGE_SIZE: &str = "100";
/// Each activity may repeat the whole patch.
const MAX_REPLY_BYTES: usize = 64 << 20;
/// So many activities fit into a reply even with the largest patch that the hub takes.
const SMALL_PAGE_SIZE: &str = "3";

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum State {
    #[default]
    #[serde(rename = "STATE_UNSPECIFIED")]
    Unspecified,
    Queued,
    Planning,
    AwaitingPlanApproval,
    AwaitingUserFeedback,
    InProgress,
    Paused,
    Failed,
    Completed,
    #[serde(untagged)]
    Unknown(String),
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Session {
    name: String,
    id: String,
    pub title: String,
    pub state: State,
    pub url: String,
    pub outputs: Vec<Artifact>,
    pub archived: bool,
}

impl Session {
    /// It becomes part of a path.
    pub fn id(&self) -> Result<String, Error> {
        let id = self.name.strip_prefix("sessions/").unwrap_or(&self.id);
        let is_plain =
            (1..=128).contains(&id.len()) && id.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
        is_plain.then(|| id.to_owned()).ok_or_else(|| Error::Malformed("a session has no usable id".into()))
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Activity {
    name: String,
    id: String,
    pub create_time: String,
    pub artifacts: Vec<Artifact>,
    pub agent_messaged: Option<Said>,
    pub user_messaged: Option<Said>,
    pub plan_generated: Option<PlanGenerated>,
    pub progress_updated: Option<Step>,
    pub session_completed: Option<IgnoredAny>,
    pub session_failed: Option<Said>,
}

impl Activity {
    pub fn key(&self) -> &str {
        if self.id.is_empty() { &self.name } else { &self.id }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Said {
    #[serde(alias = "agentMessage", alias = "userMessage", alias = "reason")]
    pub text: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct PlanGenerated {
    pub plan: Plan,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Plan {
    pub steps: Vec<Step>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Step {
    pub title: String,
    pub description: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Artifact {
    pub change_set: Option<ChangeSet>,
    pub bash_output: Option<BashOutput>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ChangeSet {
    pub git_patch: Option<Patch>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Patch {
    pub unidiff_patch: String,
    pub base_commit_id: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct BashOutput {
    pub command: String,
    pub output: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Page<T> {
    #[serde(default = "Vec::new", alias = "sessions", alias = "activities")]
    pub items: Vec<T>,
    next_page_token: Option<String>,
}

impl<T> Page<T> {
    pub fn next(&self) -> Option<String> {
        self.next_page_token.clone().filter(|token| !token.is_empty())
    }
}

#[derive(Clone)]
pub struct Api {
    pub guard: Guard,
    pub key: Credential,
}

impl Api {
    async fn call<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, Option<&str>)],
        json: Option<&Value>,
    ) -> Result<T, Error> {
        let mut url = self.guard.own().clone();
        url.set_path(&format!("{}/{path}", self.guard.own().path().trim_end_matches('/')));
        for (name, value) in query.iter().filter_map(|(name, value)| Some((name, (*value)?))) {
            url.query_pairs_mut().append_pair(name, value);
        }
        let request = Request { json, credential: Some(&self.key), ..Request::default() };
        self.guard.send(url.as_str(), request).await?.json(MAX_REPLY_BYTES).await
    }

    /// Succeeds if the key is good.
    pub async fn sources(&self) -> Result<IgnoredAny, Error> {
        self.call("sources", &[("pageSize", Some("1"))], None).await
    }

    pub async fn source(&self, name: &str) -> Result<IgnoredAny, Error> {
        self.call(name, &[], None).await
    }

    pub async fn create(&self, session: &Value) -> Result<Session, Error> {
        self.call("sessions", &[], Some(session)).await
    }

    pub async fn session(&self, id: &str) -> Result<Session, Error> {
        self.call(&format!("sessions/{id}"), &[], None).await
    }

    pub async fn sessions(&self, token: Option<&str>) -> Result<Page<Session>, Error> {
        self.call("sessions", &[("pageSize", Some(PAGE_SIZE)), ("pageToken", token)], None).await
    }

    /// Those newer than `after`. Just after a session is created, its list may not exist yet.
    pub async fn activities(
        &self,
        id: &str,
        after: Option<&str>,
        token: Option<&str>,
    ) -> Result<Page<Activity>, Error> {
        let filter = after.map(|time| format!("create_time>\"{time}\""));
        let page_of = async |size| {
            let query = [("pageSize", Some(size)), ("pageToken", token), ("filter", filter.as_deref())];
            self.call(&format!("sessions/{id}/activities"), &query, None).await
        };
        match page_of(PAGE_SIZE).await {
            Err(Error::TooLarge(_)) => page_of(SMALL_PAGE_SIZE).await,
            Err(error) if error.status() == Some(404) && token.is_none() => {
                Ok(Page { items: Vec::new(), next_page_token: None })
            }
            page => page,
        }
    }

    pub async fn send(&self, id: &str, prompt: &str) -> Result<(), Error> {
        self.act(id, "sendMessage", json!({"prompt": prompt})).await
    }

    pub async fn approve_plan(&self, id: &str) -> Result<(), Error> {
        self.act(id, "approvePlan", json!({})).await
    }

    pub async fn archive(&self, id: &str) -> Result<(), Error> {
        self.act(id, "archive", json!({})).await
    }

    async fn act(&self, id: &str, verb: &str, body: Value) -> Result<(), Error> {
        self.call::<IgnoredAny>(&format!("sessions/{id}:{verb}"), &[], Some(&body)).await.map(drop)
    }
}
