//! The backend of `kynomesh up`. The runner and the daemon communicate through files, so either can
//! restart.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use kube::ResourceExt;
use kynomesh_api::{AgentDeploy, AutoscalerStatus, RolloutOrder};
use kynomesh_os::file;
use serde::de::DeserializeOwned;
use tower::BoxError;

use super::Backend;
use crate::rollout::judge::RolloutDecision;

const AGENTS_FILE: &str = "agents.json";

/// The runner lists its agents in one file, and the daemon writes each agent's replica count to a
/// file of its own.
#[derive(Clone, Debug)]
pub struct LocalBackend {
    /// The directory of those files.
    pub run: PathBuf,
    /// The directory of the daemon's saved state.
    pub state: PathBuf,
}

impl LocalBackend {
    /// Called by the runner: writes the agents and their ready replicas for the daemon to read.
    pub fn list(&self, agents: &[AgentDeploy]) -> io::Result<()> {
        file::replace(&self.run.join(AGENTS_FILE), &serde_json::to_vec(agents)?)
    }

    /// Called by the runner: writes the names of the agent's replicas that have a process.
    pub fn list_replicas(&self, agent: &AgentDeploy, names: &[String]) -> io::Result<()> {
        file::replace(&self.names_file(agent), &serde_json::to_vec(names)?)
    }

    /// The agent with what the daemon has decided: its replica count, and its rollout. What
    /// the daemon has not written stays as it is, and what cannot be read is an error.
    pub fn with_decisions(&self, mut agent: AgentDeploy) -> io::Result<AgentDeploy> {
        let replicas = read_json(&self.replicas_file(&agent))?;
        agent.spec.replicas = replicas.or(Some(agent.spec.replicas()));
        let rollout = read_json(&self.rollout_file(&agent))?;
        let status = agent.status.get_or_insert_default();
        (status.rollout, status.halted) = rollout.unwrap_or_default();
        Ok(agent)
    }

    /// The replica count that the daemon has asked for, or else the spec's. It hides a failed read,
    /// which [`Self::with_decisions`] does not.
    pub fn replicas(&self, agent: &AgentDeploy) -> u32 {
        read_json(&self.replicas_file(agent)).ok().flatten().unwrap_or(agent.spec.replicas())
    }

    /// The status that the daemon wrote when it last lowered the count. It says which replicas to remove.
    pub fn status(&self, agent: &AgentDeploy) -> AutoscalerStatus {
        let json = fs::read(self.replicas_file(agent).with_extension("status")).unwrap_or_default();
        serde_json::from_slice(&json).unwrap_or_default()
    }

    /// Called by `kynomesh rollout`: leaves an order, which the daemon gets as the agent's annotation.
    pub fn give_order(
        &self,
        agent: &AgentDeploy,
        order: RolloutOrder,
        revision: &str,
    ) -> io::Result<()> {
        file::replace(&self.order_file(agent), &serde_json::to_vec(&order.value_for(revision))?)
    }

    fn order_file(&self, agent: &AgentDeploy) -> PathBuf {
        self.replicas_file(agent).with_extension("order")
    }

    fn replicas_file(&self, agent: &AgentDeploy) -> PathBuf {
        self.run.join(format!("{}.replicas", agent.spec.agent.name))
    }

    fn names_file(&self, agent: &AgentDeploy) -> PathBuf {
        self.replicas_file(agent).with_extension("names")
    }

    fn rollout_file(&self, agent: &AgentDeploy) -> PathBuf {
        self.replicas_file(agent).with_extension("rollout")
    }
}

fn read_if_present(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        contents => contents.map(Some),
    }
}

pub(super) fn read_json<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    Ok(read_if_present(path)?.map(|json| serde_json::from_slice(&json)).transpose()?)
}

impl Backend for LocalBackend {
    /// Whoever edits an agent here also calls it by hand, and expects to get the edit at once.
    const IDLE_WINDOW: Duration = Duration::from_secs(30);

    async fn agents(&self) -> Result<Vec<AgentDeploy>, BoxError> {
        let agents: Vec<_> = serde_json::from_slice(&fs::read(self.run.join(AGENTS_FILE))?)?;
        let complete = |mut agent: AgentDeploy| {
            // Each `up` has a run directory of its own, and its agents are not an earlier one's.
            agent.metadata.uid = Some(kynomesh_api::fingerprint(&self.run));
            let names = read_json(&self.names_file(&agent))?;
            agent.status.get_or_insert_default().replica_names = names;
            if let Some(order) = read_json(&self.order_file(&agent))? {
                agent.annotations_mut().insert(RolloutOrder::ANNOTATION.to_owned(), order);
            }
            Ok(self.with_decisions(agent)?)
        };
        agents.into_iter().map(complete).collect()
    }

    async fn scale(&self, agent: &AgentDeploy, replicas: u32) -> Result<(), BoxError> {
        Ok(file::replace(&self.replicas_file(agent), replicas.to_string().as_bytes())?)
    }

    async fn publish(
        &self,
        agent: &AgentDeploy,
        status: &AutoscalerStatus,
    ) -> Result<(), BoxError> {
        if status.desired_replicas < agent.spec.replicas() {
            file::replace(
                &self.replicas_file(agent).with_extension("status"),
                &serde_json::to_vec(status)?,
            )?;
        }
        Ok(())
    }

    async fn publish_rollout(
        &self,
        agent: &AgentDeploy,
        RolloutDecision { status, halted, .. }: &RolloutDecision,
    ) -> Result<(), BoxError> {
        if agent.status.as_ref().is_none_or(|old| old.rollout != *status || old.halted != *halted) {
            file::replace(&self.rollout_file(agent), &serde_json::to_vec(&(status, halted))?)?;
        }
        Ok(())
    }

    async fn load(&self, name: &str) -> Result<Option<Vec<u8>>, BoxError> {
        Ok(read_if_present(&self.state.join(name))?)
    }

    async fn store(&self, name: &str, contents: &[u8]) -> Result<(), BoxError> {
        Ok(file::replace(&self.state.join(name), contents)?)
    }
}
