//! The flags of the commands that call an agent.

use std::{
    env::{self, VarError},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use http::{HeaderMap, HeaderName, HeaderValue, header::AUTHORIZATION};
use kynomesh_a2a::Binding;
use kynomesh_client::{Credentials, Transport};
use kynomesh_os::file::{MAX_PEM_KIB, read_text};
use kynomesh_proto::ports;
use reqwest::{Certificate, Url};

use super::{
    address::{http_url, is_local, loopback},
    token_flags::TokenArgs,
};

#[derive(clap::Args)]
pub(super) struct ClientArgs {
    /// Send this API key; other users of the machine can see a flag, but not the variable
    #[arg(long, env = "KYNOMESH_API_KEY", value_name = "KEY", hide_env_values = true)]
    api_key: Option<String>,
    /// Send this bearer token
    #[arg(long, env = "KYNOMESH_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    token: Option<String>,
    #[command(flatten)]
    pub(super) renewed_token: TokenArgs,
    /// Add a header to each request; repeatable
    #[arg(long, short = 'H', value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// Another origin that may get the credentials and headers, such as https://b.example; repeatable
    #[arg(long, value_name = "ORIGIN", value_parser = http_url)]
    trust_origin: Vec<Url>,
    /// Also trust the certificates in this PEM file
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// Accept any certificate
    #[arg(long)]
    insecure: bool,
}

#[derive(clap::Args)]
pub(super) struct BindingFlag {
    /// The binding to use [default: the first in the card]
    #[arg(long)]
    binding: Option<BindingName>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum BindingName {
    #[value(alias = "JSONRPC")]
    Jsonrpc,
    #[value(alias = "HTTP+JSON")]
    Rest,
    #[value(alias = "GRPC")]
    Grpc,
}

impl BindingFlag {
    pub(super) fn get(&self) -> Option<Binding> {
        self.binding.map(|name| match name {
            BindingName::Jsonrpc => Binding::JsonRpc,
            BindingName::Rest => Binding::Rest,
            BindingName::Grpc => Binding::Grpc,
        })
    }
}

impl ClientArgs {
    /// The key, the token and the headers from the flags and their variables.
    pub(super) fn headers(&self) -> Result<HeaderMap> {
        with_credentials(headers(&self.header)?, self.api_key.as_deref(), self.token.as_deref())
    }

    pub(super) fn trusts(&self, url: &Url) -> bool {
        self.trust_origin.iter().any(|trusted| trusted.origin() == url.origin())
    }

    /// For calls to the agent at `url`, with the credentials from the flags.
    pub(super) fn transport(&self, url: &Url) -> Result<Transport> {
        self.transport_with(url, self.headers()?, &self.renewed_token)
    }

    /// The same with other credentials.
    pub(super) fn transport_with(
        &self,
        url: &Url,
        headers: HeaderMap,
        token: &TokenArgs,
    ) -> Result<Transport> {
        ensure!(
            !token.is_given() || !headers.contains_key(AUTHORIZATION),
            "a token that renews itself takes the place of --token; give only one of them"
        );
        let read =
            |path: &PathBuf| read_authorities(path).with_context(|| path.display().to_string());
        let authorities = self.ca.as_ref().map(read).transpose()?.unwrap_or_default();
        let credentials = Credentials::new(url, headers, &self.trust_origin)?;
        let credentials = credentials.with_token(token.source(&authorities)?);
        Transport::new(credentials, authorities, !self.insecure, is_local(url))
    }
}

/// The key, the token and the headers from the variables that end in `name`.
pub(super) fn headers_named(name: &str) -> Result<HeaderMap> {
    let variable = |kind: &str| match env::var(format!("KYNOMESH_{kind}_{name}")) {
        Err(VarError::NotUnicode(_)) => bail!("KYNOMESH_{kind}_{name} is not Unicode"),
        value => Ok(value.unwrap_or_default()),
    };
    let lines: Vec<_> = variable("HEADER")?.trim().lines().map(str::to_owned).collect();
    with_credentials(headers(&lines)?, Some(&variable("API_KEY")?), Some(&variable("TOKEN")?))
}

/// Where `kynomesh up` offers the entry of its set.
pub(super) fn local_entry() -> Result<Url> {
    Ok(format!("http://{}", loopback(ports::BROKER)).parse()?)
}

/// The error does not quote the header, which may hold a credential.
fn headers(written: &[String]) -> Result<HeaderMap> {
    let header = |text: &String| {
        let (name, value) = text.split_once(':')?;
        Some((name.trim().parse::<HeaderName>().ok()?, value.trim().parse::<HeaderValue>().ok()?))
    };
    let headers: Option<_> = written.iter().map(header).collect();
    headers.context("write each --header like 'Name: value'")
}

/// Space around a credential is dropped, since one that is read from a file often ends in a newline.
fn with_credentials(
    mut headers: HeaderMap,
    key: Option<&str>,
    token: Option<&str>,
) -> Result<HeaderMap> {
    for (flag, name, prefix, credential) in
        [("--api-key", "x-api-key", "", key), ("--token", "authorization", "Bearer ", token)]
    {
        if let Some(credential) = credential.map(str::trim).filter(|it| !it.is_empty()) {
            let value = HeaderValue::try_from(format!("{prefix}{credential}")).ok();
            headers.insert(name, value.with_context(|| format!("{flag} has to be one line"))?);
        }
    }
    Ok(headers)
}

fn read_authorities(path: &Path) -> Result<Vec<Certificate>> {
    let certificates = Certificate::from_pem_bundle(read_text(path, MAX_PEM_KIB)?.as_bytes())?;
    ensure!(!certificates.is_empty(), "it has no PEM certificate");
    Ok(certificates)
}
