//! The data plane: a proxy in front of one A2A agent.
//!
//! [`run`] starts it. To read it, begin at `server/stacks.rs`, which lists the layers that a call
//! passes. Each folder imports only those before it in this list:
//!
//! | Folder | Job |
//! |---|---|
//! | `config` | Settings, addresses and limits |
//! | `net` | Sockets, TLS, bodies, timeouts, and the broker's own errors |
//! | `drain` | The drain and its control socket |
//! | `telemetry` | Metrics, spans and the access log |
//! | `callers` | Keys and tokens, who may call, and whose each task is |
//! | `admission` | The cap on calls in flight |
//! | `upstream` | HTTP clients for the agent and for siblings |
//! | `discovery` | The agent's card, routes and health |
//! | `replicas` | Siblings, who owns which task, and the link to the daemon |
//! | `activator` | Standing in for an agent that sleeps |
//! | `proxy` | The layers, one in each file |
//! | `server` | Ports, worker threads and the stacks of layers |

mod activator;
mod admission;
mod callers;
mod config;
mod discovery;
mod drain;
mod net;
mod proxy;
mod replicas;
mod server;
mod telemetry;
mod upstream;

pub use config::{
    ActivatedAgent, ActivatorConfig, AgentAddress, AgentPath, Config, IpRange, Membership,
    PeerPort, Security, TlsFiles,
};
pub use drain::{ControlError, Drained, request_drain};
pub use kynomesh_a2a::url::{BaseUrl, InvalidValue};
pub use net::TlsError;
pub use server::{StartError, run, run_activator};
