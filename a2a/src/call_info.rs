//! What a request is: read once, and then shared by all who act on it.

use std::{
    fmt::Display,
    net::IpAddr,
    sync::{Arc, OnceLock},
};

use serde_json::value::RawValue;

use crate::{
    caller::Caller,
    operations::{Binding, IdsInReply, Operation, Version},
};

/// The binding, version and operation that a request is addressed to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Endpoint {
    /// Absent for a request that is no A2A call. A proxy passes those through.
    pub binding: Option<Binding>,
    /// The version in which the operation is written.
    pub version: Version,
    /// On JSON-RPC this is known only from the body.
    pub operation: Operation,
}

/// The ids that a request or a reply names. An empty id is none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ids {
    /// The task's.
    pub task: Vec<u8>,
    /// The context's.
    pub context: Vec<u8>,
}

/// The form in which a caller expects an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplyForm {
    /// JSON-RPC, whose errors are the same in both versions.
    JsonRpc,
    /// REST. A request that is no A2A call gets the errors of 1.0.
    Rest(Version),
    /// gRPC, whether or not the service is A2A's.
    Grpc,
}

/// All that is known of one request. It does not change once it is shared, except for the two
/// parts that JSON-RPC may put at the end of a large body. Each of those is set once.
#[derive(Debug, Default)]
pub struct CallInfo {
    /// As far as the head and the start of the body say. [`Self::operation`] has the last word.
    pub endpoint: Endpoint,
    /// Whether the content type is gRPC's. That can also be so for a request that is no A2A call.
    pub is_grpc: bool,
    /// Whether its path surely leads to an A2A route, a card or a preflight for one of them.
    pub has_certain_route: bool,
    /// Whether it is no A2A call, and has a path that the operator has opened to everyone.
    pub has_open_path: bool,
    /// Empty if the call has none.
    pub tenant: Vec<u8>,
    /// The task and the context that the request names.
    pub ids: Ids,
    /// The first of a message's `referenceTaskIds`, or empty.
    pub referenced_task: Vec<u8>,
    /// The rest of those. They are known only if the call `is_unambiguous`.
    pub other_referenced_tasks: Box<[Vec<u8>]>,
    /// Whether all of the request has been read, and no agent could find other ids in it.
    pub is_unambiguous: bool,
    /// The caller's address.
    pub caller: Option<IpAddr>,
    /// Who the caller has proved to be.
    pub identity: Option<Arc<Caller>>,
    /// Whether a JSON-RPC body was still arriving, so that it could yet name another method.
    pub is_provisional: bool,
    /// The method that a body turned out to have, if it was scanned after this was shared.
    pub late_operation: OnceLock<Operation>,
    /// The JSON-RPC id, as the caller wrote it. Few calls need it, so it is checked only when used.
    pub jsonrpc_id: OnceLock<Vec<u8>>,
}

impl CallInfo {
    /// Whether it is a call on one of A2A's bindings.
    pub fn is_a2a(&self) -> bool {
        self.endpoint.binding.is_some()
    }

    /// What the caller asks for, as far as is known by now.
    pub fn operation(&self) -> Operation {
        let late = self.late_operation.get().filter(|_| self.is_provisional);
        late.copied().unwrap_or(self.endpoint.operation)
    }

    /// Whether it gives the agent a message to work on.
    pub fn is_send(&self) -> bool {
        self.operation().is_send()
    }

    /// The tasks that its message refers to.
    pub fn referenced_tasks(&self) -> impl Iterator<Item = &Vec<u8>> {
        [&self.referenced_task]
            .into_iter()
            .chain(&self.other_referenced_tasks)
            .filter(|id| !id.is_empty())
    }

    /// The form in which this caller expects an answer.
    pub fn reply_form(&self) -> ReplyForm {
        match self.endpoint.binding {
            Some(Binding::JsonRpc) => ReplyForm::JsonRpc,
            _ if self.is_grpc => ReplyForm::Grpc,
            _ => ReplyForm::Rest(self.endpoint.version),
        }
    }

    /// Where the reply names its task.
    pub fn ids_in_reply(&self) -> IdsInReply {
        let ids_in_reply = |binding| self.operation().ids_in_reply(binding);
        self.endpoint.binding.map_or(IdsInReply::NoIds, ids_in_reply)
    }

    pub(crate) fn valid_jsonrpc_id(&self) -> Option<&str> {
        serde_json::from_slice(self.jsonrpc_id.get()?).ok().map(RawValue::get)
    }

    /// The JSON-RPC response to this call whose `member`, `result` or `error`, holds `json`.
    pub(crate) fn jsonrpc_response(&self, member: &str, json: impl Display) -> String {
        let id = self.valid_jsonrpc_id().unwrap_or("null");
        format!(r#"{{"jsonrpc":"2.0","id":{id},"{member}":{json}}}"#)
    }
}
