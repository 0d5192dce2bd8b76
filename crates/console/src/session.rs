//! Signing in and out, and who is behind a request.

use axum::extract::{Form, FromRequest, FromRequestParts, Query, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use maud::html;
use metacore_contracts::text;
use metacore_core::Caller;
use metacore_core::sign_in::SESSION_LIFETIME;
use metacore_engine::{Engine, Error, Session, signed_out};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::actions::{Done, Refused};
use crate::frame::{self, Failure, Shown};

/// The header in which the script sends the session's key.
const KEY_HEADER: &str = "metacore-console-key";

/// Two hubs on one host, such as the demo's and the user's own, must not overwrite each other's.
fn cookie_name(engine: &Engine) -> String {
    format!("metacore-{}", engine.hub_id())
}

/// Any other server on the host can set a cookie of the same name, so there may be several.
fn cookies(engine: &Engine, headers: &HeaderMap) -> Vec<String> {
    let start = cookie_name(engine) + "=";
    let pairs = headers.get_all(header::COOKIE).iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    pairs.filter_map(|pair| str::from_utf8(pair).ok()?.trim().strip_prefix(&start)).map(str::to_owned).collect()
}

fn find_session(engine: &Engine, headers: &HeaderMap) -> Result<(Session, Caller), Error> {
    let key = headers.get(KEY_HEADER).and_then(|key| key.to_str().ok()).unwrap_or_default();
    let mut sessions = cookies(engine, headers).into_iter().map(|cookie| Session { cookie, key: key.to_owned() });
    sessions.find_map(|session| engine.caller_of(&session).ok().map(|caller| (session, caller))).ok_or_else(signed_out)
}

/// A signed-in browser's request to read.
pub struct Visit {
    pub engine: Engine,
    pub caller: Caller,
    pub uri: Uri,
    session: Session,
}

impl FromRequestParts<Engine> for Visit {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, engine: &Engine) -> Result<Self, Response> {
        // A browser that follows a link cannot send the key. It gets an empty page, whose script asks again.
        if !parts.headers.contains_key(KEY_HEADER) {
            let has_a_session = cookies(engine, &parts.headers).iter().any(|cookie| engine.is_session(cookie));
            let status = if has_a_session { StatusCode::OK } else { StatusCode::UNAUTHORIZED };
            return Err((status, frame::blank()).into_response());
        }
        let (session, caller) =
            find_session(engine, &parts.headers).map_err(|error| Failure::from(error).into_response())?;
        Ok(Self { engine: engine.clone(), caller, uri: parts.uri.clone(), session })
    }
}

impl Visit {
    pub fn query<T: DeserializeOwned>(&self) -> Result<T, Error> {
        query(&self.uri)
    }

    pub fn is_still_signed_in(&self) -> bool {
        self.engine.caller_of(&self.session).is_ok()
    }
}

fn query<T: DeserializeOwned>(uri: &Uri) -> Result<T, Error> {
    Ok(Query::try_from_uri(uri).map_err(|error| Error::invalid(error).hint("check the page's address"))?.0)
}

/// A form that a signed-in page has sent.
pub struct Sent {
    pub engine: Engine,
    pub caller: Caller,
    fields: Vec<(String, String)>,
}

impl FromRequest<Engine> for Sent {
    type Rejection = Refused;

    async fn from_request(request: Request, engine: &Engine) -> Result<Self, Refused> {
        let (_, caller) = find_session(engine, request.headers())?;
        let Form(fields) = Form::from_request(request, engine).await.map_err(Error::invalid)?;
        Ok(Self { engine: engine.clone(), caller, fields })
    }
}

impl Sent {
    /// Every value of a field, as it was typed but for its line ends.
    fn all(&self, name: &str) -> impl Iterator<Item = String> {
        self.fields.iter().filter(move |(key, _)| key == name).map(|(_, value)| text::normalise(value))
    }

    /// None when it was left blank.
    pub fn text(&self, name: &str) -> Option<String> {
        self.all(name).map(|value| value.trim().to_owned()).find(|value| !value.is_empty())
    }

    /// The lines of all its values that are not blank.
    pub fn list(&self, name: &str) -> Vec<String> {
        let all = self.all(name).collect::<Vec<_>>().join("\n");
        all.lines().map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned).collect()
    }
}

#[derive(Deserialize)]
struct Link {
    code: String,
    task: Option<metacore_contracts::TaskId>,
}

/// Answers with a page and not a redirect, since a script must put the key away.
pub async fn sign_in(State(engine): State<Engine>, uri: Uri) -> Shown {
    let Link { code, task } = query(&uri)?;
    let session = engine.sign_in(&code).await?;
    let secure = if engine.public_url().is_some_and(|url| url.starts_with("https:")) { "; Secure" } else { "" };
    let (name, seconds) = (cookie_name(&engine), SESSION_LIFETIME.as_secs());
    let cookie = format!("{name}={}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}", session.cookie);
    let to = task.map_or("/".to_owned(), crate::parts::task_url);
    let page = frame::notice("Signed in", html! { p { a #signed-in href=(to) data-key=(session.key) { "Go on" } } });
    Ok(([(header::SET_COOKIE, cookie)], page).into_response())
}

pub async fn sign_out(sent: Sent) -> Result<Response, Refused> {
    sent.engine.sign_out(sent.caller).await?;
    let forget = format!("{}=; Path=/; Max-Age=0", cookie_name(&sent.engine));
    Ok(([(header::SET_COOKIE, forget)], Done::at("/", "Signed out of every browser.")).into_response())
}

/// A page to be opened as a file, which takes the browser to a sign-in link.
pub fn forwarding_page(link: &str) -> String {
    html! { (maud::DOCTYPE) meta http-equiv="refresh" content={ "0; url=" (link) }; a href=(link) { "Sign in" } }.into()
}
