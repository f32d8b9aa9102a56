//! The bindings and versions that are translated.

use crate::operations::{Binding, Version};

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
}

impl Dialect {
    /// In the order in which a card lists those that are added to it.
    pub const ALL: [Self; 4] = [Self::JsonRpc, Self::Rest, Self::Grpc, Self::JsonRpc0_3];

    /// REST and gRPC of 0.3 are not translated, and so have none.
    pub fn of(binding: Binding, version: Version) -> Option<Self> {
        Self::ALL.into_iter().find(|it| (it.binding(), it.version()) == (binding, version))
    }

    /// Its binding.
    pub fn binding(self) -> Binding {
        match self {
            Self::JsonRpc | Self::JsonRpc0_3 => Binding::JsonRpc,
            Self::Rest => Binding::Rest,
            Self::Grpc => Binding::Grpc,
        }
    }

    /// Its version.
    pub fn version(self) -> Version {
        if self == Self::JsonRpc0_3 { Version::V0_3 } else { Version::V1_0 }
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
