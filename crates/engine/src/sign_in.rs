//! The console's credentials. Each is a signed ticket, so any node that has the hub's secret can check it.
//!
//! A browser sends a cookie to every port of a host, and so to any server that an agent starts on loopback. The
//! cookie therefore opens nothing without the session's key, which a page keeps in its origin's storage.

use std::time::Duration;

use metacore_contracts::Timestamp;
use metacore_core::command::{Command, Operation};
use metacore_core::sign_in::{LINK_LIFETIME, SESSION_LIFETIME};
use metacore_core::{Action, Caller, Digest, Fault, Refusal};
use subtle::ConstantTimeEq;

use crate::api::SignInLink;
use crate::tokens::{PREFIX, random_hex};
use crate::{Engine, Error, Result};

/// Where the console takes a link's `code`.
pub const SIGN_IN_PATH: &str = "/sign-in";

const LINK: &str = "link";
const SESSION: &str = "session";
const KEY: &str = "key";

pub struct Session {
    pub cookie: String,
    pub key: String,
}

impl Engine {
    /// Where people reach the hub, if that is not where it listens.
    pub fn public_url(&self) -> Option<String> {
        self.site.settings().public_url.clone()
    }

    pub fn sign_in_link(&self, caller: Caller) -> Result<SignInLink> {
        caller.may(Action::Operate)?;
        let url = format!("{}{SIGN_IN_PATH}?code={}", self.console_url(), self.issue(LINK, LINK_LIFETIME)?);
        Ok(SignInLink { url, expires_in_seconds: LINK_LIFETIME.as_secs() })
    }

    /// Spends a link's code.
    pub async fn sign_in(&self, code: &str) -> Result<Session> {
        let expires = self.expiry(LINK, code).ok_or(Refusal::SpentLink)?;
        self.decide(Command::Operate(Caller::Operator, Operation::SignIn { link: Digest::of(code), expires })).await?;
        let cookie = self.issue(SESSION, SESSION_LIFETIME)?;
        Ok(Session { key: self.signature(&self.key_purpose(), &cookie), cookie })
    }

    /// Ends every session, in every browser.
    pub async fn sign_out(&self, caller: Caller) -> Result<()> {
        self.decide(Command::Operate(caller, Operation::SignOut)).await.map(drop)
    }

    /// Whether the cookie is of a session that has not ended. That alone gives no right.
    pub fn is_session(&self, cookie: &str) -> bool {
        self.expiry(SESSION, cookie).is_some_and(|expires| expires > crate::now())
    }

    pub fn caller_of(&self, Session { cookie, key }: &Session) -> Result<Caller> {
        (self.has_signed(&self.key_purpose(), cookie, key) && self.is_session(cookie))
            .then_some(Caller::Operator)
            .ok_or_else(signed_out)
    }

    fn console_url(&self) -> String {
        self.public_url().as_deref().unwrap_or(&self.site.url).trim_end_matches('/').to_owned()
    }

    /// A key is good at one address. Once the hub has left a port, an open page sends its key to whoever takes it.
    fn key_purpose(&self) -> String {
        format!("{KEY} {}", self.console_url())
    }

    fn issue(&self, purpose: &str, lifetime: Duration) -> Result<String> {
        let ticket = format!("{PREFIX}{}_{}", crate::now().plus(lifetime).0, &random_hex()?[..16]);
        Ok(format!("{ticket}_{}", self.signature(purpose, &ticket)))
    }

    /// When a ticket expires, if the hub issued it for this purpose.
    fn expiry(&self, purpose: &str, signed: &str) -> Option<Timestamp> {
        let (ticket, _) = signed.rsplit_once('_').filter(|(ticket, mark)| self.has_signed(purpose, ticket, mark))?;
        ticket.strip_prefix(PREFIX)?.split_once('_')?.0.parse().ok().map(Timestamp)
    }

    fn signature(&self, purpose: &str, ticket: &str) -> String {
        self.secret.tag(&format!("console {purpose} {} {ticket}", self.supervisor.board().sign_ins.epoch))
    }

    fn has_signed(&self, purpose: &str, ticket: &str, signature: &str) -> bool {
        self.signature(purpose, ticket).as_bytes().ct_eq(signature.as_bytes()).into()
    }
}

pub fn signed_out() -> Error {
    Error::new(Fault::Unauthenticated, "this browser is not signed in").hint("run `metacore open` in a terminal")
}
