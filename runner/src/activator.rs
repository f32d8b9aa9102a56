//! The activator's process, which a set has while any of its agents may sleep.

use std::{rc::Rc, time::Duration};

use anyhow::Result;
use kynomesh_api::{AgentDeploy, names};
use kynomesh_proto::activator::AgentSettings;
use serde_json::json;
use tokio::time::timeout;
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

use crate::{
    ports::ReservedPort, process::Process, program::broker_variables, relay::TcpRelay,
    run_dir::RunDir,
};

/// How long the callers of held calls get to read their errors, when the set stops.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Activator {
    /// Those of the latest process, without their ports.
    agents: Vec<AgentSettings>,
    /// Dropping it has that process drain.
    latest: Option<DropGuard>,
    /// That one, and any earlier one that still drains.
    running: TaskTracker,
    give_up: CancellationToken,
}

impl Activator {
    /// Starts a new process in the place of the old one, if that would be started differently.
    pub(crate) fn sync(
        &mut self,
        sleepers: &[(&AgentDeploy, &TcpRelay)],
        run_dir: &Rc<RunDir>,
    ) -> Result<()> {
        let agents = sleepers.iter().map(|(deploy, _)| settings(deploy, run_dir));
        let agents: Vec<_> = agents.collect::<Result<_>>()?;
        if agents != self.agents {
            self.latest =
                (!agents.is_empty()).then(|| self.start(&agents, sleepers, run_dir)).transpose()?;
            self.agents = agents;
        }
        Ok(())
    }

    /// Call it when no agent will wake any more. The calls that are held are refused.
    pub(crate) async fn stop(&self) {
        self.give_up.cancel();
        self.running.close();
        let _ = timeout(EXIT_TIMEOUT, self.running.wait()).await;
    }

    fn start(
        &self,
        agents: &[AgentSettings],
        sleepers: &[(&AgentDeploy, &TcpRelay)],
        run_dir: &RunDir,
    ) -> Result<DropGuard> {
        let ports =
            (0..=agents.len()).map(|_| ReservedPort::any()).collect::<Result<Vec<_>, _>>()?;
        let grace = sleepers.iter().map(|(it, _)| it.spec.agent.activator_grace_seconds());
        let (grace, mut command) =
            (grace.max().unwrap_or_default(), run_dir.command(names::ACTIVATOR));
        command.args([
            format!("--admin-listen={}", ports[0].address),
            format!("--grace-seconds={grace}"),
        ]);
        for ((mut agent, (_, relay)), port) in agents.iter().cloned().zip(sleepers).zip(&ports[1..])
        {
            agent.flags.push(format!("--listen={}", port.address));
            command.arg(format!("--agent={}", json!(agent)));
            relay.set_activator(Some(port.address));
        }
        let process = Process::new(names::ACTIVATOR.to_owned(), command, &run_dir.cleanup)
            .retiring_on(self.give_up.clone());
        let stop = CancellationToken::new();
        let supervising =
            process.supervise(stop.clone(), Duration::from_secs(grace.into()), |_| ());
        self.running.spawn_local(async move {
            supervising.await;
            drop(ports);
        });
        Ok(stop.drop_guard())
    }
}

fn settings(deploy: &AgentDeploy, run_dir: &RunDir) -> Result<AgentSettings> {
    let variables = broker_variables(deploy)?.into_iter();
    let variables = variables.chain(run_dir.journal_variables(&deploy.spec));
    Ok(AgentSettings {
        flags: run_dir.broker_flags(&deploy.spec),
        variables: variables.filter(|(name, _)| AgentSettings::takes_variable(name)).collect(),
        wake_seconds: deploy.spec.agent.wake_seconds(),
    })
}
