//! The agents that are offered, and the tool that each one is.

use std::time::Duration;

use anyhow::{Context, Error, Result};
use futures::future::join_all;
use parking_lot::Mutex;
use reqwest::Url;
use rmcp::model::Tool;
use tokio::time::timeout;
use tracing::warn;

use super::tools;
use crate::client::{Card, Client, Transport};

/// Hosts give up on a list of tools that is slow, so one agent must not hold up the others.
const CARD_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(super) struct Agent {
    pub(super) tool: Tool,
    pub(super) client: Client,
}

/// Cards are fetched when the host asks, since it may have started before the agents did.
pub(super) struct Agents {
    addresses: Vec<(Transport, Url)>,
    /// For each address, the agent as its card was last read.
    known: Mutex<Vec<Option<Agent>>>,
}

impl Agents {
    pub(super) fn new(addresses: Vec<(Transport, Url)>) -> Self {
        Self { known: Mutex::new(vec![None; addresses.len()]), addresses }
    }

    /// Fetches every card again. It fails only if no agent has ever been reached.
    pub(super) async fn refresh(&self) -> Result<Vec<Agent>> {
        let cards =
            join_all(self.addresses.iter().map(|(transport, url)| fetch(transport, url))).await;
        let (mut known, mut failure) = (self.known.lock(), None::<Error>);
        for (at, card) in cards.into_iter().enumerate() {
            match card {
                Ok((card, client)) => {
                    // A tool keeps its name, since the host's handles have it.
                    let old_name = known[at].as_ref().map(|agent| agent.tool.name.to_string());
                    let is_taken =
                        |name: &str| known.iter().flatten().any(|it| it.tool.name == name);
                    let name = old_name.unwrap_or_else(|| tools::name_for(&card.json, is_taken));
                    known[at] = Some(Agent { tool: tools::for_agent(name, &card.json), client });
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

    /// The agent whose tool has this name.
    pub(super) async fn find(&self, name: &str) -> Result<Option<Agent>> {
        let is_wanted = |agent: &Agent| agent.tool.name == name;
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
