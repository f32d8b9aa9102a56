//! A card's hash, as the Kynomesh SDKs record it of their peers.
//!
//! It is SHA-256 over the RFC 8785 form of the card's protobuf JSON, so defaults and unknown fields
//! play no part. A card of A2A 0.3 is hashed as the 1.0 card that a client makes of it.

use aws_lc_rs::digest::{SHA256, digest};
use prost_reflect::{DescriptorPool, DeserializeOptions, DynamicMessage};
use serde_json::{Map, Value, json};

use super::{
    interface::FixedPaths,
    json::{edit_card, without_byte_order_mark},
};
use crate::{grpc::DESCRIPTORS, url::BaseUrl};

type Object = Map<String, Value>;

const SCHEMES: [(&str, &str); 5] = [
    ("apiKey", "apiKeySecurityScheme"),
    ("http", "httpAuthSecurityScheme"),
    ("mutualTLS", "mtlsSecurityScheme"),
    ("oauth2", "oauth2SecurityScheme"),
    ("openIdConnect", "openIdConnectSecurityScheme"),
];
/// 1.0 allows one flow, and clients keep the first of these.
const FLOWS: [&str; 4] = ["authorizationCode", "clientCredentials", "implicit", "password"];

/// The hash of an agent's own card, as it is served to those who are given `base`.
pub fn public_hash(card: &[u8], base: &BaseUrl, fixed: Option<FixedPaths>) -> Option<String> {
    let edited = edit_card(card, &mut |interface| interface.public_url(base, fixed));
    hash(edited.as_ref().map_or(card, |edited| &edited.bytes))
}

fn hash(card: &[u8]) -> Option<String> {
    let mut card: Value = serde_json::from_slice(without_byte_order_mark(card)).ok()?;
    upgrade(card.as_object_mut()?);
    let schema =
        DescriptorPool::decode(DESCRIPTORS).ok()?.get_message_by_name("lf.a2a.v1.AgentCard")?;
    let lenient = DeserializeOptions::new().deny_unknown_fields(false);
    let card = DynamicMessage::deserialize_with_options(schema, card, &lenient).ok()?;
    let canonical = serde_json_canonicalizer::to_vec(&serde_json::to_value(card).ok()?).ok()?;
    Some(hex::encode(digest(&SHA256, &canonical)))
}

/// Adds the 1.0 field for each of 0.3 that has none. The old ones then count as unknown.
fn upgrade(card: &mut Object) {
    let old = Value::Object(card.clone());
    if old["url"].as_str().is_some_and(|url| !url.is_empty()) {
        let version = old.get("protocolVersion").cloned().unwrap_or(json!("0.3.0"));
        let first =
            (&old["url"], old.get("preferredTransport").unwrap_or(&json!("JSONRPC")).clone());
        let others = old["additionalInterfaces"].as_array().into_iter().flatten();
        let all = [first].into_iter().chain(others.map(|it| (&it["url"], it["transport"].clone())));
        let all = all.map(|(url, binding)| json!({"url": url, "protocolBinding": binding, "protocolVersion": version}));
        card.entry("supportedInterfaces").or_insert(all.collect());
    }
    if old["supportsAuthenticatedExtendedCard"] == true
        && let Value::Object(capabilities) = card.entry("capabilities").or_insert(json!({}))
    {
        capabilities.entry("extendedAgentCard").or_insert(json!(true));
    }
    upgrade_requirements(card);
    let skills = card.get_mut("skills").and_then(Value::as_array_mut).into_iter().flatten();
    skills.filter_map(Value::as_object_mut).for_each(upgrade_requirements);
    let schemes =
        card.get_mut("securitySchemes").and_then(Value::as_object_mut).into_iter().flatten();
    schemes.for_each(|(_, scheme)| upgrade_scheme(scheme));
}

fn upgrade_requirements(holder: &mut Object) {
    let Some(Value::Array(alternatives)) = holder.remove("security") else { return };
    let requirement = |scopes_by_scheme: &Value| {
        let schemes = scopes_by_scheme.as_object().into_iter().flatten();
        json!({"schemes": schemes.map(|(name, scopes)| (name.clone(), json!({"list": scopes}))).collect::<Object>()})
    };
    holder.entry("securityRequirements").or_insert(alternatives.iter().map(requirement).collect());
}

fn upgrade_scheme(scheme: &mut Value) {
    let Some((_, wrapper)) = SCHEMES.iter().find(|(kind, _)| scheme["type"] == *kind) else {
        return;
    };
    if let Some(location) = scheme.get("in").cloned() {
        scheme["location"] = location;
    }
    if let Some(flow) = FLOWS.iter().find(|flow| !scheme["flows"][flow].is_null()) {
        scheme["flows"] = json!({*flow: scheme["flows"][flow]});
    }
    *scheme = json!({*wrapper: scheme});
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spelling_order_defaults_and_unknown_fields_play_no_part() {
        let canonical = r#"{"capabilities":{"streaming":false},"iconUrl":"i","name":"é"}"#;
        let written = r#"{"name": "\u00e9", "icon_url": "i", "version": "", "skills": [], "colour": 1,
            "provider": null, "capabilities": {"streaming": false}}"#;
        assert_eq!(
            hash(written.as_bytes()),
            Some(hex::encode(digest(&SHA256, canonical.as_bytes())))
        );
        for no_card in ["[]", r#"{"name": 1}"#, r#"{"securitySchemes": {"a": 1}}"#] {
            assert_eq!(hash(no_card.as_bytes()), None, "{no_card}");
        }
    }
}
