//! Telling the operator that a task is held, merged or failed. It follows the log, so a crash repeats a
//! notification and never loses one.

use std::process::Stdio;
use std::time::Duration;

use metacore_contracts::settings::NotifySettings;
use metacore_core::{Entry, Event, HubEvent, Record};
use metacore_store::Row;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use crate::effects::BACKOFF;
use crate::ledger::decode;
use crate::{Engine, Error, Result, blocking};

const CURSOR: &str = "notified";
const TIMEOUT: Duration = Duration::from_secs(30);
const RETRIES: usize = 6;

fn is_on(settings: &NotifySettings) -> bool {
    !settings.run.is_empty() || settings.url.is_some()
}

impl Engine {
    pub(crate) async fn notify(self) {
        while let Some(Err(error)) = self.shutdown.run_until_cancelled(self.follow_and_notify()).await {
            tracing::error!("notifications wait for the store: {error}");
            _ = self.sleep(BACKOFF[4]).await;
        }
    }

    async fn follow_and_notify(&self) -> Result<()> {
        let head = self.supervisor.head.borrow().seq;
        let stored = self.store.records(CURSOR)?.first().map(|(_, json)| decode::<Option<u64>>(CURSOR, json));
        let mut saved = stored.transpose()?.flatten();
        let mut cursor = saved.unwrap_or(self.first_head.seq).min(head);
        let (mut heads, mut switched_on) = (self.supervisor.head.subscribe(), self.site.reloaded.subscribe());
        loop {
            let settings = self.site.settings().notify.clone();
            // With no cursor stored, a hub that turns notifications on later does not send its whole past.
            if saved.is_some() != is_on(&settings) {
                saved = self.save_cursor(is_on(&settings).then_some(cursor)).await;
            }
            if !is_on(&settings) {
                _ = switched_on.changed().await;
                cursor = heads.borrow().seq;
                continue;
            }
            _ = heads.wait_for(|head| head.seq > cursor).await;
            for row in self.rows_after(cursor).await? {
                cursor = row.seq;
                if let Some(notification) = self.notification(&row) {
                    self.deliver(&self.site.settings().notify, &notification).await;
                    saved = self.save_cursor(Some(cursor)).await;
                }
            }
        }
    }

    async fn save_cursor(&self, cursor: Option<u64>) -> Option<u64> {
        let (store, json) = (self.store.clone(), json!(cursor).to_string());
        let record = metacore_store::Record { kind: CURSOR, key: String::new(), json };
        if let Err(error) = blocking(move || store.put(&record)).await {
            tracing::warn!("a notification may be sent again: {error}");
        }
        cursor
    }

    fn notification(&self, row: &Row) -> Option<Value> {
        let Entry { at, record, .. } = serde_json::from_str(&row.entry).ok()?;
        let id = format!("{}:{}", self.hub_id(), row.seq);
        let (task, event) = match record {
            Record::Task { task, event } => (task, event),
            Record::Hub { event: HubEvent::PromptRolledOut { agent, step, .. } } => {
                let text = format!("The prompt of {agent}: {step}");
                return Some(
                    json!({"id": id, "event": "prompt", "at": at, "text": text, "agent": agent, "step": step}),
                );
            }
            Record::Hub { .. } => return None,
        };

        let (event, what) = match event {
            Event::Held { hold } => ("held", format!("is held ({}): {}", hold.kind, hold.cause)),
            Event::Merged { commit } => ("merged", format!("merged as {}", commit.short())),
            Event::Failed { reason } => ("failed", format!("failed: {reason}")),
            _ => return None,
        };
        let task = self.task(task).ok()?;
        let text = format!("{} \"{}\" {what}", task.id, task.title());
        Some(json!({"id": id, "event": event, "at": at, "text": text, "task": task.summary(None)}))
    }

    async fn deliver(&self, settings: &NotifySettings, notification: &Value) {
        let body = notification.to_string();
        if let [program, arguments @ ..] = settings.run.as_slice() {
            self.with_retries(|| run(program, arguments, &body)).await;
        }
        if let (Some(url), Some(variable)) = (&settings.url, &settings.secret_env) {
            self.with_retries(|| post(url, variable, &body)).await;
        }
    }

    async fn with_retries<F: Future<Output = Result<()>>>(&self, send: impl Fn() -> F) {
        let mut waits = BACKOFF.into_iter().take(RETRIES);
        while let Err(error) =
            tokio::time::timeout(TIMEOUT, send()).await.unwrap_or_else(|late| Err(Error::unavailable(late)))
        {
            let Some(wait) = waits.next() else {
                return tracing::error!("a notification was given up: {}", self.site.redact(&error.message));
            };
            tokio::time::sleep(wait).await;
        }
    }
}

async fn run(program: &str, arguments: &[String], body: &str) -> Result<()> {
    let mut command = tokio::process::Command::new(program);
    let mut child = command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::null()).kill_on_drop(true).spawn()?;
    if let Some(mut stdin) = child.stdin.take() {
        // A command that only rings a bell does not read it.
        _ = stdin.write_all(format!("{body}\n").as_bytes()).await;
    }
    let status = child.wait().await?;
    if status.success() { Ok(()) } else { Err(Error::unavailable(format!("`{program}` ended with {status}"))) }
}

async fn post(url: &str, variable: &str, body: &str) -> Result<()> {
    let secret = std::env::var(variable).ok().filter(|secret| !secret.is_empty());
    let secret =
        secret.ok_or_else(|| Error::invalid(format!("{variable} is not set, so the webhook cannot be signed")))?;
    let signature = format!("sha256={}", crate::tokens::sign(secret.as_bytes(), body.as_bytes()));
    let send = async {
        let request = metacore_http::http_client().build()?.post(url).header("content-type", "application/json");
        request.header("x-metacore-signature-256", signature).body(body.to_owned()).send().await
    };
    // A webhook's URL is often its only secret.
    let status = send.await.map_err(|error| Error::unavailable(error.without_url()))?.status();
    if status.is_success() { Ok(()) } else { Err(Error::unavailable(format!("the webhook answered {status}"))) }
}
