//! The backend of `kynomesh up`. The runner and the daemon communicate through files, so either can
//! restart.

use std::{fs, io, path::PathBuf};

use kynomesh_api::{AgentDeploy, AutoscalerStatus};
use kynomesh_proto::file;
use tower::BoxError;

use super::Backend;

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

    /// The replica count that the daemon has asked for, or else the spec's.
    pub fn replicas(&self, agent: &AgentDeploy) -> u32 {
        let asked = fs::read_to_string(self.replicas_file(agent)).ok();
        asked.and_then(|count| count.parse().ok()).unwrap_or(agent.spec.replicas())
    }

    /// The status that the daemon wrote when it last lowered the count. It has the replica costs.
    pub fn status(&self, agent: &AgentDeploy) -> AutoscalerStatus {
        let json = fs::read(self.replicas_file(agent).with_extension("status")).unwrap_or_default();
        serde_json::from_slice(&json).unwrap_or_default()
    }

    fn replicas_file(&self, agent: &AgentDeploy) -> PathBuf {
        self.run.join(format!("{}.replicas", agent.spec.agent.name))
    }
}

impl Backend for LocalBackend {
    async fn agents(&self) -> Result<Vec<AgentDeploy>, BoxError> {
        let mut agents: Vec<AgentDeploy> =
            serde_json::from_slice(&fs::read(self.run.join(AGENTS_FILE))?)?;
        for agent in &mut agents {
            agent.spec.replicas = Some(self.replicas(agent));
        }
        Ok(agents)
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

    async fn load(&self, name: &str) -> Result<Option<Vec<u8>>, BoxError> {
        match fs::read(self.state.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            contents => Ok(Some(contents?)),
        }
    }

    async fn store(&self, name: &str, contents: &[u8]) -> Result<(), BoxError> {
        Ok(file::replace(&self.state.join(name), contents)?)
    }
}
