//! Starts a journal, as a process of its own or inside a broker.

use std::{
    convert::Infallible,
    net::SocketAddr,
    path::{Path, PathBuf},
    thread,
};

use kynomesh_trust::Identity;
use tokio::{
    io::DuplexStream,
    net::TcpListener,
    runtime::Builder,
    signal::unix::{SignalKind, signal},
    sync::mpsc::{UnboundedSender, unbounded_channel},
};
use tracing::info;

use super::{background, server, workers::Workers};
use crate::{
    error::StartError,
    keys::Keys,
    settings::Settings,
    sql::{postgres, postgres_url::Server},
    store::{directory::Directory, location::Location, session::Store},
    webhooks::client::WebhookClient,
};

/// The key of an embedded journal, in its directory.
const KEY_FILE: &str = "journal.key";

/// How a journal of its own process runs.
#[derive(Clone)]
pub struct Config {
    /// The set's name.
    pub set: String,
    /// The set's namespace.
    pub namespace: String,
    /// Its certificate, and the authority of those who may call.
    pub identity: Identity,
    /// At least 32 bytes, from which all keys are derived.
    pub key_file: PathBuf,
    /// Where the records are.
    pub storage: Storage,
    /// What a user sets.
    pub settings: Settings,
}

/// Where a journal keeps its records.
#[derive(Clone)]
pub enum Storage {
    /// In SQLite, in this directory.
    Directory(PathBuf),
    /// In the database at this URL.
    Postgres(String),
}

/// Runs a journal on `address` until SIGTERM.
pub async fn run(config: Config, address: SocketAddr) -> Result<(), StartError> {
    let mut terminate = signal(SignalKind::terminate())?;
    let listener = TcpListener::bind(address).await;
    let listener = listener.map_err(|cause| StartError::Listen(address, cause))?;
    tokio::select! {
        Err(error) = serve(config, listener) => Err(error),
        _ = terminate.recv() => Ok(()),
    }
}

/// Runs a journal on `listener`. A problem with its store does not end it.
pub async fn serve(config: Config, listener: TcpListener) -> Result<Infallible, StartError> {
    let Config { set, namespace, identity, key_file, storage, settings } = config;
    identity.server()?;
    if key_file.exists() || matches!(storage, Storage::Postgres(_)) {
        Keys::read(&key_file).map_err(|cause| StartError::Key(cause.to_string()))?;
    }
    let location = match storage {
        Storage::Directory(path) => Location::Directory(Directory::lock(&path)?),
        Storage::Postgres(url) => Location::Postgres {
            server: Box::new(Server::parse(&url).map_err(StartError::Url)?),
            schema: postgres::schema_of(&namespace, &set),
        },
    };
    info!(address = %listener.local_addr()?, store = %location, "listening");
    let (routes, background) = start(location, key_file, &settings)?;
    tokio::select! {
        never = kynomesh_trust::serve_port(listener, routes, identity) => Ok(never),
        never = background => Ok(never),
    }
}

/// Starts a journal on a thread of its own, with its store and its key in `directory`.
///
/// It serves plain HTTP/2, with no check of who calls, on each stream that it is sent. It ends once
/// the sender is dropped and all streams are closed.
pub fn embed(
    directory: &Path,
    settings: Settings,
) -> Result<UnboundedSender<DuplexStream>, StartError> {
    let location = Location::Directory(Directory::lock(directory)?);
    let (routes, background) = start(location, directory.join(KEY_FILE), &settings)?;
    let (sender, streams) = unbounded_channel();
    let work = async {
        tokio::select! {
            () = server::serve_streams(streams, routes) => {}
            never = background => match never {},
        }
    };
    let runtime = Builder::new_current_thread().enable_all().build()?;
    thread::Builder::new().name("journal".into()).spawn(move || runtime.block_on(work))?;
    Ok(sender)
}

/// Starts the threads. Returns the routes, and the work that has to run beside them.
fn start(
    location: Location,
    key_file: PathBuf,
    settings: &Settings,
) -> Result<(axum::Router, impl Future<Output = Infallible> + use<>), StartError> {
    let workers = Workers::start(Store::new(location, key_file, settings.into()))?;
    let client = WebhookClient::new(&settings.webhook_ranges);
    let background = background::run(workers.writer.clone(), client);
    Ok((server::routes(workers), background))
}
