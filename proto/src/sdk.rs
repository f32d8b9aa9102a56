//! Where an agent built on a Kynomesh SDK listens, and what it says about itself.

use serde::Deserialize;

/// Where every A2A agent is expected to serve its card.
pub const CARD_PATH: &str = "/.well-known/agent-card.json";
/// Where the SDK serves JSON-RPC, whatever its card says.
pub const JSONRPC_PATH: &str = "/a2a/jsonrpc";
/// Where the SDK serves REST, whatever its card says.
pub const REST_PATH: &str = "/a2a/rest";

/// The variable that gives an agent its HTTP port.
pub const PORT_VARIABLE: &str = "PORT";
/// The variable that gives it its gRPC port.
pub const GRPC_PORT_VARIABLE: &str = "GRPC_PORT";

/// The directory that a pod's agent and broker share.
pub const RUN_DIRECTORY: &str = "/var/run/kynomesh";
/// The file, in the run directory, that holds a [`Topology`](crate::topology::Topology).
pub const TOPOLOGY_FILE: &str = "topology.json";
/// The variable that gives that file's path.
pub const TOPOLOGY_VARIABLE: &str = "KYNOMESH_TOPOLOGY_FILE";
/// The SDK's HTTP socket, in the run directory.
pub const HTTP_SOCKET: &str = "broker-http.sock";
/// The SDK's gRPC socket, beside its HTTP socket.
pub const GRPC_SOCKET: &str = "broker-grpc.sock";
/// The file, beside the sockets, that holds a [`ServerInfo`].
pub const SERVER_INFO_FILE: &str = "server-info";
/// The file, in the run directory, in which the SDK records the hashes of its peers' cards.
pub const PEER_HASHES_FILE: &str = "peer-hashes.json";

/// The SDK's description of itself.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(default)]
pub struct ServerInfo {
    /// `uds` or `tcp`.
    pub protocol: String,
    /// The SDK's language.
    pub language: String,
    /// The SDK's version.
    pub version: String,
}
