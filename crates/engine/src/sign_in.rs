//! The console's credentials. Each is a signed ticket, so any node that has the hub's secret can check it.
//!
//! A browser sends a cookie to every port of a host, and so to any server that an agent starts on loopback. The
//! session in the cookie therefore only reads. A change needs the session's key too, which a page keeps in its origin.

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
        let base = self.public_url().unwrap_or_else(|| self.site.url.clone());
        let url = format!("{}{SIGN_IN_PATH}?code={}", base.trim_end_matches('/'), self.issue(LINK, LINK_LIFETIME)?);
        Ok(SignInLink { url, expires_in_seconds: LINK_LIFETIME.as_secs() })
    }

    /// Spends a link's code.
    pub async fn sign_in(&self, code: &str) -> Result<Session> {
        let expires = self.expiry(LINK, code).ok_or(Refusal::SpentLink)?;
        self.decide(Command::Operate(Caller::Operator, Operation::SignIn { link: Digest::of(code), expires })).await?;
        let cookie = self.issue(SESSION, SESSION_LIFETIME)?;
        Ok(Session { key: self.signature(KEY, &cookie), cookie })
    }

    /// Ends every session, in every browser.
    pub async fn sign_out(&self, caller: Caller) -> Result<()> {
        self.decide(Command::Operate(caller, Operation::SignOut)).await.map(drop)
    }

    /// Who may read with this cookie.
    pub fn session(&self, cookie: &str) -> Result<Caller> {
        let is_live = self.expiry(SESSION, cookie).is_some_and(|expires| expires > crate::now());
        is_live.then_some(Caller::Operator).ok_or_else(signed_out)
    }

    /// Who may make changes with this cookie and key.
    pub fn keyed_session(&self, cookie: &str, key: &str) -> Result<Caller> {
        if self.has_signed(KEY, cookie, key) { self.session(cookie) } else { Err(signed_out()) }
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
