//! An agent under `up`, reached through the run directory, which only its user can enter.

use anyhow::{Context, Result, anyhow, bail, ensure};
use kynomesh_api::{AgentDeploy, RolloutOrder};
use kynomesh_daemon::Backend;
use kynomesh_runner::RunningUp;

use super::agent::{AgentName, RunningAgent, set_of};

pub(crate) struct LocalAgent {
    up: RunningUp,
    name: String,
    place: String,
}

impl LocalAgent {
    /// Looks in each `up` of this user, or in the one whose daemon has that port.
    pub(crate) async fn find(name: &AgentName, daemon_port: Option<u16>) -> Result<Self> {
        let mut found = Vec::new();
        for up in RunningUp::all() {
            let port = up.daemon_port;
            // One that has only just started has listed no agents yet.
            let agents = up.backend.agents().await.unwrap_or_default();
            if let Some(deploy) = agents.iter().find(|it| name.matches(it))
                && daemon_port.is_none_or(|wanted| wanted == port)
            {
                let place =
                    format!("of the set {} under `up --daemon-port={port}`", set_of(deploy));
                found.push(Self { up, name: name.agent.clone(), place });
            }
        }
        if found.len() > 1 {
            let places: Vec<_> = found.iter().map(Self::place).collect();
            bail!(
                "there is an agent {name} {}; choose with --set or --daemon-port",
                places.join(", and one ")
            );
        }
        let with_port = daemon_port.map(|it| format!(" --daemon-port={it}")).unwrap_or_default();
        found.pop().with_context(|| {
            format!(
                "no `kynomesh up{with_port}` of this user, with this TMPDIR, runs an agent {name}; for one on a cluster, give --cluster"
            )
        })
    }
}

impl RunningAgent for LocalAgent {
    fn place(&self) -> &str {
        &self.place
    }

    async fn read(&self) -> Result<AgentDeploy> {
        ensure!(self.up.is_running(), "the `up` that ran {} has ended", self.name);
        let agents = self.up.backend.agents().await.map_err(|error| anyhow!(error));
        let agents = agents.with_context(|| format!("cannot read the agents {}", self.place))?;
        let agent = agents.into_iter().find(|it| it.spec.agent.name == self.name);
        agent.with_context(|| format!("{} has been removed from its set", self.name))
    }

    async fn has_unseen_edit(&self, deploy: &AgentDeploy) -> bool {
        // It may have seen one just after `deploy` was read.
        let candidate = |it: &AgentDeploy| it.status.as_ref().map(|it| it.candidate.clone());
        let is_other = |now: AgentDeploy| {
            now.spec.agent != deploy.spec.agent || candidate(&now) != candidate(deploy)
        };
        self.up.has_unseen_edit() || self.read().await.is_ok_and(is_other)
    }

    async fn give(&self, order: RolloutOrder, revision: &str) -> Result<()> {
        let written = self.up.backend.give_order(&self.read().await?, order, revision);
        written.with_context(|| format!("cannot write to {}", self.up.backend.run.display()))
    }
}
