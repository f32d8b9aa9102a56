//! The agents that are offered, and the tool that each one is.

use std::time::Duration;

use anyhow::{Context, Error, Result};
use futures::future::join_all;
use kynomesh_api::fingerprint;
use parking_lot::Mutex;
use reqwest::Url;
use rmcp::model::Tool;
use tokio::time::timeout;
use tracing::warn;

use crate::tools;
use kynomesh_client::{Card, Client, Transport};

/// Hosts give up on a list of tools that is slow, so one agent must not hold up the others.
const CARD_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct Agent {
    /// It depends only on the agent's URL.
    pub(crate) id: String,
    pub(crate) tool: Tool,
    pub(crate) client: Client,
}

/// Cards are fetched when the host asks, since it may have started before the agents did.
pub(crate) struct Agents {
    addresses: Vec<(Transport, Url)>,
    /// For each address, the agent as its card was last read.
    known: Mutex<Vec<Option<Agent>>>,
}

impl Agents {
    pub(crate) fn new(addresses: Vec<(Transport, Url)>) -> Self {
        Self { known: Mutex::new(vec![None; addresses.len()]), addresses }
    }

    /// Fetches every card again. It fails only if no agent has ever been reached.
    pub(crate) async fn refresh(&self) -> Result<Vec<Agent>> {
        let cards =
            join_all(self.addresses.iter().map(|(transport, url)| fetch(transport, url))).await;
        let (mut known, mut failure) = (self.known.lock(), None::<Error>);
        for (at, card) in cards.into_iter().enumerate() {
            match card {
                Ok((card, client)) => {
                    // A tool keeps its name, since the host has told its model of it.
                    let old_name = known[at].as_ref().map(|agent| agent.tool.name.to_string());
                    let is_taken =
                        |name: &str| known.iter().flatten().any(|it| it.tool.name == name);
                    let name = old_name.unwrap_or_else(|| tools::name_for(&card.json, is_taken));
                    let id = format!("{:.8}", fingerprint(&self.addresses[at].1.as_str()));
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

async fn fetch(transport: &Transport, url: &Url) -> Result<(Card, Client)> {
    let origin = || url.origin().ascii_serialization();
    let card = timeout(CARD_TIMEOUT, Card::fetch(transport, url)).await;
    let card = card.with_context(|| format!("{} does not answer", origin()))??;
    let client = card.client(transport.clone(), None).with_context(origin)?;
    Ok((card, client))
}
