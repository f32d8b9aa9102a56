//! The settings that decide what a caller gets. An agent's brokers and its activator have the same.

use std::{net::SocketAddr, path::PathBuf, str::FromStr};

use http::{HeaderName, uri::PathAndQuery};
use kynomesh_a2a::url::{BaseUrl, InvalidValue};
use tokio::{io::DuplexStream, sync::mpsc::UnboundedSender};

use super::{agent_address::AgentAddress, ip_range::IpRange, security::Security};

/// One agent's port, its public address, its routes, and who may call it.
#[derive(Clone, Debug)]
pub struct Frontend {
    /// The traffic port.
    pub listen: SocketAddr,
    /// The gateways whose `X-Forwarded-*` and `Forwarded` headers are believed.
    pub trusted_proxies: Vec<IpRange>,
    /// The address that cards advertise. When absent, the one that the caller used.
    pub public_base_url: Option<BaseUrl>,
    /// The hosts of the Services in front of it. A caller that used none of them, nor loopback, is
    /// given the first.
    pub service_names: Vec<String>,
    /// The certificate to present. When absent, the broker makes its own.
    pub tls: Option<TlsFiles>,
    /// Whether plaintext is refused.
    pub require_tls: bool,
    /// Where the agent serves its card.
    pub card_path: AgentPath,
    /// Paths that serve JSON-RPC or REST, beside those in the card.
    pub a2a_paths: Vec<AgentPath>,
    /// A path that answers 2xx while the agent is healthy.
    pub health_path: Option<AgentPath>,
    /// Whether traffic other than A2A reaches the agent.
    pub passthrough: bool,
    /// Who may call.
    pub security: Security,
    /// Whether the bindings and versions that the agent lacks are offered too.
    pub translate: bool,
    /// Whether each call is logged.
    pub access_log: bool,
    /// Where tasks are recorded. When absent, they last only as long as the agent keeps them.
    pub journal: Option<JournalAddress>,
    /// Headers by which the agent tells callers apart, beside those that its card names.
    pub credential_headers: Vec<HeaderName>,
    /// Where a send has the key by which it runs only once. It needs a journal.
    pub deduplicate: Vec<KeySource>,
}

/// How a journal is reached.
#[derive(Clone, Debug)]
pub enum JournalAddress {
    /// A set's, over mutual TLS.
    Remote(AgentAddress),
    /// One in this process. It serves each stream that it is sent.
    Embedded(UnboundedSender<DuplexStream>),
}

/// Where a send may have its idempotency key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeySource {
    /// The header `Idempotency-Key`, which comes first.
    Header,
    /// The message's `messageId`.
    MessageId,
}

impl Frontend {
    /// The address that cards advertise when the one that the caller used will not do.
    pub(crate) fn default_base_url(&self) -> Option<BaseUrl> {
        self.public_base_url.clone().or_else(|| {
            BaseUrl::of_caller(
                true,
                &format!("{}:{}", self.service_names.first()?, self.listen.port()),
            )
        })
    }

    #[cfg(test)]
    pub(crate) fn example() -> Self {
        Self {
            listen: "127.0.0.1:0".parse().unwrap(),
            trusted_proxies: Vec::new(),
            public_base_url: None,
            service_names: Vec::new(),
            tls: None,
            require_tls: false,
            card_path: kynomesh_proto::sdk::CARD_PATH.parse().unwrap(),
            a2a_paths: Vec::new(),
            health_path: None,
            passthrough: true,
            security: Security::default(),
            translate: false,
            access_log: false,
            journal: None,
            credential_headers: Vec::new(),
            deduplicate: Vec::new(),
        }
    }
}

/// A certificate chain and its key, both in PEM.
#[derive(Clone, Debug)]
pub struct TlsFiles {
    /// The chain, leaf first.
    pub cert: PathBuf,
    /// The leaf's private key.
    pub key: PathBuf,
}

/// An absolute path on the agent, with an optional query.
#[derive(Clone, Debug)]
pub struct AgentPath(PathAndQuery);

impl AgentPath {
    pub(crate) fn path(&self) -> &str {
        self.0.path()
    }

    pub(crate) fn target(&self) -> PathAndQuery {
        self.0.clone()
    }
}

impl FromStr for AgentPath {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        if !text.starts_with('/') {
            return Err(InvalidValue("write a path that starts with /".into()));
        }
        let path = text.parse();
        path.map(Self).map_err(|error| InvalidValue(format!("{error}; percent-encode it")))
    }
}
