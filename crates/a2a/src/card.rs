//! An agent's card: fetching it, and what it says of how to call the agent.

use std::collections::BTreeMap;

use metacore_contracts::text;
use metacore_http::{Credential, Guard, Refused, Request, is_forbidden};
use serde::Deserialize;
use serde_json::{Map, Value};
use url::Url;

use crate::promotion::promote;
use crate::{Error, Version};

pub const CARD_PATH: &str = "/.well-known/agent-card.json";
pub const OLDER_CARD_PATH: &str = "/.well-known/agent.json";
const MAX_CARD_BYTES: usize = 1 << 20;

/// A card in the shape of 1.0. Of its required fields only those that a call needs are insisted on, since servers
/// built on protobuf leave out whatever is empty.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Card {
    pub name: String,
    pub supported_interfaces: Vec<Interface>,
    capabilities: Capabilities,
    security_schemes: Option<BTreeMap<String, Map<String, Value>>>,
    #[serde(rename = "skills")]
    _skills: Option<Vec<Map<String, Value>>>,
    /// All of it.
    #[serde(skip)]
    pub json: Value,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Interface {
    pub url: String,
    pub protocol_binding: String,
    pub protocol_version: Option<String>,
    pub tenant: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
struct Capabilities {
    streaming: Option<bool>,
    extensions: Option<Vec<Extension>>,
}

#[derive(Clone, Debug, Deserialize)]
struct Extension {
    uri: String,
    required: Option<bool>,
}

impl Card {
    /// The card of the agent at the guard's own URL, which may also be that of the card itself.
    pub async fn fetch(guard: &Guard, credential: Option<&Credential>) -> Result<Self, Error> {
        let fetch = async |path: &str| {
            let mut url = guard.own().clone();
            if !url.path().ends_with(".json") {
                url.set_path(&format!("{}{path}", guard.own().path().trim_end_matches('/')));
            }
            let headers = [(Version::HEADER, Version::V1_0.name().to_owned())];
            let reply =
                guard.send(url.as_str(), Request { headers: &headers, credential, ..Request::default() }).await?;
            reply.json(MAX_CARD_BYTES).await
        };
        let fetched = match fetch(CARD_PATH).await {
            Err(missing) if missing.status() == Some(404) => fetch(OLDER_CARD_PATH).await.map_err(|_| missing),
            fetched => fetched,
        };
        Self::read(fetched.map_err(Error::NoCard)?)
    }

    /// Promotes a card of either version.
    pub fn read(mut json: Value) -> Result<Self, Error> {
        promote(json.as_object_mut().ok_or_else(|| Error::BadCard("it is not a JSON object".into()))?);
        let card = Self::deserialize(&json).map_err(|error| Error::BadCard(error.to_string()))?;
        if card.supported_interfaces.is_empty() {
            return Err(Error::BadCard("it lists no interface".into()));
        }
        for interface in card.supported_interfaces.iter().filter(|interface| interface.is_over_http()) {
            if !Url::parse(&interface.url).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
                return Err(Error::NoCard(Refused::NotHttp(interface.url.clone()).into()));
            }
        }
        refuse_forbidden(&json).map_err(|refused| Error::NoCard(refused.into()))?;
        Ok(Self { json, ..card })
    }

    /// Its JSON-RPC interface of the newest version that both sides speak.
    pub fn interface(&self) -> Result<(&Interface, Version), Error> {
        let of = |version: Version| {
            let fits = |it: &&Interface| it.protocol_binding.eq_ignore_ascii_case("JSONRPC") && it.speaks(version);
            Some((self.supported_interfaces.iter().find(fits)?, version))
        };
        Version::ALL.into_iter().find_map(of).ok_or_else(|| {
            let describe = |it: &Interface| format!("{} {}", it.protocol_binding, it.version());
            Error::NoInterface(text::list(self.supported_interfaces.iter().map(describe), 10))
        })
    }

    pub fn streams(&self) -> bool {
        self.capabilities.streaming == Some(true)
    }

    /// The extensions without which it refuses to work.
    pub fn required_extensions(&self) -> impl Iterator<Item = &str> {
        let extensions = self.capabilities.extensions.iter().flatten();
        extensions.filter(|extension| extension.required == Some(true)).map(|extension| extension.uri.as_str())
    }

    /// The header in which it wants a key, unless it takes a bearer token.
    pub fn key_header(&self) -> Option<&str> {
        let schemes = || self.security_schemes.iter().flat_map(BTreeMap::values);
        if schemes().any(|scheme| scheme.contains_key("httpAuthSecurityScheme")) {
            return None;
        }
        let mut keys = schemes().filter_map(|scheme| scheme.get("apiKeySecurityScheme"));
        keys.find(|key| key["location"] == "header")?["name"].as_str()
    }
}

