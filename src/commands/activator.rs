//! `kynomesh activator`

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use clap::{Args as _, Command, FromArgMatches};
use kynomesh_api::PodTemplate;
use kynomesh_broker::{ActivatedAgent, ActivatorConfig};
use kynomesh_proto::{activator::AgentSettings, ports};

use super::{broker, loopback, socket_address};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// An agent to stand in for: {"flags": [those of its brokers], "variables": {…}, "wakeSeconds": N}; repeatable
    #[arg(long, value_name = "JSON", required = true,
          value_parser = |text: &str| serde_json::from_str::<AgentSettings>(text))]
    agent: Vec<AgentSettings>,
    /// The address for /metrics, /healthz and /readyz
    #[arg(long, value_name = "HOST:PORT", value_parser = socket_address,
          default_value_t = loopback(ports::BROKER_ADMIN))]
    admin_listen: SocketAddr,
    /// The time from the start of a drain until the process may be killed
    #[arg(long, value_name = "SECONDS", default_value_t = PodTemplate::GRACE_SECONDS)]
    grace_seconds: u32,
    /// How long a drain serves as usual, so that load balancers can notice it
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    propagation_seconds: u32,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let agents = args.agent.into_iter().zip(1..).map(|(settings, number)| {
        read_agent(settings).with_context(|| format!("--agent number {number} cannot be used"))
    });
    Ok(kynomesh_broker::run_activator(ActivatorConfig {
        agents: agents.collect::<Result<_>>()?,
        admin_listen: args.admin_listen,
        grace: Duration::from_secs(args.grace_seconds.into()),
        propagation: Duration::from_secs(args.propagation_seconds.into()),
    })?)
}

/// Reads the flags as a broker would that has these variables.
fn read_agent(
    AgentSettings { flags, variables, wake_seconds }: AgentSettings,
) -> Result<ActivatedAgent> {
    let command =
        broker::Args::augment_args(Command::new("broker").no_binary_name(true)).mut_args(|flag| {
            match flag.get_env().and_then(|name| variables.get(name.to_str()?)) {
                Some(value) => flag.default_value(value.clone()),
                None => flag,
            }
        });
    let unused = ["--agent=unix:asleep", "--replica-name=activator"].map(String::from);
    let matches = command.try_get_matches_from(unused.into_iter().chain(flags))?;
    let config = broker::settings(broker::Args::from_arg_matches(&matches)?)?;
    Ok(ActivatedAgent {
        frontend: Arc::unwrap_or_clone(config.frontend),
        membership: config.membership.context("it has no --daemon")?,
        wake_time: Duration::from_secs(wake_seconds.into()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_brokers_variables_count_and_its_flags_come_first() {
        let variables = [
            ("KYNOMESH_REQUIRE_TLS", "yes"),
            ("KYNOMESH_API_KEYS_DIR", "/keys"),
            ("KYNOMESH_TRUSTED_PROXIES", "10.0.0.1,10.0.0.2"),
            ("KYNOMESH_LISTEN", ":1"),
        ];
        let variables = variables.map(|(name, value)| (name.into(), value.into())).into();
        let flags = "--listen=:2 --daemon=d:1 --agent-name=a --identity-dir=i";
        let flags = flags.split(' ').map(String::from).collect();
        let ActivatedAgent { frontend, .. } =
            read_agent(AgentSettings { flags, variables, wake_seconds: 1 }).unwrap();
        assert_eq!((frontend.require_tls, frontend.listen.port()), (true, 2));
        assert_eq!(
            (frontend.security.api_keys_dir, frontend.trusted_proxies.len()),
            (Some("/keys".into()), 2)
        );
    }
}
