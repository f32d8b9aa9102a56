//! Gives a card the fields of the other version beside its own, so that clients of both read it.

use prost_reflect::{DeserializeOptions, DynamicMessage, MessageDescriptor};
use serde_json::{Map, Value, json};

use super::json::without_byte_order_mark;

pub(crate) type Object = Map<String, Value>;

const SCHEMES: [(&str, &str); 5] = [
    ("apiKey", "apiKeySecurityScheme"),
    ("http", "httpAuthSecurityScheme"),
    ("mutualTLS", "mtlsSecurityScheme"),
    ("oauth2", "oauth2SecurityScheme"),
    ("openIdConnect", "openIdConnectSecurityScheme"),
];
const ONLY_IN_0_3: [&str; 6] = [
    "url",
    "preferredTransport",
    "additionalInterfaces",
    "protocolVersion",
    "security",
    "supportsAuthenticatedExtendedCard",
];
/// 1.0 allows one flow, and clients keep the first of these.
const FLOWS: [&str; 4] = ["authorizationCode", "clientCredentials", "implicit", "password"];

/// A card of either version as a client of 1.0 has it, which ignores the fields that it does not know.
pub(crate) fn read_as_1_0(json: &[u8], card_type: MessageDescriptor) -> Option<DynamicMessage> {
    let mut card = parse(json)?;
    add_1_0_fields(&mut card);
    let lenient = DeserializeOptions::new().deny_unknown_fields(false);
    DynamicMessage::deserialize_with_options(card_type, Value::Object(card), &lenient).ok()
}

pub(super) fn parse(json: &[u8]) -> Option<Object> {
    serde_json::from_slice(without_byte_order_mark(json)).ok()
}

/// Adds the 1.0 field for each of 0.3 that has none. The card's hash depends on this, so it converts
/// the interfaces as the SDKs do, and allows for no other spelling.
pub(crate) fn add_1_0_fields(card: &mut Object) {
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
    add_requirements(card);
    skills(card).for_each(add_requirements);
    schemes(card).for_each(add_wrapped_scheme);
}

fn add_requirements(holder: &mut Object) {
    let Some(Value::Array(alternatives)) = holder.get("security").cloned() else { return };
    let requirement = |scopes_by_scheme: &Value| {
        let schemes = scopes_by_scheme.as_object().into_iter().flatten();
        json!({"schemes": schemes.map(|(name, scopes)| (name.clone(), json!({"list": scopes}))).collect::<Object>()})
    };
    holder.entry("securityRequirements").or_insert(alternatives.iter().map(requirement).collect());
}

fn add_wrapped_scheme(scheme: &mut Value) {
    let Some((_, wrapper)) = SCHEMES.iter().find(|(kind, _)| scheme["type"] == *kind) else {
        return;
    };
    let mut wrapped = scheme.clone();
    if let Some(location) = scheme.get("in") {
        wrapped["location"] = location.clone();
    }
    if let Some(flow) = FLOWS.iter().find(|flow| !scheme["flows"][flow].is_null()) {
        wrapped["flows"] = json!({*flow: scheme["flows"][flow]});
    }
    if let (Some(wrapped), Some(scheme)) = (wrapped.as_object_mut(), scheme.as_object_mut()) {
        wrapped.retain(|name, _| !["type", "in"].contains(&name.as_str()));
        scheme.entry(*wrapper).or_insert(wrapped.clone().into());
    }
}

/// Adds the 0.3 field for each of 1.0 that has none, and what 0.3 requires even when it is empty.
/// The card's `url` is left to the caller, since 0.3 may be served by another than the agent.
pub(crate) fn add_0_3_fields(card: &mut Object) {
    if card.get("capabilities").is_some_and(|it| it["extendedAgentCard"] == true) {
        card.entry("supportsAuthenticatedExtendedCard").or_insert(json!(true));
    }
    add_defaults(
        card,
        json!({
            "name": "", "description": "", "version": "", "capabilities": {}, "skills": [],
            "defaultInputModes": [], "defaultOutputModes": [],
        }),
    );
    if let Some(Value::Object(provider)) = card.get_mut("provider") {
        add_defaults(provider, json!({"organization": "", "url": ""}));
    }
    add_security(card);
    for skill in skills(card) {
        add_defaults(skill, json!({"id": "", "name": "", "description": "", "tags": []}));
        add_security(skill);
    }
    schemes(card).filter_map(Value::as_object_mut).for_each(add_plain_scheme);
}

/// The JavaScript client of 1.0 misreads a card whose schemes have the `type` of 0.3.
pub(crate) fn remove_0_3_fields(card: &mut Object) {
    card.retain(|name, _| !ONLY_IN_0_3.contains(&name.as_str()));
    skills(card).for_each(|skill| drop(skill.remove("security")));
    let is_wrapper = |name: &String| SCHEMES.iter().any(|(_, wrapper)| name == wrapper);
    let wrapped =
        schemes(card).filter_map(Value::as_object_mut).filter(|it| it.keys().any(is_wrapper));
    wrapped.for_each(|scheme| scheme.retain(|name, _| is_wrapper(name)));
}

fn add_security(holder: &mut Object) {
    let Some(Value::Array(alternatives)) = holder.get("securityRequirements").cloned() else {
        return;
    };
    let requirement = |requirement: &Value| {
        let schemes = requirement["schemes"].as_object().into_iter().flatten();
        let scopes = |scopes: &Value| scopes.get("list").cloned().unwrap_or(json!([]));
        Value::Object(schemes.map(|(name, it)| (name.clone(), scopes(it))).collect())
    };
    holder.entry("security").or_insert(alternatives.iter().map(requirement).collect());
}

fn add_plain_scheme(scheme: &mut Object) {
    let wrapped = SCHEMES.iter().find_map(|(kind, it)| Some((kind, scheme.get(*it)?.as_object()?)));
    let Some((kind, mut plain)) = wrapped.map(|(kind, it)| (kind, it.clone())) else { return };
    plain.insert("type".to_owned(), json!(kind));
    if let Some(location) = plain.remove("location") {
        plain.insert("in".to_owned(), location);
    }
    let flows = plain.get_mut("flows").and_then(Value::as_object_mut).into_iter().flatten();
    flows
        .filter_map(|(_, it)| it.as_object_mut())
        .for_each(|it| add_defaults(it, json!({"scopes": {}})));
    add_defaults(scheme, plain.into());
}

fn add_defaults(object: &mut Object, defaults: Value) {
    for (name, value) in defaults.as_object().into_iter().flatten() {
        object.entry(name).or_insert(value.clone());
    }
}

fn skills(card: &mut Object) -> impl Iterator<Item = &mut Object> {
    let skills = card.get_mut("skills").and_then(Value::as_array_mut);
    skills.into_iter().flatten().filter_map(Value::as_object_mut)
}

fn schemes(card: &mut Object) -> impl Iterator<Item = &mut Value> {
    let schemes = card.get_mut("securitySchemes").and_then(Value::as_object_mut);
    schemes.into_iter().flat_map(Object::values_mut)
}
