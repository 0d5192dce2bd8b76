//! Remote services on loopback, which a test moves step by step. The interop tests hold them to the vendors' clients.

#![allow(dead_code, reason = "each test target uses its own part")]

pub mod jules;
pub mod peer;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use parking_lot::Mutex;
use serde_json::Value;

use crate::support::until;

#[derive(Clone, Debug)]
pub struct Heard {
    /// A JSON-RPC method, or else the HTTP method and the path.
    pub call: String,
    pub query: String,
    pub headers: HeaderMap,
    pub body: Value,
}

impl Heard {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }
}

pub enum Twist {
    /// This is sent, and nothing is done.
    Instead(Response),
    /// The request is carried out, and the connection is then cut.
    LoseReply,
    /// The request is carried out, and never answered.
    Hang,
}

/// An HTTP server that remembers what it hears. It ends when it is dropped.
pub struct Service {
    pub url: String,
    heard: Arc<Mutex<Vec<Heard>>>,
    twists: Arc<Mutex<Vec<(String, Twist)>>>,
    _runtime: tokio::runtime::Runtime,
}

impl Service {
    pub fn start(answer: impl Fn(&Heard) -> Response + Clone + Send + Sync + 'static) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (heard, twists) = (Arc::<Mutex<Vec<Heard>>>::default(), Arc::<Mutex<Vec<(String, Twist)>>>::default());
        let (log, planned) = (heard.clone(), twists.clone());
        let handler = async move |request: Request| {
            let request = hear(request).await;
            let twist = planned.lock().extract_if(.., |(call, _)| request.call.ends_with(&**call)).next();
            let reply = match twist.map(|(_, twist)| twist) {
                None => Some(answer(&request)),
                Some(Twist::Instead(reply)) => Some(reply),
                Some(Twist::LoseReply) => Some(answer(&request).map(|_| cut())),
                Some(Twist::Hang) => Some(answer(&request)).and(None),
            };
            log.lock().push(request);
            match reply {
                Some(reply) => reply,
                None => std::future::pending().await,
            }
        };
        let listener = listener.tap_io(|stream| stream.set_nodelay(true).unwrap());
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(handler)).into_future());
        Self { url, heard, twists, _runtime: runtime }
    }

    /// One that has nothing but what its twists give.
    pub fn empty() -> Self {
        Self::start(|_| StatusCode::NOT_FOUND.into_response())
    }

    /// What happens to the next call whose name ends in `call`.
    pub fn twist(&self, call: &str, twist: Twist) {
        self.twists.lock().push((call.to_owned(), twist));
    }

    pub fn instead(&self, call: &str, reply: impl IntoResponse) {
        self.twist(call, Twist::Instead(reply.into_response()));
    }

    /// The calls whose names end in `call`.
    pub fn heard(&self, call: &str) -> Vec<Heard> {
        self.heard.lock().iter().filter(|heard| heard.call.ends_with(call)).cloned().collect()
    }

    /// The `number`th of them, from 1, once it has come.
    #[track_caller]
    pub fn hears(&self, call: &str, number: usize) -> Heard {
        until(|| self.heard(call).len() >= number);
        self.heard(call).swap_remove(number - 1)
    }
}

async fn hear(request: Request) -> Heard {
    let (head, body) = request.into_parts();
    let body: Value =
        serde_json::from_slice(&axum::body::to_bytes(body, usize::MAX).await.unwrap()).unwrap_or_default();
    let call = body["method"].as_str().map_or_else(|| format!("{} {}", head.method, head.uri.path()), str::to_owned);
    Heard { call, query: head.uri.query().unwrap_or_default().into(), headers: head.headers, body }
}

fn cut() -> Body {
    Body::from_stream(futures_util::stream::iter([Err::<&str, _>("cut")]))
}

pub fn json(value: &Value) -> Response {
    ([("content-type", "application/json")], value.to_string()).into_response()
}

/// The diff that adds a file of one line.
pub fn adding(path: &str, line: &str) -> String {
    format!("diff --git a/{path} b/{path}\nnew file mode 100644\n--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+{line}\n")
}

/// The diff that turns the one line of a file into another.
pub fn replacing(path: &str, old: &str, new: &str) -> String {
    format!("diff --git a/{path} b/{path}\n--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n-{old}\n+{new}\n")
}

/// The diff that gives the buggy project's `add` this operator. `+` mends it.
pub fn add_with(operator: char) -> String {
    replacing("calc.sh", "add() { echo $(($1 - $2)); }", &format!("add() {{ echo $(($1 {operator} $2)); }}"))
}
