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
//! | `callers` | Keys and tokens, and who may call |
//! | `admission` | The cap on calls in flight |
//! | `upstream` | HTTP clients for the agent and for siblings |
//! | `discovery` | The agent's card, routes and health |
//! | `load` | The agent's work, and its failures |
//! | `lineage` | Which send has caused which, across agents |
//! | `queries` | The broker's own questions about a task, with its sender's credentials |
//! | `journal` | Recording tasks, and reading those whose process has gone |
//! | `tasks` | All that is known about tasks: which are here, how they stand, and whose they are |
//! | `siblings` | The agent's other brokers |
//! | `owners` | The search for the replica that has a task or a context |
//! | `slots` | Waiting for a slot, borrowing one, and passing a call on |
//! | `daemon_link` | Reports, plans and retirement |
//! | `activator` | Standing in for an agent that sleeps |
//! | `proxy` | The layers, one in each file |
//! | `server` | Ports, worker threads and the stacks of layers |

mod activator;
mod admission;
mod callers;
mod config;
mod daemon_link;
mod discovery;
mod drain;
mod journal;
mod lineage;
mod load;
mod net;
mod owners;
mod proxy;
mod queries;
mod server;
mod siblings;
mod slots;
mod tasks;
mod telemetry;
mod upstream;

pub use config::{
    ActivatedAgent, ActivatorConfig, AgentAddress, AgentPath, Config, Frontend, IpRange,
    JournalAddress, KeySource, Membership, PeerPort, Security, TlsFiles,
};
pub use drain::{ControlError, Drained, request_drain};
pub use kynomesh_a2a::url::{BaseUrl, InvalidValue};
pub use net::TlsError;
pub use server::{StartError, run, run_activator};
