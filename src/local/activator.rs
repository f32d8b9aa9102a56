//! The activator's process, which a set has while any of its agents may sleep.

use std::{rc::Rc, time::Duration};

use anyhow::Result;
use kynomesh_api::{AgentDeploy, PodTemplate, names};
use kynomesh_proto::activator::AgentSettings;
use serde_json::json;
use tokio::task;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    ports::ReservedPort, process::Process, program::broker_variables, relay::TcpRelay,
    run_dir::RunDir,
};

/// Dropping it has the process drain.
#[derive(Default)]
pub(super) struct Activator {
    /// Without their ports.
    agents: Vec<AgentSettings>,
    _stop: Option<DropGuard>,
}

impl Activator {
    /// Starts a new process in the place of the old one, if that would be started differently.
    pub(super) fn sync(
        &mut self,
        sleepers: &[(&AgentDeploy, &TcpRelay)],
        run_dir: &Rc<RunDir>,
    ) -> Result<()> {
        let agents = sleepers.iter().map(|(deploy, _)| settings(deploy, run_dir));
        let agents: Vec<_> = agents.collect::<Result<_>>()?;
        if agents.is_empty() {
            *self = Self::default();
        } else if agents != self.agents {
            let ports =
                (0..=agents.len()).map(|_| ReservedPort::any()).collect::<Result<Vec<_>, _>>()?;
            let mut command = run_dir.command(names::ACTIVATOR);
            command.arg(format!("--admin-listen={}", ports[0].address));
            for ((mut agent, (_, relay)), port) in
                agents.iter().cloned().zip(sleepers).zip(&ports[1..])
            {
                agent.flags.push(format!("--listen={}", port.address));
                command.arg(format!("--agent={}", json!(agent)));
                relay.set_activator(Some(port.address));
            }
            let (stop, grace) =
                (CancellationToken::new(), Duration::from_secs(PodTemplate::GRACE_SECONDS.into()));
            let process = Process::new(names::ACTIVATOR.to_owned(), command, &run_dir.cleanup);
            *self = Self { agents, _stop: Some(stop.clone().drop_guard()) };
            task::spawn_local(async move {
                process.supervise(stop, grace, |_| ()).await;
                drop(ports);
            });
        }
        Ok(())
    }
}

fn settings(deploy: &AgentDeploy, run_dir: &RunDir) -> Result<AgentSettings> {
    let variables = broker_variables(deploy)?.into_iter();
    Ok(AgentSettings {
        flags: run_dir.broker_flags(&deploy.spec),
        variables: variables.filter(|(name, _)| AgentSettings::takes_variable(name)).collect(),
        wake_seconds: deploy.spec.agent.wake_seconds(),
    })
}
