//! What `kynomesh rollout` needs of an agent, wherever it runs.

use std::fmt;

use anyhow::Result;
use kynomesh_api::{AgentDeploy, RolloutOrder};

/// An agent under `up` or on a cluster.
pub(crate) trait RunningAgent {
    /// Its set and where that runs, such as "of the set s under `up`".
    fn place(&self) -> &str;

    async fn read(&self) -> Result<AgentDeploy>;

    /// Whether there is an edit of which `deploy`'s status says nothing yet.
    async fn has_unseen_edit(&self, _deploy: &AgentDeploy) -> bool {
        false
    }

    /// Leaves the order where the daemon will find it.
    async fn give(&self, order: RolloutOrder, revision: &str) -> Result<()>;
}

/// An agent as the command line names it.
pub(crate) struct AgentName {
    pub(crate) agent: String,
    pub(crate) set: Option<String>,
}

impl AgentName {
    pub(super) fn matches(&self, deploy: &AgentDeploy) -> bool {
        deploy.spec.agent.name == self.agent
            && (self.set.is_none() || deploy.spec.agent_set_name == self.set)
    }
}

impl fmt::Display for AgentName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.set {
            Some(set) => write!(f, "{} in the set {set}", self.agent),
            None => f.write_str(&self.agent),
        }
    }
}

pub(super) fn set_of(deploy: &AgentDeploy) -> &str {
    deploy.spec.agent_set_name.as_deref().unwrap_or("(none)")
}
