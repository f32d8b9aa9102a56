//! The agents that are offered, and the tool that each one is.

use std::time::Duration;

use anyhow::{Context, Error, Result};
use futures::future::join_all;
use kynomesh_api::fingerprint;
use kynomesh_client::{Card, Client, Transport};
use parking_lot::Mutex;
use reqwest::Url;
use rmcp::model::Tool;
use tokio::time::timeout;
use tracing::warn;

use crate::tools;

/// Hosts give up on a list of tools that is slow, so one agent must not hold up the others.
const CARD_TIMEOUT: Duration = Duration::from_secs(5);

/// Where an agent is, and how it is called.
pub struct Address {
    /// The name that the user has given it, or empty. It tells two uses of one URL apart.
    pub name: String,
    /// The agent, or its card.
    pub url: Url,
    /// It has the credentials for this agent.
    pub transport: Transport,
}

#[derive(Clone)]
pub(crate) struct Agent {
    /// It depends only on the agent's address.
    pub(crate) id: String,
    pub(crate) tool: Tool,
    pub(crate) client: Client,
}

/// Cards are fetched when the host asks, since it may have started before the agents did.
pub(crate) struct Agents {
    addresses: Vec<Address>,
    /// For each address, the agent as its card was last read.
    known: Mutex<Vec<Option<Agent>>>,
}

impl Agents {
    pub(crate) fn new(addresses: Vec<Address>) -> Self {
        Self { known: Mutex::new(vec![None; addresses.len()]), addresses }
    }

    /// Fetches every card again. It fails only if no agent has ever been reached.
    pub(crate) async fn refresh(&self) -> Result<Vec<Agent>> {
        let cards = join_all(self.addresses.iter().map(fetch)).await;
        let (mut known, mut failure) = (self.known.lock(), None::<Error>);
        for (at, card) in cards.into_iter().enumerate() {
            match card {
                Ok((card, client)) => {
                    // A tool keeps its name, since the host has told its model of it.
                    let old_name = known[at].as_ref().map(|agent| agent.tool.name.to_string());
                    let is_taken =
                        |name: &str| known.iter().flatten().any(|it| it.tool.name == name);
                    let name = old_name.unwrap_or_else(|| tools::name_for(&card.json, is_taken));
                    let id = id_of(&self.addresses[at]);
                    known[at] =
                        Some(Agent { id, tool: tools::for_agent(name, &card.json), client });
                }
                Err(error) => {
                    warn!("{error:#}");
                    failure.get_or_insert(error);
                }
            }
        }
        let agents: Vec<_> = known.iter().flatten().cloned().collect();
        failure.filter(|_| agents.is_empty()).map_or(Ok(agents), Err)
    }

    /// Fetches the cards only if no agent that is known already `is_wanted`.
    pub(crate) async fn find(&self, is_wanted: impl Fn(&Agent) -> bool) -> Result<Option<Agent>> {
        let known = self.known.lock().iter().flatten().find(|it| is_wanted(it)).cloned();
        match known {
            Some(agent) => Ok(Some(agent)),
            None => Ok(self.refresh().await?.into_iter().find(is_wanted)),
        }
    }
}

/// The model sees it in each handle, so it must say nothing of a password.
fn id_of(Address { name, url, .. }: &Address) -> String {
    let mut url = url.clone();
    let _ = url.set_password(None);
    format!("{:.8}", fingerprint(&format!("{name}{url}")))
}

async fn fetch(Address { transport, url, .. }: &Address) -> Result<(Card, Client)> {
    let origin = || url.origin().ascii_serialization();
    let card = timeout(CARD_TIMEOUT, Card::fetch(transport, url)).await;
    let card = card.with_context(|| format!("{} does not answer", origin()))??;
    let client = card.client(transport.clone(), None).with_context(origin)?;
    Ok((card, client))
}
