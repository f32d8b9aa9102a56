//! The bindings and versions in which a message can be written.

use crate::{
    call_info::CallInfo,
    operations::{Binding, Version},
};

/// A binding in one version of A2A.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// JSON-RPC of 1.0.
    JsonRpc,
    /// REST of 1.0.
    Rest,
    /// gRPC of 1.0.
    Grpc,
    /// JSON-RPC of 0.3.
    JsonRpc0_3,
    /// REST of 0.3, which is the JSON form of its protobuf.
    Rest0_3,
    /// gRPC of 0.3.
    Grpc0_3,
}

impl Dialect {
    /// Every dialect, at the index of its number.
    pub const EACH: [Self; 6] =
        [Self::JsonRpc, Self::Rest, Self::Grpc, Self::JsonRpc0_3, Self::Rest0_3, Self::Grpc0_3];
    /// Those from which calls are translated, in the order in which they are added to a card.
    pub const ALL: [Self; 4] = [Self::JsonRpc, Self::Rest, Self::Grpc, Self::JsonRpc0_3];

    /// Calls in REST and gRPC of 0.3 are not translated, and so have none.
    pub fn of(binding: Binding, version: Version) -> Option<Self> {
        Some(Self::new(binding, version)).filter(|it| Self::ALL.contains(it))
    }

    /// The dialect of any A2A call, whether or not it can be translated.
    pub fn of_call(call: &CallInfo) -> Option<Self> {
        Some(Self::new(call.endpoint.binding?, call.endpoint.version))
    }

    pub(crate) fn new(binding: Binding, version: Version) -> Self {
        match (binding, version) {
            (Binding::JsonRpc, Version::V1_0) => Self::JsonRpc,
            (Binding::Rest, Version::V1_0) => Self::Rest,
            (Binding::Grpc, Version::V1_0) => Self::Grpc,
            (Binding::JsonRpc, Version::V0_3) => Self::JsonRpc0_3,
            (Binding::Rest, Version::V0_3) => Self::Rest0_3,
            (Binding::Grpc, Version::V0_3) => Self::Grpc0_3,
        }
    }

    /// Whether its messages are those of the protobuf schema of 0.3.
    pub(crate) fn has_protobuf_of_0_3(self) -> bool {
        matches!(self, Self::Rest0_3 | Self::Grpc0_3)
    }

    /// Its binding.
    pub fn binding(self) -> Binding {
        match self {
            Self::JsonRpc | Self::JsonRpc0_3 => Binding::JsonRpc,
            Self::Rest | Self::Rest0_3 => Binding::Rest,
            Self::Grpc | Self::Grpc0_3 => Binding::Grpc,
        }
    }

    /// Its version.
    pub fn version(self) -> Version {
        match self {
            Self::JsonRpc | Self::Rest | Self::Grpc => Version::V1_0,
            Self::JsonRpc0_3 | Self::Rest0_3 | Self::Grpc0_3 => Version::V0_3,
        }
    }
}

/// An interface of the agent, to which translated calls go.
#[derive(Clone, Debug, PartialEq)]
pub struct Upstream {
    /// What it speaks.
    pub dialect: Dialect,
    /// Its path on the agent, which may have a query. gRPC needs none.
    pub path: String,
    /// The tenant that the card gives for it, or empty.
    pub tenant: String,
}
