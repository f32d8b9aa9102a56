//! `kynomesh call`

use std::{
    fs,
    io::{Read, Write, stdin, stdout},
    net::IpAddr,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, bail, ensure};
use http::{HeaderMap, HeaderName, HeaderValue};
use kynomesh_a2a::{
    Binding,
    client::{File, UserMessage},
};
use kynomesh_proto::ports;
use reqwest::{Certificate, Url};

use super::address::{http_url, loopback};
use crate::call::{Card, Conversation, Ending, Printer, Transport};

const MAX_FILE_BYTES: u64 = 32 << 20;

#[derive(clap::Args)]
#[command(
    after_help = "The exit code is 3 if the task has failed, and 4 if it still waits for input."
)]
pub(crate) struct Args {
    /// The agent, or its card [default: the entry of the local set]
    url: Option<String>,
    /// The message [default: each line of standard input is one]
    text: Option<String>,
    /// The binding to use [default: the first in the card]
    #[arg(long)]
    binding: Option<BindingName>,
    /// Continue this task
    #[arg(long, value_name = "ID")]
    task: Option<String>,
    /// Continue this context
    #[arg(long, value_name = "ID")]
    context: Option<String>,
    /// Attach a file to the message; repeatable, and - is standard input
    #[arg(long, value_name = "FILE")]
    file: Vec<PathBuf>,
    /// Send this API key; other users of the machine can see a flag, but not the variable
    #[arg(long, env = "KYNOMESH_API_KEY", value_name = "KEY", hide_env_values = true)]
    api_key: Option<String>,
    /// Send this bearer token
    #[arg(long, env = "KYNOMESH_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Add a header to each request; repeatable
    #[arg(long, short = 'H', value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// Print each reply or event as a line of JSON
    #[arg(long)]
    json: bool,
    /// Print the agent's card, and send nothing
    #[arg(long)]
    card: bool,
    /// Also trust the certificates in this PEM file
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// Accept any certificate
    #[arg(long)]
    insecure: bool,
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

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let (url, text) = url_and_text(args.url, args.text)?;
    let files =
        args.file.iter().map(|path| read_file(path).with_context(|| path.display().to_string()));
    let message = UserMessage {
        task: args.task.unwrap_or_default(),
        context: args.context.unwrap_or_default(),
        text,
        files: files.collect::<Result<_>>()?,
        ..UserMessage::default()
    };
    let authorities =
        args.ca.map(|path| read_authorities(&path).with_context(|| path.display().to_string()));
    let authorities = authorities.transpose()?.unwrap_or_default();
    let headers = with_credentials(headers(&args.header)?, args.api_key, args.token)?;
    let transport = Transport::new(headers, authorities, !args.insecure, is_local(&url))?;
    let card = Card::fetch(&transport, &url).await.with_context(|| {
        let origin = url.origin().ascii_serialization();
        let remedy = match url.scheme() {
            "https" => "for a certificate of its own, give --ca or --insecure",
            _ => "run `kynomesh up`, or give the agent's URL",
        };
        format!("cannot get a card from {origin} ({remedy})")
    })?;
    if args.card {
        writeln!(stdout(), "{:#}", card.json)?;
        return Ok(ExitCode::SUCCESS);
    }
    let binding = args.binding.map(|name| match name {
        BindingName::Jsonrpc => Binding::JsonRpc,
        BindingName::Rest => Binding::Rest,
        BindingName::Grpc => Binding::Grpc,
    });
    let (target, can_stream, printer) =
        (card.target(binding)?, card.can_stream(), Printer::new(args.json));
    Ok(match (Conversation { transport, target, can_stream, printer }).run(message).await? {
        Ending::Done => ExitCode::SUCCESS,
        Ending::Failed => ExitCode::from(3),
        Ending::Waiting => ExitCode::from(4),
    })
}

/// The first argument is the text, unless it is written like a URL or like `HOST:PORT`.
fn url_and_text(first: Option<String>, second: Option<String>) -> Result<(Url, String)> {
    let as_url = |text: &str| {
        let url = http_url(text).ok().filter(|_| !text.contains(char::is_whitespace))?;
        (text.contains("://") || url.port().is_some()).then_some(url)
    };
    match (first.as_deref().and_then(as_url), second) {
        (Some(url), text) => Ok((url, text.unwrap_or_default())),
        (None, None) => {
            Ok((format!("http://{}", loopback(ports::BROKER)).parse()?, first.unwrap_or_default()))
        }
        (None, Some(_)) => bail!(
            "the first of two arguments must be a URL; put a message of several words in quotes"
        ),
    }
}

fn is_local(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// The error does not quote the header, which may hold a credential.
fn headers(written: &[String]) -> Result<HeaderMap> {
    let header = |text: &String| {
        let (name, value) = text.split_once(':')?;
        Some((name.trim().parse::<HeaderName>().ok()?, value.trim().parse::<HeaderValue>().ok()?))
    };
    written
        .iter()
        .map(header)
        .collect::<Option<_>>()
        .context("write each --header like 'Name: value'")
}

/// Space around a credential is dropped, since one that is read from a file often ends in a newline.
fn with_credentials(
    mut headers: HeaderMap,
    key: Option<String>,
    token: Option<String>,
) -> Result<HeaderMap> {
    for (flag, name, prefix, credential) in
        [("--api-key", "x-api-key", "", key), ("--token", "authorization", "Bearer ", token)]
    {
        if let Some(credential) = credential.as_deref().map(str::trim).filter(|it| !it.is_empty()) {
            let value = HeaderValue::try_from(format!("{prefix}{credential}")).ok();
            headers.insert(name, value.with_context(|| format!("{flag} has to be one line"))?);
        }
    }
    Ok(headers)
}

fn read_file(path: &Path) -> Result<File> {
    let mut bytes = Vec::new();
    let is_input = path == "-";
    let file: Box<dyn Read> =
        if is_input { Box::new(stdin()) } else { Box::new(fs::File::open(path)?) };
    let path = if is_input { Path::new("input.txt") } else { path };
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is over the limit of 32 MiB");
    Ok(File {
        name: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        media_type: mime_guess::from_path(path).first_or_octet_stream().to_string(),
        bytes,
    })
}

fn read_authorities(path: &Path) -> Result<Vec<Certificate>> {
    let certificates = Certificate::from_pem_bundle(&fs::read(path)?)?;
    ensure!(!certificates.is_empty(), "it has no PEM certificate");
    Ok(certificates)
}
