//! The HTTP interface. It translates requests into the engine's calls, and knows no rules.

mod extract;
mod openapi;
mod routes;
mod streams;

use axum::Router;
use axum::routing::get;
use metacore_core::Fault;
use metacore_engine::{Engine, Error};

pub use extract::{ACT_AS_ORCHESTRATOR, bearer};
pub use openapi::document as openapi;

use extract::{Json, Refused};

/// `routes`, for callers who have one of the hub's tokens.
pub fn guarded(routes: Router, engine: Engine) -> Router {
    routes.route_layer(axum::middleware::from_extractor_with_state::<extract::Call, _>(engine))
}

/// Every route of the hub.
pub fn router(engine: Engine) -> Router {
    let routes = routes::all().into_iter().fold(Router::new(), |router, route| router.route(route.path, route.handler));
    let described = get(async || Json(openapi()));
    let unknown = async || Refused(Error::new(Fault::NotFound, "there is no such route").hint("see /v1/openapi.json"));
    routes
        .route("/openapi.json", described.clone())
        .route("/v1/openapi.json", described)
        .fallback(unknown)
        .with_state(engine)
}
