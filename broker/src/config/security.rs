//! Who may call the agent, and through which ports the agent calls its peers.

use std::{net::SocketAddr, path::PathBuf, str::FromStr};

use kynomesh_a2a::{card::security::Scheme, url::InvalidValue};
use kynomesh_proto::{
    rules::{OpenPath, Rule},
    security::{IssuerFiles, JwtIssuer, TopologyMode},
};

use super::agent_address::AgentAddress;

/// With the default, anyone may call.
#[derive(Clone, Debug, Default)]
pub struct Security {
    /// Holds a file for each caller, with a key on each line.
    pub api_keys_dir: Option<PathBuf>,
    /// The issuers whose tokens are accepted.
    pub jwt_issuers: Vec<(JwtIssuer, IssuerFiles)>,
    /// What callers may do. With none, each may do everything.
    pub rules: Vec<Rule>,
    /// Paths outside A2A that need no credential.
    pub open_paths: Vec<OpenPath>,
    /// Whether each task and context is hidden from all but the caller who made it.
    pub isolate_tasks: bool,
    /// Where that is recorded. When absent, beside the control socket.
    pub owners_file: Option<PathBuf>,
    /// In a set: what happens to a caller that the next two do not list.
    pub topology: TopologyMode,
    /// The agents that the pattern lets call this one.
    pub called_by: Vec<String>,
    /// Whether the pattern lets callers from outside call it.
    pub is_entry: bool,
    /// In a set: the ports through which the agent calls its peers.
    pub peer_ports: Vec<PeerPort>,
}

impl Security {
    /// Whether it matters who calls. Otherwise anyone may.
    pub(crate) fn checks_callers(&self) -> bool {
        !self.schemes().is_empty() || self.topology != TopologyMode::Off || !self.rules.is_empty()
    }

    /// Whether a caller from outside the set is let in with no credential.
    pub(crate) fn is_open(&self) -> bool {
        self.schemes().is_empty()
            && (self.is_entry || self.topology != TopologyMode::Enforce)
            && (self.rules.is_empty() || self.rules.iter().any(Rule::is_for_every_caller))
    }

    /// The kinds of credential of which a caller from outside needs one.
    pub(crate) fn schemes(&self) -> Vec<Scheme> {
        let key = self.api_keys_dir.as_ref().map(|_| Scheme::ApiKey);
        key.into_iter().chain(self.jwt_issuers.first().map(|_| Scheme::Jwt)).collect()
    }
}

/// A loopback port that leads to one peer. It is written `NAME=LISTEN=ADDRESS`.
#[derive(Clone, Debug)]
pub struct PeerPort {
    /// The peer's short name, which its brokers have to prove.
    pub(crate) agent: String,
    pub(crate) listen: SocketAddr,
    pub(crate) address: AgentAddress,
}

impl FromStr for PeerPort {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let invalid = |cause| InvalidValue(format!("{cause}; write NAME=127.0.0.1:PORT=HOST:PORT"));
        let [agent, listen, address] = text.split('=').collect::<Vec<_>>()[..] else {
            return Err(invalid("it needs three parts"));
        };
        // Whoever reaches the port calls in this agent's name.
        let listen = listen.parse().ok().filter(|it: &SocketAddr| it.ip().is_loopback());
        let listen = listen.ok_or_else(|| invalid("it has to listen on loopback"))?;
        Ok(Self { agent: agent.to_owned(), listen, address: address.parse()? })
    }
}
