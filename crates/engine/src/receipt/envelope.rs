//! DSSE envelopes, and the public key that opens them.

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Statement;
use super::statement::{PREDICATE_TYPE, STATEMENT_TYPE};
use crate::{Error, Result};

const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";
/// How the DER of every Ed25519 `SubjectPublicKeyInfo` begins (RFC 8410).
const KEY_PREFIX: [u8; 12] = [0x30, 0x2a, 0x30, 0x05, 0x06, 0x03, 0x2b, 0x65, 0x70, 0x03, 0x21, 0x00];

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Envelope {
    pub payload_type: String,
    /// The statement's JSON, in base64.
    pub payload: String,
    pub signatures: Vec<Signature>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Signature {
    /// Only a hint: no signature covers it.
    #[serde(default)]
    pub keyid: String,
    pub sig: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PublicKey {
    pub keyid: String,
    pub pem: String,
}

impl From<VerifyingKey> for PublicKey {
    fn from(key: VerifyingKey) -> Self {
        // TUF's form of a key's id, which in-toto's Python library computes, and needs to find in the envelope.
        let public = hex::encode(key);
        let canonical = format!(r#"{{"keytype":"ed25519","keyval":{{"public":"{public}"}},"scheme":"ed25519"}}"#);
        let der = STANDARD.encode([&KEY_PREFIX[..], key.as_bytes()].concat());
        Self {
            keyid: hex::encode(Sha256::digest(canonical)),
            pem: format!("-----BEGIN PUBLIC KEY-----\n{der}\n-----END PUBLIC KEY-----"),
        }
    }
}

/// DSSE allows either alphabet.
fn decode(text: &str) -> Option<Vec<u8>> {
    STANDARD_NO_PAD.decode(text.trim_end_matches('=').replace('-', "+").replace('_', "/")).ok()
}

fn read_key(pem: &str) -> Option<VerifyingKey> {
    let body = pem.split_once("-----BEGIN PUBLIC KEY-----")?.1.split_once("-----END")?.0;
    let der = decode(&body.split_whitespace().collect::<String>())?;
    VerifyingKey::try_from(der.strip_prefix(&KEY_PREFIX)?).ok()
}

/// What is signed: DSSE's pre-authentication encoding. No checkpoint begins like it, so one key serves both.
fn signed(payload_type: &str, payload: &[u8]) -> Vec<u8> {
    [format!("DSSEv1 {} {payload_type} {} ", payload_type.len(), payload.len()).as_bytes(), payload].concat()
}

impl Envelope {
    pub(super) fn seal(statement: &Statement, key: &SigningKey) -> Self {
        let payload = serde_json::to_vec(statement).expect("a statement is plain data");
        let sig = STANDARD.encode(key.sign(&signed(PAYLOAD_TYPE, &payload)).to_bytes());
        let signatures = vec![Signature { keyid: PublicKey::from(key.verifying_key()).keyid, sig }];
        Self { payload_type: PAYLOAD_TYPE.into(), payload: STANDARD.encode(payload), signatures }
    }

    /// The statement, if the key in `pem` signed it.
    pub fn open(&self, pem: &str) -> Result<Statement> {
        let key = read_key(pem).ok_or_else(|| {
            Error::invalid("the key is not an Ed25519 public key in PEM")
                .hint("`metacore receipt key` prints the hub's")
        })?;
        let payload = decode(&self.payload).ok_or_else(|| Error::invalid("the receipt's payload is not base64"))?;
        let message = signed(&self.payload_type, &payload);
        let mut signatures =
            self.signatures.iter().filter_map(|it| ed25519_dalek::Signature::from_slice(&decode(&it.sig)?).ok());
        if !signatures.any(|signature| key.verify_strict(&message, &signature).is_ok()) {
            return Err(Error::invalid("this key did not sign this receipt: it was changed, or is another hub's"));
        }
        let is_ours = |it: &Statement| {
            (&*self.payload_type, &*it.kind, &*it.predicate_type) == (PAYLOAD_TYPE, STATEMENT_TYPE, PREDICATE_TYPE)
        };
        serde_json::from_slice(&payload).ok().filter(is_ours).ok_or_else(|| {
            Error::invalid("the signature holds, but this is no receipt that this version can read")
                .hint("upgrade metacore")
        })
    }
}
