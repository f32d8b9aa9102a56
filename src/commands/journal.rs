//! `kynomesh journal`

use std::{env, net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::Context;
use ipnet::IpNet;
use kynomesh_api::names;
use kynomesh_journal::{Config, Settings, Storage, parse_range, parse_retention, parse_size};
use kynomesh_proto::ports;
use kynomesh_trust::Identity;

use super::{loopback, socket_address};

/// It is no flag, since it holds a password, and other users can read a command line.
const POSTGRES_URL: &str = "KYNOMESH_JOURNAL_POSTGRES_URL";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The set's name
    #[arg(long, env = "KYNOMESH_AGENTSET_NAME", value_name = "NAME")]
    #[arg(required_unless_present = "backup")]
    set: Option<String>,
    /// The set's namespace
    #[arg(long, env = "NAMESPACE", default_value = names::DEFAULT_NAMESPACE)]
    namespace: String,
    /// The address for brokers and the daemon, and for /healthz
    #[arg(long, value_name = "HOST:PORT", value_parser = socket_address,
          default_value_t = loopback(ports::JOURNAL))]
    listen: SocketAddr,
    /// Holds ca.crt, tls.crt and tls.key for mutual TLS
    #[arg(long, value_name = "DIRECTORY", required_unless_present = "backup")]
    identity_dir: Option<PathBuf>,
    /// At least 32 bytes, with which records are encrypted. It is made for a new store in --dir
    #[arg(long, value_name = "FILE", required_unless_present = "backup")]
    key_file: Option<PathBuf>,
    /// Keep the records here, in SQLite [default: in PostgreSQL, at $KYNOMESH_JOURNAL_POSTGRES_URL]
    #[arg(long, value_name = "DIRECTORY")]
    dir: Option<PathBuf>,
    /// How long a task is kept after its end
    #[arg(long, value_name = "SECONDS", value_parser = parse_retention, default_value = "86400")]
    retention_seconds: Duration,
    /// The store's size. When it is full, the oldest ended tasks of the caller with the most go
    #[arg(long, value_name = "SIZE", value_parser = parse_size, default_value = "1Gi")]
    max_size: u64,
    /// Addresses that webhooks may have beside the public ones. May be repeated
    #[arg(long, value_name = "CIDR", value_parser = parse_range)]
    webhook_range: Vec<IpNet>,
    /// Copy the store in --dir, which may be in use, to this new file, and exit
    #[arg(long, value_name = "FILE", requires = "dir")]
    backup: Option<PathBuf>,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    if let (Some(directory), Some(file)) = (&args.dir, &args.backup) {
        return Ok(kynomesh_journal::back_up(directory, file)?);
    }
    let url = env::var(POSTGRES_URL).ok().filter(|url| !url.is_empty());
    let storage = args.dir.map(Storage::Directory).or(url.map(Storage::Postgres));
    let config = Config {
        set: args.set.context("give --set")?,
        namespace: args.namespace,
        identity: Identity(args.identity_dir.context("give --identity-dir")?),
        key_file: args.key_file.context("give --key-file")?,
        storage: storage.with_context(|| {
            format!("the journal has no store; give --dir, or set {POSTGRES_URL}")
        })?,
        settings: Settings {
            retention: args.retention_seconds,
            max_bytes: args.max_size,
            webhook_ranges: args.webhook_range,
        },
    };
    Ok(kynomesh_journal::run(config, args.listen).await?)
}
