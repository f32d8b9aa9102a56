//! `kynomesh sample-agent`

use std::{net::IpAddr, num::NonZeroU16, time::Duration};

use kynomesh_proto::ports;

use crate::sample_agent::{self, Settings};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The port for the card, JSON-RPC and REST
    #[arg(long, env = "PORT", default_value_t = ports::AGENT_HTTP)]
    port: u16,
    /// The port for gRPC
    #[arg(long, env = "GRPC_PORT", value_name = "PORT", default_value_t = ports::AGENT_GRPC)]
    grpc_port: u16,
    /// The IP address to listen on
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    host: IpAddr,
    /// The name in its card
    #[arg(long, default_value = "sample-agent")]
    name: String,
    /// How long each task takes, such as 250ms or 2s
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = humantime::parse_duration)]
    work_time: Duration,
    /// How many tasks it works on at once, while the others wait; 0 means no limit
    #[arg(long, value_name = "TASKS", default_value_t = 0)]
    capacity: u16,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let settings = Settings {
        name: args.name,
        http: (args.host, args.port).into(),
        grpc: (args.host, args.grpc_port).into(),
        work_time: args.work_time,
        capacity: NonZeroU16::new(args.capacity),
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(sample_agent::serve(settings))
}
