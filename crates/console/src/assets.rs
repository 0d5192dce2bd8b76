//! The script, the style sheet and the icon. They hold no secret, and the sign-in page needs them.

use std::sync::LazyLock;

use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use metacore_core::Digest;

const ASSETS: [(&str, &str, &str); 3] = [
    ("console.js", "text/javascript; charset=utf-8", include_str!("../assets/console.js")),
    ("console.css", "text/css; charset=utf-8", include_str!("../assets/console.css")),
    ("icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
];

/// Changes with any asset, so a browser may keep each for good.
pub static VERSION: LazyLock<Digest> = LazyLock::new(|| Digest::of(ASSETS.map(|(.., content)| content).concat()));

pub fn url(name: &str) -> String {
    format!("/assets/{name}?v={}", VERSION.short())
}

pub async fn serve(Path(name): Path<String>) -> Response {
    let Some((_, media_type, content)) = ASSETS.into_iter().find(|(known, ..)| *known == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    ([(header::CONTENT_TYPE, media_type), (header::CACHE_CONTROL, "max-age=31536000, immutable")], content)
        .into_response()
}
