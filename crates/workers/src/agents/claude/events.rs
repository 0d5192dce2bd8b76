//! What Claude Code's events mean, and the messages that it takes.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use metacore_contracts::{Timestamp, Usage};
use serde_json::{Value, json};

use super::ADVICE;
use crate::agents::{REFUSALS, call, count, plain_id, words};
use crate::dialect::{Dialect, Link, Signal};
use crate::handoff::Reader;
use crate::spending::{Meter, SessionFile};
use crate::trouble::Trouble;
use crate::{Failure, LineKind, Nudged, TurnEnd};

/// A wait of the program's own that is longer than this is left to the hub, which pauses all tasks.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// Attempts, about half a minute's worth, at a server that fails or cannot be reached.
const MOST_ATTEMPTS: u64 = 7;
/// How many messages may be under way at once, with subagents.
const OPEN_MESSAGES: usize = 64;

pub fn user_message(text: &str) -> Signal {
    input(json!({"type": "user", "message": {"role": "user", "content": text}}))
}

fn input(message: Value) -> Signal {
    Signal::Send(format!("{message}\n").into())
}

/// The totals of a whole conversation, earlier turns included.
fn total(models: &Value, cost: &Value) -> Usage {
    let mut total = Usage { cost_usd: cost.as_f64().unwrap_or(0.0), ..Usage::default() };
    for model in models.as_object().into_iter().flat_map(|models| models.values()) {
        let input_tokens = count(&model["inputTokens"]).saturating_add(count(&model["cacheCreationInputTokens"]));
        total += Usage { input_tokens, output_tokens: count(&model["outputTokens"]), cost_usd: 0.0 };
    }
    total
}

pub fn recorded_total(record: &Value) -> Option<Usage> {
    (record["type"] == "cost-state").then(|| total(&record["modelUsage"], &record["totalCostUSD"]))
}

fn trouble(kind: &Value, status: &Value) -> Trouble {
    match kind.as_str() {
        Some("rate_limit") => Trouble::RateLimit,
        Some("authentication_failed" | "oauth_org_not_allowed") => Trouble::Login,
        Some("billing_error") => Trouble::Billing,
        _ => Trouble::of_status(count(status)),
    }
}

pub struct Events {
    link: Link,
    meter: Meter,
    session: SessionFile,
    /// The conversation's tokens, by the messages that were streamed.
    streamed: Usage,
    /// The latest messages and what each has used so far. Several events tell of each.
    messages: VecDeque<(Value, Usage)>,
    /// The kind of error that the latest message stood for.
    trouble: Option<Value>,
    /// When a subscription's limit is lifted.
    resets: Option<Timestamp>,
    model: Option<String>,
    read: Reader,
    answer: Option<TurnEnd>,
}

impl Events {
    /// `earlier` is what the conversation had used before this turn.
    pub fn new(link: Link, session: SessionFile, earlier: Usage, read: Reader) -> Self {
        let (meter, messages) = (Meter::new(link.clone(), earlier), VecDeque::new());
        Self {
            link,
            meter,
            session,
            streamed: earlier,
            messages,
            trouble: None,
            resets: None,
            model: None,
            read,
            answer: None,
        }
    }

    fn count_message(&mut self, id: &Value, usage: &Value) {
        let input_tokens = count(&usage["input_tokens"]).saturating_add(count(&usage["cache_creation_input_tokens"]));
        let usage = Usage { input_tokens, output_tokens: count(&usage["output_tokens"]), cost_usd: 0.0 };
        let known = self.messages.iter().rposition(|(known, _)| id.is_null() || known == id);
        let (id, mut counted) = known.and_then(|at| self.messages.remove(at)).unwrap_or((id.clone(), Usage::default()));
        let more = usage.since(&counted);
        counted += more;
        self.messages.push_back((id, counted));
        self.messages.drain(..self.messages.len().saturating_sub(OPEN_MESSAGES));
        self.streamed += more;
        self.meter.reach(self.streamed);
    }

    fn message(&mut self, event: &Value) {
        for block in event["message"]["content"].as_array().into_iter().flatten() {
            let (kind, text) = match block["type"].as_str() {
                Some("text") if event["error"].is_string() => (LineKind::Error, words(&block["text"])),
                Some("text") if event["type"] == "assistant" => (LineKind::Say, words(&block["text"])),
                Some("text") => (LineKind::Output, words(&block["text"])),
                Some("tool_use") => (LineKind::Tool, call(&words(&block["name"]), &block["input"])),
                Some("tool_result") => (LineKind::ToolResult, words(&block["content"])),
                _ => continue,
            };
            self.link.write(kind, text);
        }
    }

