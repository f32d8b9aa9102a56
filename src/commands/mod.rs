//! The commands, one to a file.

mod broker;
mod completions;
mod controller;
mod daemon;
mod demo;
mod drain;
mod init_peers;
mod render;
mod sample_agent;
mod status;
mod up;
mod validate;

use std::{
    net::{Ipv4Addr, SocketAddr, ToSocketAddrs},
    path::PathBuf,
};

use tokio::runtime::{Builder, LocalOptions};

use crate::{local::cleanup, logging};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Run a built-in set of sample agents under load that rises and falls
    Demo(demo::Args),
    /// Run an AgentSet on this machine, brokered and autoscaled
    Up(up::Args),
    /// Show a running set's load and replicas, and why it has those
    Status(status::Args),
    /// Check AgentSets, AgentDeploys and Configurations, and list every fault
    Validate(validate::Args),
    /// Print the Kubernetes objects that a set becomes
    Render(render::Args),
    /// Run AgentSets on Kubernetes
    Controller(controller::Args),
    /// Proxy one A2A agent: cap its load, rewrite its card, and drain without losing a request
    Broker(Box<broker::Args>),
    /// Start the local broker's drain, and return when it is over
    Drain(drain::Args),
    /// Learn the capacity of a set's agents, and set their replicas
    Daemon(daemon::Args),
    /// Prepare a replica's run directory, and write its topology file
    InitPeers(init_peers::Args),
    /// Run an A2A agent that echoes and calls its peers, with a set work time and capacity
    SampleAgent(sample_agent::Args),
    /// Print completions for a shell
    Completions(completions::Args),
    /// Clean up after `up`, however that ends
    #[command(name = "janitor", hide = true)]
    Cleanup { directory: PathBuf },
}

impl Command {
    pub(crate) fn run(self, logging: logging::Args) -> anyhow::Result<()> {
        match self {
            Self::Demo(args) => block_on(demo::run(args, logging)),
            Self::Up(args) => block_on(up::run(args, logging)),
            Self::Status(args) => block_on(status::run(args)),
            Self::Completions(args) => completions::run(&args),
            Self::Validate(args) => validate::run(&args),
            Self::Render(args) => render::run(args),
            Self::Controller(args) => block_on(controller::run(args)),
            Self::Broker(args) => broker::run(*args),
            Self::Drain(args) => drain::run(args),
            Self::Daemon(args) => block_on(daemon::run(args)),
            Self::InitPeers(args) => init_peers::run(args),
            Self::SampleAgent(args) => block_on(sample_agent::run(args)),
            Self::Cleanup { directory } => Ok(cleanup::run(&directory)?),
        }
    }
}

fn block_on(command: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    let runtime = Builder::new_current_thread().enable_all().build_local(LocalOptions::default())?;
    runtime.block_on(command)
}

fn loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

/// Parses `HOST:PORT`. The host may be a name, and then its IPv4 address is preferred.
fn socket_address(text: &str) -> Result<SocketAddr, &'static str> {
    let address = text.to_socket_addrs().ok().and_then(Iterator::min);
    address.ok_or("write HOST:PORT, such as 127.0.0.1:8490, or 0.0.0.0:8490 for every interface")
}
