//! Settings, addresses and limits.

mod agent_address;
pub(crate) mod limits;
mod options;
mod own_address;
mod settings;

pub use self::{
    agent_address::AgentAddress,
    options::{IpRange, Options},
    settings::{AgentPath, Config, Membership, TlsFiles},
};
