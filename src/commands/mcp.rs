//! `kynomesh mcp`

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use clap::value_parser;
use kynomesh_mcp::{self as mcp, Address, Bridge, HttpSettings};
use kynomesh_proto::ports;
use reqwest::Url;
use tokio::runtime::Builder;

use super::{
    address::{http_url, loopback, socket_address},
    client_flags::{ClientArgs, headers_named, local_entry},
    token_flags::TokenArgs,
};

#[derive(clap::Args)]
#[command(after_help = "A URL that is written NAME=URL has its own credentials, and no others: \
    KYNOMESH_HEADER_NAME, and the variables below with _NAME at their end.")]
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
    /// Over HTTP, call the agents with each host's own Authorization and X-API-Key
    #[arg(long)]
    pass_credentials: bool,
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
    let is_http = args.http || args.listen.is_some();
    ensure!(is_http || !args.pass_credentials, "--pass-credentials needs --http");
    let agents = addresses(&args.urls, &args.client, args.pass_credentials)?;
    let wait = Duration::from_secs(args.wait_seconds.into());
    let http = is_http.then(|| HttpSettings {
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
fn addresses(
    urls: &[NamedUrl],
    client: &ClientArgs,
    passes_credentials: bool,
) -> Result<Vec<Address>> {
    let address = |NamedUrl { name, url }: &NamedUrl| {
        ensure!(
            !passes_credentials || name.is_empty(),
            "with --pass-credentials no URL has a credential of its own; remove the name {name}"
        );
        let named_token = TokenArgs::named(name);
        let token = if name.is_empty() { &client.renewed_token } else { &named_token };
        let headers = match name.is_empty() {
            true => client.headers()?,
            false => headers_named(name).with_context(|| format!("the credentials of {name}"))?,
        };
        let takes_hosts_credentials = passes_credentials;
        let has_own = token.is_given()
            || !url.username().is_empty()
            || url.password().is_some()
            || mcp::PASSED_HEADERS.iter().any(|name| headers.contains_key(name));
        ensure!(
            !takes_hosts_credentials || !has_own,
            "with --pass-credentials, a host that has none would act as you; remove your key or token"
        );
        let has_secret = !headers.is_empty() || has_own || takes_hosts_credentials;
        let sharing = urls.iter().filter(|it| it.name == *name && has_secret);
        let mut others = sharing.map(|it| &it.url).filter(|it| it.origin() != url.origin());
        if let Some(other) = others.find(|other| !client.trusts(other) && !client.trusts(url)) {
            let [first, second] = [url, other].map(|it| it.origin().ascii_serialization());
            bail!(
                "{first} and {second} would get the same credentials; write each as NAME=URL and \
                 set KYNOMESH_API_KEY_NAME or KYNOMESH_TOKEN_NAME, or give --trust-origin {second}"
            );
        }
        let transport = client.transport_with(url, headers, token)?;
        Ok(Address { name: name.clone(), url: url.clone(), transport, takes_hosts_credentials })
    };
    urls.iter().map(address).collect()
}
