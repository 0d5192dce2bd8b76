//! Deliveries from forges. They carry a signature in place of a token, so they are not in the table of routes.

use axum::extract::{Request, State};
use axum::http::StatusCode;
use metacore_engine::{Engine, MAX_DELIVERY_BYTES};

use crate::extract::{Id, Reply, read};

pub async fn receive(State(engine): State<Engine>, Id(repo): Id<String>, request: Request) -> Reply<StatusCode> {
    let (parts, body) = request.into_parts();
    engine.webhook(&repo?, &parts.headers, &read(body, MAX_DELIVERY_BYTES).await?).await?;
    Ok(StatusCode::ACCEPTED)
}
