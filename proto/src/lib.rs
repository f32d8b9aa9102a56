//! What the parts of kynomesh, and the agent SDKs, agree on: messages, ports, paths and file
//! formats.

pub mod activator;
pub mod admission;
mod lineage;
pub mod ports;
pub mod results;
pub mod rules;
pub mod sdk;
pub mod security;
pub mod topology;
pub mod unserved;
mod work;

/// The daemon's gRPC API, from `daemon.proto`. Its client and server need the feature `grpc`.
#[allow(missing_docs, reason = "generated")]
pub mod daemon {
    include!(concat!(env!("OUT_DIR"), "/kynomesh.daemon.v1.rs"));
}

/// The journal's gRPC API, from `journal.proto`. The same holds for it.
#[allow(missing_docs, reason = "generated")]
pub mod journal {
    include!(concat!(env!("OUT_DIR"), "/kynomesh.journal.v1.rs"));
}
