//! Default ports.

/// The broker's traffic port.
pub const BROKER: u16 = 8490;
/// The broker's metrics and probes.
pub const BROKER_ADMIN: u16 = 8491;
/// An SDK agent's HTTP port outside a pod.
pub const AGENT_HTTP: u16 = 8088;
/// An SDK agent's gRPC port outside a pod.
pub const AGENT_GRPC: u16 = 8089;
