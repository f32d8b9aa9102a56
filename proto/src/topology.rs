//! An agent's peers. The SDKs read them from `topology.json`.

use std::ops::Not;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An agent's place in its set.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Topology {
    /// The set's pattern.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pattern: Option<Pattern>,
    /// Whether callers from outside reach this agent.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_entry: bool,
    /// The agents that it may call.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub peers: Vec<Peer>,
}

/// Who may call whom.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Eq, Serialize)]
pub enum Pattern {
    /// The entry agent calls all the others, which call nobody.
    Supervisor,
    /// Each agent may call any other.
    Handoff,
    /// Each agent calls the next one in the list.
    Sequential,
}

/// An agent that may be called.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Peer {
    /// Its short name.
    pub name: String,
    /// Whether the set runs it. The default is Managed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<PeerKind>,
    /// Its base URL. For a managed peer, it is filled in when the calling agent starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
}

/// Who runs a peer.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Eq, Serialize)]
pub enum PeerKind {
    /// The calling agent's own set runs it.
    Managed,
    /// It runs outside the set.
    External,
}

impl Topology {
    /// Gives each peer that has no URL the one that `url_of` makes from its name.
    pub fn resolved(mut self, url_of: impl Fn(&str) -> String) -> Self {
        for peer in &mut self.peers {
            peer.url.get_or_insert_with(|| url_of(&peer.name));
        }
        self
    }

    /// Leads each managed peer's URL through a loopback port of the agent's broker. `port_for` gives
    /// the next such port. Returns the broker's flags for them. The URLs have to be resolved.
    pub fn route_through_broker<E>(
        &mut self,
        mut port_for: impl FnMut() -> Result<u16, E>,
    ) -> Result<Vec<String>, E> {
        let mut flags = Vec::new();
        for peer in self.peers.iter_mut().filter(|peer| peer.kind != Some(PeerKind::External)) {
            let listen = format!("127.0.0.1:{}", port_for()?);
            let url = peer.url.replace(format!("http://{listen}")).unwrap_or_default();
            let address = url.rsplit("://").next().unwrap_or_default();
            flags.push(format!("--peer-port={}={listen}={address}", peer.name));
        }
        Ok(flags)
    }

    /// `KYNOMESH_PEER_<NAME>_URL` for each peer, for agents that do not read the file.
    pub fn variables(&self) -> impl Iterator<Item = (String, String)> {
        self.peers.iter().filter_map(|peer| {
            let name = peer.name.to_uppercase().replace('-', "_");
            Some((format!("KYNOMESH_PEER_{name}_URL"), peer.url.clone()?))
        })
    }
}
