//! The interface between the daemon and the system that runs the replicas: a cluster, or
//! `kynomesh up`.

pub(crate) mod cluster;
pub(crate) mod crashes;
pub(crate) mod local;
pub(crate) mod saved_cards;
pub(crate) mod saved_state;

use std::time::Duration;

use kynomesh_api::{AgentDeploy, AutoscalerStatus, CardStatus, Verdict};
use tower::BoxError;

use crate::rollout::judge::RolloutDecision;

/// Lists and scales a set's agents, and stores the daemon's saved state.
#[allow(async_fn_in_trait, reason = "the daemon has one thread")]
pub trait Backend {
    /// The least time between writes of the saved state. It is also written at once when a replica
    /// count changes.
    const STORE_PERIOD: Duration = Duration::ZERO;

    /// An agent that has had only a few calls within this time is rolled out with no trial.
    const IDLE_WINDOW: Duration = Duration::from_secs(300);

    /// The set's agents as they are now. It is called every second.
    async fn agents(&self) -> Result<Vec<AgentDeploy>, BoxError>;

    /// False while [`Self::agents`] may be giving an old list.
    fn is_current(&self) -> bool {
        true
    }

    /// Sets the agent's desired replica count.
    async fn scale(&self, agent: &AgentDeploy, replicas: u32) -> Result<(), BoxError>;

    /// Publishes the autoscaler's status for the agent.
    async fn publish(&self, agent: &AgentDeploy, status: &AutoscalerStatus)
    -> Result<(), BoxError>;

    /// Publishes how the agent is doing. It is called every second.
    async fn publish_verdict(&self, _: &AgentDeploy, _: &Verdict) -> Result<(), BoxError> {
        Ok(())
    }

    /// Publishes how its rollout stands, which [`Self::agents`] should give back in its status. It is
    /// called every second.
    async fn publish_rollout(
        &self,
        agent: &AgentDeploy,
        decision: &RolloutDecision,
    ) -> Result<(), BoxError>;

    /// Stores the agent's card status. It is called only for backends that report rollouts.
    async fn record_card(&self, _: &AgentDeploy, _: &CardStatus) -> Result<(), BoxError> {
        Ok(())
    }

    /// What was stored under `name`, if anything.
    async fn load(&self, name: &str) -> Result<Option<Vec<u8>>, BoxError>;

    /// Stores `contents` under `name`, so that they survive a restart of the daemon.
    async fn store(&self, name: &str, contents: &[u8]) -> Result<(), BoxError>;
}
