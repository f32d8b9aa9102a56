//! Starts journals on a store, and calls them over mutual TLS as brokers and the daemon do.

use std::{
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures::stream;
use hyper_util::rt::TokioIo;
use kynomesh_journal::{Config, MAX_MESSAGE_BYTES, Settings, StartError, Storage};
use kynomesh_proto::journal::{journal_client::JournalClient, operator_client::OperatorClient, *};
use kynomesh_trust::{Credential, DAEMON_NAME, Identity, JOURNAL_NAME, LONG_LIFETIME, Purpose};
use serde_json::Value;
use tempfile::TempDir;
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinHandle,
    time::{sleep, timeout},
};
use tokio_rustls::TlsConnector;
use tonic::transport::{Channel, Endpoint};

use crate::{database::Database, messages::*};

const IN_SCHEMA: &str = "SET search_path = kynomesh_test_team";

pub(crate) type Client = JournalClient<Channel>;

pub(crate) struct Store {
    pub(crate) config: Config,
    pub(crate) database: Option<Database>,
    pub(crate) home: TempDir,
    authority: Credential,
}

/// A running journal. It ends when this is dropped.
pub(crate) struct Journal {
    pub(crate) address: SocketAddr,
    pub(crate) broker: Client,
    pub(crate) daemon: Client,
    server: JoinHandle<StartError>,
}

impl Store {
    pub(crate) fn sqlite() -> Self {
        let home = tempfile::tempdir().unwrap();
        let authority = kynomesh_trust::new_authority(SystemTime::now()).unwrap();
        let config = Config {
            set: "team".into(),
            namespace: "test".into(),
            identity: identity(home.path(), &authority, JOURNAL_NAME),
            key_file: home.path().join("key"),
            storage: Storage::Directory(home.path().join("store")),
            settings: Settings::default(),
        };
        Self { config, database: None, home, authority }
    }

    pub(crate) fn postgres() -> Self {
        let (mut store, database) = (Self::sqlite(), Database::new());
        fs::write(&store.config.key_file, [7; 32]).unwrap();
        store.config.storage = Storage::Postgres(database.url());
        store.database = Some(database);
        store
    }

    /// Waits for the threads of an earlier journal to leave the directory.
    pub(crate) async fn start(&self) -> Journal {
        if self.database.is_none() {
            let lock = || fs::File::open(self.directory().join("journal.lock"));
            until("the lock", async || lock().ok().is_none_or(|it| it.try_lock().is_ok())).await;
        }
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let server = kynomesh_journal::serve(self.config.clone(), listener);
        let server = tokio::spawn(async { server.await.unwrap_err() });
        let broker = self.client(address, &kynomesh_trust::broker_name(AGENT));
        Journal { address, broker, daemon: self.client(address, DAEMON_NAME), server }
    }

    /// Two journals where the store allows that, and else two clients of one.
    pub(crate) async fn start_two(&self) -> [Journal; 2] {
        let first = self.start().await;
        let second = match self.database {
            Some(_) => self.start().await,
            None => Journal {
                address: first.address,
                broker: self.client(first.address, &kynomesh_trust::broker_name(AGENT)),
                daemon: first.daemon.clone(),
                server: tokio::spawn(std::future::pending()),
            },
        };
        [first, second]
    }

    pub(crate) fn client(&self, address: SocketAddr, name: &str) -> Client {
        client(address, identity(self.home.path(), &self.authority, name).client().unwrap())
    }

    /// The operator's service, with the certificate that has this name.
    pub(crate) fn operator(&self, journal: &Journal, name: &str) -> OperatorClient<Channel> {
        OperatorClient::new(channel(
            journal.address,
            identity(self.home.path(), &self.authority, name).client().unwrap(),
        ))
    }

    /// Where the store's files are.
    pub(crate) fn directory(&self) -> PathBuf {
        self.database.as_ref().map_or(self.home.path().join("store"), Database::data)
    }

    /// Changes the store behind the journal's back.
    pub(crate) fn alter(&self, script: &str) {
        match &self.database {
            Some(it) => drop(it.sql(&format!("{IN_SCHEMA}; {script}"))),
            None => self.open_sqlite().execute_batch(script).unwrap(),
        }
    }

