//! Jules's API, with one repository and pages of two. A session plans at once, and then waits for the test.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;

use axum::extract::Query;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Heard, Service};
use crate::support::until;

pub const KEY: &str = "dummy-jules-key";
const SOURCE: &str = "sources/github/acme/calc";
const PAGE: usize = 2;

struct Record {
    json: Value,
    activities: Vec<Value>,
}

pub struct Jules {
    service: Service,
    sessions: Arc<Mutex<Vec<Record>>>,
}

impl Deref for Jules {
    type Target = Service;

    fn deref(&self) -> &Service {
        &self.service
    }
}

pub struct Session<'a> {
    jules: &'a Jules,
    index: usize,
}

impl Jules {
    pub fn start() -> Self {
        let sessions = Arc::<Mutex<Vec<Record>>>::default();
        let shared = sessions.clone();
        Self { service: Service::start(move |heard| answer(&mut shared.lock(), heard)), sessions }
    }

    pub fn base_url(&self) -> String {
        format!("{}/v1alpha", self.url)
    }

    /// The section of a worker `jules` that calls it.
    pub fn worker(&self) -> String {
        format!("[workers.jules]\nkind = \"jules\"\nurl = \"{}\"\npoll = \"50ms\"\n", self.base_url())
    }

    pub fn count(&self) -> usize {
        self.sessions.lock().len()
    }

    /// Its `number`th session, from 1, once that exists.
    #[track_caller]
    pub fn session(&self, number: usize) -> Session<'_> {
        until(|| self.count() >= number);
        Session { jules: self, index: number - 1 }
    }
}

impl Session<'_> {
    pub fn field(&self, name: &str) -> Value {
        self.jules.sessions.lock()[self.index].json[name].clone()
    }

    /// Returns once its plan is approved.
    #[track_caller]
    pub fn works(&self) -> &Self {
        until(|| self.field("state") == "IN_PROGRESS");
        self
    }

    pub fn becomes(&self, state: &str, activity: Value) {
        let record = &mut self.jules.sessions.lock()[self.index];
        record.json["state"] = state.into();
        record.add("agent", activity);
    }

    pub fn patches(&self, base: &str, diff: &str) {
        let change = json!({"changeSet": {"source": SOURCE, "gitPatch": {"unidiffPatch": diff, "baseCommitId": base}}});
        self.becomes("IN_PROGRESS", json!({"progressUpdated": {"title": "Edited"}, "artifacts": [change]}));
    }

    pub fn completes(&self, words: &str) {
        self.becomes("IN_PROGRESS", json!({"agentMessaged": {"agentMessage": words}}));
        self.becomes("COMPLETED", json!({"sessionCompleted": {}}));
    }

    pub fn returns(&self, base: &str, diff: &str) {
        self.patches(base, diff);
        self.completes("Done.");
    }
}

impl Record {
    fn add(&mut self, originator: &str, mut activity: Value) {
        let number = self.activities.len() + 1;
        activity["name"] = format!("{}/activities/a{number}", self.json["name"].as_str().unwrap()).into();
        (activity["id"], activity["originator"]) = (format!("a{number}").into(), originator.into());
        // Two at a time, since a time does not tell activities apart.
        activity["createTime"] = format!("2027-01-01T00:00:{:02}.500000Z", number / 2).into();
        self.activities.push(activity);
    }
}

pub fn error(status: StatusCode, name: &str) -> Response {
    (status, super::json(&json!({"error": {"code": status.as_u16(), "message": name, "status": name}}))).into_response()
}

/// As in every API of Google's, an empty list is left out.
fn page(key: &str, items: &[&Value], query: &HashMap<String, String>) -> Response {
    let start = query.get("pageToken").map_or(0, |token| token.parse().unwrap());
    let (end, mut page) = (items.len().min(start + PAGE), json!({}));
    if start < end {
        page[key] = json!(items[start..end]);
    }
    if end < items.len() {
        page["nextPageToken"] = end.to_string().into();
    }
    super::json(&page)
}

fn create(sessions: &mut Vec<Record>, asked: &Value) -> Response {
    let is_known = |mode: &Value| *mode == "AUTO_CREATE_PR" || *mode == "AUTOMATION_MODE_UNSPECIFIED";
    if !asked.get("automationMode").is_none_or(is_known) || asked["sourceContext"]["source"] != SOURCE {
        return error(StatusCode::BAD_REQUEST, "INVALID_ARGUMENT");
    }
    let (id, mut json) = (format!("9922337203685477580{}", sessions.len()), asked.clone());
    (json["name"], json["url"]) = (format!("sessions/{id}").into(), format!("https://jules.test/{id}").into());
    (json["id"], json["createTime"]) = (id.into(), "2027-01-01T00:00:00Z".into());
    let reply = super::json(&json);
    json["state"] = if asked["requirePlanApproval"] == true { "AWAITING_PLAN_APPROVAL" } else { "IN_PROGRESS" }.into();
    let mut record = Record { json, activities: Vec::new() };
    record.add("agent", json!({"planGenerated": {"plan": {"id": "p1", "steps": [{"id": "s1", "title": "Mend add"}]}}}));
    sessions.push(record);
    reply
}

fn answer(sessions: &mut Vec<Record>, heard: &Heard) -> Response {
    if heard.header("x-goog-api-key") != Some(KEY) {
        return error(StatusCode::UNAUTHORIZED, "UNAUTHENTICATED");
    }
    let Query(query) =
        Query::<HashMap<String, String>>::try_from_uri(&format!("/?{}", heard.query).parse().unwrap()).unwrap();
    let repo = json!({"owner": "acme", "repo": "calc", "defaultBranch": {"displayName": "main"}});
    let source = json!({"name": SOURCE, "id": "github/acme/calc", "githubRepo": repo});
    let (method, path) = heard.call.split_once(" /v1alpha/").unwrap_or_default();
    let named = |record: &&mut Record| path.starts_with(record.json["name"].as_str().unwrap());
    match (method, path) {
        ("GET", "sources") => page("sources", &[&source], &query),
        ("GET", SOURCE) => super::json(&source),
        ("POST", "sessions") => create(sessions, &heard.body),
        ("GET", "sessions") => page("sessions", &sessions.iter().rev().map(|it| &it.json).collect::<Vec<_>>(), &query),
        _ => match sessions.iter_mut().find(named) {
            Some(record) => about(record, path.rsplit(['/', ':']).next().unwrap(), &heard.body, &query),
            None => error(StatusCode::NOT_FOUND, "NOT_FOUND"),
        },
    }
}

fn about(record: &mut Record, verb: &str, body: &Value, query: &HashMap<String, String>) -> Response {
    match verb {
        "activities" => {
            let after =
                query.get("filter").map(|filter| filter.strip_prefix("create_time>").unwrap().trim_matches('"'));
            let newer = record.activities.iter().filter(|activity| activity["createTime"].as_str() > after);
            return page("activities", &newer.collect::<Vec<_>>(), query);
        }
        "sendMessage" => record.add("user", json!({"userMessaged": {"userMessage": body["prompt"]}})),
        "approvePlan" if record.json["state"] != "AWAITING_PLAN_APPROVAL" => {
            return error(StatusCode::BAD_REQUEST, "FAILED_PRECONDITION");
        }
        "approvePlan" => {
            record.json["state"] = "IN_PROGRESS".into();
            record.add("user", json!({"planApproved": {"planId": "p1"}}));
        }
        "archive" => record.json["archived"] = true.into(),
        _ => return super::json(&record.json),
    }
    ().into_response()
}
