//! `kynomesh mcp`

use std::{net::SocketAddr, time::Duration};

use anyhow::Result;
use clap::value_parser;
use kynomesh_proto::ports;
use reqwest::Url;
use tokio::runtime::Builder;

use super::{
    address::{http_url, loopback, socket_address},
    client_flags::{ClientArgs, local_entry},
};
use kynomesh_mcp::{self as mcp, Bridge, HttpSettings};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The agents, or their cards [default: the entry of the local set]
    #[arg(value_name = "URL", value_parser = http_url)]
    urls: Vec<Url>,
    /// Serve Streamable HTTP at /mcp, and not standard input and output
    #[arg(long)]
    http: bool,
    /// The address for that; it implies --http [default: 127.0.0.1:8495]
    #[arg(long, value_name = "HOST:PORT", value_parser = socket_address)]
    listen: Option<SocketAddr>,
    /// An origin whose pages may call from a browser, such as https://chat.example; repeatable
    #[arg(long, value_name = "ORIGIN", value_parser = http_url)]
    allow_origin: Vec<Url>,
    /// A name by which hosts may reach it, beside those of loopback; repeatable
    #[arg(long, value_name = "HOST")]
    allow_host: Vec<String>,
    /// How long a tool call waits for its task, before it returns a handle
    #[arg(long, value_name = "SECONDS", default_value_t = 45, value_parser = value_parser!(u32).range(1..))]
    wait_seconds: u32,
    #[command(flatten)]
    client: ClientArgs,
}

pub(crate) fn run(mut args: Args) -> Result<()> {
    if args.urls.is_empty() {
        args.urls.push(local_entry()?);
    }
    let agents = args.urls.into_iter().map(|url| Ok((args.client.transport(&url)?, url)));
    let (agents, wait) =
        (agents.collect::<Result<_>>()?, Duration::from_secs(args.wait_seconds.into()));
    let http = (args.http || args.listen.is_some()).then(|| HttpSettings {
        listen: args.listen.unwrap_or(loopback(ports::MCP)),
        origins: args.allow_origin,
        hosts: args.allow_host,
    });
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(async {
        let bridge = Bridge::new(agents, wait);
        match http {
            Some(settings) => mcp::serve_http(bridge, settings).await,
            None => mcp::serve_stdio(bridge).await,
        }
    });
    // A read of standard input cannot be interrupted, and would keep the process from ending.
    runtime.shutdown_background();
    result
}