    pub(crate) fn count(&self, table: &str) -> i64 {
        let query = format!("SELECT count(*) FROM {table}");
        match &self.database {
            Some(database) => database.sql(&format!("{IN_SCHEMA}; {query}")).parse().unwrap(),
            None => self.open_sqlite().query_row(&query, [], |row| row.get(0)).unwrap(),
        }
    }

    pub(crate) fn open_sqlite(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.directory().join("journal.db")).unwrap()
    }
}

impl Journal {
    pub(crate) async fn write(&self, writer: &Writer, changes: impl IntoIterator<Item = Change>) {
        self.send(batch(writer, changes)).await;
    }

    pub(crate) async fn send(&self, batch: Batch) {
        commit(&self.broker, batch).await.unwrap();
    }

    /// Null if nothing is shown.
    pub(crate) async fn find_as(&self, reader: Reader, task: &str) -> Value {
        let query = TaskQuery { reader: Some(reader), task: bytes(task) };
        let found = self.broker.clone().find_task(query).await.unwrap().into_inner().task;
        if found.is_empty() { Value::Null } else { serde_json::from_slice(&found).unwrap() }
    }

    pub(crate) async fn find(&self, task: &str) -> Value {
        self.find_as(reader("ann"), task).await
    }

    /// The state of one of ann's tasks, and the reason if the journal has ended it.
    pub(crate) async fn state(&self, task: &str) -> String {
        let task = self.find(task).await;
        let state = task["status"]["state"].as_str().unwrap_or("none");
        let reason = task["metadata"]["kynomesh.kyno.sh/reason"].as_str().unwrap_or_default();
        format!("{} {reason}", state.trim_start_matches("TASK_STATE_")).trim().into()
    }

    /// The ids on all pages. Each page's total has to be their number.
    pub(crate) async fn list(&self, mut query: ListQuery) -> Vec<String> {
        let (mut ids, mut totals) = (Vec::new(), Vec::new());
        while totals.is_empty() || !query.page_token.is_empty() {
            let page = self.broker.clone().list_tasks(query.clone()).await.unwrap().into_inner();
            let tasks = page.tasks.iter().map(|it| serde_json::from_slice::<Value>(it).unwrap());
            ids.extend(tasks.map(|task| task["id"].as_str().unwrap().to_owned()));
            totals.push(page.total as usize);
            query.page_token = page.next_page_token;
        }
        assert!(totals.iter().all(|total| *total == ids.len()), "{totals:?} for {ids:?}");
        ids
    }

    pub(crate) async fn status(&self) -> JournalStatus {
        self.daemon.clone().sync(SetReplicas::default()).await.unwrap().into_inner()
    }

    pub(crate) async fn counts(&self) -> AgentRecords {
        let status = self.status().await;
        assert_eq!(status.problem, "");
        status.agents.get(AGENT).copied().unwrap_or_default()
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.server.abort();
    }
}

pub(crate) fn client(address: SocketAddr, tls: rustls::ClientConfig) -> Client {
    JournalClient::new(channel(address, tls)).max_decoding_message_size(MAX_MESSAGE_BYTES)
}

fn channel(address: SocketAddr, tls: rustls::ClientConfig) -> Channel {
    let tls = TlsConnector::from(Arc::new(tls));
    let connect = tower::service_fn(move |_| {
        let tls = tls.clone();
        async move {
            let stream = TcpStream::connect(address).await?;
            stream.set_nodelay(true)?;
            tls.connect(JOURNAL_NAME.try_into().unwrap(), stream).await.map(TokioIo::new)
        }
    });
    Endpoint::from_static("http://journal").connect_with_connector_lazy(connect)
}

pub(crate) fn identity(home: &Path, authority: &Credential, name: &str) -> Identity {
    let (names, now) = ([name.to_owned()], SystemTime::now());
    let own = kynomesh_trust::issue(authority, Purpose::Identity, &names, now, LONG_LIFETIME);
    let directory = tempfile::tempdir_in(home).unwrap().keep();
    Identity::write(&directory, authority, &own.unwrap()).unwrap()
}

pub(crate) async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            sleep(Duration::from_millis(50)).await;
        }
    };
    assert!(timeout(Duration::from_secs(40), wait).await.is_ok(), "waited in vain for {what}");
}

/// Writes one batch, on a stream of its own.
pub(crate) async fn commit(client: &Client, batch: Batch) -> tonic::Result<Committed> {
    let mut replies = client.clone().write(stream::iter([batch])).await?.into_inner();
    Ok(replies.message().await?.unwrap())
}
