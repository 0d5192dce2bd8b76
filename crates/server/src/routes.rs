//! The table of routes, from which both the router and the OpenAPI document are made.

use axum::handler::Handler;
use axum::http::{StatusCode, header};
use axum::routing::{MethodFilter, MethodRouter, on};
use metacore_contracts::messages::{Handoff, NewTask, TaskEvent};
use metacore_contracts::plan::Plan;
use metacore_contracts::{DispatchId, TaskId, schema};
use metacore_core::Action::{self, Browse, Drive, Operate, Read, TakeTurn, Work};
use metacore_core::reroute::{Draft, Misfit};
use metacore_core::view::TaskView;
use metacore_engine::api::*;
use metacore_engine::receipt::{Envelope, PublicKey};
use metacore_engine::{Address, Engine, Input};
use schemars::JsonSchema;
use serde_json::Value;

use crate::extract::{Call, Id, Json, Posted, Query, Reply};
use crate::streams::{self, After, EVENT_STREAM, JSON_LINES};

type Schema = fn() -> Value;

pub struct Route {
    pub method: &'static str,
    pub path: &'static str,
    pub summary: &'static str,
    /// What the engine asks of the caller.
    pub action: Action,
    pub query: Option<Schema>,
    pub body: Option<Schema>,
    pub reply: (&'static str, Schema),
    /// It honours `Idempotency-Key`, and what it refuses goes to the DLQ.
    pub is_input: bool,
    pub handler: MethodRouter<Engine>,
}

/// `line` is the method and the path.
fn route<T: 'static>(
    line: &'static str,
    action: Action,
    summary: &'static str,
    handler: impl Handler<T, Engine>,
) -> Route {
    let (method, path) = line.split_once(' ').expect("a route has a method and a path");
    let handler = on(if method == "GET" { MethodFilter::GET } else { MethodFilter::POST }, handler);
    let reply = (JSON, schema::of::<Accepted> as Schema);
    Route { method, path, summary, action, query: None, body: None, reply, is_input: false, handler }
}

impl Route {
    fn query<T: JsonSchema>(self) -> Self {
        Self { query: Some(schema::of::<T>), ..self }
    }

    fn takes<T: JsonSchema>(self) -> Self {
        Self { body: Some(schema::of::<T>), ..self }
    }

    fn gives<T: JsonSchema>(self) -> Self {
        self.gives_as::<T>(JSON)
    }

    fn gives_as<T: JsonSchema>(self, media_type: &'static str) -> Self {
        Self { reply: (media_type, schema::of::<T>), ..self }
    }
}

const JSON: &str = "application/json";
const DIFF: &str = "text/x-diff";

async fn receive(posted: Posted, to: Address) -> Reply<Json<Accepted>> {
    let input = Input { to, body: &posted.body, idempotency_key: posted.idempotency_key.as_deref() };
    Ok(Json(posted.engine.receive(posted.sender, input).await?.into()))
}

/// A route to the engine's one door, for input about the task or dispatch in its path.
fn input<T>(line: &'static str, action: Action, summary: &'static str, to: fn(T) -> Address) -> Route
where
    T: std::str::FromStr<Err: std::fmt::Display> + Send + 'static,
{
    let handler = async move |Id(id): Id<T>, posted: Posted| {
        if id.is_err() {
            posted.sender.clone()?.may(action)?;
        }
        receive(posted, to(id?)).await
    };
    Route { is_input: true, ..route(line, action, summary, handler) }
}

pub fn all() -> Vec<Route> {
    [inputs(), tasks(), review(), learning(), hub()].into_iter().flatten().collect()
}

fn inputs() -> Vec<Route> {
    let submit = async |posted: Posted| receive(posted, Address::NewTask).await.map(|task| (StatusCode::CREATED, task));
    let ticket = async |posted: Posted| receive(posted, Address::Ticket).await.map(|task| (StatusCode::CREATED, task));
    let event = async |posted: Posted| receive(posted, Address::Event).await;
    vec![
        Route { is_input: true, ..route("POST /v1/tasks", Drive, "Submit a task", submit).takes::<NewTask>() },
        Route {
            is_input: true,
            ..route("POST /v1/tickets", Drive, "Submit a task for an issue on a forge", ticket).takes::<NewTicket>()
        },
        Route {
            is_input: true,
            ..route("POST /v1/events", Work, "Send an event; its type decides the role", event).takes::<TaskEvent>()
        },
        input("POST /v1/tasks/{id}/rework", Drive, "Send a held task back to its agent", Address::Rework)
            .takes::<Rework>(),
        input("POST /v1/tasks/{id}/label", Operate, "Say whether a task's approval was right", Address::Label)
            .takes::<NewLabel>(),
        input("POST /v1/tasks/{id}/retry", Operate, "Try a held task again", Address::Retry).takes::<Retry>(),
        input("POST /v1/tasks/{id}/revert", Operate, "Submit a task that undoes a merged one", Address::Revert),
        input("POST /v1/tasks/{id}/reroute", Drive, "Ask the router for another map", Address::RerouteRequest)
            .takes::<Misfit>(),
        input("POST /v1/dispatches/{id}/handoff", TakeTurn, "Record a handoff, as JSON or YAML", Address::Handoff)
            .takes::<Handoff>(),
        input("POST /v1/dispatches/{id}/reroute", TakeTurn, "Store the router's draft", Address::RerouteDraft)
            .takes::<Draft>(),
    ]
}

