//! The agents that are offered, and the tool that each one is.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, Error, Result};
use futures::future::join_all;
use kynomesh_api::fingerprint;
use kynomesh_client::{Card, Client, Transport};
use parking_lot::Mutex;
use reqwest::Url;
use rmcp::model::Tool;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tracing::{debug, warn};

use crate::{tools, user::User};

/// Hosts give up on a list of tools that is slow, so one agent must not hold up the others.
const CARD_TIMEOUT: Duration = Duration::from_secs(5);

/// Between tries at an agent that has yet to answer.
const RETRY_PERIOD: Duration = Duration::from_secs(2);

/// Where an agent is, and how it is called.
pub struct Address {
    /// The name that the user has given it, or empty. It tells two uses of one URL apart.
    pub name: String,
    /// The agent, or its card.
    pub url: Url,
    /// It has the credentials for this agent.
    pub transport: Transport,
    /// Whether each call goes with the credentials of the host that makes it.
    pub takes_hosts_credentials: bool,
}

#[derive(Clone)]
pub(crate) struct Agent {
    /// It depends only on the agent's address.
    pub(crate) id: String,
    pub(crate) tool: Tool,
    client: Client,
    takes_hosts_credentials: bool,
}

impl Agent {
    pub(crate) fn client_for(&self, user: &User) -> Client {
        let mut client = self.client.clone();
        if self.takes_hosts_credentials {
            client.transport = client.transport.with_headers(user.credentials());
        }
        client
    }
}

/// Cards are fetched when the host asks, since it may have started before the agents did.
pub(crate) struct Agents {
    addresses: Vec<Address>,
    /// For each address, the agent as its card was last read.
    known: Mutex<Vec<Option<Agent>>>,
    /// Counts the agents that were found after a list had lacked them.
    latecomers: watch::Sender<usize>,
    was_listed: AtomicBool,
}

impl Agents {
    pub(crate) fn new(addresses: Vec<Address>) -> Self {
        let known = Mutex::new(vec![None; addresses.len()]);
        Self { known, addresses, latecomers: watch::Sender::new(0), was_listed: false.into() }
    }

    pub(crate) fn take_hosts_credentials(&self) -> bool {
        self.addresses.iter().any(|it| it.takes_hosts_credentials)
    }

    /// Changes whenever a list that was given has come to lack an agent.
    pub(crate) fn watch_latecomers(&self) -> watch::Receiver<usize> {
        self.latecomers.subscribe()
    }

    /// Fetches every card again. From the first call on, agents that are missing are looked for.
    pub(crate) async fn list(self: &Arc<Self>) -> Vec<Agent> {
        let agents = self.refresh().await.unwrap_or_default();
        if !self.was_listed.swap(true, Relaxed) {
            tokio::spawn(self.clone().look_for_missing());
        }
        agents
    }

    async fn look_for_missing(self: Arc<Self>) {
        while self.known.lock().iter().any(Option::is_none) {
            sleep(RETRY_PERIOD).await;
            for (at, address) in self.addresses.iter().enumerate() {
                if self.known.lock()[at].is_none() {
                    match fetch(address).await {
                        Ok(found) => self.remember(at, found),
                        Err(error) => debug!("{error:#}"),
                    }
                }
            }
        }
    }

    /// It fails only if no agent has ever been reached.
    async fn refresh(&self) -> Result<Vec<Agent>> {
        let mut failure = None::<Error>;
        for (at, found) in join_all(self.addresses.iter().map(fetch)).await.into_iter().enumerate()
        {
            match found {
                Ok(found) => self.remember(at, found),
                Err(error) => {
                    warn!("{error:#}");
                    failure.get_or_insert(error);
                }
            }
        }
        let agents: Vec<_> = self.known.lock().iter().flatten().cloned().collect();
        failure.filter(|_| agents.is_empty()).map_or(Ok(agents), Err)
    }

    fn remember(&self, at: usize, (card, client): (Card, Client)) {
        let (mut known, address) = (self.known.lock(), &self.addresses[at]);
        // A tool keeps its name, since the host has told its model of it.
        let old_name = known[at].as_ref().map(|agent| agent.tool.name.to_string());
        if old_name.is_none() && self.was_listed.load(Relaxed) {
            self.latecomers.send_modify(|count| *count += 1);
        }
        let is_taken = |name: &str| known.iter().flatten().any(|it| it.tool.name == name);
        let name = old_name.unwrap_or_else(|| tools::name_for(&card.json, is_taken));
        known[at] = Some(Agent {
            id: id_of(address),
            tool: tools::for_agent(name, &card.json),
            client,
            takes_hosts_credentials: address.takes_hosts_credentials,
        });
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
