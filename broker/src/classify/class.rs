//! The kinds of request that the broker tells apart.

use http::HeaderMap;
use kynomesh_proto::meter::TRANSPORTS;

use crate::fields::is_grpc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Class {
    pub(crate) transport: Transport,
    /// For JSON-RPC, the body says instead.
    pub(crate) operation: Operation,
    /// Whether it goes to the agent's gRPC port. Passthrough can, too.
    pub(crate) speaks_grpc: bool,
}

impl Class {
    pub(crate) fn passthrough(headers: &HeaderMap) -> Self {
        Self {
            transport: Transport::Passthrough,
            operation: Operation::Other,
            speaks_grpc: is_grpc(headers),
        }
    }
}

/// An A2A binding, or none. They are in the order of [`TRANSPORTS`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transport {
    JsonRpc,
    Rest,
    Grpc,
    Passthrough,
}

impl Transport {
    pub(crate) const ALL: [Self; 4] = [Self::JsonRpc, Self::Rest, Self::Grpc, Self::Passthrough];

    pub(crate) fn label(self) -> &'static str {
        TRANSPORTS[self as usize]
    }
}

/// What a request asks for, as far as that changes what the broker does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    /// A message for the agent to work on.
    Send,
    /// The same as a gRPC stream. On the other bindings, the reply's type tells.
    SendStream,
    Subscribe,
    Get,
    List,
    Cancel,
    PublicCard,
    ExtendedCard,
    /// The extended card in the protobuf layout of A2A 0.3.
    LegacyGrpcCard,
    Reflection,
    Other,
}

impl Operation {
    pub(crate) fn of_jsonrpc(method: &[u8]) -> Self {
        match method {
            b"SendMessage" | b"SendStreamingMessage" | b"message/send" | b"message/stream" => {
                Self::Send
            }
            b"GetTask" | b"tasks/get" => Self::Get,
            b"ListTasks" => Self::List,
            b"SubscribeToTask" | b"tasks/resubscribe" => Self::Subscribe,
            b"CancelTask" | b"tasks/cancel" => Self::Cancel,
            b"GetExtendedAgentCard" | b"agent/getAuthenticatedExtendedCard" => Self::ExtendedCard,
            _ => Self::Other,
        }
    }

    /// Takes the method's name in lower case.
    pub(super) fn of_grpc(method: &str) -> Self {
        match method {
            "gettask" => Self::Get,
            "listtasks" => Self::List,
            "canceltask" => Self::Cancel,
            "sendmessage" => Self::Send,
            "sendstreamingmessage" => Self::SendStream,
            "subscribetotask" | "tasksubscription" => Self::Subscribe,
            "getextendedagentcard" => Self::ExtendedCard,
            "getagentcard" => Self::LegacyGrpcCard,
            _ => Self::Other,
        }
    }

    /// Whether it can ever be admitted beyond the cap.
    pub(crate) fn may_pass_the_cap(self) -> bool {
        matches!(self, Self::Cancel | Self::Get | Self::List)
    }

    pub(crate) fn is_card(self) -> bool {
        matches!(self, Self::PublicCard | Self::ExtendedCard | Self::LegacyGrpcCard)
    }
}