fn tasks() -> Vec<Route> {
    type Task = Id<TaskId>;
    let list = async |Call(engine, caller): Call, Query(query)| Reply::Ok(Json(engine.list(caller, query).await?));
    let show = async |Call(engine, caller): Call, Id(id): Task| Reply::Ok(Json(engine.show(caller, id?)?));
    let diff = async |Call(engine, caller): Call, Id(id): Task| {
        Reply::Ok(([(header::CONTENT_TYPE, DIFF)], engine.diff(caller, id?).await?))
    };
    let logs = async |Call(engine, caller): Call, Id(id): Task, Query(query)| {
        Reply::Ok(Json(engine.logs(caller, id?, query).await?))
    };
    let next = async |Call(engine, caller): Call, Id(id): Task| Reply::Ok(Json(engine.next(caller, id?).await?));
    let gate = async |Call(engine, caller): Call, Id(id): Id<DispatchId>, Query(GateQuery { mode })| {
        Reply::Ok(Json(engine.gate(caller, id?, mode).await?))
    };
    vec![
        route("GET /v1/tasks", Browse, "List tasks", list).query::<ListQuery>().gives::<Vec<TaskView>>(),
        route("GET /v1/tasks/{id}", Read, "Show a task", show).gives::<TaskView>(),
        route("GET /v1/tasks/{id}/diff", Read, "A task's work against its base", diff).gives_as::<String>(DIFF),
        route("GET /v1/tasks/{id}/logs", Drive, "A page of a task's transcript", logs)
            .query::<LogQuery>()
            .gives::<LogPage>(),
        route("POST /v1/tasks/{id}/next", Drive, "Land an external task's dispatch, and get the next", next)
            .gives::<NextReply>(),
        route("POST /v1/dispatches/{id}/gate", TakeTurn, "Run the gates on a dispatch's workspace", gate)
            .query::<GateQuery>()
            .gives::<GateReply>(),
        route("POST /v1/watch", Read, "Follow tasks until each has ended or is held", streams::watch)
            .takes::<Vec<TaskId>>()
            .gives_as::<TaskView>(JSON_LINES),
    ]
}

fn review() -> Vec<Route> {
    type Task = Id<TaskId>;
    let inbox = async |Call(engine, caller): Call| Reply::Ok(Json(engine.inbox(caller).await?));
    let changes = async |Call(engine, caller): Call, Id(id): Task| Reply::Ok(Json(engine.changes(caller, id?).await?));
    let history = async |Call(engine, caller): Call, Id(id): Task| Reply::Ok(Json(engine.history(caller, id?).await?));
    let link = async |Call(engine, caller): Call| Reply::Ok(Json(engine.sign_in_link(caller)?));
    vec![
        route("GET /v1/inbox", Browse, "What is held, running, queued and merged today", inbox).gives::<Inbox>(),
        route("GET /v1/tasks/{id}/changes", Read, "A task's diff file by file, with marks", changes).gives::<Changes>(),
        route("GET /v1/tasks/{id}/history", Drive, "A task's rows of the log", history).gives::<Vec<Value>>(),
        route("POST /v1/sign-in-links", Operate, "Make a link that signs in to the console", link)
            .gives::<SignInLink>(),
    ]
}

fn learning() -> Vec<Route> {
    let calibration =
        async |Call(engine, caller): Call, Query(query)| Reply::Ok(Json(engine.calibration(caller, query)?));
    let prompts = async |Call(engine, caller): Call, Query(repo)| Reply::Ok(Json(engine.prompts(caller, repo).await?));
    let change = async |Call(engine, caller): Call, Id(agent): Id<String>, Query(repo), Json(request)| {
        Reply::Ok(Json(engine.change_prompt(caller, repo, agent?, request).await?))
    };
    let plan = async |Call(engine, caller): Call, Json(request)| Reply::Ok(Json(engine.plan(caller, request).await?));
    vec![
        route("GET /v1/calibration", Browse, "How far each arbiter's confidence holds", calibration)
            .query::<CalibrationQuery>()
            .gives::<CalibrationView>(),
        route("GET /v1/prompts", Browse, "Each prompt version and its record", prompts)
            .query::<RepoQuery>()
            .gives::<Vec<PromptVersion>>(),
        route("POST /v1/prompts/{id}", Operate, "Start, promote or roll back an agent's canary", change)
            .query::<RepoQuery>()
            .takes::<PromptRequest>()
            .gives::<Vec<PromptVersion>>(),
        route("POST /v1/plan", Operate, "Have a goal split into tasks; nothing is submitted", plan)
            .takes::<PlanRequest>()
            .gives::<Plan>(),
    ]
}

