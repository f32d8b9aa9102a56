//! `kynomesh mcp`

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result, bail};
use clap::value_parser;
use kynomesh_mcp::{self as mcp, Address, Bridge, HttpSettings};
use kynomesh_proto::ports;
use reqwest::Url;
use tokio::runtime::Builder;

use super::{
    address::{http_url, loopback, socket_address},
    client_flags::{ClientArgs, headers_named, local_entry},
};

#[derive(clap::Args)]
#[command(after_help = "A URL that is written NAME=URL has its own credentials, and no others: \
    KYNOMESH_API_KEY_NAME, KYNOMESH_TOKEN_NAME and KYNOMESH_HEADER_NAME.")]
pub(crate) struct Args {
    /// The agents, or their cards [default: the entry of the local set]
    #[arg(value_name = "URL", value_parser = named_url)]
    urls: Vec<NamedUrl>,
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

#[derive(Clone)]
struct NamedUrl {
    /// What the variables with its credentials end in. If it is empty, the flags give those.
    name: String,
    url: Url,
}

pub(crate) fn run(mut args: Args) -> Result<()> {
    if args.urls.is_empty() {
        args.urls.push(NamedUrl { name: String::new(), url: local_entry()? });
    }
    let agents = addresses(&args.urls, &args.client)?;
    let wait = Duration::from_secs(args.wait_seconds.into());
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

/// Parses `URL` or `NAME=URL`.
fn named_url(text: &str) -> Result<NamedUrl, &'static str> {
    let is_name =
        |name: &str| name.chars().all(|it| it.is_ascii_alphanumeric() || "_-".contains(it));
    let (name, url) = text.split_once('=').filter(|(name, _)| is_name(name)).unwrap_or(("", text));
    Ok(NamedUrl { name: name.to_ascii_uppercase().replace('-', "_"), url: http_url(url)? })
}

/// Fails if one credential would go to two origins, and the user has said of neither that it is trusted.
fn addresses(urls: &[NamedUrl], client: &ClientArgs) -> Result<Vec<Address>> {
    let address = |NamedUrl { name, url }: &NamedUrl| {
        let headers = match name.is_empty() {
            true => client.headers()?,
            false => headers_named(name).with_context(|| format!("the credentials of {name}"))?,
        };
        let sharing = urls.iter().filter(|it| it.name == *name && !headers.is_empty());
        let mut others = sharing.map(|it| &it.url).filter(|it| it.origin() != url.origin());
        if let Some(other) = others.find(|other| !client.trusts(other) && !client.trusts(url)) {
            let [first, second] = [url, other].map(|it| it.origin().ascii_serialization());
            bail!(
                "{first} and {second} would get the same credentials; write each as NAME=URL and \
                 set KYNOMESH_API_KEY_NAME or KYNOMESH_TOKEN_NAME, or give --trust-origin {second}"
            );
        }
        let transport = client.transport(url, headers)?;
        Ok(Address { name: name.clone(), url: url.clone(), transport })
    };
    urls.iter().map(address).collect()
}
