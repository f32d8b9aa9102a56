//! Tells the journal which replicas exist, and hears how it stands. It runs beside the control
//! loop, so a journal that is stopped or frozen holds nothing up.

use std::time::Duration;

use kynomesh_proto::journal::{JournalStatus, SetReplicas, journal_client::JournalClient};
use kynomesh_trust::{Identity, JOURNAL_NAME, root_cause};
use tokio::time::{sleep, timeout};
use tonic::transport::Channel;
use tracing::{info, warn};

use crate::{
    agents::AgentTable,
    journal::summary::{JournalState, JournalSummary},
};

const PERIOD: Duration = Duration::from_secs(2);
const RETRY_PERIOD: Duration = Duration::from_millis(500);
const TIMEOUT: Duration = Duration::from_secs(5);

/// Runs for as long as the daemon does. `address` is a `HOST:PORT`.
pub(crate) async fn sync_with_journal(address: String, identity: Identity, agents: AgentTable) {
    let (mut link, mut last_state) = (Link { address, identity, client: None }, None);
    loop {
        let replicas = agents.journal().replicas(agents.now());
        let answer = link.sync(replicas).await;
        let pause = if answer.is_ok() { PERIOD } else { RETRY_PERIOD };
        agents.journal().on_answer(answer, agents.now());
        let summary = agents.journal().summary();
        if last_state.replace(summary.state) != Some(summary.state) {
            log_state(&summary);
        }
        sleep(pause).await;
    }
}

fn log_state(summary: &JournalSummary) {
    if let Some(trouble) = summary.trouble() {
        warn!("{trouble}");
    } else if summary.state == JournalState::Healthy {
        info!("the journal is healthy");
    }
}

struct Link {
    address: String,
    identity: Identity,
    /// Absent after a failure, since the connection may lead to a pod that has gone.
    client: Option<JournalClient<Channel>>,
}

impl Link {
    async fn sync(&mut self, replicas: SetReplicas) -> Result<JournalStatus, String> {
        match timeout(TIMEOUT, self.call(replicas)).await {
            Ok(Ok(status)) => Ok(status),
            Ok(Err(error)) => Err(format!("{}: {}", self.address, root_cause(&error))),
            Err(_) => Err(format!("{} has not answered in {} s", self.address, TIMEOUT.as_secs())),
        }
    }

    async fn call(&mut self, replicas: SetReplicas) -> tonic::Result<JournalStatus> {
        let mut client = match self.client.take() {
            Some(client) => client,
            None => JournalClient::new(self.identity.channel_to(&self.address, JOURNAL_NAME)),
        };
        let status = client.sync(replicas).await?.into_inner();
        self.client = Some(client);
        Ok(status)
    }
}
