//! Giving a card of 0.3 the shape of 1.0. Its interfaces keep their version: the agent speaks as it did.

use serde_json::{Map, Value, json};

type Object = Map<String, Value>;

const SCHEMES: [(&str, &str); 5] = [
    ("apiKey", "apiKeySecurityScheme"),
    ("http", "httpAuthSecurityScheme"),
    ("oauth2", "oauth2SecurityScheme"),
    ("openIdConnect", "openIdConnectSecurityScheme"),
    ("mutualTLS", "mtlsSecurityScheme"),
];

/// 1.0 allows a scheme one flow. The first of these that it has is kept; the last two are deprecated.
const FLOWS: [&str; 5] = ["authorizationCode", "clientCredentials", "deviceCode", "implicit", "password"];

/// Where a card has both shapes, that of 1.0 wins. What has the wrong type is left for the reader to refuse.
pub fn promote(card: &mut Object) {
    let before = card.clone();
    interfaces(card);
    capabilities(card);
    requirements(card);
    let skills = card.get_mut("skills").and_then(Value::as_array_mut).into_iter().flatten();
    skills.filter_map(Value::as_object_mut).for_each(requirements);
    let schemes = card.get_mut("securitySchemes").and_then(Value::as_object_mut).into_iter().flat_map(Map::values_mut);
    schemes.filter_map(Value::as_object_mut).for_each(scheme);
    // They sign the card as it was, and would fail on this one.
    if *card != before {
        card.remove("signatures");
    }
}

fn take(object: &mut Object, key: &str) -> Option<Value> {
    object.remove(key).filter(|value| !value.is_null())
}

fn interfaces(card: &mut Object) {
    let [url, transport, version, further] =
        ["url", "preferredTransport", "protocolVersion", "additionalInterfaces"].map(|key| take(card, key));
    let has_its_own = card.get("supportedInterfaces").is_some_and(|own| !own.is_null() && *own != json!([]));
    let Some(url) = url.filter(|_| !has_its_own) else { return };
    let version = version.unwrap_or("0.3.0".into());
    let interface =
        |url: &Value, binding: &Value| json!({"url": url, "protocolBinding": binding, "protocolVersion": version});
    let mut interfaces = vec![interface(&url, &transport.unwrap_or("JSONRPC".into()))];
    for more in further.iter().filter_map(Value::as_array).flatten() {
        // 0.3 advises listing the main interface here again.
        let more = interface(&more["url"], &more["transport"]);
        if interfaces[0] != more {
            interfaces.push(more);
        }
    }
    card.insert("supportedInterfaces".into(), interfaces.into());
}

fn capabilities(card: &mut Object) {
    let extended = take(card, "supportsAuthenticatedExtendedCard");
    if let Some(capabilities) = card.entry("capabilities").or_insert(json!({})).as_object_mut() {
        capabilities.remove("stateTransitionHistory");
        if let Some(extended) = extended {
            capabilities.entry("extendedAgentCard").or_insert(extended);
        }
    }
}

fn requirements(holder: &mut Object) {
    let requirement = |legacy: Value| match legacy {
        Value::Object(schemes) => {
            let schemes = schemes.into_iter().map(|(name, scopes)| (name, json!({"list": scopes})));
            json!({"schemes": schemes.collect::<Object>()})
        }
        other => other,
    };
    if let Some(security) = take(holder, "security") {
        holder.entry("securityRequirements").or_insert(match security {
            Value::Array(alternatives) => alternatives.into_iter().map(requirement).collect(),
            other => other,
        });
    }
}

fn scheme(scheme: &mut Object) {
    let Some((_, wrapper)) = SCHEMES.into_iter().find(|(kind, _)| scheme.get("type").is_some_and(|own| own == kind))
    else {
        return;
    };
    let mut fields = std::mem::take(scheme);
    fields.remove("type");
    if let Some(location) = fields.remove("in") {
        fields.insert("location".into(), location);
    }
    if let Some(flows) = fields.get_mut("flows").and_then(Value::as_object_mut) {
        let kept = FLOWS.into_iter().find(|flow| flows.get(*flow).is_some_and(Value::is_object));
        flows.retain(|flow, _| Some(flow.as_str()) == kept);
    }
    let own = fields.remove(wrapper);
    scheme.insert(wrapper.into(), own.unwrap_or(fields.into()));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn promoted(mut card: Value) -> Value {
        promote(card.as_object_mut().unwrap());
        card
    }

    #[test]
    fn every_field_of_0_3_finds_its_place() {
        let flow = json!({"tokenUrl": "https://a.test/token", "scopes": {}});
        let card = promoted(json!({
            "name": "a",
            "url": "https://a.test/rpc",
            "additionalInterfaces": [
                {"url": "https://a.test/rpc", "transport": "JSONRPC"},
                {"url": "a.test:50051", "transport": "GRPC"},
            ],
            "supportsAuthenticatedExtendedCard": true,
            "capabilities": {"streaming": true, "stateTransitionHistory": true},
            "security": [{"oauth": ["read"], "key": []}],
            "skills": [{"id": "s", "security": [{"tls": []}]}],
            "securitySchemes": {
                "key": {"type": "apiKey", "in": "header", "name": "X-Key"},
                "basic": {"type": "http", "scheme": "basic"},
                "oauth": {"type": "oauth2", "flows": {"password": flow, "clientCredentials": flow}},
                "oidc": {"type": "openIdConnect", "openIdConnectUrl": "https://a.test/oidc"},
                "tls": {"type": "mutualTLS"},
            },
            "signatures": [{"protected": "e30", "signature": "c2ln"}],
        }));
        let expected = json!({
            "name": "a",
            "supportedInterfaces": [
                {"url": "https://a.test/rpc", "protocolBinding": "JSONRPC", "protocolVersion": "0.3.0"},
                {"url": "a.test:50051", "protocolBinding": "GRPC", "protocolVersion": "0.3.0"},
            ],
            "capabilities": {"streaming": true, "extendedAgentCard": true},
            "securityRequirements": [{"schemes": {"oauth": {"list": ["read"]}, "key": {"list": []}}}],
            "skills": [{"id": "s", "securityRequirements": [{"schemes": {"tls": {"list": []}}}]}],
            "securitySchemes": {
                "key": {"apiKeySecurityScheme": {"location": "header", "name": "X-Key"}},
                "basic": {"httpAuthSecurityScheme": {"scheme": "basic"}},
                "oauth": {"oauth2SecurityScheme": {"flows": {"clientCredentials": flow}}},
                "oidc": {"openIdConnectSecurityScheme": {"openIdConnectUrl": "https://a.test/oidc"}},
                "tls": {"mtlsSecurityScheme": {}},
            },
        });
        assert_eq!(card, expected);
    }

    #[test]
    fn a_card_of_1_0_stays_as_it_is_and_wins_over_legacy_fields_beside_it() {
        let current = json!({
            "supportedInterfaces": [{"url": "https://a.test/1", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}],
            "capabilities": {"extendedAgentCard": false},
            "securityRequirements": [],
            "signatures": [{"protected": "e30", "signature": "c2ln"}],
        });
        assert_eq!(promoted(current.clone()), current);

        let (mut both, mut unsigned) = (current.clone(), current);
        (both["url"], both["security"]) = (json!("https://a.test/0"), json!([{"key": []}]));
        both["supportsAuthenticatedExtendedCard"] = json!(true);
        unsigned.as_object_mut().unwrap().remove("signatures");
        assert_eq!(promoted(both), unsigned);
    }
}
