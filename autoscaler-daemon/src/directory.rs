//! The fleet of `kynomesh up`. The two meet in files, so either can restart.

use std::{fs, io, path::PathBuf};

use kynomesh_api::{AgentDeploy, AutoscalerStatus};
use kynomesh_proto::file;
use tower::BoxError;

use crate::Fleet;

const AGENTS_FILE: &str = "agents.json";

/// The runner lists its agents in one file, and the daemon answers in a file for each.
#[derive(Clone, Debug)]
pub struct Directory {
    /// Where those files are.
    pub run: PathBuf,
    /// Where the daemon's state is kept.
    pub state: PathBuf,
}

impl Directory {
    /// The runner's side: tells the daemon of the agents and their ready replicas.
    pub fn list(&self, agents: &[AgentDeploy]) -> io::Result<()> {
        file::replace(&self.run.join(AGENTS_FILE), &serde_json::to_vec(agents)?)
    }

    /// The count that the daemon has asked for, or else the spec's.
    pub fn replicas(&self, agent: &AgentDeploy) -> u32 {
        let asked = fs::read_to_string(self.replicas_file(agent)).ok();
        asked.and_then(|count| count.parse().ok()).unwrap_or(agent.spec.replicas())
    }

    /// The daemon's view of the agent when it last lowered the count.
    pub fn status(&self, agent: &AgentDeploy) -> AutoscalerStatus {
        let json = fs::read(self.replicas_file(agent).with_extension("status")).unwrap_or_default();
        serde_json::from_slice(&json).unwrap_or_default()
    }

    fn replicas_file(&self, agent: &AgentDeploy) -> PathBuf {
        self.run.join(format!("{}.replicas", agent.spec.agent.name))
    }
}

impl Fleet for Directory {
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
