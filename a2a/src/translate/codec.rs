//! Reads and writes a task, or a reply that holds one, in every dialect.
//!
//! A translated call is refused if anything of it would be lost. Here nobody could try again, so
//! fields that A2A lacks are dropped, and a writer gives the nearest thing that its dialect has.

use super::{
    dialect::Dialect,
    field_error::{FieldError, Result},
    json,
    model::{Object, Value},
    nearest, protobuf, protobuf_0_3,
    schema::{MessageType, type_named},
};
use crate::operations::Version;

/// `written` is JSON with no envelope, or the bytes of protobuf. `name` is that of its type.
pub(crate) fn read<'a>(written: Value<'a>, name: &str, dialect: Dialect) -> Result<Object<'a>> {
    let has_old_schema = dialect.has_protobuf_of_0_3();
    let message_type = find_type(name, if has_old_schema { Version::V0_3 } else { Version::V1_0 })?;
    let mut message = match written {
        Value::Bytes(std::borrow::Cow::Borrowed(bytes)) => {
            protobuf::read_known(bytes, message_type)
        }
        _ if dialect == Dialect::JsonRpc0_3 => json::read(written, message_type, Version::V0_3),
        // That of 1.0 is protobuf's own JSON, as REST of 0.3 is.
        _ => json::read(written, message_type, Version::V1_0),
    }?;
    message.visit(message_type, &|message, message_type| {
        message.0.retain(|(name, _)| message_type.field_named(name).is_some());
        if has_old_schema { protobuf_0_3::to_model(message, message_type) } else { Ok(()) }
    })?;
    Ok(message)
}

/// Gives it with no envelope and no prefix.
pub(crate) fn write(mut message: Object, name: &str, dialect: Dialect) -> Result<Vec<u8>> {
    let (model_type, mut out) = (find_type(name, Version::V1_0)?, Vec::new());
    match dialect {
        Dialect::JsonRpc | Dialect::Rest | Dialect::Grpc => {}
        Dialect::JsonRpc0_3 => message.visit(model_type, &nearest::require_role)?,
        Dialect::Rest0_3 | Dialect::Grpc0_3 => {
            message.visit(model_type, &protobuf_0_3::from_model)?
        }
    }
    match dialect {
        Dialect::JsonRpc | Dialect::Rest | Dialect::JsonRpc0_3 => {
            json::append(&json::in_version(message, model_type, dialect.version())?, &mut out)?
        }
        Dialect::Rest0_3 => json::append(&Value::Object(message), &mut out)?,
        Dialect::Grpc | Dialect::Grpc0_3 => {
            let message_type = find_type(name, dialect.version())?;
            if protobuf::append(&message, message_type, &mut out).is_err() {
                out.clear();
                message.visit(message_type, &nearest::fit_protobuf)?;
                protobuf::append(&message, message_type, &mut out)?;
            }
        }
    }
    Ok(out)
}

pub(crate) fn find_type(name: &str, version: Version) -> Result<&'static MessageType> {
    type_named(name, version).ok_or_else(|| FieldError::new(format!("has the unknown type {name}")))
}
