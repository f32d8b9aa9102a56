//! Settings, addresses and limits.

mod agent_address;
pub(crate) mod limits;
mod settings;

pub use self::{
    agent_address::AgentAddress,
    settings::{AgentPath, Config, Membership, TlsFiles},
};