    fn failure(&self, trouble: Trouble, message: &str, wait: Option<Duration>) -> Failure {
        trouble.failure(message, self.resets.map(|at| at.since(SystemTime::now().into())).or(wait), ADVICE)
    }

    fn retry(&mut self, event: &Value) {
        let (attempt, wait) = (count(&event["attempt"]), Duration::from_millis(count(&event["retry_delay_ms"])));
        let status = event["error_status"].as_u64().map_or("no answer".into(), |status| format!("status {status}"));
        let message = format!("the request to the model failed with {status}");
        self.link.write(LineKind::Error, &message);
        let trouble = trouble(&event["error"], &event["error_status"]);
        let lasting = if trouble == Trouble::Other {
            attempt >= MOST_ATTEMPTS
        } else {
            attempt >= REFUSALS || wait > LONGEST_WAIT
        };
        if lasting {
            self.link.fail(self.failure(trouble, &message, (wait > LONGEST_WAIT).then_some(wait)));
        }
    }

    fn result(&self, event: &Value) -> TurnEnd {
        let said = words(&event["result"]);
        // An error of the API comes as a "success" too.
        if event["subtype"] == "success" && event["is_error"] == false {
            let given = &event["structured_output"];
            return TurnEnd::Done { handoff: (self.read)(&if given.is_object() { given.to_string() } else { said }) };
        } else if event["subtype"] == "error_max_budget_usd" {
            return TurnEnd::Failed(Failure::OverBudget);
        }
        let message = if said.is_empty() { format!("{} {}", words(&event["subtype"]), event["errors"]) } else { said };
        let trouble = trouble(self.trouble.as_ref().unwrap_or(&Value::Null), &event["api_error_status"]);
        TurnEnd::Failed(self.failure(trouble, &message, None))
    }
}

impl Dialect for Events {
    fn event(&mut self, line: &[u8]) -> bool {
        let Ok(event) = serde_json::from_slice::<Value>(line) else { return false };
        match (event["type"].as_str(), event["subtype"].as_str()) {
            (Some("system"), Some("init")) => {
                // A background command that ends starts another round, with a result of its own.
                self.answer = None;
                if let Some(id) = event["session_id"].as_str().and_then(plain_id) {
                    self.session.follow(id);
                    self.link.conversation(id);
                }
            }
            (Some("system"), Some("api_retry")) => self.retry(&event),
            (Some("stream_event"), _) => match (event["event"]["type"].as_str(), &event["event"]) {
                (Some("message_start"), start) => {
                    self.count_message(&start["message"]["id"], &start["message"]["usage"])
                }
                (Some("message_delta"), delta) => self.count_message(&event["api_message_id"], &delta["usage"]),
                _ => {}
            },
            (Some("assistant"), _) => {
                self.trouble = event.get("error").cloned();
                self.model = event["message"]["model"].as_str().map(String::from);
                self.count_message(&event["message"]["id"], &event["message"]["usage"]);
                self.message(&event);
            }
            (Some("control_request"), _) if event["request"]["subtype"] == "can_use_tool" => {
                let allowed = json!({"behavior": "allow", "updatedInput": event["request"]["input"]});
                let response = json!({"subtype": "success", "request_id": event["request_id"], "response": allowed});
                self.link.signal(input(json!({"type": "control_response", "response": response})));
            }
            (Some("user"), _) => self.message(&event),
            (Some("rate_limit_event"), _) => {
                let limit = &event["rate_limit_info"];
                let resets = limit["resetsAt"].as_u64().filter(|_| limit["status"] == "rejected");
                self.resets = resets.map(|seconds| Timestamp(seconds.saturating_mul(1000)));
            }
            (Some("result"), _) => {
                self.meter.reach(total(&event["modelUsage"], &event["total_cost_usd"]));
                self.answer = Some(self.result(&event));
                self.link.signal(Signal::CloseInput);
            }
            (kind, _) => return kind.is_some(),
        }
        true
    }

    fn tick(&mut self) {
        self.session.read_more(|record| recorded_total(record).into_iter().for_each(|total| self.meter.reach(total)));
    }

    fn model(&self) -> Option<String> {
        self.model.clone()
    }

    fn nudge(&mut self, text: &str) -> Nudged {
        self.link.signal(user_message(text));
        Nudged::Delivered
    }

    fn answer(&self) -> Option<TurnEnd> {
        self.answer.clone()
    }
}
