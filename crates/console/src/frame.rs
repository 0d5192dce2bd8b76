//! What surrounds every page: the document, the navigation, and the pages that say something went wrong.

use axum::response::{IntoResponse, Response};
use maud::{DOCTYPE, Html, html};
use metacore_contracts::text;
use metacore_core::Fault;
use metacore_engine::Error;
use metacore_server::status_of;

use crate::assets;
use crate::parts::{Icon, prose, sentence};
use crate::session::Visit;

pub type Shown = Result<Response, Failure>;
type Document = axum::response::Html<String>;

/// Each section's path, name, icon and keys.
const SECTIONS: [(&str, &str, Icon, &str); 8] = [
    ("/", "Inbox", Icon::Inbox, "g i"),
    ("/tasks", "Tasks", Icon::List, "g t"),
    ("/queue", "Queue", Icon::Merge, "g q"),
    ("/maps", "Maps", Icon::Map, "g m"),
    ("/calibration", "Calibration", Icon::Chart, "g c"),
    ("/canaries", "Canaries", Icon::Flag, "g p"),
    ("/dlq", "Dead letters", Icon::Letter, "g d"),
    ("/audit", "Audit log", Icon::Shield, "g a"),
];

const KEYS: [(&str, &str); 11] = [
    ("j k", "Next and previous row or file"),
    ("Enter", "Open it"),
    ("n", "The next task that needs you"),
    ("a", "Approve"),
    ("r", "Rework"),
    ("y", "Retry"),
    ("o", "Reroute"),
    ("x", "Cancel"),
    ("l", "Label"),
    ("c", "New task"),
    ("/", "Search"),
];

/// How a page keeps up with the hub.
pub enum Refresh {
    /// It is fetched again after each change.
    Live,
    /// The same, from this address.
    From(String),
    /// At most every few seconds, because it reads a repository, which may be remote.
    Slowly,
    Never,
}

impl Visit {
    pub async fn page(&self, title: &str, refresh: Refresh, content: Html) -> Shown {
        const SLOW_PACE_MS: u32 = 5000;
        let held = self.engine.held(self.caller, 0).await?.count;
        let own = self.uri.path_and_query().map(ToString::to_string);
        let (source, pace) = match refresh {
            Refresh::Live => (own, None),
            Refresh::From(address) => (Some(address), None),
            Refresh::Slowly => (own, Some(SLOW_PACE_MS)),
            Refresh::Never => (None, None),
        };
        let section = self.uri.path().split('/').nth(1).unwrap_or_default();
        let body = html! {
            a .skip href="#main" { "Skip to the content" }
            header .rail {
                a .brand href="/" { img src=(assets::url("icon.svg")) alt="" width="20" height="20"; "MetaCore Hub" }
                a .button .new href="/tasks/new" data-keys="c" { (Icon::Plus) "New task" }
                nav #sections aria-label="Sections" {
                    @for (path, name, icon, keys) in SECTIONS {
                        a href=(path) data-keys=(keys) aria-current=[(&path[1..] == section).then_some("page")] {
                            (icon) (name)
                            @if path == "/" && held > 0 { span .count { (held) } }
                        }
                    }
                }
                (tools())
            }
            main #main tabindex="-1" data-refresh=[source] data-pace=[pace] { (content) }
            (help()) (sign_out())
        };
        Ok(document(title, body).into_response())
    }
}

fn tools() -> Html {
    html! {
        div .tools {
            span #connection role="status" {}
            a hidden href="/tasks#search" data-keys="/" { "Search" }
            button .plain #theme title="Light or dark" aria-label="Light or dark" { (Icon::Contrast) }
            button .plain data-opens="help" data-keys="?" title="Keys" aria-label="Keys" { (Icon::Keyboard) }
            button .plain data-opens="sign-out" title="Sign out" aria-label="Sign out" { (Icon::Exit) }
        }
    }
}

fn sign_out() -> Html {
    html! {
        dialog #sign-out aria-label="Sign out" {
            form .form method="post" action="/sign-out" {
                h2 { "Sign out" }
                p .muted { (prose("This ends the session in every browser. `metacore open` signs in again.")) }
                p .refusal role="alert" {}
                footer {
                    button .button .primary { "Sign out everywhere" }
                    button .button type="button" data-closes { "Close" }
                }
            }
        }
    }
}

fn help() -> Html {
    let sections = SECTIONS.map(|(_, name, _, keys)| (keys, name));
    html! {
        dialog #help aria-labelledby="help-title" {
            h2 #help-title { "Keys" }
            div .key-lists {
                @for list in [&KEYS[..], &sections] {
                    dl {
                        @for (keys, what) in list {
                            dt { @for key in keys.split(' ') { kbd { (key) } } }
                            dd { (what) }
                        }
                    }
                }
            }
            footer {
                span .muted { kbd { "Ctrl" } kbd { "Enter" } " sends a form" }
                button .button data-closes { "Close" }
            }
        }
    }
}

fn document(title: &str, body: Html) -> Document {
    let page = html! {
        (DOCTYPE)
        html lang="en" data-version=(assets::VERSION.short()) {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · MetaCore Hub" }
                link rel="icon" href=(assets::url("icon.svg"));
                link rel="stylesheet" href=(assets::url("console.css"));
                script src=(assets::url("console.js")) {}
            }
            body { (body) div #toast role="status" {} }
        }
    };
    // Here, so that no page can forget it: marks that reorder or hide text are spelled out wherever they stand.
    axum::response::Html(text::printable(&page.into_string()).into_owned())
}

/// The same at every address, and for everyone. The script puts the real page in its place.
pub fn blank() -> Document {
    let needs = "The console needs JavaScript, and a sign-in with `metacore open`.";
    document("Loading", html! { noscript #blank { (prose(needs)) } })
}

/// A page with no navigation, which needs no session.
pub fn notice(title: &str, content: Html) -> Document {
    let body = html! {
        main .notice { img src=(assets::url("icon.svg")) alt="" width="40" height="40"; h1 { (title) } (content) }
    };
    document(title, body)
}

pub struct Failure(Error);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let (title, way_on) = match self.0.fault {
            Fault::Unauthenticated => ("Sign in", html! { a href="/" { "Signed in already? Go to the inbox" } }),
            Fault::NotFound => ("Not found", html! { a href="/tasks" { "Search the tasks" } }),
            _ => ("This page cannot be shown", html! { a href="/" { "Back to the inbox" } }),
        };
        let content = html! { p { (prose(&sentence(&self.0.in_full()))) } p { (way_on) } };
        (status_of(self.0.fault), notice(title, content)).into_response()
    }
}
