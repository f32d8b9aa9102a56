//! The sample agent's calls to the peers in its topology file.

use std::{fs, path::Path};

use a2a::{AgentCard, Artifact, Message, Part, Role, TRANSPORT_PROTOCOL_JSONRPC, Task, TaskState};
use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use kynomesh_proto::{
    sdk,
    topology::{Pattern, Peer, Topology},
};
use kynomesh_trust::CA_FILE;
use reqwest::{Certificate, Client};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

/// The metadata key that lists the agents a message has passed, so that a handoff cannot loop.
const VISITED: &str = "kynomesh.kyno.sh/visited";

pub(crate) struct Peers {
    own_name: String,
    pattern: Option<Pattern>,
    /// Each peer, and its JSON-RPC URL once that has been read from its card.
    peers: Vec<(Peer, OnceCell<String>)>,
    client: Client,
}

impl Peers {
    pub(crate) fn read(own_name: &str, file: &Path) -> Result<Self> {
        let Topology { pattern, peers, .. } = serde_json::from_slice(&fs::read(file)?)?;
        // Each call opens a new connection, so that a peer's new replica gets its share of calls.
        let mut client = Client::builder().no_proxy().http1_only().pool_max_idle_per_host(0);
        if let Ok(ca) = fs::read(file.with_file_name(CA_FILE)) {
            client = client.tls_certs_merge([Certificate::from_pem(&ca)?]);
        }
        let peers = peers.into_iter().map(|peer| (peer, OnceCell::new())).collect();
        Ok(Self { own_name: own_name.to_owned(), pattern, peers, client: client.build()? })
    }

    /// Passes a message on, and returns the peers' artifacts. A supervisor calls all of its peers.
    /// Any other agent calls the first peer that the message has not passed.
    pub(crate) async fn forward(&self, received: &Message) -> Result<Vec<Artifact>> {
        let visited = received.metadata.as_ref().and_then(|it| it.get(VISITED)?.as_array());
        let mut visited = visited.cloned().unwrap_or_default();
        visited.push(self.own_name.clone().into());
        let count = if self.pattern == Some(Pattern::Supervisor) { usize::MAX } else { 1 };
        let next =
            self.peers.iter().filter(|(peer, _)| visited.iter().all(|name| *name != *peer.name));
        let calls = next.take(count).map(async |(peer, url)| {
            let message = Message {
                metadata: Some([(VISITED.to_owned(), json!(visited))].into()),
                ..Message::new(Role::User, vec![Part::text(received.text().unwrap_or_default())])
            };
            self.call(peer, url, message)
                .await
                .with_context(|| format!("cannot call {}", peer.name))
        });
        Ok(try_join_all(calls).await?.concat())
    }

    async fn call(
        &self,
        peer: &Peer,
        url: &OnceCell<String>,
        message: Message,
    ) -> Result<Vec<Artifact>> {
        let task =
            send(&self.client, url.get_or_try_init(|| self.jsonrpc_url(peer)).await?, message)
                .await?;
        let reason = task.status.message.as_ref().and_then(Message::text).unwrap_or_default();
        ensure!(
            task.status.state == TaskState::Completed,
            "its task is {:?}: {reason}",
            task.status.state
        );
        Ok(task.artifacts.unwrap_or_default())
    }

    async fn jsonrpc_url(&self, peer: &Peer) -> Result<String> {
        let base = peer.url.as_deref().context("it has no URL")?.trim_end_matches('/');
        let card = self.client.get(format!("{base}{}", sdk::CARD_PATH)).send().await?;
        let card: AgentCard = card.error_for_status()?.json().await?;
        let mut interfaces = card.supported_interfaces.into_iter();
        let jsonrpc = interfaces.find(|it| it.protocol_binding == TRANSPORT_PROTOCOL_JSONRPC);
        Ok(jsonrpc.context("its card offers no JSON-RPC")?.url)
    }
}

/// A blocking `SendMessage` over JSON-RPC, to an agent that answers with a task.
pub async fn send(client: &Client, url: &str, message: Message) -> Result<Task> {
    let call =
        json!({"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}});
    let reply = client.post(url).header("a2a-version", "1.0").json(&call).send().await?;
    let mut reply: Value = reply.json().await?;
    let task = reply.pointer_mut("/result/task").map(Value::take);
    Ok(serde_json::from_value(task.with_context(|| format!("it answered {reply}"))?)?)
}
