//! One translated call. `request.rs` and `reply.rs` have its two halves.

use super::{
    call_error::CallError,
    dialect::Dialect,
    field_error::Result as FieldResult,
    schema::{MessageType, types_of},
};
use crate::{
    call_info::CallInfo,
    error_codes::METHOD_NOT_FOUND,
    grpc,
    limits::{LARGE_BUFFER_BYTES, SMALL_BUFFER_BYTES},
    operations::{Binding, Operation, Version},
};

/// What is kept of a call while its reply is translated.
#[derive(Debug)]
pub struct Exchange {
    pub(super) caller: Dialect,
    pub(super) agent: Dialect,
    pub(super) operation: Operation,
    /// As the caller wrote it, or `null`.
    pub(super) jsonrpc_id: Box<str>,
    pub(super) drops_history: bool,
}

impl Exchange {
    /// For a call that goes to an interface of the `agent` dialect.
    pub fn new(call: &CallInfo, agent: Dialect) -> Self {
        let binding = call.endpoint.binding.unwrap_or(Binding::Rest);
        Self {
            caller: Dialect::of(binding, call.endpoint.version).unwrap_or(Dialect::Rest),
            agent,
            operation: call.operation(),
            jsonrpc_id: call.valid_jsonrpc_id().unwrap_or("null").into(),
            drops_history: false,
        }
    }

    /// For a call in any dialect that is answered in its agent's place.
    pub(crate) fn without_agent(call: &CallInfo) -> Self {
        let dialect = Dialect::of_call(call).unwrap_or(Dialect::Rest);
        Self { caller: dialect, ..Self::new(call, dialect) }
    }

    /// The caller's dialect.
    pub fn caller(&self) -> Dialect {
        self.caller
    }

    /// Whether the reply is a stream, unless the call fails.
    pub fn is_streaming(&self) -> bool {
        self.operation.is_streaming()
    }

    pub(super) fn types(&self) -> Result<(&'static MessageType, &'static MessageType), CallError> {
        let unknown = || CallError::new(METHOD_NOT_FOUND, "this is not an operation of A2A 1.0");
        types_of(self.operation, Version::V1_0).ok_or_else(unknown)
    }
}

pub(super) fn append_grpc(
    out: &mut Vec<u8>,
    append: impl FnOnce(&mut Vec<u8>) -> FieldResult<()>,
) -> FieldResult<()> {
    out.resize(grpc::PREFIX_BYTES, 0);
    append(out)?;
    let length = (out.len() - grpc::PREFIX_BYTES) as u32;
    out[1..grpc::PREFIX_BYTES].copy_from_slice(&length.to_be_bytes());
    Ok(())
}

/// It has room for the bytes as base64, so that a large message is not copied as it grows.
pub(super) fn buffer_for(source_bytes: usize) -> Vec<u8> {
    let is_large = source_bytes > SMALL_BUFFER_BYTES;
    Vec::with_capacity(if is_large { LARGE_BUFFER_BYTES } else { source_bytes * 4 / 3 + 512 })
}
