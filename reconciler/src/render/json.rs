//! Combines and cleans the JSON values that objects are built from.

use serde_json::Value;

/// The fields of `over` replace those of `base`, at every depth. A null changes nothing.
pub(super) fn overlay(base: Value, over: Value) -> Value {
    match (base, over) {
        (Value::Object(mut fields), Value::Object(over)) => {
            for (key, value) in over {
                let old = fields.remove(&key).unwrap_or_default();
                fields.insert(key, overlay(old, value));
            }
            fields.into()
        }
        (base, Value::Null) => base,
        (_, over) => over,
    }
}

/// Removes every field that is null, at every depth.
pub(super) fn without_nulls(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        Value::Object(fields) => {
            let set = fields.into_iter().filter(|(_, value)| !value.is_null());
            set.map(|(key, value)| (key, without_nulls(value))).collect()
        }
        value => value,
    }
}
