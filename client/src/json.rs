//! Reads JSON without rounding a whole number.

use std::collections::BTreeMap;

use serde_json::{Result, Value, from_str, value::RawValue};

/// A whole number beyond 64 bits becomes a string of its digits, since a [`Value`] would round it.
pub(crate) fn parse(text: &str) -> Result<Value> {
    let mut value = from_str(text)?;
    restore_digits(&mut value, text)?;
    Ok(value)
}

fn restore_digits(value: &mut Value, text: &str) -> Result<()> {
    if !has_large_float(value) {
        return Ok(());
    }
    match value {
        Value::Array(items) => (items.iter_mut().zip(from_str::<Vec<&RawValue>>(text)?))
            .try_for_each(|(item, raw)| restore_digits(item, raw.get()))?,
        Value::Object(members) => {
            for (name, raw) in from_str::<BTreeMap<String, &RawValue>>(text)? {
                members.get_mut(&name).map_or(Ok(()), |it| restore_digits(it, raw.get()))?;
            }
        }
        _ if text.contains(['.', 'e', 'E']) => {}
        _ => *value = text.trim().into(),
    }
    Ok(())
}

fn has_large_float(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_large_float),
        Value::Object(members) => members.values().any(has_large_float),
        _ => value.is_f64() && value.as_f64().is_some_and(|it| it.abs() >= i64::MAX as f64),
    }
}
