//! Tokens, and whose they are.

use ed25519_dalek::SigningKey;
use hmac::{Hmac, KeyInit, Mac};
use metacore_contracts::DispatchId;
use metacore_contracts::messages::Role;
use metacore_core::command::{Command, Operation};
use metacore_core::{Caller, Digest, Fault, Refusal};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use crate::api::{NewToken, TokenView};
use crate::{Engine, Error, Home, Result};

/// The sandbox's redactor knows tokens by this.
pub(crate) const PREFIX: &str = "mct_";

pub(crate) fn sign(key: &[u8], message: &[u8]) -> String {
    hex::encode(mac(key, message))
}

fn mac(key: &[u8], message: &[u8]) -> [u8; 32] {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(message).finalize().into_bytes().into()
}

/// The dispatch that a worker's token says it is for.
pub fn dispatch_of(token: &str) -> Option<DispatchId> {
    token.strip_prefix(PREFIX)?.split_once('_')?.0.parse().ok()
}

pub(crate) fn random_hex() -> Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(Error::unavailable)?;
    Ok(hex::encode(bytes))
}

/// The hub's one secret, kept outside the store. Tokens, the signing key and the hub's id follow from it.
pub struct Secret {
    key: Vec<u8>,
    operator: String,
}

impl Secret {
    pub fn read(home: &Home) -> Result<Self> {
        let key = std::fs::read(home.secret())
            .map_err(|error| Error::unavailable(format!("cannot read {}: {error}", home.secret().display())))?;
        if key.len() < 32 {
            return Err(Error::invalid(format!("{} is damaged", home.secret().display()))
                .hint("restore it, or delete it to get a new one"));
        }
        Ok(Self { operator: format!("{PREFIX}{}", sign(&key, b"operator")), key })
    }

    pub(crate) fn read_or_create(home: &Home) -> Result<Self> {
        if !home.secret().exists() {
            crate::home::create_once(&home.secret(), random_hex()?.as_bytes())?;
        }
        Self::read(home)
    }

    pub fn operator_token(&self) -> &str {
        &self.operator
    }

    /// Tells this hub's trailers from another's. It outlives the store, so that a replaced store is noticed.
    pub(crate) fn hub_id(&self) -> String {
        sign(&self.key, b"hub id")[..12].to_owned()
    }

    pub(crate) fn signing_key(&self) -> SigningKey {
        SigningKey::from_bytes(&mac(&self.key, b"signing key"))
    }

    /// 160 bits that only a holder of the secret can give for `claim`.
    pub(crate) fn tag(&self, claim: &str) -> String {
        sign(&self.key, claim.as_bytes())[..40].to_owned()
    }

    pub(crate) fn worker_token(&self, dispatch: DispatchId) -> String {
        format!("{PREFIX}{dispatch}_{}", self.tag(&format!("worker {dispatch}")))
    }
}

impl Engine {
    pub fn authenticate(&self, token: Option<&str>) -> Result<Caller> {
        let refuse = |why| {
            Error::new(Fault::Unauthenticated, why)
                .hint("send `Authorization: Bearer TOKEN`, from `metacore token create`")
        };
        let token = token.ok_or_else(|| refuse("a token is needed"))?;
        let is = |expected: &str| bool::from(token.as_bytes().ct_eq(expected.as_bytes()));

        if is(self.secret.operator_token()) {
            return Ok(Caller::Operator);
        } else if let Some(dispatch) = dispatch_of(token).filter(|dispatch| is(&self.secret.worker_token(*dispatch))) {
            return Ok(Caller::Worker(dispatch));
        }
        match self.supervisor.board().tokens.get(&Digest::of(token)) {
            Some(Role::Operator) => Ok(Caller::Operator),
            Some(Role::Orchestrator) => Ok(Caller::Orchestrator),
            Some(Role::Arbiter) => Ok(Caller::Arbiter),
            Some(Role::Worker) | None => Err(refuse("the token is not one of this hub's")),
        }
    }

    pub async fn create_token(&self, caller: Caller, NewToken { role, task }: NewToken) -> Result<TokenView> {
        caller.may(metacore_core::Action::Operate)?;
        if role != Role::Worker {
            let token = format!("{PREFIX}{}", random_hex()?);
            self.decide(Command::Operate(caller, Operation::CreateToken { digest: Digest::of(&token), role })).await?;
            return Ok(TokenView { token, role });
        }
        let needed = || Error::invalid("a worker's token is good for one dispatch").hint("name its task with `--task`");
        let task = self.task(task.ok_or_else(needed)?)?;
        task.takes_a_patch().map_err(Error::from)?;
        let dispatch = task.current_or_first_dispatch().ok_or(Refusal::Superseded)?;
        Ok(TokenView { token: self.secret.worker_token(dispatch), role })
    }

    pub async fn revoke_token(&self, caller: Caller, token: &str) -> Result<()> {
        caller.may(metacore_core::Action::Operate)?;
        let digest = Digest::of(token);
        if !self.supervisor.board().tokens.contains_key(&digest) {
            return Err(Error::new(Fault::NotFound, "that token is not one that `token create` made"));
        }
        self.decide(Command::Operate(caller, Operation::RevokeToken { digest })).await.map(drop)
    }
}