impl Interface {
    pub fn is_over_http(&self) -> bool {
        ["JSONRPC", "HTTP+JSON"].iter().any(|binding| self.protocol_binding.eq_ignore_ascii_case(binding))
    }

    fn version(&self) -> &str {
        self.protocol_version.as_deref().unwrap_or(Version::V1_0.name())
    }

    fn speaks(&self, version: Version) -> bool {
        Version::read(self.version()) == Some(version)
    }
}

/// The hub follows only an interface's URL, but whoever reads the card may follow any.
fn refuse_forbidden(json: &Value) -> Result<(), Refused> {
    let check = |(key, value): (&String, &Value)| {
        let Some(text) = value.as_str().filter(|_| *key == "url" || key.ends_with("Url")) else {
            return refuse_forbidden(value);
        };
        // A gRPC address has no scheme, and only under that of HTTP is every spelling of a host understood.
        let url = Url::parse(&format!("http://{}", text.split_once("://").map_or(text, |(_, rest)| rest)));
        match url.as_ref().ok().and_then(Url::host).filter(is_forbidden) {
            Some(host) => Err(Refused::Forbidden(host.to_string())),
            None => Ok(()),
        }
    };
    match json {
        Value::Object(fields) => fields.iter().try_for_each(check),
        Value::Array(items) => items.iter().try_for_each(refuse_forbidden),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn refusal(card: Value) -> String {
        Card::read(card).and_then(|card| card.interface().map(drop)).unwrap_err().to_string()
    }

    #[test]
    fn a_malformed_card_is_refused_with_what_is_wrong() {
        let url = "https://a.test";
        for (card, cause) in [
            (json!([]), "not a JSON object"),
            (json!({"url": url}), "missing field `name`"),
            (json!({"name": "a"}), "missing field `supportedInterfaces`"),
            (json!({"name": "a", "supportedInterfaces": []}), "no interface"),
            (json!({"name": "a", "url": 7}), "invalid type"),
            (json!({"name": "a", "url": url, "skills": "all"}), "invalid type"),
            (json!({"name": "a", "url": url, "preferredTransport": "GRPC"}), "only GRPC 0.3.0"),
            (json!({"name": "a", "url": url, "protocolVersion": "0.30"}), "only JSONRPC 0.30"),
            (json!({"name": "a", "url": "file:///notes.txt"}), "not an http or https URL"),
        ] {
            assert!(refusal(card.clone()).contains(cause), "{card}: {}", refusal(card.clone()));
        }
    }

    #[test]
    fn a_metadata_address_anywhere_in_a_card_refuses_it() {
        for (key, value) in [
            ("url", json!("http://2852039166/rpc")),
            ("iconUrl", json!("http://[fe80::1]/icon")),
            ("provider", json!({"url": "http://metadata.google.internal"})),
            ("additionalInterfaces", json!([{"url": "169.254.169.254:80", "transport": "GRPC"}])),
        ] {
            let mut card = json!({"name": "a", "url": "https://a.test"});
            card[key] = value;
            assert!(refusal(card).contains("link-local or metadata"), "{key}");
        }
    }

    #[test]
    fn a_peer_is_called_in_the_newest_version_that_it_speaks() {
        let version = |card| Card::read(card).unwrap().interface().unwrap().1;
        let at = |version| json!({"url": "https://a.test", "protocolBinding": "JSONRPC", "protocolVersion": version});
        assert_eq!(version(json!({"name": "a", "url": "https://a.test"})), Version::V0_3);
        assert_eq!(version(json!({"name": "a", "supportedInterfaces": [at("0.3"), at("1.0")]})), Version::V1_0);
        assert_eq!(version(json!({"name": "a", "supportedInterfaces": [at("2.0"), at("0.3.0")]})), Version::V0_3);
    }
}