fn hub() -> Vec<Route> {
    let status = async |Call(engine, caller): Call| Reply::Ok(Json(engine.status(caller)?));
    let stop = async |Call(engine, caller): Call| Reply::Ok(Json(engine.begin_stopping(caller)?));
    let queue = async |Call(engine, caller): Call| Reply::Ok(Json(engine.queue(caller)?));
    let switch =
        |paused| async move |Call(engine, caller): Call| Reply::Ok(Json(engine.pause_queue(caller, paused).await?));
    let repo = async |Call(engine, caller): Call, Query(query)| Reply::Ok(Json(engine.repo(caller, query).await?));
    let letters = async |Call(engine, caller): Call| Reply::Ok(Json(engine.dead_letters(caller).await?));
    let replay = async |Call(engine, caller): Call, Id(id): Id<String>| {
        Reply::Ok(Json(Accepted::from(engine.replay(caller, &id?).await?)))
    };
    let verify = async |Call(engine, caller): Call, Query(query)| Reply::Ok(Json(engine.verify(caller, query).await?));
    let token = async |Call(engine, caller): Call, Json(new)| Reply::Ok(Json(engine.create_token(caller, new).await?));
    let revoke = async |Call(engine, caller): Call, Json(Revocation { token })| {
        Reply::Ok(Json(engine.revoke_token(caller, &token).await?))
    };
    let doctor =
        async |Call(engine, caller): Call, Json(request)| Reply::Ok(Json(engine.doctor(caller, request).await?));
    let receipt =
        async |Call(engine, caller): Call, Id(id): Id<String>| Reply::Ok(Json(engine.receipt(caller, &id?).await?));
    let key = async |Call(engine, caller): Call| Reply::Ok(Json(engine.public_key(caller)?));
    let snapshots = async |Call(engine, caller): Call, Json(dispatches)| {
        Reply::Ok(Json(engine.snapshot_workspaces(caller, dispatches).await?))
    };
    let prune = async |Call(engine, caller): Call| Reply::Ok(Json(engine.prune(caller).await?));
    vec![
        route("GET /v1/status", Browse, "The daemon's state", status).gives::<Status>(),
        route("POST /v1/stop", Operate, "Stop the daemon", stop).gives::<()>(),
        route("GET /v1/queue", Browse, "The merge queues", queue).gives::<QueueView>(),
        route("POST /v1/queue/pause", Operate, "Pause the merge queues", switch(true)).gives::<QueueSwitch>(),
        route("POST /v1/queue/resume", Operate, "Resume the merge queues", switch(false)).gives::<QueueSwitch>(),
        route("GET /v1/repo", Browse, "A target's rules, maps and agents", repo)
            .query::<RepoQuery>()
            .gives::<RepoView>(),
        route("GET /v1/dlq", Operate, "Refused input, oldest first", letters).gives::<Vec<DeadLetter>>(),
        route("POST /v1/dlq/{id}/replay", Operate, "Send a dead letter again, as its own sender", replay),
        route("GET /v1/stream", Browse, "The log as server-sent events; each holds a row of the export", streams::feed)
            .query::<After>()
            .gives_as::<String>(EVENT_STREAM),
        route("GET /v1/audit/export", Browse, "The log: `seq`, `entry` and `hash`", streams::export)
            .gives_as::<Value>(JSON_LINES),
        route("GET /v1/audit/verify", Browse, "Verify the log", verify).query::<AuditQuery>().gives::<AuditReport>(),
        route("GET /v1/audit/key", Browse, "The key that verifies receipts", key).gives::<PublicKey>(),
        route("GET /v1/receipts/{id}", Browse, "The signed receipt of a merged commit or task", receipt)
            .gives::<Envelope>(),
        route("POST /v1/snapshots", Operate, "Snapshot dispatches' workspaces, for a backup", snapshots)
            .takes::<Vec<DispatchId>>()
            .gives::<Vec<SavedWork>>(),
        route("POST /v1/tokens", Operate, "Create a token", token).takes::<NewToken>().gives::<TokenView>(),
        route("POST /v1/tokens/revoke", Operate, "Revoke a token", revoke).takes::<Revocation>().gives::<()>(),
        route("POST /v1/doctor", Operate, "Check that a task could run", doctor)
            .takes::<DoctorRequest>()
            .gives::<Vec<Diagnosis>>(),
        route("POST /v1/prune", Operate, "Remove checkouts that nothing uses", prune).gives::<Pruned>(),
    ]
}
