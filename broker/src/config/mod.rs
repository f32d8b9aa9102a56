//! Settings, addresses and limits.

mod activator;
mod agent_address;
pub(crate) mod limits;
mod options;
mod own_address;
mod security;
mod settings;

pub use self::{
    activator::{ActivatedAgent, ActivatorConfig},
    agent_address::AgentAddress,
    options::{IpRange, Options},
    security::{PeerPort, Security},
    settings::{AgentPath, Config, Membership, TlsFiles},
};
