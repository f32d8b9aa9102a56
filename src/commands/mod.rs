//! The command line, with one file for each command.

mod activator;
mod address;
mod broker;
mod broker_journal;
mod broker_security;
mod call;
mod client_flags;
mod completions;
mod controller;
mod daemon;
mod dashboard;
mod demo;
mod drain;
mod init;
mod init_peers;
mod journal;
mod mcp;
mod render;
mod rollout;
mod sample_agent;
mod status;
mod tasks;
mod tasks_flags;
mod token_flags;
mod up;
mod validate;

use std::{path::PathBuf, process::ExitCode};

use clap::CommandFactory;
use kynomesh_runner::cleanup;
use tokio::runtime::{Builder, LocalOptions};

use self::address::{loopback, socket_address};
use crate::logging;

/// A runtime for teams of A2A agents.
#[derive(clap::Parser)]
#[command(version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) logging: logging::Args,
}

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Run a built-in set of sample agents under load that rises and falls
    Demo(demo::Args),
    /// Write a set, an agent and a Dockerfile to start from
    Init(init::Args),
    /// Run an AgentSet on this machine, brokered and autoscaled
    Up(up::Args),
    /// Talk to an A2A agent
    Call(call::Args),
    /// Offer A2A agents as tools to an MCP host, such as an editor or a chat program
    Mcp(mcp::Args),
    /// Show how a running set's agents are doing, and why they have their replicas
    Status(status::Args),
    /// Print the link to a running set's dashboard, and for a cluster serve it on this machine
    Dashboard(dashboard::Args),
    /// List, show, watch, cancel or delete tasks: a set's as its operator, or an agent's as its caller
    #[command(subcommand)]
    Tasks(Box<tasks::Action>),
    /// Show, promote or abort the rollout of an agent's new version
    #[command(subcommand)]
    Rollout(rollout::Action),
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
    /// Keep a set's tasks, so that they outlive the replicas that ran them
    Journal(journal::Args),
    /// Stand in for a set's sleeping agents: hold their calls, and have them woken
    Activator(activator::Args),
    /// Prepare a replica's run directory, and write its topology file
    InitPeers(init_peers::Args),
    /// Run an A2A agent that echoes and calls its peers, with a set work time and capacity
    SampleAgent(sample_agent::Args),
    /// Print completions for a shell
    Completions(completions::Args),
    /// Clean up after `up`, however that ends
    #[command(hide = true)]
    Cleanup { directory: PathBuf },
}

impl Command {
    /// Whether others depend on it while it runs, so that it must not wait for the reader of its log.
    pub(crate) fn serves(&self) -> bool {
        use Command::*;
        let runs_a_set = matches!(self, Demo(_) | Up(_) | Controller(_) | Daemon(_) | Journal(_));
        runs_a_set || matches!(self, Broker(_) | Activator(_) | Mcp(_) | SampleAgent(_))
    }

    pub(crate) fn run(self, logging: logging::Args) -> anyhow::Result<ExitCode> {
        let result = match self {
            Self::Call(args) => return block_on(call::run(args)),
            Self::Rollout(action) => return block_on(rollout::run(action)),
            Self::Tasks(action) => return block_on(tasks::run(*action)),
            Self::Dashboard(args) => block_on(dashboard::run(args)),
            Self::Mcp(args) => mcp::run(args),
            Self::Demo(args) => block_on(demo::run(args, logging)),
            Self::Up(args) => block_on(up::run(args, logging)),
            Self::Status(args) => block_on(status::run(args)),
            Self::Completions(args) => completions::run(&args, Cli::command()),
            Self::Init(args) => init::run(&args),
            Self::Validate(args) => validate::run(&args),
            Self::Render(args) => render::run(args),
            Self::Controller(args) => block_on(controller::run(args)),
            Self::Broker(args) => broker::run(*args),
            Self::Drain(args) => drain::run(args),
            Self::Daemon(args) => block_on(daemon::run(args)),
            Self::Journal(args) => block_on(journal::run(args)),
            Self::Activator(args) => activator::run(args),
            Self::InitPeers(args) => init_peers::run(args),
            Self::SampleAgent(args) => block_on(sample_agent::run(args)),
            Self::Cleanup { directory } => Ok(cleanup::run(&directory)?),
        };
        result.map(|()| ExitCode::SUCCESS)
    }
}

fn block_on<T>(command: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = Builder::new_current_thread().enable_all().build_local(LocalOptions::default())?;
    runtime.block_on(command)
}
