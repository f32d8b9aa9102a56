//! Settings, addresses and limits.

mod activator;
mod agent_address;
mod frontend;
mod ip_range;
pub(crate) mod limits;
mod own_address;
mod security;
mod settings;

pub use self::{
    activator::{ActivatedAgent, ActivatorConfig},
    agent_address::AgentAddress,
    frontend::{AgentPath, Frontend, JournalAddress, KeySource, TlsFiles},
    ip_range::IpRange,
    security::{PeerPort, Security},
    settings::{Config, Membership},
};
