//! Puts the nearest thing in the place of what a dialect cannot express.

use std::{borrow::Cow, ffi::CString};

use serde_json::{
    json,
    value::{RawValue, to_raw_value},
};

use super::{
    field_error::Result,
    model::{Object, Value},
    protobuf_json::{append_struct, append_value},
    schema::{Kind, MessageType},
};

/// JSON-RPC of 0.3 has no message without a role. Agents refuse a caller's that has none.
pub(super) fn require_role(message: &mut Object, message_type: &MessageType) -> Result<()> {
    if message_type.name == "Message" {
        message.add_default("role", Value::text("ROLE_AGENT"));
    }
    Ok(())
}

/// Rounds large numbers, replaces halves of surrogate pairs, and gives too deep JSON as its text.
pub(super) fn fit_protobuf(message: &mut Object, message_type: &MessageType) -> Result<()> {
    for (name, value) in &mut message.0 {
        match (message_type.field_named(name).map(|it| it.kind), value) {
            (Some(Kind::String), Value::List(items)) => items.iter_mut().for_each(fit_text),
            (Some(Kind::String), text) => fit_text(text),
            (Some(Kind::Struct), Value::Json(json)) => fit_json(json, append_struct),
            (Some(Kind::Value), Value::Json(json)) => fit_json(json, append_value),
            _ => {}
        }
    }
    Ok(())
}

fn fit_text(value: &mut Value) {
    let Value::Json(json) = value else { return };
    // Only as bytes does serde read a string that is not Unicode.
    let text = serde_json::from_str::<CString>(json.get());
    *value = Value::text(text.map_or(json.get().to_owned(), |it| it.to_string_lossy().into()));
}

fn fit_json(json: &mut Cow<RawValue>, append: fn(&RawValue, &mut Vec<u8>) -> Result<()>) {
    let fits = |json: &RawValue| append(json, &mut Vec::new()).is_ok();
    if fits(json) {
        return;
    }
    let rounded = serde_json::from_str(json.get()).ok().and_then(|mut tree| {
        round_numbers(&mut tree);
        to_raw_value(&tree).ok().filter(|it| fits(it))
    });
    if let Some(nearest) = rounded.or_else(|| to_raw_value(&json!({"json": json.get()})).ok()) {
        *json = Cow::Owned(nearest);
    }
}

fn round_numbers(json: &mut serde_json::Value) {
    match json {
        serde_json::Value::Array(items) => items.iter_mut().for_each(round_numbers),
        serde_json::Value::Object(members) => members.values_mut().for_each(round_numbers),
        serde_json::Value::Number(number) => *json = number.as_f64().into(),
        _ => {}
    }
}
