//! What the parts of kynomesh, and the agent SDKs, agree on: ports, paths and file formats.

pub mod activator;
pub mod admission;
pub mod balance;
pub mod file;
pub mod leader;
pub mod meter;
pub mod net;
pub mod ports;
pub mod recent_map;
pub mod results;
pub mod sdk;
pub mod security;
pub mod share;
pub mod topology;
pub mod trust;

/// The daemon's gRPC API, from `daemon.proto`.
#[allow(missing_docs, reason = "generated")]
pub mod daemon {
    tonic::include_proto!("kynomesh.daemon.v1");
}
