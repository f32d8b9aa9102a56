//! The commands, one to a file.

mod broker;
mod drain;
mod sample_agent;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Proxy one A2A agent: cap its load, rewrite its card, and drain without losing a request
    Broker(Box<broker::Args>),
    /// Start the local broker's drain, and return when it is over
    Drain(drain::Args),
    /// Run an A2A agent that echoes, with a set work time and capacity
    SampleAgent(sample_agent::Args),
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Broker(args) => broker::run(*args),
            Self::Drain(args) => drain::run(args),
            Self::SampleAgent(args) => sample_agent::run(args),
        }
    }
}
