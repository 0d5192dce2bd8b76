//! Checking that a webhook's delivery is from the forge.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use metacore_contracts::Timestamp;
use metacore_contracts::forge::{ForgeKind, Issue};
pub use reqwest::header::HeaderMap;
use sha2::Sha256;
use subtle::ConstantTimeEq;

use crate::{Error, ErrorKind, Result, adapters};

/// How far a signed time may be from the hub's.
const TOLERANCE: Duration = Duration::from_secs(5 * 60);
/// The headers that hold a hex HMAC of the body. Gitea and Forgejo send GitHub's too.
const SIGNATURES: [&str; 3] = ["x-hub-signature-256", "x-forgejo-signature", "x-gitea-signature"];
const IDS: [&str; 6] = [
    "x-github-delivery",
    "x-forgejo-delivery",
    "x-gitea-delivery",
    "webhook-id",
    "idempotency-key",
    "x-gitlab-event-uuid",
];

#[derive(Debug, PartialEq, Eq)]
pub struct Delivery {
    /// The same when the forge sends it again.
    pub id: Option<String>,
    /// The issue as it was when its labels changed, if that is what happened.
    pub relabelled: Option<Issue>,
}

pub fn verify(kind: ForgeKind, secret: &str, headers: &HeaderMap, body: &[u8], now: Timestamp) -> Result<Delivery> {
    let header = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
    let is_genuine = match (kind, header("webhook-signature").zip(signing_key(secret))) {
        (ForgeKind::Gitlab, Some((signatures, key))) => {
            header("webhook-id").zip(header("webhook-timestamp")).map(|(id, at)| {
                let sent = Timestamp(at.parse::<u64>().unwrap_or(0).saturating_mul(1000));
                let expected = BASE64_STANDARD.encode(mac(&key, &[format!("{id}.{at}.").as_bytes(), body]));
                let mut given = signatures.split(' ').filter_map(|signature| signature.strip_prefix("v1,"));
                given.any(|given| is_same(given, &expected)) && now.since(sent).max(sent.since(now)) <= TOLERANCE
            })
        }
        (ForgeKind::Gitlab, None) => header("x-gitlab-token").map(|given| is_same(given, secret)),
        _ => SIGNATURES.into_iter().find_map(header).map(|given| {
            let given = given.trim_prefix("sha256=").to_ascii_lowercase();
            is_same(&given, &hex::encode(mac(secret.as_bytes(), &[body])))
        }),
    };
    if is_genuine != Some(true) {
        let message = if is_genuine.is_some() {
            "the delivery's signature is wrong, or too old"
        } else {
            "the delivery is not signed"
        };
        let hint = "give the forge's webhook the secret that is in the repo's `webhook_secret_env`";
        return Err(Error::new(ErrorKind::BadSignature, message, hint));
    }
    let relabelled =
        if kind == ForgeKind::Gitlab { adapters::gitlab::relabelled(body) } else { adapters::common::relabelled(body) };
    Ok(Delivery { id: IDS.into_iter().find_map(header).map(str::to_owned), relabelled })
}

fn signing_key(secret: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(secret.strip_prefix("whsec_")?).ok()
}

fn mac(key: &[u8], parts: &[&[u8]]) -> [u8; 32] {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    parts.iter().fold(mac, Mac::chain_update).finalize().into_bytes().into()
}

fn is_same(given: &str, expected: &str) -> bool {
    given.as_bytes().ct_eq(expected.as_bytes()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp(1_800_000_000_000);

    fn takes(kind: ForgeKind, secret: &str, headers: &[(&str, &str)], body: &str) -> bool {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        verify(kind, secret, &headers, body.as_bytes(), NOW).is_ok()
    }

    #[test]
    fn a_body_counts_only_with_its_own_signature() {
        // From `printf {} | openssl dgst -sha256 -hmac secret`.
        let signature = "77325902caca812dc259733aacd046b73817372c777b8d95b402647474516e13";
        let github = format!("sha256={signature}");
        assert!(takes(ForgeKind::Github, "secret", &[("x-hub-signature-256", &github)], "{}"));
        assert!(takes(ForgeKind::Forgejo, "secret", &[("x-forgejo-signature", signature)], "{}"));
        assert!(!takes(ForgeKind::Github, "secret", &[("x-hub-signature-256", &github)], "{} "));
        assert!(!takes(ForgeKind::Github, "other", &[("x-hub-signature-256", &github)], "{}"));
        assert!(!takes(ForgeKind::Github, "secret", &[("x-hub-signature-256", "")], "{}"));
        assert!(!takes(ForgeKind::Github, "secret", &[("x-gitlab-token", "secret")], "{}"));
    }

    #[test]
    fn gitlab_shows_the_secret_or_signs_a_recent_time() {
        assert!(takes(ForgeKind::Gitlab, "secret", &[("x-gitlab-token", "secret")], "{}"));
        assert!(!takes(ForgeKind::Gitlab, "secret", &[("x-gitlab-token", "secre")], "{}"));
        // From `printf id.TIME.{} | openssl dgst -sha256 -hmac secret -binary | base64`.
        let signed = |at, signature| {
            let headers = [("webhook-id", "id"), ("webhook-timestamp", at), ("webhook-signature", signature)];
            takes(ForgeKind::Gitlab, "whsec_c2VjcmV0", &headers, "{}")
        };
        assert!(signed("1800000000", "v1,old v1,p1ocEgIBBtxZM8iUw3yn6040vKuC8Sm1yeVMHU8Jp3w="));
        assert!(!signed("1800000001", "v1,p1ocEgIBBtxZM8iUw3yn6040vKuC8Sm1yeVMHU8Jp3w="));
        assert!(!signed("1799999000", "v1,ot3QF2PJRBaJLk1tElEleVGbE00PHELTZN2RjqqBpbI="));
    }
}
