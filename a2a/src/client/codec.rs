//! Between protobuf and its JSON form, so that the rest of a client needs only JSON.

use prost::Message;
use prost_reflect::{DynamicMessage, MethodDescriptor};
use serde_json::Value;

use crate::{
    grpc::SCHEMAS,
    operations::{Operation, Version},
};

/// A message cannot be written or read.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct CodecError(pub(super) String);

impl CodecError {
    pub(super) fn of(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}

fn method(operation: Operation, version: Version) -> Result<MethodDescriptor, CodecError> {
    let name = operation.row().map(|row| row.grpc[version as usize].0);
    let service = SCHEMAS.get_service_by_name(version.grpc_service());
    let method = service.and_then(|it| it.methods().find(|method| Some(method.name()) == name));
    method.ok_or_else(|| CodecError(format!("gRPC has no {operation:?}")))
}

pub(super) fn encode_grpc(
    operation: Operation,
    version: Version,
    request: &Value,
) -> Result<Vec<u8>, CodecError> {
    let message = DynamicMessage::deserialize(method(operation, version)?.input(), request);
    Ok(message.map_err(CodecError::of)?.encode_to_vec())
}

/// The JSON form of one message of a gRPC reply, which is given without its prefix.
pub fn decode_grpc(
    operation: Operation,
    version: Version,
    reply: &[u8],
) -> Result<Value, CodecError> {
    let message = DynamicMessage::decode(method(operation, version)?.output(), reply);
    let mut json =
        serde_json::to_value(message.map_err(CodecError::of)?).map_err(CodecError::of)?;
    restore_whole_numbers(&mut json);
    Ok(json)
}

/// gRPC carries each number in metadata and data as a double, so 1 would come out as 1.0.
fn restore_whole_numbers(json: &mut Value) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(restore_whole_numbers),
        Value::Object(members) => members.values_mut().for_each(restore_whole_numbers),
        _ => {
            let whole = json.as_f64().filter(|it| it.fract() == 0.0 && it.abs() <= 2_f64.powi(53));
            whole.into_iter().for_each(|number| *json = (number as i64).into());
        }
    }
}
