//! The web console: pages that are rendered here, and one script that fetches them and keeps them current.
//!
//! It reads and acts through the engine's calls, as the HTTP interface does, and knows no rules. All that it loads is
//! built into the program. Markup is written only through `maud`, which escapes whatever is put into it.

mod actions;
mod assets;
mod draw;
mod frame;
mod icon;
mod live;
mod pages;
mod parts;
mod session;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderValue, header};
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::{get, post};
use metacore_contracts::messages::MAX_MESSAGE_BYTES;
use metacore_engine::{Engine, SIGN_IN_PATH};

pub use session::forwarding_page;

const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
];

/// Every route of the console. They rely on the Host and Origin checks of the server's front door.
pub fn router(engine: Engine) -> Router {
    Router::new()
        .route("/", get(pages::inbox::page))
        .route("/tasks", get(pages::tasks::page).post(actions::submit))
        .route("/tasks/new", get(pages::new_task::page))
        .route("/tasks/{id}", get(pages::task::page))
        .route("/tasks/{id}/log", get(pages::task::transcript::page))
        .route("/tasks/{id}/{move}", post(actions::make_move))
        .route("/queue", get(pages::queue::page).post(actions::switch_queue))
        .route("/maps", get(pages::maps::page))
        .route("/calibration", get(pages::calibration::page))
        .route("/canaries", get(pages::canaries::page).post(actions::end_canary))
        .route("/dlq", get(pages::dlq::page).post(actions::replay))
        .route("/audit", get(pages::audit::page))
        .route("/live", get(live::stream))
        .route(SIGN_IN_PATH, get(session::sign_in))
        .route("/sign-out", post(session::sign_out))
        .route("/assets/{name}", get(assets::serve))
        .route_layer(DefaultBodyLimit::max(MAX_MESSAGE_BYTES))
        .route_layer(map_response(harden))
        .with_state(engine)
}

async fn harden(mut response: Response) -> Response {
    let headers = response.headers_mut();
    for (name, value) in HEADERS {
        headers.insert(name, HeaderValue::from_static(value));
    }
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}
