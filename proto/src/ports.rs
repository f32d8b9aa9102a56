//! Default ports.

/// The broker's traffic port.
pub const BROKER: u16 = 8490;
/// The broker's metrics and probes.
pub const BROKER_ADMIN: u16 = 8491;
/// For traffic between an agent's brokers.
pub const BROKER_SIBLINGS: u16 = 8492;
/// `kynomesh mcp`, when it serves HTTP.
pub const MCP: u16 = 8495;
/// In a pod, the loopback port through which an agent calls its first peer. The others follow it.
pub const FIRST_PEER: u16 = 18_490;
/// In the activator's pod, the traffic port of the first agent. The others follow it.
pub const FIRST_SLEEPING_AGENT: u16 = 8500;
/// The daemon's API.
pub const DAEMON: u16 = 9432;
/// The daemon's metrics, for monitors that expect a port of their own.
pub const DAEMON_METRICS: u16 = 9433;
/// The journal's API.
pub const JOURNAL: u16 = 9434;
/// An SDK agent's HTTP port outside a pod.
pub const AGENT_HTTP: u16 = 8088;
/// An SDK agent's gRPC port outside a pod.
pub const AGENT_GRPC: u16 = 8089;
