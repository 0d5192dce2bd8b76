//! The tools: each is one request to the hub.

use metacore_contracts::messages::{Handoff, NewTask, Signal};
use metacore_contracts::{DispatchId, schema};
use metacore_core::reroute::{Draft, Misfit};
use metacore_core::task::default_branch;
use metacore_engine::api::{GateReply, ListQuery, Rework};
use metacore_engine::{Error, Result};
use rmcp::model::{CallToolResult, ContentBlock, JsonObject, Tool, ToolAnnotations};
use schemars::JsonSchema;
use serde_json::{Value, json};

use crate::cli::args::Place;
use crate::cli::client::Client;
use crate::cli::commands::turns::verdict;

/// What `list` keeps of a task. Clients cut a long result short, and whole tasks would fill one with their evidence.
const LISTED: [&str; 8] = ["id", "state", "title", "repo", "target", "hold", "waiting", "merged_commit"];

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
struct Nothing {}

/// The schema of `T`, with one more required text field if `subject` names one.
fn arguments<T: JsonSchema>(subject: Option<&str>) -> Value {
    let mut schema = schema::of::<T>();
    schema["properties"] = schema["properties"].as_object().cloned().unwrap_or_default().into();
    if let Some(name) = subject {
        schema["properties"][name] = json!({"type": "string"});
        schema["required"] =
            schema["required"].as_array().into_iter().flatten().cloned().chain([name.into()]).collect();
    }
    schema
}

/// A worker's token says which dispatch it is for. An orchestrator takes an external task's turns, and must name it.
pub fn list(is_worker: bool) -> Vec<Tool> {
    let (dispatch, task) = ((!is_worker).then_some("dispatch"), Some("task_id"));
    let mut tools = vec![
        (
            "gate",
            "Run this turn's gates on the workspace as it is now, and get what fails. Use it until it passes.",
            arguments::<Nothing>(dispatch),
        ),
        (
            "handoff",
            "Record the handoff that ends this turn. `blocked` is always a safe decision.",
            arguments::<Handoff>(dispatch),
        ),
        (
            "reroute_draft",
            "As the map router: store the map and the entry at which the task should resume.",
            arguments::<Draft>(dispatch),
        ),
    ];
    if !is_worker {
        let mut submit = arguments::<NewTask>(None);
        submit["required"] = json!(["prompt", "files"]);
        submit["properties"]
            .as_object_mut()
            .map(|fields| ["require_tests", "changes_tests", "env"].map(|operators| fields.remove(operators)));
        tools.extend([
            ("submit", "Submit a task. `repo` is by default the current one. With the worker `external`, take its turns yourself with `next`.", submit),
            ("list", "List the newest tasks, in brief. `show` has the rest.", arguments::<ListQuery>(None)),
            ("show", "Get a task's state, gates, path and hold.", arguments::<Nothing>(task)),
            ("next", "For an external task: land its dispatch if that has a handoff, and get the pending one, with its prompt and workspace.", arguments::<Nothing>(task)),
            ("reroute_request", "Ask the router to move a task that is held as `needs-orchestrator` to another map.", arguments::<Misfit>(task)),
            ("rework", "Send a task that is held as `needs-orchestrator` back to its agent, with instructions.", arguments::<Rework>(task)),
            ("cancel", "Stop a task. Its work is kept as a branch.", arguments::<Signal>(None)),
        ]);
    }
    let tool = |(name, about, schema): (&'static str, &'static str, Value)| {
        let tool = Tool::new(name, about, rmcp::model::object(schema));
        // Without the hint, a client takes a tool for one that may destroy something.
        if matches!(name, "list" | "show") { tool.annotate(ToolAnnotations::new().read_only(true)) } else { tool }
    };
    tools.into_iter().map(tool).collect()
}

pub struct Session {
    pub client: Client,
    /// The dispatch of a worker's token.
    pub dispatch: Option<DispatchId>,
    /// The server runs in its user's folder, so the repository there is the default.
    pub has_cwd: bool,
}

fn take(arguments: &mut JsonObject, name: &str) -> Result<String> {
    let value = arguments.remove(name).and_then(|value| value.as_str().map(str::to_owned));
    value.ok_or_else(|| Error::invalid(format!("`{name}` is needed, as a string")))
}

impl Session {
    pub async fn call(&self, tool: &str, mut arguments: JsonObject) -> Result<CallToolResult> {
        let client = &self.client;
        let subject = match (tool, self.dispatch) {
            ("gate" | "handoff" | "reroute_draft", Some(own)) if !arguments.contains_key("dispatch") => own.to_string(),
            ("gate" | "handoff" | "reroute_draft", _) => take(&mut arguments, "dispatch")?,
            ("submit" | "list", _) => String::new(),
            _ => take(&mut arguments, "task_id")?,
        };
        let call = match tool {
            "gate" => {
                let reply: GateReply = client.post(&["dispatches", &subject, "gate"])?.send().await?;
                let mut result = CallToolResult::structured(json!(reply));
                result.content = vec![ContentBlock::text(verdict(&reply).plain())];
                // Claude Code would show its model the JSON in place of the short text that is written for it.
                result.structured_content.take_if(|_| self.dispatch.is_some());
                return Ok(result);
            }
            "list" => {
                let query: ListQuery = serde_json::from_value(arguments.into()).map_err(Error::invalid)?;
                let mut tasks: Vec<JsonObject> = client.get(&["tasks"])?.query(&query).send().await?;
                tasks.iter_mut().for_each(|task| task.retain(|field, _| LISTED.contains(&field.as_str())));
                return Ok(CallToolResult::structured(json!({"tasks": tasks})));
            }
            "handoff" => client.post(&["dispatches", &subject, "handoff"])?.json(&arguments),
            "reroute_draft" => client.post(&["dispatches", &subject, "reroute"])?.json(&arguments),
            "submit" => client.post(&["tasks"])?.json(&self.with_defaults(arguments)?),
            "show" => client.get(&["tasks", &subject])?,
            "next" => client.post(&["tasks", &subject, "next"])?,
            "reroute_request" => client.post(&["tasks", &subject, "reroute"])?.json(&arguments),
            "rework" => client.post(&["tasks", &subject, "rework"])?.json(&arguments),
            "cancel" => client
                .post(&["events"])?
                .json(&json!({"type": "cancel", "task_id": subject, "reason": arguments.get("reason")})),
            _ => return Err(Error::invalid(format!("there is no tool `{tool}`"))),
        };
        Ok(CallToolResult::structured(call.send().await?))
    }

    fn with_defaults(&self, mut task: JsonObject) -> Result<JsonObject> {
        let branch = default_branch(task.get("prompt").and_then(Value::as_str).unwrap_or_default());
        task.entry("branch").or_insert(branch.into());
        if self.has_cwd && !task.contains_key("repo") {
            let here = Place::default().query()?;
            task.insert("repo".into(), here.repo.into());
            task.entry("target").or_insert(here.target.into());
        }
        Ok(task)
    }
}
