//! The HTTP interface. It translates requests into the engine's calls, and knows no rules.

mod a2a;
mod extract;
mod front_door;
mod openapi;
mod operations;
mod routes;
mod streams;
mod webhook;

use axum::Router;
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::routing::get;
use metacore_core::Fault;
use metacore_engine::{Engine, Error};

pub use extract::{ACT_AS_ORCHESTRATOR, bearer, status_of};
pub use front_door::behind_the_front_door;
pub use openapi::document as openapi;
pub use operations::{probes, up_to_date};
pub use streams::event_stream;

use extract::{Json, Refused};

/// `routes`, for callers who have one of the hub's tokens.
pub fn guarded(routes: Router, engine: Engine) -> Router {
    routes.route_layer(axum::middleware::from_extractor_with_state::<extract::Call, _>(engine))
}

/// Every route of the hub.
pub fn router(engine: Engine) -> Router {
    let add = |router: Router<Engine>, route: routes::Route| {
        // The role comes before any fault of the request. Input is checked by the engine, which dead-letters it.
        let role = from_fn_with_state((engine.clone(), route.action), extract::require_role);
        router.route(route.path, if route.is_input { route.handler } else { route.handler.route_layer(role) })
    };
    let routes = routes::all().into_iter().fold(Router::new(), add);
    let described = get(async || Json(openapi()));
    let unknown = async || Refused(Error::new(Fault::NotFound, "there is no such route").hint("see /v1/openapi.json"));
    routes
        .route("/v1/webhooks/{id}", axum::routing::post(webhook::receive))
        .route("/openapi.json", described.clone())
        .route("/v1/openapi.json", described)
        .merge(a2a::routes())
        .fallback(unknown)
        .method_not_allowed_fallback(async move || (StatusCode::METHOD_NOT_ALLOWED, unknown().await))
        .with_state(engine)
}
