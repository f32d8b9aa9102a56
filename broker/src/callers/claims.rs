//! Whether a token's claims have the values that are required.

use std::slice;

use kynomesh_proto::security::RequiredClaims;
use serde_json::Value;

/// The first claim that has none of its values.
pub(super) fn first_missing<'a>(claims: &Value, require: &'a RequiredClaims) -> Option<&'a str> {
    require.iter().find(|(name, wanted)| !has_any(claims, name, wanted)).map(|(name, _)| &**name)
}

/// Whether the claim is one of `wanted`, or is a list that holds one.
pub(super) fn has_any(claims: &Value, name: &str, wanted: &[String]) -> bool {
    let is_wanted = |text: &str| wanted.iter().any(|it| it == text);
    let values = claims[name].as_array().map_or(slice::from_ref(&claims[name]), Vec::as_slice);
    values.iter().any(|value| match value {
        Value::String(text) if ["scope", "scp"].contains(&name) => text.split(' ').any(is_wanted),
        Value::String(text) => is_wanted(text),
        Value::Bool(_) | Value::Number(_) => is_wanted(&value.to_string()),
        _ => false,
    })
}
