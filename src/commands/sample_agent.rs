//! `kynomesh sample-agent`

use std::{
    env,
    net::IpAddr,
    num::NonZeroU16,
    path::{Path, PathBuf},
    time::Duration,
};

use kynomesh_proto::{ports, sdk};
use kynomesh_sample_agent::{self as sample_agent, Address, Fault, Settings};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The port for the card, JSON-RPC and REST [default: 8088; in a pod, the SDK's sockets]
    #[arg(long, env = sdk::PORT_VARIABLE)]
    port: Option<u16>,
    /// The port for gRPC
    #[arg(long, env = sdk::GRPC_PORT_VARIABLE, value_name = "PORT", default_value_t = ports::AGENT_GRPC)]
    grpc_port: u16,
    /// The IP address to listen on
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    host: IpAddr,
    /// The name in its card, and of its artifact
    #[arg(long, env = "KYNOMESH_AGENTDEPLOY_NAME", default_value = "sample-agent")]
    name: String,
    /// How long each task takes, such as 250ms or 2s
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = humantime::parse_duration)]
    work_time: Duration,
    /// How many tasks it works on at once, while the others wait; 0 means no limit
    #[arg(long, value_name = "TASKS", default_value_t = 0)]
    capacity: u16,
    /// The share of its tasks that fail, from 0 to 100
    #[arg(long, value_name = "PERCENT", default_value_t = 0, value_parser = clap::value_parser!(u8).range(..=100))]
    failure_percentage: u8,
    /// Fails every send in this way, while its card and its health stay good
    #[arg(long, value_enum)]
    fault: Option<Fault>,
    /// The file that lists the peers to which it passes each message
    #[arg(long, env = sdk::TOPOLOGY_VARIABLE, value_name = "FILE")]
    topology_file: Option<PathBuf>,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let [http, grpc] = match args.port {
        None if env::var_os("POD_NAME").is_some() => [sdk::HTTP_SOCKET, sdk::GRPC_SOCKET]
            .map(|socket| Address::Unix(Path::new(sdk::RUN_DIRECTORY).join(socket))),
        port => [port.unwrap_or(ports::AGENT_HTTP), args.grpc_port]
            .map(|port| Address::Tcp((args.host, port).into())),
    };
    let settings = Settings {
        name: args.name,
        http,
        grpc,
        work_time: args.work_time,
        capacity: NonZeroU16::new(args.capacity),
        failure_percentage: args.failure_percentage,
        fault: args.fault,
        topology_file: args.topology_file,
    };
    sample_agent::serve(settings).await
}
