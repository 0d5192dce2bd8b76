//! What a supervisor, a load balancer and Prometheus ask of a node.

use std::fmt::Write;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::get;
use metacore_engine::Engine;
use metacore_engine::api::{Metric, MetricKind};

use crate::extract::{Call, Reply};

/// They are called by address, so they belong outside any check of `Host`. The probes tell nothing, and need no token.
pub fn probes(engine: Engine) -> Router {
    let ready = async |State(engine): State<Engine>| Reply::Ok(engine.readiness().await.map(|()| "ready\n")?);
    let metrics = async |Call(engine, caller): Call| {
        let text = exposition(&engine.metrics(caller).await?);
        Reply::Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
    };
    Router::new()
        .route("/healthz", get("alive\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .with_state(engine)
}

/// Makes `routes` answer from all that any node has acknowledged, so that it does not matter which one is asked.
pub fn up_to_date(routes: Router, engine: Engine) -> Router {
    let catch_up = async |State(engine): State<Engine>, request: Request, next: Next| -> Reply<Response> {
        // A node that is cut off can still be stopped.
        if !matches!(request.uri().path(), "/v1/status" | "/v1/stop") {
            engine.catch_up().await?;
        }
        Ok(next.run(request).await)
    };
    if engine.is_one_of_several() { routes.layer(from_fn_with_state(engine, catch_up)) } else { routes }
}

/// Prometheus's text format. Names and labels are all the hub's own words, so nothing needs escaping.
fn exposition(metrics: &[Metric]) -> String {
    let mut text = String::new();
    for Metric { name, help, kind, samples } in metrics {
        let kind = if *kind == MetricKind::Counter { "counter" } else { "gauge" };
        _ = writeln!(text, "# HELP metacore_{name} {help}\n# TYPE metacore_{name} {kind}");
        for (label, value) in samples {
            let label = label.map_or(String::new(), |(key, value)| format!("{{{key}=\"{value}\"}}"));
            _ = writeln!(text, "metacore_{name}{label} {value}");
        }
    }
    text
}
