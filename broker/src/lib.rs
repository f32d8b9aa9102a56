//! The data plane: a proxy in front of one A2A agent.
//!
//! [`run`] starts it. To read it, begin at `stack.rs`, which lists the steps that a call takes.

mod admin;
mod admission;
mod agent;
mod base_url;
mod call;
mod card;
mod classify;
mod config;
mod control;
mod discovery;
mod drain;
mod fault;
mod fields;
mod follow;
mod grpc;
mod limits;
mod listener;
mod metrics;
mod observe;
mod pace;
mod progress;
mod record;
mod redirect;
mod reflection;
mod request_body;
mod scan;
mod server;
mod set;
mod stack;
mod streams;
mod upgrade;
mod worker;

pub use agent::AgentAddress;
pub use base_url::BaseUrl;
pub use config::{AgentPath, Config, InvalidValue, TlsFiles};
pub use control::{ControlError, request_drain};
pub use drain::Drained;
pub use listener::TlsError;
pub use server::{StartError, run};
pub use set::Membership;
