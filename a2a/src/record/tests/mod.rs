//! The tests go through the module's public functions.

mod folding;
mod requests;
mod stock;

use serde_json::{Value, json};

use super::*;
use crate::{
    Binding, CallInfo, Endpoint, Operation, Version,
    client::decode_grpc,
    translate::Dialect::{self, *},
};

const ENDING: Ending =
    Ending { reason: "REPLICA_LOST", message: "It has gone.", micros: 1_500_000 };

fn call(operation: Operation, dialect: Dialect) -> CallInfo {
    let endpoint =
        Endpoint { binding: Some(dialect.binding()), version: dialect.version(), operation };
    let mut call = CallInfo { endpoint, jsonrpc_id: b"1".to_vec().into(), ..CallInfo::default() };
    call.ids.task = b"t".into();
    call
}

fn record<'a>(pieces: &'a [Piece<'a>]) -> Record<'a> {
    Record { id: "t", context: "c", pieces, ending: None }
}

fn all_of(dialect: Dialect) -> View {
    View { dialect, history_length: None, include_artifacts: true }
}

/// A task with no envelope as JSON. Another library decodes protobuf.
fn decode(task: &[u8], dialect: Dialect) -> Value {
    match dialect.binding() {
        Binding::Grpc => decode_grpc(Operation::GetTask, dialect.version(), task).unwrap(),
        _ => serde_json::from_slice(task).unwrap(),
    }
}

fn written(record: Record, view: View) -> Value {
    decode(&record.write(view).unwrap(), view.dialect)
}
