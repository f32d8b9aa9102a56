//! What the daemon needs of whoever runs the replicas.

use std::time::Duration;

use kynomesh_api::{AgentDeploy, AutoscalerStatus, CardStatus};
use tower::BoxError;

/// A set's agents, and a place for the daemon's own state.
#[allow(async_fn_in_trait, reason = "the daemon has one thread")]
pub trait Fleet {
    /// The least time between stores of what is learned. A change of the count is stored at once.
    const STORE_PERIOD: Duration = Duration::ZERO;

    /// The agents as they are now. It is called every second.
    async fn agents(&self) -> Result<Vec<AgentDeploy>, BoxError>;

    /// Asks for this many replicas.
    async fn scale(&self, agent: &AgentDeploy, replicas: u32) -> Result<(), BoxError>;

    /// Shows the autoscaler's view to whoever runs the agent.
    async fn publish(&self, agent: &AgentDeploy, status: &AutoscalerStatus)
    -> Result<(), BoxError>;

    /// Keeps what is known of the agent's card. Only a fleet that rolls agents out is ever asked.
    async fn record_card(&self, _: &AgentDeploy, _: &CardStatus) -> Result<(), BoxError> {
        Ok(())
    }

    /// What was stored under `name`, if anything.
    async fn load(&self, name: &str) -> Result<Option<Vec<u8>>, BoxError>;

    /// Keeps `contents` for a later daemon.
    async fn store(&self, name: &str, contents: &[u8]) -> Result<(), BoxError>;
}
